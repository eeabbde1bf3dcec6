"""Reasons to end that come from outside the run."""

from pathlib import Path

from pawl.compat.ralph.files.markers import take_request
from pawl.failures import catalog
from pawl.failures.fault import Fault


def honour_requests(root: Path) -> None:
    if take_request(root, "stop"):
        raise Fault(catalog.HATS_STOPPED, "A stop was requested.")
    if take_request(root, "restart"):
        raise Fault(catalog.HATS_RESTART, "A restart was requested.")
