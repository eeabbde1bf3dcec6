"""What a run leaves under `.ralph/` for people and scripts: history, summary and handoff."""

from collections import Counter
from typing import Any

import msgspec

from pawl.compat.ralph.exit_reasons import COMPLETED, ending_of
from pawl.compat.ralph.files.events import Event, EventsFile
from pawl.compat.ralph.files.folder import AGENT, RalphFolder, now
from pawl.compat.ralph.files.tasks import Tasks
from pawl.engine.run import Run
from pawl.journal.events import Verdict
from pawl.workflows.hats.routing import LOOP, Message
from pawl.workspace.git.command import Git


class Records:
    def __init__(self, run: Run, loop_id: str, events: EventsFile) -> None:
        self._run, self._loop_id, self._events = run, loop_id, events

    def begin(self, topic: str, objective: str) -> None:
        self._events.log(topic, self._hidden(objective), iteration=0, hat=LOOP)
        self._history("loop_started", prompt=self._hidden(objective))

    def log(self, messages: list[Message], iteration: int) -> None:
        for each in messages:
            payload = self._hidden(each.payload)
            self._events.log(each.topic, payload, iteration=iteration, hat=each.source)

    def turn(self, name: str, iteration: int) -> None:
        state = self._run.state
        figures = {
            "duration_ms": round(state.stage_seconds[name] * 1000),
            "cost_usd": round(state.spend.by_attempt[name], 6),
            "num_turns": state.conversations[name].steps,
        }
        payload = msgspec.json.encode(figures).decode()
        self._events.log("iteration.summary", payload, iteration=iteration, hat=LOOP)

    def end(self, verdict: Verdict, iterations: int) -> None:
        run, ending = self._run, ending_of(verdict.failure)
        status = "Verified by the gates." if verdict.verified else "Not verified."
        outcome = {
            "Reason": ending.reason,
            "Status": self._hidden(verdict.failure.evidence) if verdict.failure else status,
            "Iterations": iterations,
            "Duration": f"{run.state.seconds:.0f}s",
            "Exit code": ending.exit,
        }
        brief = _sections({**outcome, "Status": str(outcome["Status"]).partition("\n")[0][:200]})
        self._events.log("loop.terminate", brief, iteration=iterations, hat=LOOP)
        self._history("loop_completed", reason=ending.reason)
        work = {"Tasks": self._tasks(), "Last commit": self._git("log", "-1", "--format=%h %s")}
        self._write("summary", {**outcome, **work, "Events": self._event_counts()})
        if ending == COMPLETED:
            more = f"Review the changes and commit them, or undo them: `pawl rollback {run.id}`."
            branch = self._git("branch", "--show-current")
            self._write("handoff", {"Status": status, "Branch": branch, **work, "Next": more})

    def _tasks(self) -> str:
        tasks = Tasks(self._run.root).all(self._loop_id)
        return "\n".join(f"- [{task.status}] {task.title} ({task.id})" for task in tasks)

    def _event_counts(self) -> str:
        counts = Counter(line.topic for line in self._events.read()[0] if isinstance(line, Event))
        return "\n".join(f"- {topic}: {count}" for topic, count in counts.most_common())

    def _git(self, *arguments: str) -> str:
        return Git(self._run.root).attempt(*arguments).stdout.decode(errors="replace").strip()

    def _history(self, kind: str, **data: str) -> None:
        line = msgspec.json.encode({"ts": now(), "type": kind, "data": data})
        RalphFolder(self._run.root).append("history.jsonl", line + b"\n")

    def _write(self, name: str, sections: dict[str, Any]) -> None:
        text = f"# Loop {name}\n\n{_sections(sections)}"
        RalphFolder(self._run.root, AGENT).write(f"{name}.md", text.encode())

    def _hidden(self, text: str) -> str:
        return self._run.journal.file.secrets.redactor.hide(text)


def _sections(sections: dict[str, Any]) -> str:
    return "\n".join(f"## {title}\n{text}\n" for title, text in sections.items() if text != "")
