"""What an attempt needs of whoever does its work."""

from typing import Protocol


class Worker(Protocol):
    def work(self) -> str:
        """Carry the conversation in the journal on to a final answer, or raise a `Fault`."""
