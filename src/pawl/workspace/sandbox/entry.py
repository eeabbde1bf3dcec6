"""The program of a sandboxed supervisor, which confines itself before it runs commands.

pawl first sends the arguments of `_supervise_confined`. The answer is READY with the sandbox's
listening sockets attached, or else an error message.
"""

import _socket
import marshal
import os
import struct

from pawl.workspace.process import supervisor
from pawl.workspace.sandbox import landlock, namespaces, seccomp, syscalls
from pawl.workspace.sandbox.access import Paths
from pawl.workspace.sandbox.protected_files import FileRestorer


def main() -> None:
    """Read the sandbox's rules from pawl, then run commands under them until pawl disconnects."""
    supervisor.detach()
    with open(0, "rb", closefd=False) as control:
        arguments = marshal.load(control)
    try:
        _supervise_confined(*arguments)
    except OSError as error:
        os.write(0, os.fsencode(str(error)))
    finally:
        os._exit(0)


def _supervise_confined(
    tier: str, paths: Paths, ports: list[int] | None, protected: list[str]
) -> None:
    restorer = FileRestorer(protected)
    if tier == "namespaces":
        namespaces.prepare()
        supervisor.supervise(lambda: _enter_namespaces(paths, ports))
    else:
        supervisor.supervise(lambda: _enter_landlock(paths, ports))
    restorer.restore()  # This process is not confined, and gets here even if pawl was killed.


def _enter_namespaces(paths: Paths, ports: list[int] | None) -> None:
    namespaces.enter(paths)
    listeners = [] if ports is None else namespaces.isolate_network(ports)
    syscalls.drop_privileges()
    landlock.block_outside_sockets(paths)
    seccomp.restrict()
    _report_ready(listeners)


def _enter_landlock(paths: Paths, ports: list[int] | None) -> None:
    syscalls.drop_privileges()
    landlock.enter(paths, ports)
    # What this kernel's Landlock cannot limit is forbidden outright.
    abi, anywhere = landlock.version(), ports is None
    seccomp.restrict(unix=abi >= landlock.SOCKET_FILES, tcp=abi >= landlock.PORTS, udp=anywhere)
    _report_ready([])


def _report_ready(listeners: list[_socket.socket]) -> None:
    control = _socket.socket(fileno=os.dup(0))
    attached = b"".join(struct.pack("i", listener.fileno()) for listener in listeners)
    control.sendmsg([supervisor.READY], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, attached)])
    for handle in (control, *listeners):
        handle.close()
