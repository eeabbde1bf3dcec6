"""Asking the user at the terminal to approve a tool call before it runs."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterable

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.settings.sections.base import ConfirmMode
from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext
from pawl.tools.tool import Action, Tool
from pawl.workspace.sandbox.shells import is_sandboxed


class _Terminal:
    """The terminal that all questions share.

    A full-screen view replaces `with_view_suspended`, to free the screen while a question is asked.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.with_view_suspended: Callable[[Callable[[], str]], str] = lambda ask: ask()


terminal = _Terminal()


def resolve_confirm_mode(
    chosen: ConfirmMode | None, tools: Iterable[Tool], context: AttemptContext
) -> ConfirmMode:
    """Return the confirmation mode to use, which is `chosen` or else the default.

    Raise a `Fault`, before anything is spent, if the mode may ask and there is no terminal.
    """
    mode = chosen or ("yolo" if is_sandboxed(context.settings) else "confirm-sensitive")
    can_change = not context.settings.run.dry_run and any(
        tool.effect is not Effect.READS for tool in tools
    )
    may_ask = mode == "confirm-all" or (mode == "confirm-sensitive" and can_change)
    if may_ask and not os.isatty(0):
        evidence = f"NoTTYError: Cannot confirm: no TTY available, and the mode is {mode}."
        raise Fault(catalog.NO_TERMINAL, evidence)
    return mode


def confirm_call(mode: ConfirmMode, action: Action, context: AttemptContext) -> None:
    """Ask the user to approve a call if the mode requires it. Raise a `Fault` if they do not."""
    if mode == "yolo" or (mode == "confirm-sensitive" and not action.is_sensitive(context)):
        return
    # repr() shows control characters, with which a model could disguise what it asks for.
    arguments = "".join(
        f"\n  {name}: {value!r}"
        for name, value in msgspec.structs.asdict(action).items()
        if value is not None
    )
    question = f"\n{action.name}{arguments}\nAllow? [y]es, [n]o, [a]bort: "
    with terminal.lock:
        answer = terminal.with_view_suspended(lambda: _ask(question, context.halt))
    if answer == "a":
        raise Fault(catalog.INTERRUPTED, "Aborted at the confirmation.")
    if answer == "n":
        raise Fault(catalog.CALL_DECLINED, "The user declined this call. Find another way.")


def _ask(question: str, halt: Halt) -> str:
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        while not select.select([0], [], [], 0.1)[0]:
            halt.check()
        line = os.read(0, 1024).decode(errors="replace") or "abort"
        if (answer := line.strip().lower()) in ("y", "yes", "n", "no", "a", "abort"):
            return answer[0]
        question = "Please answer y, n or a: "
