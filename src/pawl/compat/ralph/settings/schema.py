"""The keys of `ralph.yml`. These types only check a file: nothing keeps an instance of them."""

from typing import Any

from pawl.settings.sections.base import Count, Dollars, NonBlank, Seconds, SettingsSection
from pawl.settings.sections.hats import (
    Hat,
    HatEventLoop,
    HatFeatures,
    HatGate,
    HatMemories,
    HatScratchpad,
    HatSkills,
    HatTasks,
    LifecycleHooks,
)
from pawl.settings.sections.workers import PromptMode

# The keys that Ralph knows and pawl ignores. `*` matches any name.
IGNORED_KEYS = (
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
# The top-level keys of Ralph's first version, and their names in `event_loop`.
FLAT_KEYS = {
    "prompt_file": "prompt_file",
    "completion_promise": "completion_promise",
    "max_iterations": "max_iterations",
    "max_runtime": "max_runtime_seconds",
    "max_cost": "max_cost_usd",
}


class RalphBackend(SettingsSection, frozen=True):
    """A hat's `backend`, when it is a mapping and not only a name."""

    type: NonBlank | None = None
    command: NonBlank | None = None
    agent: NonBlank | None = None
    args: tuple[str, ...] = ()


class RalphHat(Hat, frozen=True):
    """A hat as Ralph writes it, with the keys that translation turns into pawl's."""

    scratchpad: NonBlank | HatScratchpad | None = None  # type: ignore[assignment]
    extra_instructions: tuple[str, ...] = ()
    backend: NonBlank | RalphBackend | None = None
    backend_args: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class RalphCli(SettingsSection, frozen=True):
    """The `cli` section, which chooses the run's backend."""

    backend: NonBlank | None = None
    command: NonBlank | None = None
    args: tuple[str, ...] = ()
    prompt_mode: PromptMode | None = None
    prompt_flag: NonBlank | None = None


class RalphCore(SettingsSection, frozen=True):
    """The `core` section: the scratchpad, the folder of specs and the rules for every prompt."""

    scratchpad: NonBlank | HatScratchpad | None = None
    specs_dir: NonBlank | None = None
    guardrails: tuple[NonBlank, ...] = ()


class RalphBackpressure(SettingsSection, frozen=True):
    """The `backpressure` section, which lists the gates."""

    gates: tuple[HatGate, ...] = ()


class RalphAdapter(SettingsSection, frozen=True):
    """One backend's entry in the `adapters` section."""

    timeout: Seconds | None = None


class RalphFile(SettingsSection, frozen=True):
    """A whole `ralph.yml`, including the top-level keys of Ralph's first version."""

    name: Any = None
    description: Any = None
    event_loop: HatEventLoop = HatEventLoop()
    cli: RalphCli = RalphCli()
    core: RalphCore = RalphCore()
    hats: dict[str, RalphHat] | None = None
    backpressure: RalphBackpressure = RalphBackpressure()
    memories: HatMemories = HatMemories()
    tasks: HatTasks = HatTasks()
    skills: HatSkills = HatSkills()
    features: HatFeatures = HatFeatures()
    hooks: LifecycleHooks = LifecycleHooks()
    adapters: dict[str, RalphAdapter] | None = None
    agent: NonBlank | None = None
    verbose: bool = False
    prompt_file: str | None = None
    completion_promise: NonBlank | None = None
    max_iterations: Count | None = None
    max_runtime: Seconds | None = None
    max_cost: Dollars | None = None
