"""The tools of a session, and calling them within limits."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NamedTuple

from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.text import clip, well_formed
from thinktree.core.tool_calls import Described, ToolCall
from thinktree.runtime.processes import in_thread
from thinktree.runtime.stray_output import users_code
from thinktree.tasks.tools.mcp_server import McpServer

OUTPUT = 4000  # characters of a result that the model sees


class Tool(NamedTuple):
    described: Described
    call: Callable[[dict[str, Any]], Awaitable[Any]]


class Toolbox:
    def __init__(self, functions: Sequence[Any], servers: Sequence[McpServer], allowed: Collection[str]) -> None:
        self._own, self._servers, self._allowed = [*map(_of_function, functions)], servers, allowed
        self.tools: dict[str, Tool] = {}

    async def open(self) -> None:
        found = [*self._own, *[Tool(*each) for server in self._servers for each in await server.tools(self._allowed)]]
        names = [tool.described["name"] for tool in found]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two tools are named {twice[0]}. Rename one, or leave it out.")
        if strange := set(self._allowed) - set(names):
            raise InputError(f"--mcp-allow names {min(strange)}, which is no tool of the server. Check its spelling.")
        if not found:
            raise InputError(
                "There is no tool to offer. Of an MCP server's, name those that are safe to repeat with --mcp-allow."
            )
        self.tools = dict(zip(names, found, strict=True))

    async def close(self) -> None:
        for server in self._servers:
            await server.close()

    async def call(self, call: ToolCall, seconds: float) -> str:
        """What the tool returns, as text. So is its error, for the model to learn from."""
        if call.name not in self.tools:
            return f"Error: there is no tool {clip(call.name, 80)}. The tools: {', '.join(self.tools)}."
        try:
            result = await asyncio.wait_for(self.tools[call.name].call(call.arguments), seconds)
            text = result if isinstance(result, str) else json.dumps(result, default=_plain, ensure_ascii=False)
        except ThinktreeError:
            raise
        except TimeoutError:
            text = f"Error: it did not finish within {seconds:g} seconds."
        except Exception as error:
            text = f"Error: {type(error).__name__}: {error}"
        return well_formed(
            text if len(text) <= OUTPUT else f"{text[:OUTPUT]} [and {len(text) - OUTPUT:,} more characters]"
        )


def _plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str)


def _of_function(function: Any) -> Tool:
    import pydantic

    name = getattr(function, "__name__", "")
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        if not name.isidentifier() or any(p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters):
            raise TypeError("it and each of its parameters need a name")
        fields: dict[str, Any] = {
            f"p{at}": (
                Any if p.annotation is p.empty else p.annotation,
                pydantic.Field(... if p.default is p.empty else p.default, alias=p.name),
            )
            for at, p in enumerate(parameters)
        }
        arguments = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = arguments.model_json_schema()
    except (TypeError, ValueError, NameError, pydantic.PydanticUserError) as error:
        raise InputError(
            f"The tool {name or repr(function)} has no usable signature: {clip(str(error), 200)}. "
            "Write it as a function with named parameters of types that JSON can hold."
        ) from None
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)

    async def call(given: dict[str, Any]) -> Any:
        try:
            with users_code():
                checked = arguments.model_validate(given)
                values = {p.name: getattr(checked, f"p{at}") for at, p in enumerate(parameters)}
                result = await in_thread(lambda: function(**values))
                return await result if inspect.isawaitable(result) else result
        except SystemExit as error:  # caught here, since one that leaves an asyncio task ends the whole loop
            return f"Error: SystemExit: {error}"

    return Tool({"name": name, "description": inspect.getdoc(function) or "", "parameters": schema}, call)
