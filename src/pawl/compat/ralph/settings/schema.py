"""The keys of `ralph.yml`. These types only check a file: nothing keeps an instance of them."""

from typing import Any

from pawl.settings.sections.base import Count, Dollars, Line, Seconds, Section
from pawl.settings.sections.hats import (
    EventLoop,
    Features,
    Hat,
    HatGate,
    HatSkills,
    LifecycleHooks,
    Memories,
    Scratchpad,
    Tasks,
)
from pawl.settings.sections.workers import PromptMode

# `*` is any name.
IDLE_KEYS = (
    "RObot",
    "_suppress_warnings",
    "adapters.*.enabled",
    "adapters.*.tool_permissions",
    "agent_priority",
    "archive_prompts",
    "cli.default_mode",
    "cli.idle_timeout_secs",
    "cli.pty_interactive",
    "cli.pty_mode",
    "enable_metrics",
    "event_loop.checkpoint_interval",
    "event_loop.context_window_tokens",
    "event_loop.idle_timeout_secs",
    "event_loop.mutation_score_warn_threshold",
    "event_loop.starting_hat",
    "events",
    "features.auto_merge",
    "features.loop_naming",
    "max_tokens",
    "memories.filter",
    "retry_delay",
    "skills.overrides.*.tags",
    "tui",
)
# The first version's flat keys, and their names in `event_loop`.
FLAT_KEYS = {
    "prompt_file": "prompt_file",
    "completion_promise": "completion_promise",
    "max_iterations": "max_iterations",
    "max_runtime": "max_runtime_seconds",
    "max_cost": "max_cost_usd",
}


class Backend(Section, frozen=True):
    type: Line | None = None
    command: Line | None = None
    agent: Line | None = None
    args: tuple[str, ...] = ()


class RalphHat(Hat, frozen=True):
    scratchpad: Line | Scratchpad | None = None  # type: ignore[assignment]
    extra_instructions: tuple[str, ...] = ()
    backend: Line | Backend | None = None
    backend_args: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class Cli(Section, frozen=True):
    backend: Line | None = None
    command: Line | None = None
    args: tuple[str, ...] = ()
    prompt_mode: PromptMode | None = None
    prompt_flag: Line | None = None


class Core(Section, frozen=True):
    scratchpad: Line | Scratchpad | None = None
    specs_dir: Line | None = None
    guardrails: tuple[Line, ...] = ()


class Backpressure(Section, frozen=True):
    gates: tuple[HatGate, ...] = ()


class Adapter(Section, frozen=True):
    timeout: Seconds | None = None


class RalphFile(Section, frozen=True):
    name: Any = None
    description: Any = None
    event_loop: EventLoop = EventLoop()
    cli: Cli = Cli()
    core: Core = Core()
    hats: dict[str, RalphHat] | None = None
    backpressure: Backpressure = Backpressure()
    memories: Memories = Memories()
    tasks: Tasks = Tasks()
    skills: HatSkills = HatSkills()
    features: Features = Features()
    hooks: LifecycleHooks = LifecycleHooks()
    adapters: dict[str, Adapter] | None = None
    agent: Line | None = None
    verbose: bool = False
    prompt_file: str | None = None
    completion_promise: Line | None = None
    max_iterations: Count | None = None
    max_runtime: Seconds | None = None
    max_cost: Dollars | None = None
