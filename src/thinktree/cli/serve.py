"""The command `serve`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from thinktree.cli import options
from thinktree.cli.output import complain, say, spend
from thinktree.core.errors import require
from thinktree.core.text import count

if TYPE_CHECKING:
    from thinktree.runner.result import Result


@options.takes(*options.ALL)
def serve(
    *,
    host: Annotated[str, Parameter(help="The address to listen on (127.0.0.1). Others need a key.")] = "127.0.0.1",
    port: Annotated[int, Parameter(help="The port (8000), or 0 for any free one.")] = 8000,
    api_key: Annotated[str | None, Parameter(help="The key that clients must send. (THINKTREE_API_KEY)")] = None,
    allow_host: Annotated[list[str] | None, Parameter(help="A further name that clients call this server.")] = None,
    max_searches: Annotated[int, Parameter(help="Searches at once (256). One more gets 429.")] = 256,
    max_body_mb: Annotated[float, Parameter(help="Megabytes of one request (2). A larger one gets 413.")] = 2,
    store: options.Store = None,
    **defaults: Any,
) -> int:
    """Offer search as an OpenAI-compatible model.

    The options of solve are its defaults, and the budget caps each search.
    """
    require("serve", "thinktree serve", "fastapi", "uvicorn")
    import asyncio

    from thinktree.serve import Server, Service

    service = Service(defaults, store, max_searches, _tell if sys.stderr.isatty() else None)
    key = os.environ.get("THINKTREE_API_KEY") or None if api_key is None else api_key
    server = Server(service, host=host, port=port, api_key=key, allow_host=allow_host or (), max_body_mb=max_body_mb)

    def on_ready() -> None:
        say(server.url)
        sys.stdout.flush()
        complain(f"Searching with {service.model.name}. Use that base URL and the model 'thinktree'. Ctrl-C stops.")

    asyncio.run(server.work(on_ready))
    return 130 if server.interrupted else 0


def _tell(result: "Result") -> None:
    cost = f"{count(result.nodes, 'node')}, {spend(result.usage)}, {result.usage.seconds:.1f} s"
    complain(f"run {result.run}: {result.status.replace('_', ' ')}, {result.stopped}; {cost}")
