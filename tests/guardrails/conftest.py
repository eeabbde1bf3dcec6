import json

import pytest


@pytest.fixture
def logged(project):
    """Makes every run trusted and logged. `logged(event, *fields)` gives those fields' values."""
    file = project.folder / "log.jsonl"
    start_run = project.start_run
    project.start_run = lambda *flags: start_run("--log-file", file, *flags)
    project.env["PAWL_TRUST"] = "1"

    def select(event, *fields):
        entries = map(json.loads, file.read_text().splitlines())
        return [tuple(each[name] for name in fields) for each in entries if each["event"] == event]

    return select
