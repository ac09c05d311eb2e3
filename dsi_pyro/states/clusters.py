"""Judging and merging a model's clusters by the odds that DSI-State gives its own groups of mentions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from dsi_pyro.features.candidates import Kind
from dsi_pyro.models.state.merging import merge_groups
from dsi_pyro.models.state.grouping import MOST_STRINGS
from dsi_pyro.models.state.roles import judge_groups
from dsi_pyro.models.state.settings import RoleWeights, StateSettings
from dsi_pyro.models.state.slots import Role
from dsi_pyro.states.traits import COMMON_WORD, SILENT, Description, codes

MERGE_LOG_ODDS = 1.0
"""The prior log odds of one slot more. They are high, since a review can merge rows but can't split one."""
LONE_LOG_ODDS = 1.25
"""The prior log odds of giving values, for a group that gets little or no credit for rival values."""
UNHEARD_LOG_ODDS = 2.6
"""Those odds in logs where the system repeats nothing, so that going unrepeated is no evidence."""
RIVALS = 0.3
"""The weight of a word's rivals, the other words in its contexts. It is low, since synonyms count too."""
WORD_WEIGHTS = StateSettings.roles
"""A word needs less support than a slot, of which it is one value."""
ENOUGH_SHARE = 0.05
"""A slot has full support with a mention in this share of a domain's dialogues. Strays grow with a corpus."""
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
    group = _merged(description, user[large], piece, by_context=False)

    rows = user.assign(group=group, follows=0.0)
    odds, asks = _word_odds(description, rows)
    is_value = ~is_word | (odds > 0)
    # Words that lead values go out first, so that a value doesn't seem to follow one.
    for side, near in ((-1, user.follows.shift(-1, fill_value=False)), (1, user.follows)):
        beside = near & is_value.shift(side, fill_value=False)
        odds, _ = _word_odds(description, _after_neighbours(rows, piece, beside, side))
        is_value &= ~is_word | (odds.loc[user.index] > 0)
    roles = pd.Series(np.select([is_value, asks], ["slot", "request"], "junk"), dtype=object)
    return roles[whole].groupby([user.domain, user.value]).first(), roles


def offered(description: Description, requests: pd.Series) -> pd.DataFrame:
    """Return the system's offers: its new names and times, in the clusters that dialogues go on to use.

    `requests` has the turns in which the user asks for something.
    """
    rows = description.offers(requests)
    if rows.empty:
        return rows
    by_cluster = rows.groupby(["domain", "k"])
    # Addresses and booking codes vary as much as offers do.
    alike = rows.assign(value="", common=True)
    odds, _ = _odds(description, alike, by_cluster.ngroup(), _slot_weights(description))
    return rows.assign(role="slot", evidence=by_cluster.echoed.transform("mean"))[odds > 0]


def merge_clusters(description: Description, rows: pd.DataFrame) -> pd.Series:
    """Return each mention's slot: the largest user cluster of those that its ``cluster`` is merged with."""
    group = _merged(description, rows[rows.role == "slot"], rows.cluster, by_context=True)
    sizes = rows.assign(group=group).groupby(["speaker", "cluster", "group"]).size().reset_index(name="n")
    # The users' "s" sorts after the replies' "r".
    return group.map(sizes.sort_values(["speaker", "n"], kind="stable").groupby("group").cluster.last())


def judge_slots(description: Description, rows: pd.DataFrame) -> pd.Series:
    """Return each mention's ``role``, or ``junk`` if its whole ``slot`` is unlikely to give values."""
    real = rows[rows.role == "slot"]
    if real.empty:
        return rows.role
    # Requests and carriers are out by now.
    plain = real.assign(follows=False, requested=0.0)
    odds, _ = _odds(description, plain, real.slot, _slot_weights(description))
    odds += LONE_LOG_ODDS * (real.kind == Kind.WORD).groupby(real.slot).transform("mean")
    return rows.role.mask(rows.index.isin(real.index[odds <= 0]), "junk")


def _slot_weights(description: Description) -> RoleWeights:
    dialogues = description.user.groupby("domain").dialogue.nunique().mean()
    return replace(StateSettings.roles, enough=int(max(StateSettings.roles.enough, ENOUGH_SHARE * dialogues)))


def _word_odds(description: Description, rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """As `_odds` for each row's ``group``, with less credit for rivals if the system repeats values."""
    is_word = (rows.kind == Kind.WORD) & (rows.group >= 0)
    alone = rows.assign(value=rows.value.mask(is_word, ""), common=rows.common | is_word)
    rivalled, _ = _odds(description, rows, rows.group, WORD_WEIGHTS)
    lone, asks = _odds(description, alone, rows.group, WORD_WEIGHTS)
    # What everyone says, such as the name of the domain in one wording or another, is no choice.
    filled, dialogues = (rows.groupby(by).dialogue.transform("nunique") for by in ("group", "domain"))
    optional = 1 - (filled / dialogues) ** 2
    if description.user.echoed.mean() < SILENT:
        return rivalled + UNHEARD_LOG_ODDS * optional, asks
    return RIVALS * rivalled + (1 - RIVALS) * lone + LONE_LOG_ODDS * optional, asks


def _after_neighbours(rows: pd.DataFrame, piece: pd.Series, beside: pd.Series, side: int) -> pd.DataFrame:
    """Put the value that is `side` rows before each mention in front of it, where the two are `beside`.

    `judge_groups` takes a group for a carrier if it follows a group whose values vary. So each piece's
    neighbours are a group of their own. They have negative groups and row numbers.
    """
    neighbours = rows.assign(
        value=rows.value.shift(side), common=rows.common.shift(side, fill_value=False), group=-1 - piece
    )
    # A value that is only now and then beside another is no carrier at all.
    own = rows.assign(follows=beside * beside.groupby(piece).transform("mean"))
    both = pd.concat([neighbours[beside], own]).sort_index(kind="stable")
    return both.set_axis(both.index.where(both.group >= 0, -1 - both.index))


def _merged(description: Description, rows: pd.DataFrame, piece: pd.Series, by_context: bool) -> pd.Series:
    """Merge the pieces that these rows are in, domain by domain. Each group goes by one of its pieces."""
    keep, revise = StateSettings.revisions.worth(2)
    leader: dict[object, object] = {}
    for _, own in rows.groupby("domain"):
        sample = own[pd.factorize(own.dialogue)[0] % (1 + len(own) // COMPARED_MENTIONS) == 0]
        number, names = pd.factorize(piece[sample.index])
        traits, group = description.traits(sample), torch.from_numpy(number)
        found = merge_groups(
            traits, group, StateSettings.merging, (keep, revise), MERGE_LOG_ODDS, by_context=by_context
        )
        leader |= zip(names, names[found.numpy()], strict=True)
    return piece.map(lambda name: leader.get(name, name))


def _odds(
    description: Description, rows: pd.DataFrame, group: pd.Series, weights: RoleWeights
) -> tuple[pd.Series, pd.Series]:
    """For each row: the log odds that its group gives values, and whether it is judged to ask for things."""
    number = codes(group[rows.index])
    role, odds = judge_groups(description.signs(rows), number, description.closing_share, weights)
    own_odds, asks = odds[number].numpy(), (role == Role.REQUEST)[number].numpy()
    return pd.Series(own_odds, rows.index), pd.Series(asks, rows.index)
