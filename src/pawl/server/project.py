"""The folder that a server was started in, and all that a client may reach through it."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from pawl import api
from pawl.compat.settings import gather
from pawl.engine.find_run import find, origin
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import runs
from pawl.settings.load import Layer
from pawl.settings.schema import Settings


class Project(Struct, frozen=True):
    root: Path
    config: str | None
    trust: bool
    program: str
    overrides: dict[str, str] = {}

    def at(self, folder: str | None) -> "Project":
        if not folder or (root := self.inside(folder)) == self.root:
            return self
        if not root.is_dir():
            raise Fault(catalog.REQUEST_REFUSED, f"{folder} is not a folder.")
        return replace(self, root=root, overrides={"workspace.root": str(root)})

    def inside(self, path: str) -> Path:
        if "\0" in path or not (found := (self.root / path).resolve()).is_relative_to(self.root):
            raise Fault(catalog.REQUEST_REFUSED, f"{path!r} is not inside {self.root}.")
        return found

    def layers(self) -> list[Layer]:
        return gather(self.config, self.overrides, program=self.program)

    def settings(self) -> Settings:
        """Read for each call, so that an edit or a `pawl trust` needs no restart."""
        settings = api.trusted_settings(self.layers(), self.trust)
        self.inside(settings.workspace.root)
        return settings

    def runs(self) -> Iterator[str]:
        """Newest first."""
        return filter(self._owns, runs.last_written())

    def run(self, name: str | None) -> str:
        """The run with this id or this part of one; with no name, the latest."""
        run_id = find(name, self.root) if name else next(self.runs(), None)
        if not run_id:
            raise Fault(catalog.RUN_NOT_FOUND, f"There is no run of {self.root} yet.")
        if not self._owns(run_id):
            raise Fault(catalog.REQUEST_REFUSED, f"Run {run_id} is not one of {self.root}.")
        return run_id

    def _owns(self, run_id: str) -> bool:
        root, _ = origin(run_id)
        return bool(root and root.resolve().is_relative_to(self.root))
