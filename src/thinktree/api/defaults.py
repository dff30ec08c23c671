"""Fills in what the user left unset: from a paper's preset, then the method's needs, then the task's defaults."""

from typing import Any

from thinktree.core.errors import InputError, unknown
from thinktree.core.task import Task

_BASELINES = ("io", "cot", "self-consistency", "guarded-vote", "best-of-n", "refine")
_SHAPE = ("width", "branch", "depth", "samples", "steps")  # a task's defaults for these are for trees
_FOR_TREES = {"width", "depth", "steps", "lists", "proposer", "judge", "judge_model"}  # whoever sets one expects a tree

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
        "game24": _GAME24 | {"method": "mcts", "proposer": "sample", "branch": 5, "samples": 3, "mcts": {"width": 1}}
    },
    "tout": {
        "game24": _GAME24 | {"method": "tout-beam", "samples": 20},
        "crossword": _CROSSWORD | {"method": "tout-dfs", "samples": 20},
    },
}


def complete(given: dict[str, Any], task: Task, embedded: bool) -> dict[str, Any]:
    preset = _preset(given["preset"], task) if "preset" in given else {}
    usual = {"method": "beam", "proposer": "sample", "judge": "value", "temperature": 0.7} | task.defaults(embedded)
    baseline = usual.pop("baseline", None)
    unnamed = baseline if baseline and not given.keys() & _FOR_TREES else usual["method"]
    method = str(given.get("method") or preset.get("method") or unnamed).lower()
    own: dict[str, Any] = preset.get(method, {})
    preset = {key: value for key, value in preset.items() if not isinstance(value, dict)}
    if method in _BASELINES and usual["method"] != method:
        usual = {key: value for key, value in usual.items() if key not in _SHAPE}
    if method in _BASELINES:
        preset = {key: value for key, value in preset.items() if key not in _SHAPE}
    if "judge_model" in given and usual["judge"] == "consensus":
        usual["judge"] = "value"  # consensus would never call it
    if method == "mcts":
        usual.pop("width", None)  # a task's width is a beam's
    usual["method"] = method
    return usual | _needs(method, usual) | preset | own | given | _chains(method, usual | own, given)


def _preset(name: str, task: Task) -> dict[str, Any]:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    if task.name not in PRESETS[name]:
        raise InputError(f"The paper '{name}' has settings for --task {' and '.join(PRESETS[name])}, not {task.name}.")
    return PRESETS[name][task.name]


def _needs(method: str, usual: dict[str, Any]) -> dict[str, Any]:
    """A method that values each state alone cannot use a judge that only compares."""
    alone = {"judge": "value"} if usual["judge"] in ("consensus", "vote") else {}
    if method.startswith("tout"):
        return alone | {"samples": 20}
    if method == "refine":
        return alone | {"judge_reasoning": True, "samples": 1}
    if method in ("io", "cot") or (method == "best-of-n" and usual["judge"] == "consensus"):
        return alone
    return {}


def _chains(method: str, usual: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if method == "self-consistency":
        return {"judge": "consensus", "chains": given.get("samples") or given.get("branch") or usual.get("chains", 8)}
    if method == "guarded-vote":
        return {"judge": given.get("judge", "consensus"), "chains": given.get("samples", 8)}
    if method == "best-of-n":
        chains = given.get("branch") or given.get("samples") or usual.get("chains", 8)
        return {"chains": chains} | ({} if "branch" in given else {"samples": None})
    return {"direct": True, "chains": given.get("branch")} if method == "io" else {}
