"""Each candidate's induced slot, from the model's posterior over clusters."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.features.candidates import Candidate
from dsi_pyro.models import SlotEvidence
from dsi_pyro.states.schema import ROLE_ORDER, Schema, Slot

_ANY_ROLE, _NO_SLOT = -1, -2


class Assigned(NamedTuple):
    """A candidate with its slot, and that slot's posterior probability."""

    candidate: Candidate
    slot: Slot
    probability: float


def slot_posterior(
    evidence: SlotEvidence, candidates: list[Candidate], schema: Schema, temperature: float
) -> Tensor:
    """Return the users' candidates' probabilities for the schema's S slots, shape (C, S).

    A slot's probability is the sum of its clusters'. Clusters that are in no slot are ruled out. So are the
    slots whose role differs from the verdict on the value, where there is one.
    """
    logits, domain = evidence.logits() / temperature, _domains(evidence)
    slot = _slot_table(schema, "clusters", logits.shape[1])[domain]
    slot_role = torch.tensor([ROLE_ORDER[slot.role] for slot in schema.slots] + [_NO_SLOT])[slot]
    verdicts = (schema.verdicts[d].get(c.value) for d, c in zip(domain.tolist(), candidates, strict=True))
    role = torch.tensor(
        [ROLE_ORDER[verdict] if verdict else _ANY_ROLE for verdict in verdicts], dtype=torch.long
    )
    fitting = slot_role == role[:, None]
    allowed = torch.where(fitting.any(-1, keepdim=True), fitting, slot_role != _NO_SLOT)
    return _summed(logits.masked_fill(~allowed, -torch.inf).softmax(-1).nan_to_num(), slot, schema)


def offer_posterior(evidence: SlotEvidence, schema: Schema) -> Tensor:
    """Return the probabilities that the system's entities are offers for each slot, shape (C, S)."""
    logits = evidence.logits()
    slot = _slot_table(schema, "reply_clusters", logits.shape[1])[_domains(evidence)]
    return _summed(logits.softmax(-1), slot, schema)


def assign(
    posterior: Tensor, candidates: list[list[Candidate]], schema: Schema, draw: bool = False
) -> Iterator[list[Assigned]]:
    """Yield each turn's candidates with their most probable slots, or with slots drawn from the posterior."""
    noise = torch.empty_like(posterior).exponential_() if draw else 1
    slot = (posterior / noise).argmax(-1, keepdim=True)
    rows = zip(slot[:, 0].tolist(), posterior.gather(1, slot)[:, 0].tolist(), strict=True)
    for found in candidates:
        yield [Assigned(c, schema.slots[s], round(p, 3)) for c, (s, p) in zip(found, rows, strict=False)]


def _domains(evidence: SlotEvidence) -> Tensor:
    rows = len(next(iter(evidence.terms.values())))
    return torch.zeros(rows, dtype=torch.long) if evidence.domain is None else evidence.domain


def _slot_table(schema: Schema, side: str, clusters: int) -> Tensor:
    """Return the index of each cluster's slot, shape (D, K), or S where it has none."""
    table = torch.full((len(schema.domains), clusters), len(schema.slots))
    cells = [(d, k, index) for index, slot in enumerate(schema.slots) for d, k in getattr(slot, side)]
    domain, k, index = torch.tensor(cells, dtype=torch.long).view(-1, 3).T
    return table.index_put((domain, k), index)


def _summed(probs: Tensor, slot: Tensor, schema: Schema) -> Tensor:
    return probs.new_zeros(len(probs), len(schema.slots) + 1).scatter_add(1, slot, probs)[:, :-1]
