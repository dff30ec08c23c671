"""A question with tools. A step is a call, on one line, and under it what the call returned."""

import json
import re
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from typing import Any

from thinktree.checks.shape import Shape
from thinktree.core.answers import is_prose
from thinktree.core.errors import Illegal
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps, Task
from thinktree.core.tool_calls import CLOSING, ToolCall
from thinktree.core.tree import Node
from thinktree.tasks import questions
from thinktree.tasks.reason import stated
from thinktree.tasks.tools.toolbox import Toolbox

_ANSWER, _RESULT = "Answer: ", "\n→ "
_STEP = re.compile(r"(?s)Answer: .*|[^\n]+(?:\n→ [^\n]*)*")


class WithTools(Task):
    name = "reason"
    max_depth = 8

    def __init__(
        self, toolbox: Toolbox, shape: Shape | None, capabilities: Collection[str], calls: int, seconds: float
    ) -> None:
        self.toolbox, self.shape, self.most_calls, self._seconds = toolbox, shape, calls, seconds
        self.exact_answers = shape is not None
        self._max_tokens = 256 if "small" in capabilities else 1024

    def defaults(self, small: bool) -> dict[str, Any]:
        return {"baseline": "cross-check", "judge": "consensus", "width": 2, "branch": 3}

    async def prepare(self, problem: str, ask: Callable[[Prompt, int], Awaitable[list[str]]]) -> Task:
        await self.toolbox.open()
        return self

    def turn_prompt(self, problem: str, steps: Sequence[str]) -> Prompt:
        form = "'Answer: ' and the answer alone"
        if self.shape:
            form = f"'Answer: ' and JSON that fits this schema: {json.dumps(self.shape.schema, ensure_ascii=False)}"
        elif questions.is_open(problem):
            form = "the whole answer"
        turns: list[tuple[str, str]] = []
        for step in steps:
            call, _, result = step.partition(_RESULT)
            name, _, arguments = call.partition("(")
            turns += (
                ("assistant", str(ToolCall(name, json.loads(arguments[:-1])))),
                ("tool", result.replace(_RESULT, "\n")),
            )
        text = f"{problem}\n\nCall the tools to find out, one at a time. When you know, reply with {form}."
        tools = tuple(tool.described for tool in self.toolbox.tools.values())
        return Prompt(text, self._max_tokens, prefill_stop=(CLOSING,), tools=tools, turns=tuple(turns))

    def attempt_prompt(self, node: Node) -> Prompt:
        return self.turn_prompt(node.problem, [step for step in node.state.steps if not self.has_ended(step)])

    async def call(self, call: ToolCall) -> str:
        return await self.toolbox.call(call, self._seconds)

    def call_step(self, call: ToolCall, result: str) -> str:
        name = re.sub(r"[^\w.-]", "_", call.name)
        return f"{name}({json.dumps(call.arguments, ensure_ascii=False, sort_keys=True)})" + f"\n{result}".replace(
            "\n", _RESULT
        )

    def answer_step(self, reply: str) -> str:
        if not reply.strip():
            raise Illegal("the reply was empty")
        if self.shape:
            return _ANSWER + self.shape.read(reply)
        marked = stated(reply)
        return _ANSWER + (marked if marked and not is_prose(marked) else reply.strip().removeprefix(_ANSWER))

    def ballot(self, answer: str) -> str:
        return self.shape.ballot(answer) if self.shape else answer

    def has_ended(self, step: str) -> bool:
        return step.startswith(_ANSWER)

    def key(self, state: Steps) -> Hashable:
        return state.steps

    def answer(self, state: Steps) -> str | None:
        return state.steps[-1].removeprefix(_ANSWER) if state.steps and self.has_ended(state.steps[-1]) else None

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        return Step(Steps(node.problem, (*node.state.steps, *_STEP.findall(reply))), reply)
