"""The view on a run of this very process. It needs the main thread, so the run gets another."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.events import Fleeting, Record
from pawl.journal.writer import Observer
from pawl.tools.confirmation import terminal
from pawl.views.live.app import LiveView
from pawl.views.result import Result


class Relay(Observer):
    """Holds events until the next frame, so that the run never waits for the screen."""

    def __init__(self) -> None:
        self.has_news = threading.Event()
        self._is_open = True
        self._pending: deque[Record | tuple[str, Fleeting]] = deque()

    def recall(self, record: Record) -> None:
        self._pending.append(record)

    def record(self, record: Record) -> None:
        self._pending.append(record)
        self.has_news.set()

    def glimpse(self, scope: str, event: Fleeting) -> None:
        self._pending.append((scope, event))

    def close(self) -> None:
        self._is_open = False
        self.has_news.set()

    def feed(self, view: Observer) -> bool:
        is_open = self._is_open
        for _ in range(len(self._pending)):
            if isinstance(item := self._pending.popleft(), Record):
                view.record(item)
            else:
                view.glimpse(*item)
        return is_open


def watched(start: Callable[[Halt, list[Observer]], Result], halt: Halt) -> Result:
    relay = Relay()
    stop = partial(halt.trip, Fault(catalog.INTERRUPTED, "Stopped from the live view."))
    view = LiveView(relay, stop, halt)
    terminal.lend = view.step_aside
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(start, halt, [relay])
        run.add_done_callback(lambda _: relay.close())
        relay.has_news.wait()
        try:
            if not (run.done() and run.exception()):  # A false start needs no screen.
                view.show()
        finally:
            stop()
    return run.result()
