"""The network: a GRU encoder, one or two decoders of the extended state, and a decoder of the reply.

Shapes: B turns, S words read, T words written, W the width.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.core.settings import Natural, Positive, Share, Spec, must_be
from dsi_pyro.downstream.common.copying import PAD, UNKNOWN, CopyingDecoder, Memory, embed
from dsi_pyro.downstream.common.sequences import both_ways
from dsi_pyro.downstream.common.storage import Parts, StoredNetwork

CPU_GROUP = 32
"""A CPU runs a batch in groups of this many sequences of like length, which saves it the padding."""


@dataclass(frozen=True, kw_only=True)
class KnowledgeSettings(Spec):
    """The network's shape and its training. ``docs/knowledge.md`` describes each."""

    decoders: Annotated[Literal[1, 2], must_be("1 or 2")] = 2
    steps: Natural | None = None
    batch: Natural = 128
    learning_rate: Positive = 0.006
    weight_decay: Share = 0.05
    width: Annotated[int, Field(gt=0, multiple_of=2), must_be("a positive even number")] = 128
    embedding: Natural = 96
    dropout: Share = 0.1
    word_dropout: Share = 0.05
    reply_weight: Positive = 0.5
    rehearse: bool = True
    joint: bool = True
    read_document: bool = True


class Batch(NamedTuple):
    """Words in each turn's extended vocabulary, on the CPU, each of shape (B, its longest).

    Attributes
    ----------
    context, results : Tensor
        What is read before the look-ups, and what they return.
    state, topic, reply : Tensor
        What is written, with `END`. A row is all `PAD` where there is nothing to learn.
    """

    context: Tensor
    state: Tensor
    topic: Tensor
    results: Tensor
    reply: Tensor


class Read(NamedTuple):
    """An encoded sequence, and its summary of shape (B, W)."""

    memory: Memory
    summary: Tensor


class WordEncoder(nn.Module):
    """A bidirectional GRU."""

    def __init__(self, embedding: nn.Embedding, settings: KnowledgeSettings) -> None:
        super().__init__()
        self.embedding, self.word_dropout = embedding, settings.word_dropout
        self.dropout = nn.Dropout(settings.dropout)
        self.rightward, self.leftward = (
            nn.GRU(settings.embedding, settings.width // 2, batch_first=True) for _ in range(2)
        )

    def forward(self, words: Tensor) -> Read:
        """Encode words (B, S) that are on the CPU."""
        device, lengths, shown = self.embedding.weight.device, (words != PAD).sum(1), words
        if self.training:  # so that it learns to copy words, and to place them, by their surroundings
            shown = words.masked_fill((torch.rand(words.shape) < self.word_dropout) & (words != PAD), UNKNOWN)
        states, summary = _in_groups(self._encode, shown.to(device), lengths)
        return Read(Memory(states, words.to(device)), summary)

    def _encode(self, words: Tensor) -> tuple[Tensor, Tensor]:
        real, embedded = words != PAD, self.dropout(embed(self.embedding, words))
        states = both_ways(self.rightward, self.leftward, embedded, real)
        rightward, leftward = states.chunk(2, 2)
        last = real.sum(1)[:, None, None] - 1
        return states, torch.cat([rightward.take_along_dim(last, 1), leftward[:, :1]], 2)[:, 0]


class KnowledgeNetwork(StoredNetwork):
    """Writes the extended state from the context, and then the reply from both and the look-ups' results.

    The reply decoder attends to the state decoder's own hidden states, and shares its encoder and its
    embeddings. So the reply's loss also trains tracking. Without ``joint``, the two share nothing.
    """

    def __init__(self, words: int, settings: KnowledgeSettings) -> None:
        super().__init__()
        width = settings.width

        def decoder(embedding: nn.Embedding, summaries: int = 1) -> CopyingDecoder:
            return CopyingDecoder(
                embedding,
                width,
                width,
                summary_width=summaries * width,
                cell=nn.GRU,
                dropout=settings.dropout,
            )

        self.encoder = WordEncoder(nn.Embedding(words, settings.embedding), settings)
        self.state_decoder = decoder(self.encoder.embedding)
        self.topic_decoder = decoder(self.encoder.embedding) if settings.decoders == 2 else None
        self.reply_encoder = (
            None if settings.joint else WordEncoder(nn.Embedding(words, settings.embedding), settings)
        )
        embedding = (self.reply_encoder or self.encoder).embedding
        self.results_encoder = WordEncoder(embedding, settings)
        self.reply_decoder = decoder(embedding, 3)

    def parts(self) -> Parts:
        """Name the weights for a run. Those that layers share are stored once."""
        layers = {
            "encoder": self.encoder,
            "reply_encoder": self.reply_encoder,
            "results_encoder": self.results_encoder,
            "state_decoder": self.state_decoder,
            "topic_decoder": self.topic_decoder,
            "reply_decoder": self.reply_decoder,
        }
        names: dict[Tensor, str] = {}
        for name, layer in layers.items():
            for key, weight in layer.named_parameters() if layer else ():
                names.setdefault(weight, f"{name}.{key}")
        return {name: weight for weight, name in names.items()}

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the log-likelihoods of the extended states and of the replies, each summed over turns."""
        context = self.encoder(batch.context)
        state, hidden = _scored(self.state_decoder, context, batch.state)
        tracking = state.sum()
        if self.topic_decoder and len(rows := (batch.topic[:, 0] != PAD).nonzero()[:, 0]):
            there = rows.to(hidden.device)
            asking = Read(Memory(*(x[there] for x in context.memory)), context.summary[there])
            tracking = tracking + _scored(self.topic_decoder, asking, batch.topic[rows])[0].sum()
        known = self.known(batch.context, context, batch.state, batch.results, hidden)
        return tracking, _scored(self.reply_decoder, known, batch.reply)[0].sum()

    def known(
        self, words: Tensor, context: Read, state: Tensor, results: Tensor, hidden: Tensor | None = None
    ) -> Read:
        """Return all that the reply decoder reads: the context, the new state and the look-ups' results.

        `words` are those of `context`, and `hidden` is the state decoder's for `state`, if it is at hand.
        """
        if self.reply_encoder:
            context, written = self.reply_encoder(words), self.reply_encoder(state)
        else:
            hidden = _scored(self.state_decoder, context, state)[1] if hidden is None else hidden
            tokens = state.to(hidden.device)
            last = (tokens != PAD).sum(1)[:, None, None] - 1
            written = Read(Memory(hidden, tokens), hidden.take_along_dim(last, 1)[:, 0])
        reads = context, written, self.results_encoder(results)
        return Read(Memory.joined(*(x.memory for x in reads)), torch.cat([x.summary for x in reads], 1))


def _scored(decoder: CopyingDecoder, read: Read, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-likelihoods (B,) and hidden states (B, T, W) of targets that are on the CPU."""

    def run(words: Tensor, states: Tensor, tokens: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        scores, hidden = decoder(Memory(states, tokens), summary, words)
        return hidden, scores.sum(1)

    lengths = (targets != PAD).sum(1)
    hidden, scores = _in_groups(run, targets.to(read.summary.device), lengths, *read.memory, read.summary)
    return scores, hidden


def _in_groups(
    function: Callable[..., tuple[Tensor, Tensor]], words: Tensor, lengths: Tensor, *others: Tensor
) -> tuple[Tensor, Tensor]:
    """Apply a function to words (B, T) and other tensors of B rows, on a CPU in groups of like length.

    It returns a tensor of shape (B, T, W), and another of B rows.
    """
    if words.device.type != "cpu" or len(words) <= CPU_GROUP:
        return function(words, *others)
    order = lengths.argsort(stable=True)
    sequences, totals = [], []
    for own, group, *rest in zip(
        *(x[order].split(CPU_GROUP) for x in (lengths, words, *others)), strict=True
    ):
        sequence, total = function(group[:, : max(1, int(own[-1]))], *rest)
        sequences.append(functional.pad(sequence, (0, 0, 0, words.shape[1] - sequence.shape[1])))
        totals.append(total)
    back = order.argsort()
    return torch.cat(sequences)[back], torch.cat(totals)[back]
