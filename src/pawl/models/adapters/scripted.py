"""`script:FILE`: a model that plays recorded turns, with no key, no network and no bill."""

import json
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.events import Fleeting, TextStreamed
from pawl.journal.messages import Call, Prompt, Reply, Text, Usage
from pawl.journal.state import RunState
from pawl.models.protocol import Request
from pawl.settings.documents import checked, read_document

PREFIX = "script:"


class ScriptedCall(Struct, forbid_unknown_fields=True, omit_defaults=True):
    tool: str | None = None
    args: dict[str, Any] = {}
    shell: str | None = None
    """Short for a call of `run_command`."""

    def as_call(self, call_id: str) -> list[Call]:
        if self.shell is not None:
            return [Call(call_id, "run_command", json.dumps({"command": self.shell} | self.args))]
        return [Call(call_id, self.tool, json.dumps(self.args))] if self.tool else []


class Turn(ScriptedCall, forbid_unknown_fields=True, omit_defaults=True):
    say: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    when: str = ""
    """Only for a task that holds this text. Turns that share it are played in their own order."""


class ScriptedModel:
    def __init__(self, name: str, state: RunState) -> None:
        self.name = name
        self._state = state
        path = Path(name.removeprefix(PREFIX))
        self._turns = checked(read_document(path), list[Turn], path)
        self._played: Counter[str] = Counter()
        self._lock = threading.Lock()

    def complete(self, request: Request, show: Callable[[Fleeting], None], halt: Halt) -> Reply:
        if not request.tools:
            return Reply(self.name, (Text("(A scripted model writes no summary.)"),), usage=Usage())
        task = next((each.text for each in request.messages if isinstance(each, Prompt)), "")
        number = self._next(self._cue_in(task))
        turn = self._turns[number]
        calls = [
            call
            for index, scripted in enumerate((turn, *turn.calls))
            for call in scripted.as_call(f"call_{number}_{index}")
        ]
        if turn.say:
            show(TextStreamed(turn.say))
        return Reply(self.name, (Text(turn.say), *calls), usage=Usage())

    def _cue_in(self, task: str) -> str:
        return next((turn.when for turn in self._turns if turn.when and turn.when in task), "")

    def _next(self, cue: str) -> int:
        numbers = [number for number, turn in enumerate(self._turns) if turn.when == cue]
        with self._lock:
            place = max(self._played[cue], self._journalled(cue))
            self._played[cue] = place + 1
        if place >= len(numbers):
            turns = f"{len(numbers)} turns" + f" for {cue!r}" * bool(cue)
            evidence = f"{self.name} has {turns}, and the run asked for another."
            raise Fault(catalog.SCRIPT_ENDED, evidence)
        return numbers[place]

    def _journalled(self, cue: str) -> int:
        """A resumed run goes on where the script left off."""
        cued: Counter[str] = Counter()
        for name, attempt in list(self._state.attempts.items()):
            if its := self._cue_in(attempt.started.task):
                cued[its] += self._state.conversations[name].steps
        return cued[cue] if cue else self._state.turns[self.name] - cued.total()
