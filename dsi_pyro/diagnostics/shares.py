"""The shares of a corpus's mentions that go to each domain, slot and cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.features.dataset import Features, Part
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import Batch
from dsi_pyro.models.abilities import HasClusters, TracksStates
from dsi_pyro.states.candidate_reader import CandidateReader
from dsi_pyro.states.registry import reader_for
from dsi_pyro.states.schema import Slot


@torch.no_grad()
def mention_counts(fit: Fit, features: Features) -> dict[str, Tensor]:
    """Return each dialogue's expected mentions by ``domain``, ``slot`` and ``cluster``, as far as they apply.

    Each has shape (N, groups), with the slots `in_model_order`. Dialogues with no turn may be left out.
    """
    found = []
    for dialogues, shard in features.shards():
        if shard.batch.turns and isinstance(fit.model, TracksStates):
            found.append(_of_spans(fit.model, shard.batch))
        elif shard.batch.candidates and isinstance(fit.model, HasClusters):
            found.append(_of_candidates(fit, Features(features.featurizer, dialogues, [Part.held(shard)])))
    return {axis: torch.cat([counts[axis] for counts in found]) for axis in (found[0] if found else ())}


def draw_shares(counts: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Draw each group's share of the mentions, by one Bayesian bootstrap of the dialogues."""
    if not counts:
        return {}
    weight = torch.empty(len(next(iter(counts.values())))).exponential_()
    totals = {axis: weight @ table for axis, table in counts.items()}
    return {axis: total / total.sum().clamp(min=1e-30) for axis, total in totals.items()}


def in_model_order(fit: Fit) -> list[Slot]:
    """Return the slots as the rows of DSI-State's sites have them. Other models' are in the table's order."""
    slots = fit.schema.slots
    return (
        sorted(slots, key=lambda slot: slot.clusters[0][1]) if isinstance(fit.model, TracksStates) else slots
    )


def _of_spans(model: Any, batch: Batch) -> dict[str, Tensor]:
    evidence, mentions = model.evidence(), model.posterior(batch).mentions
    slot_topic, cells = evidence.inventory.slot_topic, (batch.turn_dialogue[mentions.turn], mentions.slot)
    slots = torch.zeros(batch.dialogues, len(slot_topic)).index_put(
        cells, mentions.probability, accumulate=True
    )
    return {
        "slot": slots,
        "domain": torch.zeros(batch.dialogues, len(evidence.topics)).index_add(1, slot_topic, slots),
    }


def _of_candidates(fit: Fit, features: Features) -> dict[str, Tensor]:
    model: Any = fit.model
    batch, evidence = features.batch, model.slot_evidence(features.batch)
    rows = {"cluster": evidence.logits().softmax(-1)}
    if evidence.domain is not None:
        rows["domain"] = model.domain_posterior(batch)[batch.candidate_turn]
    if issubclass(reader_for(model), CandidateReader):
        rows["slot"] = torch.tensor(fit.slot_posterior(features).to_numpy()).float()
    dialogue = batch.turn_dialogue[batch.candidate_turn]
    return {
        axis: x.new_zeros(batch.dialogues, x.shape[1]).index_add(0, dialogue, x) for axis, x in rows.items()
    }
