"""Handing an order to Temporal, and waiting for its ledger."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from temporalio.client import WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.fleet.client import connect
from pawl.fleet.messages import Ledger, Order
from pawl.fleet.scheduler import Dispatch

_SECONDS_BETWEEN_LOOKS = 1
_FOR_GOOD = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)


async def hand_in(address: str, queue: str, name: str, order: Order) -> None:
    client = await connect(address)
    once = WorkflowIDReusePolicy.REJECT_DUPLICATE
    try:
        with suppress(WorkflowAlreadyStartedError):  # Just before a kill.
            await client.start_workflow(
                Dispatch.run, order, id=name, task_queue=queue, id_reuse_policy=once
            )
    except RPCError as error:
        raise Fault(catalog.FLEET_UNAVAILABLE, f"{address} refused the job: {error}") from error


async def follow(address: str, name: str, look: Callable[[], None]) -> Ledger | None:
    """`look` is called every so often, and may raise to stop the waiting."""
    client = await connect(address)
    ending = asyncio.create_task(_ledger(client.get_workflow_handle_for(Dispatch.run, name)))
    while not ending.done():
        await asyncio.wait([ending], timeout=_SECONDS_BETWEEN_LOOKS)
        look()
    return ending.result()


async def _ledger(job: WorkflowHandle[Dispatch, Ledger]) -> Ledger | None:
    """An outage of the server is ridden out. None if it has forgotten the job."""
    while True:
        try:
            return await job.result()
        except WorkflowFailureError as error:
            raise Fault(catalog.FLEET_UNAVAILABLE, f"{job.id} ended: {error.cause}") from error
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            if error.status in _FOR_GOOD:
                raise Fault(catalog.FLEET_UNAVAILABLE, f"{job.id}: {error}") from error
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
