"""Many problems under one total budget: from Python, or from a file to a file."""

from thinktree.batch.files import batch
from thinktree.batch.many import asolve_many, solve_many

__all__ = ["asolve_many", "batch", "solve_many"]
