"""The trouble that one conversation met, and which of it still stood at the end."""

import re
from collections import Counter, defaultdict

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import events, runs
from pawl.journal.reader import Reader
from pawl.journal.state import EDITING_TOOLS, RunState

Aim = tuple[str, ...]
"""What was being tried, such as `("edit", path)`. Trouble is over once its aim is reached."""

ASKING: Aim = ("ask",)
# Each number is tried once, from its first digit, or a long one would take quadratic time.
_TIMINGS = re.compile(r'[0-9](?<![0-9]{2})[0-9]*+(?:\.[0-9]+| ?ms\b)|id="\w+"')


class Trouble(Struct, frozen=True):
    code: str
    step: int
    evidence: str
    facts: events.Facts = {}
    seconds: float = 0
    by_gate: bool = False

    @property
    def source(self) -> tuple[object, ...]:
        """The same for all that one hook, rule or wall caused."""
        return self.code, *map(self.facts.get, ("hook", "pattern", "flag"))


class Trail:
    def __init__(self) -> None:
        self.step = self.last_edit = 0
        self.seconds = 0.0
        self.met: list[Trouble] = []
        self.standing: defaultdict[Aim, list[Trouble]] = defaultdict(list)
        self.moves: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)
        """Each step's calls, with a hash of the call and its result."""
        self._call: events.ToolStarted | None = None
        self._reason: Trouble | None = None
        """Why the call or gate in flight may fail, which says more than its own result."""
        self._at = 0.0

    def follow(self, record: events.Record) -> None:
        elapsed = record.at - (self._at or record.at)
        self._at = record.at
        match event := record.event:
            case events.AgentStarted():  # The time before a resume is not the run's.
                return
            case events.ModelAsked():
                self.step = event.step if event.purpose == "agent" else self.step
                self._add_wait(elapsed)
            case events.ModelFailed():
                self._meet(ASKING, Trouble(event.code, event.step, event.evidence, {}, elapsed))
            case events.ModelReplied():
                self.standing.pop(ASKING, None)
            case events.ToolStarted():
                self._call, self._reason, self.step = event, None, event.step
            case events.GateStarted():
                self._reason = None
            case events.Noticed():
                self._reason = Trouble(event.code, self.step, event.evidence, event.facts)
                self.met.append(self._reason)
            case events.HookFinished():
                self._after_hook(event)
            case events.ToolFinished():
                self._after_call(event)
            case events.GateFinished(trial=None, required=True):
                self._after_gate(event)
            case events.AttemptFinished():
                self._add_wait(elapsed)
        self.seconds += elapsed

    def _meet(self, aim: Aim, trouble: Trouble) -> None:
        self.met.append(trouble)
        self.standing[aim].append(trouble)

    def _add_wait(self, seconds: float) -> None:
        if failed := self.standing.get(ASKING):
            last = failed[-1]
            self.met.append(Trouble(last.code, last.step, last.evidence, {}, seconds))

    def _after_hook(self, hook: events.HookFinished) -> None:
        aim = ("hook", hook.name, *(_aim(self._call) if hook.tool and self._call else ()))
        if not hook.code:
            self.standing.pop(aim, None)
            return
        evidence = f"The {hook.event} hook `{hook.name}`: {hook.output or 'it gave no reason'}"
        facts = {**hook.facts, "hook": hook.name}
        trouble = Trouble(hook.code, self.step, evidence, facts, hook.seconds)
        if hook.tool and hook.code == catalog.HOOK_DENIED.code:
            self._reason = trouble
        if hook.tool or hook.event == "pre_commit":
            self._meet(aim, trouble)
        else:  # The model never hears of it.
            self.met.append(trouble)

    def _after_call(self, result: events.ToolFinished) -> None:
        call, self._call = self._call, None
        aim = _aim(call) if call else (result.tool, "")
        outcome = hash((repr(call and call.arguments), _TIMINGS.sub("", result.output)))
        self.moves[result.step].append((f"{result.tool} {aim[1]}".strip(), outcome))
        if not result.code:
            self.standing.pop(aim, None)
            self.standing.pop((aim[0], ""), None)
            self.last_edit = result.step if aim[0] == "edit" else self.last_edit
        elif reason := self._explaining(result.code):
            self.standing[aim].append(reason)
        else:
            evidence = f"{result.tool} {aim[1]}: {result.output.removeprefix('Error: ')}"
            self._meet(
                aim, Trouble(result.code, result.step, evidence, result.facts, result.seconds)
            )

    def _after_gate(self, gate: events.GateFinished) -> None:
        aim = ("run_command", gate.command)
        if not gate.code:
            self.standing.pop(aim, None)
            return
        code, facts = gate.code, {"command": gate.command}
        evidence = f"`{gate.command}` exited with status {gate.exit_code}:\n{gate.output.strip()}"
        if wall := self._explaining(code):
            code, facts, evidence = wall.code, wall.facts, f"{wall.evidence}\n{evidence}"
        # A gate that now fails in another way has got past what stopped it before.
        self.standing[aim] = [each for each in self.standing[aim] if each.code == code]
        self._meet(aim, Trouble(code, self.step or 1, evidence, facts, gate.seconds, by_gate=True))

    def _explaining(self, code: str) -> Trouble | None:
        reason, self._reason = self._reason, None
        return reason if reason and reason.code in (code, catalog.SANDBOX_DENIED.code) else None


def _aim(call: events.ToolStarted) -> Aim:
    target = call.arguments.get("command") or call.arguments.get("path") or ""
    return "edit" if call.tool in EDITING_TOOLS else call.tool, str(target)


class History:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.state = RunState()
        self.trails: defaultdict[str, Trail] = defaultdict(Trail)
        self.tried: Counter[str] = Counter()
        self.hook_seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.compactions = 0
        # Asked first: a run that ends while it is being read must not pass for killed.
        self.is_live = runs.is_running(run_id)
        for record in Reader(runs.journal_of(run_id)):
            self._follow(record)
        if not self.state.started_at:
            raise Fault(catalog.JOURNAL_UNREADABLE, f"Run {run_id} recorded nothing.")

    def _follow(self, record: events.Record) -> None:
        model = self.state.model if self.state.turns else None
        self.state.record(record)
        self.trails[record.scope].follow(record)
        if effort := _effort(event := record.event):
            self.tried[effort] += 1
        if isinstance(event, events.HookFinished):
            self.hook_seconds[event.name].append(event.seconds)
        self.compactions += isinstance(event, events.Summarised)
        if model and model != self.state.model:
            self.tried[f"Went on with {self.state.model}"] += 1


def _effort(event: events.Stored) -> str | None:
    match event:
        case events.ModelFailed(wait=float() | int()):
            return f"Asked {event.model} again after {event.code}"
        case events.Told(code=str(code)) | events.ToolFinished(code=str(code)):
            is_work = code in (catalog.COMMAND_FAILED.code, catalog.GAVE_UP.code)
            return None if is_work else f"Told the model of {code}"
        case events.Masked() | events.Summarised() | events.ReasoningDropped():
            return "Shortened the context"
        case events.SnapshotTaken(label="undone"):
            return "Rolled back an attempt"
        case events.RunResumed():
            return "Resumed the run"
    return None
