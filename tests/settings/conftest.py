import os

import pytest

from pawl.settings.load import ENV_KEYS, ENV_PREFIXES


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current directory, with none of the developer's own settings in force."""
    folder = tmp_path / "my projéct"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", os.fspath(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", os.fspath(tmp_path / "config"))
    for name in (prefix + name for prefix in ENV_PREFIXES for name in ENV_KEYS):
        monkeypatch.delenv(name, raising=False)
    return folder
