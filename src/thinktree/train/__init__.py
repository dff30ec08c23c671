"""Learn from search: train a judge, or a proposer. Importing this loads no heavy package."""

import os
from collections.abc import Callable
from typing import Any

from thinktree.train.report import Report

__all__ = ["Report", "train_judge", "train_proposer"]


def train_judge(
    out: str | os.PathLike[str], *, on_progress: Callable[[Report], None] | None = None, **options: Any
) -> Report:
    """Train a judge into a folder, for `judge=out`. Every flag of `thinktree train judge` is an option here.

    The same call again goes on from the folder's checkpoint.
    """
    from thinktree.train.trainer import train

    return train("judge", out, options, on_progress)


def train_proposer(
    out: str | os.PathLike[str], *, on_progress: Callable[[Report], None] | None = None, **options: Any
) -> Report:
    """Train a model on the steps that led to right answers, for `model=f"local:{out}"`. Otherwise as `train_judge`."""
    from thinktree.train.trainer import train

    return train("proposer", out, options, on_progress)
