"""The file and hook formats that the engine uses but does not define."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from pawl.journal.writer import Journal
from pawl.settings.schema import Settings

if TYPE_CHECKING:
    from pawl.guardrails.hooks.dispatcher import HookFormat
    from pawl.memory.store import Memory


class Formats:
    """Whoever starts a run hands in a subclass. A run without hooks and memory needs none."""

    def hook(self, dialect: str) -> "HookFormat":
        """Return how hooks with this `dialect` setting are called and how they answer."""
        raise NotImplementedError

    def project_memory(self, root: Path) -> "Memory":
        """Return the notes that all runs in a workspace share."""
        raise NotImplementedError

    def plan_memory(
        self, settings: Settings, topic: str, journal: Journal
    ) -> "AbstractContextManager[Memory]":
        """Open the lessons that the slices of plans leave for each other."""
        raise NotImplementedError
