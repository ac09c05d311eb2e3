"""Facts, queries and replies as word pieces, and batches of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from torch import Tensor

from dsi_pyro.downstream.common.pieces import to_pieces
from dsi_pyro.downstream.common.sequences import padded
from dsi_pyro.downstream.persona.facts import Example
from dsi_pyro.downstream.persona.network import Source
from dsi_pyro.text.encoder import load_encoder

FACT_PIECES, QUERY_PIECES, REPLY_PIECES = 128, 48, 56
"""The most pieces that the network reads of each."""


class Encoded(NamedTuple):
    """An example as pieces.

    Attributes
    ----------
    facts : dict of str to list of int
        Those that the network reads, each with its pieces.
    query : list of int
    reply : list of int
        Whole, between ``[CLS]`` and ``[SEP]``.
    """

    facts: dict[str, list[int]]
    query: list[int]
    reply: list[int]

    @property
    def cost(self) -> int:
        """About how long it takes to read, in pieces of the source."""
        return sum(map(len, self.facts.values())) + len(self.query) + 3 * len(self.reply)


@dataclass(frozen=True)
class Reader:
    """Turns examples into the network's inputs.

    Attributes
    ----------
    tokenizer : transformers.PreTrainedTokenizerFast
    encoder : str
        The pretrained model, whose frozen vectors choose among facts that are too many to read.
    layers : int
        How many of its layers give those vectors.
    device : torch.device
    """

    tokenizer: Any
    encoder: str
    layers: int
    device: torch.device

    def encode(self, examples: Sequence[Example], choose_by_reply: bool = False) -> list[Encoded]:
        """Tokenize examples. Of too many facts, those most like the query stay, or like it or the reply."""
        examples = [
            e._replace(facts=(e.facts,) if isinstance(e.facts, str) else tuple(e.facts)) for e in examples
        ]
        texts = list(dict.fromkeys(text for e in examples for text in (*e.facts, e.query, e.reply)))
        pieces = dict(zip(texts, to_pieces(self.tokenizer, texts), strict=True))
        crowded = {e for e in examples if sum(len(pieces[fact]) for fact in e.facts) > FACT_PIECES}
        cues = {e: (e.query, e.reply) if choose_by_reply else (e.query,) for e in examples if e in crowded}
        vectors = self.vectors(text for e, own in cues.items() for text in (*e.facts, *own))
        encoded = []
        for example in examples:
            facts = {fact: pieces[fact][:FACT_PIECES] for fact in example.facts}
            if example in crowded:
                known, asked = (np.stack([vectors[text] for text in own]) for own in (facts, cues[example]))
                facts = _most_relevant(facts, (known @ asked.T).max(1))
            reply = [self.tokenizer.cls_token_id, *pieces[example.reply], self.tokenizer.sep_token_id]
            encoded.append(Encoded(facts, pieces[example.query][-QUERY_PIECES:], reply))
        return encoded

    def source(self, batch: Sequence[Encoded]) -> Source:
        """Return the encoder's input for a batch."""
        start, end = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        facts = [[start, *chain(*example.facts.values()), end] for example in batch]
        rows = ([*own, *example.query, end] for own, example in zip(facts, batch, strict=True))
        pieces, real = padded(rows, self.device)
        in_facts = torch.arange(pieces.shape[1]) < torch.tensor(list(map(len, facts)))[:, None]
        return Source(pieces, real, in_facts.to(self.device))

    def replies(self, batch: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        """Return the replies, shape (B, 1 + T), cut at `REPLY_PIECES`, and which targets are real, (B, T)."""
        pieces, real = padded((example.reply[: 1 + REPLY_PIECES] for example in batch), self.device)
        return pieces, real[:, 1:]

    def nearest_facts(self, examples: Sequence[Example]) -> list[str]:
        """Return the fact of each example that is most like its reply."""
        vectors = self.vectors(text for example in examples for text in (*example.facts, example.reply))
        return [max(e.facts, key=lambda fact: vectors[fact] @ vectors[e.reply]) for e in examples]

    def vectors(self, texts: Iterable[str]) -> dict[str, NDArray[np.float32]]:
        """Return each text's unit vector, from the frozen encoder."""
        if not (distinct := list(dict.fromkeys(texts))):
            return {}
        encoder = load_encoder(self.encoder, self.layers, self.device)
        vectors = encoder.encode(distinct, [[(0, len(text))] for text in distinct])
        return dict(zip(distinct, normalize(vectors), strict=True))


def _most_relevant(facts: dict[str, list[int]], relevance: NDArray[np.float32]) -> dict[str, list[int]]:
    """Keep the most relevant facts that fit in `FACT_PIECES`, in their own order."""
    ranked = np.argsort(-relevance, kind="stable")
    lengths = np.array([len(pieces) for pieces in facts.values()])
    kept = set(ranked[lengths[ranked].cumsum() <= FACT_PIECES].tolist())
    return {fact: pieces for place, (fact, pieces) in enumerate(facts.items()) if place in kept}
