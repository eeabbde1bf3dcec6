import json
import os
import socket
from importlib.util import find_spec

import pytest

from pawl.models.adapters.litellm import find_file_credentials
from pawl.models.keys import KEY_VARIABLES, Keys

from rig.project import KEY, wait_for
from rig.turns import Turn, call, error, say, shell

AZURE = ("--model", "azure/gpt-4o", "--api-key", KEY)
with_the_extra = pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")


def test_without_the_extra_the_error_says_what_to_install(project):
    (project.folder / "litellm.py").write_text("raise ImportError('not installed')")
    project.env["PYTHONPATH"] = str(project.folder)
    outcome = project.run([], *AZURE, wire="chat")
    assert "pawl[litellm]" in outcome.fails(3, "config-invalid")["evidence"]


@with_the_extra
def test_a_run_works_through_litellm_and_the_retries_are_ours(project):
    limited = error(429, "Slow down", headers={"retry-after": "0.25"})
    script = [limited, Turn("Cut off.", stall=0), call("read_file", path="README.md"), say("Done.")]
    assert project.run(script, *AZURE, wire="chat").exits(0).json["output"] == "Done."
    assert "A project." in project.results[0]
    limit, outage = project.events("model_failed")
    assert (limit["code"], outage["code"]) == ("provider-rate-limit", "provider-outage")


@with_the_extra
def test_a_refused_key_is_named_as_on_any_wire(project):
    project.run([error(401, "Bad key")], *AZURE, wire="chat").fails(4, "provider-auth")


@with_the_extra
def test_an_interrupt_ends_a_request(project):
    project.serve([Turn("Never.", stall=120)], "chat")
    process = project.start_run(*AZURE)
    wait_for(lambda: project.turns, 90)
    process.terminate()
    project.finish(process, 30).exits(130)


@with_the_extra
def test_an_address_where_nothing_listens_is_unreachable(project):
    project.config(llm={"retries": 0})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        base = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        outcome = project.finish(project.start_run(*AZURE, "--api-base", base))
    outcome.fails(1, "provider-unreachable")


@pytest.fixture
def no_keys_set(monkeypatch):
    for name in list(os.environ):
        if name in KEY_VARIABLES or name.endswith(("_API_KEY", "_TOKEN")):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("cohere/command-r", "COHERE_API_KEY"),
        ("cohere_chat/command-r", "COHERE_API_KEY"),
        ("azure/gpt-4o", "AZURE_OPENAI_API_KEY"),
        ("azure_ai/gpt-4o", "AZURE_AI_API_KEY"),
        ("bedrock/amazon.nova-pro-v1:0", "AWS_BEARER_TOKEN_BEDROCK"),
        ("bedrock/claude_platform/claude-sonnet-4-5", "ANTHROPIC_AWS_API_KEY"),
        ("meta_llama/llama-4", "LLAMA_API_KEY"),
        ("deepinfra/openai/gpt-oss-120b", "DEEPINFRA_API_KEY"),
        ("sagemaker/mine", None),
        ("vertex_ai/gemini-2.5-pro", None),
    ],
)
def test_a_provider_gets_only_its_own_key_from_the_file(no_keys_set, model, variable):
    keys = Keys(from_file={name: name for name in KEY_VARIABLES})
    assert find_file_credentials(model, keys) == ({"api_key": variable} if variable else {})


def test_a_key_in_the_environment_is_left_for_litellm_to_find(no_keys_set, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    assert not find_file_credentials("azure/gpt-4o", Keys(from_file={"AZURE_API_KEY": "other"}))


@with_the_extra
@pytest.mark.parametrize(
    ("model", "variable", "is_sent"),
    [
        ("azure/gpt-4o", "AZURE_API_KEY", True),
        ("azure/gpt-4o", "AZURE_AD_TOKEN", True),
        ("azure/mistral-large-latest", "AZURE_API_KEY", False),  # litellm takes it for OpenAI's.
    ],
)
def test_a_key_from_the_file_reaches_its_provider(project, model, variable, is_sent):
    keys = {variable: "key-for-azure", "COHERE_API_KEY": "key-for-cohere"}
    project.write({".forge/secrets.json": json.dumps(keys)})
    project.run([say("Done.")], "--model", model, wire="chat").exits(0)
    headers = str(project.turns[0].headers)
    assert ("key-for-azure" in headers) == is_sent
    assert "key-for-cohere" not in headers


@with_the_extra
def test_commands_do_not_inherit_the_variables_for_the_import(project):
    project.env["LITELLM_MODE"] = "DEV"
    script = [shell('echo "[$LITELLM_MODE][$LITELLM_LOCAL_MODEL_COST_MAP]"'), say("Done.")]
    project.run(script, *AZURE, wire="chat").exits(0)
    assert "[DEV][]" in project.results[0]


@with_the_extra
def test_a_chosen_key_is_not_sent_to_another_provider(project):
    started = project.start_run("--model", "azure/mistral-large-latest", "--api-key", KEY)
    assert "another provider" in project.finish(started).fails(3, "config-invalid")["evidence"]
