"""The moves that change which slots there are, which no gradient would: births, splits, merges and deaths."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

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
            belief = self.seeded.T[found.string] * self._strengths
            grouper = Grouper(self.spec, found, belief, torch.full_like(span, BACKGROUND))
            own = grouper.groups(label[span], by_value, 1 if starting else self.spec.search.votes)
            if (kept := own != BACKGROUND).any():
                slot[span[kept]], style[span] = len(seeds) + own[kept], grouper.styles(own)
                seeds += self._seeds_of(own[kept], belief[kept] > 0)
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
            signs = signs_of(
                self.turns, self.topic, span, self.background, self.sizes, self.spec.search.opening
            )
            closing = float(closing_turns(self.turns).float().mean())
            role[used], odds[used] = judge_groups(
                signs, group, closing, self.spec.roles, self.spec.slot_log_odds
            )
        odds += pad(self._strengths, (0, 1))[seed]  # each observation that a seed is worth is a nat
        return role.masked_fill(odds > 0, Role.VALUE), odds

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

    @property
    def _strengths(self) -> Tensor:
        return torch.tensor([seed.strength for seed in self.spec.seeds])

    def _seeds_of(self, group: Tensor, has_value: Tensor) -> list[int]:
        """List each group's seed. A seed goes to the group with most of its values, shape (M, seeds)."""
        counts = torch.zeros(int(group.max()) + 1, has_value.shape[1]).index_add(0, group, has_value.float())
        seeds = [NO_SEED] * len(counts)
        while counts.numel() and counts.max() >= self.spec.search.least:
            number, seed = divmod(int(counts.argmax()), counts.shape[1])
            seeds[number], counts[number], counts[:, seed] = seed, 0, 0
        return seeds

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
