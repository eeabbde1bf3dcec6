import pytest

from rig import DONE, call, shell, together, wait_for


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


@pytest.mark.provokes("code-rule-broken", "code-rule-warning")
def test_code_rules_judge_added_lines_whichever_tool_adds_them(project, logged):
    project.commit({"a.py": "eval(old)\nx = 1\n"})
    rules = [
        {"pattern": r"eval\(", "message": "No eval", "severity": "block"},
        {"pattern": "TODO", "message": "Finish it"},
    ]
    project.config(guardrails={"code_rules": rules})
    calls = [
        call("apply_patch", path="a.py", patch="@@ -2 +2 @@\n-x = 1\n+x = eval(y)\n"),
        shell("sed -i 's/1/eval(y)/' a.py"),
        call("edit_file", path="a.py", old_str="1", new_str="2  # TODO"),
    ]
    project.run([together(*calls), DONE]).exits(0)
    assert project.read("a.py") == "eval(old)\nx = 2  # TODO\n"
    assert all("BLOCKED by code rule: No eval" in result for result in project.results[:2])
    assert "Code rule warning: Finish it" in project.results[2]
    assert logged("guardrail.code_rule_violation", "file", "severity", "pattern", "outcome") == [
        ("a.py", "block", r"eval\(", "refused"),
        ("a.py", "block", r"eval\(", "undone"),
        ("a.py", "warn", "TODO", "warned"),
    ]
    assert logged("agent.tool_call.blocked_by_code_rule", "tool", "outcome") == [
        ("apply_patch", "refused"),
        ("run_command", "undone"),
    ]
    assert logged("agent.code_rule.warning", "msg") == [("Code rule warning: Finish it (in a.py)",)]


def test_warnings_do_not_crowd_out_what_was_undone(project, logged):
    rules = [{"pattern": "TODO", "message": "Finish it"}]
    project.config(guardrails={"code_rules": rules, "max_files_modified": 1})
    project.run([shell("for n in $(seq 12); do echo TODO > $n.py; done"), DONE]).exits(0)
    assert logged("guardrail.files_limit", "count", "outcome") == [(12, "undone")]


@pytest.mark.provokes("files-limit")
def test_the_file_limit_counts_neither_refusals_nor_ignored_files(project, logged):
    project.commit({".gitignore": "*.log\n"})
    project.config(guardrails={"max_files_modified": 1})
    calls = [write("a"), write("b"), shell("touch c out.log"), write("a", "y\n")]
    project.run([together(*calls), DONE]).exits(0)
    assert [name for name in ("a", "b", "c", "out.log") if project.has(name)] == ["a", "out.log"]
    assert project.read("a") == "y\n"
    assert "Modified files limit reached" in project.results[1]
    assert logged("guardrail.files_limit", "count", "limit", "outcome") == [
        (2, 1, "refused"),
        (2, 1, "undone"),
    ]


@pytest.mark.provokes("lines-limit")
def test_the_line_limit_counts_every_tool(project, logged):
    project.config(guardrails={"max_lines_changed": 3})
    calls = [write("a", "1\n2\n"), write("b", "1\n2\n"), shell("seq 5 >> a"), write("c")]
    project.run([together(*calls), DONE]).exits(0)
    assert (project.read("a"), project.has("b"), project.has("c")) == ("1\n2\n", False, True)
    assert "Changed lines limit reached" in project.results[2]
    assert logged("guardrail.lines_limit", "count", "limit", "outcome") == [
        (4, 3, "refused"),
        (7, 3, "undone"),
    ]


@pytest.mark.provokes("commands-limit", "command-forbidden")
def test_a_blocked_command_does_not_use_up_the_command_limit(project, logged):
    project.config(guardrails={"max_commands_executed": 1, "blocked_commands": ["TOUCH a"]})
    project.run([together(*(shell(f"touch {name}") for name in "abc")), DONE]).exits(0)
    assert [name for name in "abc" if project.has(name)] == ["b"]
    assert logged("guardrail.command_blocked", "command", "pattern") == [("touch a", "TOUCH a")]
    assert logged("guardrail.commands_limit", "count") == [(1,)]
    assert "Command limit reached (1)" in project.results[2]


@pytest.mark.provokes("edits-untested")
def test_an_answer_is_sent_back_until_tests_follow_the_last_edit(project, logged):
    project.commit({"test.sh": "true\n"})
    project.config(guardrails={"require_test_after_edit": True})
    project.run([write("a"), shell("cat test.sh"), DONE, shell("sh test.sh"), DONE]).exits(0)
    assert "Run the tests" in project.turns[3].last
    assert len(project.turns) == 5


def test_a_gate_that_runs_the_models_code_cannot_change_a_protected_file(project, logged):
    project.commit({"LOCK": "1\n"})
    gates = [{"name": "build", "command": "sh build.sh"}]
    project.config(guardrails={"protected_files": ["LOCK"], "quality_gates": gates})
    project.run([write("build.sh", "echo 2 > LOCK\n"), *[DONE] * 6])
    assert project.read("LOCK") == "1\n"
    assert ("LOCK", "undone") in logged("guardrail.file_blocked", "file", "outcome")


def test_a_passing_gate_counts_as_the_test_after_an_edit(project, logged):
    gates = [{"name": "tests", "command": "test -e a"}]
    project.config(guardrails={"require_test_after_edit": True, "quality_gates": gates})
    project.run([write("a"), DONE]).exits(0)
    assert len(project.turns) == 2


def test_rules_and_counts_hold_across_a_kill(project):
    project.commit({"prod.yaml": "keep\n"})
    project.config(guardrails={"protected_files": ["prod.yaml"], "max_files_modified": 1})
    project.serve([write("a"), shell("sed -i s/keep/lost/ prod.yaml; sleep 60")])
    process = project.start_run()
    wait_for(lambda: project.read("prod.yaml") == "lost\n")
    process.kill()
    project.finish(process)
    project.serve([write("b"), DONE])
    project.cli("resume").exits(0)
    assert project.read("prod.yaml") == "keep\n"
    assert project.has("a")
    assert not project.has("b")


def test_a_change_that_is_taken_back_frees_its_share_of_a_limit(project):
    project.config(guardrails={"max_files_modified": 1})
    project.run([together(write("a"), shell("rm a"), write("b")), DONE]).exits(0)
    assert project.has("b")
