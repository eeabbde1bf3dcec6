"""An agent's tools, and the path of a call: whatever happens to it, it ends in a result."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import ToolFinished, ToolStarted
from pawl.journal.messages import Call
from pawl.settings.sections.base import ConfirmMode
from pawl.tools.arguments import Effect
from pawl.tools.command_policy import cannot_write, may_delete
from pawl.tools.confirmation import confirm, mode_in_force
from pawl.tools.context import AttemptContext, Visit
from pawl.tools.run_command import RunCommand
from pawl.tools.tool import Action, Tool
from pawl.workspace.files import remove_drafts, resolve


class Toolbox:
    """`remarks` gives what the model reads after the result of a call that worked."""

    def __init__(
        self,
        tools: Iterable[Tool],
        context: AttemptContext,
        mode: ConfirmMode | None,
        remarks: Callable[[Visit], Iterable[str]] | None = None,
    ) -> None:
        self._remarks = remarks
        self._tools = {tool.spec.name: tool for tool in tools}
        self._context = context
        self._mode = mode_in_force(mode, self._tools.values(), context)
        self.specs = [tool.spec for tool in self._tools.values()]

    def run(self, step: int, call: Call) -> None:
        self._context.halt.check()
        arguments = _parsed(call)
        shown = {"unparsed": call.arguments} if isinstance(arguments, Fault) else arguments
        server = self._tools[call.name].server if call.name in self._tools else None
        self._context.journal.emit(ToolStarted(step, call.id, call.name, shown, server))
        visit, began = Visit(step, call.name, shown), time.monotonic()
        try:
            outcome: str | Fault = self._perform(self._bind(call.name, arguments), visit)
        except Exception as error:
            outcome = Fault.of(error)
            if outcome is self._context.halt.fault or _ends_the_run(outcome):
                raise
            self._context.hooks.on_error(visit, outcome)
        self._answer(step, call, outcome, visit.notes, time.monotonic() - began)
        if isinstance(outcome, Fault) and outcome.row is catalog.GAVE_UP:
            raise outcome

    def refuse(self, step: int, call: Call, fault: Fault) -> None:
        """Answer a call that is not run."""
        self._answer(step, call, fault, [], 0)

    def report_interrupted(self, started: ToolStarted) -> None:
        """Answer a call that the run was stopped in. Only the model may decide to run it again."""
        if started.tool in self._tools and self._tools[started.tool].resumes:
            return
        if isinstance(path := started.arguments.get("path"), str):
            with suppress(Fault, OSError):
                remove_drafts(resolve(self._context.root, path).parent)
        fault = Fault(
            catalog.CALL_INTERRUPTED,
            "This call was interrupted when the run stopped, and was not run again. It may have "
            "had some or all of its effects, so check before you repeat it. Background processes "
            "have ended.",
        )
        self.refuse(started.step, Call(started.call_id, started.tool, ""), fault)

    def _bind(self, name: str, arguments: dict[str, Any] | Fault) -> Action:
        if name not in self._tools:
            evidence = f"Tool '{name}' not found in registry. You have: {', '.join(self._tools)}."
            raise Fault(catalog.TOOL_NOT_FOUND, evidence)
        if isinstance(arguments, Fault):
            raise arguments
        tool = self._tools[name]
        try:
            return tool.bind(arguments)
        except msgspec.ValidationError as error:
            takes = ", ".join(tool.spec.parameters.get("properties", ()))
            evidence = f"Invalid arguments: {error}. {name} takes: {takes}."
            raise Fault(catalog.TOOL_CALL_INVALID, evidence) from error

    def _perform(self, action: Action, visit: Visit) -> str:
        context = self._context
        self._vet(action)
        if context.hooks.before_call(visit):
            action = self._bind(visit.tool, visit.arguments)
            self._vet(action)
        if action.effect is not Effect.READS and context.settings.run.dry_run:
            return f"[DRY-RUN] {visit.tool} was not carried out. Go on as if it had worked."
        confirm(self._mode, action, context)
        try:
            output = (
                action.run(context) if action.effect is Effect.READS else self._watch(action, visit)
            )
        except Fault as fault:
            if not _ends_the_run(fault):
                context.hooks.after_call(visit, fault.evidence, succeeded=False)
            raise
        context.hooks.after_call(visit, output, succeeded=True)
        if self._remarks:
            visit.notes += self._remarks(visit)
        return output

    def _vet(self, action: Action) -> None:
        action.vet(self._context)
        self._context.guard.vet(action)

    def _watch(self, action: Action, visit: Visit) -> str:
        """Run an action that can change files, and hold what it changed to the rules."""
        context = self._context
        context.guard.count(action)
        try:
            with self._window(action, visit):
                output = action.run(context)
        finally:
            context.guard.enforce(action)
            if breach := context.guard.take_breaches():
                visit.notes.append(breach.fault.evidence)
        if breach and breach.paths:
            raise Fault(breach.fault.row, f"{visit.notes.pop()}\n\n{output}", **breach.fault.facts)
        return output

    def _window(self, action: Action, visit: Visit) -> AbstractContextManager[None]:
        """Return the window in which changes count as this call's. A mere reader needs none."""
        context, tracker = self._context, self._context.baseline.tracker
        command = action if isinstance(action, RunCommand) else None
        if command and not command.env and cannot_write(command.command, context.root):
            return nullcontext()
        if command and not tracker.history.window:
            context.shells.commands.prepare()  # While the first snapshot is still under way.
        context.baseline.wait()
        if paths := _paths_of(action, context.root):
            return tracker.window("tool", paths)
        deletes = bool(command and may_delete(command.command))
        is_confined = not deletes or context.shells.confines_to_workspace
        return tracker.command(visit.notes, may_delete=deletes, is_confined=is_confined)

    def _answer(
        self, step: int, call: Call, outcome: str | Fault, notes: list[str], seconds: float
    ) -> None:
        text, code, facts = outcome, None, {}
        if isinstance(outcome, Fault):
            text, code, facts = f"Error: {outcome.evidence}", outcome.row.code, outcome.facts
        output = "\n\n".join([str(text), *notes])
        self._context.journal.emit(
            ToolFinished(step, call.id, call.name, output, seconds, code, facts)
        )


def _paths_of(action: Action, root: Path) -> list[str]:
    """The file that a file tool names, and the one that it leads to. Empty if any may change."""
    path = getattr(action, "path", "") if action.effect is Effect.WRITES else ""
    if not path or "\0" in path or os.path.basename(path) == ".gitignore":  # It uncovers others.
        return []
    file = root / os.path.expanduser(path)
    forms = Path(os.path.realpath(file.parent), file.name), os.path.realpath(file)
    return list(dict.fromkeys(os.path.relpath(form, root) for form in forms))


def _ends_the_run(fault: Fault) -> bool:
    """A tool that crashes is only a call that failed."""
    return fault.row.ends_run and fault.row is not catalog.INTERNAL_ERROR


def _parsed(call: Call) -> dict[str, Any] | Fault:
    try:
        return call.parsed()
    except ValueError as error:
        return Fault(catalog.TOOL_CALL_INVALID, f"The arguments are not a JSON object: {error}.")
