"""Tells when so many problems in a row have failed that the fault is not theirs."""

from dataclasses import dataclass

from thinktree.core.errors import InputError, ModelError, ThinktreeError

FAILURES_IN_A_ROW = 10


@dataclass
class Failures:
    in_a_row: int = 0
    last: str | None = None  # its message
    bad_input: bool = False  # whether that was the cause of the last

    def add(self, message: str, bad_input: bool, failed_before: bool) -> None:
        """A problem that has failed before says nothing new, and must not bar the way to the others."""
        self.last = message
        self.bad_input = bad_input
        if not failed_before:
            self.in_a_row += 1

    def reset(self) -> None:
        self.in_a_row = 0

    @property
    def too_many(self) -> bool:
        return self.in_a_row >= FAILURES_IN_A_ROW

    def error(self, which: str) -> ThinktreeError:
        kind = InputError if self.bad_input else ModelError
        return kind(f"{which} failed. The last: {self.last} The same command goes on from here.")
