"""The budget. Money is set aside before a request, by capping its output, so none is overspent."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import SpendWarned
from pawl.journal.messages import Usage
from pawl.journal.state import Spend, attempt_of
from pawl.journal.writer import Journal
from pawl.models.prices import Rates
from pawl.settings.sections.core import Costs

_LEAST_USEFUL_OUTPUT = 256
_OUTPUT_IF_UNSIZED = 8000


class Budget:
    def __init__(self, costs: Costs, spend: Spend) -> None:
        self._costs = costs
        self._spend = spend
        self.caps: dict[str, float | None] = {}
        """What single attempts may spend, by name."""
        self._held: list[float] = []
        self._released = threading.Condition()

    @contextmanager
    def reserve(
        self, journal: Journal, rates: Rates, prompt_tokens: int, wanted: int | None
    ) -> Iterator[int | None]:
        """Yield the output limit for one request, whose cost must be journalled in the block."""
        # The dearest that the prompt can be: none of it read from the cache, or all written to it.
        written = Usage(prompt_tokens, cache_write_tokens=prompt_tokens)
        prompt = max(written, Usage(prompt_tokens), key=rates.cost)
        with self._released:
            granted = self._grant(journal.scope, rates, prompt, wanted)
            held = rates.cost(replace(prompt, output_tokens=granted or 0))
            self._held.append(held)
        try:
            yield granted
        finally:
            with self._released:
                self._held.remove(held)
                self._released.notify_all()
        warn_at = self._costs.warn_at_usd
        if warn_at and self._spend.usd >= warn_at and not self._spend.warned:
            journal.emit(SpendWarned(warn_at, self._spend.usd))

    def _grant(self, scope: str, rates: Rates, prompt: Usage, wanted: int | None) -> int | None:
        shared, attempt = self._costs.budget_usd, attempt_of(scope)
        usual = self._costs.attempt_budget_usd if rates.known and not shared else 0
        if own := self.caps.get(attempt) or usual:
            left = own - self._spend.by_attempt[attempt]
            wanted = self._within(own, left, rates, prompt, wanted, local=True)
        while shared:
            left, held = shared - self._spend.usd, sum(self._held)
            enough = rates.affordable_output(left - held, prompt) >= (wanted or _OUTPUT_IF_UNSIZED)
            if enough or not held:
                return self._within(shared, left, rates, prompt, wanted)
            # Requests in flight nearly always cost less than was set aside for them.
            self._released.wait()
        return wanted

    def _within(
        self,
        limit: float,
        left: float,
        rates: Rates,
        prompt: Usage,
        wanted: int | None,
        **facts: bool,
    ) -> int:
        wanted = wanted or _OUTPUT_IF_UNSIZED
        affordable = rates.affordable_output(left, prompt)
        if affordable >= min(wanted, _LEAST_USEFUL_OUTPUT):
            return min(wanted, affordable)
        evidence = (
            f"${limit - left:.4f} of ${limit:g} is spent, and the next request could pass it."
        )
        if not rates.known:
            evidence += " These are estimates: the model has no known price (costs.prices_file)."
        more = math.ceil(self._spend.usd + limit)
        raise Fault(
            catalog.BUDGET_EXCEEDED, evidence, more=more, total_cost=self._spend.usd, **facts
        )
