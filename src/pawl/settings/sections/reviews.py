"""The sections for the checks that ask a model: the review and the evaluation."""

from typing import Annotated, Literal

from msgspec import Meta

from pawl.settings.sections.base import NonBlank, SettingsSection


class AutoReviewSettings(SettingsSection, frozen=True):
    """The `auto_review` section: a review of the diff by a second agent."""

    enabled: bool = False
    """Have a fresh agent review the diff once the gates pass."""
    review_model: NonBlank | None = None
    """The reviewer's model. Unset: the one that did the work."""
    max_fix_passes: Annotated[int, Meta(ge=0, le=3)] = 1
    """How many times findings are sent back to the worker to fix. 0 only reports them."""


class EvaluationSettings(SettingsSection, frozen=True):
    """The `evaluation` section: a second agent's judgement of whether the task is done."""

    mode: Literal["off", "basic", "full"] = "off"
    """`basic` has a fresh agent judge whether the task is done; `full` also sends the work back."""
    max_retries: Annotated[int, Meta(ge=1, le=5)] = 2
    """How many times `full` sends the work back."""
    confidence_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.8
    """If the judge's confidence is below this, the result is partial."""
