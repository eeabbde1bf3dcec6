"""Enforce one sandbox policy with one tier, for as long as a shell lives."""

import marshal
import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.workspace.process import supervisor
from pawl.workspace.process.shell import SupervisorProcess
from pawl.workspace.sandbox import denials
from pawl.workspace.sandbox.access import (
    HIDE,
    READ,
    WRITE,
    Paths,
    access_to,
    find_boundaries,
    find_sockets,
    is_within,
)
from pawl.workspace.sandbox.allowed_hosts import NetworkPolicy
from pawl.workspace.sandbox.policy import SandboxPolicy
from pawl.workspace.sandbox.protected_files import FileRestorer
from pawl.workspace.sandbox.proxy_ports import PRIVATE_PORT, ProxyPorts
from pawl.workspace.sandbox.tiers import SANDBOX_EXEC, clear_probe_cache

_MAX_LISTENERS = 250


class Confinement(ExitStack):
    """pawl's side of a shell's sandbox: its proxy, its protected files and its mounts."""

    def __init__(self, tier: str, policy: SandboxPolicy, env: Mapping[str, str]) -> None:
        super().__init__()
        self._tier, self._policy = tier, policy
        self._paths = _for_landlock(policy) if tier == "landlock" else policy.paths
        self._ports: list[int] | None = None
        self._proxy_ports = self.enter_context(ProxyPorts(policy.network or NetworkPolicy(())))
        self.env: dict[str, str] = {}
        """The environment variables that commands need in order to work in the sandbox."""
        self.wrapper: list[str] = []
        """The arguments to put before each command."""
        if network := policy.network:
            port = PRIVATE_PORT if tier == "namespaces" else self._proxy_ports.open_on_host()
            self._ports = [port, *network.local_ports]
            self.env |= self._proxy_ports.proxy_variables(port, env)
        if tier == "landlock":
            self._add_temporary_folder()
        elif tier == "sandbox-exec":
            from pawl.workspace.sandbox.seatbelt import build_profile

            self.wrapper = [SANDBOX_EXEC, "-p", build_profile(self._paths, self._ports)]
        mounted = find_boundaries(self._paths) if tier == "namespaces" else {}
        self._restored_paths = [
            path for path in policy.protected if not _is_read_only(path, mounted)
        ]
        self._restorer = FileRestorer(self._restored_paths)
        self._mounted = {path: _inode(path) for path in mounted}

    def apply(self, process: SupervisorProcess) -> None:
        """Have a new supervisor confine itself."""
        if self.wrapper:
            return
        process.socket.sendall(
            marshal.dumps((self._tier, self._paths, self._ports, self._restored_paths))
        )
        answer, listeners, _, _ = socket.recv_fds(process.socket, 4096, _MAX_LISTENERS)
        if answer != supervisor.READY:
            clear_probe_cache()
            raise _unavailable(os.fsdecode(answer) or "its supervisor died")
        for listener in listeners:
            os.set_inheritable(listener, False)
            self._proxy_ports.serve(socket.socket(fileno=listener))

    def has_lost_a_mount(self) -> bool:
        """Return whether a mounted file was replaced since the last call, which detaches its mount.

        That happens from outside the sandbox, for instance by `git config`.
        """
        before, self._mounted = self._mounted, {path: _inode(path) for path in self._mounted}
        return any(now and now != before[path] for path, now in self._mounted.items())

    def check_after_command(self, output: str, cwd: Path, *, failed: bool) -> list[Fault]:
        """Undo a command's changes to protected files, and return faults for those and denials."""
        refused, undone = self._proxy_ports.take_refusals(), self._restorer.restore()
        faults = [denials.undone_changes_fault(undone)] if undone else []
        if failed:
            faults += map(denials.refused_host_fault, refused[:3])
            faults += filter(None, [denials.find_denial(output, cwd, self._policy)])
        return faults

    def _add_temporary_folder(self) -> None:
        """Give commands a temporary folder of their own.

        Landlock allows no new file directly in a folder that holds an exception, as /tmp may.
        """
        import tempfile

        folder = self.enter_context(
            tempfile.TemporaryDirectory(prefix="pawl-", ignore_cleanup_errors=True)
        )
        self._paths[os.path.realpath(folder)] = WRITE
        self.env["TMPDIR"] = folder


def _for_landlock(policy: SandboxPolicy) -> Paths:
    """Return the policy's paths in a form that Landlock can enforce.

    Landlock can make no exception inside the workspace, so protected files are restored instead.
    """
    exempt = {
        *policy.protected,
        *find_sockets(policy.paths, HIDE),
    }  # Sockets are barred by other means.
    paths = find_boundaries(
        {path: given for path, given in policy.paths.items() if path not in exempt}
    )
    inside = [path for path in paths if is_within(path, policy.root) and paths[path] != WRITE]
    if inside and access_to(policy.root, paths) == WRITE:
        raise _unavailable(f"Landlock cannot protect {inside[0]} inside the workspace")
    return paths | dict.fromkeys(find_sockets(policy.paths, WRITE), WRITE)


def _is_read_only(path: str, mounted: Paths) -> bool:
    return bool(mounted) and access_to(path, mounted) in (READ, HIDE)


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None


def _unavailable(cause: str) -> Fault:
    return Fault(catalog.SANDBOX_UNAVAILABLE, f"The sandbox cannot start: {cause}.")
