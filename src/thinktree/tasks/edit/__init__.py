"""The user's own files: a state is a version of them, a step is an edit, and the user's commands judge."""

from thinktree.tasks.edit.lab import Commands
from thinktree.tasks.edit.task import Edit

__all__ = ["Commands", "Edit"]
