"""A candidate's embedding: its span and its two neighbours, each reduced by PCA."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from torch import Tensor

from dsi_pyro.core.batch import EmbeddingParts
from dsi_pyro.features.passages import Passage
from dsi_pyro.text.encoder import Encoder, Span

PART_WEIGHTS = (1.0, 1.0, 0.5)
_DIGIT = re.compile(r"\d")


def pool_users(passages: Sequence[Passage], encoder: Encoder) -> NDArray[np.float32]:
    """Encode user turns, each distinct one once, and pool their candidates: shape (C, 3, H)."""
    spans = [[span for bounds in passage.bounds for span in bounds] for passage in passages]
    return pool(zip((p.text for p in passages), spans, strict=True), encoder).reshape(-1, 3, encoder.width)


def pool_replies(passages: Sequence[Passage], encoder: Encoder) -> NDArray[np.float32]:
    """Encode the replies' entities out of context, which is many times cheaper: shape (C, 1, H)."""
    texts = (text for passage in passages for text in entity_texts(passage))
    return pool(((text, [(0, len(text))]) for text in texts), encoder)[:, None]


def entity_texts(reply: Passage) -> list[str]:
    """Return a reply's entities as the encoder reads them. Which digits one has says nothing of its slot."""
    return [_DIGIT.sub("1", candidate.value) for candidate in reply.modelled]


def pool(requests: Iterable[tuple[str, list[Span]]], encoder: Encoder) -> NDArray[np.float32]:
    """Encode each distinct text with its spans once. Returns shape (spans in all, H)."""
    first: dict[tuple[str, tuple[Span, ...]], int] = {}
    rows: list[int] = []
    distinct = 0
    for text, spans in requests:
        if spans:
            start = first.setdefault((text, tuple(spans)), distinct)
            distinct = max(distinct, start + len(spans))
            rows += range(start, start + len(spans))
    return encoder.encode([text for text, _ in first], [spans for _, spans in first])[rows]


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
        for part, size in enumerate(EmbeddingParts.of(dimensions)):
            pca = PCA(min(size, *pooled[:, part].shape), svd_solver="covariance_eigh")
            with np.errstate(invalid="ignore"):  # a part may be constant, as where every turn is one word
                found = pca.fit(pooled[:, part].astype(np.float64)).components_
            axes.append(np.pad(found, ((0, size - len(found)), (0, 0))))
        return cls(
            torch.from_numpy(pooled.mean(0)), torch.tensor(np.concatenate(axes).T).float().contiguous()
        )

    def __call__(self, pooled: NDArray[np.float32]) -> Tensor:
        """Map shape (C, 3, H) to (C, E), or the spans alone, (C, 1, H), to the span's part of that.

        Each part is scaled to a fixed length.
        """
        parts = []
        for part, (mean, axes, length) in zip(range(pooled.shape[1]), self._parts, strict=False):
            x = (pooled[:, part] - mean) @ axes
            parts.append(x * (length / np.sqrt((x * x).sum(1, keepdims=True) + 1e-24)))
        return torch.from_numpy(np.concatenate(parts, 1))

    @cached_property
    def _parts(self) -> list[tuple[NDArray[np.float32], NDArray[np.float32], float]]:
        # NumPy's calls cost a fraction of torch's, which counts when there is one turn to project.
        axes = (
            x.contiguous().numpy()
            for x in self.axes.split(list(EmbeddingParts.of(self.axes.shape[1])), dim=1)
        )
        return list(zip(self.mean.numpy(), axes, PART_WEIGHTS, strict=True))
