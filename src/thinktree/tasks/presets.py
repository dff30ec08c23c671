"""The papers' settings for their tasks.

A preset holds the settings of the paper's main method, and under another method's name those that differ for it.
"""

from typing import Any

Presets = dict[str, dict[str, Any]]

_BEAM = {"method": "beam", "proposer": "list", "judge": "value", "judge_reasoning": True, "width": 5, "branch": 12}
GAME24: Presets = {
    "tot": {
        **_BEAM,
        "samples": 3,
        "self-consistency": {"chains": 100, "blind": True},
        "best-of-n": {"chains": 100},
        "refine": {"depth": 10},
    },
    "mctot": {
        **_BEAM,
        "method": "mcts",
        "proposer": "sample",
        "branch": 5,
        "samples": 3,
        "mcts": {"width": 1, "backup": "mean"},
    },
    "tout": {**_BEAM, "method": "tout-beam", "samples": 20},
}

_DEPTH_FIRST = {"proposer": "list", "judge": "value", "judge_reasoning": True, "lists": 5, "branch": 3, "steps": 100}
CROSSWORD: Presets = {
    "tot": {**_DEPTH_FIRST, "method": "dfs", "samples": 1},
    "tout": {**_DEPTH_FIRST, "method": "tout-dfs", "samples": 20},
}

WRITING: Presets = {
    "tot": {
        "method": "beam",
        "proposer": "sample",
        "judge": "vote",
        "judge_reasoning": True,
        "width": 1,
        "branch": 5,
        "samples": 5,
        "temperature": 1.0,
        "refine": {"depth": 5, "judge": "value"},
    }
}
