"""A first pawl.yaml: how this project runs its tests, judged by its files and running none."""

import json
import re
from pathlib import Path
from textwrap import indent

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault


class Clue(Struct, frozen=True):
    """Files that match one of the globs, and that hold `pattern` if there is one."""

    globs: str
    pattern: str | None = None

    def find(self, root: Path) -> Path | None:
        files = (path for glob in self.globs.split() for path in sorted(root.glob(glob)))
        return next((path for path in files if path.is_file() and self.holds(path)), None)

    def holds(self, path: Path) -> bool:
        if self.pattern is None:
            return True
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return bool(re.search(self.pattern, text, re.MULTILINE))


class TestScript(Clue, frozen=True):
    """A manifest with a `scripts.test` other than the placeholder of `npm init`."""

    def holds(self, path: Path) -> bool:
        try:
            manifest = json.loads(path.read_bytes())
        except ValueError as error:
            raise Fault(catalog.CONFIG_INVALID, f"{path}: not valid JSON: {error}") from None
        match manifest:
            case {"scripts": {"test": str(script)}}:
                return bool(script.strip()) and "no test specified" not in script
        return False


class Toolchain(Struct, frozen=True):
    """The first command whose clue is found, with `{}` filled by the first such launcher."""

    commands: tuple[tuple[Clue, str], ...]
    launchers: tuple[tuple[Clue, str], ...] = ()
    plain: str = ""


class Detected(Struct, frozen=True):
    command: str
    evidence: str
    """The file that gave it away."""


_PYTHON_MANIFESTS = "pyproject.toml setup.cfg setup.py tox.ini Pipfile requirements*.txt"
_PYTHON_TESTS = "test_*.py *_test.py tests/**/test_*.py tests/**/*_test.py test/**/test_*.py"
_TEST_CASE = r"^class .*TestCase\b"

TOOLCHAINS = (
    Toolchain(
        commands=(
            (Clue("pytest.ini pytest.toml conftest.py test*/conftest.py"), "{} -m pytest -q"),
            (Clue(_PYTHON_MANIFESTS, r"^[^#\n]*\bpytest\b"), "{} -m pytest -q"),
            (Clue("manage.py", "django"), "{} manage.py test"),
            # unittest would pass over plain test functions in silence.
            (Clue(_PYTHON_TESTS, r"^(async )?def test|^(import|from) pytest"), "{} -m pytest -q"),
            (Clue("tests/test*.py", _TEST_CASE), "{} -m unittest discover -s tests"),
            (Clue("test/test*.py", _TEST_CASE), "{} -m unittest discover -s test"),
            (Clue("test*.py", _TEST_CASE), "{} -m unittest discover"),
            (Clue(_PYTHON_TESTS), "{} -m pytest -q"),
        ),
        launchers=(
            (Clue("uv.lock"), "uv run python"),
            (Clue("poetry.lock"), "poetry run python"),
            (Clue("pdm.lock"), "pdm run python"),
            (Clue("Pipfile"), "pipenv run python"),
            (Clue("pyproject.toml", r"^\[tool\.poetry\b"), "poetry run python"),
            (Clue(".venv/bin/python"), ".venv/bin/python"),
            (Clue("venv/bin/python"), "venv/bin/python"),
        ),
        plain="python3",
    ),
    Toolchain(
        commands=((TestScript("package.json"), "{} test"),),
        launchers=(
            (Clue("pnpm-lock.yaml"), "pnpm"),
            (Clue("yarn.lock"), "yarn"),
            (Clue("bun.lock bun.lockb"), "bun run"),  # `bun test` would not run the script.
            (Clue("package.json", r'"packageManager"\s*:\s*"pnpm@'), "pnpm"),
            (Clue("package.json", r'"packageManager"\s*:\s*"yarn@'), "yarn"),
        ),
        plain="npm",
    ),
    Toolchain(
        (
            (Clue("Cargo.toml", r"^\[workspace\]"), "cargo test --workspace"),
            (Clue("Cargo.toml"), "cargo test"),
        )
    ),
    Toolchain(((Clue("go.mod"), "go test ./..."),)),
    Toolchain(((Clue("pom.xml"), "{} -B test"),), ((Clue("mvnw"), "./mvnw"),), "mvn"),
    Toolchain(
        commands=((Clue("build.gradle* settings.gradle*"), "{} test"),),
        launchers=((Clue("gradlew"), "./gradlew"),),
        plain="gradle",
    ),
    Toolchain(((Clue("*.sln *.slnx *.csproj *.fsproj"), "dotnet test"),)),
    Toolchain(((Clue("mix.exs"), "mix test"),)),
    Toolchain(((Clue("Package.swift"), "swift test"),)),
    Toolchain(((Clue(".rspec"), "{}"),), ((Clue("Gemfile"), "bundle exec rspec"),), "rspec"),
    Toolchain(((TestScript("composer.json"), "composer test"),)),
    Toolchain(((Clue("GNUmakefile makefile Makefile", r"^test[ \t]*:(?!:?=)"), "make test"),)),
    Toolchain(((Clue("justfile Justfile .justfile", r"^@?test( .*)?:(?!=)"), "just test"),)),
)

_HEAD = """\
# Settings for pawl. `pawl validate-config` checks them.

# llm:
#   model: PROVIDER/NAME   # Unset: chosen by the API key that you have set.

"""
_BUDGET = """\
# costs:
#   budget_usd: 5          # The most that one run may spend.
"""
_GATE = """\
# pawl runs these itself when the model says that it is done, and exits 0 only if they pass.
quality_gates:
  - name: tests
    command: {}
"""


class Preset(Struct, frozen=True):
    purpose: str
    sections: str = ""
    """YAML, for any section but `guardrails`."""
    guardrails: str = ""
    """YAML, for the keys of that section besides the gate."""
    tests: str | None = None
    """The gate, if the project's files suggest none."""
    advice: str = "Follow the conventions of the code around your change."
    """For the model."""


PLAIN = Preset("The project's tests as the gate")
_KEYS = 'sensitive_files: [.env, .env.local, "*.pem", "*.key"]\n'

PRESETS = {
    "python": Preset(
        "A Python project: tests as the gate, and no debugger left behind",
        guardrails=_KEYS
        + r"""code_rules:
  - pattern: '\bbreakpoint\(\)|\bpdb\.set_trace\('
    message: Remove the debugger call.
    severity: block
  - pattern: '^\s*except\s*:'
    message: Name the exceptions that you expect.
""",
        tests="python3 -m pytest -q",
        advice="Give new functions type hints and tests. Prefer the standard library.",
    ),
    "node-react": Preset(
        "Node and React: tests as the gate, and no focused test left behind",
        guardrails=_KEYS
        + r"""code_rules:
  - pattern: '\b(describe|it|test)\.only\('
    message: A focused test switches the others off.
    severity: block
  - pattern: 'dangerouslySetInnerHTML|@ts-ignore'
    message: Avoid this, or say in a comment why it is safe.
""",
        tests="npm test",
        advice="Test components by what a user sees. Let the package manager edit the lock file.",
    ),
    "ci": Preset(
        "A CI job: no questions, a budget and a deadline, nothing published",
        "run:\n  confirm_mode: yolo\n  timeout: 1800\ncosts:\n  budget_usd: 5\n",
        _KEYS
        + r"""protected_files: [".github/workflows/*", .gitlab-ci.yml]
blocked_commands: ['\bgit\s+push\b', '\b(npm|cargo|uv)\s+publish\b', '\btwine\s+upload\b']
""",
    ),
    "paranoid": Preset(
        "You approve every call; small changes only, and no deleting",
        "run:\n  confirm_mode: confirm-all\n  max_steps: 40\ncosts:\n  budget_usd: 2\n"
        "workspace:\n  allow_delete: false\ncommands:\n  allowed_only: true\n",
        _KEYS + "max_files_modified: 10\nmax_lines_changed: 400\nrequire_test_after_edit: true\n",
        advice="Make the smallest change that does the task, and add no dependency.",
    ),
    "yolo": Preset(
        "No questions and no guardrails; the sandbox and the default budget still hold",
        "run:\n  confirm_mode: yolo\nworkspace:\n  allow_delete: true\n",
    ),
}


def detect(root: Path) -> list[Detected]:
    """The test command of each toolchain that the project uses, the likeliest first."""
    return [found for toolchain in TOOLCHAINS if (found := _detect(toolchain, root))]


def starter_text(command: str | None, preset: Preset = PLAIN) -> str:
    gate = _GATE.format(command or "YOUR TEST COMMAND")
    if command or preset.guardrails:
        rules = preset.guardrails + (gate if command else _commented(gate))
        guardrails = f"guardrails:\n{indent(rules, '  ')}"
    else:
        guardrails = _commented(f"guardrails:\n{indent(gate, '  ')}")
    return f"{_HEAD}{preset.sections or _BUDGET}\n{guardrails}"


def _commented(text: str) -> str:
    return indent(text, "# ")


def _detect(toolchain: Toolchain, root: Path) -> Detected | None:
    for clue, command in toolchain.commands:
        if path := clue.find(root):
            launchers = (launcher for sign, launcher in toolchain.launchers if sign.find(root))
            launcher = next(launchers, toolchain.plain)
            return Detected(command.format(launcher), str(path.relative_to(root)))
    return None
