"""The `Settings` type, which joins all the sections."""

from typing import Literal

from msgspec import field

from pawl.settings.sections.base import Section
from pawl.settings.sections.core import (
    Agent,
    Checkpoints,
    Commands,
    Context,
    Costs,
    Llm,
    Logging,
    RunOptions,
    Sessions,
    Workspace,
)
from pawl.settings.sections.hats import Hats
from pawl.settings.sections.reporting import Health, LlmCache, Report, Telemetry
from pawl.settings.sections.safety import Guardrails, Hooks, Sandbox, Secrets
from pawl.settings.sections.workers import (
    AutoReview,
    Evaluation,
    Indexer,
    Mcp,
    Memory,
    Skills,
    Worker,
)
from pawl.settings.sections.workflows import Parallel, Plans, Quorum, Ralph, Worktrees


class Settings(Section, frozen=True):
    """All the settings of a run, with one field for each top-level key of a settings file.

    It does not record whether a value came from a file, a variable or a flag.
    """

    llm: Llm = Llm()
    agents: dict[str, Agent] = field(default_factory=dict)
    run: RunOptions = RunOptions()
    workspace: Workspace = Workspace()
    logging: Logging = Logging()
    context: Context = Context()
    commands: Commands = Commands()
    costs: Costs = Costs()
    sessions: Sessions = Sessions()
    guardrails: Guardrails = Guardrails()
    hooks: Hooks = Hooks()
    sandbox: Sandbox = Sandbox()
    secrets: Secrets = Secrets()
    checkpoints: Checkpoints = Checkpoints()
    ralph: Ralph = Ralph()
    hats: Hats = Hats()
    parallel: Parallel = Parallel()
    plans: Plans = Plans()
    quorum: Quorum = Quorum()
    worktrees: Worktrees = Worktrees()
    worker: Worker = Worker()
    mcp: Mcp = Mcp()
    auto_review: AutoReview = AutoReview()
    evaluation: Evaluation = Evaluation()
    skills: Skills = Skills()
    memory: Memory = Memory()
    report: Report = Report()
    indexer: Indexer = Indexer()
    llm_cache: LlmCache = LlmCache()
    telemetry: Telemetry = Telemetry()
    health: Health = Health()
    language: Literal["en", "es"] = "en"
    """The language of the model's answers. pawl's own messages are in English."""
