"""Real streams, usage and errors from llama-server. The model is too small to solve any task."""

import os
import shutil
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.events import TextStreamed
from pawl.journal.messages import Call, Prompt, Reply, ToolResult
from pawl.models.adapters import build_adapter
from pawl.models.endpoints import resolve_endpoint
from pawl.models.interface import Request, ToolSpec
from pawl.models.keys import Keys
from pawl.settings.sections.core import LlmSettings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "llama.cpp/smollm2"
WINDOW = 4096
QUESTION = Prompt("What is the capital of France?")

pytestmark = pytest.mark.skipif(
    not os.environ.get("LIVE_LLAMA_SERVER"),
    reason="downloads a model: set LIVE_LLAMA_SERVER to the llama-server program to opt in",
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program = shutil.which(os.environ["LIVE_LLAMA_SERVER"])
    assert program, "LIVE_LLAMA_SERVER does not name a program"
    folder = tmp_path_factory.mktemp("llama")
    weights, log, port = folder / "model.gguf", folder / "server.log", free_port()
    converter = Path(__file__).with_name("convert.py")
    subprocess.run([sys.executable, converter, MODEL, weights], check=True)
    options = f"--host 127.0.0.1 --port {port} --ctx-size {WINDOW} --parallel 1 --temp 0"
    options += " --threads 1 --threads-batch 1 --jinja"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [program, "--model", weights, *options.split()], stdout=output, stderr=output
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_ready(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@pytest.fixture(params=["chat", "responses", "messages"])
def wire(request):
    return request.param


@pytest.fixture
def ask(wire, url):
    def ask(*messages, limit=24, tools=(), stream=True):
        llm = LlmSettings(api_base=url, wire=wire, stream=stream)
        model, shown = build_adapter(resolve_endpoint(NAME, llm, Keys()), llm), []
        reply = model.complete(Request("Be brief.", tools, messages, limit), shown.append, Halt())
        return reply, [event.text for event in shown if isinstance(event, TextStreamed)]

    return ask


def test_a_streamed_reply_matches_the_same_reply_sent_whole(ask):
    streamed, pieces = ask(QUESTION)
    whole, _ = ask(QUESTION, stream=False)
    assert "Paris" in streamed.text
    assert len(pieces) > 1
    assert "".join(pieces) == streamed.text == whole.text
    assert streamed.finish == whole.finish == "stop"
    assert streamed.usage.input_tokens == whole.usage.input_tokens > 0
    assert streamed.usage.output_tokens == whole.usage.output_tokens >= len(pieces)


def test_a_repeated_prompt_is_counted_as_cached(ask):
    ask(QUESTION)
    usage = ask(QUESTION)[0].usage
    assert 0 < usage.cached_tokens <= usage.input_tokens


def test_a_reply_cut_at_the_limit_says_so(ask, wire):
    reply, _ = ask(QUESTION, limit=3)
    assert reply.usage.output_tokens == 3
    if wire == "responses" and reply.finish == "stop":
        pytest.xfail("llama-server's Responses endpoint calls a cut-off reply completed")
    assert reply.finish == "length"


def test_a_history_with_tool_calls_is_accepted(ask):
    tool = ToolSpec("look", "Look it up.", {"type": "object", "properties": {}})
    call = Reply(NAME, (Call("call_1", "look", "{}"),))
    reply, _ = ask(QUESTION, call, ToolResult("call_1", "Paris"), tools=[tool])
    assert reply.usage.input_tokens > ask(QUESTION)[0].usage.input_tokens


@pytest.mark.parametrize("stream", [True, False])
def test_a_prompt_beyond_the_window_is_a_context_overflow(ask, stream):
    with pytest.raises(Fault) as caught:
        ask(Prompt("word " * 2 * WINDOW), stream=stream)
    assert caught.value.row.code == "context-overflow"
    assert caught.value.facts["window"] == WINDOW


def test_a_real_run_sums_the_servers_usage_and_names_why_it_stopped(url, project):
    project.env["PAWL_TRUST"] = "1"
    # Given room, this model may ramble or stop. Three tokens make the ending certain.
    project.config(llm={"model": NAME, "api_base": url, "max_output_tokens": 3})
    run = project.start("run", QUESTION.text, "--json", "--confirm-mode", "yolo")
    outcome = project.finish(run, seconds=600)
    outcome.fails(1, "reply-truncated")
    replies = len(project.events("model_replied"))
    costs = outcome.json["costs"]
    assert costs["total_output_tokens"] == 3 * replies
    assert 0 < costs["total_cached_tokens"] < costs["total_input_tokens"]
