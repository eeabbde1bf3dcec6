"""Noticing that an agent is getting nowhere: it stumbles over its replies, or goes in circles."""

import re
from collections import deque
from collections.abc import Callable

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import ToolFinished
from pawl.journal.messages import Reply

_TRIES = 3
_STUMBLES = {
    row.code: row
    for row in (catalog.TOOL_CALL_INVALID, catalog.TOOL_NOT_FOUND, catalog.REPLY_TRUNCATED)
}
_LONGEST_CYCLE = 12
_LAPS_TO_A_NUDGE = 4
_LAPS_TO_A_STOP = 7
# What differs between two runs of a command that did the very same: timings, and output ids.
_INCIDENTAL = re.compile(r'\b(\d+\.\d+ ?s\b|[\d.]+ ?ms\b|duration_ms:? [\d.]+|id="\w+", start)')


class Lookout:
    def __init__(self, files_now: Callable[[], str]) -> None:
        self._files_now = files_now
        self._stumbles = 0
        self._seen: deque[tuple[int, str]] = deque(maxlen=_LONGEST_CYCLE + 1)
        self._repeats = [0] * (_LONGEST_CYCLE + 1)
        """For each length of cycle, how many steps in a row were the same as one cycle before."""
        self._files: dict[int, str] = {}

    def review(self, step: int, reply: Reply, results: list[ToolFinished]) -> Fault | None:
        """Something to tell the model about this step. Raises once telling has not helped."""
        stumble = _stumble(reply, results)
        self._stumbles = self._stumbles + 1 if stumble else 0
        if stumble and self._stumbles > _TRIES:
            evidence = f"{self._stumbles} replies in a row were of no use. {stumble.evidence}"
            raise Fault(stumble.row, evidence, step=step - _TRIES)
        if results:
            return self._circling(step, reply, results)
        return stumble

    def _circling(self, step: int, reply: Reply, results: list[ToolFinished]) -> Fault | None:
        calls = [f"{call.name} {call.arguments}" for call in reply.calls]
        outputs = (_INCIDENTAL.sub("", result.output) for result in results)
        self._seen.appendleft((hash((*calls, *outputs)), "; ".join(calls)[:200]))
        for back in range(1, len(self._seen)):
            same = self._seen[back][0] == self._seen[0][0]
            self._repeats[back] = self._repeats[back] + 1 if same else 0
        # A short cycle may lie inside a long one, so each that has just closed a lap is looked at.
        closed = [n for n, count in enumerate(self._repeats) if count and not count % n]
        files = self._files_now() if closed else ""
        nudges = [self._close_lap(step, length, files) for length in closed]
        return next(filter(None, nudges), None)

    def _close_lap(self, step: int, length: int, files: str) -> Fault | None:
        laps = self._repeats[length] // length + 1
        if laps > 2 and files != self._files.get(length):
            self._repeats = [0] * len(self._repeats)
        self._files[length] = files
        return self._verdict(step, length, laps) if self._repeats[length] else None

    def _verdict(self, step: int, length: int, laps: int) -> Fault | None:
        cycle = " then ".join(calls for _, calls in reversed(list(self._seen)[:length]))
        evidence = f"Repeated {laps} times with the same results and no change to any file: {cycle}"
        if laps >= _LAPS_TO_A_STOP:
            raise Fault(catalog.LOOP_DETECTED, evidence, step=step - laps * length + 1)
        if laps == _LAPS_TO_A_NUDGE:
            return Fault(catalog.LOOP_DETECTED, f"{evidence}\nTry something else, or give_up.")
        return None


def _stumble(reply: Reply, results: list[ToolFinished]) -> Fault | None:
    if results:
        if all(result.code in _STUMBLES for result in results):
            return Fault(_STUMBLES[results[0].code or ""], results[0].output)
    elif reply.finish == "length":
        return Fault(catalog.REPLY_TRUNCATED, "The reply hit the output limit. Be briefer.")
    elif not reply.text.strip():
        return Fault(catalog.EMPTY_REPLY, "The reply was empty. Call a tool, or give an answer.")
    return None
