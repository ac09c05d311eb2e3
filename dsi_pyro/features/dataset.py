"""`Features`: a featurised corpus, with its shards and its split into training and held-out dialogues."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.batch import Batch, Sizes, StoredBatch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import digest, entry_path
from dsi_pyro.features.candidates import Candidate
from dsi_pyro.features.shards import Shard

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 300
SHARD_TURNS = 3_000
"""Features are made and cached this many turns at a time, so a killed process loses one shard."""
HELD_TURNS = 60_000
"""A fit holds this many training turns in memory. If there are more, it fetches its mini-batches."""

Rows = TypeVar("Rows", Batch, Shard)


class HasSizes(Protocol):
    """The part of a `Featurizer` that its features use."""

    @property
    def sizes(self) -> Sizes:
        """The sizes to build a model for."""


FeaturizerT = TypeVar("FeaturizerT", bound=HasSizes)


@dataclass(frozen=True)
class Split:
    """The dialogues to learn from, to stop on, and to compare fits on: three tensors of indices."""

    training: Tensor
    stopping: Tensor
    reserved: Tensor

    @classmethod
    def of(cls, dialogues: Sequence[int], added: Sequence[int] = ()) -> Split:
        """Draw the one split of the dialogues at these places. No seed changes it, so all fits share it.

        The `added` dialogues all serve training.
        """
        places = torch.tensor(dialogues)
        order = places[torch.randperm(len(places), generator=torch.Generator().manual_seed(0))]
        n = min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(places))))
        training = torch.cat([order[2 * n :], order.new_tensor(added)])
        return cls(*(part.sort().values for part in (training, order[:n], order[n : 2 * n])))


def shard_cuts(corpus: Corpus) -> list[slice]:
    """Cut a corpus into one or more slices of dialogues, with about `SHARD_TURNS` user turns each."""
    shard = np.cumsum(corpus.lengths) // SHARD_TURNS
    edges = [0, *(np.flatnonzero(np.diff(shard)) + 1).tolist(), len(corpus)]
    return [slice(start, end) for start, end in pairwise(edges)]


class Part(NamedTuple):
    """A shard's place in its corpus, a hash of its text and featurizer, and the function that returns it."""

    dialogues: slice
    key: str
    load: Callable[[], Shard]

    @classmethod
    def held(cls, shard: Shard, first: int = 0, key: str = "") -> Part:
        """Keep a shard in memory."""
        return cls(slice(first, first + shard.batch.dialogues), key, partial(Shard, *shard))


@dataclass(frozen=True, repr=False, eq=False)
class Features(Generic[FeaturizerT]):
    """A corpus as the models see it. Those of a large corpus stay in the cache, and are read as needed.

    Attributes
    ----------
    featurizer : Featurizer
    corpus : Corpus
    parts : sequence of Part
    split : Split, optional
        Set where the featurizer was learned from this corpus.
    """

    featurizer: FeaturizerT
    corpus: Corpus
    parts: Sequence[Part]
    split: Split | None = None

    @property
    def sizes(self) -> Sizes:
        """The sizes to build a model for."""
        return self.featurizer.sizes

    @property
    def sample(self) -> Features[FeaturizerT]:
        """Those that a fit reads: all, unless DSI-State's corpus has more than ``sample_turns`` turns."""
        return self

    @property
    def fingerprint(self) -> str:
        """A hash of the text and the featurizer, for features that `featurize` or `transform` made."""
        return digest([part.key for part in self.parts])

    @property
    def is_cached(self) -> bool:
        """Whether they are on the disk. If not, no other features of their text should be put there."""
        return all(entry_path(part.key).is_file() for part in self.parts)

    @cached_property
    def whole(self) -> Shard:
        """All the dialogues, in memory: about 2.5 kB a turn. For a large corpus, use `select` or `shards`."""
        shards = [part.load() for part in self.parts]
        return shards[0] if len(shards) == 1 else Shard.concatenate(shards)

    @property
    def batch(self) -> Batch:
        """The tensors of `whole`."""
        return self.whole.batch

    @cached_property
    @without_collection()
    def candidates(self) -> list[list[Candidate]]:
        """The candidates of each user turn, in the order of the batch's rows."""
        return self.whole.user.by_turn()

    @cached_property
    @without_collection()
    def reply_candidates(self) -> list[list[Candidate]]:
        """The candidates of the reply to each user turn. The entities are the rows of ``batch.reply``."""
        return self.whole.reply.by_turn()

    @property
    def training(self) -> Batch:
        """The dialogues that the vocabulary, the phrases and the PCA were learned from, in memory."""
        return self._batch_of(self._split().training)

    @property
    def stopping(self) -> Batch:
        """The held-out dialogues for early stopping."""
        return self._batch_of(self._split().stopping)

    @property
    def reserved(self) -> Batch:
        """Other held-out dialogues, which no fit sees: for comparing fits."""
        return self._batch_of(self._split().reserved)

    def stored_training(self) -> StoredBatch:
        """Return the training dialogues, with no more than about `HELD_TURNS` of their turns in memory."""
        training = self._split().training
        held = torch.tensor(self.corpus.choose(HELD_TURNS, training.tolist()))
        sample = self._batch_of(held)
        if len(held) == len(training):
            return StoredBatch.of(sample)
        return StoredBatch(
            len(training), lambda chosen: self._batch_of(training[chosen]), sample, self.fingerprint
        )

    def select(self, dialogues: Sequence[int]) -> Features[FeaturizerT]:
        """Return the features of some dialogues, as a corpus of their own."""
        places = range(len(self.corpus))
        chosen = [places[i] for i in dialogues]
        shard = self._gather(torch.tensor(chosen, dtype=torch.long), lambda shard: shard)
        return Features(self.featurizer, Corpus(self.corpus[i] for i in chosen), [Part.held(shard)])

    def at_most(self, turns: int) -> Features[FeaturizerT]:
        """Return these features, or those of a fixed random choice of dialogues with about so many turns."""
        chosen = self.corpus.choose(turns)
        return self.select(chosen) if len(chosen) < len(self.corpus) else self

    def shards(self) -> Iterator[tuple[Corpus, Shard]]:
        """Yield the dialogues with their features, a few thousand turns at a time."""
        for cut in shard_cuts(self.corpus):
            yield self.corpus[cut], self._gather(torch.arange(cut.start, cut.stop), lambda shard: shard)

    def _split(self) -> Split:
        if self.split is None:
            raise DSIError("these features were made for prediction: call featurize(corpus) to fit on them")
        return self.split

    def _batch_of(self, dialogues: Tensor) -> Batch:
        return self._gather(dialogues, lambda shard: shard.batch)

    def _gather(self, dialogues: Tensor, of: Callable[[Shard], Rows]) -> Rows:
        """Take dialogues, shape (n,), from the shards that have them, opening one shard at a time."""
        ordered, places = dialogues.sort(stable=True)
        edges = torch.tensor([part.dialogues.stop for part in self.parts[:-1]], dtype=torch.long)
        by_part = ordered.tensor_split(torch.searchsorted(ordered, edges))
        wanted = [(part, own) for part, own in zip(self.parts, by_part, strict=True) if len(own)]
        found = [
            of(part.load()).select(own - part.dialogues.start)
            for part, own in wanted or [(self.parts[0], dialogues)]
        ]
        joined = found[0].concatenate(found)
        return joined if ordered.equal(dialogues) else joined.select(places.argsort())

    def __reduce__(self) -> tuple[Any, ...]:  # pickle the shards, since the reader may lack this cache
        parts = [Part.held(part.load(), part.dialogues.start, part.key) for part in self.parts]
        return Features, (self.featurizer, self.corpus, parts, self.split)

    def __repr__(self) -> str:
        candidates = sum(part.load().batch.candidates for part in self.parts)
        size = f"{len(self.corpus):,} dialogues, {sum(self.corpus.lengths):,} turns"
        return f"Features({size}, {candidates:,} candidates)" if candidates else f"Features({size})"
