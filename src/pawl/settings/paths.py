"""Where pawl keeps what is not the project's."""

import os
from pathlib import Path

FILE_NAMES = ("pawl.yaml", "pawl.yml", ".pawl.yaml", ".architect.yaml", ".architect.yml")
"""The names of a project's settings file. The first one that exists is read."""
FORGE_FILE = ".forge.json"
"""A project's settings in Plan Forge's format."""
KEYS_FILE = ".forge/secrets.json"
"""In the workspace: a source of keys that the model may not read."""


def state_dir() -> Path:
    """Journals and snapshots: out of reach of the model and of `git clean`."""
    if chosen := os.environ.get("PAWL_STATE_DIR"):
        return Path(chosen).expanduser().absolute()
    return _xdg("XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def config_home() -> Path:
    """Every program's folder of settings lies in it."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default, "pawl")
