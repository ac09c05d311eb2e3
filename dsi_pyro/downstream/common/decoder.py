"""A pretrained BERT, such as MiniLM, as a causal decoder that writes a corpus's own word pieces."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.core.errors import DSIError
from dsi_pyro.downstream.common.decoding import decode

UNSCORED = -100
"""The target of padding, and of a piece outside the vocabulary. Torch's cross-entropy skips it."""


class TiedOutput(nn.Module):
    """Predicts a piece by its input embedding, among the V pieces of a corpus.

    Parameters
    ----------
    embeddings : torch.nn.Embedding
        Those of all the tokenizer's pieces. They are shared, not copied.
    counts : mapping of int to int
        From `count_pieces`. The first predictions follow these frequencies.

    Attributes
    ----------
    pieces : Tensor, shape (V,)
        The tokenizer's id of each column of the logits.
    columns : Tensor, shape (all pieces,)
        The column of each id, or `UNSCORED`.
    """

    pieces: Tensor
    columns: Tensor

    def __init__(self, embeddings: nn.Embedding, counts: Mapping[int, int]) -> None:
        super().__init__()
        width, pieces = embeddings.embedding_dim, torch.tensor(list(counts))
        self.embeddings = embeddings
        self.transform = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        frequencies = torch.tensor(list(counts.values())).float().add(1).log()
        self.bias = nn.Parameter(frequencies.log_softmax(0))
        columns = torch.full((embeddings.num_embeddings,), UNSCORED)
        columns[pieces] = torch.arange(len(pieces))
        self.register_buffer("pieces", pieces, persistent=False)
        self.register_buffer("columns", columns, persistent=False)

    def logits(self, hidden: Tensor) -> Tensor:
        """Turn hidden states (..., H) into logits (..., V), which are float32 in mixed precision too."""
        return functional.linear(self.transform(hidden), self.embeddings(self.pieces)).float() + self.bias

    def log_probs(self, hidden: Tensor, targets: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Score the pieces `targets`, shape (B, n), given hidden states (B, n, H), where `real` is true.

        Returns
        -------
        log_probs : Tensor, shape (B, n)
            Zero where nothing is scored.
        scored : Tensor of bool, shape (B, n)
            False for padding, and for pieces outside the vocabulary.
        """
        columns = self.columns[targets].masked_fill(~real, UNSCORED)
        losses = functional.cross_entropy(
            self.logits(hidden).flatten(0, -2), columns.flatten(), reduction="none"
        )
        return -losses.view_as(targets), columns != UNSCORED

    def loss(self, hidden: Tensor, targets: Tensor, real: Tensor) -> Tensor:
        """Return the mean negative log-likelihood of the pieces that `log_probs` scores."""
        log_probs, scored = self.log_probs(hidden, targets, real)
        return -log_probs.sum() / scored.sum().clamp(min=1)

    def forward(self, hidden: Tensor) -> Tensor:
        """Return logits by the tokenizer's ids, for decoding. A piece outside the vocabulary has -inf."""
        logits = self.logits(hidden)[..., self.columns.clamp(min=0)]
        return logits.masked_fill(self.columns == UNSCORED, -torch.inf)


class CausalDecoder(nn.Module):
    """A copy of a pretrained BERT in which each position attends only to itself and earlier ones.

    Its word embeddings are frozen, and all else is trained.

    Parameters
    ----------
    bert : transformers.BertModel
        From `load_pretrained`. It is left as it is.
    counts : mapping of int to int
        As for `TiedOutput`.
    cross_attention : bool
        Whether each layer also attends to a memory. That attention starts from the layer's self-attention,
        with an output of zero.

    Attributes
    ----------
    bert : transformers.BertModel
    output : TiedOutput
    """

    def __init__(self, bert: Any, counts: Mapping[int, int], cross_attention: bool = False) -> None:
        super().__init__()
        require_bert(bert)
        config = deepcopy(bert.config)
        config.is_decoder, config.add_cross_attention = True, cross_attention
        self.bert: Any = type(bert)(config, add_pooling_layer=False)
        self.bert.load_state_dict(bert.state_dict(), strict=False)
        self.output = TiedOutput(self.bert.get_input_embeddings().requires_grad_(False), counts)
        if cross_attention:
            for layer in self.bert.encoder.layer:
                start_cross_attention(layer.crossattention, layer.attention)

    def forward(self, ids: Tensor, memory: Tensor | None = None, real: Tensor | None = None) -> Tensor:
        """Return the hidden states (B, n, H) of `ids`, which have shape (B, n) and are padded on the right.

        `memory` has shape (B, m, H), and `real`, shape (B, m), is false for its padding.
        """
        return self._hidden(ids, memory, real, None)

    def generate(
        self,
        start: Tensor,
        end: int,
        max_tokens: int,
        top_p: float | None = None,
        memory: Tensor | None = None,
        real: Tensor | None = None,
    ) -> list[list[int]]:
        """Write B texts from their first tokens, shape (B,). The arguments are as for `decode`."""
        step = self.stepper(memory, real)
        return decode(lambda ids: self.output(step(ids[:, -1:])[:, 0]), start, end, max_tokens, top_p)

    def stepper(self, memory: Tensor | None = None, real: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """Return a function from the next ids (B, 1) to their hidden states, which remembers earlier ids."""
        # BERT's own `generate` makes no cache for cross-attention, and fails.
        from transformers import DynamicCache, EncoderDecoderCache

        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        return lambda ids: self._hidden(ids, memory, real, cache)

    def _hidden(self, ids: Tensor, memory: Tensor | None, real: Tensor | None, cache: Any) -> Tensor:
        # By position, since the cache's argument was renamed within version 5 of `transformers`.
        inputs = ids, None, None, None, None, memory, real, cache
        return self.bert(*inputs, use_cache=cache is not None).last_hidden_state


@torch.no_grad()
def start_cross_attention(cross: Any, own: Any) -> None:
    """Start a ``BertAttention`` over a memory from a layer's own, so that at first it adds nothing."""
    cross.self.load_state_dict(own.self.state_dict())
    cross.output.dense.weight.zero_()
    cross.output.dense.bias.zero_()


def require_bert(network: Any) -> None:
    """Refuse a pretrained network of another architecture."""
    if (kind := network.config.model_type) != "bert":
        raise DSIError(f"this system needs an encoder of BERT's architecture, such as MiniLM, not {kind!r}")
