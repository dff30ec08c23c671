import itertools
import re

import pytest
from support.toy import METHODS

import thinktree
from thinktree.core.errors import Illegal, InputError
from thinktree.core.tree import Tree
from thinktree.tasks.writing import Writing

ENDINGS = ("Dr. Lee didn’t wait.", 'She said "go home."', "Was it 3.5 miles?", "The lamp went out.")
PROBLEM = " ".join(ENDINGS)
OPENINGS = (
    "Something happened at noon, when both clerks were eating lunch.",
    "His sister phoned twice from a booth near our harbour.",
    "They walked along muddy fields for most of that evening.",
    "Back inside, nobody could find any oil or fresh matches.",
)
PARAGRAPHS = [f"{opening} {ending}" for opening, ending in zip(OPENINGS, ENDINGS, strict=True)]
PASSAGE = "\n\n".join(PARAGRAPHS)


def root():
    node = Tree().add(None, PROBLEM)
    node.state = Writing().start(PROBLEM)
    return node


@pytest.mark.parametrize(
    "problem", [PROBLEM, "\r\n".join(ENDINGS), "\n\n".join(f"{i}. {each}" for i, each in enumerate(ENDINGS, 1))]
)
def test_ways_to_write_the_sentences(problem):
    assert Writing().start(problem).endings == ENDINGS


@pytest.mark.parametrize(
    "problem", ["", "One. Two. Three.", "One. Two. Three. Four. Five.", "?\n!\n.\n…", "Hi. " * 9000]
)
def test_anything_but_four_sentences_is_refused(problem):
    with pytest.raises(InputError, match="four sentences"):
        Writing().start(problem)


def test_the_papers_lines_load(shared_data):
    lines = (shared_data / "writing.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 100
    assert [" ".join(Writing().start(line).endings) for line in lines] == [line.strip() for line in lines]


def test_a_plan_and_then_a_passage():
    task, node = Writing(), root()
    plan = task.step(node.state, "**Plan:**\n1. A clinic.\n2. A row.\n\nPassage:\nToo soon.")
    assert plan.thought == "1. A clinic.\n2. A row." and task.answer(plan.state) is None
    node.state = plan.state
    assert plan.thought in task.sample_prompt(node).text
    node.state = task.step(plan.state, PASSAGE).state
    assert task.answer(node.state) == PASSAGE
    assert task.value_prompts(node) == [Writing.coherence_prompt(PASSAGE)]
    assert (task.labels["1"], task.labels["10"]) == (0, 1)
    with pytest.raises(Illegal, match="no passage"):
        task.step(plan.state, "Passage:")


@pytest.mark.parametrize(
    "reply",
    [
        f"Plan:\n1. A clinic.\n\n2. A row.\n\n**Passage:**\n{PASSAGE}",
        f"Plan:\n1. A clinic.\n2. A row.\n\n{PASSAGE}",
        f"Here is the story:\n\n# The Lamp\n\n{PASSAGE}\n\n---\n\nLet me know if you want changes!",
        "\n".join(PARAGRAPHS),
        "\n".join(f"Paragraph {i}: {each}" for i, each in enumerate(PARAGRAPHS, 1)),
    ],
)
def test_the_passage_is_found_in_a_reply(reply):
    assert Writing().read_attempt(root(), reply, guarded=False).thought == PASSAGE
    assert Writing().grade(PROBLEM, reply, None) == {"correct": True, "endings": 1}


@pytest.mark.parametrize(
    ("passage", "value", "passed", "feedback"),
    [
        (PASSAGE.replace("’", "'").replace("The lamp went out.", "**the lamp\nwent out!**"), 1, True, "All four"),
        (PASSAGE.replace("went out.", "went out. Then it lit."), 0.75, None, "Paragraph 4 must end with"),
        (PASSAGE.replace("The lamp", "Bathe lamp"), 0.75, None, "Paragraph 4 must end with"),
        ("\n\n".join(PARAGRAPHS[::-1]), 0.25, None, "Paragraph 2 must end with"),
        (" ".join(PARAGRAPHS), 0.25, None, "four paragraphs, and has 1"),
        (f"{PASSAGE}\n\nAnd more.", 0.8, None, "four paragraphs, and has 5"),
        ("", 0, None, "has 0"),
        ("\n\n".join(ENDINGS), 0, None, "Paragraph 1 needs sentences of its own"),
        ("\n\n".join(f"{PROBLEM} So, so, so. {ending}" for ending in ENDINGS), 0, None, "sentences of its own"),
        ("\n\n".join(f"{OPENINGS[0]} {ending}" for ending in ENDINGS), 0.25, None, "Paragraph 2 needs sentences"),
    ],
)
def test_the_rule_on_endings(passage, value, passed, feedback):
    check = Writing().check(PROBLEM, passage)
    assert check[:2] == (value, passed) and feedback in check.feedback


def writer():
    """Writes a new text each time, and prefers those that mention a storm."""
    count = itertools.count()

    def model(messages):
        prompt = messages[-1]["content"]
        if choices := re.split(r"Choice \d:", prompt)[1:]:
            return f"The best choice is {1 + max(range(len(choices)), key=lambda i: choices[i].count('storm'))}"
        if "How coherent" in prompt:
            return "9" if "storm" in prompt else "4"
        opening = f"A {'storm' if (n := next(count)) % 5 == 3 else 'day'} began, number {n}."
        return opening if "only a plan" in prompt else f"{opening} {PASSAGE}"

    return model


@pytest.mark.parametrize("method", METHODS)
def test_every_method_writes_a_passage(method):
    result = thinktree.solve(PROBLEM, task="writing", method=method, model=writer(), store=False)
    assert result.status == "solved" and result.answer.endswith(PASSAGE)


def test_votes_choose_the_plan_and_then_the_passage():
    result = thinktree.solve(PROBLEM, task="writing", model=writer(), store=False)
    assert len(result.tree) == 11
    assert [thought[:7] for thought in result.path] == ["A storm", "A storm"]


def test_a_passage_that_misses_an_ending_is_only_answered_until_it_is_refined():
    def model(messages):
        return PASSAGE if "Feedback on it:\nParagraph 4 must" in messages[-1]["content"] else f"{PASSAGE} Or not."

    assert thinktree.solve(PROBLEM, task="writing", method="io", model=model, store=False).status == "answered"
    assert thinktree.solve(PROBLEM, task="writing", method="refine", model=model, store=False).status == "solved"
    with pytest.raises(InputError, match="--proposer sample"):
        thinktree.solve(PROBLEM, task="writing", proposer="list", model=model, store=False)


@pytest.mark.parametrize(("plan", "fits"), [("A small clinic.", True), ("A small clinic. " * 30, False)])
def test_a_steered_plan_has_four_short_lines(plan, fits):
    prompt = Writing(capabilities=["grammars"]).sample_prompt(root())
    assert bool(re.fullmatch(prompt.pattern, f" {plan}\n2. A long row.\n3. The truce.\n4. A farewell.")) == fits
    assert not Writing().sample_prompt(root()).pattern
