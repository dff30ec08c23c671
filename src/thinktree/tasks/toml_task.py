"""A task written as a TOML file."""

import difflib
import re
import tomllib
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import Any

from thinktree.checks.command import CommandCheck
from thinktree.checks.schema import SchemaCheck
from thinktree.core.errors import InputError, unknown
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Steps, Task, Verdict
from thinktree.core.text import items, without_bold
from thinktree.core.tree import Node
from thinktree.runtime.files import read_text
from thinktree.runtime.verifier import Checker, check_answer

VERDICT_TOKENS = 256

_SHAPE: dict[str, Any] = {
    "name": str,
    "max_depth": int,
    "propose": {"prompt": str, "mode": str},
    "value": {"prompt": str, "labels": dict},
    "answer": {"pattern": str, "prompt": str},
    "check": {"command": list | str, "schema": str | dict},
}
_KINDS = {str: "text in quotes", int: "a whole number", dict: "a table"}
_PLACEHOLDERS = ("problem", "steps", "n")


class TomlTask(Task):
    def __init__(self, path: Path, check_seconds: float = 60) -> None:
        self._check_seconds = check_seconds
        text = read_text(path)
        try:
            self._read(_shaped(tomllib.loads(text), _SHAPE, ""), path)
        except tomllib.TOMLDecodeError as error:
            hint = " Put text with backslashes in single quotes." if "\\" in str(error) else ""
            raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
        except RecursionError:
            raise InputError(f"{path} is nested too deeply to be a task.") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _read(self, file: dict[str, Any], path: Path) -> None:
        propose, value, answer, check = (file.get(table, {}) for table in ("propose", "value", "answer", "check"))
        self.name, self.max_depth = file.get("name", path.stem), file.get("max_depth", self.max_depth)
        self.labels = value.get("labels", self.labels)
        self._mode = propose.get("mode", "list" if "{n}" in propose.get("prompt", "") else "sample").lower()
        self._prompts = {
            name: _template(table, name)
            for name, table in zip(("propose", "value", "answer"), (propose, value, answer), strict=True)
        }
        self._own_pattern = "pattern" in answer
        if not self._prompts["propose"]:
            raise InputError("'propose.prompt' is missing. Add a [propose] table with a prompt.")
        if self.max_depth < 1:
            raise InputError("'max_depth' must be 1 or more.")
        if self._mode not in ("list", "sample"):
            raise unknown("'propose.mode'", self._mode, ["list", "sample"])
        if len(self.labels) < 2 or not all(
            k.strip() and isinstance(v, int | float) and 0 <= v <= 1 for k, v in self.labels.items()
        ):
            raise InputError("'value.labels' needs two or more labels, each with a number from 0 to 1.")
        try:
            self._pattern = re.compile(answer.get("pattern", r"(?i)\banswer:\s*(.+)"), re.MULTILINE)
        except re.error as error:
            raise InputError(f"'answer.pattern' is not a regular expression: {error}.") from None
        self.checkers: list[Checker] = []
        if (schema := check.get("schema")) is not None:
            self.checkers.append(SchemaCheck(path.parent / schema if isinstance(schema, str) else schema))
        if (command := check.get("command")) is not None:
            if not command or not all(isinstance(word, str) for word in command):
                raise InputError('\'check.command\' must be a command, as in ["python", "check.py"].')
            self.checkers.append(CommandCheck(command, path.resolve().parent, self._check_seconds))

    def defaults(self, small: bool) -> dict[str, Any]:
        return {"proposer": self._mode}

    def answer(self, state: Steps) -> str | None:
        last = state.steps[-1] if state.steps else ""
        match = last and (self._pattern.search(without_bold(last)) or self._pattern.search(last))
        return (match[1 if self._pattern.groups else 0] or "").strip() or None if match else None

    def check(self, problem: str, answer: str) -> Verdict | Awaitable[Verdict]:
        return check_answer(self.checkers, problem, answer)

    def read_thought(self, node: Node, reply: str) -> str:
        lines = items(reply)
        return lines[0] if lines and (self._mode == "list" or len(lines) == 1) else reply.strip()

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        step = self.take(node.state, reply.strip())
        asked_for_it = (self._prompts["answer"] and node.parent) or not self._own_pattern
        return step._replace(answer=step.thought) if asked_for_it and self.answer(step.state) is None else step

    def sample_prompt(self, node: Node) -> str:
        return self._fill("propose", node, 1)

    def list_prompt(self, node: Node, n: int) -> str:
        text = self._fill("propose", node, n)
        return text if self._mode == "list" else f"{text}\n\nGive {n} alternatives, one a line, and nothing else."

    def value_prompts(self, node: Node) -> Sequence[Prompt | str]:
        return (
            [Prompt(self._fill("value", node), VERDICT_TOKENS)]
            if self._prompts["value"]
            else super().value_prompts(node)
        )

    def attempt_prompt(self, node: Node) -> str:
        if self._prompts["answer"] and node.parent:
            return self._fill("answer", node)
        return (
            f"{self.sample_prompt(node)}\n\nThis time, write all the remaining steps, one a line. End with {self._form}"
        )

    def direct_prompt(self, node: Node) -> str:
        return f"{self.sample_prompt(node)}\n\nThis time, write no steps. Reply only with {self._form}"

    @property
    def _form(self) -> str:
        if self._own_pattern and not self._pattern.search("Answer: 1 a"):
            return f"the final answer, on a line that matches this regular expression: {self._pattern.pattern}"
        return "'Answer: ' and the final answer."

    def _fill(self, name: str, node: Node, n: int = 1) -> str:
        """In one pass, so that braces in a problem or a thought stay text."""
        values = {"problem": node.problem, "steps": "\n".join(node.steps), "n": str(n)}
        return re.sub(r"\{(problem|steps|n)\}", lambda match: values[match[1]], self._prompts[name])


def _shaped(table: dict[str, Any], shape: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The table with its keys in lower case, each checked against the shape."""
    shaped = {}
    for written, value in table.items():
        key = written.lower()
        if key not in shape:
            raise unknown("key", prefix + written, (prefix + name for name in shape))
        kind = dict if isinstance(shape[key], dict) else shape[key]
        if not isinstance(value, kind) or isinstance(value, bool):
            raise InputError(f"'{prefix}{key}' must be {_KINDS.get(kind, 'as the docs show')}, not {value!r:.60}.")
        shaped[key] = _shaped(value, shape[key], f"{key}.") if isinstance(shape[key], dict) else value
    return shaped


def _template(table: dict[str, Any], name: str) -> str:
    prompt: str = table.get("prompt", "")
    for word in re.findall(r"\{(\w+)\}", prompt):
        if word not in _PLACEHOLDERS and difflib.get_close_matches(word.lower(), _PLACEHOLDERS[:2], cutoff=0.7):
            raise unknown(f"placeholder in '{name}.prompt':", word, _PLACEHOLDERS)
    return prompt
