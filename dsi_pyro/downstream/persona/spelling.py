"""Written pieces as text. Pieces have no case, accents or spacing, so what was copied is spelled as typed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.downstream.common.pieces import masked, to_text
from dsi_pyro.text.private import with_shapes

SHORT_WORD = 3
"""A lone word of at most this many letters, such as "on", is likelier to be the writer's own than a copy."""

_NEEDS_CAPITAL = re.compile(r"(?:^|(?<=[.!?] ))\w(?!\S*(?:@|\.\w))|(?<!\S)i\b(?![.-]\w)")


class Word(NamedTuple):
    """A word or a mark as the tokenizer sees it, and where a text has it."""

    key: str
    start: int
    end: int


def words_of(tokenizer: Any, text: str) -> list[Word]:
    """Return the word of each of a text's pieces. Those of one word have the same."""
    encoding = tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
    spans = map(encoding.word_to_chars, encoding.word_ids())
    normalize = tokenizer.backend_tokenizer.normalizer.normalize_str
    return [Word(normalize(text[start:end]).strip(), start, end) for start, end in spans]


def spelled(tokenizer: Any, pieces: Sequence[int], sources: Sequence[str]) -> str:
    """Join a reply, with each run of words that one of the sources has spelled as it is there.

    An identifier that no source has becomes its shape. A shape is spaced as a source's identifier is.
    """
    text = to_text(tokenizer, pieces)
    sources = list(dict.fromkeys([*sources, *map(masked, sources)]))
    written, *given = ([word for word, _ in groupby(words_of(tokenizer, x))] for x in (text, *sources))
    for first, last, typed in reversed(list(_copies(written, given, sources))):
        text = text[: first.start] + typed + text[last.end :]
    text = _NEEDS_CAPITAL.sub(lambda found: found[0].upper(), text)
    known = _squeezed(" ".join(sources))
    return with_shapes(
        text, [at for at in identifier_spans(text) if _squeezed(text[slice(*at)]) not in known]
    )


def _copies(
    written: list[Word], given: list[list[Word]], sources: Sequence[str]
) -> Iterator[tuple[Word, Word, str]]:
    """Yield the first and last word of each longest run that a source has, and that source's text for it."""
    places = [(source, at) for source, words in enumerate(given) for at in range(len(words))]
    done = 0
    while done < len(written) and places:
        lengths = [_shared_start(written[done:], given[source][at:]) for source, at in places]
        length = max(lengths)
        source, at = places[lengths.index(length)]
        if length > 1 or (length == 1 and len(written[done].key) > SHORT_WORD):
            text, start, end = sources[source], given[source][at].start, given[source][at + length - 1].end
            # The capital that opened a sentence is no part of its word.
            opens = text[:start].rstrip()[-1:] in ".!?" and text[start + 1 : start + 2].islower()
            typed = text[start].lower() + text[start + 1 : end] if opens else text[start:end]
            yield written[done], written[done + length - 1], typed
        done += max(1, length)


def _shared_start(one: Sequence[Word], other: Sequence[Word]) -> int:
    differing = (
        i for i, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours.key != theirs.key
    )
    return next(differing, min(len(one), len(other)))


def _squeezed(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
