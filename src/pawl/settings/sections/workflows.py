"""`pawl run-plan`."""

from typing import Annotated, Literal

from msgspec import Meta

from pawl.settings.sections.base import Count, CountOrZero, Dollars, Line, Seconds, Section


class Ralph(Section, frozen=True):
    max_iterations: Count = 25
    """Iterations of a loop."""
    max_cost: Dollars | None = None
    """A loop's budget, where `costs.budget_usd` is not set."""
    max_time: Seconds | None = None
    """A loop's deadline, where `run.timeout` is not set."""
    completion_tag: Line = "COMPLETE"
    """What the model says when the task is done."""
    agent: Line = "build"
    """The agent of each iteration."""


class Parallel(Section, frozen=True):
    workers: Count = 3
    """How many tasks are worked on at once."""
    agent: Line = "build"
    """The agent of each task."""
    max_steps: Count | None = None
    """Model turns for each task, where `run.max_steps` is not set."""
    budget_per_worker: Dollars | None = None
    """The most that one try at a task may spend."""
    timeout_per_worker: Seconds | None = None
    """The longest that one try at a task may take."""


class Worktrees(Section, frozen=True):
    setup: Line | None = None
    """A command that prepares each new worktree, such as `npm ci`. It has the network."""
    timeout: Seconds = 1800
    """Seconds before `setup`, or a commit with its hooks, is killed."""
    copy: tuple[Line, ...] = ()
    """Files, folders or globs to copy into each new worktree, such as `.env`. Never committed."""


Url = Annotated[str, Meta(pattern=r"^https?://[^\s/@]+(/\S*)?$", description="an HTTP(S) URL")]


class Plans(Section, frozen=True):
    max_retries: CountOrZero | None = None
    """How often a slice's failed gate goes back to one model. Unset: `run.gate_rounds`."""
    escalation: tuple[Line, ...] = ()
    """Models that take over a failed slice, in order."""
    max_parallel: Count = 3
    """How many `[P]` slices are worked on at once."""
    slice_timeout: Seconds | None = None
    """Seconds for one try at a slice that sets no limit of its own."""
    gate_timeout: Seconds = 1800
    """Seconds for the gate of a slice that sets no limit of its own."""
    memory_endpoint: Url | None = None
    """A remote store of lessons. It is only advice, so no slice waits for it."""
    hook_files: tuple[Line, ...] = ()
    """Files such as `.github/hooks/PreToolUse.md`, whose bash fences are to run as hooks."""
    trajectory_retention_days: Count = 30
    """Days for which a folder in `.forge/runs` is kept."""
    max_run_history: Count = 50
    """How many folders `.forge/runs` keeps."""
    idle_keys: tuple[str, ...] = ()
    """The keys of `.forge.json` that do nothing here. pawl fills this in, to name them."""


class Quorum(Section, frozen=True):
    mode: Literal["off", "auto", "always", "power", "speed"] = "off"
    """Which slices a panel of models advises on. `auto`: the complex ones."""
    threshold: Annotated[float, Meta(ge=1, le=10)] = 5
    """The complexity, from 1 to 10, at which `auto` calls the panel."""
    agreement: Annotated[float, Meta(ge=0, le=1)] = 0.6
    """The share of the panel that must agree."""
    models: tuple[Line, ...] = ()
    """The panelists."""
    reviewer_model: Line | None = None
    """The model that compares their answers. Unset: `llm.model`."""
    panelist_timeout: Seconds | None = None
    """Seconds after which a panelist is dropped. Unset: 120 for `speed`, else 300."""
    strict_availability: bool = False
    """Stop if a panelist cannot be used, instead of going on without it."""
