"""The `read_output` tool, which reads back output that was cut short or has since been hidden."""

import os
import re
from io import BytesIO
from itertools import islice
from typing import BinaryIO

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import ToolFinished
from pawl.journal.reader import JournalReader
from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext
from pawl.tools.paging import read_page
from pawl.tools.tool import Action


class ReadOutput(Action, frozen=True):
    """Read output that was cut or hidden, by the id that its notice gave."""

    name = "read_output"
    effect = Effect.READS

    id: str
    start_line: int = 1
    end_line: int | None = None
    start_byte: int = 0

    def run(self, context: AttemptContext) -> str:
        with self._open(context) as source:
            return read_page(
                source,
                start_line=self.start_line,
                end_line=self.end_line,
                start_byte=self.start_byte,
                limit_bytes=context.result_bytes,
            )

    def _open(self, context: AttemptContext) -> BinaryIO:
        if numbered := re.fullmatch(r"r([1-9][0-9]{0,8})", self.id):
            results = (
                record.event.output
                for record in JournalReader(context.journal.file.path)
                if record.scope == context.journal.scope and isinstance(record.event, ToolFinished)
            )
            for output in islice(results, int(numbered[1]) - 1, None):
                return BytesIO(output.encode())
        elif self.id.isalnum() and os.path.isfile(context.outputs / self.id):
            return (context.outputs / self.id).open("rb")
        raise Fault(catalog.FILE_UNUSABLE, f"There is no output with the id {self.id!r}.")
