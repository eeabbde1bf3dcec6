"""The template of the `ralph.yml` that `pawl ralph init` writes."""

import json
from textwrap import indent

_TEXT = """\
# For ready-made hats, see `pawl ralph hats list-presets`.
cli:
  backend: {backend}
{command}
event_loop:
  prompt_file: PROMPT.md
  completion_promise: LOOP_COMPLETE
  max_iterations: 100

# These must pass before work counts as done.
{gates}"""
_GATES = """\
backpressure:
  gates:
    - name: tests
      command: {command}
"""


def render_ralph_file(backend: str, test_command: str | None) -> str:
    """Return the text of a first `ralph.yml`. With no test command, its gate is commented out."""
    gates = _GATES.format(command=json.dumps(test_command or "make test", ensure_ascii=False))
    return _TEXT.format(
        backend=backend,
        command="  # command: your-agent\n" if backend == "custom" else "",
        gates=gates if test_command else indent(gates, "# "),
    )
