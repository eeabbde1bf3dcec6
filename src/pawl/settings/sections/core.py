"""The settings of every run."""

from typing import Annotated, Literal

from msgspec import Meta

from pawl.settings.sections.base import (
    ConfirmMode,
    Count,
    CountOrZero,
    Dollars,
    FilePath,
    Line,
    Regex,
    Seconds,
    Section,
    Variable,
)


class Llm(Section, frozen=True):
    model: Line | None = None
    """`PROVIDER/NAME`, a well-known bare name, or `script:FILE`. Unset: chosen by your key."""
    provider: Line = "litellm"
    """Models are named as in LiteLLM. Any other value does nothing."""
    api_base: Line | None = None
    """Another endpoint for the model: a proxy or a local server."""
    api_key_env: Variable | None = None
    """The variable that holds the key. Unset: the provider's usual one."""
    mode: Literal["direct", "proxy"] = "direct"
    """`proxy` sends the model's name unchanged to `api_base`, over Chat Completions."""
    wire: Literal["auto", "chat", "responses", "messages"] = "auto"
    """The protocol, where the model's name and `api_base` suggest the wrong one."""
    fallback: tuple[Line, ...] = ()
    """Models that take over, in order, while `model` cannot be used."""
    ca_bundle: FilePath | None = None
    """A PEM file of certificates to trust besides the system's."""
    timeout: Seconds = 300
    """Seconds of silence after which a request is given up and retried."""
    retries: CountOrZero | None = None
    """Retries of one request. Unset: as many as fit in `retry_window`."""
    backoff_first: Seconds = 1
    """The longest wait, in seconds, before the first retry. A provider's `Retry-After` wins."""
    backoff_factor: Annotated[float, Meta(ge=1, le=100)] = 2
    """By how much each wait is longer than the last."""
    backoff_max: Seconds = 60
    """Seconds at which the waits stop growing."""
    retry_window: Seconds = 900
    """Seconds for which an outage is ridden out."""
    usage_limit_wait: Seconds = 86_400
    """The longest wait, in seconds, for a usage limit to reset."""
    stream: bool = True
    """Ask for replies as streams."""
    prompt_caching: bool = True
    """Ask the provider to cache the conversation."""
    reasoning_effort: Literal["low", "medium", "high"] | None = None
    """How hard a reasoning model thinks. Unset: the provider's default."""
    max_output_tokens: Count | None = None
    """The longest reply. Unset: sized for the model."""
    context_window: Count | None = None
    """The model's window in tokens. Unset: looked up, and learnt from the server's errors."""


class Agent(Section, frozen=True):
    system_prompt: str | None = None
    """The agent's instructions. Unset: those of the built-in agent of this name, or of `build`."""
    allowed_tools: tuple[str, ...] | None = None
    """The tools that it may call. Empty: all of them."""
    max_steps: Count | None = None
    """Model turns in one attempt."""
    confirm_mode: ConfirmMode | None = None
    """Which calls a person must approve. Unset: none in a sandbox, else the sensitive ones."""


class RunOptions(Section, frozen=True):
    max_steps: Count | None = None
    """Overrides `max_steps` of every agent."""
    confirm_mode: ConfirmMode | None = None
    """Overrides `confirm_mode` of every agent."""
    timeout: Seconds | None = None
    """Seconds for the whole run."""
    gate_rounds: CountOrZero = 3
    """How often a failed gate goes back to the model."""
    dry_run: bool = False
    """Ask the model and let it read, but simulate writes and commands, and run no gates."""


class Workspace(Section, frozen=True):
    root: FilePath = "."
    """The folder to work in."""
    allow_delete: bool = True
    """Let `delete_file` delete."""


class Logging(Section, frozen=True):
    level: Literal["debug", "info", "human", "warn", "error"] = "human"
    """The least that the console shows."""
    file: FilePath | None = None
    """Append every event to this file, as JSON Lines."""
    verbose: CountOrZero = 0
    """As that many `-v` flags."""


class Context(Section, frozen=True):
    max_tool_result_tokens: CountOrZero = 8000
    """The most of one result that the model sees at a time, at 4 bytes a token. 0: 100,000."""
    max_context_tokens: CountOrZero = 150_000
    """Keep requests under this, even if the model's window is larger. 0: the window alone."""
    keep_recent_steps: Count = 10
    """Steps whose results stay whole, unless the window forces it."""
    summarize_after_steps: CountOrZero = 1
    """The fewest steps that are worth a summary, when hiding results is not enough. 0: never."""
    parallel_tools: bool = False
    """`true` does nothing: the calls in a reply run in order."""


class Commands(Section, frozen=True):
    enabled: bool = True
    """Offer `run_command`."""
    default_timeout: Seconds = 600
    """Seconds for a command, unless the model asks for another limit."""
    max_output_lines: Annotated[int, Meta(ge=10, le=5000)] = 400
    """Lines of a command's output that the model sees at once."""
    blocked_patterns: tuple[Regex, ...] = ()
    """Commands to refuse, besides the built-in list."""
    safe_commands: tuple[Line, ...] = ()
    """Command prefixes that need no confirmation, besides the built-in list."""
    allowed_only: bool = False
    """Refuse all but safe commands and well-known development tools."""


class Costs(Section, frozen=True):
    enabled: bool = True
    """`false` does nothing: spend is always counted, so that a budget holds."""
    budget_usd: Dollars | None = None
    """The most that the run may spend. It is checked before each request."""
    attempt_budget_usd: Annotated[float, Meta(ge=0)] = 10
    """With no `budget_usd`, the most that one attempt may spend on priced models. 0: no limit."""
    warn_at_usd: Dollars | None = None
    """Warn once when the spend passes this."""
    prices_file: FilePath | None = None
    """Your own prices, as JSON."""


class Sessions(Section, frozen=True):
    auto_save: bool = True
    """Write `.architect/sessions/RUN.json`. The journal is written in any case."""
    cleanup_after_days: Annotated[int, Meta(ge=1, le=3650)] = 30
    """Runs that have been idle for this long are deleted when another run ends."""


class Checkpoints(Section, frozen=True):
    enabled: bool = False
    """Take a snapshot every few steps, for `pawl rollback --to-step`. Off: about one a minute."""
    every_n_steps: Count = 5
    """How many."""
