"""BERT over BERT: an encoder, a decoder that drafts a reply, and a second decoder that revises it.

Shapes: B examples, S pieces of facts and query, T pieces of reply, H the width.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.copying import IMPOSSIBLE
from dsi_pyro.downstream.common.decoder import (
    UNSCORED,
    CausalDecoder,
    TiedOutput,
    require_bert,
    start_cross_attention,
)
from dsi_pyro.downstream.common.decoding import decode
from dsi_pyro.downstream.common.storage import Parts, StoredNetwork

Stage = Literal["draft", "revision"]


class Source(NamedTuple):
    """The encoder's input, ``[CLS] facts [SEP] query [SEP]``. Each tensor has shape (B, S).

    Attributes
    ----------
    pieces : Tensor
    real : Tensor of bool
        False for padding.
    in_facts : Tensor of bool
        True up to the first ``[SEP]``, and so somewhere even if there are no facts.
    """

    pieces: Tensor
    real: Tensor
    in_facts: Tensor


class CopyingOutput(nn.Module):
    """The next piece comes from the vocabulary, is copied from the source, or is any other at random.

    The third way gives every text a probability, which scoring needs. Decoding never takes it.
    """

    def __init__(self, vocabulary: TiedOutput, copying: bool) -> None:
        super().__init__()
        width = vocabulary.embeddings.embedding_dim
        self.vocabulary, self.copying = vocabulary, copying
        self.gate, self.query, self.key = (
            nn.Linear(width, 3),
            nn.Linear(width, width),
            nn.Linear(width, width),
        )
        self.continuation = nn.Linear(width, 1)
        with torch.no_grad():
            self.gate.weight.zero_()
            self.gate.bias.copy_(torch.tensor([0.8, 0.19, 0.01]).log())
            self.continuation.weight.zero_()
            self.continuation.bias.fill_(3.0)

    def attention(self, hidden: Tensor, previous: Tensor, source: Source, memory: Tensor) -> Tensor:
        """Return the log probability of copying each position, shape (B, T, S), after pieces (B, T)."""
        scores = (self.query(hidden) @ self.key(memory).mT).float() / hidden.shape[2] ** 0.5
        # A copy tends to go on where it left off.
        follows = functional.pad(previous[..., None] == source.pieces[:, None, :-1], (1, 0))
        scores = scores + follows * self.continuation(hidden)
        return scores.masked_fill(~source.real[:, None], IMPOSSIBLE).log_softmax(2)

    def log_probs(
        self, hidden: Tensor, previous: Tensor, source: Source, memory: Tensor, targets: Tensor
    ) -> Tensor:
        """Return the log probability of each target, shape (B, T), given hidden states (B, T, H)."""
        columns, table = self.vocabulary.columns[targets], self.vocabulary
        listed = table.logits(hidden).log_softmax(2).gather(2, columns.clamp(min=0)[..., None])[..., 0]
        holds = targets[..., None] == source.pieces[:, None]
        copied = self.attention(hidden, previous, source, memory).masked_fill(~holds, IMPOSSIBLE).logsumexp(2)
        other = torch.full_like(listed, len(table.columns) - len(table.pieces)).log().neg()
        unlisted = columns == UNSCORED
        ways = [listed.masked_fill(unlisted, IMPOSSIBLE), copied, other.masked_fill(~unlisted, IMPOSSIBLE)]
        return (self._ways(hidden) + torch.stack(ways, 2)).logsumexp(2)

    def forward(self, hidden: Tensor, previous: Tensor, source: Source, memory: Tensor) -> Tensor:
        """Return logits for decoding, by the tokenizer's ids: shape (B, T, all pieces)."""
        listed, copied, _ = self._ways(hidden).exp().split(1, 2)
        attention = copied * self.attention(hidden, previous, source, memory).exp()
        positions = source.pieces[:, None].expand_as(attention)
        return (listed * self.vocabulary(hidden).softmax(2)).scatter_add(2, positions, attention).log()

    def _ways(self, hidden: Tensor) -> Tensor:
        gate = self.gate(hidden).float()
        if not self.copying:
            gate = gate + gate.new_tensor([0, IMPOSSIBLE, 0])
        return gate.log_softmax(2)


class RevisingLayer(nn.Module):
    """A layer of the second decoder: attention to the facts, then to the draft, then a feed-forward network.

    It is made of a pretrained layer, whose self-attention becomes the attention to the draft.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer, self.to_facts = deepcopy(layer), deepcopy(layer.attention)
        start_cross_attention(self.to_facts, layer.attention)
        self.to_facts.output.LayerNorm.reset_parameters()

    def forward(self, hidden: Tensor, memory: Tensor, in_facts: Tensor, draft: Tensor) -> Tensor:
        """Update the states (B, T, H) of the last T positions of a draft, which has shape (B, n, H)."""
        hidden = _attend(self.to_facts, hidden, memory, in_facts[:, None])
        # The draft's state at t + 1 was computed from the very piece that position t must predict.
        positions = torch.arange(draft.shape[1], device=draft.device)
        causal = positions <= positions[-hidden.shape[1] :, None]
        return self.layer.feed_forward_chunk(_attend(self.layer.attention, hidden, draft, causal[None]))


class BoB(StoredNetwork):
    """The three modules, which share frozen word embeddings.

    Parameters
    ----------
    bert : transformers.BertModel
        With twice as many layers as each module gets. The encoder and the first decoder start from the lower
        half. The second decoder reads the first one's states, and so starts from the upper half.
    counts : mapping of int to int
        The vocabulary, from `count_pieces`.
    copying : bool
        Whether the decoders may copy from the facts and the query.
    """

    def __init__(self, bert: Any, counts: Mapping[int, int], copying: bool = True) -> None:
        super().__init__()
        require_bert(bert)
        self.encoder: Any = deepcopy(bert).requires_grad_(True)
        layers, half = self.encoder.encoder.layer, bert.config.num_hidden_layers // 2
        self.reviser = nn.ModuleList(map(RevisingLayer, layers[half:]))
        self.encoder.encoder.layer, self.encoder.config.num_hidden_layers = layers[:half], half
        self.encoder.pooler = None
        self.drafter = CausalDecoder(self.encoder, counts, cross_attention=True)
        self.encoder.set_input_embeddings(words := self.drafter.output.embeddings)
        self.outputs: Any = nn.ModuleDict(
            {
                "draft": CopyingOutput(self.drafter.output, copying),
                "revision": CopyingOutput(TiedOutput(words, counts), copying),
            }
        )

    def parts(self) -> Parts:
        """Name the weights, as `StoredNetwork` asks."""
        parts: Parts = {"encoder": self.encoder, "drafter": self.drafter.bert}
        for number, layer in enumerate(self.reviser):
            parts |= {f"reviser_{number}": layer.layer, f"reviser_{number}_facts": layer.to_facts}
        for stage, output in self.outputs.items():
            parts |= {
                f"{stage}_transform": output.vocabulary.transform,
                f"{stage}_bias": output.vocabulary.bias,
                f"{stage}_gate": output.gate,
                f"{stage}_copy_query": output.query,
                f"{stage}_copy_key": output.key,
                f"{stage}_copy_continuation": output.continuation,
            }
        return parts

    def encode(self, source: Source) -> Tensor:
        """Return the memory, shape (B, S, H). The facts are segment 0, and the query is segment 1."""
        segments = (~source.in_facts).long()
        return self.encoder(source.pieces, source.real.long(), token_type_ids=segments).last_hidden_state

    def revise(self, draft: Tensor, source: Source, memory: Tensor, last: int | None = None) -> Tensor:
        """Turn the draft's states (B, T, H) into the second decoder's, at all positions or the `last` few."""
        hidden = draft[:, -last:] if last else draft
        for layer in self.reviser:
            hidden = layer(hidden, memory, source.in_facts, draft)
        return hidden

    def forward(self, source: Source, replies: Tensor) -> dict[Stage, Tensor]:
        """Return each decoder's log probability of every piece but the first, given those before it.

        `replies` has shape (B, 1 + T), starts with ``[CLS]``, and is padded on the right. The results have
        shape (B, T).
        """
        previous, memory = replies[:, :-1], self.encode(source)
        draft = self.drafter(previous, memory, source.real)
        states: dict[Stage, Tensor] = {"draft": draft, "revision": self.revise(draft, source, memory)}
        return {
            stage: self.outputs[stage].log_probs(hidden, previous, source, memory, replies[:, 1:])
            for stage, hidden in states.items()
        }

    def second_only(self, source: Source, replies: Tensor) -> Tensor:
        """Return the revision's part of `forward`, with gradients for the second decoder alone."""
        with torch.no_grad():
            previous, memory = replies[:, :-1], self.encode(source)
            draft = self.drafter(previous, memory, source.real)
        hidden = self.revise(draft, source, memory)
        return self.outputs["revision"].log_probs(hidden, previous, source, memory, replies[:, 1:])

    def write(
        self, source: Source, stage: Stage, start: int, end: int, max_pieces: int, top_p: float | None = None
    ) -> list[list[int]]:
        """Write B drafts or revisions, with the arguments of `decode`.

        The first decoder reads the revision as it grows, and so drafts anew from wherever the second departs
        from it. Each then sees what it saw in training.
        """
        memory = self.encode(source)
        step, drafted = self.drafter.stepper(memory, source.real), []

        def logits(pieces: Tensor) -> Tensor:
            hidden = step(previous := pieces[:, -1:])
            if stage == "revision":
                drafted.append(hidden)
                hidden = self.revise(torch.cat(drafted, 1), source, memory, last=1)
            return self.outputs[stage](hidden, previous, source, memory)[:, 0]

        first = source.pieces.new_full((len(memory),), start)
        return decode(logits, first, end, max_pieces, top_p, source.pieces)


def _attend(attention: Any, hidden: Tensor, memory: Tensor, allowed: Tensor) -> Tensor:
    """Apply a ``BertAttention`` from states (B, T, H) to a memory (B, n, H), under a mask (B, T, n)."""
    own = attention.self
    query, key, value = (
        x.unflatten(2, (own.num_attention_heads, -1)).transpose(1, 2)
        for x in (own.query(hidden), own.key(memory), own.value(memory))
    )
    dropout = own.dropout.p if own.training else 0.0
    read = functional.scaled_dot_product_attention(query, key, value, allowed[:, None], dropout)
    return attention.output(read.transpose(1, 2).flatten(2), hidden)
