"""The moves that change which slots there are, which no gradient would: births, splits, merges and deaths."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from dsi_pyro.core.lattice import Meaning, SpanSizes, Turns
from dsi_pyro.models.state.background import Background
from dsi_pyro.models.state.describing import Description, closing_turns, signs_of
from dsi_pyro.models.state.filtering import BACKGROUND, Mentions
from dsi_pyro.models.state.grouping import MOST_PIECES, Grouper
from dsi_pyro.models.state.joining import join_replies, whole_replies
from dsi_pyro.models.state.roles import judge_groups
from dsi_pyro.models.state.settings import StateSettings
from dsi_pyro.models.state.slots import NO_SEED, Inventory, Role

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
            anchor, seeded = self._seed_anchors(found.string)
            grouper = Grouper(self.spec, found, anchor)
            own = grouper.groups(label[span], by_value, 1 if starting else self.spec.search.votes)
            if (kept := own != BACKGROUND).any():
                slot[span[kept]], style[span] = len(seeds) + own[kept], grouper.styles(own)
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

    def _seed_anchors(self, string: Tensor) -> tuple[Tensor, list[int]]:
        """Hold the mentions of each seed's values together. Returns the anchors, and each one's seed."""
        anchor, seeded = torch.full_like(string, BACKGROUND), list[int]()
        for seed, strings in enumerate(self.seeded):
            own = strings[string] & (anchor == BACKGROUND)
            if own.sum() >= self.spec.search.least:
                anchor[own] = len(seeded)
                seeded.append(seed)
        return anchor, seeded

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
