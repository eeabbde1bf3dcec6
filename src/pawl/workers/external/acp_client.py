"""A program that puts one prompt to an ACP agent. It runs in the sandbox, beside that agent.

Its arguments are the agent's command line, stdin is the prompt, and it prints news as JSON lines.
"""

import asyncio
import os
import sys
from typing import Any, cast

import acp
import msgspec
from acp import schema

from pawl.journal.messages import Usage
from pawl.workers.external.events import Called, Failed, News, Returned, Said, Used

_LONGEST_MESSAGE = 1 << 26
_SECONDS_TO_EXIT = 2


class _Client:
    """It offers no files and no terminals, so the agent uses its own."""

    async def request_permission(
        self, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        # "Always" would be remembered for the user's own sessions.
        for kind in ("allow_once", "allow_always"):
            for option in (option for option in options if option.kind == kind):
                allowed = schema.AllowedOutcome(option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())

    async def session_update(self, update: object, **_: Any) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                _tell(Said(text))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                _tell_of_call(update)
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=usd)):
                _tell(Used(Usage(), usd, is_total=True))
            case _:
                print(flush=True)  # A thought or a plan still breaks the silence.


def _tell_of_call(call: schema.ToolCallStart | schema.ToolCallProgress) -> None:
    arguments = call.raw_input if isinstance(call.raw_input, dict) else {"text": call.title}
    _tell(Called(call.tool_call_id, call.kind or "other", arguments))
    if call.status in ("completed", "failed"):
        blocks = (getattr(part, "content", None) for part in call.content or ())
        texts = (block.text for block in blocks if isinstance(block, schema.TextContentBlock))
        _tell(Returned(call.tool_call_id, "\n".join(texts), call.status == "completed"))


def _tell(news: News) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(news) + b"\n")
    sys.stdout.buffer.flush()


async def _converse(agent: asyncio.subprocess.Process, prompt: str) -> None:
    connection = acp.connect_to_agent(cast(acp.Client, _Client()), agent.stdin, agent.stdout)
    try:
        await connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await connection.new_session(cwd=os.getcwd(), mcp_servers=[])
        block = schema.TextContentBlock(text=prompt)
        ended = await connection.prompt(session_id=session.session_id, prompt=[block])
    finally:
        await connection.close()
    if ended.stop_reason in ("refusal", "cancelled"):
        _tell(Failed(f"It stopped with the reason: {ended.stop_reason}"))


async def _main() -> int:
    prompt, pipe = sys.stdin.buffer.read().decode(), asyncio.subprocess.PIPE
    try:
        agent = await asyncio.create_subprocess_exec(
            *sys.argv[1:], stdin=pipe, stdout=pipe, limit=_LONGEST_MESSAGE
        )
    except OSError as error:
        _tell(Failed(str(error)))
        return 126
    try:
        await _converse(agent, prompt)
    except acp.RequestError as error:
        _tell(Failed(f"{error} {error.data or ''}"))
    except (ConnectionError, ValueError) as error:
        _tell(Failed(f"It does not speak ACP, or stopped doing so: {error}"))
        await asyncio.wait([asyncio.create_task(agent.wait())], timeout=_SECONDS_TO_EXIT)
        status = agent.returncode or 1
        return status if status > 0 else 128 - status
    return 0


if __name__ == "__main__":
    # With no tidying up: the shell kills the agent and whatever that has started.
    os._exit(asyncio.new_event_loop().run_until_complete(_main()))
