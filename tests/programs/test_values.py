"""The value returned is the one that the model gave."""

import asyncio
import enum
import json
import random
import subprocess
import sys
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from support.fake_server import FakeServer

from thinktree import InputError, ScriptedModel, load, resume, solve
from thinktree.checks.schema import SchemaCheck
from thinktree.core.answers import equal, exact_json
from thinktree.tasks.questions import has_quantities, is_open

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases/typed.jsonl").read_text().splitlines()]
Cents = Annotated[int, pydantic.AfterValidator(lambda n: n * 100)]
LOOSE = {"type": "object", "properties": {"nights": {"type": "integer"}}}


class Stay(pydantic.BaseModel):
    nights: int = 1


class Colour(enum.Enum):
    RED = "red"


class Account(pydantic.BaseModel):
    owner: str = pydantic.Field(validation_alias="Owner", serialization_alias="who")
    password: pydantic.SecretStr
    balance: Decimal
    fee: Cents
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


def ask(reply, problem="Which?", **options):
    return solve(problem, **{"model": ScriptedModel([reply]), "store": False, "seed": 0, "method": "cot"} | options)


def envelope(answer):
    return f'{{"reasoning": "short", "answer": {answer}}}'


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_case(case):
    value = ask(case["reply"], choices=case.get("choices"), output_schema=case.get("schema")).value
    assert value == case["expected"] or (case.get("or_refused") and value is None)


@pytest.mark.parametrize("form", ["{}", "Answer: {}", "**Answer: {}**", "The answer is `{}`.", '{{"answer": "{}"}}'])
@pytest.mark.parametrize("labels", ["A,A*,A+,A-,a", ".NET,NET", "C,C++,C#", "Yahoo,Yahoo!", "1.1,1.10", "Inc,Inc."])
def test_labels_that_differ_by_punctuation_or_case_stay_apart(labels, form):
    assert [ask(form.format(label), choices=labels).value for label in labels.split(",")] == labels.split(",")


def test_free_answers_that_differ_by_punctuation_do_not_vote_together():
    assert not any(equal(*pair) for pair in [(".NET", "NET"), ("C", "C++"), ("C#", "C++"), ("A+", "A-"), ("A*", "A")])


def test_choices_are_a_line_of_csv():
    assert ask("Answer: food, drink", choices='"Food, drink", Travel').value == "Food, drink"
    for bad in ('"Food, drink,Travel', '"Food, drink"'):
        with pytest.raises(InputError, match="--choices"):
            ask("", choices=bad)


@pytest.mark.parametrize("options", [{"output_type": Stay}, {"output_schema": LOOSE}])
@pytest.mark.parametrize(
    "reply",
    [envelope('{"nights": "many"}'), envelope("null"), '{"reasoning": "x"}', '{"Stay": {"nights": 2}}', "No."],
)
def test_nothing_stands_in_for_an_invalid_object(options, reply):
    assert ask(reply, **options).answer is None


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("My first guess is [1, 2]. Wait, that is wrong. It is [3, 4].", [3, 4]),
        ("Perhaps [1, 2].\nAnswer: [3, 4]", [3, 4]),
        ("Answer: [1, 2]\nActually, no: [3]", [3]),
        (f"{envelope([1, 2])}\nOn second thought:\n{envelope([3, 4])}", [3, 4]),
        ("They are [3, 4], not [1, 2], says source [7].", [3, 4]),
        ('{"reasoning": "he said "hi" twice", "answer": [3]}', [3]),
        ('Perhaps [1, 2].\nAnswer: ["x"]', None),
        ("Perhaps [1, 2].\nAnswer: there are none", None),
        ("It is [1, 2]. Hm, that is wrong.", None),
        ("Either [1, 2] or [3, 4].", None),
    ],
)
def test_a_guess_that_is_taken_back_is_not_the_answer(reply, value):
    assert ask(reply, output_type=list[int]).value == value
    if "reasoning" not in reply:
        answer = ask(reply, schema={"type": "array", "items": {"type": "integer"}}).answer
        assert (answer and json.loads(answer)) == value


@pytest.mark.parametrize(
    ("kind", "said", "value"),
    [
        (Cents, "5", 500),
        (Annotated[str, pydantic.AfterValidator(lambda text: f"Dr {text}")], '"Who"', "Dr Who"),
        (pydantic.SecretStr, '"hunter2"', pydantic.SecretStr("hunter2")),
        (Decimal, "1234567890123456.78", Decimal("1234567890123456.78")),
        (Decimal, "1" * 30, Decimal("1" * 30)),
        (float, "6.022e23", 6.022e23),
        (int, "9" * 30, 10**30 - 1),
        (datetime, '"2024-02-29T10:00:00+05:30"', datetime.fromisoformat("2024-02-29T10:00:00+05:30")),
        (Colour, '"Red"', Colour.RED),
    ],
)
def test_a_value_survives_the_vote_and_resume(kind, said, value, tmp_path):
    options = {"output_type": kind, "store": tmp_path / "store.db", "model": ScriptedModel([envelope(said)])}
    result = ask("", method="self-consistency", samples=2, **options)
    assert (result.value, type(result.value), result.agreement) == (value, type(value), 1)
    assert resume(**options).value == value


def test_an_object_is_stored_as_it_was_given(tmp_path):
    said = envelope('{"Owner": "Ann", "password": "hunter2", "balance": 1234567890123456.78, "fee": 5}')
    result = ask(said, output_type=Account, method="self-consistency", samples=2, store=tmp_path / "store.db")
    stored = load(store=tmp_path / "store.db").value
    assert (result.agreement, result.value.fee, result.value.owner) == (1, 500, "Ann")
    assert (stored["password"], stored["balance"], stored["fee"]) == ("hunter2", "1234567890123456.78", 500)


@pytest.mark.parametrize(
    ("options", "reply", "value"),
    [
        ({"output_type": int}, "Answer: 5\nWait, that is wrong. It is 6.", 6),
        ({"output_type": int}, "Answer: 5\nHm, that is wrong.", None),
        ({"choices": "spam,refund"}, "Answer: spam\nActually, it is refund.", "refund"),
        ({"output_type": dict[str, int]}, '{"answer": 4, "x": 1}', {"answer": 4, "x": 1}),
    ],
)
def test_the_last_word_counts(options, reply, value):
    assert ask(reply, **options).value == value


@pytest.mark.parametrize("problem", ["Our 2 TB must move. Any thoughts?", "Plan to move 2 TB. How long is each step?"])
def test_the_number_of_the_last_step_is_not_the_answer(problem):
    steps = "1. Take a backup.\n2. Replicate.\n3. Switch over."
    assert ask(steps, problem).answer == steps


def test_a_large_float_stays_a_float():
    result = ask(envelope("6.022e23"), output_schema={"type": "number"})
    assert (result.answer, type(result.value)) == ("6.022e+23", float)


def test_no_number_loses_a_digit():
    chance = random.Random(0)
    for _ in range(500):
        text = f"{chance.randrange(10 ** chance.randrange(1, 30))}e{chance.randrange(-40, 40)}"
        assert Decimal(exact_json.encode(exact_json.decode(text)[0])) == Decimal(text)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"format": "date"}, "2024-02-29", "2024-13-45"),
        ({"format": "date-time"}, "2024-02-29T10:00:00Z", "2024-02-30T10:00:00Z"),
        ({"format": "time"}, "14:30:00Z", "25:00:00Z"),
        ({"format": "duration"}, "P3D", "3 days"),
        ({"format": "email"}, "ann@example.org", "ann @ home"),
        ({"format": "hostname"}, "example.org", "a b"),
        ({"format": "uri"}, "https://example.org/a", "not a link"),
        ({"format": "uuid"}, str(uuid.UUID(int=1)), "1"),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"multipleOf": 0.1}, 0.3, 0.35),
    ],
)
def test_format_and_multiple_of(schema, good, bad):
    assert [SchemaCheck(schema)("", json.dumps(each))[0] for each in (good, bad)] == [True, False]
    assert [ask(envelope(json.dumps(each)), output_schema=schema).value for each in (good, bad)] == [good, None]


@pytest.mark.parametrize(
    "answer",
    [
        "1. Mercury\n2. Venus\n3. Earth",
        "1) Mercury\n\n2) Venus\n   (hot)\n\n3) Earth",
        "1. Mercury 2. Venus 3. Earth",
        "- 3 eggs\n- 2 cups of flour",
        "x = 2\ny = 3",
        "Back up the 2 TB first. Replicate it overnight. Switch over at 3 am.",
        "Take a backup. Then copy the data to the new server and switch over.",
    ],
)
@pytest.mark.parametrize("gap", [" ", "\n"])
def test_an_answer_of_several_parts_comes_back_whole(answer, gap):
    assert ask(f"Let me see.\nAnswer:{gap}{answer}", "Name three.").answer == answer


@pytest.mark.parametrize(
    ("problem", "is_it"),
    [
        ("Plan the migration of a 2 TB database. How long will it take?", True),
        ("How long does it take to move 2 TB at 1 Gbit/s? Give me a step-by-step plan.", True),
        ("We need a 3-day itinerary for Rome. How much will it cost?", True),
        ("Plan 1 costs $20 and plan 2 costs $30. How much more is plan 2?", False),
        ("A train goes 120 km at 60 km/h. How long does it take? Give the steps.", False),
        ("Plan the migration of a 2 TB database with 5 minutes of downtime, and give the steps in order.", True),
        ("We have 3 servers and 2 weeks. Give the steps to move them.", True),
        ("I need a 3-day itinerary for Rome on $500.", True),
        ("What steps should we take to move 40 users?", True),
        ("Plan A costs $5 and plan B costs $7. Find the total.", False),
        ("I need a recipe for 6, and mine feeds 4 with 2 eggs. How many eggs?", False),
        ("Solve 2x + 3 = 7 and give the steps.", False),
    ],
)
def test_numbers_do_not_make_a_plan_arithmetic(problem, is_it):
    assert is_open(problem) is is_it


def test_the_length_of_a_list_is_no_quantity():
    assert not has_quantities("Name three planets.") and has_quantities("List the primes below 20.")


NOISY = """
import atexit, os, subprocess, sys, threading
print("noise at import")
atexit.register(print, "noise at exit")

{} def look() -> str:
    print("noise from print")
    os.write(1, b"noise from the descriptor")
    subprocess.run([sys.executable, "-c", "print('noise from a child')"])
    thread = threading.Thread(target=print, args=["noise from a thread"])
    thread.start()
    thread.join()
    sys.exit(7)
"""


@pytest.mark.parametrize("kind", ["", "async"])
def test_a_tool_neither_corrupts_the_output_nor_ends_the_command(kind, tmp_path):
    def script(messages, seed):
        call = '<tool_call>{"name": "look", "arguments": {}}</tool_call>'
        return "Answer: left" if "SystemExit" in str(messages) else call

    (tmp_path / "noisy.py").write_text(NOISY.format(kind).replace("\n def", "\ndef"))
    with FakeServer(script) as server:
        line = ["solve", "Which?", "--tools", tmp_path / "noisy.py", "--json", "--method", "cot"]
        line += ["--model", "openai:fake", "--base-url", server.url]
        done = subprocess.run([sys.executable, "-m", "thinktree", *line], capture_output=True, text=True, check=False)
    assert (done.returncode, json.loads(done.stdout)["answer"], done.stderr.count("noise")) == (0, "left", 6)


def test_an_exit_in_a_task_that_a_tool_starts_is_the_tools_error():
    async def leave():
        sys.exit(7)

    async def look() -> str:
        return await asyncio.create_task(leave())

    def script(messages, seed):
        call = '<tool_call>{"name": "look", "arguments": {}}</tool_call>'
        return "Answer: left" if "SystemExit: 7" in str(messages) else call

    assert ask("", model=ScriptedModel(script), tools=[look]).answer == "left"


@pytest.mark.parametrize("text", ["late", "12", '"late"'])
def test_a_string_stands_without_quotes(text):
    for schema in ({"type": "string"}, {"enum": [text, "early"]}):
        result = ask(envelope(json.dumps(text)), output_schema=schema)
        assert result.answer == result.value == text


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("The answer is as follows:\n1. Mars\n2. Venus", "1. Mars\n2. Venus"),
        ("The answer is the following: Mars", "Mars"),
        ("Answer:\n(a) 12\n(b) 30", "(a) 12\n(b) 30"),
        ("Answer: 3. Mai 2024", "3. Mai 2024"),
        ("Answer: 18. She sells the rest", "18"),
        ("Answer: **/*.py", "**/*.py"),
        ("Answer: **kwargs", "**kwargs"),
    ],
)
def test_no_part_of_a_plain_answer_is_dropped(reply, answer):
    assert ask(reply).answer == answer


@pytest.mark.parametrize(("text", "status"), [("late", "solved"), ("early", "no_answer")])
def test_a_schema_checks_a_string_that_has_no_quotes(text, status):
    result = ask(envelope(json.dumps(text)), output_schema={"type": "string"}, schema={"maxLength": 4})
    assert result.status == status


class Priced(pydantic.BaseModel):
    prices: list[Decimal] = pydantic.Field(alias="Prices")
    other: float | str


def test_a_decimal_keeps_its_places_and_votes_by_its_value():
    assert str(ask(envelope("1.50"), output_type=Decimal).value) == "1.50"
    value = ask(envelope('{"Prices": [1.50, 2.00], "other": 1.50}'), output_type=Priced).value
    assert ([*map(str, value.prices)], value.other) == (["1.50", "2.00"], 1.5)
    model = ScriptedModel([envelope("1.50"), envelope("1.5")])
    result = ask("", model=model, output_type=Decimal, method="self-consistency", samples=2)
    assert result.agreement == 1 and {node.answer for node in result.tree.nodes} >= {'"1.50"', '"1.5"'}


@pytest.mark.parametrize(
    ("kind", "said", "value"),
    [
        (int, "true", None),
        (float, "false", None),
        (list[int] | None, "[1, true]", None),
        (dict[str, int], '{"a": true}', None),
        (int | bool, "true", True),
        (int, '"5"', 5),
    ],
)
def test_true_is_no_number(kind, said, value):
    assert ask(envelope(said), output_type=kind).value is value
