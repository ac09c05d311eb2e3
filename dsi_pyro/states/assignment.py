"""Each candidate's induced slot, from the model's posterior over clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dsi_pyro.features.candidates import Candidate
from dsi_pyro.models.candidates import SlotScores
from dsi_pyro.states.schema import ROLE_ORDER, Schema, Slot
from dsi_pyro.states.settings import ReadOut

Probabilities = NDArray[np.float64]

_ANY_ROLE, _NO_SLOT = -1, -2


class Assigned(NamedTuple):
    """A candidate with its slot, and that slot's posterior probability."""

    candidate: Candidate
    slot: Slot
    probability: float


class Assigner:
    """Adds a model's clusters up into a schema's S slots."""

    def __init__(self, schema: Schema, readout: ReadOut) -> None:
        self.schema, self.readout = schema, readout
        self._roles = np.array([ROLE_ORDER[slot.role] for slot in schema.slots] + [_NO_SLOT], dtype=np.int8)
        self._tables: dict[str, NDArray[np.intp]] = {}

    def posterior(self, scores: SlotScores, values: Sequence[str]) -> Probabilities:
        """Return the probabilities of the users' candidates, which have these values, shape (C, S).

        A slot's probability is the sum of its clusters', given the candidate's domain in `scores`.
        """
        return self._summed(*self.clusters(scores, values))

    def clusters(
        self, scores: SlotScores, values: Sequence[str]
    ) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
        """Return the clusters' logits at the temperature, and the indices of their slots. Both are (C, K).

        Clusters that are in no slot are ruled out. So are the slots whose role differs from the verdict on
        the value, where there is one.
        """
        slot = self._slots("clusters", scores)
        verdicts = (
            self.schema.verdicts[d].get(v) for d, v in zip(scores.domain.tolist(), values, strict=True)
        )
        role = np.array(
            [ROLE_ORDER[verdict] if verdict else _ANY_ROLE for verdict in verdicts], dtype=np.int8
        )
        slot_role = self._roles[slot]
        fitting = slot_role == role[:, None]
        allowed = np.where(fitting.any(1, keepdims=True), fitting, slot_role != _NO_SLOT)
        return np.where(allowed, scores.logits / self.readout.temperature, -np.inf), slot

    def user(
        self, scores: SlotScores, turns: list[list[Candidate]], draw: bool = False
    ) -> list[list[Assigned]]:
        """Give each turn's candidates their most probable slots, or slots drawn from the posterior."""
        posterior = self.posterior(scores, [candidate.value for found in turns for candidate in found])
        return self._assign(self.readout.ceiling * posterior, turns, draw)

    def offers(
        self, scores: SlotScores | None, replies: list[list[Candidate]], draw: bool = False
    ) -> list[list[Assigned]]:
        """Give each reply's entities the slots for which they are likeliest to be offers."""
        if scores is None or not self.readout.offers or not len(scores.logits):
            return [[] for _ in replies]
        posterior = self._summed(scores.logits, self._slots("reply_clusters", scores))
        return self._assign(posterior, [[c for c in found if c.is_entity] for found in replies], draw)

    def _assign(
        self, posterior: Probabilities, turns: list[list[Candidate]], draw: bool
    ) -> list[list[Assigned]]:
        slot = (
            posterior / torch.empty(posterior.shape).exponential_().numpy() if draw else posterior
        ).argmax(1)
        rows = zip(slot.tolist(), posterior[np.arange(len(slot)), slot].tolist(), strict=True)
        return [
            [Assigned(c, self.schema.slots[s], round(p, 3)) for c, (s, p) in zip(found, rows, strict=False)]
            for found in turns
        ]

    def _slots(self, side: str, scores: SlotScores) -> NDArray[np.intp]:
        """Return the index of each cluster's slot in each candidate's domain, shape (C, K), or S for none."""
        if side not in self._tables:
            table = np.full((len(self.schema.domains), scores.logits.shape[1]), len(self.schema.slots))
            for index, slot in enumerate(self.schema.slots):
                for cluster in getattr(slot, side):
                    table[cluster] = index
            self._tables[side] = table
        return self._tables[side][scores.domain]

    def _summed(self, logits: NDArray[np.floating], slot: NDArray[np.intp]) -> Probabilities:
        """Take the softmax, and add it up by slot. A row with every cluster ruled out gives zeros."""
        weights = np.exp(logits - logits.max(1, keepdims=True, initial=np.finfo(logits.dtype).min))
        rows, width = len(slot), len(self._roles)
        cells = slot + width * np.arange(rows)[:, None]
        totals = np.bincount(cells.ravel(), weights.ravel(), rows * width).reshape(rows, width)
        return totals[:, :-1] / np.maximum(totals.sum(1, keepdims=True), 1)
