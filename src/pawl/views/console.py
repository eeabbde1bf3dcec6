"""A run's progress as lines on stderr."""

import sys

import click

from pawl.failures import catalog
from pawl.journal import events
from pawl.journal.observer import Observer
from pawl.views.terminal_text import format_stage, one_line, strip_control_chars, style

_MAIN_ARGUMENTS = ("command", "pattern", "text", "path", "reason", "id")
_OUTPUT_LINES = 8
_UNDONE_CODES = (
    catalog.FILE_PROTECTED.code,
    catalog.FILE_SENSITIVE.code,
    catalog.CODE_RULE_BROKEN.code,
    catalog.FILES_LIMIT.code,
    catalog.LINES_LIMIT.code,
)


class ConsoleProgress(Observer):
    """An observer that prints a line for each notable event, and the model's text as it streams."""

    def __init__(self) -> None:
        self._mid_line = False
        self._muted = False
        self._minutes_left = 0

    def glimpse(self, scope: str, event: events.TransientEvent) -> None:
        if self._muted:
            return
        if isinstance(event, events.Waiting):
            self._count_down(event)
        elif isinstance(event, events.TextStreamed) and event.text:
            indent = "" if self._mid_line else "   "
            text = indent + strip_control_chars(event.text).replace("\n", "\n   ")
            click.echo(style(text, dim=True), err=True, nl=False)
            self._mid_line = True

    def record(self, record: events.Record) -> None:
        if isinstance(record.event, events.RunStarted | events.RunResumed):
            self._muted = record.event.settings.logging.level in ("warn", "error")
        if not self._muted and (line := format_event(record.event)):
            click.echo("\n" * self._mid_line + line, err=True)
            self._mid_line = False

    def close(self) -> None:
        click.echo("\n" * self._mid_line, err=True, nl=False)

    def _count_down(self, waiting: events.Waiting) -> None:
        """Show the time left to wait: each second on a terminal, otherwise each minute."""
        minutes, seconds = divmod(round(waiting.seconds), 60)
        line = f"⏳ Waiting for {one_line(waiting.model)}: {minutes}:{seconds:02} "
        if sys.stderr.isatty():
            click.echo(f"\r{line}", err=True, nl=False)
            self._mid_line = True
        elif minutes != self._minutes_left:
            click.echo(line, err=True)
        self._minutes_left = minutes


class NoticePrinter(Observer):
    """An observer that prints only notices, which the user must see even if progress is hidden."""

    def record(self, record: events.Record) -> None:
        if isinstance(event := record.event, events.Noticed):
            click.echo(f"pawl: [{event.code}] {strip_control_chars(event.evidence)}", err=True)


def format_event(event: events.StoredEvent) -> str | None:
    """Return the styled progress text for an event, or None if it is not shown."""
    if isinstance(event, events.StageChanged):
        return _format_stage_event(event)
    return _format_model_event(event) or _format_work_event(event)


def _format_model_event(event: events.StoredEvent) -> str | None:
    match event:
        case events.AgentStarted():
            return _dim(f"{event.agent} agent on {one_line(event.model)}")
        case events.ModelAsked(purpose="agent"):
            return f"🔄 Step {event.step}"
        case events.ModelAsked(purpose="summary"):
            return "🔄 Summarising the work so far"
        case events.ResultsHidden():
            return f"📦 Context window: removed old output from {event.messages} messages"
        case events.Summarised():
            return f"📦 Compressing context -- {event.messages // 2} exchanges became a summary"
        case events.ModelFailed():
            retry = "" if event.wait is None else f" Trying again in {event.wait:.0f}s."
            return _red(f"❌ LLM error [{event.code}]: {one_line(event.evidence, 300)}") + retry
        case events.SpendWarned():
            return _warning(f"${event.spent_usd:.2f} spent, past ${event.warn_at_usd:g}")
        case events.PromptAdded(code=str(code)):
            return _warning(f"Sent back to the model: {catalog.ROWS[code].meaning}")
    return None


def _format_work_event(event: events.StoredEvent) -> str | None:
    match event:
        case events.ToolStarted():
            values = (event.arguments[key] for key in _MAIN_ARGUMENTS if key in event.arguments)
            icon = "🌐" if event.mcp_server else "🔧"
            return f"   {icon} {one_line(event.tool)} {one_line(str(next(values, '')))}"
        case events.ToolFinished(code=None):
            return f"      {style('✓', fg='green')} {_dim(_summarize_output(event.output))}"
        case events.ToolFinished():
            return _red(f"      ✗ ERROR: {_summarize_output(event.output.removeprefix('Error: '))}")
        case events.GateStarted(trial=str(trial)):
            return _dim(f"🚦 Cross-check, {trial}: {one_line(event.command)}")
        case events.GateFinished(trial=str()):
            return _dim(f"      {'fails' if event.code else 'passes'}")
        case events.GateStarted():
            return f"🚦 Gate: {one_line(event.command)}"
        case events.GateFinished(code=None):
            return style(f"      ✓ passed in {event.seconds:.1f}s", fg="green")
        case events.GateFinished():
            tail = event.output.splitlines()[-_OUTPUT_LINES:]
            verdict = _red(f"      ✗ {event.code}" + " (not required)" * (not event.required))
            return "\n".join([verdict, *(_dim(f"        {one_line(line)}") for line in tail)])
        case events.HookFinished():
            return _format_hook_event(event)
        case events.Noticed(code=code) if code in _UNDONE_CODES:
            return _warning(f"Undone: {one_line(event.evidence, 400)}")
        case events.Noticed():
            return _warning(one_line(event.evidence, 400))
    return None


def _format_stage_event(stage: events.StageChanged) -> str | None:
    if stage.status == "queued":
        return None
    if stage.status != "running":
        colour = "green" if stage.status == "passed" else "red" if stage.code else "yellow"
        why = f"[{stage.code}] " * bool(stage.code) + one_line(stage.detail, 160)
        return f"{style(f'━━ {format_stage(stage)}', fg=colour, bold=True)} {why}".rstrip()
    match stage.facts:
        case {"number": number, "of": total}:
            label = f"{stage.kind} {number} of {total}"
        case {"index": index, "total": total}:
            label = f"{stage.kind} {index + 1} of {total}"
        case _ if stage.title.lower().startswith(stage.kind):
            return style(f"\n━━ {one_line(stage.title)}", bold=True)
        case _:
            label = stage.name
    title = f": {one_line(stage.title)}" * bool(stage.title)
    return style(f"\n━━ {label.capitalize()}{title}", bold=True)


def _format_hook_event(hook: events.HookFinished) -> str:
    heading = f"      🔍 Hook {one_line(hook.name)}:"
    if not hook.code:
        return f"{heading} {style('✓', fg='green')} {_dim(_summarize_output(hook.output))}"
    why = f"(warning) [{hook.code}] exit {hook.exit_code}: {_summarize_output(hook.output)}"
    return f"{heading} {_warning(why)}"


def _summarize_output(output: str) -> str:
    """Return one line for an output: its exit code if it ends with one, or else its first line."""
    lines = output.strip().splitlines()
    if len(lines) <= 1:
        return one_line(output, 200)
    key_line = lines[-1] if lines[-1].startswith("exit_code") else lines[0]
    return f"{one_line(key_line, 160)} ({len(lines)} lines)"


def _dim(text: str) -> str:
    return style(text, dim=True)


def _red(text: str) -> str:
    return style(text, fg="red")


def _warning(text: str) -> str:
    return style(f"⚠️  {text}", fg="yellow")
