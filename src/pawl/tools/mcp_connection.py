"""One MCP server, reached through the official SDK, whose event loop has a thread of its own."""

import math
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future
from contextlib import AsyncExitStack
from typing import Any, TextIO, TypeVar

import anyio
import httpx2
from anyio.from_thread import BlockingPortal
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.settings.schema import Settings
from pawl.settings.sections.workers import McpServer
from pawl.workspace.process.output import Capture

T = TypeVar("T")

_TETHER = ("-I", "-m", "pawl.workspace.process.stdio_supervisor")
_COMPLAINT_BYTES, _COMPLAINT_LINES = 1000, 10


class Connection:
    """Starts to connect at once, and stays open until the portal cancels it."""

    _client: Client

    def __init__(
        self, server: McpServer, settings: Settings, env: Mapping[str, str], portal: BlockingPortal
    ) -> None:
        self.server = server
        self._timeout = settings.mcp.timeout
        self._root = settings.workspace.root
        self._env = env
        self._portal = portal
        self._refusal = ""
        self._listed: Future[list[types.Tool] | Fault] = Future()
        portal.start_task_soon(self._hold)

    def tools(self, halt: Halt) -> list[types.Tool] | Fault:
        return _awaited(self._listed, halt)

    def call(self, tool: str, arguments: dict[str, Any], halt: Halt) -> types.CallToolResult:
        halt.check()
        answer: Future[types.CallToolResult]
        answer = self._portal.start_task_soon(self._call, tool, arguments)
        return _awaited(answer, halt)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            with anyio.fail_after(self._timeout):
                return await self._client.call_tool(tool, arguments)
        except Exception as error:
            evidence = f"MCP server {self.server.name}: {self._cause(error)}"
            raise Fault(catalog.MCP_CALL_FAILED, evidence) from error

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+") as stderr:
            try:
                with anyio.fail_after(self._timeout) as limit:
                    async with AsyncExitStack() as stack:
                        self._client = await self._connect(stack, stderr)
                        tools = await self._list()
                        limit.deadline = math.inf
                        self._listed.set_result(tools)
                        await anyio.sleep_forever()
            except Exception as error:  # noqa: BLE001 - the SDK's errors have no common base
                if not self._listed.done():  # Otherwise the next call reports it.
                    self._listed.set_result(self._unreachable(error, stderr))

    async def _connect(self, stack: AsyncExitStack, stderr: TextIO) -> Client:
        server = self.server
        if server.url:
            http = httpx2.AsyncClient(
                headers=self._headers(), timeout=None, event_hooks={"response": [self._note]}
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                self._expanded(server.url),
                http_client=http,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            )
        else:
            program = StdioServerParameters(
                command=sys.executable,
                args=[*_TETHER, *map(self._expanded, (server.command or "", *server.args))],
                env={**self._env, **self._all_expanded(server.env)},
                cwd=self._root,
            )
            transport = stdio_client(program, stderr)
        return await stack.enter_async_context(Client(transport))

    async def _list(self) -> list[types.Tool]:
        page = await self._client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await self._client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        return tools

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which is what tells of a bad token."""
        if response.request.method == "POST":
            status = f" (HTTP {response.status_code} {response.reason_phrase})"
            self._refusal = status if response.is_error else ""

    def _headers(self) -> dict[str, str]:
        token, variable = self.server.token, self.server.token_env
        if not token and variable:
            token = f"${{{variable}}}"
        bearer = {"Authorization": f"Bearer {self._expanded(token).strip()}"} if token else {}
        return self._all_expanded(self.server.headers) | bearer

    def _all_expanded(self, values: Mapping[str, str]) -> dict[str, str]:
        return {name: self._expanded(value) for name, value in values.items()}

    def _expanded(self, text: str) -> str:
        """With `${NAME}` and `${NAME:-default}` filled in."""

        def value_of(reference: re.Match[str]) -> str:
            name, default = reference.groups()
            if (value := self._env.get(name) or default) is None:
                why = "is kept from servers" if os.environ.get(name) else "is not set"
                raise LookupError(f"the variable {name} {why}")
            return value

        return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)

    def _unreachable(self, error: Exception, stderr: TextIO) -> Fault:
        complaint = Capture(_COMPLAINT_BYTES, _COMPLAINT_LINES)
        stderr.seek(0)
        complaint.write(stderr.buffer.read())
        name, cause = self.server.name, f"{self._cause(error)}\n{complaint.text()}".strip()
        evidence = f"Going on without the MCP server {name}: {cause}"
        return Fault(catalog.MCP_UNREACHABLE, evidence, server=name, error=cause)

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer within {self._timeout:g}s (mcp.timeout)"
        return (str(error) or type(error).__name__) + self._refusal


def _awaited(future: Future[T], halt: Halt) -> T:
    try:
        with halt.waking(future.cancel):
            return future.result()
    except CancelledError:
        halt.check()
        raise
