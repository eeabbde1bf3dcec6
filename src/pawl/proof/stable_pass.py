"""Runs the gates until they have passed on files that then stay as they are."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.proof.file_kinds import has_check_name, is_code, is_harness, is_output
from pawl.proof.gates import GateRun, fault_of, run_gate
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.snapshots.bytecode import clear_bytecode, clear_new_bytecode
from pawl.workspace.snapshots.store import Snapshots

_MAX_PASSES = 3
_MAKE_DID_NOTHING = r"make\S*: (?:Nothing to be done for [`'](.+)'|[`'](.+)' is up to date)"


class StablePass(Struct, frozen=True):
    """The gates' last pass, and the snapshot that it left."""

    runs: dict[Gate, GateRun]
    snapshot: str
    objection: Fault | None
    written: list[str]
    """The files that changed during the last pass."""
    began: str
    """The snapshot from which the gates first passed."""
    has_drifted: bool
    """Whether they failed, rewrote files, and were run again."""


def run_until_stable(
    gates: Sequence[Gate], context: AttemptContext, *, rebuild: bool = False
) -> StablePass:
    """Run the gates, and run them again if they change source files, up to three times."""
    after = context.baseline.take_snapshot()
    before, snapshots = context.baseline.wait(), context.baseline.snapshots
    rebuild |= _correct_times(context, after)
    clear_new_bytecode(context.root, snapshots, after)
    drift: Fault | None = None
    began = after
    for number in range(1, _MAX_PASSES + 1):
        clear_bytecode(context.root, (change.path for change in snapshots.changes(before, after)))
        runs = {gate: _run_forcing_make(gate, context, rebuild) for gate in gates}
        before, after = after, context.baseline.take_snapshot()
        fault = fault_of([run.result for run in runs.values()])
        if not fault:
            changed_since = find_unproved_paths(snapshots, before, after, code_only=number > 1)
            if not changed_since:
                break
            fault = unstable_files_fault(changed_since)
        elif number > 1 or not (drift := _drift_notice(context, fault, before, after)):
            break
        else:
            began = after
    if drift and not fault:
        context.journal.notice(drift)
    written = [change.path for change in snapshots.changes(before, after)]
    return StablePass(runs, after, fault, written, began, bool(drift))


def find_unproved_paths(
    snapshots: Snapshots, proved: str, now: str, *, code_only: bool = False
) -> list[str]:
    """Return the paths changed since `proved` that a gate may read, rather than write.

    A file that is not code, and that a gate writes every time, is that gate's report.
    """
    return [
        path
        for change in snapshots.changes(proved, now)
        if not is_output(path := change.path)
        and (is_code(path) or is_harness(path) or (change.action != "created" and not code_only))
        and _is_source(snapshots.diff(proved, now, [path], context=0))
    ]


def find_unproved_at_end(context: AttemptContext, stable: StablePass, end: str) -> list[str]:
    """Return the unproved paths at `end`, except gates' caches and reports that were reverted."""
    if not (changed_since := find_unproved_paths(context.baseline.snapshots, stable.snapshot, end)):
        return []
    changed = {change.path for change in context.baseline.snapshots.changes(stable.began, end)}
    return [path for path in changed_since if path in changed or is_code(path) or is_harness(path)]


def unstable_files_fault(paths: Sequence[str]) -> Fault:
    """Return the fault for files that changed during or after the gates."""
    files = ", ".join(paths)
    evidence = f"These changed during or after the gates, so they are not proved: {files}."
    return Fault(catalog.GATE_UNSETTLED, evidence, files=files)


def _is_source(diff: str) -> bool:
    """Return whether a diff has lines. An ignored file has no diff, and a binary one no lines."""
    return "\n@@ " in diff


def _drift_notice(context: AttemptContext, fault: Fault, before: str, after: str) -> Fault | None:
    """Return the notice to give if a gate that has just failed, and rewrote files, now passes."""
    changes = context.baseline.snapshots.changes(before, after)
    files = [change.path for change in changes if not is_output(change.path)]
    if fault.row is not catalog.GATE_FAILED or not files:
        return None
    if not _is_source(context.baseline.snapshots.diff(before, after, files, context=0)):
        return None
    command = fault.facts["command"]
    evidence = f"`{command}` rewrote {', '.join(files)} and passed on its second run."
    return Fault(catalog.VALIDATOR_DRIFT, evidence, command=command, files=files)


def _run_forcing_make(gate: Gate, context: AttemptContext, rebuild: bool) -> GateRun:
    """Run a gate, and again with a full rebuild if make skipped a target that checks.

    A file named `test` is enough for `make test` to pass without running anything.
    """
    run = run_gate(gate, context, rebuild=rebuild)
    idle = map("".join, re.findall(_MAKE_DID_NOTHING, run.result.output))
    if run.passed and not rebuild and any(map(has_check_name, idle)):
        return run_gate(gate, context, rebuild=True)
    return run


def _correct_times(context: AttemptContext, snapshot: str) -> bool:
    """Touch the changed files whose times were set by hand, and return whether there were any."""
    corrected = False
    for change in context.baseline.changes(snapshot):
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(file := context.root / change.path)
            if abs(status.st_mtime - status.st_ctime) > 1:
                os.utime(file, follow_symlinks=False)
                corrected = True
    return corrected
