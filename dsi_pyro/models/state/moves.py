"""The moves that change which slots there are, which no gradient would: births, splits, merges and deaths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.core.lattice import Meaning, SpanSizes, Turns
from dsi_pyro.models.state.background import Background
from dsi_pyro.models.state.describing import Description, closing_turns, signs_of
from dsi_pyro.models.state.filtering import BACKGROUND, Mentions
from dsi_pyro.models.state.joining import join_replies, whole_replies
from dsi_pyro.models.state.merging import merge_groups
from dsi_pyro.models.state.roles import judge_groups
from dsi_pyro.models.state.settings import StateSettings
from dsi_pyro.models.state.slots import NO_SEED, Inventory, Role

MOST_PIECES, MOST_STRINGS = 8, 300
"""Bounds on the work: the pieces of one slot, and the strings of one topic that are groups by themselves."""
NEVER = -20.0
"""The log odds of a slot with no mention."""


@dataclass(frozen=True)
class Mover:
    """Makes moves on a sample of dialogues.

    Attributes
    ----------
    spec : DSIState
    sizes : SpanSizes
    background : Background
    turns : Turns
    topic : Tensor, shape (T,)
    seeded : Tensor, shape (seeds, L)
    """

    spec: StateSettings
    sizes: SpanSizes
    background: Background
    turns: Turns
    topic: Tensor
    seeded: Tensor

    def regroup(self, label: Tensor | None, by_value: bool) -> tuple[Inventory, Mentions]:
        """Join and split the slots, add groups of the background's chunks, merge all, and judge roles.

        Parameters
        ----------
        label : Tensor, shape (C,), or None
            Each span's slot or `BACKGROUND`. At the start there is none.
        by_value : bool
            Split slots by their values, and not by their contexts.
        """
        spans, starting = self.turns.user.spans, label is None
        if label is None:
            label = torch.full((len(spans),), BACKGROUND)
        else:
            label = join_replies(self.turns, self.background, label, self.spec.search)
        proposed = (label != BACKGROUND) | self._free_chunks(label, starting)
        span_topic, slot = self.topic[spans.turn], torch.full_like(label, BACKGROUND)
        style, seeds = torch.zeros(len(spans), dtype=torch.long), list[int]()
        for topic in span_topic[proposed].unique().tolist():
            span = (proposed & (span_topic == topic)).nonzero()[:, 0]
            found = Description(self.turns, span, self.background, self.sizes)
            tries = [
                self._grouped(found, label[span], by_value)
                for _ in range(1 if starting else self.spec.search.votes)
            ]
            seeded = tries[0][1]
            own = majority(
                torch.stack([groups for groups, _ in tries], 1), len(seeded), self.spec.search.least
            )
            own = self._merged(found, own, len(seeded))
            if (kept := own != BACKGROUND).any():
                slot[span[kept]], style[span] = len(seeds) + own[kept], self._styles(found, own)
                seeds += [*seeded, *[NO_SEED] * (int(own.max()) + 1 - len(seeded))]
        return self._judged(slot, style, torch.tensor(seeds, dtype=torch.long))

    def roles(self, slot: Tensor, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Return K slots' roles, and their log odds of giving values, both of shape (K,).

        Parameters
        ----------
        slot : Tensor, shape (C,)
            Each span's slot or `BACKGROUND`.
        seed : Tensor, shape (K,)
        """
        role, odds = torch.full_like(seed, Role.BACKGROUND), torch.full(seed.shape, NEVER)
        if len(span := (slot != BACKGROUND).nonzero()[:, 0]):
            used, group = slot[span].unique(return_inverse=True)
            signs = signs_of(self.turns, self.topic, span, self.background, self.sizes)
            closing = float(closing_turns(self.turns).float().mean())
            role[used], odds[used] = judge_groups(
                signs, group, closing, self.spec.roles, self.spec.slot_log_odds
            )
        return role.masked_fill(seed != NO_SEED, Role.VALUE), odds

    def _free_chunks(self, label: Tensor, starting: bool) -> Tensor:
        """Tell whether each span is a chunk that no mention touches, shape (C,)."""
        user = self.turns.user
        taken = torch.zeros(len(user.words)).index_fill(0, user.take(label != BACKGROUND).inside()[0], 1)
        proposed = user.spans.chunk & (user.spans.meaning <= Meaning.YES_OR_NO)
        if not starting:  # a reply in which no value was found may be one, as free text
            proposed |= whole_replies(self.turns, self.background) & (
                user.spans.length > self.spec.search.prose
            )
        return proposed & (user.sums(taken) == 0)

    def _pieces(self, found: Description, slot: Tensor, by_value: bool) -> tuple[Tensor, list[int]]:
        """Split one topic's mentions. The first pieces are those of the seeds that are listed."""
        piece, seeded = torch.full_like(slot, -1), list[int]()
        for seed, strings in enumerate(self.seeded):
            own = strings[found.string] & (piece < 0)
            if own.sum() >= self.spec.search.least:
                piece[own] = len(seeded)
                seeded.append(seed)
        # All the mentions of a word are evidence of its kind, so a common one is kept together.
        pair, counts = ((slot + 1) * self.sizes.values + found.string).unique(False, True, True)[1:]
        ranked = counts[pair[found.is_word].unique()].sort(descending=True).values
        least = max(
            self.spec.merging.few + 1, int(ranked[MOST_STRINGS]) + 1 if len(ranked) > MOST_STRINGS else 0
        )
        whole = found.is_word & (counts[pair] >= least) & ((slot == BACKGROUND) | by_value) & (piece < 0)
        piece[whole] = len(seeded) + pair[whole].unique(return_inverse=True)[1]
        # Roles differ most in the word before them, so a common one makes a first cut.
        cell = (slot + 1) * (self.sizes.context_words + 1)
        _, pair, counts = (cell + found.left).unique(False, True, True)
        common = counts[pair] >= (torch.bincount(slot + 1)[slot + 1] / MOST_PIECES).clamp(
            min=self.spec.search.piece
        )
        cell += (1 + found.left) * (common & (slot != BACKGROUND) & (not by_value))
        # Bare answers differ only in their question, which the other mentions' contexts would drown.
        cell = torch.where(found.bare & (slot != BACKGROUND) & (not by_value), -1 - slot, cell)
        # Cell 0 has the background's chunks, and a negative cell has a slot's bare answers.
        for number in cell[piece < 0].unique().tolist():
            own = (cell == number) & (piece < 0)
            if number == 0:
                parts = k_means(found.value_point[own], round(int(own.sum()) ** 0.5))
            else:
                points = found.value_point if by_value else found.context_point
                parts = k_means(points[own], self._piece_count(int(own.sum())))
            piece[own] = int(piece.max()) + 1 + parts
        return piece, seeded

    def _grouped(self, found: Description, label: Tensor, by_value: bool) -> tuple[Tensor, list[int]]:
        """Split one topic's mentions and merge the pieces. The first groups are the listed seeds'."""
        piece, seeded = self._pieces(found, label, by_value)
        large = (torch.bincount(piece)[piece] >= self.spec.search.least) | (piece < len(seeded))
        return self._merged(found, piece.masked_fill(~large, BACKGROUND), len(seeded)), seeded

    def _merged(self, found: Description, piece: Tensor, seeds: int) -> Tensor:
        """Merge pieces into groups, numbered from 0. Both have shape (M,), and may be `BACKGROUND`."""
        spec, kept, group = self.spec, piece != BACKGROUND, piece.clone()
        if kept.any():
            keep, revise = spec.revisions.worth(2)
            piece = piece[kept].unique(return_inverse=True)[1]
            merged = merge_groups(
                found.traits(kept), piece, spec.merging, (keep, revise), spec.slot_log_odds, seeds
            )
            group[kept] = merged[piece].unique(return_inverse=True)[1]
        return group

    def _styles(self, found: Description, slot: Tensor) -> Tensor:
        """Return each mention's style within its slot."""
        style, sizes = torch.zeros_like(slot), torch.bincount(slot[slot != BACKGROUND])
        for number in (sizes >= self.spec.search.piece).nonzero()[:, 0].tolist():
            own = slot == number
            style[own] = k_means(found.context_point[own], self._piece_count(int(sizes[number])))
        return style

    def _piece_count(self, mentions: int) -> int:
        return min(MOST_PIECES, 1 + int((mentions / self.spec.search.piece) ** 0.5))

    def _judged(self, slot: Tensor, style: Tensor, seed: Tensor) -> tuple[Inventory, Mentions]:
        """Keep the slots that give values or ask for things, and the runners-up. The rest are background."""
        span = (slot != BACKGROUND).nonzero()[:, 0]
        if not len(span):
            return Inventory.empty(), Mentions.certain(self.turns, span, span, span)
        role, odds = self.roles(slot, seed)
        topic = torch.zeros_like(seed).index_put((slot[span],), self.topic[self.turns.user.spans.turn[span]])
        kept = ((role != Role.BACKGROUND) | (odds > self.spec.search.runner_up)).nonzero()[:, 0]
        kept = kept[torch.bincount(slot[span])[kept].argsort(descending=True, stable=True)]
        kept = kept[topic[kept].argsort(stable=True)]
        number = torch.full_like(seed, BACKGROUND).index_put((kept,), torch.arange(len(kept)))
        span = span[number[slot[span]] != BACKGROUND]
        styles, style = (number[slot[span]] * MOST_PIECES + style[span]).unique(return_inverse=True)
        inventory = Inventory(topic[kept], role[kept], seed[kept], odds[kept], styles // MOST_PIECES)
        return inventory, Mentions.certain(self.turns, span, number[slot[span]], style)


def majority(groups: Tensor, seeds: int, least: int) -> Tensor:
    """Combine R groupings of M mentions, shape (M, R), into one, shape (M,).

    Mentions that all groupings keep together are a core. From the largest down, each core joins the leader
    that most groupings put it with, or else leads a group. The seeds' groups keep their numbers.
    """
    cores, core, sizes = groups.unique(dim=0, return_inverse=True, return_counts=True)
    rows = cores.numpy()
    leaders = np.arange(seeds)[:, None].repeat(groups.shape[1], 1)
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
