"""The routes."""

import asyncio
import hashlib
import time

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from thinktree.core.records import Record
from thinktree.serve.chat import read_chat
from thinktree.serve.errors import ApiError, json_response
from thinktree.serve.policy import DEFAULT
from thinktree.serve.replies import Completion
from thinktree.serve.service import Service, Underway
from thinktree.viewer.page import packed, page

BODY_SECONDS = 60

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


def make_app(service: Service, max_body: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    started = int(time.time())

    def described(name: str) -> Record:
        return {"id": name, "object": "model", "created": started, "owned_by": "thinktree"}

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        search = service.start(read_chat(await _body(request, max_body)))
        watch = asyncio.create_task(_stop_on_hang_up(request, search))
        service.searches[search].add_done_callback(lambda _: watch.cancel())
        return await Completion(search, str(request.base_url)).response()

    @app.get("/v1/models")
    async def models() -> Response:
        return json_response(
            {"object": "list", "data": [described(name) for name in (DEFAULT, *service.policy.methods)]}
        )

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        method = service.policy.method(name)
        if method and method not in service.policy.methods:
            raise service.policy.no_such_model(name)
        return json_response(described(method or DEFAULT))

    @app.get("/health")
    async def health() -> Response:
        return json_response({"status": "ok", "searches": len(service.searches), "max_searches": service.max_searches})

    # These two are not async, so a large tree is drawn on a thread.
    @app.get("/runs/{run}/")
    def viewer(run: str) -> Response:
        record = service.record(run)
        return Response(page(record, live=record["stopped"] == "running"), headers=_PRIVATE, media_type="text/html")

    @app.get("/runs/{run}/run.json")
    def viewer_update(run: str, request: Request) -> Response:
        body = packed(service.record(run)).encode()
        headers = _PRIVATE | {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")

    for kind in (ApiError, HTTPException, Exception):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = "There is no such route. The base URL ends in /v1, which has POST /chat/completions and GET /models."
        error = ApiError(error.status_code, "unknown_route", message, headers=error.headers)
    elif not isinstance(error, ApiError):  # uvicorn logs it
        error = ApiError(500, "server_failed", "The server failed. Its log says why.")
    return error.response()


async def _body(request: Request, most: int) -> bytes:
    too_large = ApiError(413, "request_too_large", f"The request is over this server's limit of {most:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, "request_timeout", f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    return bytes(body)


async def _stop_on_hang_up(request: Request, search: Underway) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    search.job.interrupt()
