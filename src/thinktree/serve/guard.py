"""Who gets an answer. Any web page can make its visitor's browser call this machine, so loopback alone is no guard."""

import base64
import ipaddress
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from thinktree.serve.errors import ApiError

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@dataclass(frozen=True)
class Guard:
    """ASGI middleware, so that no route can forget it."""

    app: ASGIApp
    key: str | None
    names: Collection[str]  # of this server, besides loopback's
    public: bool  # it listens beyond loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope), scope["path"])
        await (refusal.response() if refusal else self.app)(scope, receive, send)

    def _refusal(self, headers: Headers, path: str) -> ApiError | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_ours(host):
            message = "This server does not answer to that Host. To allow it, start the server with --allow-host NAME."
            return ApiError(403, "foreign_host", message)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return ApiError(403, "foreign_origin", "This server does not answer web pages of another origin.")
        page = path.startswith("/runs/")
        if self.key and path != "/health" and not secrets.compare_digest(_key(headers, page), self.key.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="thinktree"' if page else "Bearer"}
            message = "Send the server's key as 'Authorization: Bearer KEY', or in a browser as the password."
            return ApiError(401, "invalid_api_key", message, headers=challenge)
        return None

    def _is_ours(self, host: str) -> bool:
        """A page can point a name of its own at this server. It cannot do that with a bare address."""
        match = _HOST.fullmatch(host)
        name = match and (match[1] or match[2])
        return bool(name and (is_loopback(name) or name in self.names or (self.public and _address(name))))


def _key(headers: Headers, page: bool) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return given.strip().encode()
    try:  # a browser repeats a password unasked, so one opens pages and never starts a search
        return base64.b64decode(given).partition(b":")[2] if page and scheme.lower() == "basic" else b""
    except ValueError:
        return b""
