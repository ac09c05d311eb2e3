"""Finding the sentence or the clause around a place in a text."""

import re
from bisect import bisect_right
from functools import lru_cache

from dsi_pyro.features.languages import tidy

LOOK_BACK = 120
_SENTENCE_END = re.compile(r"[.!?;](?=\s|$)|[\n。！？]")
_CLAUSE_END = re.compile(r"[.!?;,](?=\s|$)|\bbut\b|[\n。！？，]")


def sentence(text: str, place: int) -> tuple[int, int]:
    """Return the offsets of the sentence at `place`, with its closing marks."""
    return _around(_SENTENCE_END, text, place)


def clause(text: str, place: int) -> tuple[int, int]:
    """Return the offsets of the clause at `place`, which a comma or "but" ends too."""
    return _around(_CLAUSE_END, text, place)


def in_question(text: str, place: int) -> bool:
    """Tell whether the sentence at `place` ends with a question mark."""
    return text.endswith(("?", "？"), 0, sentence(text, place)[1])


def follows(cue: re.Pattern[str], text: str, place: int) -> bool:
    """Tell whether a cue comes shortly before `place`, in its sentence."""
    return bool(cue.search(text, max(sentence(text, place)[0], place - LOOK_BACK), place))


def before(text: str, place: int) -> str:
    """Return the last words of the clause before `place`, each followed by one space."""
    return "".join(
        f"{word} " for word in tidy(text[max(clause(text, place)[0], place - LOOK_BACK) : place]).split()
    )


def _around(ends: re.Pattern[str], text: str, place: int) -> tuple[int, int]:
    edges = _edges(ends, text)
    index = bisect_right(edges, place, hi=len(edges) - 1)
    return edges[index - 1], edges[index]


@lru_cache(maxsize=8)
def _edges(ends: re.Pattern[str], text: str) -> list[int]:
    return [0, *(end.end() for end in ends.finditer(text)), len(text)]
