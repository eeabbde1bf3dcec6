"""Hats: roles that hand work to each other by events. Paths here count from the workspace."""

from typing import Annotated, Literal

from msgspec import Meta, field

from pawl.settings.sections.base import Count, CountOrZero, Dollars, Line, Seconds, Section
from pawl.settings.sections.workers import Worker

HookPoint = Literal[
    "pre.loop.start",
    "post.loop.start",
    "pre.iteration.start",
    "post.iteration.start",
    "pre.plan.created",
    "post.plan.created",
    "pre.human.interact",
    "post.human.interact",
    "pre.loop.complete",
    "post.loop.complete",
    "pre.loop.error",
    "post.loop.error",
]
SuspendMode = Literal["wait_for_resume", "retry_backoff", "wait_then_retry"]


class Scratchpad(Section, frozen=True):
    enabled: bool = True
    """Show it in each prompt. Always on when there are no hats."""
    path: Line = ".ralph/agent/scratchpad.md"
    """Notes that outlast an iteration. A fresh run starts without them."""


class Aggregate(Section, frozen=True):
    mode: Literal["wait_for_all"] = "wait_for_all"
    """The hat gets a wave's results together."""
    timeout: Seconds | None = None
    """Seconds to wait for each of them, if less than the `timeout` of the hat that works."""


class Hat(Section, frozen=True):
    name: str = ""
    """What people call it. A run needs one."""
    description: str = ""
    """What it is for. A run needs one."""
    triggers: tuple[Line, ...] = ()
    """The topics that activate it. `*` stands for one segment or, alone, for any topic."""
    publishes: tuple[Line, ...] = ()
    """The topics that it may emit."""
    instructions: str = ""
    """Its part of the prompt."""
    default_publishes: Line | None = None
    """Published for it when it emits nothing."""
    max_activations: CountOrZero | None = None
    """After this many turns its events are dropped, and `ID.exhausted` is published."""
    worker: Worker | None = None
    """Who wears it. Unset: the run's worker, from which one that is set inherits nothing."""
    scratchpad: Scratchpad | None = None
    """Its own notes. Unset: the shared ones."""
    disallowed_tools: tuple[Line, ...] = ()
    """Tools that it may not use."""
    concurrency: Count = 1
    """How many payloads of a wave it works on at once."""
    timeout: Seconds | None = None
    """Seconds for one payload of a wave. Unset: 300."""
    aggregate: Aggregate | None = None
    """Marks the hat that gathers a wave's results."""


class EventLoop(Section, frozen=True):
    prompt: str | None = None
    """The objective."""
    prompt_file: str = "PROMPT.md"
    """Holds the objective, if no prompt is given."""
    completion_promise: Line = "LOOP_COMPLETE"
    """The topic, or last line of an answer, that asks to complete the run."""
    cancellation_promise: str = ""
    """The topic that cancels the run. Empty: none does."""
    starting_event: Line | None = None
    """The first topic. Unset: `task.start`."""
    required_events: tuple[Line, ...] = ()
    """Topics that must have been accepted before the run can complete."""
    max_iterations: Count = 100
    """Turns of all hats together."""
    max_runtime_seconds: Annotated[float, Meta(gt=0)] = 14_400
    """A deadline for the run."""
    max_cost_usd: Dollars | None = None
    """The most to spend."""
    max_consecutive_failures: Count = 5
    """Failed turns in a row that end the run."""
    cooldown_delay_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 0
    """A pause between turns."""
    persistent: bool = False
    """Refuse every request to complete."""
    enforce_hat_scope: bool = False
    """Replace an event that its hat may not publish by `ID.scope_violation`."""


class HatGate(Section, frozen=True):
    name: Line
    """What results call it."""
    command: Line
    """A bash command that must pass before a done event is routed or the run completes."""
    on_fail: str = ""
    """What the model is told, along with the output."""


class Memories(Section, frozen=True):
    enabled: bool = True
    """Keep lessons across runs, in `.ralph/agent/memories.md`."""
    inject: Literal["auto", "manual", "none"] = "auto"
    """`auto` puts them in each prompt."""
    budget: CountOrZero = 0
    """Tokens of them in a prompt. 0: no limit."""


class Tasks(Section, frozen=True):
    enabled: bool = True
    """Keep a task list. Open tasks hold up completion."""


class SkillOverride(Section, frozen=True):
    enabled: bool | None = None
    """False hides the skill."""
    hats: tuple[Line, ...] = ()
    """Only these hats see it."""
    backends: tuple[Line, ...] = ()
    """Only these workers see it."""
    auto_inject: bool | None = None
    """Put its whole text in each prompt."""


class HatSkills(Section, frozen=True):
    enabled: bool = True
    """Offer skills."""
    dirs: tuple[Line, ...] = ()
    """Folders that hold `NAME.md` or `NAME/SKILL.md`."""
    overrides: dict[str, SkillOverride] = field(default_factory=dict)


class Preflight(Section, frozen=True):
    enabled: bool = False
    """Run the preflight checks before each run."""
    strict: bool = False
    """A warning fails them too."""
    skip: tuple[Line, ...] = ()
    """Checks to leave out."""


class Features(Section, frozen=True):
    parallel: bool = True
    """A second loop in one workspace moves to a worktree. False: it is refused."""
    preflight: Preflight = Preflight()


class Mutation(Section, frozen=True):
    enabled: bool = False
    """Pass the `metadata` object that the hook prints to later hooks."""
    format: Literal["json"] = "json"
    """The form of what it prints."""


class LifecycleHook(Section, frozen=True):
    name: Line
    """What logs call it."""
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    """A program and its arguments. No shell reads them."""
    on_error: Literal["warn", "block", "suspend"]
    """What its failure does to the run."""
    cwd: Line | None = None
    """Where it runs. Unset: in the workspace."""
    env: dict[str, str] = field(default_factory=dict)
    """More variables."""
    timeout_seconds: Seconds | None = None
    """Unset: as in `defaults`."""
    max_output_bytes: Count | None = None
    """Unset: as in `defaults`."""
    suspend_mode: SuspendMode | None = None
    """Only with `on_error: suspend`. Unset: as in `defaults`."""
    mutate: Mutation = Mutation()


class HookDefaults(Section, frozen=True):
    timeout_seconds: Seconds = 30
    """Seconds before a hook is killed."""
    max_output_bytes: Count = 8192
    """What is kept of each of its streams."""
    suspend_mode: SuspendMode = "wait_for_resume"
    """How a suspended run goes on."""


class LifecycleHooks(Section, frozen=True):
    enabled: bool = False
    """Run them."""
    defaults: HookDefaults = HookDefaults()
    events: dict[str, tuple[LifecycleHook, ...]] = field(default_factory=dict)
    """The hooks for each point, such as `pre.loop.start`."""


class Hats(Section, frozen=True):
    roles: dict[str, Hat] = field(default_factory=dict)
    event_loop: EventLoop = EventLoop()
    gates: tuple[HatGate, ...] = ()
    """The backpressure on a hat's claim to be done."""
    scratchpad: Scratchpad = Scratchpad()
    specs_dir: Line = ".ralph/specs/"
    """Where the specifications are."""
    guardrails: tuple[Line, ...] = (
        "You remember nothing of earlier turns: write down what the next one needs.",
        "Search the code before you decide that something is missing.",
        "Work is done only when the tests, the types and the linter pass.",
        "Where you can, try the real program as a user would.",
        "When you are unsure of a decision, record it with your reasons.",
        "Keep each commit to one change.",
    )
    """Rules that every prompt repeats."""
    memories: Memories = Memories()
    tasks: Tasks = Tasks()
    skills: HatSkills = HatSkills()
    features: Features = Features()
    hooks: LifecycleHooks = LifecycleHooks()
    idle_keys: dict[str, str] = field(default_factory=dict)
    """Filled in by pawl: the keys of `ralph.yml` that do nothing, each with its notice."""

    @property
    def scratchpads(self) -> set[str]:
        own = (role.scratchpad for role in self.roles.values())
        return {pad.path for pad in (self.scratchpad, *own) if pad}
