"""Runs a function in a background thread, without the import time of `concurrent.futures`."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def start_in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start `work` in a thread. Return a function that waits for its result or raises its error."""
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:  # noqa: BLE001 - raised again by wait
            errors.append(error)

    def wait() -> T:
        thread.join()
        if errors:
            raise errors[0]
        return results[0]

    thread = threading.Thread(target=run)
    thread.start()
    return wait
