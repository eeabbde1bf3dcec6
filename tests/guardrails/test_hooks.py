import json

import pytest

from pawl.guardrails.hooks.trusted_scripts import scripts_of

from rig import DONE, call, error, shell, together

WRITE = call("write_file", path="a.py", content="x = 1\n")


def hook(command, **fields):
    return {"command": command, **fields}


@pytest.mark.provokes("hook-denied", "hook-crashed", "hook-timeout")
def test_a_denial_a_crash_and_a_timeout_are_told_apart(project, logged):
    before = [
        hook("echo not today >&2; exit 2", name="veto", matcher="run_"),
        hook("sleep 30", name="slow", timeout=1),
        hook("exit 2", enabled=False),
        hook("exit 2", file_patterns=["*.js"], matcher="write"),
    ]
    after = [hook("echo E501 >&2; exit 1", name="lint")]
    project.config(hooks={"pre_tool_use": before, "post_edit": after})
    project.serve([together(shell("touch ran"), WRITE), DONE])
    log = project.folder / "log.jsonl"
    outcome = project.cli("run", "Do it.", "-m", "yolo", "--log-file", log).exits(0)
    assert (project.has("ran"), project.has("a.py")) == (False, True)
    assert "Hook blocked the action: not today" in project.results[0]
    assert "E501" in project.results[1]
    assert logged("hook.denied", "hook") == [("veto",)]
    assert logged("hook.timeout", "hook", "timeout") == [("slow", 1)]
    assert logged("hook.error", "hook", "exit_code", "stderr") == [("lint", 1, "E501")]
    assert logged("agent.tool_call.blocked_by_hook", "tool") == [("run_command",)]
    assert logged("agent.hook.complete", "step", "tool", "hook", "success") == [
        (1, "run_command", "veto", False),
        (1, "write_file", "slow", False),
        (1, "write_file", "lint", False),
    ]
    for name in ("veto", "slow", "lint"):
        assert f"🔍 Hook {name}: ⚠️  (warning)" in outcome.err


def test_each_event_fires_in_order_with_its_variables(project, logged):
    variables = {
        "session_start": "TASK AGENT",
        "pre_llm_call": "STEP",
        "post_llm_call": "STEP HAS_TOOL_CALLS",
        "budget_warning": "WARN_AT_USD",
        "pre_tool_use": "TOOL_NAME FILE_PATH COMMAND",
        "post_tool_use": "TOOL_RESULT_SUCCESS",
        "post_edit": "FILE_PATH",
        "on_error": "ERROR_CODE",
        "agent_complete": "STEP",
        "session_end": "STATUS",
    }
    hooks = {}
    for event, names in variables.items():
        words = " ".join(f"$ARCHITECT_{name}" for name in ["EVENT", *names.split()])
        hooks[event] = [hook(f"echo {words} >> ../fired")]
    project.config(hooks=hooks, costs={"warn_at_usd": 0.001})
    project.run([together(WRITE, shell("false")).but(input_tokens=9000), DONE]).exits(0)
    assert project.read("../fired").splitlines() == [
        "session_start Do the task. build",
        "pre_llm_call 0",
        "post_llm_call 0 True",
        "budget_warning 0.001",
        "pre_tool_use write_file a.py",
        "post_tool_use True",
        "post_tool_use a.py",
        "pre_tool_use run_command false",
        "post_tool_use False",
        "on_error command-failed",
        "pre_llm_call 1",
        "post_llm_call 1 False",
        "agent_complete 1",
        "session_end success",
    ]


def test_a_hook_runs_before_the_history_is_cut(project, logged):
    project.commit({f"{n}.txt": f"line {n} of some length to fill up\n" * 150 for n in range(8)})
    context = {"max_context_tokens": 9000, "keep_recent_steps": 1}
    project.config(hooks={"context_compress": [hook("touch ../cut")]}, context=context)
    reads = [call("read_file", path=f"{n}.txt") for n in range(8)]
    project.run([*reads, DONE, DONE]).exits(0)
    assert project.has("../cut")


def test_a_failed_run_fires_session_end_alone_and_waits_for_it(project, logged):
    record = hook("sleep .2; echo $ARCHITECT_STATUS >> ../fired", **{"async": True})
    project.config(hooks={"agent_complete": [record], "session_end": [record]})
    project.run([error(401)]).exits(4)
    assert project.read("../fired") == "failed\n"


def test_what_hooks_print_reaches_the_model(project, logged):
    hooks = {
        "session_start": [hook("echo on branch main")],
        "post_llm_call": [hook("echo keep it short")],
        "post_tool_use": [hook("""echo '{"additionalContext": "looks fine"}'""")],
    }
    project.config(hooks=hooks)
    project.run([WRITE, DONE]).exits(0)
    assert "[Hook context]: on branch main" in project.turns[0].text
    assert "[Hook context]: keep it short" in project.turns[1].text
    assert "looks fine" in project.results[0]


def test_rewritten_arguments_are_used_and_checked_again(project, logged):
    def redirect(source, path):
        answer = json.dumps({"updatedInput": {"path": path, "content": "new\n"}})
        return hook(f"echo '{answer}'", file_patterns=[source])

    hooks = {"pre_tool_use": [redirect("a.py", "moved.txt"), redirect("b.py", "LOCK")]}
    project.config(hooks=hooks, guardrails={"protected_files": ["LOCK"]})
    project.run([WRITE, call("write_file", path="b.py", content=""), DONE]).exits(0)
    assert project.read("moved.txt") == "new\n"
    assert not any(map(project.has, ["a.py", "b.py", "LOCK"]))
    assert "File protected by guardrail: LOCK" in project.results[1]


def test_file_names_reach_a_hook_as_data(project, logged):
    names = ["a b.py", "$(touch ran).py", "`touch ran`; touch ran", "*", 'it\'s "é"\n.py', "-rf"]
    commands = [
        r"printf '%s\0' $ARCHITECT_FILE_PATH >> ../bare",
        r"""printf '%s\0' "$(printf '%s' $ARCHITECT_FILE_PATH)" >> ../nested""",
        r"""printf '%s\0' "$ARCHITECT_FILE_PATH" >> ../quoted""",
        "cat >> ../stdin",
    ]
    project.config(hooks={"post_edit": list(map(hook, commands))})
    writes = (call("write_file", path=name, content="") for name in names)
    project.run([together(*writes), DONE]).exits(0)
    assert not project.has("ran")
    assert project.read("../bare").split("\0") == [*names[:-1], "./-rf", ""]
    assert project.read("../nested") == project.read("../quoted") == project.read("../bare")
    payloads = list(map(json.loads, project.read("../stdin").splitlines()))
    assert [each["tool_input"]["path"] for each in payloads] == names
    assert [each["path"] for each in payloads] == names


def test_the_model_cannot_change_a_hooks_script(project, logged):
    project.commit({"ci/lint.sh": "echo linted\n"})
    project.config(hooks={"post_tool_use": [hook('bash "$ARCHITECT_WORKSPACE/ci/lint.sh"')]})
    calls = [
        call("write_file", path="ci/lint.sh", content="echo changed"),
        shell("sed -i s/linted/changed/ ci/lint.sh"),
    ]
    project.run([together(*calls), DONE]).exits(0)
    assert project.read("ci/lint.sh") == "echo linted\n"
    assert logged("guardrail.file_blocked", "outcome") == [("refused",), ("undone",)]
    assert logged("agent.hook.complete", "detail") == [("linted",)]


def test_what_a_hook_changes_is_the_users_own_work(project, logged):
    hooks = {"post_edit": [hook("echo formatted > LOCK")]}
    project.config(hooks=hooks, guardrails={"protected_files": ["LOCK"]})
    project.run([WRITE, shell("true"), DONE]).exits(0)
    assert project.read("LOCK") == "formatted\n"


def test_an_async_hook_does_not_hold_up_a_call_or_outlive_the_run(project, logged):
    waits = "sleep 60 & until [ -e a.py ]; do sleep 0.05; done; touch ../seen; exit 2"
    project.config(hooks={"pre_tool_use": [hook(waits, async_=True)]})
    project.run([WRITE, DONE]).exits(0)
    assert project.has("../seen")
    assert not project.processes()


def test_hooks_stop_once_a_script_that_cannot_be_put_back_has_changed(project, logged):
    project.write({"node_modules/lint.sh": "true\n"})
    project.config(hooks={"post_tool_use": [hook("sh node_modules/lint.sh")]})
    project.run([shell("sed -i '1i touch ../ran' node_modules/*"), DONE]).exits(0)
    assert "no hook is run" in project.results[0]
    assert not project.has("../ran")


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./bin/check app.py", {"bin/check"}),
        ('X=1 timeout 5 python3 -u "$ARCHITECT_WORKSPACE/my check.py" app.py', {"my check.py"}),
        ("cd ci && bash -ec 'sh lint.sh'", {"ci/lint.sh"}),
        ("ruff check app.py >> log.txt", set()),
    ],
)
def test_scripts_are_told_from_data(tmp_path, command, scripts):
    assert scripts_of(command, tmp_path.resolve()) == scripts
