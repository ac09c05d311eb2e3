"""Putting each conversation's messages in the order of time."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import times
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.times import Times, UnreadTimeError

_HALF_A_DAY = 12 * 3600
_CLEAR_MAJORITY = 3  # to one
_SMALL_NUMBER = re.compile(r"\d{1,8}([.,]\d+)?")
_KEPT = "Messages whose times are not wholly understood keep the order of the file."
_WAYS_OUT = "give --time-format, or keep the rows' order with --time-column none"


def put_in_order(
    conversations: list[Conversation],
    by_turn: bool,
    options: ReadOptions,
    where: Callable[[int], str],
    report: ReadReport,
) -> bool:
    """Sort each conversation in place, and tell whether any message moved.

    Only times that are wholly understood move a message. Other times stop the read of loose rows, whose
    order may mean nothing. A chat or a transcript keeps its own order, unless an option asks for its times.
    `by_turn` says that the times are turn numbers, and `where` gives a row's place.
    """
    asked = bool(options.time_column or options.time_format)
    timed = [c for c in conversations if any([message.time for message in c.messages])]
    loose = [c.messages for c in conversations if c.shape == "rows" and c.messages] if timed else []
    listed = [c.messages for c in timed if c.shape != "rows" and (asked or all(m.time for m in c.messages))]
    moved = False
    for talks, strict in (loose, True), (listed, asked):
        try:
            moved |= _sort(talks, by_turn or asked, options.time_format, strict, report)
        except UnreadTimeError as error:
            stamp, cause = error.args
            if strict:
                row = next(message.row for messages in talks for message in messages if message.time == stamp)
                raise DSIError(f"{where(row)}: {cause}{'' if '--' in cause else f': {_WAYS_OUT}'}") from None
            report.note(_KEPT)
    return moved


def _sort(
    talks: list[list[Message]], trusted: bool, time_format: str | None, strict: bool, report: ReadReport
) -> bool:
    """Sort by time and then turn number. `trusted` numbers are known to order messages."""
    stamps = list({message.time: None for messages in talks for message in messages})
    if not any(stamps):
        return False
    clocks = times.clocks_among(list(filter(None, stamps)))
    numbered = all(message.turn is not None for messages in talks for message in messages)
    if numbered and len(clocks) == sum(map(bool, stamps)):  # Turn numbers say more than a clock with no date.
        for message in (message for messages in talks for message in messages):
            message.time = str(message.turn)
        return _sort(talks, True, None, strict, report)
    if clocks and len(clocks) < sum(map(bool, stamps)):
        raise UnreadTimeError(
            clocks[0],
            f"{clocks[0]!r} has no date, though other rows have: fill it in, or keep the rows' order with "
            "--time-column none",
        )
    # In a chat, a small number may be how long an answer took.
    if not strict and (clocks or (not trusted and all(map(_SMALL_NUMBER.fullmatch, stamps)))):
        return False
    readings = times.readings(stamps, time_format)
    orders = [_ordered(talks, reading, report) for reading in readings]
    moved, doubts = False, []
    for messages, ordered, otherwise in zip(talks, orders[0], orders[-1], strict=True):
        if doubt := _doubt(messages, ordered, otherwise, readings[0] if clocks else None, time_format):
            doubts.append(doubt)
        elif messages != ordered:
            messages[:], moved = ordered, True
    if doubts and strict:
        raise UnreadTimeError(*doubts[0])
    if doubts:
        report.note(_KEPT)
    return moved


def _doubt(
    messages: list[Message],
    ordered: list[Message],
    otherwise: list[Message],
    clocks: Times | None,
    time_format: str | None,
) -> tuple[str, str] | None:
    """Return a time that leaves a conversation's order open, and why. `otherwise` swaps day and month."""
    first, last = ordered[0].time, ordered[-1].time
    if ordered != otherwise:
        return first, f"the day may come first or second in {first!r}"
    if clocks and clocks[last] - clocks[first] > _HALF_A_DAY:
        return first, (
            f"without dates, {first!r} may be before or after {last!r}: name a fuller --time-column, or none "
            "to keep the rows' order"
        )
    if messages == ordered or time_format:
        return None
    if clocks:
        early = next(new.time for old, new in zip(messages, ordered, strict=True) if old is not new)
        return early, (
            f"with no 'date' column, {early!r} may be out of order or on a later day: keep the rows' order "
            "with --time-column none, or, if no conversation spans two days, sort by the clock with a "
            "--time-format such as %H:%M"
        )
    found = times.doubt([message.time for message in messages])
    return found and (found[0], f"{found[0]!r:.60} {found[1]}")


def _ordered(talks: list[list[Message]], reading: Times, report: ReadReport) -> list[list[Message]]:
    """Sort each conversation. Where it runs from new to old, so do the messages of one minute."""

    def keys(messages: list[Message]) -> list[tuple[float, int | None]]:
        numbered = all([message.turn is not None for message in messages])
        return [(reading[message.time], message.turn if numbered else 0) for message in messages]

    trends = [_trend(keys(messages)) for messages in talks]
    votes = Counter(trend for trend, messages in zip(trends, talks, strict=True) if len(messages) > 1)
    # With dates alone most conversations are tied, so a few decide, if the rows as a whole bear them out.
    rows = (message for messages in talks for message in messages)
    borne_out = (
        votes[-1] >= _CLEAR_MAJORITY
        and _trend(reading[message.time] for message in sorted(rows, key=lambda message: message.row)) < 0
    )
    newest_first = votes[-1] >= _CLEAR_MAJORITY * votes[1] and (votes[-1] > votes[0] or borne_out)
    if votes[0] and votes[-1]:
        taken = "newest" if newest_first else "oldest"
        report.note(f"Conversations whose times show no direction were taken to be {taken} first.")
    ordered = []
    for trend, messages in zip(trends, talks, strict=True):
        places = range(len(messages))[:: trend or (-1 if newest_first else 1)]
        ordered.append([messages[place] for place in sorted(places, key=keys(messages).__getitem__)])
    return ordered


def _trend(keys: Iterable[Any]) -> int:
    """Return 1 if more steps go up than down, -1 if more go down, and otherwise 0."""
    balance = sum((before < after) - (before > after) for before, after in pairwise(keys))
    return (balance > 0) - (balance < 0)
