"""A message as a list of words, in which a date, a time, a code or a number with its sign is one."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from dsi_pyro.core.lattice import Form
from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.expressions import find_expressions
from dsi_pyro.features.spelling import Spelling
from dsi_pyro.text.identifiers import find_identifiers
from dsi_pyro.text.languages import REMEMBERED_WORDS, Language, tidy

_FORM_OF_KIND = {Kind.TIME: Form.TIME, Kind.DATE: Form.DATE}
_DIGIT_FORMS = (
    Form.SHORT_NUMBER,
    Form.THREE_DIGITS,
    Form.FOUR_DIGITS,
    Form.UP_TO_7_DIGITS,
    Form.UP_TO_11_DIGITS,
    Form.LONG_NUMBER,
)
_MOST_DIGITS = (2, 3, 4, 7, 11)
_AMOUNT = re.compile(r"\W?\d{1,7}(?:[.,-]\d{1,4}){0,2}\W?|\d{1,3}[^\W\d]{1,2}")
_GROUPED_DIGITS = re.compile(r"[\d\s()+-]{8,}")
_ADDRESS = re.compile(r"\w@\w|://|^www\.")


class Word(NamedTuple):
    """The word ``text[start:end]``.

    Attributes
    ----------
    start, end : int
    standard : str
        Its standard spelling, in lower case.
    form : Form or None
        ``None`` for an ordinary word or a mark.
    content : bool
        Whether it is neither a function word nor a mark.
    capital : bool
        Whether it has a capital that its place in the sentence doesn't call for.
    """

    start: int
    end: int
    standard: str
    form: Form | None
    content: bool
    capital: bool


def split_words(text: str, spelling: Spelling) -> list[Word]:
    """Cut a message into words."""
    language, known = spelling.language, spelling.language.knowledge
    expressions, text = iter(_expressions(text, language)), tidy(text)
    pronouns = {match.end() for match in known.matches("not_a_value", text)}
    qualified = dict(match.span() for match in known.matches("qualified", text))
    expression, words = next(expressions, None), list[Word]()
    for token in language.tokenize(text):
        while expression and expression.start < token.end:
            words.append(expression)
            expression = next(expressions, None)
        if words and token.start < words[-1].end:
            continue
        if token.end in pronouns:
            word = Word(token.start, token.end, token.lower, None, False, False)
        else:
            standard = spelling.of(token)
            mended = standard != token.lower and known.date.fullmatch(standard)
            form, content = Form.DATE if mended else _form(standard), language.is_content(standard)
            capital = token.capital and (not token.opens_sentence or token.lower in spelling.names)
            end = qualified.get(token.start) if content and standard != token.lower else None
            word = Word(token.start, end or token.end, standard, form, content, capital)
        if words and words[-1].end == word.start and _is_amount(words[-1], word):
            last = words.pop()
            word = Word(last.start, word.end, last.standard + word.standard, Form.AMOUNT, True, False)
        words.append(word)
    return words


def _expressions(text: str, language: Language) -> list[Word]:
    """Return the identifiers, quantities, dates, times, long numbers and codes, in order. None overlap."""
    known, identifiers = language.knowledge, find_identifiers(text, language.number_words)
    listed: list[tuple[int, int, str, Form | None]] = [
        *((start, end, text[start:end].lower(), None) for start, end in identifiers),
        *((*match.span(), match[0].lower(), Form.AMOUNT) for match in known.quantity.finditer(text)),
        *(
            (start, end, word, _FORM_OF_KIND.get(kind))
            for start, end, word, kind in find_expressions(text, known)
        ),
    ]
    words, taken = [], set[int]()
    for start, end, standard, form in listed:
        if taken.isdisjoint(range(start, end)):
            taken.update(range(start, end))
            words.append(Word(start, end, standard, form or _form(standard) or Form.CODE, True, False))
    return sorted(words)


def is_mark(word: str) -> bool:
    """Tell whether a word has no letter and no digit."""
    return not (word.isalnum() or any(map(str.isalnum, word)))


def _is_amount(first: Word, second: Word) -> bool:
    """Tell whether two words are a number and its unit's sign, as in "2%" and "$5"."""
    sign, number = (first, second) if first.form is None else (second, first)
    if number.form is None or len(sign.standard) > 1:
        return False
    return sign.standard in "%‰°" or unicodedata.category(sign.standard) == "Sc"


@lru_cache(REMEMBERED_WORDS)
def _form(word: str) -> Form | None:
    if word.isalpha():
        return None
    if _ADDRESS.search(word):
        return Form.ADDRESS
    digits = sum(map(str.isdigit, word))
    if not digits:
        return None
    if word.isdigit() or (digits > _MOST_DIGITS[3] and _GROUPED_DIGITS.fullmatch(word)):
        return _DIGIT_FORMS[bisect_right(_MOST_DIGITS, digits - 1)]
    return Form.AMOUNT if digits <= _MOST_DIGITS[3] and _AMOUNT.fullmatch(word) else Form.CODE
