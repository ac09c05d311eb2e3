"""Merging groups of mentions into slots, by the one-value law and by their likeness.

It knows nothing of where the groups came from, and serves the clusters of the other models too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import betaln
from torch import Tensor

from dsi_pyro.models.state.background import tally
from dsi_pyro.models.state.naming import log_bayes_factor
from dsi_pyro.models.state.settings import MergeWeights

Bag = tuple[Tensor, Tensor, Tensor]
"""Some words of each mention, as (mention, word, weight). All have shape (n,)."""
Reals = NDArray[np.float64]

_PRESENCES, _TINY, _FIRST = 4, 1e-9, 1e6


@dataclass(frozen=True)
class Traits:
    """What is compared of M mentions in one topic.

    Attributes
    ----------
    dialogue, turn : Tensor, shape (M,)
    key : Tensor, shape (M,)
        Equal for the mentions of one value in one dialogue.
    value : Tensor, shape (M,)
        Equal for the mentions of one common value, and for rare values of one form.
    vector : Tensor, shape (M, E)
        The value's meaning, as a unit vector.
    form : Bag
        What the value looks like.
    contexts : sequence of Bag
        The parts of its context.
    cues : Bag
        The content words anywhere near it.
    echoes : sequence of Bag
        The parts of the context of the system's repeat of it. Each has a weight of 1 if there is a repeat.
    numeric : Tensor, shape (M,)
        Whether it is a number, a time or a date, which says little of its slot.
    listed : Tensor, shape (M,), optional
        Whether it follows a conjunction, as a further item of a list does.
    belief : Tensor, shape (M, seeds), optional
        The strength of each seed that has its value.
    votes : Tensor, shape (M, N + 1), optional
        What it is labelled as, from `Labels.votes`.
    """

    dialogue: Tensor
    turn: Tensor
    key: Tensor
    value: Tensor
    vector: Tensor
    form: Bag
    contexts: Sequence[Bag]
    cues: Bag
    echoes: Sequence[Bag]
    numeric: Tensor
    listed: Tensor | None = None
    belief: Tensor | None = None
    votes: Tensor | None = None


def log_law(filled: Any, values: Any, dialogues: int, revisions: tuple[float, float]) -> Any:
    """Approximate the log Bayes factor for "a dialogue gives this group one value, seldom revised".

    Under the law, a dialogue fills the slot at a rate with Jeffreys' prior, and goes on to further values at
    a rate with a Beta prior. Under the alternative, distinct values come as a Poisson process, which stays
    one when groups are pooled, and so favours no merge. The orderings of a dialogue's values are taken to
    add log 2 for each further one, which is exact up to two values.

    Parameters
    ----------
    filled : int or ndarray
        The dialogues that have a mention.
    values : int or ndarray
        Their distinct values, added up.
    dialogues : int
    revisions : (float, float)
        The prior counts of keeping a value, and of revising it.
    """
    (keep, revise), further = revisions, values - filled
    fills = betaln(filled + 0.5, dialogues - filled + 0.5) - betaln(0.5, 0.5)
    revised = betaln(further + revise, filled + keep) - betaln(revise, keep) + further * np.log(2)
    poisson = values * np.log(values / dialogues) - values - 0.5 * np.log(values + 1)
    return fills + revised - poisson


def merge_groups(
    traits: Traits,
    group: Tensor,
    weights: MergeWeights,
    revisions: tuple[float, float],
    log_odds: float = 0.0,
    apart: int = 0,
    family: Tensor | None = None,
) -> Tensor:
    """Merge groups while any two are likelier than not to be one slot. Returns each group's slot, shape (G,).

    Pairs go in the order of their log odds times the likeness of their contexts. A role then has all its
    values, and shows its clashes, before it meets another role of the same values.

    Parameters
    ----------
    traits : Traits
    group : Tensor, shape (M,)
        Each mention's group. All of 0 to G - 1 must be used.
    weights : MergeWeights
    revisions : (float, float)
        As for `log_law`.
    log_odds : float
        The prior's, for one slot more.
    apart : int
        The first so many groups never merge with each other, and keep their numbers.
    family : Tensor, shape (G,), optional
        Groups with the same number here, from 1, go before all other pairs.
    """
    groups = _Groups(traits, group)
    slot, alive = np.arange(len(groups.size)), np.ones(len(groups.size), dtype=bool)

    kin = np.zeros(len(slot)) if family is None else family.numpy().copy()

    def priorities(own: int) -> Reals:
        pairs = groups.compare(own, revisions)
        odds = merge_log_odds(pairs, weights) - log_odds
        allowed = alive & (odds > 0)
        allowed[own], allowed[: apart if own < apart else 0] = False, False
        return np.where(allowed, odds * pairs.context + _FIRST * (kin == kin[own]) * (kin > 0), -np.inf)

    priority = np.stack([priorities(own) for own in range(len(slot))])
    while np.isfinite(priority.flat[best := priority.argmax()]):
        kept, gone = sorted(divmod(int(best), len(slot)))
        groups.merge(kept, gone)
        slot[slot == gone], alive[gone] = kept, False
        priority[gone] = priority[:, gone] = -np.inf
        priority[kept] = priority[:, kept] = priorities(kept)
    return torch.from_numpy(slot)


class Pairs(NamedTuple):
    """One group against each of G. A likeness is a Bhattacharyya coefficient, from 0 to 1.

    Attributes
    ----------
    law : ndarray, shape (G,)
        What the merge adds to `log_law`.
    size : ndarray, shape (G,)
        Half the harmonic mean of their sizes.
    clashes, turns : ndarray, shape (G,)
        The turns that they share, lists aside, and the turns of the one that has fewer.
    kind, context, cues : ndarray, shape (G,)
        Their likeness in form times the cosine of their meanings, in contexts, and in cues.
    echo : ndarray, shape (G,)
        Their likeness in the part of the system's repeats in which they differ most.
    echoed : ndarray, shape (G,)
        The repeats of the one that has fewer.
    values, numeric : ndarray, shape (G,)
        Their likeness in values, and the smaller of their numeric shares.
    belief : ndarray, shape (G,)
        From -1 to 1: the strength of the seeds that they share, less that of those which part them, as a
        share of all that strength and `size`.
    labels : ndarray, shape (G,)
        The log Bayes factor of their labels, for one slot against two.
    """

    law: Reals
    size: Reals
    clashes: Reals
    turns: Reals
    kind: Reals
    context: Reals
    cues: Reals
    echo: Reals
    echoed: Reals
    values: Reals
    numeric: Reals
    belief: Reals
    labels: Reals


def merge_log_odds(pairs: Pairs, weights: MergeWeights) -> Reals:
    """Return the log odds that each pair is one slot, shape (G,)."""
    few = weights.few
    # Two slots may exclude each other, so the law's favour levels off. Its objections don't, and they count
    # most between groups of the same values, which look alike whether they are one role or two.
    law = 1 - np.exp(-(1 + weights.steepness * pairs.values) * pairs.law / (pairs.size + few))
    heard = pairs.echoed / (pairs.echoed + few)
    # Two samples of n from one distribution fall short of a likeness of 1, by less than about 1 / √n.
    contrast = (1 - pairs.echo - (pairs.echoed + 1) ** -0.5).clip(min=0)
    return np.asarray(
        weights.bias * (1 - pairs.belief)
        + weights.labels * pairs.labels
        + weights.law * law
        + weights.likeness * (pairs.kind + pairs.context + pairs.cues + heard * (pairs.echo - 1 / 2))
        + weights.doubt * pairs.size**-0.5
        + weights.clash * np.sqrt(pairs.clashes / (pairs.turns + few))
        + weights.contrast * pairs.values * pairs.numeric * heard * contrast
    )


class _Groups:
    """The sufficient statistics of G groups, in one table with a column for each group.

    Its rows come in parts. The first `_PRESENCES` parts tell where a group is present: in which dialogues,
    with which of their values, and in which turns. The others have the roots of its counts of words. So the
    product of two columns, part by part, counts what two groups share, or measures their likeness.
    """

    def __init__(self, traits: Traits, group: Tensor) -> None:
        count, each, ones = int(group.max()) + 1, torch.arange(len(group)), torch.ones(len(group))

        def counts(mention: Tensor, word: Tensor, weight: Tensor) -> Tensor:
            used, row = word.unique(return_inverse=True)
            return tally(row, group[mention], weight, (len(used), count))

        said = traits.dialogue * (int(traits.key.max()) + 1) + traits.key
        # A list's further items are no revisions.
        unlisted = ones if traits.listed is None else 1 - traits.listed.float()
        units = (traits.dialogue, ones), (said, unlisted), (traits.turn, ones), (traits.turn, unlisted)
        bags = (each, traits.value, ones), traits.form, traits.cues, *traits.echoes, *traits.contexts
        parts = [counts(each, *unit).sign_() for unit in units] + [counts(*bag).sqrt_() for bag in bags]
        self._dialogues, self._echo_parts = len(parts[0]), len(traits.echoes)
        self._table = torch.cat(parts).numpy()
        self._part = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self._rows = [np.flatnonzero(column) for column in (self._table != 0).T.copy()]
        self._totals = np.stack([part.square_().sum(0) for part in parts]).astype(np.float64)
        self._vector = torch.zeros(count, traits.vector.shape[1]).index_add(0, group, traits.vector).numpy()
        belief = torch.zeros(len(group), 0) if traits.belief is None else traits.belief
        self._belief = torch.zeros(count, belief.shape[1]).index_add(0, group, belief).numpy()
        self._votes = None
        if traits.votes is not None:
            self._votes = torch.zeros(count, traits.votes.shape[1]).index_add(0, group, traits.votes).numpy()
        self._numeric = np.bincount(group.numpy(), traits.numeric.numpy())
        self.size = np.bincount(group.numpy()).astype(np.float64)

    def compare(self, own: int, revisions: tuple[float, float]) -> Pairs:
        """Compare each group with this one."""
        shared, totals = self._shared(own), self._totals
        (filled, values, turns, _), (both, agreed, clashes, unlisted) = (
            totals[:_PRESENCES],
            shared[:_PRESENCES],
        )
        prior, merged = (self._dialogues, revisions), filled[own] + filled - both
        alone = log_law(filled, np.maximum(values, filled), *prior)
        together = log_law(merged, np.maximum(values[own] + values - agreed, merged), *prior)
        likeness = (shared / np.sqrt(totals[:, own, None] * totals + _TINY))[_PRESENCES:]
        (same, form, cues), echoes, contexts = np.split(likeness, [3, 3 + self._echo_parts])
        echoed, numeric = totals[_PRESENCES + 3], self._numeric / self.size
        length = np.sqrt(np.einsum("ge,ge->g", self._vector, self._vector)) + _TINY
        size, belief = (
            self.size[own] * self.size / (self.size[own] + self.size),
            self._belief / self.size[:, None],
        )
        believed = np.minimum(belief[own].sum(), belief.sum(1))
        return Pairs(
            law=together - alone - alone[own],
            size=size,
            clashes=clashes + same.clip(max=1) * (unlisted - clashes),  # a list of like values is one slot's
            turns=np.minimum(turns[own], turns),
            kind=form * (self._vector @ self._vector[own]) / (length * length[own]),
            context=contexts.mean(0),
            cues=cues,
            echo=echoes.min(0),
            echoed=np.minimum(echoed[own], echoed),
            values=same,
            numeric=np.minimum(numeric[own], numeric),
            belief=(2 * np.minimum(belief[own], belief).sum(1) - believed) / (believed + size),
            labels=np.zeros(len(size)) if self._votes is None else log_bayes_factor(self._votes, own),
        )

    def merge(self, kept: int, gone: int) -> None:
        """Add one group to another."""
        rows = self._rows[kept] = np.union1d(self._rows[kept], self._rows[gone])
        column = np.hypot(self._table[rows, kept], self._table[rows, gone])
        column[self._part[rows] < _PRESENCES] = 1
        self._table[rows, kept] = column
        self._totals[:, kept] = np.bincount(self._part[rows], column**2, len(self._totals))
        self._vector[kept] += self._vector[gone]
        self._belief[kept] += self._belief[gone]
        if self._votes is not None:
            self._votes[kept] += self._votes[gone]
        self._numeric[kept] += self._numeric[gone]
        self.size[kept] += self.size[gone]

    def _shared(self, own: int) -> Reals:
        """Return the product of each group's column with this one's, shape (parts, G)."""
        rows = self._rows[own]
        by_part = np.zeros((len(self._totals), len(rows)), dtype=np.float32)
        by_part[self._part[rows], np.arange(len(rows))] = self._table[rows, own]
        return np.asarray(by_part @ self._table[rows], dtype=np.float64)
