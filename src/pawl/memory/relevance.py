"""Reduce a text to the terms that say what it is about, whatever their grammatical form."""

import re

_FILLER = """
    about add after all also and any approach are as at be because been before both but by can
    change code could did do does done each ensure fail file finally first for from gate had has
    have here how if implement in into is it its just let make may more must need new next no not
    now of on once one only or other our out pass plan propose run second should slice so step
    sure task test than that the their them then there these they this those to up use using
    verify was we were what when where which while will with work would you your
"""


def search_terms(text: str) -> set[str]:
    """Return the word stems and the parts of names in a text, without words that any plan has."""
    return _stems(text) - _FILLER_STEMS


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W_]{2,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return {re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", word) for word in words}


_FILLER_STEMS = _stems(_FILLER)
