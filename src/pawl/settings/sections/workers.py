"""MCP servers."""

from typing import Annotated, Literal

from msgspec import Meta, field

from pawl.settings.sections.base import Line, Seconds, Section, Variable

PromptMode = Literal["stdin", "arg", "file"]
Output = Literal["text", "claude", "codex", "opencode", "gemini", "pi", "acp"]
WELL_KNOWN = (
    "claude",
    "kiro",
    "kiro-acp",
    "gemini",
    "codex",
    "forge",
    "amp",
    "copilot",
    "opencode",
    "pi",
    "roo",
    "auto",
)


class Worker(Section, frozen=True):
    name: Line = "builtin"
    """Who does the work: pawl's own agent, or another agent's command line."""
    command: Line | None = None
    """The program, with no arguments. `custom` needs one; for the others it replaces the usual."""
    args: tuple[str, ...] = ()
    """More arguments, which go before the prompt."""
    prompt_mode: PromptMode | None = None
    """How it takes its prompt. Unset: as that agent does, and on stdin for `custom`."""
    prompt_flag: Line | None = None
    """The flag before a prompt, or its file, on the command line."""
    output: Output | None = None
    """The form of what it prints. Unset: as that agent does, and `text` for `custom`."""
    timeout: Seconds = 1800
    """Seconds of silence after which it is stopped."""


class McpServer(Section, frozen=True):
    name: Line
    """Its tools are called `mcp_NAME_TOOL`."""
    url: Line | None = None
    """Its address, for streamable HTTP."""
    token: str | None = None
    """A bearer token. It wins over `token_env`."""
    token_env: Variable | None = None
    """The variable that holds the bearer token."""
    headers: dict[str, str] = field(default_factory=dict)
    """More HTTP headers."""
    command: Line | None = None
    """The program to start, for stdio."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    env: dict[str, str] = field(default_factory=dict)
    """More variables for the program."""
    source: str | None = None
    """Filled in by pawl: the file from which a resume reads this server's secrets again."""

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.command):
            raise ValueError(f"MCP server {self.name} needs either url or command")
        given = "url" if self.url else "command"
        for key in ("args", "env") if self.url else ("token", "token_env", "headers"):
            if getattr(self, key):
                raise ValueError(f"MCP server {self.name}: {key} does not go with {given}")


class Mcp(Section, frozen=True):
    enabled: bool = True
    """Whether to connect to the servers."""
    timeout: Seconds = 30
    """Seconds for a server to start and list its tools, and for each call."""
    servers: tuple[McpServer, ...] = ()
    """Servers whose tools the agents get. Of two with one name, the later counts."""


class AutoReview(Section, frozen=True):
    enabled: bool = False
    """Have a fresh agent review the diff once the gates pass."""
    review_model: Line | None = None
    """The reviewer's model. Unset: whoever did the work."""
    max_fix_passes: Annotated[int, Meta(ge=0, le=3)] = 1
    """How often findings go back to the worker. 0 only reports them."""


class Evaluation(Section, frozen=True):
    mode: Literal["off", "basic", "full"] = "off"
    """`basic` has a fresh agent judge whether the task is done; `full` also sends the work back."""
    max_retries: Annotated[int, Meta(ge=1, le=5)] = 2
    """How often `full` sends it back."""
    confidence_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.8
    """A judge that is less sure than this makes the result partial."""


class Skills(Section, frozen=True):
    auto_discover: bool = True
    """Use the project's skills, and its `.architect.md`, `AGENTS.md` or `CLAUDE.md`."""
    inject_by_glob: bool = True
    """Hand over a skill when a file that fits its `globs` is read or changed."""


class Memory(Section, frozen=True):
    enabled: bool = False
    """Put the entries of `.architect/memory.md` in the prompt."""
    auto_detect_corrections: bool = True
    """With memory on, add an entry when a gate failed and was then fixed."""
