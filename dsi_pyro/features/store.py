"""Features: the models' tensors, beside the spans and values that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.errors import DSIError
from dsi_pyro.features.candidates import Candidate
from dsi_pyro.models.batch import Batch, Sizes, members

if TYPE_CHECKING:
    from dsi_pyro.features.featurizer import Featurizer

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 300


@dataclass(frozen=True)
class Split:
    """The dialogues to learn from, to stop on, and to compare fits on: three tensors of indices."""

    training: Tensor
    stopping: Tensor
    reserved: Tensor

    @classmethod
    def of(cls, dialogues: int) -> Split:
        """Draw the one split of a corpus of this size. No seed changes it, so all fits share it."""
        order = torch.randperm(dialogues, generator=torch.Generator().manual_seed(0))
        n = min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * dialogues)))
        return cls(*(part.sort().values for part in (order[2 * n :], order[:n], order[n : 2 * n])))


@dataclass(frozen=True, repr=False)
class Features:
    """A corpus as the models see it.

    Attributes
    ----------
    featurizer : Featurizer
    corpus : Corpus
    batch : Batch
        All the dialogues.
    candidates : list of list of Candidate
        For each user turn, in the order of the batch's rows.
    reply_candidates : list of list of Candidate
        For the system's reply to each user turn. Those that are entities are the rows of ``batch.reply``.
    split : Split, optional
        Set where the featurizer was learned from this corpus.
    """

    featurizer: Featurizer
    corpus: Corpus
    batch: Batch
    candidates: list[list[Candidate]]
    reply_candidates: list[list[Candidate]]
    split: Split | None = None

    @property
    def sizes(self) -> Sizes:
        """The sizes to build a model for."""
        return self.featurizer.sizes

    @property
    def training(self) -> Batch:
        """The dialogues that the vocabulary, the phrases and the PCA were learned from."""
        return self._part("training")

    @property
    def stopping(self) -> Batch:
        """The held-out dialogues for early stopping."""
        return self._part("stopping")

    @property
    def reserved(self) -> Batch:
        """Other held-out dialogues, which no fit sees: for comparing fits."""
        return self._part("reserved")

    def select(self, dialogues: Sequence[int]) -> Features:
        """Return the features of some dialogues, as a corpus of their own."""
        chosen = torch.tensor(list(dialogues), dtype=torch.long)
        turns = members(self.batch.turn_dialogue, chosen)[0].tolist()
        return Features(
            self.featurizer,
            Corpus(self.corpus[i] for i in dialogues),
            self.batch.select(chosen).as_corpus(),
            [self.candidates[t] for t in turns],
            [self.reply_candidates[t] for t in turns],
        )

    def _part(self, name: str) -> Batch:
        if self.split is None:
            raise DSIError("these features were made for prediction: call featurize(corpus) to fit on them")
        return self.batch.select(getattr(self.split, name)).as_corpus()

    def __repr__(self) -> str:
        batch = self.batch
        return (
            f"Features({batch.dialogues:,} dialogues, {batch.turns:,} turns, {batch.candidates:,} candidates)"
        )
