"""Running the gates until they have passed on files that then stay as they are."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.proof.file_kinds import is_code, is_harness, is_output, sounds_like_a_check
from pawl.proof.gates import GateRun, objection, run_gate
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.snapshots.bytecode import forget_bytecode_of, forget_new_bytecode
from pawl.workspace.snapshots.store import Snapshots

_MOST_PASSES = 3
_MAKE_DID_NOTHING = r"make\S*: (?:Nothing to be done for [`'](.+)'|[`'](.+)' is up to date)"


class Settled(Struct, frozen=True):
    runs: dict[Gate, GateRun]
    snapshot: str
    objection: Fault | None
    written: list[str]
    """The files that changed during the last pass."""
    began: str
    """The snapshot from which the gates first passed."""
    has_drifted: bool
    """They failed, rewrote files, and were run again."""


def settle(gates: Sequence[Gate], context: AttemptContext, *, rebuild: bool = False) -> Settled:
    after = context.baseline.now()
    before, snapshots = context.baseline.wait(), context.baseline.snapshots
    rebuild |= _correct_times(context, after)
    forget_new_bytecode(context.root, snapshots, after)
    drift: Fault | None = None
    began = after
    for number in range(1, _MOST_PASSES + 1):
        forget_bytecode_of(
            context.root, (change.path for change in snapshots.changes(before, after))
        )
        runs = {gate: _really_run(gate, context, rebuild) for gate in gates}
        before, after = after, context.baseline.now()
        fault = objection([run.result for run in runs.values()])
        if not fault:
            moved = unproved(snapshots, before, after, code_only=number > 1)
            if not moved:
                break
            fault = unsettled(moved)
        elif number > 1 or not (drift := _drift(context, fault, before, after)):
            break
        else:
            began = after
    if drift and not fault:
        context.journal.notice(drift)
    written = [change.path for change in snapshots.changes(before, after)]
    return Settled(runs, after, fault, written, began, bool(drift))


def unproved(snapshots: Snapshots, proved: str, now: str, *, code_only: bool = False) -> list[str]:
    """What has changed since `proved` that a gate may read, rather than write.

    A file that is not code, and that a gate writes every time, is that gate's report.
    """
    return [
        path
        for change in snapshots.changes(proved, now)
        if not is_output(path := change.path)
        and (is_code(path) or is_harness(path) or (change.action != "created" and not code_only))
        and _is_source(snapshots.diff(proved, now, [path], context=0))
    ]


def lapsed(context: AttemptContext, settled: Settled, end: str) -> list[str]:
    """As `unproved`, less the gates' own caches and reports, if those were only taken back."""
    if not (moved := unproved(context.baseline.snapshots, settled.snapshot, end)):
        return []
    changed = {change.path for change in context.baseline.snapshots.changes(settled.began, end)}
    return [path for path in moved if path in changed or is_code(path) or is_harness(path)]


def unsettled(paths: Sequence[str]) -> Fault:
    files = ", ".join(paths)
    evidence = f"These changed during or after the gates, so they are not proved: {files}."
    return Fault(catalog.GATE_UNSETTLED, evidence, files=files)


def _is_source(diff: str) -> bool:
    """An ignored file has no diff, and a binary one has no lines."""
    return "\n@@ " in diff


def _drift(context: AttemptContext, fault: Fault, before: str, after: str) -> Fault | None:
    """What to say if a gate that has just failed, and rewrote files, now passes."""
    changes = context.baseline.snapshots.changes(before, after)
    files = [change.path for change in changes if not is_output(change.path)]
    if fault.row is not catalog.GATE_FAILED or not files:
        return None
    if not _is_source(context.baseline.snapshots.diff(before, after, files, context=0)):
        return None
    command = fault.facts["command"]
    evidence = f"`{command}` rewrote {', '.join(files)} and passed on its second run."
    return Fault(catalog.VALIDATOR_DRIFT, evidence, command=command, files=files)


def _really_run(gate: Gate, context: AttemptContext, rebuild: bool) -> GateRun:
    """A file named `test` is enough for `make test` to pass without running anything."""
    run = run_gate(gate, context, rebuild=rebuild)
    idle = map("".join, re.findall(_MAKE_DID_NOTHING, run.result.output))
    if run.passed and not rebuild and any(map(sounds_like_a_check, idle)):
        return run_gate(gate, context, rebuild=True)
    return run


def _correct_times(context: AttemptContext, snapshot: str) -> bool:
    """Date the changed files whose times were set by hand. Returns whether there were any."""
    corrected = False
    for change in context.baseline.changes(snapshot):
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(file := context.root / change.path)
            if abs(status.st_mtime - status.st_ctime) > 1:
                os.utime(file, follow_symlinks=False)
                corrected = True
    return corrected
