import subprocess
import sys

import pytest

from pawl.compat.settings import gather_layers, load
from pawl.failures.fault import Fault
from pawl.settings.load import override_settings, user_file
from pawl.settings.sections.safety import Gate


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def test_each_source_wins_over_the_one_before(here, monkeypatch):
    assert load().llm.model is None
    write(user_file(), "llm: {model: user}")
    assert load().llm.model == "user"
    write(here / ".architect.yaml", "llm: {model: project}")
    assert load().llm.model == "project"
    monkeypatch.setenv("ARCHITECT_MODEL", "architect")
    monkeypatch.setenv("PAWL_MODEL", "")
    assert load().llm.model == "architect"
    monkeypatch.setenv("PAWL_MODEL", "pawl")
    assert load(None, {"llm.model": None}).llm.model == "pawl"
    assert load(None, {"llm.model": "flag"}).llm.model == "flag"
    layers = gather_layers(None, {"llm.model": "flag"})
    origins = [layer.origin for layer in layers if layer.get("llm.model")]
    assert origins == ["user-file", "found-file", "variable", "variable", "flag"]


def test_maps_merge_and_lists_replace(here):
    write(user_file(), "agents: {a: {max_steps: 3, allowed_tools: [grep]}}")
    write(here / "pawl.yaml", "agents: {a: {allowed_tools: [read_file]}}")
    agent = load().agents["a"]
    assert (agent.max_steps, agent.allowed_tools) == (3, ("read_file",))


def test_empty_sections_change_nothing_and_null_unsets(here):
    write(user_file(), "commands: {safe_commands: [ls]}\nllm: {model: m}\ncosts: {budget_usd: 1}")
    write(here / "pawl.yaml", "llm:\ncommands:\n  safe_commands:\ncosts: {budget_usd: null}")
    settings = load()
    assert (settings.llm.model, settings.commands.safe_commands) == ("m", ("ls",))
    assert settings.costs.budget_usd is None


def test_paths_count_from_the_workspace_only_in_a_file_found_there(here):
    write(here / "sub/pawl.yaml", "logging: {file: log}\nllm: {ca_bundle: ~/ca.pem}")
    found = load(None, {"workspace.root": "sub"})
    assert found.workspace.root == str(here / "sub")
    assert found.logging.file == str(here / "sub/log")
    assert found.llm.ca_bundle == str(here.parent / "home/ca.pem")
    given = load("sub/pawl.yaml")
    assert (given.workspace.root, given.logging.file) == (str(here), str(here / "log"))


def test_a_second_file_is_not_passed_over_in_silence(here, capsys):
    write(here / "pawl.yaml", "llm: {model: first}")
    (here / "pawl.yml").symlink_to("pawl.yaml")
    write(here / ".architect.yaml", "llm: {model: second}")
    assert load().llm.model == "first"
    [notice] = capsys.readouterr().err.splitlines()
    assert "not .architect.yaml" in notice


def test_a_broken_link_is_an_error_and_not_a_missing_file(here):
    (here / "pawl.yaml").symlink_to("gone.yaml")
    with pytest.raises(Fault, match=r"pawl\.yaml: cannot be read"):
        load()


def test_architect_gets_its_own_defaults_under_explicit_values(here):
    gates = "[{name: a, command: b}, {name: c, command: d, timeout: 5}]"
    write(here / "pawl.yaml", f"agents: {{mine: }}\nguardrails: {{quality_gates: {gates}}}")
    settings = load(None, {"llm.retries": 0}, program="architect")
    assert (settings.llm.timeout, settings.llm.retries) == (60, 0)
    assert [settings.agents[name].max_steps for name in ("build", "mine")] == [50, 20]
    assert [gate.timeout for gate in settings.guardrails.quality_gates] == [60, 5]
    assert [gate.timeout for gate in load().guardrails.quality_gates] == [1800, 5]


def test_a_bad_variable_flag_or_workspace_is_named(here, monkeypatch):
    with pytest.raises(Fault, match=r"the command line: run\.timeout: expected a number"):
        load(None, {"run.timeout": -1})
    write(here / "pawl.yaml", "\nworkspace:\n  root: nowhere")
    with pytest.raises(Fault, match=r"pawl\.yaml:3: workspace\.root: there is no folder"):
        load()
    monkeypatch.setenv("PAWL_LOG_LEVEL", "warning")
    with pytest.raises(Fault, match=r"PAWL_LOG_LEVEL: .*did you mean warn\?"):
        load()


def test_amend_keeps_the_rest_and_checks_what_is_new(here):
    before = load(None, {"llm.model": "m"})
    assert override_settings(before, {}) == before
    gate = Gate("tests", "pytest")
    after = override_settings(
        before, {"guardrails.quality_gates": [gate], "logging.file": here / "log"}
    )
    assert (after.llm.model, after.guardrails.quality_gates) == ("m", (gate,))
    with pytest.raises(Fault, match="did you mean model"):
        override_settings(before, {"llm.modle": "x"})


def test_without_a_file_yaml_is_not_imported(here):
    code = "import sys, pawl.compat.settings as s; s.load(); sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
