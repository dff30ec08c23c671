"""Game of 24: use each number once, with + - * /, to reach the goal."""

import contextlib
import copy
import functools
import itertools
import math
import random
import re
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from thinktree.core.abilities import Grade
from thinktree.core.answers import marked_answer
from thinktree.core.answers.comparing import LONGEST
from thinktree.core.errors import Illegal, InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task
from thinktree.core.text import clip, items, without_thinking
from thinktree.core.tree import Node
from thinktree.tasks import game24_prompts as prompts
from thinktree.tasks.arithmetic import OPERATIONS, evaluate, plain_signs, rounds_to
from thinktree.tasks.presets import GAME24

MOST_NUMBERS, MOST_FOR_ORACLE = 10, 6

_PROBLEM = re.compile(
    r"\W*?(\d{1,9}(?:[\s,;]+\d{1,9})+)[\s,.;)\]]*(?:(?:->|→|=|to|target:?|goal:?)\s*(\d{1,9}))?\s*", re.A
)
_OPERAND = re.compile(r"\(?(-?\d{1,40}(?:\.\d{1,40}|/[1-9]\d{0,40})?)\)?", re.ASCII)
_STEP = re.compile(r"(?:[A-Za-z ]+:)?\s*([-+*/().\d ]+?)\s*(?:[=≈]\s*(-?[\d./]*\d)?|\((?=[a-z])|$)", re.ASCII)


class Hand(NamedTuple):
    """The numbers left, in order, each with the expression that made it."""

    numbers: tuple[Fraction, ...]
    expressions: tuple[str, ...]
    goal: int


class Game24(Task):
    name = "game24"
    self_contained = True
    presets = GAME24
    max_depth = MOST_NUMBERS

    def defaults(self, small: bool) -> dict[str, Any]:
        # A small model seldom writes a legal step, so it is given them.
        return {"proposer": "legal" if small else "list", "width": 5, "branch": 12, "steps": 100}

    async def prepare(self, problem: str, ask: Any) -> Task:
        task = copy.copy(self)
        task.max_depth = len(self.start(problem).numbers) - 1
        return task

    def start(self, problem: str) -> Hand:
        match = _PROBLEM.fullmatch(problem.strip()) if len(problem) < 400 else None
        numbers = (
            sorted(map(int, re.findall(r"\d+", match[1]))) if match and "-" not in problem[: match.start(1)] else []
        )
        if not match or not 2 <= len(numbers) <= MOST_NUMBERS:
            raise InputError(
                f"A game24 problem is 2 to {MOST_NUMBERS} whole numbers, such as '4 9 10 13', or '2 3 5 -> 16' for "
                f"another goal. Got {clip(problem, 60)!r}."
            )
        return Hand(tuple(map(Fraction, numbers)), tuple(map(str, numbers)), int(match[2] or 24))

    def step(self, state: Hand, thought: str) -> Step:
        match = _STEP.match(plain_signs(thought[:200]).replace("~", "").replace("$", ""))
        i, sign, j = _read_move(state.numbers, match[1] if match else "")
        a, b = state.numbers[i], state.numbers[j]
        if sign == "/" and b == 0:
            raise Illegal("it divides by zero")
        result = OPERATIONS[sign](a, b)
        rest = [pair for at, pair in enumerate(zip(state.numbers, state.expressions, strict=True)) if at not in (i, j)]
        made = (result, f"({state.expressions[i]} {sign} {state.expressions[j]})")
        pairs = sorted([*rest, made], key=lambda pair: pair[0])
        hand = Hand(tuple([number for number, _ in pairs]), tuple([text for _, text in pairs]), state.goal)
        said = match and match[2]
        slip = f"{a} {sign} {b} is {result}, not {said}" if said and not _denotes(said, result) else ""
        return Step(hand, f"{a} {sign} {b} = {result} (left: {self.show(hand)})", slip)

    def key(self, state: Hand) -> Hashable:
        return self.show(state)

    def show(self, state: Hand) -> str:
        return " ".join(map(str, state.numbers))

    def answer(self, state: Hand) -> str | None:
        return f"{state.expressions[0][1:-1]} = {state.numbers[0]}" if len(state.numbers) == 1 else None

    def check(self, problem: str, answer: str) -> tuple[bool, str]:
        hand, sides = self.start(problem), _equation(answer).split("=")
        values = [evaluate(side) for side in sides]
        if None in values:
            return False, "it is not an equation of numbers, + - * / and brackets, or it divides by zero"
        if not any(sorted(map(Fraction, re.findall(r"[\d.]+", side))) == list(hand.numbers) for side in sides):
            return False, f"it does not use each of {self.show(hand)} exactly once"
        wrong = [f"{side.strip()} is {value}" for side, value in zip(sides, values, strict=True) if value != hand.goal]
        return not wrong, f"{wrong[0]}, not {hand.goal}" if wrong else ""

    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        return {"correct": len(answer) <= LONGEST and self.check(problem, answer)[0]}

    def moves(self, state: Hand) -> list[str]:
        """One move to each state that can be reached."""
        moves = {left: f"{a} {sign} {b} = {result}" for a, sign, b, result, left in _successors(state.numbers)}
        return list(moves.values())

    def oracle(self, state: Hand) -> float:
        if len(state.numbers) > MOST_FOR_ORACLE:
            raise InputError(f"The oracle takes states of at most {MOST_FOR_ORACLE} numbers. Use another judge.")
        return float(_solvable(tuple(sorted(n.as_integer_ratio() for n in state.numbers)), state.goal))

    def wordings(self, state: Hand) -> list[str]:
        """For a trained judge: the bare numbers, in up to six orders."""
        goal, numbers = "" if state.goal == 24 else f"{state.goal}: ", [str(number) for number in state.numbers]
        orders = itertools.islice(itertools.permutations(numbers), 6)
        return list(dict.fromkeys(goal + " ".join(order) for order in orders))

    def practice(self, chance: random.Random) -> str:
        """A made-up puzzle to train on. Larger cards than the usual 13 show the same arithmetic in new states."""
        largest = chance.choice((13, 13, 20, 30))
        return " ".join(map(str, sorted(chance.randint(1, largest) for _ in range(4))))

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        """Steps that reach the goal give the answer, whatever equation the model writes after them."""
        state, thoughts = node.state, []
        with contextlib.suppress(Illegal):
            for line in items(reply)[: len(state.numbers) - 1]:
                state, thought, *_ = self.step(state, line)
                thoughts.append(thought)
        written = marked_answer(reply)
        if state.numbers == (state.goal,) or (len(state.numbers) == 1 and not written):
            return Step(state, "\n".join(thoughts))
        if written or self.check(node.problem, reply)[0]:
            return Step(node.state, reply.strip(), answer=_equation(reply))
        raise Illegal("its steps break the rules, and it gives no equation")

    def goal(self, node: Node) -> str:
        return f"{prompts.RULES}\n{prompts.position(self.show(self.start(node.problem)), node.state.goal)}"

    def sample_prompt(self, node: Node) -> Prompt:
        return prompts.sample(node.shown, node.state.goal)

    def step_prompts(self, node: Node) -> list[Prompt]:
        return [prompts.move(node.shown, node.state.goal)]

    def list_prompt(self, node: Node, n: int) -> Prompt:
        return prompts.listing(node.shown, node.state.goal, n)

    def value_prompts(self, node: Node) -> Sequence[Prompt]:
        return [prompts.value(node.shown, node.state.goal)]

    def attempt_prompt(self, node: Node) -> Prompt:
        return prompts.attempt(node.shown, node.state.goal, len(node.state.numbers) - 1)

    def direct_prompt(self, node: Node) -> Prompt:
        return prompts.direct(node.shown, node.state.goal)


def _read_move(numbers: Sequence[Fraction], text: str) -> tuple[int, str, int]:
    """The places of a move's two numbers, and its sign. '8/3/2' is read in whichever way the numbers allow."""
    missing = None
    for sign in re.finditer(r"[-+*/]", text):
        left, right = (_OPERAND.fullmatch(side.strip()) for side in (text[: sign.start()], text[sign.end() :]))
        if left and right:
            firsts, seconds = _places(left[1], numbers), _places(right[1], numbers)
            for i, j in itertools.product(firsts, seconds):
                if i != j:
                    return i, sign[0], j
            missing = right[1] if firsts else left[1]
    raise Illegal(f"{missing} is not among the numbers left" if missing else "it is not a step like '4 + 9 = 13'")


def _places(written: str, numbers: Sequence[Fraction]) -> list[int]:
    exact = [at for at, number in enumerate(numbers) if str(number) == written]
    return exact or [at for at, number in enumerate(numbers) if _denotes(written, number)]


def _denotes(written: str, number: Fraction) -> bool:
    if written == str(number):
        return True
    return rounds_to(written, number) if re.fullmatch(r"-?\d+\.\d+", written) else evaluate(written) == number


def _equation(answer: str) -> str:
    """The equation in an answer: the marked one, else the last line."""
    text = marked_answer(answer) or without_thinking(answer).strip("`~ \n").rpartition("\n")[2]
    return re.sub(r"\s\([A-Za-z].*", "", plain_signs(text[:1000])).strip(" `$.")


def _successors(
    numbers: Sequence[Fraction],
) -> Iterator[tuple[Fraction, str, Fraction, Fraction, tuple[Fraction, ...]]]:
    for i, j in itertools.combinations(range(len(numbers)), 2):
        a, b, rest = numbers[i], numbers[j], [n for at, n in enumerate(numbers) if at not in (i, j)]
        for x, sign, y in ((a, "+", b), (a, "*", b), (b, "-", a), (a, "-", b), (b, "/", a), (a, "/", b)):
            if sign != "/" or y:
                result = OPERATIONS[sign](x, y)
                yield x, sign, y, result, tuple(sorted([*rest, result]))


@functools.lru_cache(maxsize=200_000)
def _solvable(numbers: tuple[tuple[int, int], ...], goal: int) -> bool:
    """Each number is a numerator and a denominator, since a Fraction is several times as slow."""
    if len(numbers) == 1:
        return numbers[0][0] == goal * numbers[0][1]
    for i, j in itertools.combinations(range(len(numbers)), 2):
        (a, b), (c, d) = numbers[i], numbers[j]
        rest = [number for at, number in enumerate(numbers) if at not in (i, j)]
        x, y, common = a * d, c * b, b * d  # the two numbers are x / common and y / common
        for top, bottom in ((x + y, common), (x - y, common), (y - x, common), (a * c, common), (x, y), (y, x)):
            if bottom and _solvable(tuple(sorted([*rest, _reduced(top, bottom)])), goal):
                return True
    return False


def _reduced(top: int, bottom: int) -> tuple[int, int]:
    divisor = math.gcd(top, bottom) if bottom > 0 else -math.gcd(top, bottom)
    return top // divisor, bottom // divisor
