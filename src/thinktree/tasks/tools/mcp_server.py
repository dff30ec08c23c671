"""A server of the Model Context Protocol, on standard input and output."""

import asyncio
import functools
import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, require
from thinktree.core.text import clip
from thinktree.sandbox.secrets import Mask, named_variables

START_SECONDS = 60


class McpServer:
    def __init__(self, command: str, folder: Path, env: Collection[str] = ()) -> None:
        """Beside the `mcp` package's few default variables, the server gets only those that `env` names."""
        require("mcp", "--mcp", "mcp")
        self._command, self._folder = command, folder
        self._env = named_variables(env)
        self._mask = Mask.of_environment(env)
        self._life: asyncio.Task[None] | None = None

    async def tools(self, allowed: Collection[str]) -> list[tuple[Any, Any]]:
        """Those that are safe to repeat: each one's description, and how to call it."""
        if not self._life:
            self._started: asyncio.Future[tuple[Any, list[Any]]] = asyncio.Future()
            self._over = asyncio.Event()
            self._life = asyncio.create_task(self._live())
        client, listed = await asyncio.shield(self._started)
        safe = [t for t in listed if t.name in allowed or (t.annotations and t.annotations.read_only_hint)]
        if left_out := [tool.name for tool in listed if tool not in safe]:
            logging.getLogger("thinktree").warning(
                "Left out, as not marked read-only: %s. Name any that is safe to repeat with --mcp-allow.",
                clip(", ".join(left_out), 300),
            )
        return [
            (
                {
                    "name": tool.name,
                    "description": self._masked(tool.description or ""),
                    "parameters": self._masked(tool.input_schema),
                },
                functools.partial(self._call, client, tool.name),
            )
            for tool in safe
        ]

    def _masked(self, value: Any) -> Any:
        """Of any JSON. A parameter's default, for one, may come from a variable."""
        if isinstance(value, dict):
            return {key: self._masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        return self._mask(value) if isinstance(value, str) else value

    async def close(self) -> None:
        if life := self._life:
            self._life = None
            self._over.set() if self._started.done() else life.cancel()
            await asyncio.wait([life])

    async def _live(self) -> None:
        """The client must be opened and closed by one task."""
        from mcp import Client, StdioServerParameters, stdio_client

        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                program, *words = shlex.split(self._command, posix=os.name == "posix")
                env = self._env | {
                    "PATH": os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
                }
                server = StdioServerParameters(command=program, args=words, env=env, cwd=self._folder)
                async with asyncio.timeout(START_SECONDS) as limit, Client(stdio_client(server, log)) as client:
                    page = await client.list_tools()
                    listed = [*page.tools]
                    while page.next_cursor:
                        listed += (page := await client.list_tools(cursor=page.next_cursor)).tools
                    limit.reschedule(None)
                    self._started.set_result((client, listed))
                    await self._over.wait()
            except Exception as error:
                log.seek(0)
                cause = clip(self._mask(log.read() or str(error))[-300:] or "it did not answer", 300)
                if not self._started.done():
                    self._started.set_exception(
                        InputError(
                            f"The MCP server did not start: {cause}. Check the command in --mcp. "
                            "If it needs one of your environment variables, name that with --env."
                        )
                    )

    async def _call(self, client: Any, name: str, arguments: dict[str, Any]) -> str:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:
            # A closed connection is not the tool's answer, so it must not be recorded as one.
            if isinstance(error, MCPError) and error.code == CONNECTION_CLOSED:
                raise InputError(
                    "The MCP server has stopped. 'thinktree resume' starts it again, and goes on."
                ) from None
            return self._mask(f"Error: {type(error).__name__}: {error}")
        text = "\n".join(getattr(part, "text", f"({part.type})") for part in result.content)
        return self._mask(f"Error: {text}" if result.is_error else text)
