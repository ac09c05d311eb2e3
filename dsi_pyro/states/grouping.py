"""Merging the clusters of one domain that are fragments of one slot.

A model gives each way of saying a slot its own cluster. Two clusters are one slot if a dialogue that has both
gives them the same value, or if they stand in for each other. Two roles of one kind of value, such as from
and to, do neither, and often share a turn.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import cosine_similarity

from dsi_pyro.features.candidates import Kind
from dsi_pyro.states.mentions import CONTEXT, meanings, overlaps, tally

SAME_TYPE = 0.3
"""The overlap of two clusters' values."""
CLASH = 0.05
"""Clusters that give one message different values this often are different slots."""
ALIKE = 0.3
AGREEMENT = 0.5
SAME_CONTEXT = 0.45
ECHO = ("echo_left", "echo_right")
"""The words around a value where the system repeats it. They are missing where it doesn't."""
SAME_ECHO, MIN_ECHOES = 0.8, 5
EXCLUSIVE = 0.6
"""Alternatives meet in less than this share of the dialogues that chance would give them."""


def group_clusters(mentions: pd.DataFrame, spans: NDArray[np.float32]) -> pd.Series:
    """Merge clusters greedily, the best-supported pair first.

    Parameters
    ----------
    mentions : DataFrame
        One domain's mentions: ``cluster``, ``speaker``, ``dialogue``, ``message``, ``value``, ``kind``,
        `CONTEXT` and `ECHO`.
    spans : ndarray, shape (mentions, Sizes.span)
        Their embeddings.

    Returns
    -------
    Series
        The group of each cluster.
    """
    cluster, names = pd.factorize(mentions.cluster)
    # Times and dates are of one type whatever their values.
    typed = mentions.value.mask(mentions.kind >= Kind.TIME, mentions.kind.astype(str))
    value = pd.factorize(mentions.value)[0]
    columns = {word: mentions[word] for word in (*CONTEXT, *ECHO, "dialogue", "message", "value")}
    columns |= {f"{unit} value": mentions[unit] * len(value) + value for unit in ("dialogue", "message")}
    counts = {
        name: tally(cluster, labels)
        for name, labels in (columns | {"type": typed, "form": mentions.kind.clip(lower=Kind.NAME)}).items()
    }
    counts["meaning"] = meanings(cluster, spans)
    unsure = np.bincount(cluster, mentions.kind.isin([Kind.NUMBER, Kind.TIME])) > np.bincount(cluster) / 2
    group = np.arange(len(names))
    # Offered names of several words are all one slot, unless they clash: they have few values in common.
    offered = np.bincount(
        cluster, (mentions.speaker == "r") & (mentions.kind == Kind.NAME) & mentions.value.str.contains(" ")
    )
    counts["offered"] = np.stack([offered, np.bincount(cluster) - offered], 1)
    while True:
        index = np.unique(group, return_inverse=True)[1]
        members = csr_array((np.ones(len(index)), (index, np.arange(len(index)))))
        support = _support({name: members @ table for name, table in counts.items()}, members @ unsure > 0)
        if support.max() <= 0:
            return pd.Series(index, names)
        first, second = np.unravel_index(support.argmax(), support.shape)
        group = np.where(index == second, first, index)


def _support(counts: dict[str, csr_array], many_roles: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Score every pair of groups, shape (G, G). A pair that must stay apart scores 0."""

    def together(unit: str) -> NDArray[np.float64]:
        present = counts[unit].sign()
        return (present @ present.T).toarray()

    met, agreed, shared = together("dialogue"), together("dialogue value"), together("message")
    dialogues, messages = np.diag(met), np.diag(shared)
    clashes = (shared - together("message value")) / (np.minimum.outer(messages, messages) + 10)
    values = counts["value"] / counts["value"].sum(1)[:, None]
    chance = (values @ values.T).toarray()
    agreement = (np.minimum(agreed, met) - chance * met) / ((1 - chance) * met + 2)
    expected = np.outer(dialogues, dialogues) / counts["dialogue"].shape[1]
    rivalry = (np.maximum(met - agreed, 0) + 1) / (expected + 1)
    contexts = np.array([overlaps(counts[word]) for word in CONTEXT])
    same_type = overlaps(counts["type"]) >= SAME_TYPE

    corroborated = same_type & (agreement >= AGREEMENT)
    # Numbers and times have roles that exclude each other, like arriving and leaving: only context tells.
    echoed = counts[ECHO[0]].sum(1) >= MIN_ECHOES
    same_echo = np.logical_and.outer(echoed, echoed) & (
        np.minimum(*(overlaps(counts[e]) for e in ECHO)) >= SAME_ECHO
    )
    same_role = ~np.logical_or.outer(many_roles, many_roles) | (contexts.min(0) >= SAME_CONTEXT) | same_echo
    one_type = same_type & same_role
    alternatives = (
        ~same_type & (rivalry <= EXCLUSIVE) & (contexts.prod(0) ** (1 / len(CONTEXT)) >= SAME_CONTEXT)
    )
    alternatives &= cosine_similarity(counts["meaning"]) >= ALIKE
    offered = counts["offered"][:, 0] > counts["offered"][:, 1]
    allowed = (
        (corroborated | one_type | alternatives | np.logical_and.outer(offered, offered))
        & (clashes < CLASH)
        & (overlaps(counts["form"]) > 0.7)
    )
    np.fill_diagonal(allowed, False)
    # Like contexts go first, so a role has all its values, and shows its clashes, before it meets another.
    return allowed * (2 + 3 * contexts[0] + contexts.mean(0) + agreement.clip(0) - rivalry.clip(max=1))
