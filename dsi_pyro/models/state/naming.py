"""How the labels' names come to slots: in a merge, in a grouping, and for names that no user spells."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.lattice import Turns
from dsi_pyro.models.state.background import tally
from dsi_pyro.models.state.filtering import BACKGROUND
from dsi_pyro.models.state.labels import CERTAIN, NO_NAME, UNKNOWN, Labels
from dsi_pyro.models.state.slots import NO_SEED, Inventory, Role
from dsi_pyro.models.state.statistics import find_rows
from dsi_pyro.models.state.updates import Event, Source, event_table


def log_bayes_factor(votes: Any, own: int) -> Any:
    """Return that of one slot against two, for a group and each of G. `votes` has shape (G, N + 1)."""
    factor = np.zeros(len(votes))
    if votes[own].any():
        others = votes[voted := votes.any(1)]
        factor[voted] = _log_evidence(others + votes[own]) - _log_evidence(others) - _log_evidence(votes[own])
    return factor


def _log_evidence(votes: Any) -> Any:
    """Return log p(a group's labels), given their counts, shape (..., N + 1), with no name last.

    Each is the group's own name or none, at a rate with a uniform prior. Names are Dirichlet-multinomial
    with a total concentration of 1/2, so that a group has one, but for a labeller's slips.
    """
    names, none = votes[..., :-1], votes[..., -1]
    named, each = names.sum(-1), 0.5 / names.shape[-1]
    which = (gammaln(names + each) - gammaln(each)).sum(-1) - gammaln(named + 0.5) + gammaln(0.5)
    return np.asarray(which + gammaln(named + 1) + gammaln(none + 1) - gammaln(named + none + 2))


def by_name(group: Tensor, votes: Tensor, given: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Make one group for each name in the labels of M mentions, and leave the other groups as they are.

    A group joins its commonest name if that has this `share` of its labels. A labelled mention joins its own.

    Parameters
    ----------
    group : Tensor, shape (M,)
        From 0, or `BACKGROUND`.
    votes : Tensor, shape (M, N + 1)
        From `Labels.votes`.
    given : Tensor, shape (M,)
        The name that each mention sets, or `NO_NAME`.
    share : float

    Returns
    -------
    group : Tensor, shape (M,)
    name : Tensor, shape (G,)
        Each new group's, or `NO_NAME`.
    """
    names, kept = votes.shape[1] - 1, group != BACKGROUND
    counts = torch.zeros(int(group.max()) + 2, names + 1).index_add(0, group[kept], votes[kept])
    most, name = counts[:, :names].max(1)
    joins = (most > 0) & (most >= share * counts.sum(1))
    group = torch.where(joins[group], name[group], names + group).masked_fill(~kept, BACKGROUND)
    group = torch.where(given != NO_NAME, given, group)
    used, group[group != BACKGROUND] = group[group != BACKGROUND].unique(return_inverse=True)
    return group, used.masked_fill(used >= names, NO_NAME)


def name_topics(labels: Labels, topic: Tensor, topics: int) -> Tensor:
    """Count the turns that set each name, by their topics, which have shape (T,). Returns shape (N, D)."""
    turn, name = labels.sets.nonzero().T
    return tally(name, topic[turn], torch.ones(len(turn)), (labels.names, topics))


def value_of(labels: Labels, turns: Turns, turn: Tensor, key: Tensor) -> Tensor:
    """Return the values that spans' keys stand for in some turns. Other keys stay. All are (n,)."""
    dialogue, sides = turns.batch.turn_dialogue, (turns.user.spans, turns.system.spans)
    among = torch.cat([dialogue[s.turn] for s in sides]), torch.cat([s.key.long() for s in sides])
    row = find_rows(among, (dialogue[turn], key.clamp(min=0)))
    return torch.where(row < 0, key, pad(torch.cat([labels.user, labels.system]), (0, 1))[row])


def with_votes(inventory: Inventory, turns: Turns, labels: Labels, events: list[list[Event]]) -> Tensor:
    """Return the slots' names, shape (K,), with one for each unnamed slot that most of its events point to.

    An event points to a name that takes its offer in that turn, or becomes a constant, as "heating" makes
    one "yes".
    """
    slots = len(inventory.slot_name)
    turn, slot, source, which = event_table(events)
    after, offered = labels.after[turn], value_of(labels, turns, turn, which * (source == Source.OFFER))
    takes = (after == offered[:, None]) & (after > 0)
    points = takes | (labels.unspelled_constants(turns)[turn] & (source == Source.USER)[:, None])
    most, name = torch.zeros(slots, labels.names).index_add(0, slot, points.float()).max(1)
    named = 2 * most > torch.bincount(slot[(after != UNKNOWN).any(1)], minlength=slots) + 1
    named &= (inventory.slot_name == NO_NAME) & (inventory.slot_role == Role.VALUE)
    return torch.where(named, name, inventory.slot_name)


def with_every_name(inventory: Inventory, topics: Tensor) -> Inventory:
    """Append a slot with no mention for each name that has none, in its commonest of `name_topics`."""
    name = torch.arange(len(topics))
    name = name[~torch.isin(name, inventory.slot_name)]
    born = Inventory(
        topics[name].argmax(1),
        torch.full_like(name, Role.VALUE),
        torch.full_like(name, NO_SEED),
        torch.full(name.shape, CERTAIN),
        name,
        len(inventory.slot_topic) + torch.arange(len(name)),
    )
    return Inventory(*map(torch.cat, zip(inventory, born, strict=True)))
