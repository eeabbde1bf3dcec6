"""The check that keeps the placeholders of redacted secrets out of files and commands."""

from collections import Counter

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.tools.context import AttemptContext


def refuse_placeholders(context: AttemptContext, new: str, old: str = "") -> None:
    """Raise a `Fault` if `new` holds a secret's placeholder more often than `old` does."""
    find = context.journal.secrets.placeholders_in
    for placeholder in Counter(find(new)) - Counter(find(old)):
        raise Fault(
            catalog.SECRET_PLACEHOLDER,
            f"Nothing was changed: {placeholder} only stands for a secret that is hidden from you. "
            "Leave the lines that hold it as they are: edit other lines, or append. Where code or "
            "a command needs the value, read it from the environment or from its file.",
        )
