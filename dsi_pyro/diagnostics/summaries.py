"""The statistics of a predictive check: one function of real and of simulated dialogues alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dsi_pyro.models import Batch, SlotEvidence, SlotModel
from dsi_pyro.models.abilities import HasClusters, require

COMMONEST = 10


class Summary(NamedTuple):
    """What a check keeps of one set of dialogues.

    Attributes
    ----------
    statistics : dict of str to float
    mentions : DataFrame
        ``dialogue``, ``turn``, ``value``, and the likeliest ``domain`` and ``cluster``, for each candidate.
    """

    statistics: dict[str, float]
    mentions: pd.DataFrame


def likeliest(evidence: SlotEvidence) -> tuple[Tensor, Tensor]:
    """Return each candidate's domain and most probable cluster, each of shape (C,)."""
    cluster = evidence.logits().argmax(-1)
    return torch.zeros_like(cluster) if evidence.domain is None else evidence.domain, cluster


def summarize(model: SlotModel, batch: Batch) -> Summary:
    """Measure some dialogues. The model only assigns their candidates to domains and clusters."""
    value, embedding = batch.observations()
    evidence = require(model, HasClusters, "has no clusters of candidates to measure").slot_evidence(batch)
    domain, cluster = likeliest(evidence)
    turn = batch.candidate_turn
    columns = {"dialogue": batch.turn_dialogue[turn], "turn": turn, "value": value}
    columns |= {"domain": domain, "cluster": cluster}
    mentions = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
    counts = mentions.value.value_counts()
    first_said = mentions.groupby(["dialogue", "value"]).turn.transform("min")
    statistics = {
        "distinct values": len(counts),
        f"share of the {COMMONEST} commonest values": counts.head(COMMONEST).sum() / len(mentions),
        "share of values said in an earlier turn": (mentions.turn > first_said).mean(),
        "distinct values in a candidate's slot": mentions.groupby("cluster")
        .value.transform("nunique")
        .mean(),
        **_pairs(mentions),
        "embedding spread within a value": _spread(embedding, value),
    }
    if evidence.domain is not None:
        turns = mentions.drop_duplicates("turn")
        steps = turns.groupby("dialogue").domain.diff().dropna()
        statistics["share of turns that change domain"] = (steps != 0).sum() / max(len(steps), 1)
    return Summary({name: float(x) for name, x in statistics.items()}, mentions)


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
