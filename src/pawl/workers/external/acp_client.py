"""A program that sends one prompt to an ACP agent. It runs in the sandbox, beside that agent.

Its arguments are the agent's command line, and stdin is the prompt. It prints worker events as JSON
lines.
"""

import asyncio
import os
import sys
from typing import Any, cast

import acp
import msgspec
from acp import schema

from pawl.journal.messages import Usage
from pawl.workers.external.events import (
    CallEvent,
    FailureEvent,
    ResultEvent,
    TextEvent,
    UsageEvent,
    WorkerEvent,
)

_MAX_MESSAGE_BYTES = 1 << 26
_SECONDS_TO_EXIT = 2


class _Client:
    """The client's side of ACP. It offers no files or terminals, so the agent uses its own."""

    async def request_permission(
        self, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Allow what the agent asks for, only this once if that is an option."""
        # "Always" would be remembered for the user's own sessions.
        for kind in ("allow_once", "allow_always"):
            for option in (option for option in options if option.kind == kind):
                allowed = schema.AllowedOutcome(option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())

    async def session_update(self, update: object, **_: Any) -> None:
        """Print an update from the agent as a worker event."""
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                _print_event(TextEvent(text))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                _print_call(update)
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=usd)):
                _print_event(UsageEvent(Usage(), usd, is_total=True))
            case _:
                print(flush=True)  # A thought or a plan also resets the silence timeout.


def _print_call(call: schema.ToolCallStart | schema.ToolCallProgress) -> None:
    arguments = call.raw_input if isinstance(call.raw_input, dict) else {"text": call.title}
    _print_event(CallEvent(call.tool_call_id, call.kind or "other", arguments))
    if call.status in ("completed", "failed"):
        blocks = (getattr(part, "content", None) for part in call.content or ())
        texts = (block.text for block in blocks if isinstance(block, schema.TextContentBlock))
        _print_event(ResultEvent(call.tool_call_id, "\n".join(texts), call.status == "completed"))


def _print_event(event: WorkerEvent) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
    sys.stdout.buffer.flush()


async def _send_prompt(agent: asyncio.subprocess.Process, prompt: str) -> None:
    connection = acp.connect_to_agent(cast(acp.Client, _Client()), agent.stdin, agent.stdout)
    try:
        await connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await connection.new_session(cwd=os.getcwd(), mcp_servers=[])
        block = schema.TextContentBlock(text=prompt)
        ended = await connection.prompt(session_id=session.session_id, prompt=[block])
    finally:
        await connection.close()
    if ended.stop_reason in ("refusal", "cancelled"):
        _print_event(FailureEvent(f"It stopped with the reason: {ended.stop_reason}"))


async def _main() -> int:
    prompt, pipe = sys.stdin.buffer.read().decode(), asyncio.subprocess.PIPE
    try:
        agent = await asyncio.create_subprocess_exec(
            *sys.argv[1:], stdin=pipe, stdout=pipe, limit=_MAX_MESSAGE_BYTES
        )
    except OSError as error:
        _print_event(FailureEvent(str(error)))
        return 126
    try:
        await _send_prompt(agent, prompt)
    except acp.RequestError as error:
        _print_event(FailureEvent(f"{error} {error.data or ''}"))
    except (ConnectionError, ValueError) as error:
        _print_event(FailureEvent(f"It does not speak ACP, or stopped doing so: {error}"))
        await asyncio.wait([asyncio.create_task(agent.wait())], timeout=_SECONDS_TO_EXIT)
        status = agent.returncode or 1
        return status if status > 0 else 128 - status
    return 0


if __name__ == "__main__":
    # Exit without cleaning up: the shell kills the agent and whatever that has started.
    os._exit(asyncio.new_event_loop().run_until_complete(_main()))
