"""The agents' command lines, as data."""

import os
import shlex
import shutil

from msgspec import Struct
from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.sections.workers import Output, PromptMode, Worker


class Cli(Struct, frozen=True):
    program: str
    arguments: tuple[str, ...] = ()
    """Those that make it work with nobody to ask."""
    output: Output = "text"
    prompt_mode: PromptMode = "stdin"
    prompt_flag: str | None = None
    model_flag: str | None = None
    provider: str | None = None
    """Set if it takes only this provider's models, by their bare names."""
    keys: tuple[str, ...] = ("",)
    """It gets the providers' keys whose variables begin with one of these."""
    places: tuple[str, ...] = ()
    """Where it keeps its login and its state. A folder ends in a slash."""

    @property
    def announces_calls(self) -> bool:
        """Whether it reports a call when that begins, and not only when it has ended."""
        return self.output not in ("text", "opencode")


USUAL_PLACES = {
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
    "PI_CODING_AGENT_DIR": "~/.pi/agent",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
}


def _xdg(name: str) -> tuple[str, ...]:
    return tuple(f"$XDG_{kind}_HOME/{name}/" for kind in ("CONFIG", "DATA", "STATE", "CACHE"))


_KIRO = ("~/.kiro/", *_xdg("kiro-cli"))

# In the order in which `auto` looks for them.
CLIS = {
    "claude": Cli(
        "claude",
        (
            *("--print", "--verbose", "--output-format", "stream-json", "--no-session-persistence"),
            # It refuses to skip permissions for root, who is the usual user in a container.
            *("--permission-mode", "acceptEdits", "--allowedTools=Bash,Read,WebFetch,WebSearch"),
        ),
        "claude",
        model_flag="--model",
        provider="anthropic",
        keys=("ANTHROPIC_", "CLAUDE_", "AWS_"),
        places=("$CLAUDE_CONFIG_DIR/", "~/.claude.json"),
    ),
    "kiro": Cli(
        "kiro-cli",
        ("chat", "--no-interactive", "--trust-all-tools"),
        prompt_mode="arg",
        keys=("KIRO_",),
        places=_KIRO,
    ),
    "kiro-acp": Cli("kiro-cli", ("acp",), "acp", keys=("KIRO_",), places=_KIRO),
    "gemini": Cli(
        "gemini",
        ("--yolo", "--output-format", "stream-json"),
        "gemini",
        model_flag="--model",
        provider="gemini",
        keys=("GEMINI_", "GOOGLE_"),
        places=("~/.gemini/",),
    ),
    "codex": Cli(
        "codex",
        (
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check"),
            "--dangerously-bypass-approvals-and-sandbox",  # Its own cannot start inside ours.
        ),
        "codex",
        model_flag="--model",
        provider="openai",
        keys=("OPENAI_", "CODEX_", "AZURE_"),
        places=("$CODEX_HOME/",),
    ),
    "forge": Cli("forge", prompt_mode="arg", prompt_flag="-p", places=("~/.forge/",)),
    "amp": Cli(
        "amp",
        ("--dangerously-allow-all",),
        prompt_mode="arg",
        prompt_flag="-x",
        keys=("AMP_",),
        places=_xdg("amp"),
    ),
    "copilot": Cli(
        "copilot",
        ("--allow-all-tools",),
        prompt_mode="arg",
        prompt_flag="-p",
        keys=("COPILOT_", "GH_", "GITHUB_"),
        places=("~/.copilot/",),
    ),
    "opencode": Cli(
        "opencode",
        ("run", "--format", "json", "--auto"),
        "opencode",
        model_flag="--model",
        places=_xdg("opencode"),
    ),
    "pi": Cli(
        "pi",
        ("--print", "--mode", "json", "--no-session"),
        "pi",
        model_flag="--model",
        places=("$PI_CODING_AGENT_DIR/",),
    ),
    "roo": Cli(
        "roo",
        ("--print", "--ephemeral"),
        prompt_mode="file",
        prompt_flag="--prompt-file",
        places=("~/.roo/",),
    ),
}


def cli_for(worker: Worker, workspace: str) -> Cli:
    usual = _named(worker)
    cli = replace(
        usual,
        program=_installed(worker.command or usual.program, workspace),
        arguments=(*usual.arguments, *worker.args),
        output=worker.output or usual.output,
        prompt_mode=worker.prompt_mode or ("arg" if worker.prompt_flag else usual.prompt_mode),
        prompt_flag=worker.prompt_flag or usual.prompt_flag,
    )
    if cli.output == "acp" and cli.prompt_mode != "stdin":
        raise _invalid("An ACP agent takes no worker.prompt_mode or worker.prompt_flag.")
    if worker.prompt_flag and cli.prompt_mode == "stdin":
        raise _invalid("worker.prompt_flag has no use when worker.prompt_mode is stdin.")
    return cli


def with_model(cli: Cli, model: str) -> Cli | None:
    """None if it cannot be told to use this model."""
    name = model.removeprefix(f"{cli.provider}/")
    if not cli.model_flag or (cli.provider and "/" in name):
        return None
    return replace(cli, arguments=(*cli.arguments, cli.model_flag, name))


def _named(worker: Worker) -> Cli:
    match worker.name.partition(":"):
        case name, "", "" if name in CLIS:
            return CLIS[name]
        case "auto", "", "":
            return _first_installed()
        case "custom", "", "" if worker.command:
            return _unlisted(worker.command)
        case "acp", ":", line if line.strip():
            try:
                program, *arguments = shlex.split(line)
            except ValueError as error:
                raise _invalid(f"Cannot read the command in '{worker.name}': {error}.") from error
            return replace(_unlisted(program), arguments=tuple(arguments), output="acp")
        case "custom", "", "":
            raise _invalid("The custom worker needs worker.command.")
        case "builtin", "", "":
            raise _invalid("The worker section is for another agent: set worker.name or --worker.")
    names = ", ".join(["builtin", *sorted(CLIS), "auto", "custom", "acp:COMMAND"])
    raise _invalid(f"Unknown worker '{worker.name}'. The workers are: {names}.")


def _unlisted(program: str) -> Cli:
    """An adapter such as codex-acp uses the login of the agent that it is named after."""
    relative = CLIS.get(os.path.basename(program).partition("-")[0], Cli(program))
    return Cli(program, keys=relative.keys, places=relative.places)


def _first_installed() -> Cli:
    for cli in CLIS.values():
        if shutil.which(cli.program):
            return cli
    programs = ", ".join(dict.fromkeys(cli.program for cli in CLIS.values()))
    raise Fault(catalog.WORKER_SPAWN_FAILED, f"None of these is on PATH: {programs}.")


def _installed(program: str, workspace: str) -> str:
    is_path = os.sep in program
    wanted = os.path.join(workspace, os.path.expanduser(program)) if is_path else program
    if found := shutil.which(wanted):
        return os.path.abspath(found)
    trouble = "is not an executable file" if is_path else "is not on PATH"
    raise Fault(catalog.WORKER_SPAWN_FAILED, f"The worker's program '{program}' {trouble}.")


def _invalid(evidence: str) -> Fault:
    return Fault(catalog.CONFIG_INVALID, evidence)
