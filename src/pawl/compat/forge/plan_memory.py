"""Open the memory of a plan: the local file, and the remote store if the settings name one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from pawl.compat.forge.memory import QUEUE, plan_memory, repair
from pawl.failures.fault import Fault
from pawl.journal.writer import Journal
from pawl.memory.store import Entry, Memory, Store
from pawl.settings.schema import Settings

if TYPE_CHECKING:
    from pawl.compat.forge.remote_memory import Remote


class _LocalAndRemote(Struct, frozen=True):
    local: Store
    remote: "Remote"

    def search(self) -> list[Entry]:
        return [*self.remote.entries, *self.local.search()]

    def add(self, entry: Entry) -> None:
        self.local.add(entry)
        self.remote.send(entry)


@contextmanager
def open_plan_memory(settings: Settings, topic: str, journal: Journal) -> Iterator[Memory]:
    """Yield the lessons of earlier plans. Trouble with them is a notice, and never a failure."""
    root = Path(settings.workspace.root).resolve()
    local = plan_memory(root)
    memory: Memory = local
    with ExitStack() as stack:
        try:
            if repaired := repair(local):
                journal.notice(repaired)
            if url := settings.plans.memory_endpoint:
                from pawl.compat.forge.remote_memory import Remote

                remote = Remote(url, topic, plan_memory(root, QUEUE), journal)
                stack.enter_context(remote.in_step())
                memory = _LocalAndRemote(local, remote)
        except Fault as fault:
            journal.notice(fault)
        yield memory
