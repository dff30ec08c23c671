"""A question whose answer has a shape. The model reasons first, and the paths still vote."""

import json
from collections.abc import Collection
from typing import Any

from thinktree.checks.shape import Shape
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps
from thinktree.core.tree import Node
from thinktree.tasks.reason import Reason

REASONING = 400  # characters, for a small model, which may otherwise never close its quotes


class Shaped(Reason):
    exact_answers = True

    def __init__(self, shape: Shape, capabilities: Collection[str] = ()) -> None:
        super().__init__(capabilities, reply="short")
        self.shape = shape

    def ballot(self, answer: str) -> str:
        return self.shape.ballot(answer)

    def goal(self, node: Node) -> str:
        schema = json.dumps(self.shape.schema, ensure_ascii=False)
        return f"{node.problem}\n\nThe answer must fit this JSON Schema: {schema}"

    def answer(self, state: Steps) -> str | None:
        return self.shape.read(state.steps[-1]) if super().answer(state) is not None else None

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        problem, steps = node.state
        return Step(Steps(problem, (*steps, reply.strip())), reply.strip(), answer=self.shape.read(reply))

    def attempt_prompt(self, node: Node) -> Prompt:
        most = {"maxLength": REASONING} if "small" in self.capabilities else {}
        text = self.describe(node) if node.parent else self.goal(node)
        form = 'Reply with JSON alone: {"reasoning": "a few short steps", "answer": ...}'
        return self._asking(f"{text}\n{form}", {"reasoning": {"type": "string"} | most})

    def direct_prompt(self, node: Node) -> Prompt:
        return self._asking(f'{self.goal(node)}\nReply with JSON alone: {{"answer": ...}}', {})

    def correction_prompt(self, root: Node, illegal: Node) -> Prompt:
        turns = (
            ("assistant", illegal.thought[-2000:] or "(nothing)"),
            ("user", f"That was refused: {illegal.why}. Try again."),
        )
        return self.attempt_prompt(root)._replace(turns=turns)

    def program_prompts(self, node: Node) -> list[Prompt]:
        return super().program_prompts(node) if self.shape.schema.get("type") in ("number", "integer") else []

    def _asking(self, text: str, first: dict[str, Any]) -> Prompt:
        own = {key: value for key, value in self.shape.schema.items() if key not in ("$defs", "definitions")}
        shared = {
            key: value for key, value in self.shape.schema.items() if key not in own
        }  # references start at the top
        properties = first | {"answer": own}
        schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        return Prompt(text, 512 if "small" in self.capabilities else 1536, schema=schema | shared)

    def _prompt(self, node: Node, request: str, max_tokens: int) -> Prompt:
        prompt = super()._prompt(node, request, max_tokens)
        return prompt._replace(text=prompt.text.replace(node.problem, self.goal(node), 1))
