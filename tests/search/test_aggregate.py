import asyncio
import json
import re

from support.command import thinktree as command
from support.fake_server import FakeServer

from thinktree import ScriptedModel, load, solve
from thinktree.bench import bench
from thinktree.serve import Service
from thinktree.serve.chat import read_chat
from thinktree.viewer import to_dot


def merging(prompt, seed):
    """At first it knows one letter. Later it joins those of the attempts that it is shown."""
    shown = "".join(re.findall(r"Attempt \d:\n.*?([a-d]+)$", prompt, re.MULTILINE))
    return f"Answer: {''.join(sorted(set(shown))) or 'abcd'[seed % 4]}"


def test_each_new_answer_is_written_from_several_of_the_last_generation():
    result = solve("Which letters?", method="aggregate", model=ScriptedModel(merging), parents=2, generations=5, seed=0)
    first = {node.id for node in result.tree.root.children}
    second = [node for node in result.tree if node.depth == 2]
    assert len(first) == 8 and all({node.parent.id, *node.other_parents} <= first for node in second)
    assert {len(node.other_parents) for node in second} == {1}
    assert result.answer == "abcd" and result.path == ["Answer: abcd"]


def test_the_last_generation_outvotes_the_first_and_agreement_ends_the_search():
    model = ScriptedModel(lambda prompt, seed: f"Answer: {9 if 'Attempt' in prompt else min(seed % 8, 1)}")
    result = solve("How many?", method="aggregate", model=model, generations=9)
    assert (result.answer, result.nodes) == ("9", 17)


def test_the_checks_feedback_reaches_the_merge_and_its_pass_ends_the_search():
    model = ScriptedModel(merging)
    result = solve(
        "Which letters?", method="aggregate", model=model, check=lambda _, a: (a == "abcd", f"{len(a)} so far")
    )
    assert (result.status, result.answer) == ("solved", "abcd")
    assert model.requests[-1].messages[-1]["content"].count("Feedback on it: 1 so far") == 4


def test_it_is_offered_by_help_bench_and_serve(tmp_path):
    assert "--generations" in command("solve", "--help").out
    report = bench(
        [("Which letters?", "abcd")], method=["cot", "aggregate"], model=ScriptedModel(merging), out=tmp_path
    )
    assert [arm["accuracy"]["value"] for arm in report.arms.values()] == [0, 1]

    async def ask(url):
        service = Service({"model": "openai:x", "base_url": url})
        body = {"model": "aggregate", "messages": [{"role": "user", "content": "?"}], "thinktree": {"parents": 3}}
        search = service.start(read_chat(json.dumps(body).encode()))
        await search.ended.wait()
        await service.close()
        return search.result

    with FakeServer(lambda messages, seed: merging(messages[-1]["content"], seed)) as server:
        assert len(asyncio.run(ask(server.url)).best.other_parents) == 2


def test_all_parents_are_stored_and_shown():
    result = solve("Which letters?", method="aggregate", model=ScriptedModel(merging))
    stored = load().best
    assert len(stored.other_parents) == 3 and stored.other_parents == result.best.other_parents
    assert all(f"n{other} -> n{stored.id} " in to_dot(load().to_dict(tree=True)) for other in stored.other_parents)
    assert f"also from #{stored.other_parents[0]}, #" in command("show").out
