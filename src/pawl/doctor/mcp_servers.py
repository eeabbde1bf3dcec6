"""Health checks of the configured MCP servers."""

from collections.abc import Iterator

from pawl.doctor.check import Check, Subject
from pawl.engine.attempt_setup import environment
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt


def probe_mcp(context: Subject) -> list[Check]:
    """Start or contact each MCP server, ask for its tools and disconnect, if that is allowed."""
    section = context.settings.mcp
    if not (section.enabled and section.servers):
        return []
    if reason := context.reason_not_to_connect:
        if context.distrust:
            return [Check("mcp", "MCP servers", "warn", reason, "pawl trust")]
        return [Check("mcp", "MCP servers", "pass", reason)]
    return list(_check_servers(context))


def _check_servers(context: Subject) -> Iterator[Check]:
    from pawl.tools.mcp_tools import connected  # The SDK takes most of a second to load.

    with connected(context.settings, environment(context.settings)) as connections:
        for connection in connections:
            label = f"MCP {connection.server.name}"
            if isinstance(listed := connection.tools(Halt()), Fault):
                yield Check.failed("mcp", label, listed)
            else:
                yield Check("mcp", label, "pass", f"tools: {len(listed)}")
