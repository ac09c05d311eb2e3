"""Reading times as people and programs write them."""

import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain

from dsi_pyro.corpus.blocks import Blocks

Times = dict[str, float]
Parser = Callable[[list[str]], Times]
"""Returns the seconds of the stamps that it can read."""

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
# Numbers that are clocks, such as 16.40 or 0940, if all have the first form, and one shows the second.
_BARE_CLOCKS = (
    (re.compile(r"([01]?\d|2[0-3])([.,][0-5]\d?)?"), re.compile(r"[.,]\d\d")),
    (re.compile(r"([01]\d|2[0-3])([0-5]\d){1,2}"), re.compile("^0")),
)
_DATED = re.compile(r"\d{3}|\d\d?/")  # No clock starts so.
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_DATE = re.compile(r"\d\D+\d|\d{8}|\d.*[a-z]|[a-z].*\d|^\d{5}$", re.IGNORECASE)
_YEAR = re.compile(r"\d{4}|\d+[-/. ]+\w+[-/. ]+\d\d(?![:\d])|[a-z] \d\d?, \d\d(?![:\d])", re.IGNORECASE)
_ZONE = re.compile(
    r":\d\d(?:[.,]\d+)?(?: ?[ap]\.? ?m\.?)? ?(?:(z|utc|gmt|[+-]\d\d(?::?\d\d)?)|(?![ap]m)([a-z]{3,5}))\b",
    re.I,
)
_EPOCH = datetime(1970, 1, 1)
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


def first_clock(blocks: Blocks[list[str]]) -> tuple[str | None, bool]:
    """Return the first stamp that is, or may well be, a time of day with no date, and whether all are."""

    def stamps() -> Iterator[str]:
        return filter(None, chain.from_iterable(blocks))

    for whole, telling in _BARE_CLOCKS:
        if all(map(whole.fullmatch, stamps())):
            return (next(stamps()), True) if any(map(telling.search, stamps())) else (None, False)
    return next(filter(_is_clock, stamps()), None), all(map(_is_clock, stamps()))


def _is_clock(stamp: str) -> bool:
    if len(stamp) >= 24 or _DATED.match(stamp) or _NUMBER.fullmatch(stamp):
        return False
    return bool(_CLOCK.fullmatch(_tidy(stamp)))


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
    return [reading[0] for reading in readings_in_blocks(Blocks([list(stamps)]), time_format)]


def readings_in_blocks(blocks: Blocks[list[str]], time_format: str | None) -> list[Blocks[Times]]:
    """Return the `readings` of more stamps than memory holds. All blocks are read in the same ways."""
    if not time_format:
        if any("\t" in "".join(stamps) for stamps in blocks):
            return _within_days(blocks)
        for read in (_number, _iso_seconds):
            if reading := _complete(blocks, partial(_plainly, read)):
                return [reading]
    import pandas  # noqa: F401 (once, and not in each process)

    first, tried = next(chain.from_iterable(blocks)), list[Parser]()
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of the very doubts handled here.
            for parsers in _attempts(first, time_format):
                if complete := list(filter(None, (_complete(blocks, parse) for parse in parsers))):
                    return complete
                tried += parsers
            stamps = list(dict.fromkeys(chain.from_iterable(blocks)))
            failures = ([s for s in stamps if s not in read] for read in (parse(stamps) for parse in tried))
            unread = min(chain([stamps], failures), key=len)
    except (ValueError, re.error) as error:
        raise UnreadTimeError(first, f"cannot read the times ({error})") from error
    raise UnreadTimeError(unread[0], f"cannot read the time {unread[0]!r:.60}")


def _complete(blocks: Blocks[list[str]], parse: Parser) -> Blocks[Times] | None:
    """Return a parser's reading, unless there is a stamp that it can't read."""

    def whole(stamps: list[str]) -> Times | None:
        read = parse(stamps) if stamps else {}
        return read if len(read) == len(set(stamps)) else None

    reading = Blocks[Times]()
    for read in blocks.each(whole):
        if read is None:
            return None
        reading.append(read)
    return reading


def _plainly(read: Callable[[str], float], stamps: list[str]) -> Times:
    try:
        return {stamp: read(stamp) for stamp in stamps}
    except (ValueError, OverflowError):
        return {}


def _within_days(blocks: Blocks[list[str]]) -> list[Blocks[Times]]:
    """Read stamps that are a date, a tab and a number."""

    def halves(stamp: str) -> tuple[str, float]:
        date, tab, number = stamp.rpartition("\t")
        if not tab:
            raise UnreadTimeError(stamp, f"{stamp!r:.60} is not written as the other times are")
        return date.replace("\t", " "), _number(number)

    def ranked(day: Times, stamps: list[str]) -> Times:
        parts = zip(stamps, map(halves, stamps), strict=True)
        return {stamp: day[date] + number / top for stamp, (date, number) in parts}

    dates, top = dict[str, None](), 1.0
    for stamp in chain.from_iterable(blocks):
        date, number = halves(stamp)
        dates[date], top = None, max(top, 1 + abs(number))
    try:
        days = readings(list(dates), None)
    except UnreadTimeError as error:
        own = dict.fromkeys(s for stamps in blocks for s in stamps if halves(s)[0] == error.args[0])
        raise UnreadTimeError([*own][-1], error.args[1]) from None
    return [Blocks(blocks.each(partial(ranked, day))) for day in days]


def _number(stamp: str) -> float:
    if not math.isfinite(number := float(stamp.replace(",", "."))):
        raise ValueError(stamp)
    return number


def _iso_seconds(stamp: str) -> float:
    if stamp[13:14] == ".":  # Python would take 16.40 for 16 o'clock and 0.4 seconds.
        stamp = _tidy(stamp)
    time = datetime.fromisoformat(stamp)
    return time.timestamp() if time.tzinfo else (time - _EPOCH).total_seconds()


def _tidy(stamp: str) -> str:
    """Spell a clock and an offset in the way that parsers expect."""
    stamp = re.sub(r" \([^)]*\)$", "", _spaced(stamp))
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


def _attempts(first: str, time_format: str | None) -> Iterator[list[Parser]]:
    """Yield groups of equally good parsers, from the quickest and surest to the most lenient."""
    from pandas.tseries.api import guess_datetime_format

    if time_format:
        yield [partial(_seconds, _spaced, _spaced(time_format), False)]
        return
    yield [partial(_seconds, _zoneless, "ISO8601", False)]
    # Nobody writes the year, then the day, then the month.
    day_first = [False] if re.match(r"\d{4}", _zoneless(first)) else [False, True]
    guesses = [guess_datetime_format(_zoneless(first), dayfirst=each) for each in day_first]
    yield [partial(_seconds, _zoneless, guess, False) for guess in guesses if guess]
    yield [partial(_seconds, _with_a_year, "mixed", each) for each in day_first]


def _seconds(spell: Callable[[str], str], layout: str, dayfirst: bool, stamps: list[str]) -> Times:
    import pandas as pd

    written = pd.Series(list(map(spell, stamps)), dtype=object)
    times = pd.to_datetime(written, format=layout, dayfirst=dayfirst, utc=True, errors="coerce")
    seconds = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().tolist()
    return {stamp: time for stamp, time in zip(stamps, seconds, strict=True) if not math.isnan(time)}


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _zoneless(stamp: str) -> str:
    """Leave out a zone's name, such as CST, which stands for several offsets. `doubt` compares it."""
    text = _ZONE.sub(lambda found: found[0].removesuffix(found[2] or "").strip(), _tidy(stamp))
    return text if re.search(r"\d", text) else ""  # pandas reads "now".


def _with_a_year(stamp: str) -> str:
    """Add a leap year, which shows whether rows with none are in order. `doubt` keeps it from moving them."""
    text = _zoneless(stamp)
    return text if not text or _YEAR.search(text) or _CLOCK.fullmatch(text) else f"{text} 2000"
