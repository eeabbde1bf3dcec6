"""A seccomp filter for the system calls that would bypass the rest of the sandbox."""

import ctypes
import errno
import os
import struct
from _socket import AF_INET, AF_INET6, AF_UNIX, IPPROTO_TCP, SOCK_STREAM

from pawl.workspace.sandbox.syscalls import call

# Each machine's audit number, and its column in the table of calls.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_CALLS = {
    "socket": (41, 198),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "io_uring_setup": (425, 425),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_NUMBER, _MACHINE, _ARGUMENTS = 0, 4, 16
_X32_CALLS, _MSG_FASTOPEN, _AF_NETLINK, _SOCKET_TYPE = 0x40000000, 0x20000000, 16, 0xF
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2

Code = list[bytes]


def _op(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> Code:
    return [struct.pack("HBBI", code, skip_if_true, skip_if_false, value)]


_ALLOW = _op(_RETURN, 0x7FFF0000)
_DENY = _op(_RETURN, 0x50000 | errno.EACCES)
_ABSENT = _op(_RETURN, 0x50000 | errno.ENOSYS)


def restrict(*, unix: bool = True, tcp: bool = True, udp: bool = True) -> None:
    """Install a filter that allows only these kinds of socket, and no keyrings or io_uring."""
    internet = _ALLOW if udp else _only_tcp() if tcp else _DENY
    families = {AF_UNIX: _ALLOW if unix else _DENY, _AF_NETLINK: _ALLOW}
    families |= {AF_INET: internet, AF_INET6: internet}
    rules = dict.fromkeys(("add_key", "request_key", "keyctl", "io_uring_setup"), _ABSENT)
    rules["socket"] = _argument(0) + _switch(families) + _DENY
    if not udp:  # TCP Fast Open connects without asking Landlock.
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            rules[name] = _argument(flags) + _when(_IF_ANY_BIT, _MSG_FASTOPEN, _DENY) + _ALLOW
    machine, column = MACHINES[os.uname().machine]
    native = _op(_LOAD, _NUMBER) + _when(_IF_AT_LEAST, _X32_CALLS, _ABSENT)
    native += _switch({_CALLS[name][column]: code for name, code in rules.items()}) + _ALLOW
    _install(_op(_LOAD, _MACHINE) + _when(_IF_EQUAL, machine, native) + _ABSENT)


def _only_tcp() -> Code:
    plain = _argument(2) + _switch({0: _ALLOW, IPPROTO_TCP: _ALLOW}) + _DENY
    return _argument(1) + _op(_AND, _SOCKET_TYPE) + _switch({SOCK_STREAM: plain}) + _DENY


def _argument(index: int) -> Code:
    return _op(_LOAD, _ARGUMENTS + 8 * index)


def _when(test: int, value: int, then: Code) -> Code:
    return _op(test, value, skip_if_false=len(then)) + then


def _switch(cases: dict[int, Code]) -> Code:
    return [op for value, then in cases.items() for op in _when(_IF_EQUAL, value, then)]


def _install(code: Code) -> None:
    program = ctypes.create_string_buffer(b"".join(code))
    header = struct.pack("HP", len(code), ctypes.addressof(program))
    call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, header, 0, 0)
