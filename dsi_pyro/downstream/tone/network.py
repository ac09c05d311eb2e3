"""Modulated layer normalisation, laid over a frozen network.

    y = (gain + gamma(c)) * (x - mean) / deviation + (bias + beta(c))

The gain and the bias are the frozen network's, and c embeds the label. Shapes: B replies of L tokens, whose
hidden states have the width W.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.storage import Parts, StoredNetwork
from dsi_pyro.downstream.tone.settings import ToneSettings


class Sites(NamedTuple):
    """The places in a frozen network where a label can enter.

    Attributes
    ----------
    norms : sequence of torch.nn.LayerNorm
        All that it has, with the one before its output last.
    embedding : torch.nn.Embedding, optional
    separator : int
        The token before the reply. The prefix baseline adds a label's vector to its embedding.
    """

    norms: Sequence[nn.LayerNorm]
    embedding: nn.Embedding | None = None
    separator: int = 0


class Modulation(StoredNetwork):
    """The labels' embeddings, and the networks gamma and beta of each normalisation. These start at zero."""

    def __init__(self, labels: int, sites: Sites, settings: ToneSettings) -> None:
        super().__init__()
        self.label_enters, self.dropout = settings.label_enters, nn.Dropout(settings.dropout)
        self.labels = nn.Embedding(labels, settings.width)
        self.constant = nn.Parameter(torch.randn(1, settings.width))
        widths = [norm.normalized_shape[0] for norm in sites.norms]
        self.gammas, self.betas = (
            nn.ModuleList(_from_zero(settings.width, width) for width in widths) for _ in range(2)
        )
        self.prefix = _from_zero(settings.width, widths[0]) if settings.label_enters == "prefix" else None

    def parts(self) -> Parts:
        """Return the layers under their names in a run."""
        parts: Parts = {"label_embeddings": self.labels, "constant": self.constant}
        return (
            parts
            | {"gammas": self.gammas, "betas": self.betas}
            | ({"prefix": self.prefix} if self.prefix else {})
        )

    @contextmanager
    def applied(self, sites: Sites, labels: Tensor) -> Iterator[None]:
        """Modulate the frozen network within a block, by labels of shape (B,), or (1,) for all replies."""
        embedded = self.dropout(self.labels(labels.to(self.constant.device)))
        count = len(sites.norms)
        first_entered = {"every norm": 0, "last norm": count - 1}.get(self.label_enters, count)
        with ExitStack() as hooks:
            for i, (norm, gamma, beta) in enumerate(zip(sites.norms, self.gammas, self.betas, strict=True)):
                c = (embedded if i >= first_entered else self.constant)[:, None]
                hooks.enter_context(norm.register_forward_hook(partial(_modulated, gamma(c), beta(c))))
            if self.prefix and sites.embedding:
                hook = partial(_prefixed, self.prefix(embedded[:, None]), sites.separator)
                hooks.enter_context(sites.embedding.register_forward_hook(hook))
            yield


def _from_zero(hidden: int, width: int) -> nn.Module:
    """Return two layers with Swish between them, whose output starts at zero."""
    last = nn.Linear(hidden, width)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(hidden, hidden), nn.SiLU(), last)


def _modulated(gamma: Tensor, beta: Tensor, norm: nn.LayerNorm, x: tuple[Tensor], output: Tensor) -> Tensor:
    """Add gamma and beta (B, 1, W) to the gain and the bias that gave `output` (B, L, W)."""
    return output + gamma * functional.layer_norm(x[0], norm.normalized_shape, eps=norm.eps) + beta


def _prefixed(vectors: Tensor, separator: int, _: nn.Module, tokens: tuple[Tensor], output: Tensor) -> Tensor:
    return output + (tokens[0] == separator)[..., None] * vectors
