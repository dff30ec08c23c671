import json
import random
import re

import pytest
from support.toy import METHODS

import thinktree
from thinktree.core.errors import Illegal, InputError
from thinktree.core.tree import Tree
from thinktree.tasks.crossword import SLOTS, Crossword

ACROSS = ["It pumps blood", "A glowing coal", "To mistreat", "Pine sap", "A fashion"]
DOWN = ["A card suit", "What a fire leaves", "Insults", "Amber, once", "A general direction"]
PROBLEM = "\n".join(ACROSS + DOWN)
TARGET = "HEARTEMBERABUSERESINTREND"
WORDS = {slot: TARGET[cells] for slot, cells in SLOTS.items()}
ROWS = [WORDS[f"h{i}"] for i in range(1, 6)]
GRID = "\n".join(" ".join(row) for row in ROWS)


def after(*thoughts, task=None):
    task, tree = task or Crossword(), Tree()
    node = tree.add(None, PROBLEM)
    node.state = task.start(PROBLEM)
    for thought in thoughts:
        step = task.step(node.state, thought)
        node = tree.add(node, step.thought)
        node.state = step.state
    return node


@pytest.mark.parametrize(
    "problem",
    [
        "\r\n\r\n".join(f"  {clue} " for clue in ACROSS + DOWN),
        "\n".join(f"{slot}. {clue}" for slot, clue in reversed(list(zip(SLOTS, ACROSS + DOWN, strict=True)))),
        "\n".join(f"{i}. {clue}" for i, clue in enumerate(ACROSS + DOWN, 1)),
        "\n".join(["DOWN", *DOWN, "Across:", *ACROSS]),
        json.dumps(ACROSS + DOWN),
        PROBLEM.replace(" ", "\xa0"),
    ],
)
def test_ways_to_write_the_clues(problem):
    assert Crossword().start(problem).clues == (*ACROSS, *DOWN)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "This has 0"),
        (ACROSS + DOWN[:4], "ten clues.*This has 9"),
        (["Across", *ACROSS[:4], "Down", *DOWN, "More"], "4 across and 6 down"),
        (["x" * 2000, *ACROSS[1:], *DOWN], "longer than"),
    ],
)
def test_a_crossword_without_ten_clues(lines, message):
    with pytest.raises(InputError, match=message):
        Crossword().start("\n".join(lines))


@pytest.mark.parametrize(
    ("line", "confidence"),
    [
        ("v2. ember (certain)", 1.0),
        ("V2: E M B E R [High]", 0.5),
        ("**v2.** What a fire leaves (e.g. a coal): Ember (confidence: medium) since it glows", 0.2),
        ("2 down - EMBER, low", 0.1),
        ("v2. EMBER.", 0.1),
        ("v2. A coal, low in the grate: EMBER (high)", 0.5),
    ],
)
def test_listed_words_get_one_spelling_and_a_weight(line, confidence):
    assert Crossword().confidence(line) == ("v2. EMBER", confidence)


@pytest.mark.parametrize(
    ("thought", "why"),
    [
        ("v1. SPADE", "does not fit H _ _ _ _"),
        ("h2. COAL", "4 letters"),
        ("h1. HEART", "already"),
        ("h6. EMBER", "no slot"),
        ("EMBER", "no slot"),
        ("h2. a hot coal", "no single word"),
    ],
)
def test_illegal_words(thought, why):
    with pytest.raises(Illegal, match=why):
        after("h1. HEART", thought)


def test_without_backtracking_a_word_overwrites_and_reopens_what_it_crosses():
    board = after("h1. HEART", "h2. EMBER", "v1. SEEDS", task=Crossword(backtrack=False)).state
    assert board.letters("h1") == "SEART"
    assert board.placed == {"h2", "v1"}


def test_the_right_words_in_any_order_finish_the_grid():
    task = Crossword()
    for seed in range(50):
        board = task.start(PROBLEM)
        for slot in random.Random(seed).sample(list(SLOTS), 10):
            if "_" in board.letters(slot):
                assert task.answer(board) is None
                board = task.step(board, f"{slot}. {WORDS[slot]}").state
        assert task.answer(board) == GRID
    assert task.key(after("h1. HEART", "v1. HEART").state) == task.key(after("v1. HEART", "h1. HEART").state)


def test_each_open_clue_with_letters_gets_its_own_question():
    questions = [prompt.text for prompt in Crossword().value_prompts(after("h1. HEART", "v2. EMBER"))]
    assert len(questions) == 8
    assert "A glowing coal\nLetters: _ M _ _ _" in questions[0]
    assert not any("pumps" in question or "fire leaves" in question for question in questions)
    assert len(Crossword().value_prompts(after("h1. HEART"))) == 5


def test_the_examples_in_the_prompts_obey_the_rules():
    task, root = Crossword(), after()
    for prompt in (task.attempt_prompt(root), task.direct_prompt(root)):
        assert task.grade("", prompt.examples[0][1], "SCENT CANOE ARSON ROUSE FLEET")["correct"]
    for line in task.list_prompt(root, 3).examples[0][1].splitlines():
        assert after("h1. SCENT", line).depth == 2


def test_a_whole_reply_keeps_the_letters_already_placed():
    step = Crossword().read_attempt(after("h1. PULSE"), GRID, guarded=True)
    assert step.answer.startswith("P U L S E\nE M B E R") and step.repair
    with pytest.raises(Illegal, match="no grid"):
        Crossword().read_attempt(after(), "I do not know.", guarded=False)


@pytest.mark.parametrize(
    "answer",
    [
        GRID,
        TARGET.lower(),
        " / ".join(ROWS),
        "\n".join(ROWS),
        f"h1. PULSE\n\nOutput:\n```\n{GRID}\n```\nEnjoy",
        "\n|---|---|---|---|---|\n".join(f"| {' | '.join(row)} |" for row in ROWS),
        "\n".join(f"{slot}. {word}" for slot, word in WORDS.items()),
    ],
)
def test_ways_to_write_a_grid(answer):
    assert Crossword().grade(PROBLEM, answer, TARGET) == {"correct": True, "letters": 1, "words": 1}


def test_grading_a_partial_or_unreadable_grid():
    task = Crossword()
    partial = task.partial_answer(after("h2. EMBER", "v5. TREND").state)
    assert task.grade(PROBLEM, partial, TARGET) == {"correct": False, "letters": 9 / 25, "words": 0.2}
    assert task.partial_answer(after().state) is None
    for answer in ("", "No idea.", "A " * 200_000):
        assert task.grade(PROBLEM, answer, TARGET) == {"correct": False, "letters": 0, "words": 0}
    with pytest.raises(InputError, match="25 letters"):
        task.grade(PROBLEM, GRID, "HEART")


def test_the_grader_agrees_with_the_paper(shared_data):
    rows = [json.loads(line) for line in (shared_data / "crossword_gpt4_answers.jsonl").read_text().splitlines()]
    grades = [Crossword().grade(row["problem"], row["answer"], row["target"]) for row in rows]
    assert len(rows) == 100
    assert [(grade["letters"], grade["words"]) for grade in grades] == [(row["letters"], row["words"]) for row in rows]


def test_the_papers_clues_load_unchanged(shared_data):
    for clues, _ in json.loads((shared_data / "crosswords.json").read_text()):
        assert Crossword().start("\n".join(clues)).clues == tuple(" ".join(clue.split()) for clue in clues)


def solver(messages):
    """Knows every word, but is surest of a wrong one for h1, which its judgments then rule out."""
    prompt = messages[-1]["content"]
    if asked := re.search(r"clue: (.*)\nLetters: (.*)", prompt):
        word = dict(zip(ACROSS + DOWN, WORDS.values(), strict=True))[asked[1]]
        return "sure" if re.fullmatch(asked[2].replace(" ", "").replace("_", "."), word) else "impossible"
    if "finished grid" in prompt:
        return GRID
    slots = re.findall(r"(?m)^([hv]\d)\. .*_", prompt)
    return "\n".join(["h1. PULSE (certain)", *(f"{slot}. {WORDS[slot]} (high)" for slot in slots)])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fills_the_grid(method):
    result = thinktree.solve(PROBLEM, task="crossword", method=method, model=solver, store=False, seed=0)
    assert (result.status, result.answer) == ("answered", GRID)


def test_the_search_prunes_an_impossible_word_and_returns_its_deepest_state():
    result = thinktree.solve(PROBLEM, task="crossword", model=solver, store=False, steps=2)
    assert [(node.thought, node.confidence, node.fate) for node in result.tree.root.children[:2]] == [
        ("h1. PULSE", 5, "pruned"),
        ("h1. HEART", 2.5, "kept"),
    ]
    assert Crossword().grade(PROBLEM, result.answer, TARGET)["words"] == 0.2


def test_a_greedy_search_writes_over_its_mistake():
    def model(messages):
        lines = solver(messages).split("\n")
        started = "Grid so far:\n_" not in messages[-1]["content"]
        return "\n".join(["h1. HEART (certain)", *lines[1:]] if started and lines[1:] else lines)

    result = thinktree.solve(PROBLEM, task="crossword", model=model, store=False, backtrack=False, prune=False)
    assert result.path[0] == "h1. PULSE" and result.answer == GRID


def test_an_embedded_model_continues_the_clue_with_the_most_letters():
    model = thinktree.ScriptedModel(lambda prompt, seed: "sure" if "fits both" in prompt else " HEART (high)")
    model.embedded = True
    assert thinktree.solve(PROBLEM, task="crossword", model=model, store=False, steps=2).path == [
        "h1. HEART",
        "v1. HEART",
    ]
