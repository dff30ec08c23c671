"""Parts describe themselves, so that nothing else needs to know them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.toy import fallible

import thinktree
from thinktree import Expansion, ScriptedModel, solve
from thinktree.bench import bench
from thinktree.config.registry import BUILT_IN
from thinktree.searches.mcts import MonteCarlo

SOURCE = Path(thinktree.__file__).parent


def test_no_code_outside_a_part_tests_a_methods_name_or_embedded():
    found = []
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
            named = {getattr(each, "value", None) for side in sides for each in getattr(side, "elts", [side])}
            if named & BUILT_IN["method"].keys() or (
                getattr(node, "attr", None) == "embedded" and path.name != "model.py"
            ):
                found.append(f"{path.name}:{node.lineno}")
    names = "|".join(BUILT_IN["method"])
    found += [path.name for path in SOURCE.rglob("*.js") if re.search(rf'"({names})"', path.read_text("utf-8"))]
    assert found == []


def test_a_new_file_in_searches_is_a_method(tmp_path):
    (tmp_path / "twice.py").write_text(
        "from thinktree import Search\n"
        "class Twice(Search):\n"
        "    async def search(self, run): await run.attempt([run.root], 2)\n"
        "METHODS = {'twice': Twice}\n"
    )
    program = (
        f"import thinktree.searches; thinktree.searches.__path__.append({str(tmp_path)!r}); "
        "print(thinktree.solve('How many?', method='twice', model=lambda messages: 'Answer: 3', store=False).nodes)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3\n"


def test_a_vote_keeps_the_judge_that_the_user_names():
    model = ScriptedModel(["Answer: 1", "Answer: 1", "Answer: 2"])
    options = {"method": "self-consistency", "samples": 3, "model": model}
    assert solve("How many?", **options).answer == "1"
    assert solve("How many?", **options, judge=lambda problem, steps: float("2" in steps[-1])).answer == "2"
    assert solve("How many?", **options, judge="random").settings["judge"] == "random"


def test_a_method_gets_the_same_settings_by_name_and_as_a_class():
    options = {"task": "game24", "model": ScriptedModel(fallible), "seed": 0, "steps": 3}
    by_name, as_class = (solve("4 9 10 13", method=method, **options) for method in ("mcts", MonteCarlo))
    assert by_name.settings | {"method": "MonteCarlo"} == as_class.settings
    assert by_name.settings["width"] == MonteCarlo().width and by_name.nodes == as_class.nodes


def test_a_bench_sees_what_its_model_cannot_do(tmp_path, caplog):
    model = ScriptedModel(fallible)
    model.capabilities = []
    bench(["2 3 4"], task="game24", method="tout-beam", samples=2, model=model, controls=False, out=tmp_path)
    assert "takes no temperature" in caplog.text


def test_a_model_is_asked_only_for_what_it_lists():
    def requests(*capabilities):
        model = ScriptedModel(["Answer: 1"])
        model.capabilities = capabilities
        return solve("How many?", method="io", model=model) and model.requests[0]

    assert (requests().prefill, requests("continues").prefill, requests("small").prefill) == ("", "Answer:", "")
    assert requests("small").max_tokens < requests("continues").max_tokens


def test_a_judge_ends_the_search_by_what_it_returns():
    class Sure(thinktree.Judge):
        async def score(self, run, nodes, temperatures):
            return thinktree.Judgment([thinktree.Score(0.9)] * len(nodes), "it is plain")

    result = solve("4 9 10 13", task="game24", proposer="legal", judge=Sure(), model=ScriptedModel([""]))
    assert {node.depth for node in result.tree if node.score} == {1}


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_one_wave_may_mix_prompts_proposers_and_models(order):
    class Mixed(thinktree.Search):
        traits = thinktree.Traits(chooses=True)

        async def search(self, run):
            first, second = run.models
            wave = [
                Expansion([run.root], prompt="Guess.", model=second),
                Expansion([run.root], 2, first, "list"),
                Expansion([run.root], 1, second, "sample"),
            ]
            grown = dict(zip(order, await run.grow([wave[at] for at in order]), strict=True))
            self.thoughts = [[(child.thought, child.author) for child in grown[at]] for at in range(3)]

    models = [ScriptedModel(["a\nb"]), ScriptedModel(lambda prompt, seed: "Answer: 7" if prompt == "Guess." else "c")]
    solve("How many?", method=(search := Mixed()), models=models, proposers="sample,list", judge="random")
    assert search.thoughts == [
        [("Answer: 7", "scripted 2")],
        [("a", "list, scripted"), ("b", "list, scripted")],
        [("c", "sample, scripted 2")],
    ]
