"""Dividing dialogues into groups, by a column of their metadata or by periods of time."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.times import UnreadTimeError, readings

By = str | Callable[[Dialogue], Any]

MISSING = "(none)"
MOST_GROUPS = 400
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
CHOSEN_PERIODS = 24
"""Times are cut into the shortest periods of which there are no more than this."""
MOST_DATES = 60
"""Up to this many dates with no time of day are the groups as they stand."""

_DATE = re.compile(
    r"\d{4}[-/.]\d|\d[-/. ]\w+[-/., ]+\d\d(?![:\d])|\d[-/. ]\w+[-/., ]+\d{4}|[a-z].* \d{4}\b", re.I
)
_EPOCH = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")
_TIME_NAME = re.compile(r"time|date|creat|sent|start|^ts$|[_ ]at$", re.I)
_NUMBERED_PERIOD = re.compile(r"\d{4}[- ]?[WQ]\d\d?")


@dataclass(frozen=True)
class Groups:
    """The G groups of the inputs.

    Attributes
    ----------
    names : list of str
        In order. `MISSING`, if any dialogue lacks the column, comes last.
    inputs, labelled : ndarray
        Each dialogue's group. A labelled dialogue of a group that the inputs lack has the number G.
    by : str
        What they are groups of, or nothing if all dialogues are one group.
    in_time : bool
        Whether they are periods of time.
    """

    names: list[str]
    inputs: NDArray[np.integer]
    labelled: NDArray[np.integer]
    by: str = ""
    in_time: bool = False

    @classmethod
    def one(cls, inputs: int, labelled: int = 0) -> Groups:
        """Put so many dialogues in one group."""
        return cls([""], np.zeros(inputs, dtype=int), np.zeros(labelled, dtype=int))


def divide(
    inputs: Corpus, labelled: Sequence[Dialogue], by: By | None, period: str | None, time_format: str | None
) -> Groups:
    """Divide dialogues as `prevalence` describes."""
    if period not in (None, *PERIODS):
        raise DSIError(f"period must be one of {', '.join(PERIODS)}, not {period!r}")
    if by is None:
        if period:
            raise DSIError("a period needs by, or --by, to name the column of times")
        return Groups.one(len(inputs), len(labelled))
    if not (isinstance(by, str) or callable(by)):
        raise DSIError(f"by must be a column's name or a function of a dialogue, not {by!r:.60}")
    column = by if isinstance(by, str) else "group"
    own, borrowed = [_label(each, by) for each in inputs], [_label(each, by) for each in labelled]
    if not any(own):
        known = sorted({key for each in inputs for metadata in _metadata(each) for key in metadata})
        raise DSIError(
            f"no dialogue has a {column!r:.60}: their metadata has {listing(known, 30) or 'nothing'}"
        )
    # A labelling tool may have dropped the metadata. Files often number their dialogues alike.
    ids = {each.id for each in labelled}
    twins = {_identity(each): label for each, label in zip(inputs, own, strict=True) if each.id in ids}
    borrowed = [twins.get(_identity(each), label) for each, label in zip(labelled, borrowed, strict=True)]
    group_of, in_time = _group_of(set(own) - {""}, set(borrowed) - {""}, column, period, time_format)
    present = set(own)
    names = list(dict.fromkeys(name for label, name in group_of.items() if label in present))
    names += [MISSING] * ("" in present and MISSING not in names)
    if len(names) > MOST_GROUPS:
        raise DSIError(
            f"{column!r:.60} makes {len(names):,} groups, and the most is {MOST_GROUPS}: choose a coarser "
            "column, or a longer period"
        )
    place = {name: number for number, name in enumerate(names)}
    numbers = (
        np.array([place.get(group_of.get(label, MISSING), len(names)) for label in labels], dtype=int)
        for labels in (own, borrowed)
    )
    return Groups(names, next(numbers), next(numbers), column, in_time)


def against_the_rest(shares: NDArray[np.floating], sizes: NDArray[Any]) -> NDArray[np.floating]:
    """Return each group's share less that of all the other dialogues. The G groups are the last axis."""
    sizes = sizes.astype(shares.dtype)
    return (shares - (shares @ sizes / sizes.sum())[..., None]) * (sizes.sum() / (sizes.sum() - sizes))


def _label(dialogue: Dialogue, by: By) -> str:
    """Return the dialogue's own value, or else that of its first message that has one."""
    found = [metadata.get(by) for metadata in _metadata(dialogue)] if isinstance(by, str) else [by(dialogue)]
    texts = (str(value).strip() for value in found if not (pd.api.types.is_scalar(value) and pd.isna(value)))
    return next(filter(None, texts), "")


def _metadata(dialogue: Dialogue) -> list[Mapping[str, Any]]:
    return [dialogue.metadata, *(turn.metadata for turn in dialogue.turns)]


def _identity(dialogue: Dialogue) -> tuple[str, ...]:
    return (dialogue.id, *(turn.text for turn in dialogue.user_turns))


def _group_of(
    labels: set[str], further: set[str], column: str, period: str | None, time_format: str | None
) -> tuple[dict[str, str], bool]:
    """Return each label's group, in the groups' order, and whether that is the order of time."""
    every = sorted(labels | further, key=_natural_order)
    epochs = all(map(_EPOCH.fullmatch, every)) and bool(period or _TIME_NAME.search(column))
    dated = epochs or all(map(_DATE.search, every))
    many = epochs or len(labels) > MOST_DATES or any(":" in label for label in labels)
    if period and not (dated or time_format):
        odd = next(label for label in every if not _DATE.search(label))
        raise DSIError(f"{column!r:.60} has {odd!r:.60}, which is no date: give its time format")
    try:
        times = _times(every, column, time_format, epochs) if period or dated else None
    except DSIError:
        if period or (many and all(label[0].isdigit() for label in every)):
            raise
        times = None
    if times is None:
        counted = column.lower() in PERIODS and len({re.sub(r"\d+", "0", label) for label in every}) == 1
        return {label: label for label in every}, counted or all(map(_NUMBERED_PERIOD.fullmatch, every))
    if period is None and not many:
        return {label: label for label in times.index}, True
    fitting = (name for name, code in PERIODS.items() if times.dt.to_period(code).nunique() <= CHOSEN_PERIODS)
    periods = times.dt.to_period(PERIODS[period or next(fitting, "year")])
    return {str(label): str(found).partition("/")[0] for label, found in periods.items()}, True


def _times(stamps: list[str], column: str, time_format: str | None, epochs: bool) -> pd.Series:
    """Return the sorted times in UTC, indexed by how they are written."""
    try:
        first, *others = readings(stamps, None if epochs else time_format)
    except UnreadTimeError as error:
        raise DSIError(f"{column!r:.60}: {error.args[1]}: give its time format") from None
    if any(other != first for other in others):
        raise DSIError(f"in {column!r:.60} the day may come first or second: give a time format, as %d/%m/%Y")
    seconds = pd.Series(first)
    if epochs:  # in seconds, or in thousandths, millionths or billionths of one
        seconds /= 1000.0 ** ((np.log10(seconds) - 9) // 3)
    return pd.to_datetime(seconds.sort_values(), unit="s")


def _natural_order(label: str) -> tuple[Any, ...]:
    """Put "week 2" before "week 10"."""
    parts = re.split(r"(\d{1,18})", label.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], label
