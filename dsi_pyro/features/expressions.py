"""Dates, times, long numbers and codes, which are found by their form."""

import re

from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.text.languages import tidy
from dsi_pyro.text.languages.knowledge import CODE, Knowledge


def find_expressions(text: str, known: Knowledge) -> list[Candidate]:
    """Return a text's expressions in order. None overlap."""
    forms = {Kind.DATE: known.date, Kind.TIME: known.time, Kind.NUMBER: known.long_number, Kind.NAME: CODE}
    text, found, taken = tidy(text), [], set[int]()
    for kind, expression in forms.items():
        for match in expression.finditer(text):
            if taken.isdisjoint(range(*match.span())):
                taken.update(range(*match.span()))
                found.append(Candidate(*match.span(), _standard(match[0].lower(), kind, known), kind))
    return sorted(found)


def _standard(typed: str, kind: Kind, known: Knowledge) -> str:
    words = re.findall(r"\w+", typed) if kind == Kind.NUMBER else typed.split()
    words = [known.numbers.get(word, word) for word in words]
    if kind == Kind.NUMBER:
        return str(_added([int(word) for word in words if word.isdecimal()]))
    value = " ".join(words)
    if kind == Kind.TIME:  # "05:00" is "5:00", and "5p.m." is "5 pm"
        value = re.sub(r"(?<=\d) ?([ap])\.?m\.?$", r" \1m", re.sub(r"^0(?=\d:)", "", value))
    return value


def _added(parts: list[int]) -> int:
    """Add up the numbers that stand for a number's words, as in 2, 100, 40, 5."""
    total = rest = 0
    for position, part in enumerate(parts):
        if part >= 1000:
            total, rest = total + part * (rest or 1), 0
        elif part == 100 and position:
            rest = 100 * (rest or 1)
        else:
            rest += part
    return total + rest
