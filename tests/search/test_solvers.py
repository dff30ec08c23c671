"""The method `solvers` on tasks other than its own."""

import pytest

import thinktree

CLUES = "\n".join(f"Clue {n}" for n in range(10))


def test_the_repair_of_an_illegal_reply_is_read_from_the_start():
    wrong, right = "7 + 7 = 14", "Answer: 2 * 3 * 4"
    model = thinktree.ScriptedModel(lambda prompt, seed: right if wrong in prompt else wrong)
    result = thinktree.solve("2 3 4", task="game24", method="solvers", model=model, store=False)
    assert result.status == "solved"
    assert result.best.parent.fate == "illegal"


@pytest.mark.parametrize("reply", ["", "No idea.", "2 + 3 = 5", "Answer: 5"])
@pytest.mark.parametrize(
    ("task", "problem"),
    [
        ("reason", "How many?"),
        ("game24", "2 3 4"),
        ("crossword", CLUES),
        ("writing", "It rained. We ran. He sang. They slept."),
        ("code", 'def double(x):\n    """\n    >>> double(2)\n    4\n    """\n'),
    ],
    ids=lambda value: value[:9],
)
def test_useless_replies_end_the_search_cleanly(task, problem, reply):
    model = thinktree.ScriptedModel(lambda prompt, seed: reply)
    result = thinktree.solve(problem, task=task, method="solvers", model=model, store=False)
    assert result.stopped == "finished"
    assert result.status != "solved"
