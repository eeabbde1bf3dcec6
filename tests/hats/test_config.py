"""Reading ralph.yml: layers, translation, validation and trust."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from pawl.compat.ralph.cli.load_settings import load_settings_to_run
from pawl.compat.ralph.settings.layers import read_all_layers
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.load import merge_layers
from pawl.settings.sections.workers import KNOWN_WORKERS, WorkerSettings
from pawl.settings.trust import require_trust
from pawl.workers.external.clis import CLIS

HAT = {"name": "Builder", "description": "Builds", "triggers": ["build.task"]}
HOOK = {"name": "check", "command": ["true"], "on_error": "warn"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name in ("HOME", "XDG_CONFIG_HOME", "PAWL_STATE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("RALPH_CONFIG", "PAWL_TRUST", "PAWL_MODEL"):
        monkeypatch.delenv(name, raising=False)

    def write(name="ralph.yml", /, **values):
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values, indent=1))

    return write


def loaded(*configs, collection=None, overrides={}):  # noqa: B006
    return load_settings_to_run(configs, collection, overrides, trust=True)


def test_each_layer_beats_the_one_below_it(write):
    write("pawl.yaml", llm={"model": "openai/gpt-4o"})
    write("../.ralph/config.yml", event_loop={"max_iterations": 1, "persistent": True})
    write(event_loop={"max_iterations": 2}, max_iterations=3, max_cost=4, core={"specs_dir": "a"})
    settings = loaded("core.specs_dir=b", overrides={"hats.event_loop.max_cost_usd": 5})
    loop = settings.hats.event_loop
    assert (loop.max_iterations, loop.persistent, loop.max_cost_usd) == (3, True, 5)
    assert (settings.hats.specs_dir, settings.llm.model) == ("b", "openai/gpt-4o")


def test_the_flag_beats_the_variable_which_beats_the_found_file(write, monkeypatch):
    for number, name in enumerate(("ralph.yml", "variable.yml", "flag.yml"), 1):
        write(name, max_iterations=number)
    monkeypatch.setenv("RALPH_CONFIG", "variable.yml")
    assert loaded().hats.event_loop.max_iterations == 2
    assert loaded("flag.yml").hats.event_loop.max_iterations == 3
    with pytest.raises(Fault, match=r"absent\.yml: cannot be read"):
        loaded("absent.yml")


def test_a_collection_replaces_the_hats_and_says_what_it_leaves_out(write):
    write(hats={"old": HAT}, max_iterations=7)
    write("set.yml", hats={"new": HAT}, event_loop={"required_events": ["a"], "max_iterations": 9})
    hats = loaded(collection="set.yml").hats
    assert list(hats.roles) == ["new"]
    assert (hats.event_loop.max_iterations, hats.event_loop.required_events) == (7, ("a",))
    assert list(hats.idle_keys) == ["event_loop.max_iterations"]


def test_a_hats_own_keys_replace_those_that_it_imports(write):
    write("hats/base.yml", **HAT, instructions="Build.")
    write(hats={"b": {"import": "hats/base.yml", "name": "B", "extra_instructions": ["Test."]}})
    hats = loaded().hats
    assert (hats.roles["b"].name, hats.roles["b"].instructions) == ("B", "Build.\nTest.")
    assert not hats.idle_keys


@pytest.mark.parametrize(
    ("keys", "worker"),
    [
        ({}, None),
        ({"backend": "gemini", "args": ["-x"]}, WorkerSettings("gemini", args=("-x",))),
        (
            {"backend": {"type": "kiro", "agent": "a"}},
            WorkerSettings("kiro", args=("--agent", "a")),
        ),
        ({"backend": {"command": "mine"}}, WorkerSettings("custom", "mine", prompt_mode="arg")),
        ({"backend_args": ["-x"]}, WorkerSettings("claude", args=("-g", "-x"))),
    ],
)
def test_each_form_of_a_backend_becomes_a_worker(write, keys, worker):
    write(cli={"backend": "claude", "args": ["-g"], "prompt_mode": "arg"}, hats={"b": HAT | keys})
    assert loaded().hats.roles["b"].worker == worker


def test_another_backend_does_not_get_the_files_command(write):
    write(cli={"backend": "custom", "command": "mine", "args": ["-a"]})
    assert loaded(overrides={"worker.args+": ["-b"]}).worker.args == ("-a", "-b")
    assert loaded(overrides={"worker.name": "codex"}).worker == WorkerSettings("codex")


def test_the_well_known_backends_are_those_that_can_be_started():
    assert set(KNOWN_WORKERS) == {*CLIS, "auto"}


def test_unknown_and_idle_keys_load_with_a_notice(write):
    write(event_loop={"max_iteration": 3}, RObot={"enabled": True})
    misspelt, idle = loaded().hats.idle_keys.values()
    assert "ralph.yml:3: event_loop.max_iteration: unknown key; did you mean" in misspelt
    assert idle.endswith("this does nothing: RObot.")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"project": {}}, "use core"),
        ({"event_loop": {"prompt": "a", "prompt_file": "b"}}, "not both"),
        ({"completion_promise": " "}, "not blank"),
        ({"cli": {"backend": "custom"}}, "needs a command"),
        ({"cli": {"backend": "cluade"}}, "unknown backend"),
        ({"hats": {"a": {"name": "A"}}}, "description: missing"),
        ({"hats": {"a": HAT | {"triggers": ["task.start"]}}}, "coordinator"),
        ({"hats": {"a": HAT, "b": HAT}}, "already triggers a"),
        ({"hats": {"a": HAT | {"concurrency": 0}}}, "at least 1"),
        ({"hats": {"a": HAT | {"concurrency": 2, "aggregate": {"timeout": 1}}}}, "aggregate"),
        ({"hats": {"a": {"import": "absent.yml"}}}, "there is no file"),
        ({"hooks": {"events": {"pre.lunch": [HOOK]}}}, "no such point"),
        ({"hooks": {"events": {"pre.loop.start": [HOOK, HOOK]}}}, "used twice"),
        ({"hooks": {"events": {"pre.loop.start": [HOOK | {"parallel": True}]}}}, "unknown key"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_line(write, values, complaint):
    write(**values)
    with pytest.raises(Fault, match=rf"ralph\.yml:\d+: .*{complaint}"):
        loaded()


@pytest.mark.parametrize(
    "values",
    [
        {"cli": {"backend": "custom", "command": "mine"}},
        {"cli": {"backend": "claude", "args": ["-x"]}},
        {"hats": {"a.b": HAT | {"backend": "acp:mine"}}},
        {"hats": {"a": HAT | {"scratchpad": "../notes.md"}}},
        {"hooks": {"events": {"pre.loop.start": [HOOK]}}},
        {"core": {"scratchpad": ".git/config"}},
        {"prompt_file": "../private.md"},
    ],
)
def test_what_reaches_outside_takes_trust_in_a_found_file_only(write, values):
    write(**values)
    require_trust(read_all_layers(["ralph.yml"], None), lambda _: True)
    with pytest.raises(Fault) as raised:
        require_trust(read_all_layers([], None), lambda _: True)
    assert raised.value.row is catalog.CONFIG_UNTRUSTED


def test_a_well_known_backend_takes_trust_only_without_a_sandbox(write):
    write(hats={"a": HAT | {"backend": "claude"}})
    require_trust(read_all_layers([], None), lambda _: True)
    with pytest.raises(Fault, match=r"hats\.roles\.a\.worker\.name"):
        require_trust(read_all_layers([], None), lambda _: False)


def test_a_url_is_fetched_only_when_it_is_typed(write, tmp_path, monkeypatch):
    write("served/set.yml", hats={"far": HAT})
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "project/served")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/set.yml"
        assert list(merge_layers(read_all_layers([], url)).hats.roles) == ["far"]
        write(hats={"a": {"import": url}})
        with pytest.raises(Fault, match="only by a path"):
            loaded()
