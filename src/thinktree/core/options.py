"""Options, read from the class that takes them. Help, checks, the store, bench and serve all start from here."""

import dataclasses
import functools
import inspect
import math
import os
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from thinktree.core.errors import InputError, unknown

_KINDS = (bool, int, float, str, list[str])


def option(help: str, low: float = 0, high: float = math.inf, *, default: Any = None, **more: Any) -> Any:
    """A dataclass field with its help and range.

    `most` is the highest value that a client of `serve` may ask for. `flags` are the names by which the user sets the
    field, if not its own. Of those, the first that is given counts.
    """
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, **more})


class Option(NamedTuple):
    name: str
    field: str  # that it sets
    kind: Any
    default: Any = None
    choices: tuple[str, ...] = ()
    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    most: float | None = None

    def checked(self, value: Any) -> Any:
        kind, low, high = self.kind, self.low, self.high
        if kind in (int, float):
            whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
            number = whole or (kind is float and isinstance(value, float) and math.isfinite(value))
            if number and not isinstance(value, bool) and low <= value <= high:
                return kind(value)
            span = f", {low:g} or more" if high == math.inf else f" from {low:g} to {high:,}"
            wanted = f"a {'whole ' * (kind is int)}number{span * (low > -math.inf)}"
            raise InputError(f"{flag(self.name)} must be {wanted}, not {value!r:.40}.")
        if kind == list[str]:
            value = [value] if isinstance(value, str) else value
            if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
                return list(value)
        elif isinstance(value := os.fspath(value) if isinstance(value, os.PathLike) else value, kind):
            if self.choices and value not in self.choices:
                raise unknown(flag(self.name), value, self.choices)
            return value
        wanted = "True or False" if kind is bool else "text"
        raise InputError(f"{flag(self.name)} must be {wanted}, not {type(value).__name__}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@functools.lru_cache(maxsize=256)
def parameters_of(make: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(make, eval_str=True).parameters
    except NameError:  # a type that is imported only for the type checker
        return inspect.signature(make).parameters


@functools.lru_cache(maxsize=256)
def options_of(make: Any) -> dict[str, Option]:
    """The parameters of a class that a command line can set: switches, numbers, text and lists of text."""
    found = {}
    for name, parameter in parameters_of(make).items():
        default = parameter.default if isinstance(parameter.default, int | float | str) else None
        kind = type(default) if parameter.annotation is parameter.empty else parameter.annotation
        kind = type(default) if isinstance(kind, str) else kind
        if typing.get_origin(kind) in (types.UnionType, typing.Union):
            kind = next(each for each in typing.get_args(kind) if each is not types.NoneType)
        choices = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
        kind = type(choices[0]) if choices else kind
        fields = (vars(base).get("__dataclass_fields__", {}).get(name) for base in getattr(make, "__mro__", ()))
        told: Any = next((field.metadata for field in fields if field and "help" in field.metadata), {})
        described = {key: told[key] for key in ("help", "low", "high", "most") if key in told}
        for alias in told.get("flags", [name]) if kind in _KINDS else ():
            found[alias] = Option(alias, name, kind, default, choices if kind is str else (), **described)
    return found


def checked_options(known: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, each checked against its type and range."""
    if strange := [name for name in given if name not in known]:
        raise unknown("option", strange[0], known)
    return {name: known[name].checked(value) for name, value in given.items() if value is not None}
