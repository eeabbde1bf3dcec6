"""The live view of a run in this process.

The view needs the main thread, so the run gets another.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.events import Record, TransientEvent
from pawl.journal.observer import Observer
from pawl.tools.confirmation import terminal
from pawl.views.live.app import LiveView
from pawl.views.result import Result


class EventBuffer(Observer):
    """An observer that holds events until the next frame, so the run never waits for the screen."""

    def __init__(self) -> None:
        self.is_ready = threading.Event()
        """Set once the run has written a record or has ended."""
        self._is_open = True
        self._pending: deque[Record | tuple[str, TransientEvent]] = deque()

    def recall(self, record: Record) -> None:
        self._pending.append(record)

    def record(self, record: Record) -> None:
        self._pending.append(record)
        self.is_ready.set()

    def glimpse(self, scope: str, event: TransientEvent) -> None:
        self._pending.append((scope, event))

    def close(self) -> None:
        self._is_open = False
        self.is_ready.set()

    def feed(self, view: Observer) -> bool:
        """Pass the buffered events to `view`, and return whether the run is still running."""
        is_open = self._is_open
        for _ in range(len(self._pending)):
            if isinstance(item := self._pending.popleft(), Record):
                view.record(item)
            else:
                view.glimpse(*item)
        return is_open


def run_with_live_view(start: Callable[[Halt, list[Observer]], Result], halt: Halt) -> Result:
    """Run `start` in another thread while the live view is shown, and return its result.

    Quitting the view stops the run.
    """
    buffer = EventBuffer()
    stop = partial(halt.trip, Fault(catalog.INTERRUPTED, "Stopped from the live view."))
    view = LiveView(buffer, stop, halt)
    terminal.with_view_suspended = view.suspend_for_prompt
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(start, halt, [buffer])
        run.add_done_callback(lambda _: buffer.close())
        buffer.is_ready.wait()
        try:
            if not (run.done() and run.exception()):  # A run that failed to start needs no view.
                view.show()
        finally:
            stop()
    return run.result()
