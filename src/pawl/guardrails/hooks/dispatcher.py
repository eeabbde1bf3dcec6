"""Run the hooks of an attempt at each of its events, whatever format they are written for."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.guardrails.hooks.runner import Launch, Outcome, run_hook
from pawl.guardrails.precheck import names_of
from pawl.journal.conversation import Conversation
from pawl.journal.events import Facts, HookFinished, Told, Verdict
from pawl.journal.state import RunState
from pawl.journal.writer import Journal
from pawl.settings.sections.safety import Hook
from pawl.tools.context import AttemptContext, Hooks, Visit
from pawl.workspace.git.command import Git, join_names, split_names
from pawl.workspace.globs import first_covering
from pawl.workspace.threads import in_background

_EDITING = ("write_file", "edit_file", "apply_patch")
_DENIAL = 2


class HookEvent(Struct, frozen=True):
    """What has happened, in neutral terms. A format turns it into what its hooks read."""

    name: str
    root: Path
    visit: Visit | None = None
    result: Mapping[str, object] = {}
    """What came of the tool call, if it has ended."""
    details: Mapping[str, object] = {}


class HookFormat(Protocol):
    """How the hooks that were written for one tool are called, and how they answer."""

    may_deny_the_start: bool
    """Whether a denial by a `session_start` hook stops the attempt."""

    def launch(self, hook: Hook, event: HookEvent) -> Launch:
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
        # The guard puts back the scripts that snapshots hold. These it could not.
        read, start = context.baseline.snapshots.read, context.baseline.wait
        loose = [context.root / path for path in scripts if read(start(), path) is None]
        self._pinned = {file: _version(file) for file in loose}

    def within(self, journal: Journal, conversation: Conversation) -> Hooks:
        hooks = copy(self)
        hooks._context, hooks._conversation = replace(self._context, journal=journal), conversation
        return hooks

    def before_call(self, visit: Visit) -> bool:
        given = visit.arguments
        for report, answer in self._fire("pre_tool_use", visit):
            if report.code == catalog.HOOK_DENIED.code:
                raise _denial(report, "the action")
            if isinstance(rewritten := answer.get("updatedInput"), dict):
                visit.arguments = rewritten
            if report.output and not report.code:
                visit.notes.append(_note(report))
        return visit.arguments is not given

    def after_call(self, visit: Visit, output: str, succeeded: bool) -> None:
        result = {"tool_output": output[:2000]}
        self._comment("post_tool_use", visit, result, tool_result_success=succeeded)

    def on_error(self, visit: Visit, fault: Fault) -> None:
        error = fault.evidence[:2000]
        self._comment("on_error", visit, {"error": error}, error=error, error_code=fault.row.code)

    def before_request(self) -> None:
        self._tell(self._outputs("pre_llm_call", step=self._conversation.steps))

    def after_reply(self, has_calls: bool) -> None:
        said = self._outputs(
            "post_llm_call", step=self._conversation.steps - 1, has_tool_calls=has_calls
        )
        if self._spend.warned and not self._has_warned:
            self._has_warned, level = True, self._context.settings.costs.warn_at_usd
            said += self._outputs("budget_warning", total_cost=self._cost, warn_at_usd=level)
        if has_calls:  # After an answer, it would ask for one more turn, and so on for ever.
            self._tell(said)

    def before_compression(self) -> None:
        self._tell(self._outputs("context_compress", messages=len(self._conversation.messages)))

    def begin(self, task: str, agent: str) -> None:
        model = self._context.settings.llm.model
        for report, _ in self._fire(
            "session_start", None, task=task[:200], agent=agent, model=model
        ):
            is_denied = report.code == catalog.HOOK_DENIED.code
            if is_denied and self._format_of(report.facts["dialect"]).may_deny_the_start:
                raise _denial(report, "the work")
            if report.output and not report.code:
                self._tell([report.output])

    def before_commit(self, base: Callable[[], str]) -> Fault | None:
        if not (hooks := [*self._hooks("pre_commit", None)]):
            return None

        root, baseline = self._context.root, self._context.baseline
        now = baseline.now()
        paths = {change.path for change in baseline.snapshots.changes(base(), now)}
        with staged(root, paths) as index:
            for hook in hooks:
                launch = self._format_of(hook.dialect).launch(hook, HookEvent("pre_commit", root))
                launch = replace(launch, env={**launch.env, **index})
                with self._context.baseline.tracker.window("hook"):
                    report, _ = self._run("pre_commit", hook, launch, None)
                if report.code not in (None, catalog.HOOK_TIMEOUT.code):
                    return _denial(report, "the commit")
        return None

    def end(self, verdict: Verdict) -> None:
        self._halt = Halt()  # These run after a signal or a deadline too.
        steps, failure = self._conversation.steps, verdict.failure
        if not failure:
            self._outputs("agent_complete", step=steps - 1, total_cost=self._cost)
        status = failure.row.status if failure else "success"
        self._outputs("session_end", steps=steps, status=status, cost=self._cost)
        for wait in self._background:
            with suppress(Fault):  # It was halted with the run.
                wait()

    @property
    def _cost(self) -> str:
        return f"{self._spend.usd:.6f}"

    def _comment(self, event: str, visit: Visit, result: Facts, **variables: object) -> None:
        reports = (report for report, _ in self._fire(event, visit, result, **variables))
        visit.notes += [_note(report) for report in reports if report.output or report.code]

    def _outputs(self, event: str, **variables: object) -> list[str]:
        reports = (report for report, _ in self._fire(event, None, {}, **variables))
        return [report.output for report in reports if report.output and not report.code]

    def _tell(self, contexts: list[str]) -> None:
        for text in contexts:
            self._context.journal.emit(Told(f"[Hook context]: {text}"))

    def _fire(
        self,
        event: str,
        visit: Visit | None,
        result: Mapping[str, object] = {},
        /,
        **variables: object,
    ) -> Iterator[tuple[HookFinished, Facts]]:
        """The report and the answer of each hook that is waited for, up to a denial."""
        for hook in self._hooks(event, visit):
            self._context.guard.enforce()
            happened = HookEvent(event, self._context.root, visit, result, variables)
            launch = self._format_of(hook.dialect).launch(hook, happened)
            if hook.is_async or hook.async_:
                self._detach(event, hook, launch, visit)
                continue
            with self._context.baseline.tracker.window("hook"):
                report, answer = self._run(event, hook, launch, visit)
            yield report, answer
            if report.code == catalog.HOOK_DENIED.code:
                return

    def _hooks(self, event: str, visit: Visit | None) -> Iterator[Hook]:
        hooks: Sequence[Hook] = getattr(self._settings, event)
        if event == "post_tool_use" and visit and visit.tool in _EDITING:
            hooks = [*hooks, *self._settings.post_edit]
        return (hook for hook in hooks if hook.enabled and (not visit or self._fits(hook, visit)))

    def _fits(self, hook: Hook, visit: Visit) -> bool:
        if hook.matcher != "*" and not re.match(hook.matcher, visit.tool):
            return False
        if not (hook.file_patterns and isinstance(path := visit.arguments.get("path"), str)):
            return True
        return any(
            first_covering(hook.file_patterns, name) for name in names_of(self._context.root, path)
        )

    def _detach(self, event: str, hook: Hook, launch: Launch, visit: Visit | None) -> None:
        def run() -> None:
            with self._context.baseline.tracker.window("hook"):
                self._run(event, hook, launch, visit)

        self._context.shells.host  # noqa: B018 - made here, or two threads could each make one
        self._background.append(in_background(run))

    def _run(
        self, event: str, hook: Hook, launch: Launch, visit: Visit | None
    ) -> tuple[HookFinished, Facts]:
        if changed := [file for file, was in self._pinned.items() if _version(file) != was]:
            reason = f"{changed[0]} has changed since the attempt began, so no hook is run."
            outcome = Outcome(_DENIAL, False, 0, "", reason, None)
        else:
            outcome = run_hook(launch, self._context.shells.host, self._halt)
        code, output = _meaning(outcome, hook, self._format_of(hook.dialect))
        report = HookFinished(
            event,
            hook.name or hook.command[:60],
            outcome.status,
            output,
            outcome.seconds,
            code,
            visit.step if visit else self._conversation.steps,
            visit.tool if visit else None,
            {"stderr": outcome.stderr, "timeout": hook.timeout, "dialect": hook.dialect}
            if code
            else {},
        )
        self._context.journal.emit(report)
        return report, {} if code else outcome.answer or {}


def _meaning(outcome: Outcome, hook: Hook, hook_format: HookFormat) -> tuple[str | None, str]:
    """The row that it earned, and what it has to say."""
    both = f"{outcome.stdout}\n{outcome.stderr}".strip()
    if outcome.timed_out:
        return catalog.HOOK_TIMEOUT.code, f"Timed out after {hook.timeout:g}s.\n{both}".strip()
    if outcome.status:
        row = catalog.HOOK_DENIED if outcome.status == _DENIAL else catalog.HOOK_CRASHED
        return row.code, both
    if outcome.answer is None:
        return None, outcome.stdout
    is_denial, text = hook_format.read_answer(outcome.answer)
    return catalog.HOOK_DENIED.code if is_denial else None, text


def _denial(report: HookFinished, what: str) -> Fault:
    evidence = f"Hook blocked {what}: {report.output or 'it gave no reason'}"
    return Fault(catalog.HOOK_DENIED, evidence, hook=report.name)


def _note(report: HookFinished) -> str:
    failed = f" failed with exit code {report.exit_code}" if report.code else ""
    return f"[Hook {report.name}{failed}]\n{report.output}".rstrip()


def _version(file: Path) -> tuple[int, int] | None:
    """No write can leave both as they were."""
    return ((found := file.stat()).st_ino, found.st_ctime_ns) if os.path.exists(file) else None


@contextmanager
def staged(root: Path, paths: Collection[str]) -> Iterator[dict[str, str]]:
    """The variables under which `git diff --cached` shows these paths, less the ignored ones."""
    with tempfile.TemporaryDirectory() as folder:
        git = Git(root).with_env(GIT_INDEX_FILE=f"{folder}/index")
        git.run("read-tree", "HEAD")
        known = split_names(git.run("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
        names = join_names(set(known).intersection(paths))
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
        yield dict(git.env)
