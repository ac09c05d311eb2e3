"""A Transformer decoder whose layers have a head for each node of one level of the act graph.

Shapes: B responses of L tokens, a width W, and P pairs of a response and a head that is on for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.act_graph import Acts
from dsi_pyro.downstream.common.bags import BagEmbedding
from dsi_pyro.downstream.common.reply_training import Settings
from dsi_pyro.downstream.common.storage import Parts, StoredNetwork

HEAD_WIDTH = 16
MAX_TOKENS = 64
END, UNKNOWN = 0, 1
"""The two special tokens. `END` also stands before a response."""
CONTEXT_WIDTH, CONTEXT_DROPOUT = 32, 0.4


class ResponseNetwork(StoredNetwork):
    """The decoder, and the summary of the last exchange that is added to each of its inputs."""

    def __init__(self, graph: Acts, terms: Sequence[str], tokens: int, settings: Settings) -> None:
        super().__init__()
        self.exchange = BagEmbedding(terms, CONTEXT_WIDTH, CONTEXT_DROPOUT)
        self.context = nn.Linear(CONTEXT_WIDTH, settings.width)
        self.decoder = Decoder(graph.sizes, tokens, settings.width, settings.dropout)

    def parts(self) -> Parts:
        """Return the layers under their names in a run."""
        parts: Parts = {
            "term_embeddings": self.exchange.embeddings,
            "context": self.context,
            "token_embeddings": self.decoder.embeddings,
            "position_embeddings": self.decoder.positions,
            "output_norm": self.decoder.norm,
            "output_bias": self.decoder.bias,
        }
        for level, layer in zip(("domain", "act", "slot"), self.decoder.layers, strict=True):
            parts |= {f"{level}_{name}": part for name, part in cast(SwitchedLayer, layer).parts().items()}
        return parts


@dataclass
class KeyValueCache:
    """A layer's keys and values for the tokens that have been written, which spares computing them again."""

    common: Tensor | None = None  # (2, B, heads, L, HEAD_WIDTH)
    switched: Tensor | None = None  # (2, P, 1, L, HEAD_WIDTH)

    def keep(self, responses: Tensor, switches: Tensor) -> None:
        """Keep only the responses in a mask of shape (B,). `switches` (B, nodes) are this layer's."""
        assert self.common is not None and self.switched is not None
        self.common = self.common[:, responses]
        self.switched = self.switched[:, responses[switches.nonzero()[:, 0]]]


class SwitchedLayer(nn.Module):
    """Self-attention with a head for each node, beside heads that are always on, and a feed-forward block.

    A head that is off adds nothing and is never computed, so a level can have many nodes at little cost.
    """

    def __init__(self, nodes: int, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.common_in, self.common_out = nn.Linear(width, 3 * width // 2), nn.Linear(width // 2, width)
        # A row holds one head's matrix, and its bias last.
        self.heads_in = nn.Parameter(torch.randn(nodes, width + 1, 3 * HEAD_WIDTH) / (3 * width) ** 0.5)
        self.heads_out = nn.Parameter(torch.randn(nodes, HEAD_WIDTH + 1, width) / (3 * HEAD_WIDTH) ** 0.5)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, switches: Tensor, cache: KeyValueCache) -> Tensor:
        """Transform x (B, L, W) by the heads that are on in `switches` (B, nodes).

        Once the cache holds earlier tokens, L must be 1.
        """
        normed = self.norm(x)
        common, cache.common = _attend(self.common_in(normed), cache.common)
        response, head = switches.nonzero().unbind(1)
        projected = _affine(normed.index_select(0, response), self.heads_in.index_select(0, head))
        switched, cache.switched = _attend(projected, cache.switched)
        switched = _affine(switched, self.heads_out.index_select(0, head))
        x = x + self.dropout(self.common_out(common).index_add(0, response, switched))
        return x + self.dropout(self.feed_forward(x))

    def parts(self) -> Parts:
        """Return the layers under the ends of their names in a run."""
        norm, hidden, _, output = self.feed_forward
        return {
            "attention_norm": self.norm,
            "common_heads_input": self.common_in,
            "common_heads_output": self.common_out,
            "switched_heads_input": self.heads_in,
            "switched_heads_output": self.heads_out,
            "feed_forward_norm": norm,
            "feed_forward_hidden": hidden,
            "feed_forward_output": output,
        }


class Decoder(nn.Module):
    """A layer for the domains, one for the acts and one for the slots.

    Parameters
    ----------
    sizes : sequence of int
        The nodes at each level, N in all.
    tokens : int
        V, with `END` and `UNKNOWN`.
    width : int
    dropout : float
    """

    def __init__(self, sizes: Sequence[int], tokens: int, width: int, dropout: float) -> None:
        super().__init__()
        self.sizes = list(sizes)
        self.embeddings = nn.Parameter(torch.randn(tokens, width) / width**0.5)
        self.positions = nn.Parameter(0.1 * torch.randn(MAX_TOKENS, width))
        self.layers = nn.ModuleList(SwitchedLayer(nodes, width, dropout) for nodes in sizes)
        self.norm, self.bias = nn.LayerNorm(width), nn.Parameter(torch.zeros(tokens))

    def forward(self, tokens: Tensor, switches: Tensor, context: Tensor) -> Tensor:
        """Take tokens (B, L), switches (B, N) and context (B, W). Return next tokens' logits (B, L, V)."""
        return self._logits(tokens, 0, switches, context, [KeyValueCache() for _ in self.layers])

    @torch.no_grad()
    def write(self, switches: Tensor, context: Tensor) -> list[list[int]]:
        """Write B responses, always taking the likeliest token. None is empty, or has `UNKNOWN` in it."""
        rows = torch.arange(len(context), device=context.device)
        written = rows.new_full((len(rows), MAX_TOKENS), END)
        tokens, caches = written[:, 0].clone(), [KeyValueCache() for _ in self.layers]
        for place in range(MAX_TOKENS):
            logits = self._logits(tokens[:, None], place, switches, context, caches)[:, 0]
            logits[:, [UNKNOWN] if place else [UNKNOWN, END]] = -torch.inf
            written[rows, place] = tokens = logits.argmax(1)
            if not (going := tokens != END).any():
                break
            for cache, level in zip(caches, switches.split(self.sizes, 1), strict=True):
                cache.keep(going, level)
            rows, tokens, switches, context = rows[going], tokens[going], switches[going], context[going]
        return [[token for token in response if token != END] for response in written.tolist()]

    def _logits(
        self, tokens: Tensor, place: int, switches: Tensor, context: Tensor, caches: list[KeyValueCache]
    ) -> Tensor:
        x = functional.embedding(tokens, self.embeddings) * self.embeddings.shape[1] ** 0.5
        x = x + self.positions[place : place + tokens.shape[1]] + context[:, None]
        for layer, level, cache in zip(self.layers, switches.split(self.sizes, 1), caches, strict=True):
            x = layer(x, level, cache)
        return functional.linear(self.norm(x), self.embeddings, self.bias)


def _affine(x: Tensor, maps: Tensor) -> Tensor:
    """Send each x (P, L, I) through its own matrix and bias (P, I + 1, O)."""
    return torch.bmm(functional.pad(x, (0, 1), value=1.0), maps)


def _attend(projected: Tensor, earlier: Tensor | None) -> tuple[Tensor, Tensor]:
    """Take queries, keys and values side by side (n, L, 3 D). Return the result (n, L, D), and the cache."""
    heads = projected.shape[-1] // (3 * HEAD_WIDTH)
    parts = projected.unflatten(-1, (3, heads, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    queries, cache = parts[0], parts[1:] if earlier is None else torch.cat([earlier, parts[1:]], 3)
    keys, values = cache
    result = functional.scaled_dot_product_attention(queries, keys, values, is_causal=earlier is None)
    return result.transpose(1, 2).flatten(2), cache
