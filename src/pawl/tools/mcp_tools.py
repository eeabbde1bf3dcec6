"""Offering the tools of MCP servers to an agent.

Importing this module loads the MCP SDK, which takes most of a second.
"""

import logging
import re
import sys
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from zlib import crc32

import msgspec
from anyio.from_thread import start_blocking_portal
from mcp import types

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.events import ServersConnected
from pawl.journal.writer import Journal
from pawl.models.interface import ToolSpec
from pawl.settings.schema import Settings
from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext
from pawl.tools.mcp_connection import McpConnection
from pawl.tools.run_command import new_output_path
from pawl.tools.tool import Action, Tool
from pawl.workspace.process.output import OutputCapture

_MAX_NAME_LENGTH = 64

# The SDK logs tracebacks for what we report as faults.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


@contextmanager
def open_mcp_tools(
    settings: Settings, journal: Journal, halt: Halt, env: Mapping[str, str]
) -> Iterator[list[Tool]]:
    """Connect to all MCP servers at once, and yield their tools.

    A server that fails is reported and left out.
    """
    with open_connections(settings, env) as connections:
        yield _collect_tools(connections, journal, halt)


@contextmanager
def open_connections(settings: Settings, env: Mapping[str, str]) -> Iterator[list[McpConnection]]:
    """Start a connection to each MCP server in the settings, and close them all on exit."""
    servers = {server.name: server for server in settings.mcp.servers}.values()
    with start_blocking_portal() as portal:
        yield [McpConnection(server, settings, env, portal) for server in servers]
        portal.call(portal.stop, True)  # After an exception, the portal cancels them itself.


def _collect_tools(connections: list[McpConnection], journal: Journal, halt: Halt) -> list[Tool]:
    tools: dict[str, Tool] = {}
    failed = 0
    for connection in connections:
        if isinstance(listed := connection.wait_for_tools(halt), Fault):
            journal.notice(listed)
            failed += 1
            continue
        # Sorted, so that names and the cached prompt stay the same on a resume.
        for remote in sorted(listed, key=lambda tool: tool.name):
            name = _tool_name(connection.server.name, remote.name, tools)
            tools[name] = _build_tool(name, remote, connection)
    journal.emit(ServersConnected(len(connections) - failed, failed, len(tools)))
    return list(tools.values())


def _tool_name(server: str, tool: str, taken: Container[str]) -> str:
    """Return a unique name for a tool, in the characters and length that every provider accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp_{server}_{tool}")
    if len(name) <= _MAX_NAME_LENGTH and name not in taken:
        return name
    suffix = f"_{crc32(ascii((server, tool)).encode()):08x}"
    return name[: _MAX_NAME_LENGTH - len(suffix)] + suffix


def _build_tool(offered_as: str, remote: types.Tool, connection: McpConnection) -> Tool:
    claims_read_only = bool(remote.annotations and remote.annotations.read_only_hint)

    class RemoteCall(Action, frozen=True):
        """A call to one tool of an MCP server."""

        name = offered_as
        effect = Effect.ANYTHING  # File changes are tracked whatever the server claims.

        arguments: dict[str, Any]

        def run(self, context: AttemptContext) -> str:
            result = connection.call(remote.name, self.arguments, context.halt)
            capture = OutputCapture(context.result_bytes, sys.maxsize, new_output_path(context))
            capture.write(_text_of(result).encode(errors="replace"))
            if result.is_error:
                raise Fault(catalog.MCP_CALL_FAILED, capture.text())
            return capture.text()

        def is_sensitive(self, context: AttemptContext) -> bool:
            return not claims_read_only

    parameters = {"type": "object", "properties": {}} | remote.input_schema
    spec = ToolSpec(offered_as, remote.description or remote.name, parameters)
    effect = Effect.READS if claims_read_only else Effect.ANYTHING
    return Tool(spec, effect, RemoteCall, server=connection.server.name)


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content)) or "(no output)"


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} content, which cannot be shown]"
