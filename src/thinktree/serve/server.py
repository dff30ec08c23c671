"""Listens, and shuts down without losing a run."""

import signal
import socket
from collections.abc import Callable, Sequence
from types import FrameType

import uvicorn

from thinktree.core.errors import InputError
from thinktree.serve.app import make_app
from thinktree.serve.connections import IDLE_SECONDS, Connection, file_descriptors
from thinktree.serve.guard import Guard, is_loopback
from thinktree.serve.service import Service

GRACE_SECONDS = 5  # for clients to read their last replies


class Server(uvicorn.Server):
    """Making one takes the port, so that a taken one is reported before any model loads. Port 0 is any free port."""

    def __init__(
        self,
        service: Service,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        api_key: str | None = None,
        allow_host: Sequence[str] = (),
        max_body_mb: float = 2,
    ) -> None:
        host, names = host.lower().strip("[]"), {name.lower() for name in allow_host}
        public = not is_loopback(host)
        if api_key is not None and not (api_key.isascii() and api_key.isprintable() and api_key.split() == [api_key]):
            raise InputError("The key must be printable ASCII with no spaces, and not empty. Check --api-key.")
        if (public or names) and not api_key:
            raise InputError(
                "Serving beyond this machine needs a key, or anyone could spend your budget and read your runs. "
                "Set THINKTREE_API_KEY or --api-key."
            )
        if not 0.001 <= max_body_mb <= 1000:
            raise InputError(f"--max-body-mb must be from 0.001 to 1,000, not {max_body_mb}.")
        names |= {host, socket.gethostname().lower()} if public else set()
        app = Guard(make_app(service, int(max_body_mb * 1e6)), api_key, names, public)
        descriptors = file_descriptors()
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="off",
                ws="none",
                # Half of the descriptors stay free for the model's server, the store, and connections being accepted.
                http=type("Connection", (Connection,), {"most": descriptors // 2}),
                backlog=min(descriptors // 16, 2048),
                log_config=None,
                log_level="error",
                server_header=False,
                timeout_keep_alive=IDLE_SECONDS,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
        )
        self.service, self.interrupted = service, False
        self._socket = _listen(host, port)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/v1"

    async def work(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Load the models, then serve until a signal comes or `should_exit` is set."""
        try:
            await self.service.load()
            on_ready()
            await self.serve([self._socket])
        finally:
            self._socket.close()
            await self.service.close()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.stop()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again, which would end the process before the store."""
        self.interrupted |= sig == signal.SIGINT
        self.force_exit, self.should_exit = self.should_exit, True


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits on its headers
    return listener
