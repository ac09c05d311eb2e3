"""Finding card and bank numbers, e-mail addresses, phone numbers and identity numbers in text.

A mistyped number is nearly as private as a right one, so any long number counts, whatever its check digit.
The libraries find those that are short, that have letters, or that look like something else.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import groupby

import phonenumbers
from stdnum import iban, luhn
from stdnum.es import nie
from stdnum.fi import hetu
from stdnum.in_ import pan
from stdnum.it import codicefiscale
from stdnum.mx import curp, rfc

Span = tuple[int, int]

MIN_DIGITS = 7
"""A number with this many digits is an identifier, unless it is a date, a time or an amount."""
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""The scripts that have no spaces between words, as ranges for a regular expression."""

_LONGEST_IBAN = 42  # 34 characters, in groups of four
_WITH_LETTERS = (codicefiscale, curp, hetu, nie, pan, rfc)
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width letters, digits and marks
_PLAIN_FORMS |= dict.fromkeys((*range(0x2010, 0x2016), 0x2212), ord("-"))
_PLAIN_FORMS |= dict.fromkeys((0x09, 0xA0, 0x2007, 0x2009, 0x200B, 0x202F, 0x3000), ord(" "))

_LETTER = rf"[^\W{UNSPACED}]"
_LOCAL = rf"(?:{_LETTER}|[.%+'-])"
_ADDRESS = re.compile(
    rf"(?<!{_LOCAL}){_LOCAL}++(?:@{_LETTER}(?:[.-]?{_LETTER})*"
    rf"| ?(?:@|[(\[]at[)\]]) ?(?:{_LETTER}|-)++(?:(?:\.| \. | dot | ?[(\[]dot[)\]] ?)[a-z]{{2,}})+)",
    re.IGNORECASE,
)
# "Look at example.com" is no address, so with a plain "at" the dot is a word too, or the name has a mark.
_SPOKEN_ADDRESS = re.compile(
    rf"(?<!{_LOCAL})(?:(?:{_LOCAL}++ (?:dot|underscore) ){{0,3}}{_LOCAL}++ at [\w-]++(?: dot [a-z]{{2,}})+"
    r"|[a-z]++[._]\w{2,}+ at [\w-]++(?:\.[a-z]{2,})+)",
    re.IGNORECASE,
)
_DAY, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:19|20)\d\d"
_CLOCK = r"(?:[01]?\d|2[0-4])[.:][0-5]\d"
_HARMLESS = re.compile(
    rf"""(?<!\d)(?<!\d[./-])(?:
        {_YEAR}([./-]){_DAY}\1{_DAY} | {_DAY}([./-]){_DAY}\2(?:{_YEAR}|\d\d)
        | {_CLOCK}\ ?-\ ?{_CLOCK} | \d\d?:\d\d(?::\d\d)? | {_DAY}/{_DAY}\ ?-\ ?{_DAY}/{_DAY}
        | (?<=[$£€¥₹])\d{{1,9}}(?:[.,]\d{{3}})*(?:[.,]\d\d)? | \d{{1,6}}\.\d\d
        | (?<!\d\ )(?<!\)\ )(?:
            {_YEAR}\ ?-\ ?{_YEAR} | [1-9]\d{{0,3}}00\ ?-\ ?[1-9]\d{{0,3}}00
            | [1-9]\d{{0,3}}0000 | [1-9]\d{{0,2}}([.\ ])\d00\3(?:000)
        )(?!\ \d)
    )(?![./-]?\d)""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[+(]{0,2}\d(?:(?:\)? {0,2}[./-]? {0,2}\(?)(?<!\. )\d)*")
# A comma or a line break usually ends a number, so only the check digit makes one card of such groups.
_CARD_IN_GROUPS = re.compile(
    r"(?<!\d)(?=(\d{4}[\W_]{1,3}(?:\d{4}[\W_]{1,3}\d{4}[\W_]{1,3}\d{4}|\d{6}[\W_]{1,3}\d{4,5}))(?!\d))"
)
_IN_IDEOGRAPHS = re.compile(f"[〇零一二三四五六七八九幺]{{{MIN_DIGITS},}}")
_SAID_FOR_DIGITS = ("oh", "double", "triple")
_CODE = re.compile(r"[A-Za-z\d]+(?:-[A-Za-z\d]+)*")
_IBAN_START = re.compile(r"(?<![A-Za-z\d])[A-Za-z]{2} ?\d\d(?=[ -]?[A-Za-z\d]{4})")
# Britain's national insurance number, which python-stdnum lacks.
_INSURANCE_NUMBER = re.compile(
    r"(?<![A-Za-z\d])[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D](?![A-Za-z\d])", re.IGNORECASE
)
_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")


def find_identifiers(text: str, number_words: Collection[str] = ()) -> list[Span]:
    """Return the offsets of a text's identifiers, in order. None overlap.

    Parameters
    ----------
    text : str
    number_words : collection of str
        The language's lower-case number words, by which a number that was read out is found.
    """
    spans: list[Span] = []
    for start, end in sorted([*_written(text), *_read_out(text, number_words)]):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def overlaps_any(start: int, end: int, spans: Iterable[Span]) -> bool:
    """Tell whether ``text[start:end]`` shares a character with one of these spans."""
    return any(start < last and first < end for first, last in spans)


@lru_cache(maxsize=4096)
def _written(text: str) -> list[Span]:
    text = text if text.isascii() else text.translate(_PLAIN_FORMS)
    lower = text.lower()
    patterns = {
        _ADDRESS: "@" in text or "at)" in lower or "at]" in lower,
        _SPOKEN_ADDRESS: " at " in lower,
        _IN_IDEOGRAPHS: not text.isascii(),
    }
    found = [match.span() for pattern, may in patterns.items() if may for match in pattern.finditer(text)]
    if _count_digits(text) < 4:
        return found
    if "+" in text:
        found += [(match.start, match.end) for match in phonenumbers.PhoneNumberMatcher(text, None)]
    found += [*_bank_accounts(text), *(match.span() for match in _INSURANCE_NUMBER.finditer(text))]
    cards = _CARD_IN_GROUPS.finditer(text)
    found += [card.span(1) for card in cards if luhn.is_valid("".join(_DIGIT.findall(card[1])))]
    rest = _HARMLESS.sub(lambda match: "_" * len(match[0]), text)
    found += [match.span() for match in _NUMBER.finditer(rest) if _count_digits(match[0]) >= MIN_DIGITS]
    return found + [match.span() for match in _CODE.finditer(rest) if _is_identity_code(match[0])]


def _is_identity_code(code: str) -> bool:
    digits = _count_digits(code)
    return digits >= MIN_DIGITS or (digits >= 4 and any(kind.is_valid(code) for kind in _WITH_LETTERS))


def _bank_accounts(text: str) -> Iterator[Span]:
    """Find IBANs. Their groups may be all letters, so only the check digits tell where one ends."""
    for match in _IBAN_START.finditer(text):
        start = match.start()
        ends = (group.end() for group in _CODE.finditer(text, start, start + _LONGEST_IBAN))
        yield from ((start, end) for end in ends if iban.is_valid(text[start:end], check_country=False))


def _read_out(text: str, number_words: Collection[str]) -> Iterator[Span]:
    def is_digit(word: re.Match[str]) -> bool:
        said = word[0].lower()
        return said in number_words or said in _SAID_FOR_DIGITS or (len(said) == 1 and said.isdecimal())

    for digits, words in groupby(_WORD.finditer(text) if number_words else (), is_digit):
        if digits and len(run := list(words)) >= MIN_DIGITS:
            yield run[0].start(), run[-1].end()


def _count_digits(text: str) -> int:
    return len(_DIGIT.findall(text))


def combining_marks(first: int) -> str:
    """Return the marks from a code point up to the end of Khmer, which are parts of words but no letters."""
    return "".join(mark for mark in map(chr, range(first, 0x1800)) if unicodedata.category(mark)[0] == "M")
