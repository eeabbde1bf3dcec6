"""Ralph's lifecycle hooks: what they are told, and what their failure does to the run."""

import hashlib
import os
import shlex
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.folder import RalphFolder, now
from pawl.engine.attempt_setup import environment
from pawl.engine.run import Run
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.guardrails.hooks.runner import Launch, Outcome, run_hook
from pawl.guardrails.hooks.trusted_scripts import scripts_of
from pawl.journal.events import Facts, HookFinished
from pawl.settings.sections.hats import LifecycleHook
from pawl.workflows.hats.requests import honour_requests
from pawl.workspace.process.shell import Shell

_BACKOFF_SECONDS = (0.1, 0.2, 0.4)
_POLL_SECONDS = 0.1


class Moment(Struct, frozen=True):
    """Ralph's `context`."""

    active_hat: str | None = None
    selected_hat: str | None = None
    selected_task: str | None = None
    termination_reason: str | None = None
    human_interact: Facts | None = None


class _Call(Struct, frozen=True):
    point: str
    hook: LifecycleHook
    iteration: int
    moment: Moment
    halt: Halt


class Lifecycle:
    def __init__(self, run: Run, loop_id: str) -> None:
        self._run, self._loop_id = run, loop_id
        self._defaults = run.settings.hats.hooks.defaults
        self._hooks = run.settings.hats.hooks.events if run.settings.hats.hooks.enabled else {}
        self._metadata: Facts = {}
        self._pinned = run.once(f"hook-scripts-{run.state.endings}", dict[str, str], self._scripts)

    def reach(self, point: str, key: str, iteration: int, moment: Moment) -> None:
        """`key` tells this visit from others. One that was not got past is made again on resume."""
        if hooks := self._hooks.get(point):
            # The last hooks also run when a signal or the deadline has ended the run.
            halt = Halt() if self._run.halt.fault and moment.termination_reason else self._run.halt
            calls = [_Call(point, hook, iteration, moment, halt) for hook in hooks]
            self._metadata = self._run.once(f"{key}-{point}", Facts, lambda: self._visit(calls))

    def _visit(self, calls: list[_Call]) -> Facts:
        gathered = dict(self._metadata)
        troubles = [self._try(call, gathered) for call in calls]
        for call, trouble in zip(calls, troubles, strict=True):
            if trouble and call.hook.on_error == "block":
                raise Fault(catalog.HATS_HOOK_BLOCKED, f"{call.hook.name} ({call.point}) {trouble}")
        for call, trouble in zip(calls, troubles, strict=True):
            if trouble and call.hook.on_error == "suspend":
                self._suspend(call, trouble, gathered)
        return gathered

    def _suspend(self, call: _Call, trouble: str, gathered: Facts) -> None:
        mode = call.hook.suspend_mode or self._defaults.suspend_mode
        if mode == "retry_backoff":
            for retry, seconds in enumerate(_BACKOFF_SECONDS, 1):
                call.halt.sleep(seconds)
                if not self._try(call, gathered, retry):
                    return
        self._wait(call, trouble, mode)
        if mode == "wait_then_retry" and (again := self._try(call, gathered, 1)):
            self._wait(call, again, mode)

    def _wait(self, call: _Call, trouble: str, mode: str) -> None:
        root = self._run.root
        state = {
            "schema_version": 1,
            "state": "suspended",
            "loop_id": self._loop_id,
            "phase_event": call.point,
            "hook_name": call.hook.name,
            "reason": trouble,
            "suspend_mode": mode,
            "suspended_at": now(),
        }
        markers.take_request(root, "resume")  # An old request is no answer to this.
        news = f"{call.hook.name} ({call.point}) {trouble}"
        self._run.journal.notice(Fault(catalog.HATS_SUSPENDED, news, loop=self._loop_id))
        RalphFolder(root).write(markers.SUSPENDED, msgspec.json.encode(state))
        try:
            while not markers.take_request(root, "resume"):
                honour_requests(root)
                call.halt.sleep(_POLL_SECONDS)
        finally:
            RalphFolder(root).remove(markers.SUSPENDED)

    def _try(self, call: _Call, gathered: Facts, retry: int = 0) -> str | None:
        """What went wrong, if anything."""
        hook, outcome = call.hook, self._launch(call)
        limit = hook.max_output_bytes or self._defaults.max_output_bytes
        streams = {"stdout": _cut(outcome.stdout, limit), "stderr": _cut(outcome.stderr, limit)}
        output = "\n".join(filter(None, (stream["content"] for stream in streams.values())))
        trouble, code = _trouble(hook, outcome), None
        if trouble:
            code = (catalog.HOOK_TIMEOUT if outcome.timed_out else catalog.HOOK_CRASHED).code
        elif hook.mutate.enabled and outcome.answer:
            gathered[hook.name] = outcome.answer["metadata"]
        disposition = hook.on_error if trouble else "pass"
        facts: Facts = {
            "loop_id": self._loop_id,
            "iteration": call.iteration,
            "timed_out": outcome.timed_out,
            "disposition": disposition,
            "suspend_mode": hook.suspend_mode or self._defaults.suspend_mode,
            "retry_attempt": retry + 1,
            **streams,
        }
        said = call.point, hook.name, outcome.status, output, outcome.seconds, code
        self._run.journal.emit(HookFinished(*said, facts=facts))
        return trouble and f"{trouble}\n{output}".strip()

    def _launch(self, call: _Call) -> Outcome:
        """Hooks run outside the sandbox, so one that a hat may have rewritten does not run."""
        hook, scripts = call.hook, self._scripts()
        if changed := [name for name in scripts if scripts[name] != self._pinned.get(name)]:
            return Outcome(126, False, 0, "", f"{changed[0]} has changed during the run.", None)
        timeout = hook.timeout_seconds or self._defaults.timeout_seconds
        cwd = self._run.root / (hook.cwd or "")
        with Shell(environment(self._run.settings)) as shell:
            launch = Launch(hook.command, cwd, timeout, hook.env, self._payload(call))
            return run_hook(launch, shell, call.halt)

    def _payload(self, call: _Call) -> dict[str, Any]:
        phase, _, event = call.point.partition(".")
        root = str(self._run.root)
        return {
            "schema_version": 1,
            "phase": phase,
            "event": event,
            "phase_event": call.point,
            "timestamp": now(),
            "loop": {
                "id": self._loop_id,
                "is_primary": self._loop_id.startswith("primary-"),
                "workspace": root,
                "repo_root": root,
                "pid": os.getpid(),
            },
            "iteration": {
                "current": call.iteration,
                "max": self._run.settings.hats.event_loop.max_iterations,
            },
            "context": call.moment,
            "metadata": {
                "accumulated": {"hook_metadata": self._metadata} if self._metadata else {}
            },
        }

    def _scripts(self) -> dict[str, str]:
        files = {name: self._run.root / name for name in self._script_names()}
        return {
            name: hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
            for name, file in files.items()
        }

    def _script_names(self) -> Iterator[str]:
        for hooks in self._hooks.values():
            for hook in hooks:
                line = f"cd {shlex.quote(hook.cwd or '.')} && {shlex.join(hook.command)}"
                yield from scripts_of(line, self._run.root)


def _cut(text: str, limit: int) -> Facts:
    content = text.encode()[:limit].decode(errors="ignore")
    return {"content": content, "truncated": content != text}


def _trouble(hook: LifecycleHook, outcome: Outcome) -> str | None:
    if outcome.timed_out:
        return "timed out."
    if outcome.status:
        return f"exited with status {outcome.status}."
    answer = outcome.answer or {}
    is_mutation = list(answer) == ["metadata"] and isinstance(answer["metadata"], dict)
    if hook.mutate.enabled and not is_mutation:
        return 'did not print {"metadata": {...}}.'
    return None
