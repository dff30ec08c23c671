"""Each thought is a whole program, and its answer is what it prints."""

import json
import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

from thinktree.core.ending import Ending
from thinktree.core.errors import Illegal, InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps, Task
from thinktree.core.text import clip
from thinktree.core.tree import Node
from thinktree.runtime.lifecycle import Lifecycle
from thinktree.runtime.state import RunState
from thinktree.sandbox.programs import platform
from thinktree.tasks.puzzle import programs, wording

NO_SOLUTION = "No solution"

_PRINTS = "\n```\nIt prints:\n"
_FORM = "It must print only the answer, exactly in the format asked for."
# Programs that are asked for in different words fail in different ways, so their agreement means more.
_WAYS = (
    "Do not solve this by hand. Write a short Python program that finds the answer by trying every possibility: brute "
    f"force, backtracking, or breadth-first search over states. {_FORM}",
    "Do not solve this by hand. Write a short Python program, with no comments, that solves it by the standard "
    "algorithm. Examples in the problem show only the format: use every move or value that the rules allow, and test "
    f"every rule. Build the text of each step as you go. {_FORM}",
)


@dataclass(eq=False)
class Puzzle(Task):
    capabilities: Collection[str] = ()
    answer_schema: Any = None

    name = "puzzle"
    max_depth = 3
    whole_answers = exact_answers = programs = True

    @classmethod
    def suits(cls, problem: str) -> bool:
        """Whether a plain question is better solved as this task, on this machine."""
        if not wording.needs_search(problem):
            return False
        try:
            platform()
        except InputError:
            return False
        return True

    def defaults(self, small: bool) -> dict[str, Any]:
        return {"method": "solvers", "judge": "checker"}

    def make_lifecycle(self, state: RunState) -> Lifecycle:
        return _Lifecycle(state)

    def start(self, problem: str) -> Steps:
        platform()  # before anything is spent
        return Steps(problem)

    def key(self, state: Steps) -> Hashable:
        return state.steps

    def ballot(self, answer: str) -> str:
        if programs.found_nothing(answer):
            return NO_SOLUTION
        return re.sub(r"\s+", "", answer).casefold().rstrip(".")

    async def run_program(self, problem: str, reply: str) -> tuple[str, str]:
        """The program with its answer, as `read_attempt` reads it; and why there is none, if so."""
        program = programs.with_imports(programs.program_in(reply))
        answer, fault = await programs.answer_of(program, self.wants_json(problem))
        if fault:
            return f"```python\n{program}\n```", fault
        if programs.found_nothing(answer) and not _allows(problem, answer):
            answer = NO_SOLUTION
        return f"```python\n{program}{_PRINTS}{answer}", ""

    def wants_json(self, problem: str) -> bool:
        return self.answer_schema is not None or "JSON" in problem

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        program, prints, answer = reply.partition(_PRINTS)
        if not prints:
            raise Illegal("it gives no answer")
        return Step(Steps(node.problem, (program,)), reply, answer=answer)

    def goal(self, node: Node) -> str:
        if self.answer_schema is None:
            return node.problem.strip()
        schema = json.dumps(self.answer_schema, ensure_ascii=False)
        return f"{node.problem.strip()}\n\nThe answer must be JSON that fits this schema:\n{schema}"

    def attempt_prompt(self, node: Node) -> Prompt:
        return self.attempt_prompts(node)[0]

    def direct_prompt(self, node: Node) -> Prompt:
        return self.attempt_prompt(node)

    def attempt_prompts(self, node: Node) -> list[Prompt]:
        opening = "```python\nimport itertools, json\nfrom collections import deque\n\n"
        like = Prompt("", self.program_tokens, prefill=opening, prefill_stop=("```",), instead="Give one code block.")
        return [like._replace(text=f"{self.goal(node)}\n\n{way}") for way in _WAYS]

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt:
        program = program_of(node)
        printed = "" if node.answer is None else f"It prints:\n{clip(node.answer, 300)}\n"
        request = f"Say in one sentence what is wrong. Then give the corrected program, with no comments. {_FORM}"
        text = f"{self.goal(root)}\n\nThis program should solve that:\n```python\n{program}\n```\n{printed}{feedback}"
        return Prompt(
            f"{text}\n\n{request}", self.program_tokens + 100, prefill="The bug is", prefill_stop=("\n```\n",)
        )

    @property
    def program_tokens(self) -> int:
        """A small model that runs on is lost, and slow."""
        return 560 if "small" in self.capabilities else 2048


def program_of(node: Node) -> str:
    return programs.program_in(node.thought.partition(_PRINTS)[0])


def _allows(problem: str, answer: str) -> bool:
    """Whether what often stands for "no solution" is, as it is written, an answer to this problem."""
    if answer == "-1" and wording.asks_for_amount(problem):
        return True
    if answer.casefold() == "false" and wording.asks_yes_or_no(problem):
        return True
    return bool(re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", problem, re.IGNORECASE))


class _Lifecycle(Lifecycle):
    def ending(self) -> Ending:
        """An answer that the judge refutes is not returned, and the judge says why the others stand."""
        ending = super().ending()
        best = ending.best
        if ending.status != "answered" or not best or best.check:
            return ending
        if best.score and best.score.hopeless:
            return Ending("no_answer", f"No answer: none of the programs' answers stands. {best.score.feedback}", best)
        backers = {node.thought for node in self.state.builder.finished if node.vote == best.vote}
        if best.vote == NO_SOLUTION and len(backers) < 2:
            return Ending("no_answer", "No answer: one program found no solution, which proves nothing.", best)
        return ending._replace(reason=best.score.feedback) if best.score and best.score.feedback else ending
