"""A question with the user's own check: each thought is a whole answer, and its children have seen why it failed."""

import json
import re
from collections.abc import Collection, Hashable
from typing import Any

from thinktree.core.answers.values import final_json
from thinktree.core.errors import Illegal
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps, Task
from thinktree.core.text import fenced, is_program
from thinktree.core.tree import Node

REMEMBERED = 3  # failed attempts shown to the next one

_MARKER = re.compile(r"(?:^[ \t#>]*|(?<=[.!?] ))(\*\*)?(?:final )?answer(?:\*\*)?:(?(1)(?:\*\*)?)", re.I | re.M)
_USAGE = re.compile(r"(?:\$ |>>> |(?:python3?|pip|node|npm|bash) \S)")
_DEFINES = re.compile(
    r"(?m)^((?:import|from \S+ import|#include) .*)|^(?:async )?(?:def|class|function|fn|func|const) (\w+)|^(\w+) = "
)
_QUOTED = re.compile(r"(?:^|:|\bis)\s{0,40}`([^`\n]+)`\.?[ \t]*$", re.MULTILINE)


class WholeAnswer(Task):
    name = "reason"
    max_depth = 4
    whole_answers = True

    def __init__(self, schema: Any = None, capabilities: Collection[str] = ()) -> None:
        self._schema = schema
        self._max_tokens = 256 if "small" in capabilities else 1024

    def defaults(self, small: bool) -> dict[str, Any]:
        return {"judge": "tests", "width": 2, "branch": 4 if small else 2}

    def key(self, state: Steps) -> Hashable:
        return state.steps

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        answer = _answer_in(reply)
        if not answer:
            raise Illegal("it gives no answer")
        answer = answer if self._schema is None else _json_in(answer)
        return Step(Steps(node.problem, (answer,)), reply.strip(), answer=answer)

    def goal(self, node: Node) -> str:
        if self._schema is None:
            return node.problem
        schema = json.dumps(self._schema, ensure_ascii=False)
        return f"{node.problem}\n\nThe answer must be JSON that fits this schema:\n{schema}"

    def attempt_prompt(self, node: Node) -> Prompt:
        return self._prompt(self.goal(node))

    def direct_prompt(self, node: Node) -> Prompt:
        return self._prompt(self.goal(node))._replace(instead="Write nothing else.")

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt:
        earlier = [(old.answer, old.check.feedback) for old in node.lineage[-REMEMBERED:-1] if old.check]
        lessons = [
            f"This answer was tried:\n```\n{answer}\n```\nIt fell short. {why}".strip()
            for answer, why in [*earlier, (node.answer, feedback)]
        ]
        return self._prompt("\n\n".join([self.goal(root), *lessons, "Find a different answer that fixes this."]))

    def _prompt(self, text: str) -> Prompt:
        return Prompt(
            f"{text}\n\nA program will check your answer, so put it alone in a code block, with no comment.",
            self._max_tokens,
            prefill="```\n" if self._schema is None else "```json\n",
            prefill_stop=("\n```",),
            instead="You may reason briefly before the block.",
        )


def _answer_in(reply: str) -> str:
    """The last code block, else what follows 'Answer:', else the reply. Markup inside it is the answer's own."""
    marks = list(_MARKER.finditer(reply))
    after = reply[marks[-1].end() :] if marks else reply
    blocks = fenced(reply) if marks else []
    if not any(marks[-1][0] in block for block in blocks):  # a marker inside a block is the answer's own
        blocks = fenced(after.lstrip())
    if blocks:
        return _whole_program([block.strip("\n").rstrip() for block in blocks[-20:]])
    quoted = _QUOTED.findall(after) or re.findall(r"^\s*```([^`\n]+)```\s*$", after)
    return str(quoted[0] if len(quoted) == 1 else after).strip().removeprefix("```").strip()


def _whole_program(blocks: list[str]) -> str:
    """The last block. If that is a program, the parts of it that earlier blocks hold, and no later one replaces."""
    while len(blocks) > 1 and _USAGE.match(blocks[-1]) and any(map(is_program, blocks[:-1])):
        blocks.pop()
    parts = [blocks.pop()]
    for block in blocks[::-1] if is_program(parts[0]) else ():
        own, later = (set(_DEFINES.findall(text)) for text in (block, "\n".join(parts)))
        if own - later and all(imported for imported, *_ in own & later):
            parts.insert(0, block)
    return "\n\n\n".join(parts)


def _json_in(text: str) -> str:
    """The JSON value inside chatter, or the text as it is for the schema's check to refuse."""
    try:
        piece = None if text.startswith('"') else final_json(text)
    except Illegal:
        return text
    return text[piece.start : piece.end] if piece else text
