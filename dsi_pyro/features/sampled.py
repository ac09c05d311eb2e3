"""The features of a large corpus: made for the sample that a fit learns from, and for the rest on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features, Part, Rows, Split
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.pipeline import make_parts
from dsi_pyro.features.shards import Shard


class DeferredParts(Sequence[Part]):
    """A corpus's shards, made like those of a sample when they are first read. Until then `made` is empty."""

    def __init__(self, corpus: Corpus, sample: Features[Featurizer]) -> None:
        self._corpus, self._sample, self.made = corpus, sample, list[Part]()

    def _parts(self) -> list[Part]:
        if not self.made:
            sample = self._sample
            self.made = list(make_parts(sample.featurizer, self._corpus, sample.is_cached, True, None))
        return self.made

    def __getitem__(self, place: Any) -> Any:
        return self._parts()[place]

    def __len__(self) -> int:
        return len(self._parts())


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SampledFeatures(Features[Featurizer]):
    """Stands for a whole corpus, like any `Features`, but has at first only those of a sample.

    Attributes
    ----------
    sampled : Features
    places : Tensor, shape (n,)
        Those of the sample's dialogues in the corpus, sorted. The ``split`` is of these.
    """

    parts: DeferredParts
    sampled: Features[Featurizer]
    places: Tensor

    @classmethod
    def of(
        cls, corpus: Corpus, sample: Features[Featurizer], places: Tensor, split: Split
    ) -> SampledFeatures:
        """Let the features of the dialogues at these places stand for the corpus."""
        parts = DeferredParts(corpus, sample)
        return cls(sample.featurizer, corpus, split, parts=parts, sampled=sample, places=places)

    @property
    def sample(self) -> Features[Featurizer]:
        """The features that were made for the fit."""
        return self.sampled

    @property
    def fingerprint(self) -> str:
        """A hash of the sample's text and the featurizer."""
        return self.sample.fingerprint

    @property
    def is_cached(self) -> bool:
        """Whether the sample's are on the disk, where the others then go too."""
        return self.sample.is_cached

    def shards(self) -> Iterator[tuple[Corpus, Shard]]:
        """Yield all the dialogues with their features, a few thousand turns at a time."""
        return Features(self.featurizer, self.corpus, self.parts).shards()

    def _gather(self, dialogues: Tensor, of: Callable[[Shard], Rows]) -> Rows:
        if torch.isin(dialogues, self.places).all():
            return self.sample._gather(torch.searchsorted(self.places, dialogues), of)
        if self.parts.made:
            return super()._gather(dialogues, of)
        chosen = Corpus(map(self.corpus.__getitem__, dialogues.tolist()))
        features = Features(self.featurizer, chosen, DeferredParts(chosen, self.sample))
        return features._gather(torch.arange(len(dialogues)), of)

    def __reduce__(self) -> tuple[Any, ...]:
        return SampledFeatures.of, (self.corpus, self.sample, self.places, self.split)

    def __repr__(self) -> str:
        size = f"{len(self.corpus):,} dialogues, {sum(self.corpus.lengths):,} turns"
        return f"Features({size}, with a sample of {len(self.places):,} dialogues)"
