"""Reads the paths that a slice may edit, and those that the plan forbids.

Both are enforced, so only a plain list counts. Prose that mentions files limits nothing.
"""

import re

from pawl.workflows.plans.parser.markdown import (
    Fence,
    Field,
    ParseNotes,
    Prose,
    split_code_spans,
    strip_remarks,
)

_EDIT = r"(?:add|creat|modif|edit|updat|extend|chang|touch|delet|remov|new)\w*"
_SCOPE_LABEL = re.compile(
    rf"scope|(?:{_EDIT} )?files?(?: in scope| (?:to )?{_EDIT}(?:(?: or | and | ?/ ?){_EDIT})?)?"
)
_SPAN = "\0"  # Stands for a code span, so that the words around spans can be matched.
_ITEM = rf"(?>{_SPAN}|[\w.*/@-]*(?:[./][\w*/@-]+|/))"
_LIST = rf"(?P<list>{_ITEM}(?:(?: ?[,;+&] ?(?:and |or )?| and | or | ){_ITEM})*)"
_REMARK = r"(?P<remark> ?(?:[—\u2013:|→]| -+ ).*)?[ .,;]*"
_ENTRY = re.compile(rf"(?:[-*|] )?(?:{_EDIT}(?: files?)?:? )?{_LIST}{_REMARK}", re.IGNORECASE)
_BAN = re.compile(
    r"\W*?(?:(?:(?:do not|don['\u2019]t|must not|never) (?:modify|edit|change|touch)"
    r"|modifying|editing|changing|touching|no (?:changes|edits|modifications) (?:to|in|under)):? "
    rf"(?:(?:any ?(?:thing|files?)|files) (?:in|under) )?)?{_LIST}"
    r"(?: ?[—\u2013:].*| -+ .*|\. .*)?[ .]*",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:until|unless|except|before|after|other than|outside|beyond|without|only|if|when"
    r"|during|but|slices?|s\d+)\b",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?!/|.*\.\.)[\w.*?@+/\[\]-]+(?: [\w.*/-]+)*")
_FILE = re.compile(r".*[/*].*|.*\.[a-z][a-z\d]{0,7}|\.[\w.-]+|[A-Z]+|\w+file")


def read_scope_tag(tag: str, line: int, notes: ParseNotes) -> list[str]:
    """Return the paths of a heading's `[scope: ...]` tag, in which every entry is a path."""
    entries = [entry.strip(" `\"'") for entry in re.split(r",(?![^{]*\})", tag)]
    paths = [_normalize(path) for entry in entries if entry for path in _expand_braces(entry)]
    if not paths or any(path.startswith("/") or ".." in path.split("/") for path in paths):
        notes.error(line, "a scope must list paths inside the project, such as src/**")
    return paths


def read_scope_fields(fields: list[Field], notes: ParseNotes) -> list[str]:
    """Return the paths that a slice's fields list, or none if any list is not plain.

    Half of a list would forbid the other half of the work.
    """
    scope: list[str] = []
    for field in fields:
        if not _SCOPE_LABEL.fullmatch(field.label):
            continue
        paths = _read_path_list(field)
        if paths is not None:
            scope += paths
        elif field.label != "scope" or _mentions_a_path(field.value()):
            notes.warn(field.head.line, "this is not a plain list of paths, so it limits nothing")
            return []
    return scope


def read_forbidden_paths(rule: str) -> list[str]:
    """Return the paths in a rule such as "Do not modify `a.py` or `b/`"."""
    words, spans = _mask_spans(rule)
    found = _BAN.fullmatch(strip_remarks(words).strip())
    if not found or _CONDITION.search(words) or _SPAN in words.replace(found["list"], "", 1):
        return []
    return _paths(found["list"], spans) or []


def _read_path_list(field: Field) -> list[str] | None:
    blocks = field.paragraphs()
    paths: list[str] = []
    for index, block in enumerate(blocks):
        if isinstance(block, Fence):
            break
        if index and not block.depth and not block.text.startswith(("|", "- ", "* ")):
            break
        entry = _read_entry(block, in_list=block.line > field.head.line)
        if entry is None and not _is_detail(block, blocks[index + 1 :], field):
            return None
        paths += entry or []
    return paths or None


def _is_detail(block: Prose, after: list[Prose | Fence], field: Field) -> bool:
    """Return whether this is a detail under an entry, or the head of a table."""
    rule = any(re.fullmatch(r"\|[-:| ]+", row.text) for row in (block, *after[:1]))
    return rule or block.depth > field.head.depth + 1


def _read_entry(block: Prose, in_list: bool) -> list[str] | None:
    words, spans = _mask_spans(block.text)
    for remark in reversed(list(re.finditer(r" ?\((?:[^()]|\([^()]*\))*\)", words))):
        first = words.count(_SPAN, 0, remark.start())
        del spans[first : first + remark[0].count(_SPAN)]
        words = words[: remark.start()] + words[remark.end() :]
    found = _ENTRY.fullmatch(words.strip())
    if not found:
        return None
    later = spans[found["list"].count(_SPAN) :]
    if not in_list and any(map(_is_path, later)):
        return None
    return _paths(found["list"], spans)


def _mask_spans(markdown: str) -> tuple[str, list[str]]:
    parts = split_code_spans(markdown)
    return " ".join(_SPAN.join(parts[::2]).split()), parts[1::2]


def _paths(listing: str, spans: list[str]) -> list[str] | None:
    unused = iter(spans)
    entries = [next(unused) if item == _SPAN else item for item in re.findall(_ITEM, listing)]
    paths = [_normalize(path) for entry in entries for path in _expand_braces(entry)]
    return paths if all(map(_is_path, paths)) else None


def _mentions_a_path(markdown: str) -> bool:
    return any(map(_is_path, split_code_spans(markdown)[1::2]))


def _is_path(text: str) -> bool:
    return bool(_PATH.fullmatch(text) and _FILE.fullmatch(text))


def _expand_braces(entry: str) -> list[str]:
    """Expand braces: `a.{js,css}` is two paths."""
    found = re.fullmatch(r"([^{}]*)\{([^{}]*,[^{}]*)\}([^{}]*)", entry)
    return [found[1] + one.strip() + found[3] for one in found[2].split(",")] if found else [entry]


def _normalize(path: str) -> str:
    return re.sub(r":\d+(?:-\d+)?$", "", path.replace("\\", "/").removeprefix("./"))
