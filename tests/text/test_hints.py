import pytest

from dsi_pyro.text.languages.english import ENGLISH

WORDS = """5 2024 3rd 21st 2nd 4th 9:30 1/2/24 3.4.2024 2024-1-2 one two four six seven eight eighty ninety
    twenty sixty fifty hundred thousand million a am PM a.m. o'clock noon midday midnight morning evening
    first month jan feb March april May June jul aug Sept oct nov dec Friday tomorrow tonight
    lightly toasted that more"""
PHRASES = [
    "half past",
    "quarter to",
    "at night",
    "in the afternoon",
    "5 thirty",
    "5 fifteen",
    "first of next",
]


@pytest.mark.parametrize("name", ENGLISH.hints)
def test_a_hint_loses_no_match(name):
    pieces, expression = [*WORDS.split(), *PHRASES, "the", ""], getattr(ENGLISH, name)
    texts = [first + gap + second for first in pieces for gap in ("", " ", "-") for second in pieces]
    matched = list(filter(expression.search, texts))
    assert matched and [text for text in matched if not list(ENGLISH.matches(name, text))] == []
    assert not ENGLISH.matches(name, "Where is the station?")
