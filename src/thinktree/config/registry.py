"""The parts by name, built in or added by entry point, and what they say of themselves."""

import contextlib
import functools
import inspect
import pkgutil
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from thinktree import searches
from thinktree.core.abilities import RunsCommands
from thinktree.core.errors import InputError, unknown
from thinktree.core.options import Option, flag, options_of, parameters_of
from thinktree.core.task import Task
from thinktree.runtime.parts import Judge, Proposer
from thinktree.runtime.run import Search, Traits


def _methods() -> dict[str, str]:
    """What the files of searches/ declare. The plainest come first: no judge, then no steps."""
    found: dict[str, type[Search]] = {}
    for file in pkgutil.iter_modules(searches.__path__, f"{searches.__name__}."):
        found |= pkgutil.resolve_name(f"{file.name}:METHODS")
    names = sorted(found, key=lambda name: (found[name].traits.judged, not found[name].traits.whole_answers))
    return {name: f"{found[name].__module__.removeprefix('thinktree.')}:{found[name].__name__}" for name in names}


# Tasks, proposers and judges are imported only when chosen.
BUILT_IN = {
    "task": {
        "reason": "tasks.reason:Reason",
        "game24": "tasks.game24:Game24",
        "crossword": "tasks.crossword:Crossword",
        "writing": "tasks.writing:Writing",
        "code": "tasks.code:Code",
        "puzzle": "tasks.puzzle:Puzzle",
        "edit": "improving.task:Edit",
    },
    "method": _methods(),
    "proposer": {
        "sample": "proposers.written:Sampling",
        "list": "proposers.written:Listing",
        "likeliest": "proposers.likeliest:Likeliest",
        "fitting": "tasks.crossword.proposer:Fitting",
        "legal": "proposers.moves:Legal",
        "ranked": "proposers.moves:Ranked",
        "edit": "improving.proposers:Editing",
        "rewrite": "improving.proposers:Rewriting",
        "lines": "improving.lines:Lines",
    },
    "judge": {
        "value": "judges.value:Value",
        "vote": "judges.vote:Vote",
        "consensus": "judges.consensus:Consensus",
        "fit": "tasks.crossword.judge:Fit",
        "checker": "tasks.puzzle.checker:Checker",
        "tests": "judges.rules:Tests",
        "oracle": "judges.rules:Oracle",
        "random": "judges.rules:Random",
    },
}
_BASES = {"task": Task, "method": Search, "proposer": Proposer, "judge": Judge}
DEFAULT_TASK = "reason"
CHAIN, VOTE, TREE = "cot", "self-consistency", "beam"  # what a bench compares, unless it is told otherwise


class Part(NamedTuple):
    kind: str
    name: str
    make: Any  # its class, or None for an object that is already made and so takes no options
    made: Any = None

    def __str__(self) -> str:
        return f"the {self.kind} '{self.name}'"

    @property
    def options(self) -> dict[str, Option]:
        return options_of(self.make) if self.make else {}

    def flags_by_field(self, given: Collection[str]) -> dict[str, str]:
        """For each field that one of these options sets, that option. Of two, the first that the field lists counts."""
        return {option.field: name for name, option in reversed(self.options.items()) if name in given}

    def build(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> Any:
        """A class gets the values that its parameters name. `defaults` stand in for the class's own."""
        part = self.made
        if self.make:
            known = {**defaults, **{name: value for name, value in values.items() if value is not None}}
            parameters = parameters_of(self.make)
            arguments = {name: known[name] for name in parameters if known.get(name) is not None}
            for name, option in self.options.items():
                if option.field not in arguments and parameters[option.field].default is inspect.Parameter.empty:
                    raise InputError(f"{flag(name)} is missing, and {self} has no default for it.")
            part = self.make(**arguments)
        if not isinstance(part, base := _BASES[self.kind]):
            forms = "a name, a file" if self.kind == "task" else "a name"
            raise InputError(f"A {self.kind} is {forms} or a thinktree.{base.__name__}, not {type(part).__name__}.")
        return part


@functools.cache
def _built_in(target: str) -> Any:
    return pkgutil.resolve_name(f"thinktree.{target}")


def factory(kind: str, name: str, also: tuple[str, ...] = ()) -> Any:
    """What makes the part of this name. `also` lists other valid names, for the error."""
    built_in = BUILT_IN.get(kind, {})
    if target := built_in.get(name.lower()):
        return _built_in(target)
    plug_ins = entry_points(group=f"thinktree.{kind}s")
    if name not in plug_ins.names:
        raise unknown(kind, name, [*built_in, *plug_ins.names, *also])
    try:
        return plug_ins[name].load()
    except Exception as error:
        raise InputError(f"The {kind} plug-in '{name}' fails to load ({error!r}). Reinstall or remove it.") from error


def parts(*, plug_ins: bool) -> list[Part]:
    """Every part. A plug-in that fails to load is reported only when it is chosen."""
    found = []
    for kind, built_in in BUILT_IN.items():
        added = entry_points(group=f"thinktree.{kind}s").names if plug_ins else ()
        for name in dict.fromkeys([*built_in, *sorted(added)]):
            with contextlib.suppress(InputError):
                found.append(Part(kind, name, factory(kind, name)))
    return found


def owners(among: Iterable[Part]) -> dict[str, list[Part]]:
    """By option, the parts that take it."""
    found: dict[str, list[Part]] = {}
    for part in among:
        for name in part.options:
            found.setdefault(name, []).append(part)
    return found


@functools.cache
def built_in_parts() -> list[Part]:
    return parts(plug_ins=False)


@functools.cache
def built_in_owners() -> dict[str, list[Part]]:
    return owners(built_in_parts())


def task_class(name: str) -> type[Task]:
    """The class to ask about the task of a result. A user's own may be gone, so the base class stands in for it."""
    found: type[Task] = factory("task", name) if name.lower() in BUILT_IN["task"] else Task
    return found


def edits_files(task: str) -> bool:
    """Whether the answers of the task of this name are diffs."""
    return issubclass(task_class(task), RunsCommands)


def presets() -> dict[str, list[str]]:
    """By preset, the built-in tasks that have it."""
    found: dict[str, list[str]] = {}
    for task in BUILT_IN["task"]:
        for name in task_class(task).presets:
            found.setdefault(name, []).append(task)
    return found


def traits(method: Any) -> Traits:
    """Of a search, its class or its name. A stored run may name one that is not installed."""
    with contextlib.suppress(InputError):
        method = factory("method", method) if isinstance(method, str) else method
    return found if isinstance(found := getattr(method, "traits", None), Traits) else Traits()


def about(settings: Mapping[str, Any]) -> dict[str, str]:
    """What the built-in method and judge of a run do."""
    targets = {kind: BUILT_IN[kind].get(settings.get(kind, "")) for kind in ("method", "judge")}
    return {kind: summary(_built_in(target)) for kind, target in targets.items() if target}


def summary(make: Any) -> str:
    """The first line of a class's docstring, unless `dataclass` wrote that."""
    line = (make.__doc__ or "").strip().partition("\n")[0]
    return "" if line.startswith(f"{make.__name__}(") else line
