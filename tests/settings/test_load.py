import subprocess
import sys

import pytest

from pawl.compat.settings import gather_layers, read_settings
from pawl.failures.fault import Fault
from pawl.settings.load import override_settings, user_file
from pawl.settings.sections.safety import Gate


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def test_each_source_wins_over_the_one_before(here, monkeypatch):
    assert read_settings().llm.model is None
    write(user_file(), "llm: {model: user}")
    assert read_settings().llm.model == "user"
    write(here / ".architect.yaml", "llm: {model: project}")
    assert read_settings().llm.model == "project"
    monkeypatch.setenv("ARCHITECT_MODEL", "architect")
    monkeypatch.setenv("PAWL_MODEL", "")
    assert read_settings().llm.model == "architect"
    monkeypatch.setenv("PAWL_MODEL", "pawl")
    assert read_settings(None, {"llm.model": None}).llm.model == "pawl"
    assert read_settings(None, {"llm.model": "flag"}).llm.model == "flag"
    layers = gather_layers(None, {"llm.model": "flag"})
    origins = [layer.origin for layer in layers if layer.get("llm.model")]
    assert origins == ["user-file", "found-file", "variable", "variable", "flag"]


def test_maps_merge_and_lists_replace(here):
    write(user_file(), "agents: {a: {max_steps: 3, allowed_tools: [grep]}}")
    write(here / "pawl.yaml", "agents: {a: {allowed_tools: [read_file]}}")
    agent = read_settings().agents["a"]
    assert (agent.max_steps, agent.allowed_tools) == (3, ("read_file",))


def test_empty_sections_change_nothing_and_null_unsets(here):
    write(user_file(), "commands: {safe_commands: [ls]}\nllm: {model: m}\ncosts: {budget_usd: 1}")
    write(here / "pawl.yaml", "llm:\ncommands:\n  safe_commands:\ncosts: {budget_usd: null}")
    settings = read_settings()
    assert (settings.llm.model, settings.commands.safe_commands) == ("m", ("ls",))
    assert settings.costs.budget_usd is None


def test_paths_count_from_the_workspace_only_in_a_file_found_there(here):
    write(here / "sub/pawl.yaml", "logging: {file: log}\nllm: {ca_bundle: ~/ca.pem}")
    found = read_settings(None, {"workspace.root": "sub"})
    assert found.workspace.root == str(here / "sub")
    assert found.logging.file == str(here / "sub/log")
    assert found.llm.ca_bundle == str(here.parent / "home/ca.pem")
    given = read_settings("sub/pawl.yaml")
    assert (given.workspace.root, given.logging.file) == (str(here), str(here / "log"))


def test_a_second_file_is_not_passed_over_in_silence(here, capsys):
    write(here / "pawl.yaml", "llm: {model: first}")
    (here / "pawl.yml").symlink_to("pawl.yaml")
    write(here / ".architect.yaml", "llm: {model: second}")
    assert read_settings().llm.model == "first"
    [notice] = capsys.readouterr().err.splitlines()
    assert "not .architect.yaml" in notice


def test_a_broken_link_is_an_error_and_not_a_missing_file(here):
    (here / "pawl.yaml").symlink_to("gone.yaml")
    with pytest.raises(Fault, match=r"pawl\.yaml: cannot be read"):
        read_settings()


def test_architect_gets_its_own_defaults_under_explicit_values(here):
    gates = "[{name: a, command: b}, {name: c, command: d, timeout: 5}]"
    write(here / "pawl.yaml", f"agents: {{mine: }}\nguardrails: {{quality_gates: {gates}}}")
    settings = read_settings(None, {"llm.retries": 0}, program="architect")
    assert (settings.llm.timeout, settings.llm.retries) == (60, 0)
    assert [settings.agents[name].max_steps for name in ("build", "mine")] == [50, 20]
    assert [gate.timeout for gate in settings.guardrails.quality_gates] == [60, 5]
    assert [gate.timeout for gate in read_settings().guardrails.quality_gates] == [1800, 5]


def test_a_bad_variable_flag_or_workspace_is_named(here, monkeypatch):
    with pytest.raises(Fault, match=r"the command line: run\.timeout: expected a number"):
        read_settings(None, {"run.timeout": -1})
    write(here / "pawl.yaml", "\nworkspace:\n  root: nowhere")
    with pytest.raises(Fault, match=r"pawl\.yaml:3: workspace\.root: there is no folder"):
        read_settings()
    monkeypatch.setenv("PAWL_LOG_LEVEL", "warning")
    with pytest.raises(Fault, match=r"PAWL_LOG_LEVEL: .*did you mean warn\?"):
        read_settings()


def test_amend_keeps_the_rest_and_checks_what_is_new(here):
    before = read_settings(None, {"llm.model": "m"})
    assert override_settings(before, {}) == before
    gate = Gate("tests", "pytest")
    after = override_settings(
        before, {"guardrails.quality_gates": [gate], "logging.file": here / "log"}
    )
    assert (after.llm.model, after.guardrails.quality_gates) == ("m", (gate,))
    with pytest.raises(Fault, match="did you mean model"):
        override_settings(before, {"llm.modle": "x"})


def test_without_a_file_yaml_is_not_imported(here):
    code = (
        "import sys, pawl.compat.settings as s; s.read_settings(); sys.exit('yaml' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
