"""Text from a run on its way into Markdown, where it must stay text.

Escapes do not stop GitHub from linking `@name`, `#1` or an address. Code does, so all goes in code.
"""

import re

from pawl.views.text import inert, one_line


def code(text: str, width: int = 200) -> str:
    if not (line := one_line(text, width)):
        return ""
    ticks = _ticks_around(line, least=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str, most: int, language: str = "text") -> str:
    body = inert(text[:most]).strip("\n") + "\n[...]" * (len(text) > most)
    ticks = _ticks_around(body, least=3)
    return f"{ticks}{language}\n{body}\n{ticks}"


def _ticks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
