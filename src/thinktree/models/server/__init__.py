"""Models behind an OpenAI-compatible server."""

from thinktree.models.server.model import ServerModel
from thinktree.models.server.presets import PRESETS

__all__ = ["PRESETS", "ServerModel"]
