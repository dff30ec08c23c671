"""Any question in plain words."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from thinktree.core.answers import has_concluded, is_prose, last_number, marked_answer
from thinktree.core.answers.comparing import fits_options
from thinktree.core.answers.forms import read_form
from thinktree.core.options import option
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps, Task
from thinktree.core.text import fenced, without_bold
from thinktree.core.tree import Node
from thinktree.tasks import questions
from thinktree.tasks.computing import output_of
from thinktree.tasks.guardrail import guard, repair
from thinktree.tasks.reason_examples import examples_for

_ENDING = "End with 'Answer: ' and the answer alone."
_HOW = f"Reason in short steps, one a line. {_ENDING}"
_CAREFULLY = f"Think it through step by step, and read every condition with care. {_ENDING}"
_PROGRAM = "Work this out in Python, one named quantity a line, with {}. Print the answer alone."
_COMMENTS = ("no comments", "a few words of comment above any line that needs thought")
_ANSWER_LINE = re.compile(r"^[\W\d]{0,6}(?:final )?answer\s*:", re.IGNORECASE | re.MULTILINE)
_ENDS = re.compile(r"\banswer\s{0,3}:|\banswer is:? [-$€£]?\d|\\boxed", re.IGNORECASE)
_AFTERWORD = re.compile(
    r"\n\W{0,40}(?:check|explanation|note|verification|reason\w*|question|answer)\W{0,2}:", re.IGNORECASE
)


@dataclass(eq=False)
class Reason(Task):
    capabilities: Collection[str] = ()
    examples: bool = option("For the smallest models: worked examples, and a vote as the default.", default=False)
    reply: Literal["auto", "short", "whole"] = option(
        "Return a short answer, or the whole text. auto goes by the question's wording.", default="auto"
    )

    name = "reason"
    self_contained = True
    max_depth = 8

    @classmethod
    def is_plain_question(cls) -> bool:
        return cls is Reason  # a subclass has rules of its own

    def defaults(self, small: bool) -> dict[str, Any]:
        tree = {"judge": "consensus", "width": 2, "branch": 3, "depth": 3 if small else 6}
        if self.examples:  # a model that needs them cannot write programs
            return tree | ({"baseline": "guarded-vote"} if small else {})
        return tree | {"baseline": "cross-check"}  # the best in docs/results.md

    def step(self, state: Steps, thought: str) -> Step:
        thought, note = repair(thought, "\n".join([state.problem, *state.steps]))
        return Step(Steps(state.problem, (*state.steps, thought)), thought, note)

    def key(self, state: Steps) -> Hashable:
        return tuple([" ".join(step.casefold().split()).rstrip(".") for step in state.steps])

    def answer(self, state: Steps) -> str | None:
        last = state.steps[-1] if state.steps else ""
        if "\n" in last or not _ENDS.search(without_bold(last)):
            return None
        return _whole("\n".join(state.steps)) if self._is_open(state.problem) else stated(last)

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        problem, steps = node.state
        if self._is_open(problem):
            return Step(Steps(problem, (*steps, reply.strip())), reply.strip(), "", _whole("\n".join([*steps, reply])))
        before = "\n".join([problem, *steps])
        thought, note, whole = guard(before, reply, strict=self.examples) if guarded else (reply.strip(), "", True)
        answer = (stated(thought) or _implied(problem, thought)) if whole else None
        return Step(Steps(problem, (*steps, thought)), thought, note, answer)

    def sample_prompt(self, node: Node) -> Prompt:
        return self._prompt(node, "Write only the next step, on one line.", 96)._replace(prefill_stop=("\n",))

    def list_prompt(self, node: Node, n: int) -> str:
        return (
            f"{self.describe(node)}\nList {n} alternatives for the very next step, one a line, and nothing else. "
            "If the steps so far settle the problem, write 'Answer: ' and the answer."
        )

    def attempt_prompt(self, node: Node) -> Prompt:
        go_on = "Go on from there, without repeating them." if node.parent else ""
        if self._is_open(node.problem):
            return self._prompt(node, go_on, 2 * self._answer_tokens)._replace(text=node.problem)
        if node.attempt and not node.repair:  # it ran out of tokens, and would again
            return self._prompt(node, "Now write only 'Answer: ' and the answer.", 64)._replace(
                prefill="Answer:", prefill_stop=("\n",)
            )
        return self._prompt(node, go_on, self._answer_tokens)

    def direct_prompt(self, node: Node) -> Prompt:
        if self._is_open(node.problem):
            return self.attempt_prompt(node)
        text = f"{node.problem}\n\nDo not explain. Reply with 'Answer: ' and the answer alone."
        return Prompt(text, self._answer_tokens, prefill="Answer:", prefill_stop=("\n\n",))

    def value_prompts(self, node: Node) -> Sequence[str]:
        question = "Are these steps right, and on the way to the answer?" if node.answer is None else "Is this right?"
        return [f"{self.describe(node)}\n{question}"]

    def program_prompts(self, node: Node) -> list[Prompt]:
        if self._is_open(node.problem) or not questions.has_quantities(node.problem):
            return []
        block = "Reply with one code block."
        like = Prompt("", self._answer_tokens, prefill="```python\n", prefill_stop=("```",), instead=block)
        return [like._replace(text=f"{node.problem}\n\n{_PROGRAM.format(comments)}") for comments in _COMMENTS]

    def careful_prompt(self, node: Node) -> Prompt:
        usual = self.attempt_prompt(node)
        return usual._replace(text=usual.text.replace(_HOW, _CAREFULLY))

    async def run_program(self, problem: str, reply: str) -> tuple[str, str]:
        if not (blocks := fenced(reply)) and has_concluded(reply):  # it reasoned after all
            return reply, ""
        program = (blocks or [reply.strip()])[0].rstrip()
        output, fault = await output_of(program)
        answer = marked_answer(output) or _printed(output)
        if not fault and not fits_options(answer, problem):
            fault = "what the program printed is none of the options"
        return f"```python\n{program}\n```" + f"\nAnswer: {answer}" * (not fault), fault

    @property
    def _answer_tokens(self) -> int:
        """A small model that runs on is lost, and slow."""
        return 768 if "small" not in self.capabilities else 256 if self.examples else 512

    def _is_open(self, problem: str) -> bool:
        return self.reply == "whole" or (self.reply == "auto" and not self.examples and questions.is_open(problem))

    def _prompt(self, node: Node, request: str, max_tokens: int) -> Prompt:
        steps = "".join(f"{step}\n" for step in node.steps)
        examples = examples_for(node.problem) if self.examples else ()
        return Prompt(
            f"{node.problem}\n\n{_HOW}",
            max_tokens,
            examples=tuple([(f"{question}\n\n{_HOW}", solution) for question, solution in examples]),
            so_far=steps,
            instead=f"Your steps so far:\n{steps}\n{request}" if steps else request,
        )


def _whole(reply: str) -> str:
    """All of it, unless most of it follows 'Answer:', and what comes before is only a plan."""
    mark = _ANSWER_LINE.search(reply)
    return (reply[mark.end() :].lstrip("*") if mark and 2 * mark.start() <= len(reply) else reply).strip()


def stated(text: str) -> str | None:
    """The answer that the text marks as one. Prose may run over several lines."""
    text, marked = without_bold(text), marked_answer(text)
    lines = list(_ANSWER_LINE.finditer(text))
    if marked and not lines:
        return (
            None if is_prose(marked) and "\n" not in marked else marked
        )  # "the answer is found by ..." has not found it
    if not marked or "\\boxed" in text or "\n" in marked or read_form(marked).definite:
        return marked
    whole = _AFTERWORD.split(text[lines[-1].end() :].strip())[0].strip()
    stands_alone = not is_prose(marked) and re.match(r".*\n\s*\n", whole) and whole.count("\n") < 4  # then a pleasantry
    return whole if "\n" in whole and whole.startswith(marked) and not stands_alone else marked


def _implied(problem: str, reply: str) -> str:
    """The answer of a reply that marks none: its last number if the problem wants one, else all of it."""
    if "\n" not in reply and not is_prose(reply) and len(reply.split()) < 4:
        return reply
    last = next((line for line in reply.splitlines()[::-1] if re.search(r"\w", line)), "")
    if re.search(r"\\\]\s*\Z|\$\$\s*\Z", reply) and read_form(last).definite:
        return last.strip()
    if item := re.match(r"\s*\d{1,3}[.)]\s+", last):  # the last of a list of steps, whose place in it is no answer
        if "=" not in last and not questions.asks_for_an_amount(problem):
            return reply
        last = last[item.end() :]
    return (questions.wants_number(problem) and last_number(last)) or reply


def _printed(output: str) -> str:
    """The answer in what a program printed: its last line, without any label, and without a float's noise."""
    line = output.strip().rpartition("\n")[2].rpartition(": ")[2].strip()
    line = line if read_form(line).definite or not is_prose(line) else last_number(line) or line
    return re.sub(
        r"(?<!\d)\d+\.\d+(?![\de])", lambda number: f"{round(float(number[0]), 8):.8f}".rstrip("0").rstrip("."), line
    )
