"""A problem that needs search. The model writes down its rules as a program, and the computer searches those."""

from thinktree.tasks.puzzle.task import Puzzle

__all__ = ["Puzzle"]
