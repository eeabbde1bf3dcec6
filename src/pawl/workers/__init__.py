"""The workers, which do the work of an attempt: the built-in agent, and external agents."""

from typing import Protocol


class Worker(Protocol):
    """An agent that does the work of one attempt."""

    def work(self) -> str:
        """Continue the journalled conversation and return its final answer, or raise a `Fault`."""
