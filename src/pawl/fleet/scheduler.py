"""The Temporal workflow: it hands out turns, and the one budget with them."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

from pawl.failures import catalog
from pawl.fleet.messages import ACTIVITY, WORKFLOW, Ledger, Order, Receipt, Setback, Turn

_SHARES_PER_LANE = 4
"""A lost worker forfeits its whole allowance, so most of the money is held back."""


class Purse:
    """With no budget, every allowance is None."""

    def __init__(self, budget: float | None, ledger: Ledger) -> None:
        self._budget, self._ledger = budget, ledger
        self._out: list[float] = []

    @property
    def _free(self) -> float:
        return max((self._budget or 0) - self._ledger.charged - sum(self._out), 0)

    def can_grant(self, least: float) -> bool:
        """If not, it is worth waiting for what the others give back."""
        return not self._out or self._free > least

    def grant(self, least: float, lanes: int) -> float | None:
        if self._budget is None:
            return None
        share = self._free / (_SHARES_PER_LANE * lanes)
        self._out.append(min(max(share, least), self._free))
        return self._out[-1]

    def is_all(self, allowance: float | None) -> bool:
        """No later allowance could be larger than this one, which was just granted."""
        return self._out == [allowance] and self._free < 1e-9

    def settle(self, allowance: float | None, spent: float) -> None:
        if allowance is not None:
            self._out.remove(allowance)
        self._ledger.charged += spent


_MOST_SETBACKS = 4
_LONGEST_TURN = timedelta(days=30)


@workflow.defn(name=WORKFLOW)
class Dispatch:
    @workflow.init
    def __init__(self, order: Order) -> None:
        self._order, self._ledger = order, order.ledger
        self._purse = Purse(order.budget, order.ledger)
        self._lanes = min(order.at_once, len(order.waiting))

    @workflow.run
    async def run(self, order: Order) -> Ledger:
        await asyncio.gather(*(self._lane() for _ in range(self._lanes)))
        if order.waiting:
            workflow.continue_as_new(order)
        return self._ledger

    async def _lane(self) -> None:
        waiting = self._order.waiting
        while waiting:
            receipt = await self._see_through(waiting.pop(0))
            self._ledger.setback = self._ledger.setback or receipt.setback
            if _ran_dry(receipt) or (self._order.chained and not receipt.passed):
                waiting.clear()
            if workflow.info().is_continue_as_new_suggested():
                break
        self._lanes -= 1

    async def _see_through(self, task: int) -> Receipt:
        """Turns follow each other until the task has a result, or is given up."""
        setbacks, least = 0, 0.0
        while True:
            allowance = await self._allowance(least)
            is_all = self._purse.is_all(allowance)
            receipt = await self._turn(task, allowance)
            self._purse.settle(allowance, receipt.spent)
            if allowance is not None and _ran_dry(receipt):
                if is_all:
                    return receipt
                least = 2 * allowance
            elif receipt.setback and (setbacks := setbacks + 1) < _MOST_SETBACKS:
                await workflow.sleep(setbacks)
            else:
                return receipt

    async def _allowance(self, least: float) -> float | None:
        while not self._purse.can_grant(least):  # Another lane may wake first, and take the money.
            await workflow.wait_condition(lambda: self._purse.can_grant(least))
        return self._purse.grant(least, self._lanes)

    async def _turn(self, task: int, allowance: float | None) -> Receipt:
        order = self._order
        self._ledger.turns += 1
        try:
            receipt: Receipt = await workflow.execute_activity(
                ACTIVITY,
                Turn(order.job, order.remote, order.spec, task, self._ledger.turns, allowance),
                result_type=Receipt,
                start_to_close_timeout=_LONGEST_TURN,
                heartbeat_timeout=timedelta(seconds=order.lost_after),
                # A retry by the server would spend the same allowance again.
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            lost = Setback(catalog.TASK_LOST.code, f"Task {task}: {error.cause}")
            return Receipt(allowance or 0, setback=lost)
        return receipt


def _ran_dry(receipt: Receipt) -> bool:
    return bool(receipt.setback and receipt.setback.code == catalog.BUDGET_EXCEEDED.code)
