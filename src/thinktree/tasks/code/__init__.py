"""Python programs, judged by their tests."""

from thinktree.tasks.code.task import Code

__all__ = ["Code"]
