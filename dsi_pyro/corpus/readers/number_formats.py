"""Showing a number or a time as a worksheet's format code does, so that "50%" isn't read as 0.5."""

import datetime as dt
import functools
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Any

from dsi_pyro.corpus.content import cell_text

_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|am/pm|a/p|general|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_CONDITION = re.compile(r"\[([<>=]+)(-?[\d.]+)\]")
# These follow the settings of the viewer's computer, so they get a form that everyone reads alike.
_LOCAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DIGITS = ("0", "#", "?")


def displayed(value: Any, code: str | None) -> str:
    """Return what a cell with this value and format code shows. Names of months and days are English."""
    if isinstance(value, bool):
        return str(value).upper()
    sections = _sections(code or "General")
    if isinstance(value, int | float):
        tokens, sign = _section(sections, value)
        return (sign + _number(abs(value), tokens)).strip()
    if isinstance(value, dt.date | dt.time | dt.timedelta) and sections[0][:1] != ["General"]:
        return _time(value, sections[0]).strip()
    return cell_text(value)


@functools.lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(_LOCAL.get(code, code)):
        sections.append([]) if token == ";" else sections[-1].append(token)
    return sections


def _section(sections: list[list[str]], value: float) -> tuple[list[str], str]:
    """Return the part of a code that applies, and the sign that it leaves unsaid."""
    sign = "-" * (value < 0)
    if not any(map(_CONDITION.fullmatch, sections[0])):
        chosen = 1 if value < 0 else 2 if value == 0 else 0
        return (sections[chosen], "") if 0 < chosen < len(sections) else (sections[0], sign)
    for tokens in sections:
        found = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        if not found or "=><"[(value > float(found[2])) - (value < float(found[2]))] in found[1]:
            break
    return tokens, sign


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and a locale
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token[1:] if token[0] == "\\" else token.strip('"')


def _number(value: float, tokens: list[str]) -> str:
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    general = cell_text(float(f"{value:.15g}") if isinstance(value, float) else value)
    if not places or "e" in map(str.lower, tokens[places[0] : places[-1]]):
        if places:  # Scientific notation would hide digits that were typed.
            return general
        return "".join(general if token.lower() in ("general", "@") else _literal(token) for token in tokens)
    if "/" in tokens[places[0] :] and "?" in tokens:
        whole, part = divmod(Fraction(value).limit_denominator(999), 1)
        return " ".join(str(piece) for piece in (whole, part) if piece) or "0"
    point = tokens.index(".") if "." in tokens[max(places[0] - 1, 0) : places[-1]] else len(tokens)
    decimals = [index for index in places if index > point]
    thousands = len(tokens[places[-1] + 1 :]) - len(
        "".join(t[0] for t in tokens[places[-1] + 1 :]).lstrip(",")
    )
    scaled = Decimal(general).scaleb(2 * tokens.count("%") - 3 * thousands)
    rounded = scaled.quantize(Decimal(1).scaleb(-len(decimals)), ROUND_HALF_UP, Context(prec=700))
    whole_digits, _, fraction = f"{rounded:f}".partition(".")
    shown = ["" if token == "," or token in _DIGITS else _literal(token) for token in tokens]
    for index, digit in zip(decimals, fraction.rstrip("0").ljust(len(decimals)), strict=True):
        shown[index] = digit.strip() or "0" * (tokens[index] == "0")
    digits = whole_digits.lstrip("0")
    if "," in tokens[places[0] : places[-1]] and len(digits) > 3:
        digits = f"{int(digits):,}"
    wholes = [index for index in places if index < point]
    for index in reversed(wholes):
        digits, shown[index] = digits[:-1], digits[-1:] or "0" * (tokens[index] == "0")
    first = wholes[0] if wholes else point
    shown[first] = digits + shown[first]
    return "".join(shown)


def _time(value: dt.date | dt.time | dt.timedelta, tokens: list[str]) -> str:
    start = dt.datetime(1900, 1, 1)
    if isinstance(value, dt.timedelta):
        time = start + value
    elif isinstance(value, dt.time):
        time = dt.datetime.combine(start, value)
    else:
        time = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    codes = [token.lower() for token in tokens]
    hour = (time.hour % 12 or 12) if {"am/pm", "a/p"} & set(codes) else time.hour
    month, day, half = _MONTHS[time.month - 1], _DAYS[time.weekday()], "AP"[time.hour >= 12]
    elapsed = int((time - start).total_seconds())
    words = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    words |= {"am/pm": f"{half}M", "a/p": half, "yy": f"{time.year % 100:02}", "yyyy": str(time.year)}
    numbers = {"d": time.day, "m": time.month, "h": hour, "s": time.second}
    totals = {"h": elapsed // 3600, "m": elapsed // 60, "s": elapsed}
    units = [
        (index, code.strip("[]")[0])
        for index, code in enumerate(codes)
        if re.fullmatch(r"\[?[ymdhs]+\]?", code)
    ]
    shown = [words.get(code, _literal(token)) for code, token in zip(codes, tokens, strict=True)]
    for order, (index, unit) in enumerate(units):
        if (code := codes[index]) not in words:
            # "m" is the minute after an hour or before a second, and otherwise the month.
            minute = unit == "m" and (
                (order and units[order - 1][1] == "h") or "s" in dict(units[order + 1 : order + 2]).values()
            )
            number = (
                totals.get(unit)
                if code[0] == "["
                else time.minute
                if minute
                else numbers.get(unit, time.year)
            )
            shown[index] = str(number).zfill(len(code.strip("[]")))
    return "".join(shown)
