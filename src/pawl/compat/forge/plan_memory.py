"""Open the memory of a plan: the local file, and the remote store if the settings name one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from pawl.compat.forge.local_memory import QUEUE, lesson_store_for, repair_store
from pawl.failures.fault import Fault
from pawl.journal.writer import Journal
from pawl.memory.store import Memory, MemoryEntry, MemoryStore
from pawl.settings.schema import Settings

if TYPE_CHECKING:
    from pawl.compat.forge.remote_memory import RemoteMemory


class _LocalAndRemote(Struct, frozen=True):
    """A memory that reads from and adds to both the local file and the remote store."""

    local: MemoryStore
    remote: "RemoteMemory"

    def search(self) -> list[MemoryEntry]:
        """Return the remote store's entries, and then the local ones."""
        return [*self.remote.entries, *self.local.search()]

    def add(self, entry: MemoryEntry) -> None:
        """Store an entry locally, and send it to the remote store."""
        self.local.add(entry)
        self.remote.send(entry)


@contextmanager
def open_plan_memory(settings: Settings, topic: str, journal: Journal) -> Iterator[Memory]:
    """Yield the lessons of earlier plans. A fault in opening them is a notice, not a failure."""
    root = Path(settings.workspace.root).resolve()
    local = lesson_store_for(root)
    memory: Memory = local
    with ExitStack() as stack:
        try:
            if repaired := repair_store(local):
                journal.notice(repaired)
            if url := settings.plans.memory_endpoint:
                from pawl.compat.forge.remote_memory import RemoteMemory

                remote = RemoteMemory(url, topic, lesson_store_for(root, QUEUE), journal)
                stack.enter_context(remote.synchronize())
                memory = _LocalAndRemote(local, remote)
        except Fault as fault:
            journal.notice(fault)
        yield memory
