"""What a client is told when it gets no completion. The server's addresses and paths are no part of that."""

import re
from collections.abc import Mapping
from typing import Any

from fastapi import Response

from thinktree.core.records import Record
from thinktree.viewer import to_json

# A URL, an absolute path or a task file. A slash between two words or numbers is a Hub name or a fraction.
_PLACE = re.compile(
    r"""(?:\b[a-z]{2,8}://|(?<![\w)\]/])(?:~|\.{1,2})?/(?=[A-Za-z_.])|\b[A-Z]:\\)[^\s'",;)]*"""
    r"|(?<![\w./-])[\w./-]+\.(?:py|toml)\b"
)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, dict(headers or {})
        self.details: Record = {}  # the run, if one had begun

    def body(self) -> Record:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code} | self.details}

    def response(self) -> Response:
        return json_response(self.body(), self.status, self.headers)


def invalid(param: str | None, message: str) -> ApiError:
    return ApiError(400, "invalid_value", message, param)


def unsupported(param: str, message: str) -> ApiError:
    return ApiError(400, "unsupported_parameter", message, param)


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def without_places(text: str) -> str:
    return _PLACE.sub("[hidden]", text)


def for_client(text: str) -> str:
    """A message written for the command line, with its flags spelled as a request's options."""
    return re.sub(r"(?<![\w-])--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_"), without_places(text))
