"""The word pieces of a pretrained encoder, and those of them that a system may write."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.text.private import widely_used, with_shapes

_STRAY_SPACE = re.compile(
    r" (?=[.,!?;:%)])|(?<=[($]) |(?<=\w) (?=['’] )|(?<=\w ['’]) |(?<=\d [:.]) (?=\d)|(?<=#) (?=#)"
)


def masked(text: str) -> str:
    """Return a text with shapes for its identifiers, which a system must not learn to recite."""
    return with_shapes(text, identifier_spans(text))


def to_pieces(tokenizer: Any, texts: Iterable[str]) -> list[list[int]]:
    """Return the ids of each text's pieces, with no special token and no limit on their number."""
    texts = list(texts)
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return tokenizer(texts, **options)["input_ids"] if texts else []


def to_text(tokenizer: Any, pieces: Sequence[int]) -> str:
    """Join pieces into a text, with no space before a comma, around an apostrophe, or within 10:30 or ###."""
    spaced = tokenizer.decode(pieces, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return _STRAY_SPACE.sub("", spaced)


def count_pieces(tokenizer: Any, dialogues: Iterable[Iterable[str]]) -> dict[int, int]:
    """Return the vocabulary of a corpus: the count of each piece that enough of its dialogues use.

    Each dialogue is given as its texts. The token that ends a text, ``[SEP]``, counts once for each.
    """
    ids = [
        [piece for text in to_pieces(tokenizer, texts) for piece in (*text, tokenizer.sep_token_id)]
        for texts in dialogues
    ]
    counts = Counter(piece for own in ids for piece in own)
    allowed = (widely_used(ids) | {tokenizer.sep_token_id}) - {tokenizer.unk_token_id}
    return {piece: counts[piece] for piece in sorted(allowed)}
