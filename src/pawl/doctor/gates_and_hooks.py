"""Hooks and gates. They are read, and never run."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec.structs import asdict

from pawl.compat.forge.hook_files import hook_layers, with_hooks
from pawl.doctor.check import Check, Subject
from pawl.doctor.settings import distrust_of
from pawl.guardrails.hooks.trusted_scripts import scripts_of
from pawl.proof.gates import portability_problems
from pawl.workflows.plans.parser.gates import never_fails
from pawl.workspace.process.shell_syntax import split

_MEND = "Install it, or correct the command; a script needs `chmod +x`."


def hooks(subject: Subject) -> Iterator[Check]:
    layers = hook_layers(subject.settings)
    if distrust := distrust_of(layers):  # Only a plan's run would use them.
        yield Check("hooks", "Plan hooks", "warn", distrust.evidence, "Read it, then: pawl trust")
    events = asdict(with_hooks(subject.settings, layers).hooks)
    enabled = [(event, hook) for event, listed in events.items() for hook in listed if hook.enabled]
    for event, hook in enabled:
        label = f"Hook {hook.name or event}"
        if obstacle := _obstacle(hook.command, subject) or _lost_script(hook.command, subject.root):
            yield Check("hooks", label, "fail", obstacle, _MEND)
        else:
            yield Check("hooks", label, "pass", "found, and it parses")


def gates(subject: Subject) -> Iterator[Check]:
    settings = subject.settings
    commands = [(gate.name, gate.command) for gate in settings.guardrails.quality_gates]
    commands += [(gate.name, gate.command) for gate in settings.hats.gates]
    if not commands:
        fix = "Add one to guardrails.quality_gates (`pawl init` finds it), or pass --check COMMAND."
        yield Check("gates", "Gates", "warn", "none, so results are not verified", fix)
    for name, command in commands:
        yield _gate(f"Gate {name}", command, subject)


def _gate(label: str, command: str, subject: Subject) -> Check:
    if obstacle := _obstacle(command, subject):
        return Check("gates", label, "fail", obstacle, _MEND)
    if lost := _lost_script(command, subject.root):
        return Check("gates", label, "warn", lost, "Correct the path, unless the task writes it.")
    if problems := portability_problems(command):
        message = f"not portable: it {' and '.join(problems)}"
        return Check("gates", label, "warn", message, "Write it in bash, with POSIX options.")
    if never_fails(command) and not re.search(r"\bset -\w*e|pipefail", command):
        fix = "End it with the command whose exit status counts."
        return Check("gates", label, "warn", f"`{command}` cannot fail", fix)
    return Check("gates", label, "pass", command)


def _obstacle(command: str, subject: Subject) -> str | None:
    """Only the first program is looked for, since it may make the others or move PATH."""
    parsed = subprocess.run(["bash", "-O", "extglob", "-nc", "--", command], capture_output=True)
    if parsed.returncode:
        return parsed.stderr.decode(errors="replace").partition("\n")[0]
    first = split(command)[0]
    program = first.words[0] if first.words and first.is_literal else ":"
    if program in _shell_words() or not re.fullmatch(r"[\w ./~+-]+", program):
        return None
    if re.match(rf"{re.escape(program)}\s*\(", command):  # It defines a function.
        return None
    if "/" not in program:
        return None if shutil.which(program) else f"{program} is not on PATH"
    path = subject.root / os.path.expanduser(program)
    if shutil.which(path):
        return None
    return f"{program} {'is not executable' if path.exists() else 'does not exist'}"


def _lost_script(command: str, root: Path) -> str | None:
    first = split(command)[0]
    if "-m" in first.words:  # A module may be installed anywhere.
        return None
    named = sorted(scripts_of(command, root) & {*map(os.path.normpath, first.words)})
    return next((f"{name} does not exist" for name in named if not (root / name).exists()), None)


@cache
def _shell_words() -> list[str]:
    return subprocess.check_output(["bash", "-c", "compgen -bk"], text=True).split()
