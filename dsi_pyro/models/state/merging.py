"""Merging groups of mentions into slots, by the one-value law and by their likeness.

It knows nothing of where the groups came from, and serves the clusters of the other models too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from scipy.special import betaln
from torch import Tensor

from dsi_pyro.models.state.naming import log_bayes_factor
from dsi_pyro.models.state.segmentation import Integers, Reals
from dsi_pyro.models.state.settings import MergeWeights

Bag = tuple[Tensor, Tensor, Tensor]
"""Some words of each mention, as (mention, word, weight). All have shape (n,)."""

_PRESENCES, _TINY, _FIRST = 4, 1e-9, 1e6
_PAIRS_AT_ONCE = 8000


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
    groups = _Groups(traits, group, revisions)
    count = len(groups.size)
    slot, alive = np.arange(count), np.ones(count, dtype=bool)
    number = slot.copy()  # a merged group goes by the lowest number among its parts
    kin = np.zeros(count) if family is None else family.numpy()
    priority = np.full((count, count), -np.inf)

    def rank(one: Integers, other: Integers) -> None:
        pairs, first, second = groups.compare(one, other), number[one], number[other]
        odds = merge_log_odds(pairs, weights) - log_odds
        score = odds * pairs.context + _FIRST * (kin[first] == kin[second]) * (kin[first] > 0)
        allowed = (odds > 0) & (np.maximum(first, second) >= apart)
        priority[one, other] = priority[other, one] = np.where(allowed, score, -np.inf)

    one, other = np.triu_indices(count, 1)
    for start in range(0, len(one), _PAIRS_AT_ONCE):
        rank(one[start : start + _PAIRS_AT_ONCE], other[start : start + _PAIRS_AT_ONCE])
    while np.isfinite(priority.flat[best := priority.argmax()]):
        kept, gone = groups.merge(*divmod(int(best), count))
        slot[slot == gone], alive[gone], number[kept] = kept, False, min(number[kept], number[gone])
        priority[gone] = priority[:, gone] = -np.inf
        others = np.flatnonzero(alive)
        rank(np.array([kept]), others[others != kept])
    return torch.from_numpy(number[slot])


class Pairs(NamedTuple):
    """Some pairs of groups, n of them. A likeness is a Bhattacharyya coefficient, from 0 to 1.

    Attributes
    ----------
    law : ndarray, shape (n,)
        What the merge adds to `log_law`.
    size : ndarray, shape (n,)
        Half the harmonic mean of their sizes.
    clashes, turns : ndarray, shape (n,)
        The turns that they share, lists aside, and the turns of the one that has fewer.
    kind, context, cues : ndarray, shape (n,)
        Their likeness in form times the cosine of their meanings, in contexts, and in cues.
    echo : ndarray, shape (n,)
        Their likeness in the part of the system's repeats in which they differ most.
    echoed : ndarray, shape (n,)
        The repeats of the one that has fewer.
    values, numeric : ndarray, shape (n,)
        Their likeness in values, and the smaller of their numeric shares.
    belief : ndarray, shape (n,)
        From -1 to 1: the strength of the seeds that they share, less that of those which part them, as a
        share of all that strength and `size`.
    labels : ndarray, shape (n,)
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
    """Return the log odds that each pair is one slot, shape (n,)."""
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
    All these products are kept, and a merge brings them up to date from the rows that it changes.
    """

    def __init__(self, traits: Traits, group: Tensor, revisions: tuple[float, float]) -> None:
        count, each, ones = int(group.max()) + 1, torch.arange(len(group)), torch.ones(len(group))

        def counts(mention: Tensor, word: Tensor, weight: Tensor) -> csr_array:
            used, row = word.unique(return_inverse=True)
            return csr_array((weight.numpy(), (row.numpy(), group[mention].numpy())), (len(used), count))

        said = traits.dialogue * (int(traits.key.max()) + 1) + traits.key
        # A list's further items are no revisions.
        unlisted = ones if traits.listed is None else 1 - traits.listed.float()
        units = (traits.dialogue, ones), (said, unlisted), (traits.turn, ones), (traits.turn, unlisted)
        bags = (each, traits.value, ones), traits.form, traits.cues, *traits.echoes, *traits.contexts
        parts = [counts(each, *unit).sign() for unit in units] + [counts(*bag).sqrt() for bag in bags]
        self._prior, self._echo_parts = (parts[0].shape[0], revisions), len(traits.echoes)
        self._shared = np.stack([(part.T @ part).toarray() for part in parts], -1)
        self._totals = self._shared.diagonal().T.astype(np.float64)
        columns = vstack(parts).tocsc()
        columns.eliminate_zeros()
        self._table, self._rows = columns.toarray("C"), np.split(columns.indices, columns.indptr[1:-1])
        self._part = np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts])
        vector = torch.zeros(count, traits.vector.shape[1]).index_add(0, group, traits.vector).double()
        self._dots = (vector @ vector.T).numpy()
        belief = torch.zeros(len(group), 0) if traits.belief is None else traits.belief
        self._belief = torch.zeros(count, belief.shape[1]).index_add(0, group, belief).numpy()
        self._votes, self._labels = None, np.zeros((count, count))
        if traits.votes is not None:
            self._votes = torch.zeros(count, traits.votes.shape[1]).index_add(0, group, traits.votes).numpy()
            self._labels = np.stack([log_bayes_factor(self._votes, own) for own in range(count)])
        self._numeric = np.bincount(group.numpy(), traits.numeric.numpy())
        self.size = np.bincount(group.numpy()).astype(np.float64)
        self._alone = self._law(self._totals.T)

    def compare(self, one: Integers, other: Integers) -> Pairs:
        """Compare n pairs of groups. `other` has shape (n,), and `one` that or (1,)."""
        shared, own, theirs = self._shared[one, other].T, self._totals[one].T, self._totals[other].T
        likeness = shared[_PRESENCES:] / np.sqrt(own[_PRESENCES:] * theirs[_PRESENCES:] + _TINY)
        (same, form, cues), fewer = likeness[:3], np.minimum(own, theirs)
        clashes, unlisted = shared[2:_PRESENCES]
        length, numeric = np.sqrt(self._dots.diagonal().clip(min=0)) + _TINY, self._numeric / self.size
        size = self.size[one] * self.size[other] / (self.size[one] + self.size[other])
        return Pairs(
            law=self._law(own[:2] + theirs[:2] - shared[:2]) - self._alone[one] - self._alone[other],
            size=size,
            clashes=clashes + same.clip(max=1) * (unlisted - clashes),  # a list of like values is one slot's
            turns=fewer[2],
            kind=form * self._dots[one, other] / (length[one] * length[other]),
            context=likeness[3 + self._echo_parts :].mean(0),
            cues=cues,
            echo=likeness[3 : 3 + self._echo_parts].min(0),
            echoed=fewer[_PRESENCES + 3],
            values=same,
            numeric=np.minimum(numeric[one], numeric[other]),
            belief=self._believed(one, other, size) if self._belief.size else np.zeros(len(size)),
            labels=self._labels[one, other],
        )

    def merge(self, one: int, other: int) -> tuple[int, int]:
        """Add the group that has fewer rows to the other. Return the one that is kept, and the one gone."""
        gone, kept = sorted((one, other), key=lambda group: len(self._rows[group]))
        rows = self._rows[gone]
        block, part = self._table[rows], self._part[rows]
        before = block[:, kept]
        self._table[rows, kept] = after = np.where(part < _PRESENCES, 1, np.hypot(before, block[:, gone]))
        self._rows[kept] = np.concatenate([self._rows[kept], rows[before == 0]])
        gained = np.zeros((len(rows), self._totals.shape[1]), dtype=np.float32)
        gained[np.arange(len(rows)), part] = after - before
        self._shared[kept] += block.T @ gained
        self._shared[:, kept] = self._shared[kept]
        self._totals[kept] += (after + before) @ gained
        self._alone[kept] = self._law(self._totals[kept])
        self._dots[kept] += self._dots[gone]
        self._dots[:, kept] += self._dots[:, gone]
        self._belief[kept] += self._belief[gone]
        if self._votes is not None:
            self._votes[kept] += self._votes[gone]
            self._labels[kept] = self._labels[:, kept] = log_bayes_factor(self._votes, kept)
        self._numeric[kept] += self._numeric[gone]
        self.size[kept] += self.size[gone]
        return kept, gone

    def _law(self, totals: Reals) -> Any:
        """Return `log_law`, given the dialogues and the values in the first two rows."""
        return log_law(totals[0], np.maximum(totals[1], totals[0]), *self._prior)

    def _believed(self, one: Integers, other: Integers, size: Reals) -> Reals:
        own, theirs = (self._belief[group] / self.size[group, None] for group in (one, other))
        believed = np.minimum(own.sum(1), theirs.sum(1))
        return np.asarray((2 * np.minimum(own, theirs).sum(1) - believed) / (believed + size))
