"""Judging and merging a model's clusters by the odds that DSI-State gives its own groups of mentions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from dsi_pyro.features.candidates import Kind
from dsi_pyro.models.state.grouping import MOST_STRINGS
from dsi_pyro.models.state.merging import merge_groups
from dsi_pyro.models.state.roles import judge_groups
from dsi_pyro.models.state.settings import MergeWeights, RoleWeights, StateSettings
from dsi_pyro.models.state.slots import Role
from dsi_pyro.states.traits import COMMON_WORD, Description, codes

_MERGING, _ROLES = StateSettings.merging, StateSettings.roles
WORD_MERGING = replace(_MERGING, bias=_MERGING.bias - 1)
"""Single words merge less readily, or chatter would be judged together with values."""
CLUSTER_MERGING = replace(
    _MERGING, law=2 * _MERGING.law, steepness=0.0, clash=2 * _MERGING.clash, bias=_MERGING.bias + 1.2
)
"""Candidates have coarser contexts than DSI-State's mentions, so how clusters meet counts more."""
CROSS_DOMAIN_MERGING = replace(CLUSTER_MERGING, bias=CLUSTER_MERGING.bias - 3.5)
"""DSI-base has no domains to keep like slots apart, such as the days of two tasks, so it asks for more."""
WORD_ROLES = replace(_ROLES, bias=_ROLES.bias - 0.8)
"""Candidates have fewer signs against them, since their features have no function words."""
SLOT_ROLES = replace(_ROLES, choice=0.0)
"""A slot's words have passed already, and a model may give one common value a cluster of its own."""
COMPARED_MENTIONS = 25_000
"""Merging reads about this many of a domain's mentions at most, which bounds its memory."""


def judge_words(description: Description) -> tuple[pd.Series, pd.Series]:
    """Give the users' plain words a role: ``slot``, ``request`` or ``junk``.

    A cluster can mix values with chatter. So each common word is taken out of its clusters, merged with those
    that can stand in for it, and judged with them. Entities pass, and are judged once they are in slots.

    Returns
    -------
    verdicts : Series
        By domain and value, for the common words.
    roles : Series
        For every user mention.
    """
    user, key = description.user, ["domain", "value"]
    is_word = user.kind == Kind.WORD
    counts = user[is_word].groupby(key).size().sort_values(ascending=False, kind="stable")
    common = counts[counts >= COMMON_WORD].groupby("domain").head(MOST_STRINGS)
    whole = is_word & pd.MultiIndex.from_frame(user[key]).isin(common.index)
    parts = [user.domain, is_word, user.k.mask(whole, -1), user.value.where(whole, "")]
    piece = user.groupby(parts).ngroup()
    large = piece.groupby(piece).transform("size") >= StateSettings.search.least
    group = _merged(description, user[large], piece, WORD_MERGING)
    odds, asks = _odds(description, user, group, WORD_ROLES)
    roles = pd.Series(np.select([~is_word | (odds > 0), asks], ["slot", "request"], "junk"), dtype=object)
    return roles[whole].groupby([user.domain, user.value]).first(), roles


def offered(description: Description, requests: pd.Series) -> pd.DataFrame:
    """Return the system's offers: its new names and times, in clusters that are more used than asked for.

    `requests` has the turns in which the user asks for something.
    """
    rows = description.offers(requests)
    used, asked = (rows.groupby(["domain", "k"])[sign].transform("mean") for sign in ("echoed", "requested"))
    return rows.assign(role="slot", evidence=used)[used > asked]


def merge_clusters(description: Description, rows: pd.DataFrame, weights: MergeWeights) -> pd.Series:
    """Return each mention's slot: the largest user cluster of those that its ``cluster`` is merged with."""
    group = _merged(description, rows[rows.role == "slot"], rows.cluster, weights)
    sizes = rows.assign(group=group).groupby(["speaker", "cluster", "group"]).size().reset_index(name="n")
    # The users' "s" sorts after the replies' "r".
    return group.map(sizes.sort_values(["speaker", "n"], kind="stable").groupby("group").cluster.last())


def judge_slots(description: Description, rows: pd.DataFrame) -> pd.Series:
    """Return each mention's ``role``, or ``junk`` if its whole ``slot`` is unlikely to give values."""
    real = rows[rows.role == "slot"]
    if real.empty:
        return rows.role
    odds, _ = _odds(description, real, real.slot, SLOT_ROLES)
    return rows.role.mask(rows.index.isin(real.index[odds <= 0]), "junk")


def settled(verdicts: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Make junk of the words that are mostly in junk slots. As values, they would be sent to real ones."""
    said = rows[rows.speaker == "s"]
    in_junk = (said.role == "junk").groupby([said.domain, said.value]).mean()
    return verdicts.mask(in_junk.reindex(verdicts.index) > 0.5, "junk")


def _merged(
    description: Description, rows: pd.DataFrame, piece: pd.Series, weights: MergeWeights
) -> pd.Series:
    """Merge the pieces that these rows are in, domain by domain. Each group goes by one of its pieces."""
    keep, revise = StateSettings.revisions.worth(2)
    leader: dict[object, object] = {}
    for _, own in rows.groupby("domain"):
        sample = own[pd.factorize(own.dialogue)[0] % (1 + len(own) // COMPARED_MENTIONS) == 0]
        number, names = pd.factorize(piece[sample.index])
        traits, group = description.traits(sample), torch.from_numpy(number)
        found = merge_groups(traits, group, weights, (keep, revise))
        leader |= zip(names, names[found.numpy()], strict=True)
    return piece.map(lambda name: leader.get(name, name))


def _odds(
    description: Description, rows: pd.DataFrame, group: pd.Series, weights: RoleWeights
) -> tuple[pd.Series, pd.Series]:
    """For each row: the log odds that its group gives values, and whether it is judged to ask for things."""
    number = codes(group[rows.index])
    signs = description.signs(rows)
    role, odds = judge_groups(signs, number, description.closing_share, weights)
    own_odds, asks = odds[number].numpy(), (role == Role.REQUEST)[number].numpy()
    return pd.Series(own_odds, rows.index), pd.Series(asks, rows.index)
