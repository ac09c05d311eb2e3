"""Grouping one topic's mentions: splitting them into pieces, merging those, and voting among tries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.sparse import csc_array
from torch import Tensor

from dsi_pyro.core.forking import even_shares, forked
from dsi_pyro.core.randomness import draw_seed, seeded
from dsi_pyro.models.state.describing import Description
from dsi_pyro.models.state.filtering import BACKGROUND
from dsi_pyro.models.state.merging import merge_groups
from dsi_pyro.models.state.roles import equals
from dsi_pyro.models.state.segmentation import Integers
from dsi_pyro.models.state.settings import StateSettings

MOST_PIECES, MOST_STRINGS = 8, 300
"""Bounds on the work: the parts that one cut of a slot makes, and the strings of a topic that stand alone."""
FORKED_SPANS = 10_000
"""With fewer spans, other processes would take longer to start than they save."""

Result = TypeVar("Result")


def by_topic(
    work: Callable[[Tensor], Result], topic: Tensor, proposed: Tensor
) -> list[tuple[Tensor, Result]]:
    """Return each topic's proposed spans, and `work` of them. `topic` and `proposed` have shape (C,).

    The topics share the cores. Each has a seed of its own, so the draws don't depend on the cores.
    """
    spans = [(proposed & (topic == number)).nonzero()[:, 0] for number in topic[proposed].unique().tolist()]
    seeds = [draw_seed() for _ in spans]

    def run(number: int) -> Result:
        with seeded(seeds[number]):
            return work(spans[number])

    shares, results = even_shares([len(own) for own in spans]), dict[int, Result]()
    mapped = forked if proposed.sum() >= FORKED_SPANS else map
    for found in mapped(lambda share: {number: run(number) for number in share}, shares):
        results |= found
    return [(own, results[number]) for number, own in enumerate(spans)]


@dataclass(frozen=True)
class Grouper:
    """Groups M mentions of one topic.

    Attributes
    ----------
    spec : DSIState
    found : Description
    belief : Tensor, shape (M, seeds)
        The strength of each seed that has a mention's value.
    anchor : Tensor, shape (M,)
        The group, from 0, that a mention is held in, or `BACKGROUND`. No two of these are merged.
        Several tries would renumber them.
    votes : Tensor, shape (M, N + 1), optional
        What each is labelled as.
    """

    spec: StateSettings
    found: Description
    belief: Tensor
    anchor: Tensor
    votes: Tensor | None = None

    def groups(self, slot: Tensor, by_value: bool, count: int) -> Tensor:
        """Return each mention's group or `BACKGROUND`, given its slot so far. Both have shape (M,).

        So many random tries are made, and vote.
        """
        cell, is_family = self._cells(slot, by_value)
        family = (cell + 1) * is_family
        tries = [self.merged(self._pieces(slot, cell, by_value), family) for _ in range(count)]
        if count == 1:
            return tries[0]
        return self.merged(majority(torch.stack(tries, 1), self.spec.search.least))

    def styles(self, group: Tensor) -> Tensor:
        """Return each mention's style within its group, shape (M,)."""
        style, sizes = torch.zeros_like(group), torch.bincount(group[group != BACKGROUND])
        for number in (sizes >= self.spec.search.piece).nonzero()[:, 0].tolist():
            own = (group == number).nonzero()[:, 0]
            style[own] = k_means(self.found.context_point.index_select(0, own), self._piece_count(own))
        return style

    @property
    def _anchors(self) -> int:
        return int(self.anchor.max()) + 1

    def _pieces(self, slot: Tensor, cell: Tensor, by_value: bool) -> Tensor:
        """Split the slots, and the background's chunks. The anchors are the first pieces."""
        found, piece = self.found, self.anchor.clone()
        # All the mentions of a word are evidence of its kind, so a common one is kept together.
        pair, counts = (found.string * (int(slot.max()) + 2) + slot + 1).unique(False, True, True)[1:]
        ranked = counts[pair[found.is_word].unique()].sort(descending=True).values
        few = max([self.spec.merging.few, *ranked[MOST_STRINGS:][:1].tolist()])
        whole = found.is_word & (counts[pair] > few) & ((slot == BACKGROUND) | by_value) & (piece < 0)
        piece[whole] = self._anchors + pair[whole].unique(return_inverse=True)[1]
        for number in cell[piece < 0].unique().tolist():
            own = ((cell == number) & (piece < 0)).nonzero()[:, 0]
            if slot[own[0]] == BACKGROUND:
                points, parts = found.value_point, round(len(own) ** 0.5)
            elif not by_value and found.bare[own[0]]:
                points, parts = found.question_point, min(MOST_PIECES, round(len(own) ** 0.5))
            else:
                points, parts = found.value_point if by_value else found.context_point, self._piece_count(own)
            piece[own] = int(piece.max()) + 1 + k_means(points.index_select(0, own), parts)
        large = (equals(piece) >= self.spec.search.least) | (self.anchor != BACKGROUND)
        return piece.masked_fill(~large, BACKGROUND)

    def _cells(self, slot: Tensor, by_value: bool) -> tuple[Tensor, Tensor]:
        """Make a first cut of the slots, and tell whether each mention's cell is a family."""
        if by_value:
            return slot, slot != BACKGROUND
        # Roles differ most in the word before them. Bare answers differ only in their question, which the
        # other mentions' contexts would drown.
        common = equals(slot, self.found.left) >= (equals(slot) / MOST_PIECES).clamp(
            min=self.spec.search.piece
        )
        cut = torch.where(self.found.bare, 1, (2 + self.found.left) * common) * (slot != BACKGROUND)
        return slot * (int(cut.max()) + 1) + cut, cut > 1

    def merged(self, piece: Tensor, family: Tensor | None = None) -> Tensor:
        """Merge pieces into groups, numbered from 0. Both have shape (M,), and may be `BACKGROUND`.

        The pieces of a family go first. Two roles show their clashes only once each is nearly whole.
        """
        spec, kept, group = self.spec, piece != BACKGROUND, piece.clone()
        if kept.any():
            keep, revise = spec.revisions.worth(2)
            piece = piece[kept].unique(return_inverse=True)[1]
            votes = None if self.votes is None else self.votes[kept]
            merged = merge_groups(
                replace(self.found.traits(kept), belief=self.belief[kept], votes=votes),
                piece,
                spec.merging,
                (keep, revise),
                spec.slot_log_odds,
                self._anchors,
                None
                if family is None
                else piece.new_zeros(int(piece.max()) + 1).index_put((piece,), family[kept]),
            )
            group[kept] = merged[piece].unique(return_inverse=True)[1]
        return group

    def _piece_count(self, own: Tensor) -> int:
        return min(MOST_PIECES, 1 + int((len(own) / self.spec.search.piece) ** 0.5))


def majority(groups: Tensor, least: int) -> Tensor:
    """Combine R groupings of M mentions, shape (M, R), into one, shape (M,).

    Mentions that all groupings keep together are a core. From the largest down, each core joins the leader
    that most groupings put it with, or else leads a group.
    """
    cores, core, sizes = groups.unique(dim=0, return_inverse=True, return_counts=True)
    rows = cores.numpy()
    leaders = rows[:0]
    group, half = torch.full((len(cores),), BACKGROUND), groups.shape[1] / 2
    for number in sizes.argsort(descending=True, stable=True).tolist():
        votes = ((leaders == rows[number]) & (rows[number] != BACKGROUND)).sum(1)
        if len(leaders) and votes.max() > half:
            group[number] = int(votes.argmax())
        elif sizes[number] >= least and (rows[number] != BACKGROUND).sum() > half:
            group[number] = len(leaders)
            leaders = np.vstack([leaders, rows[number]])
    return group[core]


def k_means(points: Tensor, clusters: int, rounds: int = 8) -> Tensor:
    """Label points, shape (n, E), with at most so many clusters. Returns shape (n,).

    A move makes thousands of small calls, on which scikit-learn's checks would cost more than the work.
    """
    rows, rng = points.numpy(), np.random.default_rng(draw_seed())
    square, everyone = np.einsum("ne,ne->n", rows, rows), np.arange(len(rows))

    def distances(tried: Integers) -> Any:
        return (square - 2 * (rows @ rows[tried].T).T + square[tried, None]).clip(min=0)

    chosen = [rng.integers(len(rows))]
    distance = distances(np.array(chosen))[0]
    while len(chosen) < clusters and distance.max() > 1e-4:  # greedy k-means++
        sums = distance.cumsum(dtype=np.float64)
        tried = sums.searchsorted(rng.random(4) * sums[-1])
        after = np.minimum(distance, distances(tried))
        best = after.sum(1).argmin()
        chosen.append(tried[best])
        distance = after[best]
    centres, label = rows[chosen], None
    for _ in range(rounds):
        last, label = label, (rows @ centres.T - 0.5 * np.einsum("ke,ke->k", centres, centres)).argmax(1)
        if last is not None and (label == last).all():
            break
        sizes = np.bincount(label).astype(rows.dtype)
        means = csc_array((1 / sizes[label], label, np.append(everyone, len(rows))), (len(sizes), len(rows)))
        centres = (means @ rows)[sizes > 0]
    return torch.from_numpy(label)
