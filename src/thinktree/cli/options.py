"""The flags that commands share. They are read from the settings and the parts, plug-ins included."""

import inspect
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter

from thinktree.core.options import Option, options_of

F = TypeVar("F", bound=Callable[..., int])

Store = Annotated[str | None, Parameter(help="The store's file, or 'off'. (THINKTREE_STORE)")]
Json = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON.")]
Encoding = Annotated[str | None, Parameter(help="The file's encoding, such as cp1251, if the guess is wrong.")]
Apply = Annotated[bool, Parameter(negative="", help="Of edits to files: also write the best to them.")]
Parallel = Annotated[int | None, Parameter(help="Problems at a time on a worker (16; embedded model: 4).")]
Ray = Annotated[str | None, Parameter(help="Spread the problems over the Ray cluster at this address.")]
_TOTAL = Group("Caps on all the runs together", sort_key=0)
TotalUsd = Annotated[float | None, Parameter(group=_TOTAL, help="Dollars.")]
TotalTokens = Annotated[int | None, Parameter(group=_TOTAL, help="Prompt and reply tokens.")]
TotalRequests = Annotated[int | None, Parameter(group=_TOTAL, help="Requests.")]
Run = Annotated[str, Parameter(help="A run's id, or 'last'.")]

TASK, SEARCH, BUDGET, MODEL = "Task", "Search", "Budget", "Model"
SAMPLING, TUNING = "Sampling and judging", "Tuning a method (a task may change the defaults)"
ALL = (TASK, SEARCH, BUDGET, MODEL, SAMPLING, TUNING)


def takes(
    *groups: str | tuple[str, type], repeated: Collection[str] = (), only: Collection[str] = ()
) -> Callable[[F], F]:
    """Have a command's `**options` filled from groups of flags. `repeated` ones, and then parts' numbers, are lists.

    Of the task's flags, the help shows `only` these, if any are named.
    """

    def mark(command: F) -> F:
        vars(command).update(groups=groups, repeated=repeated, only=only)
        return command

    return mark


def with_flags(command: Any, arguments: Sequence[str]) -> Any:
    """The command, with a parameter for each of its flags. Plug-ins are loaded only for --help or a strange flag."""
    if not hasattr(command, "groups"):
        return command
    own = {name: each for name, each in inspect.signature(command).parameters.items() if each.kind != each.VAR_KEYWORD}
    typed = {re.sub("^-+(no-)?|=.*", "", word).replace("-", "_") for word in arguments if word.startswith("-")}
    for plug_ins in (False, True):
        flags = {each.name: each for each in reversed([*_flags(command, arguments, plug_ins)]) if each.name not in own}
        if typed <= {*own, *flags, "q", ""}:
            break

    def run(*words: str, **given: Any) -> Any:
        return command(*words, **{name: value for name, value in given.items() if value is not None})

    parameters = [*own.values(), *reversed(flags.values())]
    vars(run).update(__signature__=inspect.Signature(parameters))
    run.__annotations__, run.__doc__ = {each.name: each.annotation for each in parameters}, command.__doc__
    command.flags = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
    return run


def _flags(command: Any, arguments: Sequence[str], plug_ins: bool) -> Iterator[inspect.Parameter]:
    from thinktree.config import registry, settings, task_files

    parts, words = registry.parts(plug_ins=plug_ins), [part for word in arguments for part in word.split("=")]
    for before, word in itertools.pairwise(words) if plug_ins else ():
        if before == "--task" and (path := task_files.task_file(word)):
            parts.append(registry.Part("task", word, task_files.task_class(word, path)))
    classes = (settings.TaskOptions, settings.SearchOptions, settings.BudgetOptions, settings.ModelOptions)
    usual = dict(zip(ALL, (*classes, settings.PromptOptions, object), strict=True))
    for place, group in enumerate(command.groups, 1):
        title, holder = (group, usual[group]) if isinstance(group, str) else group
        options = [_with_names(option, parts) for option in options_of(holder).values()]
        for name, owners in registry.owners(parts).items():
            home = TASK if owners[-1].kind == "task" else TUNING
            if title == home and name not in options_of(settings.Settings):
                options.append(_described(name, owners, words))
        heading = Group(title, sort_key=place)
        for option in options:
            number = title == TUNING and option.kind in (int, float)
            several = option.name in (*command.repeated, "price") or (command.repeated and number)
            kind: Any = list[option.kind] if several else option.kind  # type: ignore[name-defined]
            show = title != TASK or not command.only or option.name in command.only
            annotation: Any = Annotated[kind | None, Parameter(group=heading, help=option.help, show=show)]
            yield inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _with_names(option: Option, parts: Sequence[Any]) -> Option:
    names = ", ".join(part.name for part in parts if part.kind == option.name)
    return option._replace(help=f"{option.help} {names}.") if names else option


def _described(name: str, owners: Sequence[Any], words: Sequence[str]) -> Option:
    """One flag for all the parts that take it, as in 'beam, bfs: States kept (3).'"""
    meanings: dict[str, list[str]] = {}
    for part in owners:
        option = part.options[name]
        default = ("on" if option.default else "off") if option.kind is bool else option.default
        meaning = option.help.rstrip(".") or " or ".join(option.choices) or name.replace("_", " ")
        meanings.setdefault(meaning + f" ({default})" * (option.default is not None), []).append(part.name)
    # Plug-ins may each mean something else by one name, and then the chosen one's type counts.
    typed = next((part for part in owners if part.options[name].help or part.name in words), owners[0])
    described: Option = typed.options[name]
    return described._replace(help=" ".join(f"{', '.join(names)}: {text}." for text, names in meanings.items()))
