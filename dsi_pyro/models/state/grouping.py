"""Grouping one topic's mentions: splitting them into pieces, merging those, and voting among tries."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.models.state.describing import Description
from dsi_pyro.models.state.filtering import BACKGROUND
from dsi_pyro.models.state.merging import merge_groups
from dsi_pyro.models.state.roles import equals
from dsi_pyro.models.state.settings import StateSettings

MOST_PIECES, MOST_STRINGS = 8, 300
"""Bounds on the work: the parts that one cut of a slot makes, and the strings of a topic that stand alone."""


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
            own = group == number
            style[own] = k_means(self.found.context_point[own], self._piece_count(own))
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
            own = (cell == number) & (piece < 0)
            if slot[own][0] == BACKGROUND:
                parts = k_means(found.value_point[own], round(int(own.sum()) ** 0.5))
            elif not by_value and found.bare[own][0]:
                parts = k_means(found.question_point[own], min(MOST_PIECES, round(int(own.sum()) ** 0.5)))
            else:
                points = found.value_point if by_value else found.context_point
                parts = k_means(points[own], self._piece_count(own))
            piece[own] = int(piece.max()) + 1 + parts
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
        return min(MOST_PIECES, 1 + int((int(own.sum()) / self.spec.search.piece) ** 0.5))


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
    square = points.square().sum(1)
    centres = points[torch.randint(len(points), (1,))]
    distance = (points - centres).square().sum(1)
    while len(centres) < clusters and distance.max() > 1e-4:  # greedy k-means++
        tried = torch.multinomial(distance.clamp(min=0), 4, replacement=True)
        after = torch.minimum(
            distance[:, None], square[:, None] - 2 * points @ points[tried].T + square[tried]
        )
        best = after.sum(0).argmin()
        centres, distance = torch.cat([centres, points[tried[best], None]]), after[:, best]
    for _ in range(rounds):
        label = (points @ centres.T - 0.5 * centres.square().sum(1)).argmax(1)
        sizes = torch.bincount(label, minlength=len(centres))
        centres = (torch.zeros_like(centres).index_add(0, label, points) / sizes[:, None])[sizes > 0]
    return label
