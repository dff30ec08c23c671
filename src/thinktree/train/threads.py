"""Picks torch's thread count by trial. Beside other busy programs, threads that wait for each other lose to fewer."""

import torch

TRIAL_EVERY = 16  # steps


class Threads:
    def __init__(self) -> None:
        self._usual = self._now = torch.get_num_threads()
        self._costs = dict.fromkeys((self._usual, max(1, self._usual // 2)), 0.0)  # seconds a token, lately
        self._steps = 0

    def took(self, seconds_a_token: float) -> None:
        """Note a step's cost, and set the count for the next."""
        before = self._costs[self._now]
        self._costs[self._now] = (before + seconds_a_token) / 2 if before else seconds_a_token
        self._steps += 1
        ranked = sorted(self._costs, key=self._costs.__getitem__)
        self._set(ranked[0] if self._steps % TRIAL_EVERY else ranked[-1])

    def close(self) -> None:
        self._set(self._usual)

    def _set(self, count: int) -> None:
        if count != self._now:
            torch.set_num_threads(count)
            self._now = count
