"""Show the hats loop the tasks, scratchpads and memories in Ralph's files."""

from pawl.compat.ralph.files.folder import AGENT_FOLDER
from pawl.compat.ralph.files.memories import format_memories, memory_store_of
from pawl.compat.ralph.files.scratchpad import ScratchpadFile
from pawl.compat.ralph.files.tasks import TasksFile
from pawl.engine.run import Run
from pawl.workflows.hats.prompts import scratchpad_of
from pawl.workflows.hats.services import LoopNotes


class RalphNotes(LoopNotes):
    """The notes of one loop, which are under `.ralph/agent/` unless the settings move them."""

    def __init__(self, run: Run, loop_id: str) -> None:
        self._root, self._hats, self._loop_id = run.root, run.settings.hats, loop_id
        self._tasks = TasksFile(run.root)

    def format_for(self, hat: str) -> str:
        root, hats, notes = self._root, self._hats, []
        if hats.tasks.enabled and (tasks := self._format_tasks()):
            notes.append(f"<ready-tasks>\n{tasks}\n</ready-tasks>")
        if (path := scratchpad_of(hat, hats)) and (
            text := ScratchpadFile(root, path).read_tail().strip()
        ):
            notes.append(f'<scratchpad path="{path}">\n{text}\n</scratchpad>')
        if hats.memories.enabled and hats.memories.inject == "auto":
            notes.append(format_memories(memory_store_of(root).search(), hats.memories.budget))
        return "\n\n".join(filter(None, notes))

    def list_open_tasks(self) -> list[str]:
        tasks = self._tasks.list_unfinished(self._loop_id) if self._hats.tasks.enabled else []
        return [f"{task.title} ({task.id})" for task in tasks]

    def add_guidance(self, text: str) -> None:
        ScratchpadFile(self._root, self._hats.scratchpad.path).add_guidance(text)

    def is_note(self, path: str) -> bool:
        return path.startswith(f"{AGENT_FOLDER}/")

    def _format_tasks(self) -> str:
        ready = self._tasks.list_ready(self._loop_id)
        lines = [f"- [P{task.priority}] {task.title} ({task.id})" for task in ready]
        for task in self._tasks.list_unfinished(self._loop_id):
            if task not in ready:
                blockers = f", after {', '.join(task.blocked_by)}" if task.blocked_by else ""
                lines.append(f"- [{task.status}{blockers}] {task.title} ({task.id})")
        return "\n".join(lines)
