"""Dates, times, long numbers and codes, which are found by their form."""

import re
from collections.abc import Iterator

from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.text.languages import tidy
from dsi_pyro.text.languages.knowledge import CODE, Knowledge
from dsi_pyro.text.languages.number_words import long_numbers

_NAMES = {Kind.DATE: "date", Kind.TIME: "time", Kind.NUMBER: "long_number"}
_DIGIT = re.compile(r"\d")


def find_expressions(text: str, known: Knowledge) -> list[Candidate]:
    """Return a text's expressions in order. None overlap."""
    found, taken = [], set[int]()
    for candidate in _in_order_of_precedence(tidy(text), known):
        if taken.isdisjoint(places := range(candidate.start, candidate.end)):
            taken.update(places)
            found.append(candidate)
    return sorted(found)


def _in_order_of_precedence(text: str, known: Knowledge) -> Iterator[Candidate]:
    forms = {kind: known.matches(name, text) for kind, name in _NAMES.items()}
    forms[Kind.NAME] = CODE.finditer(text) if _DIGIT.search(text) else ()
    for kind, matches in forms.items():
        for match in matches:
            yield Candidate(*match.span(), _standard(match[0].lower(), kind, known), kind)
    for start, end, digits in long_numbers(text, known):
        yield Candidate(start, end, digits, Kind.NUMBER)


def _standard(typed: str, kind: Kind, known: Knowledge) -> str:
    words = re.findall(r"\w+", typed) if kind == Kind.NUMBER else typed.split()
    words = [known.numbers.get(word, word) for word in words]
    if kind == Kind.NUMBER:
        return str(_sum_of_parts([int(word) for word in words if word.isdecimal()]))
    value = " ".join(words)
    if kind == Kind.TIME:  # "05:00" is "5:00", and "5p.m." is "5 pm"
        value = re.sub(r"(?<=\d) ?([ap])\.?m\.?$", r" \1m", re.sub(r"^0(?=\d:)", "", value))
    return value


def _sum_of_parts(parts: list[int]) -> int:
    """Return the number whose words have these values: 2, 100, 40 and 5 give 245."""
    total = rest = 0
    for position, part in enumerate(parts):
        if part >= 1000:
            total, rest = total + part * (rest or 1), 0
        elif part == 100 and position:
            rest = 100 * (rest or 1)
        else:
            rest += part
    return total + rest
