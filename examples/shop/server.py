"""The same tool, as an MCP server on standard input and output."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from tools import query

server = MCPServer("shop")
server.add_tool(query, annotations=ToolAnnotations(read_only_hint=True))
server.run()
