import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.workers.external.stream_formats import STREAM_PARSERS

ARGUMENTS = {"command": "ls"}
USAGE = {"input_tokens": 100, "output_tokens": 10}


def claude(role, *blocks, **fields):
    return {"type": role, "message": {"content": list(blocks), **fields}}


STREAMS = {
    "claude": [
        claude("assistant", {"type": "unheard_of"}, id="m", usage=USAGE),
        claude(
            "assistant",
            {"type": "tool_use", "id": "1", "name": "Bash", "input": ARGUMENTS},
            id="m",
            usage=USAGE,
        ),
        claude("user", {"type": "tool_result", "tool_use_id": "1", "content": [{"text": "a.py"}]}),
        claude("assistant", {"type": "text", "text": "Done."}),
        {"type": "result", "usage": USAGE, "total_cost_usd": 0.25},
    ],
    "codex": [
        {"type": "item.started", "item": {"id": "1", "type": "command_execution", **ARGUMENTS}},
        {
            "type": "item.completed",
            "item": {"id": "1", "type": "command_execution", "aggregated_output": "a.py"},
        },
        {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": "Done."}},
        {"type": "turn.completed", "usage": USAGE},
    ],
    "opencode": [
        {
            "type": "tool_use",
            "part": {
                "callID": "1",
                "tool": "bash",
                "state": {"status": "completed", "input": ARGUMENTS, "output": "a.py"},
            },
        },
        {"type": "text", "part": {"text": "Done."}},
        {"type": "step_finish", "part": {"tokens": {"input": 100, "output": 10}, "cost": 0.25}},
    ],
    "gemini": [
        {"type": "tool_use", "tool_id": "1", "tool_name": "shell", "parameters": ARGUMENTS},
        {"type": "tool_result", "tool_id": "1", "status": "success", "output": "a.py"},
        {"type": "message", "role": "assistant", "content": "Done."},
        {"type": "result", "status": "success", "stats": USAGE},
    ],
    "pi": [
        {"type": "tool_execution_start", "toolCallId": "1", "toolName": "bash", "args": ARGUMENTS},
        {
            "type": "tool_execution_end",
            "toolCallId": "1",
            "result": {"content": [{"text": "a.py"}]},
        },
        {"assistantMessageEvent": {"type": "text_delta", "delta": "Done."}},
        {"type": "turn_end", "message": {"usage": {"input": 100, "cost": {"total": 0.25}}}},
    ],
}

ACP_AGENT = """
    import asyncio, acp
    from acp import schema

    class Agent:
        def on_connect(self, client):
            self.client = client

        async def initialize(self, protocol_version, **_):
            return acp.InitializeResponse(protocol_version=protocol_version)

        async def new_session(self, **_):
            return acp.NewSessionResponse(session_id="s")

        async def prompt(self, prompt, **_):
            if "--die" in sys.argv:
                os.kill(os.getpid(), 9)
            options = [
                schema.PermissionOption(option_id=kind, name=kind, kind=kind)
                for kind in ("reject_once", "allow_always", "allow_once")
            ]
            call = schema.ToolCallUpdate(tool_call_id="1")
            given = await self.client.request_permission(
                session_id="s", tool_call=call, options=options
            )
            chosen = schema.TextContentBlock(text=given.outcome.option_id)
            output = [schema.ContentToolCallContent(content=chosen)]
            echo = schema.TextContentBlock(text=prompt[0].text[:12])
            for update in (
                schema.ToolCallStart(tool_call_id="1", title="Fix it", kind="edit"),
                schema.ToolCallProgress(tool_call_id="1", status="completed", content=output),
                schema.AgentMessageChunk(content=echo),
            ):
                await self.client.session_update(session_id="s", update=update)
            return acp.PromptResponse(stop_reason="end_turn")

    asyncio.run(acp.run_agent(Agent()))
"""


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_becomes_ordinary_events(project, install, work, name):
    install(name, f"print('a banner')\nfor line in {STREAMS[name]}: tell(**line)")
    result = work(name).exits(0).json
    assert result["output"] == "Done."
    assert [event["arguments"] for event in project.events("tool_started")] == [ARGUMENTS]
    assert [(e["output"], e["code"]) for e in project.events("tool_finished")] == [("a.py", None)]
    assert result["costs"]["total_input_tokens"] == 100
    if name not in ("codex", "gemini"):
        assert result["costs"]["total_cost_usd"] == pytest.approx(0.25)


@pytest.mark.provokes("worker-call-failed")
def test_calls_that_overlap_are_each_followed_by_their_result(project, install, work):
    script = """
        for call in "abc":
            tell(type="tool_execution_start", toolCallId=call, toolName="bash")
        tell(type="tool_execution_end", toolCallId="c", isError=True)
        tell(type="tool_execution_end", toolCallId="a")
    """
    install("pi", script)
    work("pi").exits(0)
    results = [(e["step"], e["call_id"], e["code"]) for e in project.events("tool_finished")]
    assert results == [(1, "a", None), (2, "b", "call-interrupted"), (3, "c", "worker-call-failed")]


def test_an_acp_agent_is_prompted_and_allowed_each_call_once(project, install, work):
    install("agent", ACP_AGENT)
    assert work("acp:agent").exits(0).json["output"] == "Do the task."
    assert [event["output"] for event in project.events("tool_finished")] == ["allow_once"]
    work("acp:agent --die").fails(1, "worker-signaled")


JUNK = st.sampled_from([None, True, 1, 0.5, "text", [], [None], {}, {"text": 1}])


def spoiled(value):
    if isinstance(value, dict):
        return st.fixed_dictionaries({key: spoiled(item) | JUNK for key, item in value.items()})
    if isinstance(value, list):
        return st.tuples(*map(spoiled, value)).map(list)
    return st.just(value)


@given(st.sampled_from(list(STREAMS)), st.data())
def test_a_line_of_another_shape_never_breaks_the_reader(name, data):
    for line in data.draw(spoiled(STREAMS[name])):
        assert None not in list(STREAM_PARSERS[name](line))
