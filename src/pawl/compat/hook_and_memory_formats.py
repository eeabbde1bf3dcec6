"""Hand the hook and memory formats of architect and Plan Forge to the engine, each on first use."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from pawl.engine.hook_and_memory_formats import Formats
from pawl.journal.writer import Journal
from pawl.settings.schema import Settings

if TYPE_CHECKING:
    from pawl.guardrails.hooks.dispatcher import HookFormat
    from pawl.memory.store import Memory


class CompatFormats(Formats):
    """The formats that every run uses, so that existing hooks and memory files keep working."""

    def hook(self, dialect: str) -> "HookFormat":
        from pawl.compat.architect.hooks import ArchitectHookFormat
        from pawl.compat.forge.hooks import ForgeHookFormat

        return ForgeHookFormat() if dialect == "plan-forge" else ArchitectHookFormat()

    def project_memory(self, root: Path) -> "Memory":
        from pawl.compat.architect.memory import note_store_for

        return note_store_for(root)

    def plan_memory(
        self, settings: Settings, topic: str, journal: Journal
    ) -> "AbstractContextManager[Memory]":
        from pawl.compat.forge.plan_memory import open_plan_memory

        return open_plan_memory(settings, topic, journal)
