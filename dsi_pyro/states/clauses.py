"""Finding the sentence or the clause around a place in a text."""

import re

_SENTENCE_END = re.compile(r"[.!?;]+(?=\s|$)|[\n。！？]")
_CLAUSE_END = re.compile(r"[.!?;,]+(?=\s|$)|[\n。！？，]")


def sentence(text: str, place: int) -> tuple[int, int]:
    """Return the offsets of the sentence at `place`, with its closing marks."""
    return _around(_SENTENCE_END, text, place)


def clause(text: str, place: int) -> tuple[int, int]:
    """Return the offsets of the clause at `place`, which a comma ends too."""
    return _around(_CLAUSE_END, text, place)


def in_question(text: str, place: int) -> bool:
    """Tell whether the sentence at `place` ends with a question mark."""
    return text[: sentence(text, place)[1]].endswith(("?", "？"))


def _around(ends: re.Pattern[str], text: str, place: int) -> tuple[int, int]:
    start = 0
    for end in ends.finditer(text):
        if end.end() > place:
            return start, end.end()
        start = end.end()
    return start, len(text)
