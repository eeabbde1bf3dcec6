"""Parses a Markdown plan as people write it, and reports the lines that it cannot use."""

from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import read_text
from pawl.workflows.plans.plan import Plan


def read_plan(path: Path) -> Plan:
    """Read and parse a plan file."""
    try:
        text = read_text(path)
    except Fault as fault:
        raise Fault(catalog.PLAN_PARSE, fault.evidence, plan=str(path)) from None
    return parse_plan(text, str(path))


def parse_plan(text: str, name: str) -> Plan:
    """Parse the text of a plan, or raise a fault that lists its errors as `name:line`."""
    # Imported here, so that only a process that parses a plan loads the Markdown library.
    from pawl.workflows.plans.parser.document import read_document

    return read_document(text, name)
