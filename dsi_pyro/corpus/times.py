"""Putting each conversation's messages in the order of time."""

import re
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from dsi_pyro.errors import DSIError

CLOCK = re.compile(r"\d\d?:[\d:.]+\s*([ap]m)?", re.IGNORECASE)
_HALF_A_DAY = 12 * 3600
_WAYS_OUT = "give --time-format, or keep the rows' order with --time-column none"


class Message(NamedTuple):
    """A row of a table, with its time as written."""

    row: int
    time: str
    speaker: str
    text: str


def sort_by_time(conversations: list[list[Message]], time_format: str | None, place: str) -> bool:
    """Sort each conversation in place, and tell whether any message moved."""
    stamps = {message.time: message.row for messages in conversations for message in messages}
    if not any(stamps):
        return False
    readings = _readings(stamps, time_format, place)
    orders = [_ordered(conversations, times) for times in readings]
    clock_only = all(map(CLOCK.fullmatch, stamps))
    moved = False
    for messages, ordered, otherwise in zip(conversations, orders[0], orders[-1], strict=True):
        first, last = ordered[0], ordered[-1]
        where = f"{place}, row {first.row}"
        if ordered != otherwise:
            raise DSIError(f"{where}: the day may come first or second in {first.time!r}: {_WAYS_OUT}")
        if clock_only and readings[0][last.time] - readings[0][first.time] > _HALF_A_DAY:
            raise DSIError(
                f"{where}: without dates, {first.time!r} may be before or after {last.time!r}: "
                "name a fuller --time-column, or none to keep the rows' order"
            )
        moved |= messages != ordered
        messages[:] = ordered
    return moved


def _ordered(conversations: list[list[Message]], times: dict[str, float]) -> list[list[Message]]:
    steps = [times[b.time] - times[a.time] for messages in conversations for a, b in pairwise(messages)]
    # In a file that runs from new to old, so do the messages of one minute.
    direction = -1 if steps and min(steps) < 0 and max(steps) <= 0 else 1
    return [sorted(messages[::direction], key=lambda m: times[m.time]) for messages in conversations]


def _readings(stamps: dict[str, int], time_format: str | None, place: str) -> list[dict[str, float]]:
    """Return each way to read all the stamps as numbers: two ways if day and month can be swapped."""
    unread = list(stamps)
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of the very doubts handled here.
            for attempts in _attempts(list(stamps), time_format):
                if complete := [times for times in attempts if times.notna().all()]:
                    return [dict(zip(stamps, times.tolist(), strict=True)) for times in complete]
                failures = [times.index[times.isna()].tolist() for times in attempts]
                unread = min([unread, *failures], key=len)
    except (ValueError, re.error) as error:
        raise DSIError(f"{place}: cannot read the times ({error}): {_WAYS_OUT}") from error
    raise DSIError(f"{place}, row {stamps[unread[0]]}: cannot read the time {unread[0]!r:.60}: {_WAYS_OUT}")


def _attempts(stamps: list[str], time_format: str | None) -> Iterator[list[Any]]:
    """Yield groups of equally good readings, from the quickest and surest to the most lenient."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    written = pd.Series(stamps, index=stamps, dtype=object)

    def seconds(layout: str, dayfirst: bool = False) -> Any:
        times = pd.to_datetime(written, format=layout, dayfirst=dayfirst, utc=True, errors="coerce")
        return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()

    if time_format:
        yield [seconds(time_format)]
        return
    yield [pd.to_numeric(written.str.replace(",", "."), errors="coerce")]
    yield [seconds("ISO8601")]
    # Nobody writes the year, then the day, then the month.
    day_first = [False] if re.match(r"\d{4}", stamps[0]) else [False, True]
    guesses = [guess_datetime_format(stamps[0], dayfirst=first) for first in day_first]
    yield [seconds(guess) for guess in guesses if guess]
    yield [seconds("mixed", first) for first in day_first]
