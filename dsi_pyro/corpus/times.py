"""Reading times as people and programs write them."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

Times = dict[str, float]

PLAIN = re.compile(r"\d{4}-\d\d-\d\d|[\d.]*$")
"""Matches the times that can be read in only one way: ISO 8601, and numbers."""

_CLOCK = re.compile(
    r"\d\d?(:[\d:.]+\s*([ap]\.?\s?m\.?)?|\s*[ap]m)\s*(z|[a-z]{3,4})?\s?([+-]\d\d(:?\d\d)?)?", re.IGNORECASE
)
# 16.40, 16.40.05 or 16h40, alone or after a date.
_DOTTED_CLOCK = re.compile(
    r"(^|\d,?[ T]+(?:- )?)([01]?\d|2[0-3])[.h]([0-5]\d)(?:\.([0-5]\d))?(?= ?[ap]\.? ?m\.?$| [a-z]{1,4}$|$)",
    re.I,
)
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_DATE = re.compile(r"\d\D+\d|\d{8}|\d.*[a-z]|[a-z].*\d|^\d{5}$", re.IGNORECASE)
_YEAR = re.compile(r"\d{4}|\d+[-/. ]+\w+[-/. ]+\d\d(?![:\d])|[a-z] \d\d?, \d\d(?![:\d])", re.IGNORECASE)
_ZONE = re.compile(
    r":\d\d(?:[.,]\d+)?(?: ?[ap]\.? ?m\.?)? ?(?:(z|utc|gmt|[+-]\d\d(?::?\d\d)?)|(?![ap]m)([a-z]{3,5}))\b",
    re.I,
)
_SMALLEST_EPOCH = 10**8


class UnreadTimeError(Exception):
    """A time that is not wholly understood. Its arguments are the time as written, and the cause."""


def load_parser(stamp: str) -> None:
    """Import pandas if such times need it. Once a table has filled the memory, an import would crash."""
    if stamp and not PLAIN.match(stamp):
        import pandas  # noqa: F401


def with_date(time: str, dates: Sequence[str], clock: str = "") -> str:
    """Join a row's time with its other half, which is one of `dates` or else `clock`."""
    if clock and ":" not in re.sub(r"[ T]00:00:00\S*", "", time):
        time, dates = clock, [time]
    if not (date := next(filter(_DATE.search, dates), None)):
        return time
    date = re.sub(r"[ T]\d\d?:.*", "", date)
    if _NUMBER.fullmatch(time):  # such as 1640, 16.4 or a fraction of a day, which only ranks within its day
        return f"{date}\t{time}" if _number(time) < _SMALLEST_EPOCH else time
    return f"{date} {time}" if _CLOCK.fullmatch(_tidy(time)) else time


def clocks_among(stamps: Sequence[str]) -> list[str]:
    """Return the stamps that are, or may well be, a time of day with no date."""
    if all(re.fullmatch(r"([01]?\d|2[0-3])([.,][0-5]\d?)?", stamp) for stamp in stamps):
        return list(stamps) if any(re.search(r"[.,]\d\d", stamp) for stamp in stamps) else []
    if all(re.fullmatch(r"([01]\d|2[0-3])([0-5]\d){1,2}", stamp) for stamp in stamps):
        return list(stamps) if any(stamp[0] == "0" for stamp in stamps) else []
    return [s for s in stamps if len(s) < 24 and not _NUMBER.fullmatch(s) and _CLOCK.fullmatch(_tidy(s))]


def doubt(stamps: Sequence[str]) -> tuple[str, str] | None:
    """Return one of a conversation's stamps and what is unknown about it, if they can't be compared."""
    if all(map(_NUMBER.fullmatch, stamps)):
        low, high = min(stamps, key=_number), max(stamps, key=_number)
        mixed = _number(high) > _SMALLEST_EPOCH and _number(high) > 100 * _number(low)
        return (low, "is not in the unit of the other times") if mixed else None
    tidied = {stamp: _tidy(stamp) for stamp in stamps}
    if yearless := [stamp for stamp in stamps if not _YEAR.search(stamp)]:
        return yearless[0], "has no year"
    if 0 < len(days := [s for s in stamps if ":" not in tidied[s] and "\t" not in s]) < len(stamps):
        return days[0], "has no time of day, though other rows have"
    zones = {stamp: _zone(tidy) for stamp, tidy in tidied.items()}
    if len(set(zones.values())) > 1:
        odd = next(stamp for stamp, zone in zones.items() if zone != "offset")
        return odd, "has no offset from UTC, and other rows are in another zone"
    hours = [int(found[1]) for tidy in tidied.values() if (found := re.search(r"(\d\d?):\d\d", tidy))]
    plain_clock = not re.search(r"(?i)[ap]\.? ?m\b|\dT\d", stamps[0]) and not any(zones.values())
    if plain_clock and hours and 1 <= min(hours) <= 5 and 9 <= max(hours) <= 12:
        return stamps[0], "may be on a 12-hour clock"
    return None


def readings(stamps: Sequence[str], time_format: str | None) -> list[Times]:
    """Return each way to read all the stamps as numbers: two ways if day and month can be swapped.

    Raises
    ------
    UnreadTimeError
    """
    if not time_format:
        if any("\t" in stamp for stamp in stamps):
            return _within_days(stamps)
        for read in (_number, _iso_seconds):
            try:
                return [{stamp: read(stamp) for stamp in stamps}]
            except (ValueError, OverflowError):
                continue
    unread = list(stamps)
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of the very doubts handled here.
            for attempts in _attempts(stamps, time_format):
                if complete := [times for times in attempts if times.notna().all()]:
                    return [dict(zip(stamps, times.tolist(), strict=True)) for times in complete]
                failures = [times.index[times.isna()].tolist() for times in attempts]
                unread = min([unread, *failures], key=len)
    except (ValueError, re.error) as error:
        raise UnreadTimeError(stamps[0], f"cannot read the times ({error})") from error
    raise UnreadTimeError(unread[0], f"cannot read the time {unread[0]!r:.60}")


def _within_days(stamps: Sequence[str]) -> list[Times]:
    """Read stamps that are a date, a tab and a number."""
    if odd := [stamp for stamp in stamps if "\t" not in stamp]:
        raise UnreadTimeError(odd[0], f"{odd[0]!r:.60} is not written as the other times are")
    halves = {stamp: stamp.rpartition("\t")[::2] for stamp in stamps}
    dates = {date.replace("\t", " "): stamp for stamp, (date, _) in halves.items()}
    try:
        days = readings(list(dates), None)
    except UnreadTimeError as error:
        raise UnreadTimeError(dates[error.args[0]], error.args[1]) from None
    top = 1 + max(abs(_number(number)) for _, number in halves.values())
    return [
        {
            stamp: day[date.replace("\t", " ")] + _number(number) / top
            for stamp, (date, number) in halves.items()
        }
        for day in days
    ]


def _number(stamp: str) -> float:
    if not math.isfinite(number := float(stamp.replace(",", "."))):
        raise ValueError(stamp)
    return number


def _iso_seconds(stamp: str) -> float:
    if stamp[13:14] == ".":  # Python would take 16.40 for 16 o'clock and 0.4 seconds.
        stamp = _tidy(stamp)
    time = datetime.fromisoformat(stamp)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def _tidy(stamp: str) -> str:
    """Spell a clock and an offset in the way that parsers expect."""
    stamp = re.sub(r" \([^)]*\)$", "", " ".join(stamp.split()))
    stamp = _DOTTED_CLOCK.sub(lambda found: found[1] + ":".join(filter(None, found.groups()[1:])), stamp)
    stamp = re.sub(r"(?i)\b([ap])\. ?m\.?", r"\1m", stamp)
    # Parsers read "GMT+1" as an hour behind.
    return re.sub(
        r"(?:GMT|UTC) ?([+-])(\d\d?):?(\d\d)?$", lambda f: f"{f[1]}{f[2]:0>2}:{f[3] or '00'}", stamp
    )


def _zone(tidy: str) -> str:
    """Return "offset" if a stamp has one, or else the name of its zone, if any."""
    found = _ZONE.search(tidy)
    return "" if not found else "offset" if found[1] else found[2]


def _attempts(stamps: Sequence[str], time_format: str | None) -> Iterator[list[Any]]:
    """Yield groups of equally good readings, from the quickest and surest to the most lenient."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    def seconds(texts: list[str], layout: str, dayfirst: bool = False) -> Any:
        written = pd.Series(texts, index=stamps, dtype=object)
        times = pd.to_datetime(written, format=layout, dayfirst=dayfirst, utc=True, errors="coerce")
        return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()

    if time_format:
        yield [seconds([" ".join(stamp.split()) for stamp in stamps], " ".join(time_format.split()))]
        return
    # A zone's name, such as CST, stands for several offsets, so it is left out, and `doubt` compares it.
    texts = [_ZONE.sub(lambda f: f[0].removesuffix(f[2] or "").strip(), _tidy(stamp)) for stamp in stamps]
    texts = [text if re.search(r"\d", text) else "" for text in texts]  # pandas reads "now".
    yield [seconds(texts, "ISO8601")]
    # Nobody writes the year, then the day, then the month.
    day_first = [False] if re.match(r"\d{4}", texts[0]) else [False, True]
    guesses = [guess_datetime_format(texts[0], dayfirst=first) for first in day_first]
    yield [seconds(texts, guess) for guess in guesses if guess]
    # Any leap year shows whether rows with no year are in order. `doubt` keeps it from moving them.
    texts = [
        text if not text or _YEAR.search(text) or _CLOCK.fullmatch(text) else f"{text} 2000" for text in texts
    ]
    yield [seconds(texts, "mixed", first) for first in day_first]
