"""Numbers that are written in words, read by text2num."""

import re
from collections.abc import Iterator

from text_to_num import Token, alpha2digit, find_numbers

from dsi_pyro.text.languages.knowledge import Knowledge

LEAST_ALONE = 2
"""The word for 1 is usually an article, so by itself it is left as a word."""

_WORD_OR_MARK = re.compile(r"\w+(?:-\w+)*|\S")


def digits(word: str, known: Knowledge) -> str | None:
    """Return the digits of a lower-case word that is a whole number, such as "dreiundzwanzig"."""
    if known.text2num_code is None or word in known.chatter:
        return None
    number = alpha2digit(word, known.text2num_code, threshold=LEAST_ALONE)
    return number if number.isdecimal() else None


def long_numbers(text: str, known: Knowledge) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and digits of each whole number of several words, such as "vingt et un"."""
    if known.text2num_code is None:
        return
    matches = list(_WORD_OR_MARK.finditer(text))
    words = [_Word(match[0], known) for match in matches]
    for number in find_numbers(words, known.text2num_code, threshold=LEAST_ALONE):
        start, end = matches[number.start].start(), matches[number.end - 1].end()
        if number.text.isdecimal() and not text[start:end].isalpha():
            yield start, end, number.text


class _Word(Token):
    """A word as text2num takes it. Chatter, such as the "mille" of "grazie mille", is no part of a number."""

    def __init__(self, typed: str, known: Knowledge) -> None:
        self._typed, self._known = typed, known

    def text(self) -> str:
        return self._typed

    def not_a_number_part(self) -> bool:
        return self._typed.lower() in self._known.chatter
