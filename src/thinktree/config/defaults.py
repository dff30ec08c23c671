"""Fills in what the user left unset: from a paper's preset, then the method's needs, then the task's defaults."""

from collections.abc import Mapping
from typing import Any

from thinktree.config import registry
from thinktree.core.errors import InputError, unknown
from thinktree.core.task import Task

_SHAPE = ("width", "branch", "depth", "samples", "steps")  # a task's defaults for these are for trees
_FOR_TREES = {"width", "depth", "steps", "lists", "proposer", "judge", "judge_model"}  # whoever sets one expects a tree

# A score has no end to reach, so only the budget or the patience stops the search.
_CLIMB = {"method": "ab-mcts", "steps": 10**5, "depth": 10**3, "patience": 40}

_GAME24 = {"method": "beam", "proposer": "list", "judge": "value", "judge_reasoning": True, "width": 5, "branch": 12}
_CROSSWORD = {
    "method": "dfs",
    "proposer": "list",
    "judge": "value",
    "judge_reasoning": True,
    "lists": 5,
    "branch": 3,
    "steps": 100,
}
_WRITING = {"method": "beam", "proposer": "sample", "judge": "vote", "judge_reasoning": True, "width": 1, "branch": 5}

# By paper, then task: the settings of its main method, and under a method's name those that differ for it.
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "tot": {
        "game24": _GAME24
        | {
            "samples": 3,
            "self-consistency": {"chains": 100, "blind": True},
            "best-of-n": {"chains": 100},
            "refine": {"depth": 10},
        },
        "crossword": _CROSSWORD | {"samples": 1},
        "writing": _WRITING | {"samples": 5, "temperature": 1.0, "refine": {"depth": 5, "judge": "value"}},
    },
    "mctot": {
        "game24": _GAME24
        | {"method": "mcts", "proposer": "sample", "branch": 5, "samples": 3}
        | {"mcts": {"width": 1, "backup": "mean"}}
    },
    "tout": {
        "game24": _GAME24 | {"method": "tout-beam", "samples": 20},
        "crossword": _CROSSWORD | {"method": "tout-dfs", "samples": 20},
    },
}


def usual_options(
    given: Mapping[str, Any], task: Task, small: bool, search: Any = None, climbs: bool = False
) -> dict[str, Any]:
    """The defaults that the given options go on top of. `search` is the method, if it was given as an object."""
    preset = _preset(given["preset"], task) if "preset" in given else {}
    usual = {"method": "beam", "proposer": "sample", "judge": "value", "temperature": 0.7} | task.defaults(small)
    usual |= _CLIMB if climbs and task.whole_answers else {}
    baseline = usual.pop("baseline", None)
    unnamed = baseline if baseline and not given.keys() & _FOR_TREES else usual["method"]
    name = str(given.get("method") or preset.get("method") or unnamed)
    method, traits, own = name.lower(), registry.traits(search or name), preset.get(name.lower(), {})
    unfit = (_SHAPE if traits.whole_answers else ()) + (() if traits.chooses else ("proposers",))
    preset = {key: value for key, value in preset.items() if key not in unfit and not isinstance(value, dict)}
    usual = {key: value for key, value in usual.items() if key not in unfit or usual["method"] == method}
    if usual["judge"] in registry.BUILT_IN["judge"]:
        basis = registry.factory("judge", usual["judge"]).basis
        if basis not in traits.bases or (basis == "agreement" and "judge_model" in given):  # it would never be called
            usual["judge"] = "value"
    judge = {"judge": traits.judge} if traits.judge else {}
    meant = usual if task.defaults(small).get("method") == method else {}  # a method clears only another's shape
    needs = {key: meant.get(key) if value is None else value for key, value in traits.defaults.items()}
    return {**usual, "method": method, **needs, **preset, **own, **judge}


def _preset(name: str, task: Task) -> dict[str, Any]:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    if task.name not in PRESETS[name]:
        raise InputError(f"The paper '{name}' has settings for --task {' and '.join(PRESETS[name])}, not {task.name}.")
    return PRESETS[name][task.name]
