"""Finding the sentence or the clause around a place in a text."""

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import pairwise

from dsi_pyro.text.languages import tidy

LOOK_BACK = 120
_QUESTION_MARKS = ("?", "？")
_SENTENCE_END = r"[.!?;](?=\s|$)|[\n。！？]"
_CLAUSE_END = r"[.!?;,](?=\s|$)|\bbut\b|[\n。！？，]"


def sentence(text: str, place: int) -> tuple[int, int]:
    """Return the offsets of the sentence at `place`, with its closing marks."""
    return _around(_SENTENCE_END, text, place)


def clause(text: str, place: int) -> tuple[int, int]:
    """Return the offsets of the clause at `place`, which a comma or "but" ends too."""
    return _around(_CLAUSE_END, text, place)


def in_question(text: str, place: int) -> bool:
    """Tell whether the sentence at `place` ends with a question mark."""
    return text.endswith(_QUESTION_MARKS, 0, sentence(text, place)[1])


def questions(text: str) -> list[int]:
    """Return where each question starts and ends, in one list."""
    sentences = pairwise(_edges(_SENTENCE_END, text))
    return [edge for edges in sentences if text.endswith(_QUESTION_MARKS, 0, edges[1]) for edge in edges]


def follows(cue: re.Pattern[str], text: str, place: int) -> bool:
    """Tell whether a cue comes shortly before `place`, in its sentence."""
    return bool(cue.search(text, max(sentence(text, place)[0], place - LOOK_BACK), place))


def before(text: str, place: int) -> str:
    """Return the last words of the clause before `place`, each followed by one space."""
    words = tidy(text[max(clause(text, place)[0], place - LOOK_BACK) : place]).split()
    return " ".join([*words, ""])


def _around(ends: str, text: str, place: int) -> tuple[int, int]:
    edges = _edges(ends, text)
    index = bisect_right(edges, place, hi=len(edges) - 1)
    return edges[index - 1], edges[index]


@lru_cache(maxsize=8)
def _edges(ends: str, text: str) -> list[int]:
    return [0, *(end.end() for end in re.finditer(ends, text)), len(text)]
