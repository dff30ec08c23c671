"""The prompts of Game of 24. Each ends on the numbers, so that all states share everything before them."""

from thinktree.core.prompts import Prompt

RULES = "Use every number exactly once, with + - * / and brackets, to reach the goal."
STEP_TOKENS = 32

_NUMBER = "-?[0-9]{1,9}(/[0-9]{1,9})?"
_STEP = "A step combines two of the numbers and lists what is left."
_LISTED = (
    "3 + 7 = 10 (left: 2 10 11)\n11 - 3 = 8 (left: 2 7 8)\n2 * 7 = 14 (left: 3 11 14)\n11 + 7 = 18 (left: 2 3 18)\n"
    "7 - 2 = 5 (left: 3 5 11)\n3 * 11 = 33 (left: 2 7 33)\n11 / 2 = 11/2 (left: 3 11/2 7)\n2 * 11 = 22 (left: 3 7 22)"
)
_VERDICTS = (  # each with a few tries, since a small model left to itself goes on trying until it is cut off
    ("3 8", "3 + 8 = 11\n3 * 8 = 24", "sure"),
    ("5 9", "5 + 9 = 14\n9 - 5 = 4\n5 * 9 = 45", "impossible"),
    ("2 7 19", "2 * 19 - 7 = 31\n19 + 7 - 2 = 24", "sure"),
    ("1 1 2", "1 + 1 + 2 = 4\n(1 + 1) * 2 = 4\nNothing comes near.", "impossible"),
    ("31 7", "31 - 7 = 24", "sure"),
    ("3 14 17", "(17 - 14) * 3 = 9\n17 + 14 - 3 = 28\n3 * 14 - 17 = 25\nSome come near.", "likely"),
)


def position(numbers: str, goal: int) -> str:
    return f"Goal: {goal}\nNumbers: {numbers}"


def sample(numbers: str, goal: int) -> Prompt:
    ask = f"{RULES} {_STEP} Write one promising next step, and nothing else.\n"
    examples = (
        (ask + position("2 3 7 11", 24), "11 - 3 = 8 (left: 2 7 8)"),
        (ask + position("2 5 14", 24), "2 * 5 = 10 (left: 10 14)"),
    )
    return Prompt(ask + position(numbers, goal), STEP_TOKENS, examples, prefill_stop=("\n",))


def move(numbers: str, goal: int) -> Prompt:
    """Any two numbers and a sign. The rules then check that those numbers are left, and work out the result."""
    return sample(numbers, goal)._replace(pattern=f"{_NUMBER} [-+*/] {_NUMBER} =", prefill_stop=("\n", " ="))


def listing(numbers: str, goal: int, n: int) -> Prompt:
    def ask(count: int) -> str:
        return f"{RULES} {_STEP} List up to {count} different next steps, one a line, and nothing else.\n"

    examples = (
        (ask(8) + position("2 3 7 11", 24), _LISTED),
        (ask(3) + position("10 14", 24), "10 + 14 = 24 (left: 24)\n14 - 10 = 4 (left: 4)\n10 * 14 = 140 (left: 140)"),
    )
    return Prompt(ask(n) + position(numbers, goal), n * STEP_TOKENS, examples)


def _question(numbers: str, goal: int = 24) -> str:
    return f"Can these make {goal}, each used once with + - * /?\n{numbers}"


_JUDGED = tuple((_question(numbers), label) for numbers, _, label in _VERDICTS)
_REASONED = tuple((_question(numbers), f"{tries}\n{label}") for numbers, tries, label in _VERDICTS)


def value(numbers: str, goal: int) -> Prompt:
    return Prompt(_question(numbers, goal), examples=_JUDGED, reasoned=_REASONED)


def attempt(numbers: str, goal: int, steps: int) -> Prompt:
    ask = f"{RULES} {_STEP} Write the steps, one a line, then 'Answer: ' and the whole equation.\n"
    examples = (
        (
            ask + position("2 3 7 11", 24),
            "3 * 11 = 33 (left: 2 7 33)\n33 - 7 = 26 (left: 2 26)\n26 - 2 = 24 (left: 24)\nAnswer: 3 * 11 - 7 - 2 = 24",
        ),
        (ask + position("2 5 14", 24), "2 * 5 = 10 (left: 10 14)\n10 + 14 = 24 (left: 24)\nAnswer: 2 * 5 + 14 = 24"),
    )
    return Prompt(ask + position(numbers, goal), (steps + 2) * STEP_TOKENS, examples)


def direct(numbers: str, goal: int) -> Prompt:
    ask = f"{RULES} Reply only with 'Answer: ' and the equation.\n"
    examples = (
        (ask + position("2 3 7 11", 24), "Answer: 3 * 11 - 7 - 2 = 24"),
        (ask + position("1 2 5 5", 24), "Answer: 5 * 5 - (2 - 1) = 24"),
    )
    return Prompt(ask + position(numbers, goal), 2 * STEP_TOKENS, examples, prefill="Answer:", prefill_stop=("\n",))
