import asyncio
import re
import sys
import textwrap

import pytest
from support.toy import METHODS

from thinktree import Budget, InputError, ModelError, ScriptedModel, asolve, solve


def learner(prompt, seed):
    return "Answer: 42" if "too small" in prompt else "Answer: 7"


def check(problem, answer):
    return answer == "42", "too small"


@pytest.mark.parametrize("method", [None, "refine", "dfs", "mcts", "tout-beam", "tout-dfs"])
def test_feedback_reaches_the_next_attempt(method):
    result = solve("Guess.", check=check, method=method, model=ScriptedModel(learner))
    assert (result.status, result.answer, result.best.depth) == ("solved", "42", 2)


def test_an_answer_that_fails_the_check_is_not_returned():
    result = solve("Guess.", check=check, model=lambda messages: "7")
    assert (result.status, result.answer, result.best.answer) == ("no_answer", None, "7")
    assert "too small" in result.reason


def test_a_check_that_raises_fails_the_answer_with_its_error():
    model = ScriptedModel(lambda prompt, seed: "4" if "ValueError" in prompt else "four")
    assert solve("A number.", check=lambda problem, answer: int(answer) == 4, model=model).answer == "4"


def test_a_match_passes_and_none_fails():
    options = {"check": lambda problem, answer: re.fullmatch(r"\d+", answer)}
    assert [solve("?", model=ScriptedModel([r]), **options).status for r in ("12", "no")] == ["solved", "no_answer"]


def test_a_score_gives_the_best_answer_unconfirmed():
    result = solve("Long.", check=lambda problem, answer: len(answer) / 10, model=ScriptedModel(["a", "abcd", "ab"]))
    assert (result.status, result.answer, result.score) == ("answered", "abcd", 0.4)


def test_everything_may_be_async_and_solve_works_inside_a_loop():
    async def model(messages):
        return learner(messages[-1]["content"], 0)

    async def slow_check(problem, answer):
        await asyncio.sleep(0)
        return check(problem, answer)

    async def notebook():
        return solve("Guess.", check=slow_check, model=model), await asolve("Guess.", check=slow_check, model=model)

    assert [result.answer for result in asyncio.run(notebook())] == ["42", "42"]


def test_a_check_that_never_ends_cannot_outlast_the_time_budget():
    async def stuck(problem, answer):
        await asyncio.Event().wait()

    result = solve("Guess.", check=stuck, model=lambda messages: "7", budget=Budget(seconds=0.2))
    assert (result.status, result.stopped) == ("no_answer", "budget")


@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        "Answer: {}",
        "**Answer:** `{}`",
        "Try this:\n```regex\n{}\n```\nIt works.",
        "The pattern is `{}`.",
        "Answer:\n```\n{}\n```",
    ],
)
def test_an_answer_reaches_the_check_exactly_as_written(reply):
    pattern = r"- \d**{2}_x_.*"
    assert solve("A pattern.", check=lambda p, a: a == pattern, model=lambda m: reply.format(pattern)).answer == pattern


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check": lambda answer: True}, "two arguments"),
        ({"check": lambda problem, answer: 7}, "score in"),
        ({"check": lambda problem, answer: "no"}, "score in"),
        ({"check": lambda problem, answer: ["too short"]}, "score in"),
        ({"check": "no-such-program-here"}, "cannot be run"),
        ({"schema": {"type": "thing"}}, "not a valid JSON Schema"),
        ({"schema": {"$ref": "#/$defs/lost"}}, "not in it"),
        ({"judge": lambda problem, steps: 5}, "0 to 1"),
        ({"widht": 3}, "Did you mean 'width'"),
        ({"width": 0}, "--width must be a whole number"),
        ({"budget": 5}, "thinktree.Budget"),
        ({"budget": Budget(usd=1)}, "--price"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        solve("Guess.", model=ScriptedModel(["1", "2"]), **options)


def test_a_model_function_that_raises_is_a_model_error_with_the_run_attached():
    with pytest.raises(ModelError, match="ZeroDivisionError") as caught:
        solve("Guess.", model=lambda messages: 1 / 0)
    assert caught.value.result.stopped == "error"


def test_a_command_gets_the_answer_as_data(tmp_path):
    script = tmp_path / "check.py"
    script.write_text("import sys\nif sys.stdin.read() != '42': sys.exit('too small')")
    model = ScriptedModel(lambda prompt, seed: "42" if "too small" in prompt else f"$(touch {tmp_path}/ran)")
    assert solve("Guess.", check=f"{sys.executable} {script}", model=model).answer == "42"
    assert not (tmp_path / "ran").exists()


def test_a_command_that_hangs_or_floods_fails_the_answer():
    result = solve("Guess.", check="yes", check_seconds=0.2, method="cot", model=lambda messages: "7")
    assert "did not finish" in result.reason


def test_a_schema_shapes_the_prompt_and_its_errors_are_the_feedback():
    schema = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}
    model = ScriptedModel(lambda prompt, seed: 'Here: {"age": 3}, as asked.' if "$.age" in prompt else '{"age": "3"}')
    assert solve("A child.", schema=schema, model=model).answer == '{"age": 3}'
    assert '"required"' in model.requests[0].messages[-1]["content"]


PLAN = """
name = "plan"
max_depth = 2

[propose]
prompt = "Goal: {problem}\\nSteps so far:\\n{steps}\\nList {n} next steps, like {\\"a\\": 1}."
mode = "list"

[value]
prompt = "Rate {problem}\\n{steps}"
labels = { good = 1.0, fair = 0.5, bad = 0.0 }

[answer]
pattern = 'Answer:\\s*(.+)'
"""


def planner(prompt, seed):
    if prompt.startswith("Rate"):
        return "good" if "train" in prompt and "slow" not in prompt else "fair"
    if prompt.startswith("Sum up"):
        return "Go by train."
    if "best choice" in prompt:
        return "The best choice is 1"
    return "Answer: slow\nAnswer: fast" if "train" in prompt or "This time" in prompt else "walk\ntrain"


@pytest.fixture
def plan(tmp_path):
    def write(text=PLAN, encoding="utf-8"):
        (tmp_path / "plan.toml").write_text(text, encoding=encoding)
        return tmp_path / "plan.toml"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_task_sends_its_own_prompts_and_its_judge_ranks_the_answers(plan, encoding):
    model = ScriptedModel(planner)
    result = solve("{steps} é", task=plan(PLAN.replace("\n", "\r\n"), encoding), model=model, width=1, branch=2)
    assert (result.status, result.answer, result.path) == ("answered", "fast", ["train", "Answer: fast"])
    first = 'Goal: {steps} é\nSteps so far:\n\nList 2 next steps, like {"a": 1}.'
    assert model.requests[0].messages == ({"role": "user", "content": first},)


def test_the_answer_prompt_writes_the_answer_at_the_depth_limit(plan):
    task = plan(PLAN + 'prompt = "Sum up {steps}"')
    result = solve("Travel.", task=task, model=ScriptedModel(planner), depth=1)
    assert (result.answer, result.path[0]) == ("Go by train.", "train")


def test_a_solved_path_beats_one_with_a_higher_score(plan, tmp_path):
    (tmp_path / "check.py").write_text("import sys; sys.exit(sys.stdin.read() != 'slow')")
    result = solve(
        "Travel.", task=plan(PLAN + '[check]\ncommand = ["python", "check.py"]'), model=ScriptedModel(planner)
    )
    assert (result.status, result.answer) == ("solved", "slow")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("judge", [None, "vote", "consensus", "random"])
def test_every_method_and_judge_works_on_a_toml_task(plan, method, judge):
    options = {"prune": False} if method.endswith("dfs") else {}
    if judge and method in ("io", "cot"):  # a lone answer is judged only for its confidence
        options["min_confidence"] = 1e-9
    result = solve("Travel.", task=plan(), model=ScriptedModel(planner), method=method, judge=judge, seed=3, **options)
    assert result.answer in ("fast", "slow")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_depth = 2", "max_depth = ", "line 3"),
        ("max_depth = 2", 'max_depth = "2"', "'max_depth' must be a whole number"),
        ("max_depth", "max_dept", "Did you mean 'max_depth'"),
        ('"list"', '"lists"', "Did you mean 'list'"),
        ("good = 1.0", "good = 20", "value.labels"),
        ("(.+)", "(.+", "answer.pattern"),
        ("Goal: {problem}", "Goal: {problme}", "Did you mean 'problem'"),
        ("[answer]", "[check]\ncommand = []\n[answer]", "check.command"),
    ],
)
def test_a_broken_toml_task_names_the_line_or_key(plan, old, new, message):
    with pytest.raises(InputError, match=f"plan.toml.*{re.escape(message)}"):
        solve("Travel.", task=plan(PLAN.replace(old, new)), model=ScriptedModel(planner))


COUNT = """\
from thinktree import Illegal, Task

class Count(Task):
    def start(self, problem):
        return [0]

    def step(self, state, thought):
        if thought not in ("+1", "+2"):
            raise Illegal("add 1 or 2")
        return [state[0] + int(thought)]

    def answer(self, state):
        return str(state[0]) if state[0] >= 4 else None

    def check(self, problem, answer):
        return answer == problem
"""


@pytest.mark.parametrize("method", METHODS)
def test_every_method_works_on_a_python_task(tmp_path, method):
    (tmp_path / "count.py").write_text(COUNT)
    model = ScriptedModel(lambda prompt, seed: "likely" if "impossible" in prompt else "+2\n+2")
    assert solve("4", task=f"{tmp_path}/count.py:Count", method=method, model=model).status == "solved"


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (COUNT, "Cuont", "Did you mean 'Count'"),
        (COUNT + "\ndef (", "Count", "line 18"),
        (COUNT.replace("int(thought)", "thought"), "Count", "line 10: TypeError"),
        (COUNT.replace("return [0]", "return nothing"), "Count", "line 5: NameError"),
        ("import no_such_module", "Count", "line 1: ModuleNotFoundError"),
        ("x = 1", "Count", "defines no task"),
    ],
    ids=range(6),
)
def test_a_broken_python_task_names_the_line(tmp_path, source, name, message):
    (tmp_path / "count.py").write_text(source)
    with pytest.raises(InputError, match=message):
        solve("4", task=f"{tmp_path}/count.py:{name}", model=ScriptedModel(["+2"]))


def test_another_package_adds_parts_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "extra.py").write_text(
        COUNT
        + textwrap.dedent("""
        import thinktree

        class Greedy(thinktree.Search):
            def __init__(self, branch=1):
                self.branch = branch

            async def search(self, run):
                frontier = [run.root]
                while frontier and not run.done:
                    frontier = await run.expand(frontier[:1], self.branch)
                    await run.judge(frontier)

        class Big(thinktree.Judge):
            async def score(self, run, nodes, temperatures):
                return [thinktree.Score(node.state[0] / 10) for node in nodes]

        def parrot(name):
            return thinktree.ScriptedModel([name])
        """)
    )
    info = tmp_path / "extra-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1.0\n")
    points = {
        "tasks": "count = extra:Count",
        "methods": "greedy = extra:Greedy",
        "judges": "big = extra:Big",
        "models": "parrot = extra:parrot",
    }
    (info / "entry_points.txt").write_text("".join(f"[thinktree.{group}]\n{line}\n" for group, line in points.items()))
    monkeypatch.syspath_prepend(tmp_path)
    result = solve("4", task="count", method="greedy", judge="big", model="parrot:+2", branch=2)
    assert (result.status, result.tree.nodes[1].value, len(result.tree.root.children)) == ("solved", 0.2, 2)
