"""The identifiers of the logs, which no system may store or recite."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, pairwise

from dsi_pyro.corpus.dialogue import Corpus, Turn
from dsi_pyro.text.identifiers import Span, find_identifiers, overlaps_any
from dsi_pyro.text.languages.english import ENGLISH
from dsi_pyro.text.private import with_shapes

IDENTIFIER = "identifier"
"""The slot of the placeholder that stands for an identifier with no label."""


def identifier_spans(text: str) -> list[Span]:
    """Find a text's identifiers. The systems know no language, so numbers are read out only in English."""
    return find_identifiers(text, ENGLISH.numbers)


def with_identifier_spans(corpus: Corpus) -> Corpus:
    """Return the corpus with a span over each identifier in the replies that have spans."""
    return Corpus(replace(dialogue, turns=tuple(map(_covered, dialogue.turns))) for dialogue in corpus)


def masked_tokens(tokens: Iterable[str]) -> tuple[str, ...]:
    """Return tokens with shapes for any identifier that they spell, alone or together."""
    tokens = list(tokens)
    text = with_shapes(joined := "".join(tokens), identifier_spans(joined))
    return tuple(text[start:end] for start, end in pairwise(accumulate(map(len, tokens), initial=0)))


def _covered(turn: Turn) -> Turn:
    """Widen the spans that cover a part of an identifier, and add one where there is none."""
    if turn.spans is None or not (found := identifier_spans(turn.text)):
        return turn
    spans = list(turn.spans)
    for start, end in found:
        touching = [span for span in spans if overlaps_any(start, end, [span[:2]])]
        spans = [span for span in spans if span not in touching]
        edges = [start, end, *(edge for span in touching for edge in span[:2])]
        spans.append((min(edges), max(edges), touching[0][2] if touching else IDENTIFIER))
    return replace(turn, spans=tuple(sorted(spans)))
