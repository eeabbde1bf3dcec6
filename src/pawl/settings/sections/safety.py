"""Gates, guardrails and hooks."""

import re
from typing import Literal

from msgspec import field

from pawl.settings.sections.base import (
    CountOrZero,
    FilePath,
    Line,
    Regex,
    Seconds,
    Section,
    Variable,
)


class Gate(Section, frozen=True):
    name: Line
    """What results call it."""
    command: Line
    """A bash command. Exit status 0 passes."""
    required: bool = True
    """If false, a failure is reported but does not fail the run."""
    timeout: Seconds = 1800
    """Seconds before it is killed."""


class CodeRule(Section, frozen=True):
    pattern: Regex
    """Searched for in the lines that a change adds."""
    message: Line
    """What the model is told."""
    severity: Literal["warn", "block"] = "warn"
    """`block` also refuses or undoes the change."""


class Guardrails(Section, frozen=True):
    enabled: bool = False
    """Has no say: any rule or gate that is set applies."""
    quality_gates: tuple[Gate, ...] = ()
    """Checks that pawl runs when the model says that it is done."""
    allow_test_edits: tuple[Line, ...] = ()
    """Globs of tests and their config that the run may change in any way."""
    protected_files: tuple[Line, ...] = ()
    """Globs of files that no tool may change."""
    sensitive_files: tuple[Line, ...] = ()
    """Globs of files that no tool may change or read."""
    blocked_commands: tuple[Regex, ...] = ()
    """Commands to refuse. Letter case does not count."""
    code_rules: tuple[CodeRule, ...] = ()
    """Rules on added lines."""
    max_files_modified: CountOrZero | None = None
    """Files that may differ at the end of an attempt."""
    max_lines_changed: CountOrZero | None = None
    """Lines that an attempt may add and remove, net."""
    max_commands_executed: CountOrZero | None = None
    """Commands in one attempt."""
    require_test_after_edit: bool = False
    """The model must run tests between its last edit and its answer."""

    @property
    def has_rules(self) -> bool:
        lists = (self.protected_files, self.sensitive_files, self.blocked_commands, self.code_rules)
        limits = (self.max_files_modified, self.max_lines_changed, self.max_commands_executed)
        return any(lists) or limits != (None, None, None) or self.require_test_after_edit


class Hook(Section, frozen=True):
    command: Line
    """A bash command. Status 0 allows, 2 blocks, and any other is an error that blocks nothing."""
    name: str = ""
    """What logs and the model call it."""
    timeout: Seconds = 10
    """Seconds before it is killed."""
    enabled: bool = True
    """Turns it off."""
    matcher: str = "*"
    """A regular expression for the start of a tool's name, or `*` for all."""
    file_patterns: tuple[Line, ...] = ()
    """Globs for the call's path. A call with no path passes."""
    is_async: bool = field(default=False, name="async")
    """Do not wait for it."""
    async_: bool = False
    """The same."""
    dialect: Literal["architect", "plan-forge"] = "architect"
    """Whose JSON it reads and answers in."""

    def __post_init__(self) -> None:
        try:
            re.compile("" if self.matcher == "*" else self.matcher)
        except re.error as error:
            raise ValueError(f"the matcher is no regular expression: {error}") from None


class Hooks(Section, frozen=True):
    pre_tool_use: tuple[Hook, ...] = ()
    """Before a call. It can block the call or rewrite its arguments."""
    post_tool_use: tuple[Hook, ...] = ()
    """After a call. The model reads what it prints."""
    post_edit: tuple[Hook, ...] = ()
    """As `post_tool_use`, for the tools that edit files."""
    pre_llm_call: tuple[Hook, ...] = ()
    """Before each turn of the model."""
    post_llm_call: tuple[Hook, ...] = ()
    """After each turn of the model."""
    session_start: tuple[Hook, ...] = ()
    """When an attempt starts or is resumed."""
    pre_commit: tuple[Hook, ...] = ()
    """After the gates, with the work staged in a private index. Any status but 0 rejects it."""
    agent_complete: tuple[Hook, ...] = ()
    """When an attempt has succeeded."""
    session_end: tuple[Hook, ...] = ()
    """When an attempt ends, however it does."""
    on_error: tuple[Hook, ...] = ()
    """When a call has failed."""
    budget_warning: tuple[Hook, ...] = ()
    """When the spend passes `costs.warn_at_usd`."""
    context_compress: tuple[Hook, ...] = ()
    """Before the history is cut."""


class Sandbox(Section, frozen=True):
    mode: Literal["auto", "namespaces", "landlock", "sandbox-exec", "none"] = "auto"
    """`auto` takes the strongest that works here. A named one that does not work is an error."""
    writable: tuple[FilePath, ...] = ()
    """More places that commands may write to."""
    readable: tuple[FilePath, ...] = ()
    """Credentials, or other hidden places, that commands may read after all."""
    allow_hosts: tuple[Line, ...] = ()
    """More hosts that commands may reach."""
    network: bool = False
    """Give commands the whole network."""


class Secrets(Section, frozen=True):
    pass_through: tuple[Variable, ...] = ()
    """Variables whose values the model may see. A provider's key named here reaches commands."""
    scan: Literal["fail", "warn", "none"] = "fail"
    """What a secret on a line that the work adds leads to."""
    ignore_values: tuple[Regex, ...] = ()
    """The scan passes over a value in which one of these patterns is found."""
    ignore_paths: tuple[Line, ...] = ()
    """The scan passes over these files, written as in `.gitignore`."""
