"""Reading MCP servers from files, in pawl's format or the `mcpServers` format of other clients."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from pawl.settings.documents import read_document, validate_as
from pawl.settings.sections.base import SettingsSection
from pawl.settings.sections.workers import McpServer, McpSettings


class _McpServerEntry(SettingsSection, frozen=True):
    """One server in an `mcpServers` file."""

    type: Literal["stdio", "http", "streamable-http"] | None = None
    disabled: bool = False
    url: str | None = None
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = msgspec.field(default_factory=dict)


class _McpServersFile(SettingsSection, frozen=True, rename={"servers": "mcpServers"}):
    """The content of an `mcpServers` file."""

    servers: dict[str, _McpServerEntry]


def read_mcp_servers(path: Path) -> list[dict[str, Any]]:
    """Return the enabled servers of a `{"mcpServers": ...}` file, as values for `mcp.servers`."""
    servers = []
    for name, entry in validate_as(read_document(path), _McpServersFile, path).servers.items():
        values = msgspec.json.decode(msgspec.json.encode(entry))
        del values["type"]  # It follows from whether `url` or `command` is set.
        if not values.pop("disabled"):
            servers.append(values | {"name": name, "source": str(path.absolute())})
    return servers


def reload_server(server: McpServer) -> McpServer:
    """Return the server as its source file now defines it, or unchanged if it no longer does."""
    if not server.source or not (path := Path(server.source)).is_file():
        return server
    document = read_document(path) or {}
    values = (
        {"servers": read_mcp_servers(path)} if "mcpServers" in document else document.get("mcp")
    )
    by_name = {each.name: each for each in validate_as(values or {}, McpSettings, path).servers}
    return by_name.get(server.name, server)
