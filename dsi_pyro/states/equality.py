"""When a predicted value counts as a gold one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from rapidfuzz import fuzz, utils

_TOKEN = re.compile(r"\d+|[^\W\d]+")
_NUMERALS = "zero one two three four five six seven eight nine ten eleven twelve"
_STANDARD = {word: str(number) for number, word in enumerate(_NUMERALS.split())}
_STANDARD |= {"true": "yes", "false": "no"}
_CACHED = 2**17


def matches(value: str, spellings: Iterable[str]) -> bool:
    """Tell whether a value is one of a gold value's spellings, by the strict protocol.

    Two strings match when they hold the same numbers in the same order, and the words that they don't share
    differ by no more than an ending, a typo or a space.

    Parameters
    ----------
    value : str
    spellings : iterable of str
        The accepted spellings. A lone string is one spelling.

    Examples
    --------
    >>> matches("the Center", ["centre"]), matches("12:30", ["12:45"])
    (True, False)
    """
    if isinstance(spellings, str):
        return _agree(value, spellings)
    return any(_agree(value, spelling) for spelling in spellings)


def is_constant(value: str) -> bool:
    """Tell whether a value is yes, no or dontcare, which people seldom say in those words."""
    return _tokens(value) in (("yes",), ("no",), ("dontcare",))


@lru_cache(_CACHED)
def resemblance(value: str, spellings: tuple[str, ...]) -> int:
    """Return the paper's fuzzy score against the nearest spelling, from 0 to 100."""
    ratios = (fuzz.token_sort_ratio(value, other, processor=utils.default_process) for other in spellings)
    return round(max(ratios))


@lru_cache(_CACHED)
def _tokens(value: str) -> tuple[str, ...]:
    tokens = [
        str(int(token)) if token.isdecimal() else _STANDARD.get(token, token)
        for token in _TOKEN.findall(value.casefold())
        if token != "the"
    ]
    return tuple(tokens) if tokens else (value,)


@lru_cache(_CACHED)
def _agree(value: str, spelling: str) -> bool:
    ours, theirs = _tokens(value), _tokens(spelling)
    if list(filter(str.isdecimal, ours)) != list(filter(str.isdecimal, theirs)):
        return False
    shared = set(ours).intersection(theirs)
    extra = "".join(token for token in ours if token not in shared)
    missing = "".join(token for token in theirs if token not in shared)
    if len(extra) < 4 or len(missing) < 4:  # too short to tell a typo from another word
        return extra == missing
    return extra.startswith(missing[:2]) and fuzz.ratio(extra, missing) >= 80
