"""Tells when problems have gone unanswered for so long that the rest are not worth buying."""

from dataclasses import dataclass

from thinktree.runner.failures import FAILURES_IN_A_ROW

BY_CHANCE = 1e-6  # a streak less likely than this is not put down to hard problems


@dataclass
class Streak:
    parallel: int
    answered: int = 0
    unanswered: int = 0
    length: int = 0

    def add(self, answered: bool, bought: bool) -> None:
        """What was not bought now does not lengthen it, so that the same call again gets further."""
        if answered:
            self.answered += 1
        else:
            self.unanswered += 1
        if bought:
            self.length = 0 if answered else self.length + 1

    @property
    def hopeless(self) -> bool:
        if not self.answered:
            return self.length >= FAILURES_IN_A_ROW
        beyond = self.length - self.parallel  # hard problems are slow, so those in flight tend to end together
        earlier_misses = self.unanswered - self.length
        usual_share = earlier_misses / (earlier_misses + self.answered)
        return beyond >= FAILURES_IN_A_ROW and usual_share**beyond < BY_CHANCE
