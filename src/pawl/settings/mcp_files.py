"""MCP servers as files define them, in our format or in the one that other clients share."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from pawl.settings.documents import checked, read_document
from pawl.settings.sections.base import Section
from pawl.settings.sections.workers import Mcp, McpServer


class _Entry(Section, frozen=True):
    type: Literal["stdio", "http", "streamable-http"] | None = None
    disabled: bool = False
    url: str | None = None
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = msgspec.field(default_factory=dict)


class _SharedFormat(Section, frozen=True, rename={"servers": "mcpServers"}):
    servers: dict[str, _Entry]


def shared_servers(path: Path) -> list[dict[str, Any]]:
    """The servers of a `{"mcpServers": ...}` file, as values for `mcp.servers`."""
    servers = []
    for name, entry in checked(read_document(path), _SharedFormat, path).servers.items():
        values = msgspec.json.decode(msgspec.json.encode(entry))
        del values["type"]  # The other keys tell.
        if not values.pop("disabled"):
            servers.append(values | {"name": name, "source": str(path.absolute())})
    return servers


def as_defined_now(server: McpServer) -> McpServer:
    """What the server's file says of it today, if it still says anything."""
    if not server.source or not (path := Path(server.source)).is_file():
        return server
    document = read_document(path) or {}
    values = {"servers": shared_servers(path)} if "mcpServers" in document else document.get("mcp")
    by_name = {each.name: each for each in checked(values or {}, Mcp, path).servers}
    return by_name.get(server.name, server)
