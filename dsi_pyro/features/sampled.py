"""The features of a large corpus: made for the sample that a fit learns from, and for the rest on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features, Part, Rows, Split
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.pipeline import make_parts
from dsi_pyro.features.shards import Shard


class SampledFeatures(Features[Featurizer]):
    """Stands for a whole corpus, like any `Features`, but has at first only those of a sample.

    Parameters
    ----------
    corpus : Corpus
    sample : Features
    places : Tensor, shape (n,)
        Those of the sample's dialogues in the corpus, sorted.
    split : Split
        Of those places.
    """

    _sample: Features[Featurizer]
    _places: Tensor

    def __init__(self, corpus: Corpus, sample: Features[Featurizer], places: Tensor, split: Split) -> None:
        vars(self).update(
            featurizer=sample.featurizer, corpus=corpus, split=split, _sample=sample, _places=places
        )

    @property
    def sample(self) -> Features[Featurizer]:
        """The features that were made for the fit."""
        return self._sample

    @cached_property
    def parts(self) -> list[Part]:  # type: ignore[override]
        """The shards of the whole corpus, which are made when they are first asked for."""
        return self._made(self.corpus).parts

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

    def _made(self, corpus: Corpus) -> Features[Featurizer]:
        parts = make_parts(self.featurizer, corpus, self.is_cached, True, None)
        return Features(self.featurizer, corpus, list(parts))

    def _gather(self, dialogues: Tensor, of: Callable[[Shard], Rows]) -> Rows:
        if torch.isin(dialogues, self._places).all():
            return self.sample._gather(torch.searchsorted(self._places, dialogues), of)
        if "parts" in vars(self):
            return super()._gather(dialogues, of)
        chosen = Corpus(map(self.corpus.__getitem__, dialogues.tolist()))
        return self._made(chosen)._gather(torch.arange(len(dialogues)), of)

    def __reduce__(self) -> tuple[Any, ...]:
        return SampledFeatures, (self.corpus, self.sample, self._places, self.split)

    def __repr__(self) -> str:
        size = f"{len(self.corpus):,} dialogues, {sum(self.corpus.lengths):,} turns"
        return f"Features({size}, with a sample of {len(self._places):,} dialogues)"
