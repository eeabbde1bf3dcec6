"""Runs a function on a queue of items with a fixed number of threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Returned = TypeVar("Returned")


def map_in_slots(
    items: Sequence[Item], slots: int, work: Callable[[Item, int], Returned]
) -> list[Returned]:
    """Call `work` with each item and the number of its slot, and return the results in order.

    Once it raises, no further item is begun.
    """
    idle: SimpleQueue[int] = SimpleQueue()
    for number in range(1, min(slots, len(items)) + 1):
        idle.put(number)
    errors: list[Exception] = []

    def run_in_slot(item: Item) -> Returned:
        if errors:
            raise errors[0]
        slot = idle.get()
        try:
            return work(item, slot)
        except Exception as error:
            errors.append(error)
            raise
        finally:
            idle.put(slot)

    with ThreadPoolExecutor(slots) as pool:
        return list(pool.map(run_in_slot, items))
