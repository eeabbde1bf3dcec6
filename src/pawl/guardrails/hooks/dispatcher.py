"""Run the hooks of an attempt at each of its events, whatever format they are written for."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.guardrails.hooks.runner import HookCall, HookCommand, HookMeaning, HookResult, HookRunner
from pawl.guardrails.hooks.trusted_scripts import PinnedScripts, stat_scripts
from pawl.guardrails.precheck import path_and_target_of
from pawl.journal.conversation import Conversation
from pawl.journal.events import Facts, HookFinished, PromptAdded, Verdict
from pawl.journal.state import RunState
from pawl.journal.writer import Journal
from pawl.settings.sections.safety import Hook
from pawl.tools.context import AttemptContext, Hooks, ToolCall
from pawl.workspace.git.command import Git, join_names, split_names
from pawl.workspace.globs import find_covering_glob
from pawl.workspace.threads import start_in_background

_EDITING_TOOLS = ("write_file", "edit_file", "apply_patch")
_DENIAL_STATUS = 2
_REFUSAL = "{script} has changed since the attempt began, so no hook is run."


class HookEvent(Struct, frozen=True):
    """What has happened, in neutral terms. A format turns it into what its hooks read."""

    name: str
    root: Path
    call: ToolCall | None = None
    result: Mapping[str, object] = {}
    """What came of the tool call, if it has ended."""
    details: Mapping[str, object] = {}


class HookFormat(Protocol):
    """How the hooks that were written for one tool are called, and how they answer."""

    may_deny_the_start: bool
    """Whether a denial by a `session_start` hook stops the attempt."""

    def build_command(self, hook: Hook, event: HookEvent) -> HookCommand:
        """Return the command, variables and input with which to run a hook."""

    def read_answer(self, answer: Facts) -> tuple[bool, str]:
        """Return whether a hook's JSON answer is a denial, and what it has to say."""


class HookDispatcher(Hooks):
    """Runs the hooks in the settings, journals each, and acts on their answers."""

    def __init__(
        self,
        context: AttemptContext,
        state: RunState,
        scripts: set[str],
        format_of: Callable[[str], HookFormat],
    ) -> None:
        self._format_of = format_of
        self._context, self._halt = context, context.halt
        self._settings = context.settings.hooks
        self._spend, self._conversation = state.spend, state.conversations[context.journal.scope]
        self._has_warned = state.spend.warned
        self._background: list[Callable[[], None]] = []
        # The guard restores the scripts that snapshots hold, so only the others need pinning.
        read, start = context.baseline.snapshots.read, context.baseline.wait
        unguarded = [context.root / path for path in scripts if read(start(), path) is None]
        pinned = PinnedScripts(stat_scripts(unguarded), partial(stat_scripts, unguarded))
        self._runner = HookRunner(
            pinned, lambda: nullcontext(context.shells.host), _DENIAL_STATUS, _REFUSAL
        )

    def for_conversation(self, journal: Journal, conversation: Conversation) -> Hooks:
        hooks = copy(self)
        hooks._context, hooks._conversation = replace(self._context, journal=journal), conversation
        return hooks

    def before_call(self, call: ToolCall) -> bool:
        given = call.arguments
        for report, answer in self._dispatch("pre_tool_use", call):
            if report.code == catalog.HOOK_DENIED.code:
                raise _denial_fault(report, "the action")
            if isinstance(rewritten := answer.get("updatedInput"), dict):
                call.arguments = rewritten
            if report.output and not report.code:
                call.notes.append(_format_note(report))
        return call.arguments is not given

    def after_call(self, call: ToolCall, output: str, succeeded: bool) -> None:
        result = {"tool_output": output[:2000]}
        self._add_notes("post_tool_use", call, result, tool_result_success=succeeded)

    def on_error(self, call: ToolCall, fault: Fault) -> None:
        error = fault.evidence[:2000]
        self._add_notes("on_error", call, {"error": error}, error=error, error_code=fault.row.code)

    def before_request(self) -> None:
        self._send_to_model(self._collect_outputs("pre_llm_call", step=self._conversation.steps))

    def after_reply(self, has_calls: bool) -> None:
        outputs = self._collect_outputs(
            "post_llm_call", step=self._conversation.steps - 1, has_tool_calls=has_calls
        )
        if self._spend.warned and not self._has_warned:
            self._has_warned, level = True, self._context.settings.costs.warn_at_usd
            outputs += self._collect_outputs(
                "budget_warning", total_cost=self._cost, warn_at_usd=level
            )
        if has_calls:  # A message after the final answer would start another turn, without end.
            self._send_to_model(outputs)

    def before_compression(self) -> None:
        self._send_to_model(
            self._collect_outputs("context_compress", messages=len(self._conversation.messages))
        )

    def on_attempt_start(self, task: str, agent: str) -> None:
        model = self._context.settings.llm.model
        for report, _ in self._dispatch(
            "session_start", None, task=task[:200], agent=agent, model=model
        ):
            is_denied = report.code == catalog.HOOK_DENIED.code
            if is_denied and self._format_of(report.facts["dialect"]).may_deny_the_start:
                raise _denial_fault(report, "the work")
            if report.output and not report.code:
                self._send_to_model([report.output])

    def before_commit(self, base: Callable[[], str]) -> Fault | None:
        if not (hooks := [*self._find_hooks("pre_commit", None)]):
            return None

        root, baseline = self._context.root, self._context.baseline
        now = baseline.take_snapshot()
        paths = {change.path for change in baseline.snapshots.changes(base(), now)}
        with _temporary_index(root, paths) as index:
            for hook in hooks:
                event = HookEvent("pre_commit", root)
                command = self._format_of(hook.dialect).build_command(hook, event)
                command = replace(command, env={**command.env, **index})
                with self._context.baseline.tracker.open_window("hook"):
                    report, _ = self._run("pre_commit", hook, command, None)
                if report.code not in (None, catalog.HOOK_TIMEOUT.code):
                    return _denial_fault(report, "the commit")
        return None

    def on_attempt_end(self, verdict: Verdict) -> None:
        self._halt = Halt()  # These run after a signal or a deadline too.
        steps, failure = self._conversation.steps, verdict.failure
        if not failure:
            self._collect_outputs("agent_complete", step=steps - 1, total_cost=self._cost)
        status = failure.row.status if failure else "success"
        self._collect_outputs("session_end", steps=steps, status=status, cost=self._cost)
        for wait in self._background:
            with suppress(Fault):  # It was halted with the run.
                wait()

    @property
    def _cost(self) -> str:
        return f"{self._spend.usd:.6f}"

    def _add_notes(self, event: str, call: ToolCall, result: Facts, **variables: object) -> None:
        reports = (report for report, _ in self._dispatch(event, call, result, **variables))
        call.notes += [_format_note(report) for report in reports if report.output or report.code]

    def _collect_outputs(self, event: str, **variables: object) -> list[str]:
        reports = (report for report, _ in self._dispatch(event, None, {}, **variables))
        return [report.output for report in reports if report.output and not report.code]

    def _send_to_model(self, contexts: list[str]) -> None:
        for text in contexts:
            self._context.journal.emit(PromptAdded(f"[Hook context]: {text}"))

    def _dispatch(
        self,
        event: str,
        call: ToolCall | None,
        result: Mapping[str, object] = {},
        /,
        **variables: object,
    ) -> Iterator[tuple[HookFinished, Facts]]:
        """Run an event's hooks, up to the first denial.

        Yield the report and the JSON answer of each one that does not run in the background.
        """
        for hook in self._find_hooks(event, call):
            self._context.guard.enforce()
            happened = HookEvent(event, self._context.root, call, result, variables)
            command = self._format_of(hook.dialect).build_command(hook, happened)
            if hook.is_async or hook.async_:
                self._run_in_background(event, hook, command, call)
                continue
            with self._context.baseline.tracker.open_window("hook"):
                report, answer = self._run(event, hook, command, call)
            yield report, answer
            if report.code == catalog.HOOK_DENIED.code:
                return

    def _find_hooks(self, event: str, call: ToolCall | None) -> Iterator[Hook]:
        hooks: Sequence[Hook] = getattr(self._settings, event)
        if event == "post_tool_use" and call and call.tool in _EDITING_TOOLS:
            hooks = [*hooks, *self._settings.post_edit]
        return (
            hook for hook in hooks if hook.enabled and (not call or self._matches_call(hook, call))
        )

    def _matches_call(self, hook: Hook, call: ToolCall) -> bool:
        if hook.matcher != "*" and not re.match(hook.matcher, call.tool):
            return False
        if not (hook.file_patterns and isinstance(path := call.arguments.get("path"), str)):
            return True
        return any(
            find_covering_glob(hook.file_patterns, name)
            for name in path_and_target_of(self._context.root, path)
        )

    def _run_in_background(
        self, event: str, hook: Hook, command: HookCommand, call: ToolCall | None
    ) -> None:
        def run() -> None:
            with self._context.baseline.tracker.open_window("hook"):
                self._run(event, hook, command, call)

        self._context.shells.host  # noqa: B018 - made here, or two threads could each make one
        self._background.append(start_in_background(run))

    def _run(
        self, event: str, hook: Hook, command: HookCommand, call: ToolCall | None
    ) -> tuple[HookFinished, Facts]:
        hook_call = HookCall(
            event,
            hook.name or hook.command[:60],
            command,
            partial(_interpret, hook, self._format_of(hook.dialect)),
            call.step if call else self._conversation.steps,
            call.tool if call else None,
        )
        report, result = self._runner.run(hook_call, self._context.journal, self._halt)
        return report, {} if report.code else result.answer or {}


def _interpret(hook: Hook, hook_format: HookFormat, result: HookResult) -> HookMeaning:
    """Return whether a hook passed, denied or failed, and what it has to say."""
    code, output = result.failure_code, f"{result.stdout}\n{result.stderr}".strip()
    if result.timed_out:
        output = f"Timed out after {hook.timeout:g}s.\n{output}".strip()
    elif result.status == _DENIAL_STATUS:
        code = catalog.HOOK_DENIED.code
    elif not code:
        output = result.stdout
        if result.answer is not None:
            is_denial, output = hook_format.read_answer(result.answer)
            code = catalog.HOOK_DENIED.code if is_denial else None
    facts: Facts = {"stderr": result.stderr, "timeout": hook.timeout, "dialect": hook.dialect}
    return HookMeaning(code, output, facts if code else {})


def _denial_fault(report: HookFinished, what: str) -> Fault:
    evidence = f"Hook blocked {what}: {report.output or 'it gave no reason'}"
    return Fault(catalog.HOOK_DENIED, evidence, hook=report.name)


def _format_note(report: HookFinished) -> str:
    failed = f" failed with exit code {report.exit_code}" if report.code else ""
    return f"[Hook {report.name}{failed}]\n{report.output}".rstrip()


@contextmanager
def _temporary_index(root: Path, paths: Collection[str]) -> Iterator[dict[str, str]]:
    """Stage the paths that git does not ignore in a temporary index, and yield its variables."""
    with tempfile.TemporaryDirectory() as folder:
        git = Git(root).with_env(GIT_INDEX_FILE=f"{folder}/index")
        git.run("read-tree", "HEAD")
        known = split_names(git.run("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
        names = join_names(set(known).intersection(paths))
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
        yield dict(git.env)
