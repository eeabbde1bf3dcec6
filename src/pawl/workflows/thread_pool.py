"""Working through a queue with a fixed number of threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")


def work_through(
    items: Sequence[Item], workers: int, work: Callable[[Item, int], Done]
) -> list[Done]:
    """`work` is also told its worker's number. Once it raises, no further item is begun."""
    idle: SimpleQueue[int] = SimpleQueue()
    for number in range(1, min(workers, len(items)) + 1):
        idle.put(number)
    errors: list[Exception] = []

    def take(item: Item) -> Done:
        if errors:
            raise errors[0]
        worker = idle.get()
        try:
            return work(item, worker)
        except Exception as error:
            errors.append(error)
            raise
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(take, items))
