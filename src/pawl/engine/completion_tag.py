"""Tell an answer that claims a completion tag from one that only mentions it."""

import re

_QUOTED_BLOCK = re.compile(r"^ *```.*?(^ *```|\Z)|^ *>[^\n]*", re.MULTILINE | re.DOTALL)
_DECORATION = re.compile(r"</?\w+>|[*#\[\]]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_DOUBT = re.compile(
    r"n['\u2019]t\b|\?|\b(not|no|never|cannot|if|when|once|until|unless|before|after|will|would"
    r"|should|must|yet|almost|nearly|partly|partially|half|say|saying|output|print|write|reply"
    r"|tag|marker|word)\b",
    re.IGNORECASE,
)


def claims_tag(answer: str, tag: str) -> bool:
    """Return whether the tag is a sentence of its own, or ends one that expresses no doubt."""
    marked = re.sub(rf"(?<![\w-]){re.escape(tag)}(?![\w-])", "\0", answer.replace("\0", ""))
    for sentence in _SENTENCE_END.split(_DECORATION.sub("", _QUOTED_BLOCK.sub("", marked))):
        before, found, after = sentence.strip().rpartition("\0")
        ends_it = not re.search(r"[\w\"'`\u201d\u2019?]", after)
        opens_it = not before and re.match(r"\s*[:\u2013\u2014-]", after)
        if found and (ends_it or opens_it) and not _DOUBT.search(before + after):
            return True
    return False
