"""Doing recorded calls and gates again, at an ordinary attempt_context in a scratch copy."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from pawl.diagnosis.replay.recording import Deed, Stretch
from pawl.diagnosis.replay.scratch_copy import Scratch
from pawl.engine.attempt_setup import attempt_context
from pawl.engine.formats import Formats
from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.engine.secrets import keeping_secrets
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal import runs
from pawl.journal.events import Facts, GateFinished, ToolFinished, ToolStarted
from pawl.journal.messages import Call
from pawl.journal.state import RunState
from pawl.journal.writer import Journal, JournalFile
from pawl.models.gateway import Gateway
from pawl.models.keys import Keys
from pawl.proof.gates import run_gate
from pawl.secrets.redaction import PLACEHOLDER, with_texts
from pawl.settings.load import amend
from pawl.settings.schema import Settings
from pawl.settings.sections.safety import Gate, Hooks, Sandbox
from pawl.tools.built_in import ACTIONS, CHANGING, READING
from pawl.tools.context import AttemptContext
from pawl.tools.tool import Tool
from pawl.tools.toolbox import Toolbox
from pawl.workspace.sandbox.shells import is_sandboxed
from pawl.workspace.snapshots.bytecode import forget_bytecode_of
from pawl.workspace.snapshots.repository import unique_name

# A person, a hook, a plan or the run's end settled these calls, and would not be there to again.
_SETTLED_ELSEWHERE = {
    catalog.CALL_DECLINED.code,
    catalog.CALL_INTERRUPTED.code,
    catalog.HOOK_DENIED.code,
    catalog.SCOPE_VIOLATION.code,
    catalog.TOOL_CALL_INVALID.code,
    catalog.TOOL_NOT_FOUND.code,
}
_REMARKS = r"(?s)\n\n\[(?:Hook |The project's skill ).*"
_INCIDENTAL = (
    rf'{PLACEHOLDER}|(?<=read_output\(id=")\w+|(?<=pytest-)\d+'
    r"|\b(?:\d+m)?\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds?)\b|(?<=duration_ms)[: ]+[\d.]+"
    r"|(?<= )[0-9a-f]{7,}(?=\] )"  # The name of a new commit depends on the time.
)


class Divergence(Struct, frozen=True):
    attempt: str
    step: int
    call: str
    """A tool's name, or `gate`."""
    arguments: Facts
    recorded: str
    now: str


class Player:
    def __init__(
        self, stretch: Stretch, scratch: Scratch, context: AttemptContext, state: RunState
    ) -> None:
        self._stretch, self._scratch, self._context, self._state = stretch, scratch, context, state
        self._toolbox = Toolbox(map(Tool.of, ACTIONS.values()), context, "yolo")

    def can_play(self, deed: Deed) -> bool:
        """If not, its recorded result stands."""
        if not (call := deed.call):
            return True
        path = self._scratch.root / self._moved(str(call.arguments.get("path", "")))
        return (
            call.tool in (*READING, *CHANGING)
            and deed.result.code not in _SETTLED_ELSEWHERE
            and not any(map(path.is_relative_to, self._scratch.borrowed))
        )

    def play(self, deed: Deed) -> Divergence | None:
        then, place = deed.result, (self._stretch.attempt, deed.step)
        if isinstance(then, GateFinished):
            if (gate := self._gate(then)).code == then.code:
                return None
            return Divergence(*place, "gate", {"command": then.command}, *map(_told, (then, gate)))
        assert deed.call
        now = self._call(deed.call)
        output = now.output.replace(str(self._scratch.root), self._stretch.root)
        if now.code == then.code and _essence(output) == _essence(then.output):
            return None
        return Divergence(*place, then.tool, deed.call.arguments, then.output, output)

    def _call(self, call: ToolStarted) -> ToolFinished:
        arguments = {name: with_texts(value, self._moved) for name, value in call.arguments.items()}
        self._toolbox.run(call.step, Call(call.call_id, call.tool, json.dumps(arguments)))
        return self._state.conversations[self._context.journal.scope].results.pop()

    def _gate(self, then: GateFinished) -> GateFinished:
        context = self._context
        gate = Gate(then.name, self._moved(then.command))
        limits = {each.name: each.timeout for each in context.settings.guardrails.quality_gates}
        timed_out = then.code == catalog.GATE_TIMEOUT.code
        limit = then.seconds if timed_out else limits.get(then.name, gate.timeout)
        changes = context.baseline.changes(context.baseline.now())
        forget_bytecode_of(context.root, (change.path for change in changes))
        with context.baseline.tracker.window("gate"):
            run_gate(replace(gate, timeout=limit), context)
        context.guard.enforce()
        context.guard.take_breaches()
        return self._state.attempts[context.journal.scope].gates[then.name]  # Without secrets.

    def _moved(self, text: str) -> str:
        whole_path = rf"(?<![\w.-]){re.escape(self._stretch.root)}(?![\w.-])"
        return re.sub(whole_path, lambda _: str(self._scratch.root), text)


@contextmanager
def player_of(
    stretch: Stretch, scratch: Scratch, recorded: Settings, sandbox: str | None, halt: Halt
) -> Iterator[Player]:
    """`sandbox` is the mode that the user asks for now. The run's own does not count."""
    settings = _confined(recorded, scratch, sandbox or "auto")
    if sandbox != "none" and not is_sandboxed(settings):
        raise Fault(catalog.REPLAY_UNCONFINED, "There is no sandbox to play the calls in.")
    state, folder = RunState(), runs.folder_of(unique_name("replay"))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        secrets = stack.enter_context(keeping_secrets(settings))
        # With no journal.jsonl in it, the folder is never taken for a run.
        file = stack.enter_context(closing(JournalFile(folder / "replay.jsonl", state, secrets)))
        run = Run(settings, Journal(file), state, Gateway(settings, state, Keys()), halt, Formats())
        stack.enter_context(run.resources)
        job = Job(stretch.attempt, "", agent=None, env=scratch.env)
        context = stack.enter_context(attempt_context(run, job))
        context.baseline.wait()
        yield Player(stretch, scratch, context, state)


def _confined(settings: Settings, scratch: Scratch, mode: str) -> Settings:
    """Whatever the run was allowed outside its workspace, a replay may at most read."""
    places = (*settings.sandbox.readable, *settings.sandbox.writable, *map(str, scratch.theirs))
    sandbox = Sandbox(readable=tuple(place for place in places if Path(place).exists()))
    settings = replace(settings, hooks=Hooks(), sandbox=sandbox)
    return amend(settings, {"workspace.root": str(scratch.root), "sandbox.mode": mode})


def _essence(output: str) -> str:
    return re.sub(_INCIDENTAL, "…", re.sub(_REMARKS, "", output))


def _told(gate: GateFinished) -> str:
    return f"{gate.code or 'passed'}\n{gate.output}".rstrip()
