"""A candidate's embedding: its span and its two neighbours, each reduced by PCA."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.features.encoder import Encoder, Tokens
from dsi_pyro.features.passages import Passage

PART_WEIGHTS = (1.0, 1.0, 0.5)


def part_sizes(dimensions: int) -> tuple[int, int, int]:
    """Return the widths of the span, the token before it and the token after it."""
    return dimensions // 2, dimensions // 4, dimensions // 4


def pool_users(passages: Sequence[Passage], encoder: Encoder) -> NDArray[np.float32]:
    """Encode user turns, each distinct one once, and pool their candidates: shape (C, 3, H)."""
    passages = [passage for passage in passages if passage.modelled]
    encoded = _encode_once((passage.text for passage in passages), encoder)
    pooled = [_pool(p.bounds, encoded[p.text]) for p in passages]
    return np.concatenate([np.zeros((0, 3, encoder.width), dtype=np.float32), *pooled])


def pool_replies(passages: Sequence[Passage], encoder: Encoder) -> NDArray[np.float32]:
    """Encode the replies' entities out of context, which is many times cheaper: shape (C, 1, H)."""
    # Which digits a number has says nothing about its slot.
    spans = [re.sub(r"\d", "1", candidate.value) for passage in passages for candidate in passage.modelled]
    pooled = {
        span: _pool([[(0, len(span))]], tokens) for span, tokens in _encode_once(spans, encoder).items()
    }
    return np.concatenate(
        [np.zeros((0, 1, encoder.width), dtype=np.float32), *map(pooled.__getitem__, spans)]
    )


def _encode_once(texts: Iterable[str], encoder: Encoder) -> dict[str, Tokens]:
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, encoder.encode(distinct), strict=True))


def _pool(bounds: list[list[tuple[int, int]]], tokens: Tokens) -> NDArray[np.float32]:
    """Average the encoder's vectors over P spans for each of C candidates, giving shape (C, P, H).

    An empty span gives zeros.
    """
    spans = np.array(bounds)  # (C, P, 2)
    first = tokens.offsets[:, 1].searchsorted(spans[..., 0], side="right")
    last = np.maximum(first, tokens.offsets[:, 0].searchsorted(spans[..., 1]))
    totals = np.zeros((len(tokens.vectors) + 1, tokens.vectors.shape[1]), dtype=np.float32)
    tokens.vectors.cumsum(0, out=totals[1:])
    return (totals[last] - totals[first]) / np.maximum(last - first, 1, dtype=np.float32)[..., None]


@dataclass(frozen=True)
class Projection:
    """Three PCAs side by side.

    Attributes
    ----------
    mean : Tensor, shape (3, H)
    axes : Tensor, shape (H, E)
    """

    mean: Tensor
    axes: Tensor

    @classmethod
    def learn(cls, pooled: NDArray[np.float32], dimensions: int) -> Projection:
        """Fit to vectors of shape (C, 3, H). Axes beyond what the sample spans are zero."""
        axes = []
        for part, size in enumerate(part_sizes(dimensions)):
            pca = PCA(min(size, *pooled[:, part].shape), svd_solver="covariance_eigh")
            with np.errstate(invalid="ignore"):  # a part may be constant, as where every turn is one word
                found = pca.fit(pooled[:, part].astype(np.float64)).components_
            axes.append(np.pad(found, ((0, size - len(found)), (0, 0))))
        return cls(
            torch.from_numpy(pooled.mean(0)), torch.tensor(np.concatenate(axes).T).float().contiguous()
        )

    def __call__(self, pooled: NDArray[np.float32]) -> Tensor:
        """Map shape (C, 3, H) to (C, E), or the spans alone, (C, 1, H), to (C, E / 2).

        Each part is scaled to a fixed length.
        """
        centred = (torch.from_numpy(pooled) - self.mean[: pooled.shape[1]]).unbind(1)
        axes = self.axes.split(list(part_sizes(self.axes.shape[1])), dim=1)
        return torch.cat(
            [w * normalize(x @ a) for w, x, a in zip(PART_WEIGHTS, centred, axes, strict=False)], 1
        )
