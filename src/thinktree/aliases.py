"""Released names that the code itself no longer uses. Importing a name from `thinktree` adds them to their classes."""

from typing import Any

from thinktree.core.answers import same_answer
from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run


def _missing(self: Task, state: Any) -> Any:
    raise NotImplementedError


def _grade(self: Task, problem: str, answer: str, target: str | None) -> dict[str, bool]:
    if target is None:
        raise InputError(f"The task '{self.name}' grades against a target. Add a 'target' column.")
    return {"correct": same_answer(answer, target, problem)}


def _of_state(name: str) -> property:
    return property(lambda self: getattr(self._state, name), lambda self, value: setattr(self._state, name, value))


_ALIASES: dict[type, dict[str, Any]] = {
    Task: {
        "moves": _missing,
        "oracle": _missing,
        "partial_answer": lambda self, state: None,
        "weigh": lambda self, answers: None,
        "grade": _grade,
        "has": lambda self, method: getattr(type(self), method) is not getattr(Task, method),
    },
    # Searches, proposers and judges were once all given the same object.
    Context: {"settled": _of_state("settled"), "__getattr__": lambda self, name: getattr(Run(self._state), name)},
    Run: {
        **{name: _of_state(name) for name in ("plan", "gateway", "settled")},
        "spread": (),
        "extended": property(lambda self: self._state.builder.extended),
        "prepare": lambda self: self._state.prepare(),
        "score": lambda self, nodes, temperatures=None: self._state.score(nodes, temperatures),
        "ask": lambda self, role, asks, *, final=False: self._state.context.ask(role, asks, final=final),
        "load": lambda self, role: self._state.context.load(role),
        "channel": lambda self, role: self._state.context._samplers[role == "judge"],
        "attempt_ask": lambda self, node, prompt=None, max_tokens=None: self._state.growth.ask(
            Expansion([node], prompt=prompt, max_tokens=max_tokens)
        ),
    },
}
for base, members in _ALIASES.items():
    for name, member in members.items():
        setattr(base, name, member)
