"""Running a gate, naming why it did not pass, and putting that so that a model can act on it."""

import os
import re
import time
from collections.abc import Iterable, Sequence

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.rows import Row
from pawl.journal.events import GateFinished, GateStarted
from pawl.proof.runner_output import Cases, read_cases
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.git import trace
from pawl.workspace.process.output import Capture
from pawl.workspace.process.shell import Exit

_START = r"(?:^|[;&|(]\s*)"
_SIGNS = {
    "is PowerShell": (
        rf"{_START}(?:pwsh|powershell)\b|\$env:\w|\$LASTEXITCODE"
        rf"|{_START}(?:Get|Set|Test|Select|Invoke|Write|New|Remove|Where|ForEach)-[A-Z]\w+"
    ),
    "needs cmd.exe": rf"{_START}(?:cmd(?:\.exe)? /|findstr\b|if (?:not )?exist\b)|%[A-Z_]{{3,}}%",
    "has a Windows path": r"(?:^|[\s\"'=])(?:[A-Z]:\\\w|\.\\\w)",
    "runs a Windows program": rf"{_START}\S+\.(?:exe|bat|cmd|ps1)\b",
    "pipes into `read`, whose variable some shells lose": r"(?<!\|)\|\s*[{(]?\s*read\b",
    "needs GNU tools": r"\b(?:grep -\w*P|stat -c|date -d|sed -i +[^'\" ])",
    "needs BSD tools": r"\b(?:stat -f ?['\"]?%|date -v|sed -i +(?:''|\"\"))",
}


def portability_problems(command: str) -> list[str]:
    """Each completes the sentence "The command ..."."""
    return [problem for problem, sign in _SIGNS.items() if re.search(sign, command, re.MULTILINE)]


_OUTPUT_BYTES = 12_000
_OUTPUT_LINES = 200
_READ_FOR_CASES = 4 << 20
_CANNOT_EXECUTE = (126, 127)
_NOTHING_TO_RUN = (
    r"No rule to make target '[^']*'\.|no makefile found|[Mm]issing script:|enoent.*package\.json"
    r"|can't open file |^\S*sh: (?:line \d+: )?\S+: No such file|ERROR: file or directory not found"
)
_NO_TESTS = r"no tests ran in|^Ran 0 tests|No tests? (?:files )?found|Start directory is not import"
_CANNOT_RUN = r"\] Error 12[67]$|^\S*python[\d.]*: No module named|^\S*sh: -c: line \d+: "
_REFUSED_OPTION = r"(?:invalid|illegal|unrecognized) option|sed: can't read s|^stat: cannot read"


class GateRun(Struct, frozen=True):
    result: GateFinished
    whole_output: Capture

    @property
    def passed(self) -> bool:
        return not self.result.code

    @property
    def cases(self) -> Cases:
        return read_cases(self.whole_output.text())

    @property
    def found_nothing_to_run(self) -> bool:
        return _says(self.result.output, f"{_NOTHING_TO_RUN}|{_NO_TESTS}") and not self.cases.ran


def announcement(gates: Iterable[Gate]) -> str:
    commands = "".join(f"\n- {gate.command}" for gate in gates if gate.required)
    return commands and f"\n\nWhen you finish, these checks are run and must pass:{commands}"


def run_gate(
    gate: Gate, context: AttemptContext, *, trial: str | None = None, rebuild: bool = False
) -> GateRun:
    """`rebuild` is for when the times of files cannot be trusted."""
    shown, whole = Capture(_OUTPUT_BYTES, _OUTPUT_LINES), Capture(_READ_FOR_CASES, _READ_FOR_CASES)

    def take(data: bytes) -> None:
        shown.write(data)
        whole.write(data)

    # Bytecode must be where we clear it, and only a worker's use of git is traced.
    env = {"PYTHONPYCACHEPREFIX": "", trace.VARIABLE: "0"}
    if rebuild:
        env |= _adding("GNUMAKEFLAGS", "--always-make")
    if trial:
        env |= _adding("PYTEST_ADDOPTS", "-rfE --maxfail=0 --continue-on-collection-errors")
    context.journal.emit(GateStarted(gate.name, gate.command, trial))
    began = time.monotonic()
    ended = context.shells.gates.run(
        gate.command,
        cwd=context.root,
        halt=context.halt,
        timeout=gate.timeout,
        stdout=take,
        env=env,
    )
    seconds, output = time.monotonic() - began, shown.text()
    cause = _cause(gate.command, ended, output)
    code = cause.code if cause else None
    result = GateFinished(
        gate.name, gate.command, gate.required, ended.status, output, seconds, code, trial
    )
    context.journal.emit(result)
    return GateRun(result, whole)


def objection(results: Sequence[GateFinished]) -> Fault | None:
    """Why these results are no proof, if they are not."""
    failed = [result for result in results if result.required and result.code]
    if not failed:
        return None
    evidence = "\n\n".join(["Required quality gates not passed.", *map(_report, failed)])
    return Fault(catalog.ROWS[failed[0].code or ""], evidence, command=failed[0].command)


def _cause(command: str, ended: Exit, output: str) -> Row | None:
    if ended.timed_out:
        return catalog.GATE_TIMEOUT
    if not ended.status:
        return None
    if (cases := read_cases(output)).ran or cases.failed or cases.unloaded:
        return catalog.GATE_FAILED
    broken = ended.status in _CANNOT_EXECUTE or _says(output, f"{_CANNOT_RUN}|{_NOTHING_TO_RUN}")
    if (broken or _says(output, _REFUSED_OPTION)) and portability_problems(command):
        return catalog.GATE_NOT_PORTABLE
    return catalog.GATE_BROKEN if broken else catalog.GATE_FAILED


def _report(result: GateFinished) -> str:
    ending = f"exited with status {result.exit_code}"
    if result.code == catalog.GATE_TIMEOUT.code:
        ending = f"timed out after {result.seconds:.0f}s"
    elif result.code == catalog.GATE_BROKEN.code:
        ending = f"could not run, and {ending}"
    elif result.code == catalog.GATE_NOT_PORTABLE.code:
        ending = f"{', '.join(portability_problems(result.command))}, and {ending}"
    return f"`{result.command}` {ending}:\n{result.output.strip() or '(no output)'}"


def _says(output: str, pattern: str) -> bool:
    return bool(re.search(pattern, output, re.MULTILINE))


def _adding(variable: str, options: str) -> dict[str, str]:
    return {variable: f"{os.environ.get(variable, '')} {options}".strip()}
