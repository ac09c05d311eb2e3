"""Pairs of a description and a passage of a dialogue, as tokens and as tensors."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.text.identifiers import UNSPACED

DESCRIPTION_TOKENS, VALUE_TOKENS = 46, 16
PASSAGE_TOKENS, OVERLAP = 190, 30
"""An exchange that is longer than a passage is read in pieces, which overlap by so many tokens."""
HISTORY_TOKENS = 150
"""Earlier messages fill a passage up to this length, where they are wanted."""

_FLAGS = {"yes": "True", "no": "False"}
"""A fit's flags are read as SGD spells its own, so that what is learned of one holds for the other."""
_INSIDE_WORD = re.compile(rf"[^\W{UNSPACED}]{{2}}")


class Segment(IntEnum):
    """What a token belongs to."""

    PADDING = 0
    DESCRIPTION = 1
    VALUE = 2
    SYSTEM = 3
    USER = 4
    EARLIER_SYSTEM = 5
    EARLIER_USER = 6


class Description(NamedTuple):
    """The tokens of a description, with those of a categorical slot's value last."""

    ids: tuple[int, ...]
    segments: tuple[int, ...]


class Passage(NamedTuple):
    """The tokens from `start` to `end` of a transcript. Those before `present` are of earlier exchanges."""

    transcript: Transcript
    start: int
    present: int
    end: int

    @property
    def length(self) -> int:
        """Its tokens, and one more at the end, where a span points if the value isn't in the passage."""
        return self.end - self.start + 1

    def with_history(self) -> Passage:
        """Return it with the messages before it, where the system's earlier offers are."""
        return self._replace(start=max(0, min(self.start, self.end - HISTORY_TOKENS)))

    def find(self, spellings: Iterable[str]) -> tuple[int, int] | None:
        """Return the first and last token of a value's latest mention, counted from the passage's start."""
        text, starts, ends = self.transcript.text, self.transcript.starts, self.transcript.ends
        if self.start == self.end:
            return None
        found = [
            (match.end(), -match.start())
            for said in filter(str.strip, spellings)
            for match in _pattern(said).finditer(text, starts[self.start], ends[self.end - 1])
            if _is_edge(text, match.start()) and _is_edge(text, match.end())
        ]
        if not found:
            return None
        end, start = max(found)
        first, last = bisect_right(ends, -start), bisect_left(starts, end) - 1
        return (first - self.start, last - self.start) if self.start <= first <= last else None

    def quote(self, first: int, last: int) -> str:
        """Return a span of its tokens as it was typed."""
        whole = self.transcript
        return whole.text[whole.starts[self.start + first] : whole.ends[self.start + last]].strip()


class Pair(NamedTuple):
    """What an encoder reads."""

    description: Description
    passage: Passage

    @property
    def length(self) -> int:
        """The tokens of both."""
        return len(self.description.ids) + self.passage.length


class Transcript:
    """A dialogue's n tokens, with a separator before each message.

    Attributes
    ----------
    text : str
        The messages, a line apart.
    starts, ends : list of int
        Where each token is in `text`.
    columns : ndarray, shape (n, 4)
        Each token's id and `Segment`, and whether a value can start and end at it.
    passages : list of list of Passage
        For each user turn, its exchange: as one passage, or in pieces if it is long.
    """

    def __init__(self, exchanges: Sequence[Exchange], tokenizer: Any) -> None:
        # Half an emoji is no text to a tokenizer. Its stand-in has the same length.
        messages = [text.encode(errors="replace").decode() for exchange in exchanges for text in exchange]
        self.text = "".join(f"\n{message}" for message in messages)
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.passages: list[list[Passage]] = []
        rows: list[tuple[int, int, bool, bool]] = []
        offset, edges, separator = 0, [], tokenizer.sep_token_id
        for number, message in enumerate(messages):
            edges.append(len(rows))
            segment = Segment.USER if number % 2 else Segment.SYSTEM
            tokens = tokenizer.backend_tokenizer.encode(message, add_special_tokens=False)
            if spans := tokens.offsets:
                rows.append((separator, segment, False, False))
                for token, (start, end) in zip(tokens.ids, spans, strict=True):
                    rows.append((token, segment, _is_edge(message, start), _is_edge(message, end)))
                self.starts += [offset, *(offset + 1 + start for start, _ in spans)]
                self.ends += [offset, *(offset + 1 + end for _, end in spans)]
            offset += 1 + len(message)
            if segment == Segment.USER:
                self.passages.append(self._pieces(edges[-2], edges[-1], len(rows)))
        self.columns = np.array(rows, dtype=np.int32).reshape(-1, 4)

    def _pieces(self, system: int, user: int, end: int) -> list[Passage]:
        """Cover the user's tokens, and as many of the system's as fit."""
        start = max(system, end - PASSAGE_TOKENS)
        earlier = self._pieces(system, user, start + OVERLAP) if start > user else []
        return [*earlier, Passage(self, start, start, end)]


class Batch(NamedTuple):
    """B pairs, which share D descriptions and P passages.

    Attributes
    ----------
    descriptions : list of Description
    description_ids, description_segments : Tensor, shape (D, M)
    passage_ids, passage_segments : Tensor, shape (P, N)
    can_start, can_end : Tensor, shape (P, N)
        Whether a value can start or end at a token.
    last : Tensor, shape (P,)
        The place of each passage's closing separator.
    description_of, passage_of : Tensor, shape (B,)
    longest : int
        The most tokens in a pair.
    """

    descriptions: list[Description]
    description_ids: Tensor
    description_segments: Tensor
    passage_ids: Tensor
    passage_segments: Tensor
    can_start: Tensor
    can_end: Tensor
    last: Tensor
    description_of: Tensor
    passage_of: Tensor
    longest: int


class Reader:
    """Turns text into pairs, and pairs into batches, with a `transformers` tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.encode_special_tokens = True  # a typed "[SEP]" stays text
        self._descriptions: dict[tuple[str, str], Description] = {}

    def transcript(self, exchanges: Sequence[Exchange]) -> Transcript:
        """Return a dialogue's tokens."""
        return Transcript(exchanges, self.tokenizer)

    def description(self, text: str, value: str = "") -> Description:
        """Return the tokens of a description, or of a (description, value) pair."""
        value = _FLAGS.get(value.lower(), value)
        if (text, value) not in self._descriptions:
            ids = [self.tokenizer.cls_token_id, *self._ids(text)[:DESCRIPTION_TOKENS]]
            own = [self.tokenizer.sep_token_id, *self._ids(value)[:VALUE_TOKENS]] if value else []
            segments = [Segment.DESCRIPTION] * len(ids) + [Segment.VALUE] * len(own)
            self._descriptions[text, value] = Description((*ids, *own), tuple(segments))
        return self._descriptions[text, value]

    def batch(self, pairs: Sequence[Pair], device: torch.device) -> Batch:
        """Pad the pairs' tokens with zeros, and put them on a device."""
        descriptions: dict[Description, int] = {}
        passages: dict[Passage, int] = {}
        rows = [
            (descriptions.setdefault(one, len(descriptions)), passages.setdefault(other, len(passages)))
            for one, other in pairs
        ]
        left = np.zeros((2, len(descriptions), max(len(each.ids) for each in descriptions)), np.int64)
        for row, description in enumerate(descriptions):
            left[:, row, : len(description.ids)] = description
        right = np.zeros((len(passages), max(each.length for each in passages), 4), np.int64)
        for row, (transcript, start, present, end) in enumerate(passages):
            right[row, : end - start] = transcript.columns[start:end]
            right[row, : present - start, 1] += Segment.EARLIER_SYSTEM - Segment.SYSTEM
            right[row, end - start, :2] = self.tokenizer.sep_token_id, Segment.USER
        described, said, chosen = (torch.as_tensor(x).to(device) for x in (left, right, rows))
        ids, segments, can_start, can_end = said.unbind(2)
        last = (segments != Segment.PADDING).sum(1) - 1
        return Batch(
            list(descriptions),
            *(described[0], described[1], ids, segments, can_start > 0, can_end > 0, last),
            *(chosen[:, 0], chosen[:, 1], max(pair.length for pair in pairs)),
        )

    def _ids(self, text: str) -> list[int]:
        text = text.encode(errors="replace").decode()
        return self.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids


@lru_cache(2**14)
def _pattern(value: str) -> re.Pattern[str]:
    return re.compile(re.escape(value.strip()), re.IGNORECASE)


def _is_edge(text: str, place: int) -> bool:
    """Tell whether a place in a text is outside any word. In a script with no spaces, all are."""
    return place == 0 or not _INSIDE_WORD.match(text, place - 1)
