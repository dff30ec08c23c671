"""The groups of options that commands share."""

from typing import Annotated, Any

from cyclopts import Group, Parameter

from thinktree.api import settings


def _flat(title: str, place: int, negative: str | None = None) -> Parameter:
    return Parameter(name="*", group=Group(title, sort_key=place), negative_bool=negative)


Task = Annotated[settings.TaskOptions | None, _flat("Task", 1)]
Search = Annotated[settings.SearchOptions | None, _flat("Search", 2)]
Budget = Annotated[settings.BudgetOptions | None, _flat("Budget (hard limits)", 3)]
Model = Annotated[settings.ModelOptions | None, _flat("Model", 4)]
Prompts = Annotated[settings.PromptOptions | None, _flat("Sampling and judging", 5)]
Tuning = Annotated[settings.TuningOptions | None, _flat("Tuning a method", 6)]

Store = Annotated[str | None, Parameter(help="The store's file, or 'off'. (THINKTREE_STORE)")]
Json = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON.")]
Run = Annotated[str, Parameter(help="A run's id, or 'last'.")]


def merged(*groups: object) -> dict[str, Any]:
    """The options that were set, as `thinktree.solve` takes them."""
    return {name: value for group in groups if group for name, value in vars(group).items() if value is not None}
