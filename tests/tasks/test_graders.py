import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.toy import cases, lines_of

from thinktree.core.answers import marked_answer, same_answer
from thinktree.core.text import items
from thinktree.judges.replies import read_choice, read_label
from thinktree.tasks.arithmetic import evaluate
from thinktree.tasks.game24 import Game24
from thinktree.tasks.guardrail import recompute, repair
from thinktree.tasks.reason import Reason

LABELS = ["sure", "likely", "impossible"]


@pytest.mark.parametrize("case", cases("game24_answers"))
def test_game24_answers(case):
    assert Game24().grade(case["problem"], case["answer"], None)["correct"] is case["correct"]


@pytest.mark.parametrize("case", cases("reason_answers"))
def test_reason_answers(case):
    assert Reason().grade(case["problem"], case["answer"], case["target"])["correct"] is case["correct"]


@pytest.mark.parametrize("case", cases("verdicts"))
def test_verdicts(case):
    assert read_label(case["reply"], LABELS) == case["label"]


@pytest.mark.parametrize("case", cases("votes"))
def test_votes(case):
    assert read_choice(case["reply"], 5) == case["choice"]


def test_a_verdict_may_come_before_its_reason():
    assert read_label("Impossible. It is sure to fail.", LABELS) == "impossible"
    assert read_label("Yes, there is no problem.", ["yes", "no"]) == "yes"
    assert read_choice("The best choice is 2, as its answer is 3", 5) == 2


def test_the_game24_grader_agrees_with_the_paper_but_for_its_one_wrong_label(shared_data):
    rows = lines_of(shared_data / "game24_gpt4_answers.jsonl")
    differing = [
        r["answer"] for r in rows if Game24().grade(r["problem"], r["answer"], None)["correct"] != r["correct"]
    ]
    assert len(rows) == 3613
    assert [answer.rpartition(": ")[2] for answer in differing] == ["(13 - 9) * (12 - 6) = 48"]


def test_the_reason_grader_agrees_with_gsm8k(shared_data):
    rows = lines_of(shared_data / "gsm8k_gpt3_answers.jsonl")
    assert len(rows) == 2636
    assert [r["answer"] for r in rows if same_answer(r["answer"], r["target"]) != r["correct"]] == []


@pytest.mark.parametrize(
    ("answer", "target", "same"),
    [
        ("Answer: paris.", "Paris", True),
        ("The answer is the Nile", "Nile", True),
        ("Answer: Lyon", "Paris", False),
        ("Answer: 10:40", "10:40", True),
        ("Answer: 10:40", "10", False),
        ("Answer: 11:40", "10:40", False),
        ("Answer: 3 * 6 = 18", "18", True),
        ("Answer: 12 or 15", "12", False),
        ("Answer: 1.5 million", "1,500,000", True),
        ("Answer: Apollo 13", "Catch 13", False),
        ("Yes, it is.", "yes", True),
        ("Answer: 42\nThis answer is correct.", "42", True),
        ("Answer: –7", "-7", True),
        ("Answer: 2½", "2.5", True),
        ("Answer: 1 1/2", "1", False),
        ("Answer: 3 * 4", "3", False),
        ("Answer: 2, 3, 5", "2", False),
        ("Answer: 1e5", "1", False),
        ("Answer: 12 Monkeys", "12 Angry Men", False),
        ("Answer: (B)", "B", True),
        ("18", "She makes 9 * 2 = 18.\n#### 18", True),
        ("9" * 300_000, "9", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_answers_beyond_plain_numbers(answer, target, same):
    assert same_answer(answer, target) is same


@pytest.mark.parametrize(
    "step",
    [
        "160 + 80 + 20 = 260",
        "60% * 20 = 12",
        "7 / 2 = 3 remainder 1",
        "10 / 3 = 3.33",
        "x + 3 * 2 = 10",
        "2x + 3 + 4 = 15",
        "Half of 10 + 2 = 7",
        "2 hours * 3 + 1 = 7",
        "1 1/2 + 2 = 3.5",
        "7 / 2 = 3 1/2",
        "2 + 3 = 10 / 2",
        "1 / 4 = 25%",
        "100 + 10% = 110",
        "3 * 50 = $1.50",
        "2 * 30 = 1 hour",
        "3 * 25 = 1 hour 15 minutes",
        "9:40 + 20 = 10:00",
        "11 + 3 = 2 pm",
        "sqrt(4 + 5) = 3",
        "2^3 + 1 = 9",
        "2(3 + 4) + 1 = 15",
        "-3 + 5 = 2",
        "–5 + 8 = 3",
        "20 – 5 + 3 = 18",
        "2 ⋅ 3 + 4 = 10",
        "20 less 2 * 3 = 14",
        "1/4 = 90 degrees",
        "1,000 + 2,500 = 3,500",
        "500 * 4000 = 2 million",
        "In binary, 1 + 1 = 10",
        "Pages 3-5 = 3 pages",
        "__import__('os') + 1 = 2",
    ],
)
def test_a_repair_never_spoils_a_right_step(step):
    assert repair(step) == (step, "")


@pytest.mark.parametrize(
    ("step", "repaired"),
    [
        ("She has 16 - 3 - 4 = 8 eggs.", "She has 16 - 3 - 4 = 9 eggs."),
        ("So 9 x $2 = $16, and $16 is her income.", "So 9 x $2 = $18, and $18 is her income."),
        ("(2 + 3) * 4 = 14", "(2 + 3) * 4 = 20"),
        ("60% * 20 = 14", "60% * 20 = 12"),
        ("1,200 * 3 = 3,200.", "1,200 * 3 = 3600."),
    ],
)
def test_a_slip_is_repaired(step, repaired):
    assert repair(step)[0] == repaired


@pytest.mark.parametrize(
    "steps",
    [
        ["6 * 7 = 12", "12 + 1 = 13"],  # the problem has a 12 of its own
        ["6 * 7 = 40", "Half of 40 is 20.", "Answer: 20"],
        ["6 * 7 = 40", "40 + 2 * 3 = 40 + 6 = 46"],
        ["6 - 8 = 1", "1 + 5 = 6"],
    ],
)
def test_a_slip_is_not_carried_through_on_a_guess(steps):
    assert recompute("Take 6, 7 and 12.", steps) is None


@given(st.lists(st.tuples(st.sampled_from("+*"), st.integers(2, 9), st.integers(0, 3)), min_size=1, max_size=5))
def test_a_recomputed_chain_ends_on_the_exact_value(moves):
    said = exact = 100
    steps = []
    for sign, number, error in moves:
        sum_ = f"{said} {sign} {number}"
        said, exact = evaluate(sum_) + error, evaluate(f"{exact} {sign} {number}")
        steps.append(f"Then {sum_} = {said}.")
    fixed = recompute("Start at 100.", [*steps, f"Answer: {said}"])
    assert fixed[-1] == f"Answer: {exact}" if fixed else any(error for *_, error in moves)


def test_the_guardrail_leaves_gsm8k_reference_solutions_alone(shared_data):
    steps = [line for row in lines_of(shared_data / "gsm8k_train.jsonl") for line in row["answer"].splitlines()]
    bare = [re.sub("<<.*?>>", "", step) for step in steps]
    assert len(bare) > 9000
    assert [note for step in bare if (note := repair(step)[1])] == []


@given(st.integers(0, 999), st.sampled_from("+-*"), st.integers(1, 999), st.integers(-3, 3))
def test_a_sum_comes_out_right(a, sign, b, error):
    exact = evaluate(f"{a} {sign} {b}")
    assert repair(f"So {a} {sign} {b} = {exact + error}.")[0] == f"So {a} {sign} {b} = {exact}."


@given(
    st.lists(st.sampled_from([*"0129 +-*/()=.,%$`\n{}\\x٣²", "Answer:", "**", "\\boxed{", "sure", "best ", "<think>"]))
)
def test_no_reader_crashes_on_any_text(pieces):
    text = "".join(pieces)
    assert Game24().grade("3 3 8 8", text, None)["correct"] is False  # no piece writes an 8
    assert same_answer(text, "Paris") is False
    assert same_answer(f"{text}\n</think>\nAnswer: 12", "12") is True
    assert read_label(text, LABELS) in (None, "sure")
    assert read_choice(text, 2) in (None, 1, 2)
    assert repair(repair(text)[0])[1] == ""
    assert len(recompute("", ["2 + 2 = 5", text]) or "no") == 2
    assert all(items(text)) and marked_answer(text) != ""


@pytest.mark.parametrize(
    "text", ["(" * 100_000, "9" * 100_000, "1 + " * 30_000, "**a" * 50_000, "\\boxed{" * 20_000], ids=len
)
def test_huge_answers_are_wrong(text):
    assert not Game24().grade("4 9 10 13", text, None)["correct"]
    assert not same_answer(text, "12")
