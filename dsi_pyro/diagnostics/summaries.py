"""The statistics of a predictive check: one function of real and of simulated dialogues alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dsi_pyro.core.lattice import Turns
from dsi_pyro.models import Batch, SlotEvidence, SlotModel
from dsi_pyro.models.abilities import HasClusters, TracksStates, require
from dsi_pyro.models.state.simulation import Script
from dsi_pyro.models.state.slots import NEW_STRING, Role

COMMONEST = 10
CHANGES = "share of turns that change domain"


class Summary(NamedTuple):
    """What a check keeps of one set of dialogues.

    Attributes
    ----------
    statistics : dict of str to float
    mentions : DataFrame
        ``dialogue``, ``turn``, ``value``, and the likeliest ``domain`` and ``cluster``, for each candidate.
        Under DSI-State a row is a mention, and its cluster a slot. A value that is no recurring string is
        numbered after those.
    """

    statistics: dict[str, float]
    mentions: pd.DataFrame


def likeliest(evidence: SlotEvidence) -> tuple[Tensor, Tensor]:
    """Return each candidate's domain and most probable cluster, each of shape (C,)."""
    cluster = evidence.logits().argmax(-1)
    return torch.zeros_like(cluster) if evidence.domain is None else evidence.domain, cluster


def summarize(model: SlotModel, batch: Batch) -> Summary:
    """Measure some dialogues. The model only says which mentions they have, and of which slots."""
    statistics, mentions = (_of_states if isinstance(model, TracksStates) else _of_candidates)(model, batch)
    return Summary({name: float(x) for name, x in statistics.items()}, mentions)


def _of_candidates(model: Any, batch: Batch) -> Summary:
    value, embedding = batch.observations()
    evidence = require(model, HasClusters, "has no clusters of candidates to measure").slot_evidence(batch)
    mentions = _frame(batch, batch.candidate_turn, value, *likeliest(evidence))
    first_said = mentions.groupby(["dialogue", "value"]).turn.transform("min")
    statistics = {
        **_variety(mentions.value),
        "share of values said in an earlier turn": (mentions.turn > first_said).mean(),
        "distinct values in a candidate's slot": mentions.groupby("cluster")
        .value.transform("nunique")
        .mean(),
        **_pairs(mentions),
        "embedding spread within a value": _spread(embedding, value),
    }
    if evidence.domain is not None:
        statistics |= _changes(mentions.drop_duplicates("turn"))
    return Summary(statistics, mentions)


def _of_states(model: Any, batch: Batch) -> Summary:
    """Measure the mentions of the slots that give values: a simulation's true ones, or else the mode's."""
    inventory = model.evidence().inventory
    if script := Script.of(batch):
        topic, turn, slot = script.topic, script.mentions.turn, script.mentions.slot
        string, key = script.mentions.string, script.mentions.key
    else:
        posterior = model.posterior(batch)
        chosen = posterior.mentions.take(posterior.mentions.chosen)
        spans = Turns.of(batch).user.spans.take(chosen.span)
        turn, slot, string, key = chosen.turn, chosen.slot, spans.string, spans.key
        # The filter's topic wavers until a dialogue says what it is about, which is no change of topic.
        topic = model.topics.smoothed(batch).argmax(-1)
    mentions = _frame(batch, turn, string.long(), inventory.slot_topic[slot], slot).assign(key=key.numpy())
    mentions = mentions[(inventory.slot_role == Role.VALUE)[slot].numpy()]
    new = mentions.value == NEW_STRING
    own_value = model.sizes.values + mentions.groupby(["dialogue", "key"]).ngroup()
    mentions = mentions.assign(value=mentions.value.mask(new, own_value))
    held = mentions.groupby(["dialogue", "cluster"]).key.shift()
    fills, repeats = held.isna().sum(), (held == mentions.key).sum()
    first_slot = mentions.groupby(["dialogue", "key"]).cluster.transform("first")
    by_turn, total = np.bincount(mentions.turn, minlength=batch.turns), max(len(mentions), 1)
    statistics = {
        "slots filled in a dialogue": fills / batch.dialogues,
        "revisions of a filled slot": (len(mentions) - fills - repeats) / max(fills, 1),
        "repeats of a filled slot": repeats / max(fills, 1),
        "share of turns with no value": (by_turn == 0).mean(),
        "share of values in a dialogue's first turn": by_turn[batch.positions().numpy() == 0].sum() / total,
        "share of values that another slot had first": (mentions.cluster != first_slot).sum() / total,
        "share of values that don't recur": new.sum() / total,
        **_variety(mentions.value),
        **_pairs(mentions),
        **_changes(pd.DataFrame({"dialogue": batch.turn_dialogue.numpy(), "domain": topic.numpy()})),
    }
    return Summary(statistics, mentions)


def _frame(batch: Batch, turn: Tensor, value: Tensor, domain: Tensor, cluster: Tensor) -> pd.DataFrame:
    columns = {"dialogue": batch.turn_dialogue[turn], "turn": turn, "value": value}
    columns |= {"domain": domain, "cluster": cluster}
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()})


def _variety(values: pd.Series) -> dict[str, float]:
    counts = values.value_counts()
    return {
        "distinct values": len(counts),
        f"share of the {COMMONEST} commonest values": counts.head(COMMONEST).sum() / max(len(values), 1),
    }


def _changes(turns: pd.DataFrame) -> dict[str, float]:
    steps = turns.groupby("dialogue").domain.diff().dropna()
    return {CHANGES: (steps != 0).sum() / max(len(steps), 1)}


def _pairs(mentions: pd.DataFrame) -> dict[str, float]:
    own = mentions[["turn", "cluster"]].reset_index()
    pairs = own.merge(own, on="turn")
    ends = np.sort(pairs.loc[pairs.index_x < pairs.index_y, ["cluster_x", "cluster_y"]].to_numpy(), axis=1)
    return {
        "distinct pairs of slots in a turn": len(np.unique(ends, axis=0)),
        "share of a turn's pairs in one slot": (ends[:, 0] == ends[:, 1]).sum() / max(len(ends), 1),
    }


def _spread(embedding: Tensor, value: Tensor) -> float:
    """Return the root mean square distance of an embedding from the mean of its value's."""
    _, group, sizes = value.unique(return_inverse=True, return_counts=True)
    means = (
        embedding.new_zeros(len(sizes), embedding.shape[1]).index_add(0, group, embedding) / sizes[:, None]
    )
    return float(((embedding - means[group]).square().sum() / max(len(value) - len(sizes), 1)).sqrt())
