"""MCP servers: each is started or called, asked for its tools, and let go."""

from collections.abc import Iterator

from pawl.doctor.check import Check, Subject
from pawl.engine.attempt_setup import environment
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt


def mcp(subject: Subject) -> list[Check]:
    section = subject.settings.mcp
    if not (section.enabled and section.servers):
        return []
    if reason := subject.reason_not_to_connect:
        if subject.distrust:
            return [Check("mcp", "MCP servers", "warn", reason, "pawl trust")]
        return [Check("mcp", "MCP servers", "pass", reason)]
    return list(_connected(subject))


def _connected(subject: Subject) -> Iterator[Check]:
    from pawl.tools.mcp_tools import connected  # The SDK takes most of a second to load.

    with connected(subject.settings, environment(subject.settings)) as connections:
        for connection in connections:
            label = f"MCP {connection.server.name}"
            if isinstance(listed := connection.tools(Halt()), Fault):
                yield Check.failed("mcp", label, listed)
            else:
                yield Check("mcp", label, "pass", f"tools: {len(listed)}")
