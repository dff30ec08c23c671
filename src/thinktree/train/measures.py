"""How well rewards rank states, and the map from rewards to values."""

from collections.abc import Sequence

import numpy as np
import torch


def auc(rewards: Sequence[float], values: Sequence[float]) -> float | None:
    """How often the better of two states gets the higher reward; a tie counts half. None if no two values differ.

    Pairs weigh as much as their values differ, so with labels of 0 and 1 this is the area under the ROC curve.
    """
    reward, value = np.asarray(rewards, float), np.asarray(values, float)
    won = total = 0.0
    for own, worth in zip(reward[value > 0], value[value > 0], strict=True):
        weights = np.maximum(worth - value, 0)
        won += weights @ (np.sign(own - reward) + 1) / 2
        total += weights.sum()
    return float(won / total) if total else None


def calibration(rewards: Sequence[float], values: Sequence[float]) -> tuple[float, float]:
    """Platt scaling: the slope and offset under which sigmoid(slope * reward + offset) fits the values best.

    The slope stays above zero, so the ranking is kept.
    """
    reward, value = torch.tensor(rewards, dtype=torch.float64), torch.tensor(values, dtype=torch.float64)
    good, bad = float(value.sum()), float((1 - value).sum())
    target = value * (good + 1) / (good + 2) + (1 - value) / (bad + 2)  # a few states prove no certainty
    centre, spread = float(reward.mean()), float(reward.std()) or 1.0
    fit = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([fit], max_iter=100, line_search_fn="strong_wolfe")

    def steepness() -> torch.Tensor:
        return (0.01 + torch.nn.functional.softplus(fit[0])) / spread

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        error = torch.nn.functional.binary_cross_entropy_with_logits(steepness() * (reward - centre) + fit[1], target)
        torch.autograd.backward(error)
        return error

    with torch.enable_grad():
        optimiser.step(loss)  # type: ignore[no-untyped-call]
    slope = steepness().item()
    return slope, fit[1].item() - slope * centre
