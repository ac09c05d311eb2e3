"""A candidate's embedding: its span and its two neighbours, each reduced by PCA."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.features.encoder import Tokens
from dsi_pyro.features.passages import Passage

PART_WEIGHTS = (1.0, 1.0, 0.5)


def part_sizes(dimensions: int) -> tuple[int, int, int]:
    """Return the widths of the span, the token before it and the token after it."""
    return dimensions // 2, dimensions // 4, dimensions // 4


def pool(passage: Passage, tokens: Tokens) -> NDArray[np.float32]:
    """Average the encoder's vectors over each span and its neighbours, giving shape (C, 3, H).

    A neighbour that is missing, at the edge of the turn, is zero.
    """
    spans = [
        [(part.start, part.end) if part else (0, 0) for part in (candidate, *neighbours)]
        for candidate, neighbours in zip(passage.candidates, passage.neighbours, strict=True)
    ]
    bounds = np.array(spans, dtype=np.int64).reshape(-1, 3, 2, 1)
    inside = (tokens.offsets[:, 0] < bounds[:, :, 1]) & (tokens.offsets[:, 1] > bounds[:, :, 0])  # (C, 3, n)
    return (inside / np.maximum(inside.sum(-1, keepdims=True), 1)).astype(np.float32) @ tokens.vectors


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
        """Map shape (C, 3, H) to (C, E). Each part is scaled to a fixed length."""
        centred = (torch.from_numpy(pooled) - self.mean).unbind(1)
        axes = self.axes.split(list(part_sizes(self.axes.shape[1])), dim=1)
        return torch.cat(
            [w * normalize(x @ a) for w, x, a in zip(PART_WEIGHTS, centred, axes, strict=True)], 1
        )
