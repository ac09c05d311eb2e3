"""Putting each conversation's messages in the order of time."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.report import ReadReport

CLOCK = re.compile(
    r"\d\d?(:[\d:.]+\s*([ap]\.?m\.?)?|\s*[ap]m)\s*(z|[a-z]{3,4})?([+-]\d\d(:?\d\d)?)?", re.IGNORECASE
)
_HALF_A_DAY = 12 * 3600
_CLEAR_MAJORITY = 3  # to one
_WAYS_OUT = "give --time-format, or keep the rows' order with --time-column none"


class Message(NamedTuple):
    """A row of a table, with its time as written, and its turn number if it has one."""

    row: int
    time: str
    turn: int | None
    speaker: str
    text: str


def sort_by_time(
    conversations: list[list[Message]], time_format: str | None, place: str, report: ReadReport
) -> bool:
    """Sort each conversation in place, by time and then turn number, and tell whether any message moved."""
    stamps = {message.time: message.row for messages in conversations for message in messages}
    if not any(stamps):
        return False
    clocks = list(filter(CLOCK.fullmatch, stamps))
    if clocks and len(clocks) < sum(map(bool, stamps)):
        raise DSIError(
            f"{place}, row {stamps[clocks[0]]}: {clocks[0]!r} has no date, though other rows have: "
            "fill it in, or keep the rows' order with --time-column none"
        )
    readings = _readings(stamps, time_format, place)
    orders = [_ordered(conversations, times, report) for times in readings]
    moved = False
    for messages, ordered, otherwise in zip(conversations, orders[0], orders[-1], strict=True):
        first, last = ordered[0], ordered[-1]
        where = f"{place}, row {first.row}"
        if ordered != otherwise:
            raise DSIError(f"{where}: the day may come first or second in {first.time!r}: {_WAYS_OUT}")
        if clocks and readings[0][last.time] - readings[0][first.time] > _HALF_A_DAY:
            raise DSIError(
                f"{where}: without dates, {first.time!r} may be before or after {last.time!r}: "
                "name a fuller --time-column, or none to keep the rows' order"
            )
        if clocks and messages != ordered and not time_format:
            early = next(new for old, new in zip(messages, ordered, strict=True) if old != new)
            raise DSIError(
                f"{place}, row {early.row}: with no 'date' column, {early.time!r} may be out of order or on "
                "a later day: keep the rows' order with --time-column none, or, if no conversation spans "
                "two days, sort by the clock with a --time-format such as %H:%M"
            )
        moved |= messages != ordered
        messages[:] = ordered
    return moved


def _ordered(
    conversations: list[list[Message]], times: dict[str, float], report: ReadReport
) -> list[list[Message]]:
    """Sort each conversation. Where it runs from new to old, so do the messages of one minute."""
    keys: dict[int, tuple[float, int | None]] = {}
    for messages in conversations:
        numbered = all(message.turn is not None for message in messages)
        keys |= {m.row: (times[m.time], m.turn if numbered else 0) for m in messages}
    trends = [_trend(keys[message.row] for message in messages) for messages in conversations]
    votes = Counter(trend for trend, messages in zip(trends, conversations, strict=True) if messages[1:])
    # With dates alone most conversations are tied, so a few decide, if the rows as a whole bear them out.
    borne_out = votes[-1] >= _CLEAR_MAJORITY and _trend(keys[row][0] for row in sorted(keys)) < 0
    newest_first = votes[-1] >= _CLEAR_MAJORITY * votes[1] and (votes[-1] > votes[0] or borne_out)
    if votes[0] and votes[-1]:
        taken = "newest" if newest_first else "oldest"
        report.note(f"Conversations whose times show no direction were taken to be {taken} first.")
    return [
        sorted(messages[:: trend or (-1 if newest_first else 1)], key=lambda message: keys[message.row])
        for trend, messages in zip(trends, conversations, strict=True)
    ]


def _trend(keys: Iterable[Any]) -> int:
    """Return 1 if more steps go up than down, -1 if more go down, and otherwise 0."""
    balance = sum((before < after) - (before > after) for before, after in pairwise(keys))
    return (balance > 0) - (balance < 0)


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
