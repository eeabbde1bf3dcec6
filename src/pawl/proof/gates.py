"""Runs a gate, classifies its failure, and describes that so that a model can act on it."""

import os
import re
import time
from collections.abc import Iterable, Sequence

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.row_and_recovery import CatalogRow
from pawl.journal.events import GateFinished, GateStarted
from pawl.proof.portability import find_portability_problems
from pawl.proof.runner_output import CaseResults, read_cases
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.git import trace
from pawl.workspace.process.output import OutputCapture
from pawl.workspace.process.shell import CommandExit

_OUTPUT_BYTES = 12_000
_OUTPUT_LINES = 200
_WHOLE_OUTPUT_LIMIT = 4 << 20
_CANNOT_EXECUTE = (126, 127)
_NOTHING_TO_RUN = (
    r"No rule to make target '[^']*'\.|no makefile found|[Mm]issing script:|enoent.*package\.json"
    r"|can't open file |^\S*sh: (?:line \d+: )?\S+: No such file|ERROR: file or directory not found"
)
_NO_TESTS = r"no tests ran in|^Ran 0 tests|No tests? (?:files )?found|Start directory is not import"
_CANNOT_RUN = r"\] Error 12[67]$|^\S*python[\d.]*: No module named|^\S*sh: -c: line \d+: "
_REFUSED_OPTION = r"(?:invalid|illegal|unrecognized) option|sed: can't read s|^stat: cannot read"


class GateRun(Struct, frozen=True):
    """The result of running a gate once, with more of its output than the journal keeps."""

    result: GateFinished
    whole_output: OutputCapture

    @property
    def passed(self) -> bool:
        return not self.result.code

    @property
    def cases(self) -> CaseResults:
        """The results of the test cases that the output reports."""
        return read_cases(self.whole_output.text())

    @property
    def found_nothing_to_run(self) -> bool:
        """Whether the output says that the script, the target or the tests do not exist."""
        return _matches(self.result.output, f"{_NOTHING_TO_RUN}|{_NO_TESTS}") and not self.cases.ran


def describe_required_gates(gates: Iterable[Gate]) -> str:
    """Return the end of a prompt that lists the required gates, or "" if there are none."""
    commands = "".join(f"\n- {gate.command}" for gate in gates if gate.required)
    return commands and f"\n\nWhen you finish, these checks are run and must pass:{commands}"


def run_gate(
    gate: Gate, context: AttemptContext, *, trial: str | None = None, rebuild: bool = False
) -> GateRun:
    """Run a gate, and record its start and its result in the journal.

    `trial` labels a run on a mixture of old and new files. `rebuild` has make build everything, for
    when the times of files cannot be trusted.
    """
    shown, whole = (
        OutputCapture(_OUTPUT_BYTES, _OUTPUT_LINES),
        OutputCapture(_WHOLE_OUTPUT_LIMIT, _WHOLE_OUTPUT_LIMIT),
    )

    def capture(data: bytes) -> None:
        shown.write(data)
        whole.write(data)

    # Bytecode must be where we clear it, and only a worker's use of git is traced.
    env = {"PYTHONPYCACHEPREFIX": "", trace.TRACE_VARIABLE: "0"}
    if rebuild:
        env |= _append_options("GNUMAKEFLAGS", "--always-make")
    if trial:
        env |= _append_options("PYTEST_ADDOPTS", "-rfE --maxfail=0 --continue-on-collection-errors")
    context.journal.emit(GateStarted(gate.name, gate.command, trial))
    began = time.monotonic()
    ended = context.shells.gates.run(
        gate.command,
        cwd=context.root,
        halt=context.halt,
        timeout=gate.timeout,
        stdout=capture,
        env=env,
    )
    seconds, output = time.monotonic() - began, shown.text()
    cause = _classify_failure(gate.command, ended, output)
    code = cause.code if cause else None
    result = GateFinished(
        gate.name, gate.command, gate.required, ended.status, output, seconds, code, trial
    )
    context.journal.emit(result)
    return GateRun(result, whole)


def fault_of(results: Sequence[GateFinished]) -> Fault | None:
    """Return a fault that describes the required gates that failed, or None if none did."""
    failed = [result for result in results if result.required and result.code]
    if not failed:
        return None
    evidence = "\n\n".join(["Required quality gates not passed.", *map(_describe_failure, failed)])
    return Fault(catalog.ROWS[failed[0].code or ""], evidence, command=failed[0].command)


def _classify_failure(command: str, ended: CommandExit, output: str) -> CatalogRow | None:
    if ended.timed_out:
        return catalog.GATE_TIMEOUT
    if not ended.status:
        return None
    if (cases := read_cases(output)).ran or cases.failed or cases.unloaded:
        return catalog.GATE_FAILED
    broken = ended.status in _CANNOT_EXECUTE or _matches(output, f"{_CANNOT_RUN}|{_NOTHING_TO_RUN}")
    if (broken or _matches(output, _REFUSED_OPTION)) and find_portability_problems(command):
        return catalog.GATE_NOT_PORTABLE
    return catalog.GATE_BROKEN if broken else catalog.GATE_FAILED


def _describe_failure(result: GateFinished) -> str:
    ending = f"exited with status {result.exit_code}"
    if result.code == catalog.GATE_TIMEOUT.code:
        ending = f"timed out after {result.seconds:.0f}s"
    elif result.code == catalog.GATE_BROKEN.code:
        ending = f"could not run, and {ending}"
    elif result.code == catalog.GATE_NOT_PORTABLE.code:
        ending = f"{', '.join(find_portability_problems(result.command))}, and {ending}"
    return f"`{result.command}` {ending}:\n{result.output.strip() or '(no output)'}"


def _matches(output: str, pattern: str) -> bool:
    return bool(re.search(pattern, output, re.MULTILINE))


def _append_options(variable: str, options: str) -> dict[str, str]:
    return {variable: f"{os.environ.get(variable, '')} {options}".strip()}
