"""Search as an OpenAI-compatible model. Importing this needs the extra `serve`."""

from thinktree.serve.server import Server
from thinktree.serve.service import Service

__all__ = ["Server", "Service"]
