import fcntl
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from rig.project import wait_for

STRANDING = """
import sys
from pawl.workspace.process import supervisor
from pawl.workspace.process.shell import SupervisorProcess
link = SupervisorProcess(supervisor.__file__)
print(link._process.pid, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _three_worktrees(project):
    for name in ("idle", "unsaved", "live"):
        project.git("worktree", "add", "-qb", f"architect/{name}", f".architect-parallel-{name}")
    project.write({".architect-parallel-unsaved/work.txt": "Not committed.\n"})
    hold(project, project.root / ".architect-parallel-live")


def hold(project, folder):
    fd = os.open(folder, os.O_RDONLY)
    project.callback(os.close, fd)
    fcntl.flock(fd, fcntl.LOCK_EX)


def left(project):
    return {path.name.rpartition("-")[2] for path in project.root.glob(".architect-parallel-*")}


def test_only_an_idle_worktree_with_nothing_unsaved_is_removed_and_only_when_asked(project):
    assert "it has unsaved work" in project.cli("doctor", "--offline").exits(0).out
    assert left(project) == {"idle", "unsaved", "live"}
    keyboard, terminal = pty.openpty()
    project.callback(os.close, keyboard)
    project.callback(os.close, terminal)
    os.write(keyboard, b"y\n")
    project.cli("doctor", "--offline", stdin=terminal).exits(0)
    assert left(project) == {"unsaved", "live"}
    assert "architect/idle" in project.git("branch")


def test_nothing_is_removed_while_a_run_works_here(project):
    hold(project, project.root)
    assert "a run is working here" in project.cli("doctor", "--offline", "--fix").exits(0).out
    assert left(project) == {"idle", "unsaved", "live"}


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_frozen_supervisor_is_ended_once_its_parent_has_gone(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STRANDING], cwd=project.root, **pipes) as parent:
        pid = int(parent.stdout.readline())
        handle = os.pidfd_open(pid)
        project.callback(end, handle)
        os.kill(pid, signal.SIGSTOP)
        assert "process" not in project.cli("doctor", "--offline", "--fix").err
    assert f"Ended process {pid}." in project.cli("doctor", "--offline", "--fix").err
    wait_for(lambda: not os.path.exists(f"/proc/{pid}/cwd"))


def end(handle):
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    os.close(handle)
