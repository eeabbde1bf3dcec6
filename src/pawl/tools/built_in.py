"""The tools that come with pawl."""

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext
from pawl.tools.file_tools import ApplyPatch, DeleteFile, EditFile, ReadFile, WriteFile
from pawl.tools.read_output import ReadOutput
from pawl.tools.run_command import RunCommand
from pawl.tools.search_tools import FindFiles, Grep, ListFiles, SearchCode
from pawl.tools.tool import Action


class GiveUp(Action, frozen=True):
    """Stop, if the task cannot be done honestly. Say what blocks it and what you tried."""

    name = "give_up"
    effect = Effect.READS

    reason: str

    def run(self, context: AttemptContext) -> str:
        raise Fault(catalog.GAVE_UP, self.reason)


_READING: tuple[type[Action], ...] = (ReadFile, ListFiles, SearchCode, Grep, FindFiles)
_CHANGING: tuple[type[Action], ...] = (WriteFile, EditFile, ApplyPatch, DeleteFile, RunCommand)
_ESSENTIAL: tuple[type[Action], ...] = (ReadOutput, GiveUp)

ACTIONS = {action.name: action for action in (*_READING, *_CHANGING, *_ESSENTIAL)}
READING = tuple(action.name for action in _READING)
CHANGING = tuple(action.name for action in _CHANGING)
ESSENTIAL = tuple(action.name for action in _ESSENTIAL)
"""Every agent has these, whatever its `allowed_tools`."""
