"""Ralph's name and exit status for each way in which a run can end."""

from typing import NamedTuple

from pawl.failures import catalog
from pawl.failures.fault import Failure


class Ending(NamedTuple):
    reason: str
    exit: int


COMPLETED = Ending("completed", 0)
CANCELLED = Ending("cancelled", 0)
_BY_ROW = {
    catalog.HATS_CANCELLED: CANCELLED,
    catalog.HATS_CANCELLED_FAILING: CANCELLED._replace(exit=1),
    catalog.HATS_ITERATIONS: Ending("max_iterations", 2),
    catalog.RUN_TIMEOUT: Ending("max_runtime", 2),
    catalog.BUDGET_EXCEEDED: Ending("max_cost", 2),
    catalog.HATS_FAILING: Ending("consecutive_failures", 1),
    catalog.HATS_THRASHING: Ending("loop_thrashing", 1),
    catalog.HATS_GARBLED: Ending("validation_failure", 1),
    catalog.HATS_STALE: Ending("loop_stale", 1),
    catalog.HATS_STOPPED: Ending("stopped", 1),
    catalog.HATS_RESTART: Ending("restart_requested", 3),
    catalog.WORKSPACE_GONE: Ending("workspace_gone", 1),
    catalog.INTERRUPTED: Ending("interrupted", 130),
}


def ending_of(failure: Failure | None) -> Ending:
    return _BY_ROW.get(failure.row, Ending("error", 1)) if failure else COMPLETED
