"""The files for a bug report, with secrets masked, written to a folder. Nothing is sent."""

import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from pawl.diagnosis.masking import build_masker, mask_json
from pawl.doctor.health_check import HealthCheck
from pawl.doctor.suite import run_probes
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import runs
from pawl.settings.load import Layer, merge_layers
from pawl.settings.schema import Settings
from pawl.workspace.git.command import Git

BUNDLE_CONTENTS = {
    "issue.md": "the text of an issue, for you to complete",
    "versions.json": "pawl, Python, git and the system",
    "doctor.json": "the results of `pawl doctor --offline`",
    "settings.json": "the settings in force",
    "journal.jsonl": "the run: its task, the model's replies, and the code and output that it saw",
}

_Mask = Callable[[str], str]


def write_bundle(
    folder: Path, read_layers: Callable[[], list[Layer]], run_id: str | None
) -> list[str]:
    """Write the bug report's files into a new folder, and return their names.

    Broken settings or a damaged journal do not stop it.
    """
    files = _build_files(read_layers, run_id)
    try:
        folder.mkdir(mode=0o700, parents=True)
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8")
    except OSError as error:
        raise Fault(catalog.CONFIG_INVALID, f"Cannot write {folder}: {error.strerror}") from None
    return list(files)


def _build_files(read_layers: Callable[[], list[Layer]], run_id: str | None) -> dict[str, str]:
    settings, checks, versions = None, run_probes(read_layers, offline=True), _find_versions()
    with suppress(Fault):  # The health checks report broken settings.
        settings = merge_layers(read_layers())
    mask_secrets = build_masker(settings or Settings())

    def mask(text: str) -> str:
        return _mask_home_folders(mask_secrets(text))

    files = {
        "issue.md": _format_issue(
            versions, [mask(line) for line in _evidence_lines(checks, run_id)]
        ),
        "versions.json": _format_masked_json(versions, mask),
        "doctor.json": _format_masked_json(checks, mask),
    }
    if settings:
        files["settings.json"] = _format_masked_json(settings, mask)
    if run_id:
        lines = runs.journal_of(run_id).read_bytes().splitlines()
        files["journal.jsonl"] = "".join(f"{_mask_record(line, mask)}\n" for line in lines)
    return files


def _find_versions() -> dict[str, str]:
    try:
        git = Git(Path.cwd()).run_text("--version").removeprefix("git version ")
    except Fault as fault:
        git = fault.evidence
    python, system = platform.python_version(), platform.platform()
    return {"pawl": version("pawl"), "Python": python, "git": git, "system": system}


def _evidence_lines(checks: list[HealthCheck], run_id: str | None) -> Iterator[str]:
    if run_id:
        yield f"Run {run_id}: {_describe_outcome(run_id)}"
    for check in checks:
        if check.status != "pass":
            yield f"{check.status.upper()} {check.label}: {check.message}"


def _describe_outcome(run_id: str) -> str:
    try:
        verdict = runs.load_state(run_id).verdict
    except Fault as fault:
        return fault.evidence
    if verdict and (failure := verdict.failure):
        step = f" at step {failure.step}" if failure.step else ""
        return f"[{failure.code}]{step} {failure.evidence}"
    return "it succeeded" if verdict else "it has not finished"


def _format_issue(versions: dict[str, str], evidence: list[str]) -> str:
    """Return the text of the issue. The evidence is indented, so that none of it is markup."""
    sections = {
        "What I did": "(the command)",
        "What I expected": "(and what happened instead)",
        "What pawl says": "\n".join(f"    {line}" for line in "\n".join(evidence).splitlines()),
        "Versions": "\n".join(f"- {name}: {number}" for name, number in versions.items()),
    }
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in sections.items() if text)


def _format_masked_json(value: Any, mask: _Mask) -> str:
    plain = mask_json(msgspec.to_builtins(value), mask)
    return msgspec.json.format(msgspec.json.encode(plain), indent=2).decode() + "\n"


def _mask_record(line: bytes, mask: _Mask) -> str:
    try:
        record = msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeError):  # Half a secret would not be recognised.
        record = {"unreadable_bytes": len(line)}
    return msgspec.json.encode(mask_json(record, mask)).decode()


def _mask_home_folders(text: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    homes = [re.escape(home)] * bool(home) + [r"/(?:home|Users)/[\w.-]+"]
    return re.sub(rf"(?<![\w.-])(?:{'|'.join(homes)})(?![\w-])", "~", text)
