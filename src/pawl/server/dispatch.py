"""From a client's request to a tool, on a thread of its own, and back."""

import asyncio
import inspect
from concurrent.futures import Executor
from typing import Any

import msgspec
from mcp import types
from mcp.server.lowlevel import Server

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.server.project import Project
from pawl.server.tools import journals, maintenance, memory, plans
from pawl.server.tools.base import Failed, Tool, as_text
from pawl.version import __version__

_TOOLS: dict[str, type[Tool]] = {
    tool.name: tool
    for tool in (
        *(plans.RunPlan, plans.Abort, plans.Validate, plans.Diagnose, plans.QuorumAnalyze),
        *(journals.WatchLive, journals.Search, memory.Recall, memory.MemoryReport),
        *(maintenance.Smith, maintenance.Sweep, maintenance.SecretScan, maintenance.FileBug),
    )
}


def server_of(project: Project, halt: Halt, threads: Executor) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in _TOOLS.values()])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        cancelled = Fault(catalog.INTERRUPTED, "The MCP client stopped waiting.")
        with halt.within(None, cancelled) as own:
            try:
                return await asyncio.wrap_future(threads.submit(_result, call, project, own))
            finally:
                own.trip(cancelled)

    return Server("pawl", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


def _described(tool: type[Tool]) -> types.Tool:
    schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
    del schema["title"], schema["description"]
    return types.Tool(
        name=tool.name,
        description=inspect.getdoc(tool),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=tool.only_reads),
    )


def _result(
    call: types.CallToolRequestParams, project: Project, halt: Halt
) -> types.CallToolResult:
    try:
        tool = _parsed(call)
        answer = tool.answer(project.at(tool.path), halt)
    except Exception as error:  # noqa: BLE001 - no traceback reaches a client
        answer = Failed({"failure": Fault.of(error).failure()})
    text = as_text(answer.answer if isinstance(answer, Failed) else answer)
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(content=[content], is_error=isinstance(answer, Failed))


def _parsed(call: types.CallToolRequestParams) -> Tool:
    if not (tool := _TOOLS.get(call.name)):
        evidence = f"There is no tool {call.name!r}. There are: {', '.join(_TOOLS)}."
        raise Fault(catalog.REQUEST_REFUSED, evidence)
    try:
        return msgspec.convert(call.arguments or {}, tool)
    except msgspec.ValidationError as error:
        evidence = f"{error}. {tool.name} takes: {', '.join(tool.__struct_encode_fields__)}."
        raise Fault(catalog.REQUEST_REFUSED, evidence) from None
