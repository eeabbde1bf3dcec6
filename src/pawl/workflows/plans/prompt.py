"""Builds the prompt for a slice's worker."""

from pawl.failures.fault import Failure
from pawl.workflows.plans.plan import Plan, Slice


def prompt_for(
    plan: Plan,
    part: Slice,
    last_failure: Failure | None = None,
    approach: str = "",
    lessons: str = "",
) -> str:
    """Return the prompt for one try at a slice. `last_failure` is how the try before failed."""
    files = [*part.scope, *["any new test file"] * bool(part.scope and part.may_add_tests)]
    notes = {
        "What holds for the whole plan": plan.context,
        "The only files that you may change": "\n".join(f"- {glob}" for glob in files),
        "The approach that a panel agreed on": approach,
        "Lessons from earlier work, which may be out of date": lessons,
        "An earlier try failed, and its edits are still there": last_failure
        and last_failure.evidence,
    }
    return (
        f'Do this one slice of the plan "{plan.title}", and no other. Leave the plan\'s file as '
        f"it is, and do not commit: that is done for you.\n\n{part.text.strip()}"
    ) + "".join(f"\n\n## {title}\n{text.strip()}" for title, text in notes.items() if text)
