"""The embedded model. Importing this loads no heavy package."""

from thinktree.models.local.model import LocalModel

__all__ = ["LocalModel"]
