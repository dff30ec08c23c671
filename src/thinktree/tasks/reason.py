"""Any question in plain words."""

import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from thinktree.core.answers import SHORT_WORDS, answer_key, last_number, marked_answer
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps, Task
from thinktree.core.text import without_bold
from thinktree.core.tree import Node
from thinktree.tasks.guardrail import recompute, repair

_HOW = "Reason in short steps, one a line. End with 'Answer: ' and the answer alone."
_EXAMPLES = (
    (
        "Which is further north, Rome or New York?",
        "Rome lies at about 41.9 degrees north.\nNew York lies at about 40.7 degrees north.\nAnswer: Rome",
    ),
    (
        "A florist has 6 buckets of 15 tulips. She throws out 10 wilted tulips and ties the rest in bunches of 8. "
        "Each bunch sells for $7. How much does she earn if she sells all but 2 bunches?",
        "She starts with 6 * 15 = 90 tulips.\nAfter throwing out the wilted ones she has 90 - 10 = 80 tulips.\n"
        "These make 80 / 8 = 10 bunches.\nShe sells 10 - 2 = 8 bunches.\nShe earns 8 * 7 = 56 dollars.\nAnswer: 56",
    ),
    (
        "Omar read 18 pages on Monday. On Tuesday he read twice as many, and on Wednesday 5 fewer than on Tuesday. "
        "His book has 120 pages. How many pages are left?",
        "On Tuesday he read 2 * 18 = 36 pages.\nOn Wednesday he read 36 - 5 = 31 pages.\n"
        "In all he read 18 + 36 + 31 = 85 pages.\nSo 120 - 85 = 35 pages are left.\nAnswer: 35",
    ),
)
# A small model that is shown only sums answers a request for a poem with a number.
_PROSE_EXAMPLES = (
    (
        "Write a short note that thanks a neighbour for watering my plants.",
        "It should be warm and brief.\nIt should name the favour, and offer one in return.\n"
        "Answer: Thank you for keeping my plants alive while I was away.\nI will gladly do the same for you any time.",
    ),
)
_WANTS_PROSE = re.compile(r"\s*(?:please )?(?:write|compose|draft|explain|describe|summari[sz]e)\b", re.IGNORECASE)
_ANSWER_LINE = re.compile(r"^[\W\d]{0,6}(?:final )?answer\s*:", re.IGNORECASE | re.MULTILINE)
_ENDS = re.compile(r"\banswer\s{0,3}:|\banswer is:? [-$€£]?\d|\\boxed", re.IGNORECASE)
_AFTERWORD = re.compile(
    r"\n\W{0,40}(?:check|explanation|note|verification|reason\w*|question|answer)\W{0,2}:", re.IGNORECASE
)
_WANTS_NUMBER = re.compile(r"\bhow (?:many|much|long|far|old|fast)\b|\b(?:calculate|compute)\b|\d.*\?", re.I | re.S)


class Reason(Task):
    name = "reason"
    max_depth = 8

    def __init__(self, capabilities: Collection[str] = ()) -> None:
        self._answer_tokens = 256 if "small" in capabilities else 768  # a small model that runs on is lost, and slow

    def defaults(self, small: bool) -> dict[str, Any]:
        tree = {"judge": "consensus", "width": 2, "branch": 3, "depth": 3 if small else 6}
        return tree | ({"baseline": "guarded-vote"} if small else {})  # it beat the trees in docs/results.md

    def step(self, state: Steps, thought: str) -> Step:
        thought, note = repair(thought)
        return Step(Steps(state.problem, (*state.steps, thought)), thought, note)

    def key(self, state: Steps) -> Hashable:
        return tuple([" ".join(step.casefold().split()).rstrip(".") for step in state.steps])

    def answer(self, state: Steps) -> str | None:
        last = state.steps[-1] if state.steps else ""
        return _stated(last) if "\n" not in last and _ENDS.search(without_bold(last)) else None

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        problem, steps = node.state
        thought, note, whole = _guarded("\n".join([problem, *steps]), reply) if guarded else (reply.strip(), "", True)
        answer = (_stated(thought) or _implied(problem, thought)) if whole else None
        return Step(Steps(problem, (*steps, thought)), thought, note, answer)

    def sample_prompt(self, node: Node) -> Prompt:
        return self._prompt(node, "Write only the next step, on one line.", 96)._replace(prefill_stop=("\n",))

    def list_prompt(self, node: Node, n: int) -> str:
        return (
            f"{self.describe(node)}\nList {n} alternatives for the very next step, one a line, and nothing else. "
            "If the steps so far settle the problem, write 'Answer: ' and the answer."
        )

    def attempt_prompt(self, node: Node) -> Prompt:
        if node.attempt and not node.repair:  # it ran out of tokens, and would again
            return self._prompt(node, "Now write only 'Answer: ' and the answer.", 64)._replace(
                prefill="Answer:", prefill_stop=("\n",)
            )
        return self._prompt(
            node, "Go on from there, without repeating them." if node.parent else "", self._answer_tokens
        )

    def direct_prompt(self, node: Node) -> Prompt:
        text = f"{node.problem}\n\nDo not explain. Reply with 'Answer: ' and the answer alone."
        return Prompt(text, self._answer_tokens, prefill="Answer:", prefill_stop=("\n\n",))

    def value_prompts(self, node: Node) -> Sequence[str]:
        question = "Are these steps right, and on the way to the answer?" if node.answer is None else "Is this right?"
        return [f"{self.describe(node)}\n{question}"]

    def _prompt(self, node: Node, request: str, max_tokens: int) -> Prompt:
        steps = "".join(f"{step}\n" for step in node.steps)
        examples = _PROSE_EXAMPLES if _WANTS_PROSE.match(node.problem) else _EXAMPLES
        return Prompt(
            f"{node.problem}\n\n{_HOW}",
            max_tokens,
            examples=tuple([(f"{question}\n\n{_HOW}", solution) for question, solution in examples]),
            so_far=steps,
            instead=f"Your steps so far:\n{steps}\n{request}" if steps else request,
        )


def _guarded(before: str, reply: str) -> tuple[str, str, bool]:
    """The reply with its slips repaired, a note of the first, and whether it still reaches its end."""
    lines = [line.strip() for line in reply.splitlines() if line.strip()]
    for at, line in enumerate(lines):
        if _ANSWER_LINE.match(line):
            break
        fixed, note = repair(line)
        if note and (rest := recompute("\n".join([before, *lines[:at]]), lines[at:])):
            return "\n".join([*lines[:at], *rest]), f"{note}, so what follows was recomputed", True
        if note:  # what follows was built on the slip
            return "\n".join([*lines[:at], fixed]), note, False
    return reply.strip(), "", True


def _stated(text: str) -> str | None:
    """The answer that the text marks as one. Prose may run over several lines."""
    text, marked = without_bold(text), marked_answer(text)
    lines = list(_ANSWER_LINE.finditer(text))
    if marked and not lines:
        return marked if answer_key(marked) else None  # "the answer is found by ..." has not found it
    if not marked or "\\boxed" in text or (answer_key(marked) and last_number(marked)):
        return marked
    whole = _AFTERWORD.split(text[lines[-1].end() :].strip())[0].strip()
    stands_alone = answer_key(marked) and re.match(r".*\n\s*\n", whole) and whole.count("\n") < 4  # then a pleasantry
    return whole if "\n" in whole and not stands_alone else marked


def _implied(problem: str, reply: str) -> str:
    """The answer of a reply that marks none: its last number if the problem wants one, else all of it."""
    if len(reply.split()) <= SHORT_WORDS and "\n" not in reply and answer_key(reply):
        return reply
    return (_WANTS_NUMBER.search(problem[-2000:]) and last_number(reply.rpartition("\n")[2])) or reply
