"""The tools that search and count a project's memories."""

from msgspec.structs import replace

from pawl.compat.architect.memory import note_store_for
from pawl.compat.forge.local_memory import QUEUE, find_damaged_lines, lesson_store_for
from pawl.diagnosis.masking import build_masker
from pawl.failures.halt import Halt
from pawl.memory.store import MemoryEntry, rank_by_relevance
from pawl.server.project import Project
from pawl.server.tools.base import Limit, ServerTool, build_list_answer


class RecallTool(ServerTool, frozen=True, kw_only=True):
    """Search lessons from earlier work on this project, best first: what failed, and what fixed
    it. They are hints, and may be out of date."""

    name = "memory_recall"

    query: str
    limit: Limit = 10

    def answer(self, project: Project, halt: Halt) -> object:
        found = reversed(rank_by_relevance(read_masked_memories(project), self.query))
        advice = "No lesson matches. Try a file name or an error's words, or go on without."
        return build_list_answer("lessons", found, self.limit, advice)


class MemoryReportTool(ServerTool, frozen=True):
    """Count the project's memories, and name the lines that cannot be read."""

    name = "forge_memory_report"

    def answer(self, project: Project, halt: Halt) -> object:
        lessons = lesson_store_for(project.root)
        damaged = list(find_damaged_lines(lessons.folder.read(lessons.name)))
        counts = {
            "lessons": len(lessons.search()),
            "notes": len(note_store_for(project.root).search()),
            "queued_for_remote": len(lesson_store_for(project.root, QUEUE).search()),
        }
        if damaged:
            advice = f"The next plan run moves these lines out of {lessons.name}."
            return counts | {"damaged_lines": damaged, "message": advice}
        empty = "Nothing is remembered yet. A run leaves a lesson when it fixes a failing gate."
        return counts | {"message": None if any(counts.values()) else empty}


def read_masked_memories(project: Project) -> list[MemoryEntry]:
    """Return the project's notes and lessons, masked, since people write in these files too."""
    mask, stores = build_masker(project.load_settings()), (note_store_for, lesson_store_for)
    entries = (entry for store in stores for entry in store(project.root).search())
    return [replace(entry, text=mask(entry.text)) for entry in entries]
