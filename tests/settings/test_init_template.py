import pytest

from pawl.compat.settings import read_settings
from pawl.settings.init_template import detect_test_commands, render_settings_file

JEST = '\ufeff{"scripts": {"test": "jest"}}'
NPM_INIT = """{"directories": {"test": "test"},
"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}"""
CASE = "import unittest\nclass Adding(unittest.TestCase): ...\n"


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"pyproject.toml": 'dev = ["pytest"]', "uv.lock": ""}, "uv run python -m pytest -q"),
        ({"tests/conftest.py": "", "poetry.lock": ""}, "poetry run python -m pytest -q"),
        ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests"),
        ({"test_a.py": CASE, "test_b.py": "def test_b(): ..."}, "python3 -m pytest -q"),
        ({"package.json": JEST}, "npm test"),
        ({"package.json": JEST, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": JEST, "bun.lock": ""}, "bun run test"),
        ({"package.json": NPM_INIT}, None),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace"),
        ({"go.mod": "", "Makefile": "test:"}, "go test ./..."),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw -B test"),
        ({"build.gradle.kts": ""}, "gradle test"),
        ({"Makefile": "all:\r\ntest: all\r\n"}, "make test"),
        ({"Makefile": "test := 1\ntest-data:"}, None),
        ({"justfile": "test *args:"}, "just test"),
        ({"pyproject.toml": "# no pytest here"}, None),
    ],
)
def test_the_projects_test_command_becomes_its_gate(here, files, command):
    for name, text in files.items():
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).write_bytes(text.encode())
    found = next((detected.command for detected in detect_test_commands(here)), None)
    (here / "pawl.yaml").write_text(render_settings_file(found))
    gates = read_settings().guardrails.quality_gates
    assert [gate.command for gate in gates] == ([command] if command else [])
