"""Putting each conversation's messages in the order of time."""

import operator
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import times
from dsi_pyro.corpus.blocks import Blocks, Sorter
from dsi_pyro.corpus.messages import Conversation
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.times import Times, UnreadTimeError

_HALF_A_DAY = 12 * 3600
_CLEAR_MAJORITY = 3  # to one
_SMALL_NUMBER = re.compile(r"\d{1,8}([.,]\d+)?")
_KEPT = "Messages whose times are not wholly understood keep the order of the file."
_NO_DATE = "has no date, though other rows have: fill it in, or keep the rows' order with --time-column none"
_WAYS_OUT = "give --time-format, or keep the rows' order with --time-column none"


Moves = dict[int, list[int]]
"""For the place in a block of each conversation that is out of order, its messages' places in order."""


class Timing(NamedTuple):
    """A conversation's place in its block, and its messages' rows, times and, if all have one, numbers."""

    place: int
    rows: list[int]
    times: list[str]
    turns: list[Any] | None


class _Sorted(NamedTuple):
    """A block's moves, its first doubt, and under each reading how many conversations run each way."""

    moves: Moves
    doubt: tuple[str, str] | None
    votes: list[Counter[int]]


def timings(block: list[Conversation], options: ReadOptions) -> tuple[list[Timing], list[Timing]]:
    """Return the conversations that their times may order: those of loose rows, and the others."""
    loose, listed = [], []
    enough = any if options.time_column or options.time_format else all
    for place, talk in enumerate(block if options.time_column != "none" else ()):
        stamps, turns = [m.time for m in talk.messages], [m.turn for m in talk.messages]
        timing = Timing(place, [m.row for m in talk.messages], stamps, None if None in turns else turns)
        if stamps and talk.shape == "rows":
            loose.append(timing)
        elif stamps and enough(stamps):
            listed.append(timing)
    return loose, listed


def find_order(
    loose: Blocks[list[Timing]],
    listed: Blocks[list[Timing]],
    by_turn: bool,
    options: ReadOptions,
    where: Callable[[int], str],
    report: ReadReport,
) -> list[Blocks[Moves]]:
    """Return the moves that put the `timings` in order: none, or those of one kind, or those of both.

    Only times that are wholly understood move a message. Other times stop the read of loose rows, whose
    order may mean nothing. A chat or a transcript keeps its own order, unless an option asks for its times.
    `by_turn` says that the times are turn numbers, and `where` gives a row's place.
    """
    asked, found = bool(options.time_column or options.time_format), []
    for talks, strict in (loose, True), (listed, asked):
        stamps, trusted, time_format = _stamps(talks), by_turn or asked, options.time_format
        if not any(map(any, stamps)):
            continue
        clock, all_clocks = times.first_clock(stamps)
        # Turn numbers say more than a clock with no date.
        if all_clocks and all(talk.turns for block in talks for talk in block):
            talks = Blocks(
                [t._replace(times=list(map(str, t.turns or ()))) for t in block] for block in talks
            )
            stamps, clock, trusted, time_format = _stamps(talks), None, True, None
        try:
            if clock and not all_clocks:
                raise UnreadTimeError(clock, f"{clock!r} {_NO_DATE}")
            # In a chat, a small number may be how long an answer took.
            small = not trusted and all(map(_SMALL_NUMBER.fullmatch, chain.from_iterable(stamps)))
            if strict or not (clock or small):
                readings = times.readings_in_blocks(stamps, time_format)
                found.append(_sort(talks, readings, bool(clock), time_format, strict, report))
        except UnreadTimeError as error:
            stamp, cause = error.args
            if strict:
                row = next(t.rows[t.times.index(stamp)] for block in talks for t in block if stamp in t.times)
                raise DSIError(f"{where(row)}: {cause}{'' if '--' in cause else f': {_WAYS_OUT}'}") from None
            report.note(_KEPT)
    return [moves for moves in found if any(moves)]


def _stamps(talks: Blocks[list[Timing]]) -> Blocks[list[str]]:
    return Blocks(list(dict.fromkeys(chain.from_iterable(talk.times for talk in block))) for block in talks)


def _sort(
    talks: Blocks[list[Timing]],
    readings: list[Blocks[Times]],
    clocks: bool,
    time_format: str | None,
    strict: bool,
    report: ReadReport,
) -> Blocks[Moves]:
    """Sort by time and then turn number."""

    def attempt(ties: list[int]) -> tuple[Blocks[Moves], tuple[str, str] | None, list[Counter[int]]]:
        moves, doubt, votes = Blocks[Moves](), None, [Counter[int]() for _ in readings]
        for block in talks.each(partial(_sorted_block, ties, clocks, time_format), *readings):
            moves.append(block.moves)
            doubt, votes = doubt or block.doubt, list(map(operator.add, votes, block.votes))
        return moves, doubt, votes

    moves, doubt, votes = attempt([1] * len(readings))
    ties = [_tie_direction(talks, *each, report) for each in zip(readings, votes, strict=True)]
    if -1 in ties:
        moves, doubt, _ = attempt(ties)
    if doubt and strict:
        raise UnreadTimeError(*doubt)
    if doubt:
        report.note(_KEPT)
    return moves


def _sorted_block(
    ties: list[int], clocks: bool, time_format: str | None, talks: list[Timing], *readings: Times
) -> _Sorted:
    """Sort each conversation. Where it runs from new to old, so do the messages of one minute.

    `ties` has, for each reading, the direction of a conversation whose times show none.
    """
    moves, doubt, votes = {}, None, [Counter[int]() for _ in readings]
    for talk in talks:
        orders = []
        for reading, tie, counted in zip(readings, ties, votes, strict=True):
            keys: list[Any] = list(map(reading.__getitem__, talk.times))
            if talk.turns:
                keys = list(zip(keys, talk.turns, strict=True))
            trend = _trend(keys)
            counted[trend] += len(keys) > 1
            orders.append(sorted(range(len(keys))[:: trend or tie], key=keys.__getitem__))
        if own := _doubt(talk.times, orders[0], orders[-1], readings[0] if clocks else None, time_format):
            doubt = doubt or own
        elif orders[0] != list(range(len(talk.times))):
            moves[talk.place] = orders[0]
    return _Sorted(moves, doubt, votes)


def _doubt(
    stamps: list[str],
    ordered: list[int],
    otherwise: list[int],
    clocks: Times | None,
    time_format: str | None,
) -> tuple[str, str] | None:
    """Return a time that leaves a conversation's order open, and why. `otherwise` swaps day and month."""
    first, last = stamps[ordered[0]], stamps[ordered[-1]]
    if ordered != otherwise:
        return first, f"the day may come first or second in {first!r}"
    if clocks and clocks[last] - clocks[first] > _HALF_A_DAY:
        return first, (
            f"without dates, {first!r} may be before or after {last!r}: name a fuller --time-column, or none "
            "to keep the rows' order"
        )
    if time_format or ordered == list(range(len(stamps))):
        return None
    if clocks:
        early = next(stamps[new] for old, new in enumerate(ordered) if old != new)
        return early, (
            f"with no 'date' column, {early!r} may be out of order or on a later day: keep the rows' order "
            "with --time-column none, or, if no conversation spans two days, sort by the clock with a "
            "--time-format such as %H:%M"
        )
    found = times.doubt(stamps)
    return found and (found[0], f"{found[0]!r:.60} {found[1]}")


def _tie_direction(
    talks: Blocks[list[Timing]], reading: Blocks[Times], votes: Counter[int], report: ReadReport
) -> int:
    """Return -1 if the conversations whose times show no direction run from new to old, and otherwise 1."""
    if not (votes[0] and votes[-1]):
        return 1
    # With dates alone most conversations are tied, so a few decide, if the rows as a whole bear them out.
    newest_first = votes[-1] >= _CLEAR_MAJORITY * votes[1] and (
        votes[-1] > votes[0] or (votes[-1] >= _CLEAR_MAJORITY and _trend_of_rows(talks, reading) < 0)
    )
    taken = "newest" if newest_first else "oldest"
    report.note(f"Conversations whose times show no direction were taken to be {taken} first.")
    return -1 if newest_first else 1


def _trend_of_rows(talks: Blocks[list[Timing]], reading: Blocks[Times]) -> int:
    """Return the steps up less the steps down of all the times, in the order of the file."""
    rows = Sorter()
    for block, seconds in zip(talks, reading, strict=True):
        rows.add((row, seconds[time]) for t in block for row, time in zip(t.rows, t.times, strict=True))
    return sum((before < after) - (before > after) for (_, before), (_, after) in pairwise(rows))


def _trend(keys: list[Any]) -> int:
    """Return 1 if more steps go up than down, -1 if more go down, and otherwise 0."""
    balance = sum(map(operator.lt, keys, keys[1:])) - sum(map(operator.gt, keys, keys[1:]))
    return (balance > 0) - (balance < 0)
