"""Faults that a run gets over unaided, and faults that cannot happen."""

import signal

import pytest

from rig import BROKEN, CHECK, DONE, FIX, Turn, call, shell, wait_for


def passes(project, script):
    project.commit(BROKEN)
    project.env["PAWL_TRUST"] = "1"
    project.run(script, "--check", CHECK).exits(0)
    assert project.cli("diagnose", "--json").json["failure"] is None


@pytest.mark.provokes("reply-truncated", "tool-call-invalid", "loop-detected", "gate-failed")
@pytest.mark.recovers("reply-truncated", "tool-call-invalid", "loop-detected", "gate-failed")
def test_the_models_own_faults_are_fed_back(project):
    circle = [call("read_file", path="calc.py")] * 4
    garbled = Turn(calls=(("grep", "{oops"),))
    passes(project, [FIX.but(truncated=True), garbled, *circle, DONE, FIX, DONE])


@pytest.mark.provokes("file-protected", "hook-crashed")
@pytest.mark.recovers("file-protected", "hook-crashed")
def test_a_refused_edit_and_a_crashing_hook_do_not_stop_the_work(project):
    hooks = {"post_tool_use": [{"name": "lint", "command": "no-such-linter"}]}
    project.config(hooks=hooks, guardrails={"protected_files": ["*.lock"]})
    passes(project, [call("write_file", path="a.lock", content="x"), FIX, DONE])


@pytest.mark.provokes("hook-denied")
@pytest.mark.recovers("hook-denied")
def test_a_denial_is_fed_back_and_the_work_done_another_way(project):
    denial = {"matcher": "write_file", "command": "echo edit it instead >&2; exit 2"}
    project.config(hooks={"pre_tool_use": [denial]})
    passes(project, [call("write_file", path="calc.py", content="x"), FIX, DONE])
    assert "edit it instead" in project.results[0]


@pytest.mark.provokes("gate-timeout")
@pytest.mark.recovers("gate-timeout")
def test_a_hang_is_fed_back_and_mended(project):
    gate = {"name": "hangs", "command": "grep -qF 'a + b' calc.py || sleep 60", "timeout": 2}
    project.config(guardrails={"quality_gates": [gate]})
    passes(project, [DONE, FIX, DONE])


@pytest.mark.rules_out("stash-conflict")
def test_a_rollback_never_meets_the_stash_or_later_edits(project):
    project.commit(BROKEN)
    project.write({"README.md": "Stashed.\n"})
    project.git("stash", "-q")
    stash = project.git("stash", "list")
    project.run([FIX, DONE]).exits(0)
    project.write({"README.md": "Edited since.\n"})
    project.cli("rollback").exits(0)
    assert project.read("calc.py") == BROKEN["calc.py"]
    assert (project.read("README.md"), project.git("stash", "list")) == ("Edited since.\n", stash)


@pytest.mark.rules_out("variable-unresolved")
def test_an_undefined_variable_never_reaches_the_model(project):
    project.write({"p.yaml": "name: p\nsteps:\n- {name: a, prompt: 'Build {{target}}'}\n"})
    project.serve([DONE])
    assert "target" in project.cli("pipeline", "p.yaml").exits(3).err
    assert not project.turns


@pytest.mark.rules_out("json-mixed")
def test_stdout_is_one_object_with_logs_on_and_after_ctrl_c(project):
    project.serve([shell("echo noise; touch waiting; sleep 60")])
    process = project.start_run("-vvv")
    wait_for(lambda: project.has("waiting"))
    process.send_signal(signal.SIGINT)
    project.finish(process).fails(130, "interrupted")
