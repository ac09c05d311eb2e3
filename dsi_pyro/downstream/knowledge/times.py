"""Times of day in states, cells and replies, and which side of an asked time a row must lie on."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

Side = Literal["after", "before", "near"]
"""Where a row's time must lie, from the asked one. The first two include that time itself."""
Sides = Mapping[str, Mapping[str, Side]]
"""For each table, the side of each column of times that a slot searches."""

DAY = 24 * 60
KEPT_TO = 0.9
"""The share of offers that keep to a bound. Agents do offer a near miss when nothing else is left."""
PRIOR_ODDS = 1 / 8
"""Of each kind of bound against none. It takes four offers on one side to overcome them."""

_TIME = re.compile(
    r"(?<![\w:.,])(?P<hour>[0-2]?\d)(?:(?P<mark>[:.h])(?P<minute>[0-5]\d)(?::\d\d)?)?"
    r"(?:\s?(?P<half>[ap])\.?\s?m\b\.?|(?!\d))",
    re.IGNORECASE,
)


def minutes_in(text: str, dotted: bool = False) -> list[int]:
    """Return a text's times, such as 9:30, 21h30 or 9 pm, as minutes after midnight.

    A plain 9.30 may be a price, so it counts only with `dotted`.
    """
    return [
        _minute(found)
        for found in _TIME.finditer(text)
        if found["half"] or (found["mark"] and (dotted or found["mark"] != "."))
    ]


@lru_cache(2**12)
def minute_of(text: str, dotted: bool = False) -> int | None:
    """Return the one time that a cell or a value has, as in "after 8 pm"."""
    minutes = minutes_in(text, dotted)
    return minutes[0] if len(minutes) == 1 else None


def likeliest_side(later: int, earlier: int) -> Side:
    """Return the side that best explains so many offers of a later time than was asked, and of an earlier."""

    def log_odds(keeping: int, breaking: int) -> float:
        return math.log(PRIOR_ODDS) + keeping * math.log(2 * KEPT_TO) + breaking * math.log(2 - 2 * KEPT_TO)

    if log_odds(later, earlier) > 0:
        return "after"
    return "before" if log_odds(earlier, later) > 0 else "near"


def _minute(found: re.Match[str]) -> int:
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    return 60 * hour + int(found["minute"] or 0)
