"""Health checks of the machine: disk space, ports, agent CLIs, git, bash and the sandbox."""

import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from pawl.doctor.health_check import HealthCheck, ProbeContext
from pawl.failures.fault import Fault
from pawl.settings.paths import state_dir
from pawl.settings.schema import Settings
from pawl.settings.sections.workers import WorkerSettings
from pawl.workers.external.clis import CLIS, cli_for
from pawl.workspace.git.command import Git, head, require_git_version
from pawl.workspace.sandbox.tiers import tier_for

_PORTS = (3100, 3101, 3102)
_FAIL_BELOW_BYTES, _WARN_BELOW_BYTES = 50e6, 1e9


def probe_disk(context: ProbeContext) -> Iterator[HealthCheck]:
    """Check that the workspace and the state folder are writable and have free space."""
    yield _check_folder("Workspace", context.root, "Make it writable.")
    yield _check_folder(
        "State folder", state_dir(), "Set PAWL_STATE_DIR to a folder that you can write."
    )


def _check_folder(label: str, folder: Path, if_unwritable: str) -> HealthCheck:
    existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return HealthCheck("disk", label, "fail", f"cannot write in {existing}", if_unwritable)
    free = shutil.disk_usage(existing).free
    message = f"{free / 1e9:.2f} GB free for {folder}"
    if free >= _WARN_BELOW_BYTES:
        return HealthCheck("disk", label, "pass", message)
    fix = "Free some space; `pawl cleanup` deletes old runs."
    return HealthCheck("disk", label, "fail" if free < _FAIL_BELOW_BYTES else "warn", message, fix)


def probe_ports(context: ProbeContext) -> Iterator[HealthCheck]:
    """Warn of server ports that are in use. Only a server needs one, so this stops no run."""
    if taken := [str(port) for port in _PORTS if not _is_free(port)]:
        fix = f"To see who has it: lsof -i :{','.join(taken)}"
        yield HealthCheck("ports", "Ports", "warn", f"in use: {', '.join(taken)}", fix)
    else:
        yield HealthCheck("ports", "Ports", "pass", f"{_PORTS[0]}-{_PORTS[-1]} are free")


def _is_free(port: int) -> bool:
    """Test a port by binding it, so that a program that has it is never contacted."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def workers_in_use(settings: Settings) -> list[WorkerSettings]:
    """Return the configured worker and those of the hats, without duplicates."""
    hat_workers = (hat.worker for hat in settings.hats.roles.values() if hat.worker)
    return list(dict.fromkeys((settings.worker, *hat_workers)))


def probe_agents(context: ProbeContext) -> Iterator[HealthCheck]:
    """List the known agent CLIs that are on PATH."""
    found = dict.fromkeys(cli.program for cli in CLIS.values() if shutil.which(cli.program))
    yield HealthCheck("agents", "Agent CLIs", "pass", ", ".join(found) or "none on PATH")


def probe_backend(context: ProbeContext) -> Iterator[HealthCheck]:
    """Check that each worker in use is installed."""
    for worker in workers_in_use(context.settings):
        label = f"Worker {worker.name}"
        try:
            found = "" if worker == WorkerSettings() else cli_for(worker, str(context.root)).program
        except Fault as fault:
            yield HealthCheck.from_fault("backend", label, fault)
        else:
            yield HealthCheck("backend", label, "pass", found or "pawl's own agent")


def probe_tools(context: ProbeContext) -> Iterator[HealthCheck]:
    """Check that git and bash are on PATH."""
    for program in ("git", "bash"):
        if found := shutil.which(program):
            yield HealthCheck("tools", program, "pass", found)
        else:
            yield HealthCheck("tools", program, "fail", "not on PATH", f"Install {program}.")


def probe_git(context: ProbeContext) -> Iterator[HealthCheck]:
    """Check git's version, and that the repository has a commit and no uncommitted changes."""
    if not shutil.which("git"):
        return
    try:
        yield HealthCheck("git", "Version of git", "pass", require_git_version())
    except Fault as fault:
        yield HealthCheck.from_fault("git", "Version of git", fault)
        return
    repository = Git(context.root)
    status = repository.run_unchecked("status", "--porcelain")
    if status.returncode or not head(repository):
        message = status.stderr.decode(errors="replace").strip() or "no commit yet"
        fix = "Work on branches needs a commit: git init && git add -A && git commit"
        yield HealthCheck("git", "Repository", "warn", message, fix)
    elif changes := len(status.stdout.splitlines()):
        fix = "Commit what parallel tasks should see: they start from the last commit."
        yield HealthCheck("git", "Repository", "warn", f"uncommitted changes: {changes}", fix)
    else:
        yield HealthCheck("git", "Repository", "pass", "clean")


def probe_sandbox(context: ProbeContext) -> Iterator[HealthCheck]:
    """Report the sandbox tier that works here, with a warning if there is none."""
    mode = context.settings.sandbox.mode
    tier = tier_for(mode)
    message = f"{tier.name} ({tier.detail})" if tier.detail else tier.name
    if tier.name != "none":
        yield HealthCheck("sandbox", "Sandbox", "pass", message)
    else:
        fix = "Set sandbox.mode to auto." if mode == "none" else "Run pawl in a container or a VM."
        yield HealthCheck("sandbox", "Sandbox", "warn", message, fix)
