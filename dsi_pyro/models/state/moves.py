"""The moves that change which slots there are, which no gradient would: births, splits, merges and deaths."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.lattice import Meaning, SpanSizes, Turns
from dsi_pyro.models.state.background import Background
from dsi_pyro.models.state.describing import Description, closing_turns, signs_of
from dsi_pyro.models.state.filtering import BACKGROUND, Mentions
from dsi_pyro.models.state.grouping import MOST_PIECES, Grouper, by_topic
from dsi_pyro.models.state.joining import join_replies, whole_replies
from dsi_pyro.models.state.labels import CERTAIN, NO_NAME, Labels, touching
from dsi_pyro.models.state.naming import by_name, name_topics, with_every_name
from dsi_pyro.models.state.roles import Verdicts, judge_groups
from dsi_pyro.models.state.settings import StateSettings
from dsi_pyro.models.state.slots import NO_SEED, Inventory, Role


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

    def start(self) -> tuple[Inventory, Mentions]:
        """Group the chunks of each topic by their values, merge the groups once, and judge them."""
        spans = self.turns.user.spans
        label = torch.full((len(spans),), BACKGROUND)
        return self._grouped(self._chunks(), lambda grouper, span: grouper.groups(label[span], True, 1))

    def regroup(self, label: Tensor, by_value: bool) -> tuple[Inventory, Mentions]:
        """Join and split the slots, add groups of the background's chunks, merge all, and judge roles.

        Parameters
        ----------
        label : Tensor, shape (C,)
            Each span's slot or `BACKGROUND`.
        by_value : bool
            Split slots by their values, and not by their contexts.
        """
        search, user = self.spec.search, self.turns.user
        label = self._on_labelled(join_replies(self.turns, self.background, label, search))
        # A reply in which no value was found may be one, as free text.
        prose = whole_replies(self.turns, self.background) & (user.spans.length > search.prose)
        proposed = (label != BACKGROUND) | ((self._chunks() | prose) & ~touching(user, label != BACKGROUND))
        return self._grouped(
            proposed, lambda grouper, span: grouper.groups(label[span], by_value, search.votes)
        )

    def settle(self, label: Tensor) -> tuple[Inventory, Mentions]:
        """Merge and judge the slots as they have been fitted, with no split and no birth."""
        label = self._on_labelled(label)
        return self._grouped(label != BACKGROUND, lambda grouper, span: grouper.merged(label[span]))

    def _on_labelled(self, label: Tensor) -> Tensor:
        """Give each labelled span the slot of a mention that it overlaps, which its label then speaks for."""
        if not (labels := Labels.of(self.turns.batch)):
            return label
        user, (word, span) = self.turns.user, self.turns.user.inside()
        by_word = torch.full((len(user.words),), BACKGROUND).scatter_reduce(0, word, label[span], "amax")
        return torch.where(
            labels.span_name != NO_NAME, label.scatter_reduce(0, span, by_word[word], "amax"), label
        )

    def _grouped(
        self, proposed: Tensor, groups: Callable[[Grouper, Tensor], Tensor]
    ) -> tuple[Inventory, Mentions]:
        """Make slots of the proposed spans, shape (C,), where `groups` labels those of one topic."""
        spans, labels = self.turns.user.spans, Labels.of(self.turns.batch)
        if labels:
            given = labels.span_name != NO_NAME
            proposed = given | (proposed & ~touching(self.turns.user, given))
        span_topic, slot = self.topic[spans.turn], torch.full((len(spans),), BACKGROUND)
        style, seeds, names = torch.zeros(len(spans), dtype=torch.long), list[int](), list[int]()

        def in_topic(span: Tensor) -> tuple[Tensor, Tensor, list[int]]:
            found = Description(self.turns, span, self.background, self.sizes)
            belief, votes = self._belief(found.string), labels.votes(self.turns, span) if labels else None
            grouper = Grouper(self.spec, found, belief, torch.full_like(span, BACKGROUND), votes)
            own, name = groups(grouper, span), span[:0]
            if labels and votes is not None:
                own, name = by_name(own, votes, labels.span_name[span], self.spec.labelling.share)
            return own, grouper.styles(own), name.tolist()

        for span, (own, own_style, own_names) in by_topic(in_topic, span_topic, proposed):
            names += own_names
            if (kept := own != BACKGROUND).any():
                slot[span[kept]], style[span] = len(seeds) + own[kept], own_style
                seeds += self.seeds_of(own[kept], spans.string[span[kept]].long())
        names = names or [NO_NAME] * len(seeds)
        inventory, mentions = self._judged(slot, style, *(torch.tensor(x).long() for x in (seeds, names)))
        if labels:
            topics = name_topics(labels, self.topic, len(self.background.words))
            inventory, mentions, _ = in_order(with_every_name(inventory, topics), mentions)
        return inventory, mentions

    def _roles(self, span: Tensor, slot: Tensor, seed: Tensor, name: Tensor) -> Verdicts:
        """Judge K slots, given M spans, their slots, and each slot's seed and name."""
        signs = signs_of(self.turns, self.topic, span, self.background, self.sizes, self.spec.search.opening)
        closing = float(closing_turns(self.turns).float().mean())
        role, odds = judge_groups(signs, slot, closing, self.spec.roles, self.spec.slot_log_odds)
        odds = (odds + self.seed_log_odds(seed)).masked_fill(name != NO_NAME, CERTAIN)
        return Verdicts(role.masked_fill(odds > 0, Role.VALUE), odds)

    def _chunks(self) -> Tensor:
        """Tell whether each span is a chunk, shape (C,). A seed's value replaces one that holds it."""
        user = self.turns.user
        believed = (self._belief(user.spans.string) >= 1).any(1)
        chunks = believed | (user.spans.chunk & ~touching(user, believed))
        return chunks & (user.spans.meaning <= Meaning.YES_OR_NO)

    def _belief(self, string: Tensor) -> Tensor:
        """Return the strength of each seed that has each of M strings, shape (M, seeds)."""
        return self.seeded.T[string] * self._strengths

    @property
    def _strengths(self) -> Tensor:
        return torch.tensor([seed.strength for seed in self.spec.seeds])

    def seed_log_odds(self, seed: Tensor) -> Tensor:
        """Return what slots' seeds, shape (K,), add to their log odds: a nat for each count of strength."""
        return pad(self._strengths, (0, 1))[seed]

    def seeds_of(self, group: Tensor, string: Tensor) -> list[int]:
        """List each group's seed, given M mentions in one topic. A seed goes where most of its values are."""
        has_value = self.seeded.T[string]
        counts = torch.zeros(int(group.max()) + 1, has_value.shape[1]).index_add(0, group, has_value.float())
        seeds = [NO_SEED] * len(counts)
        while counts.numel() and counts.max() >= self.spec.search.least:
            number, seed = divmod(int(counts.argmax()), counts.shape[1])
            seeds[number], counts[number], counts[:, seed] = seed, 0, 0
        return seeds

    def _judged(self, slot: Tensor, style: Tensor, seed: Tensor, name: Tensor) -> tuple[Inventory, Mentions]:
        """Keep the slots that give values or ask for things, and the runners-up. The rest are background."""
        span = (slot != BACKGROUND).nonzero()[:, 0]
        if not len(span):
            return Inventory.empty(), Mentions.certain(self.turns, span, span, span)
        role, odds = self._roles(span, slot[span], seed, name)
        topic = torch.zeros_like(seed).index_put((slot[span],), self.topic[self.turns.user.spans.turn[span]])
        kept = ((role != Role.BACKGROUND) | (odds > self.spec.search.runner_up)).nonzero()[:, 0]
        kept = kept[torch.bincount(slot[span])[kept].argsort(descending=True, stable=True)]
        kept = kept[topic[kept].argsort(stable=True)]
        number = torch.full_like(seed, BACKGROUND).index_put((kept,), torch.arange(len(kept)))
        span = span[number[slot[span]] != BACKGROUND]
        styles, style = (number[slot[span]] * MOST_PIECES + style[span]).unique(return_inverse=True)
        inventory = Inventory(
            topic[kept], role[kept], seed[kept], odds[kept], name[kept], styles // MOST_PIECES
        )
        return inventory, Mentions.certain(self.turns, span, number[slot[span]], style)


def in_order(inventory: Inventory, mentions: Mentions) -> tuple[Inventory, Mentions, Tensor]:
    """Order the slots by topic, and their styles by slot. The last result renumbers spans' labels."""
    order = inventory.slot_topic.argsort(stable=True)
    number = order.argsort()
    style_slot, styles = number[inventory.style_slot].sort(stable=True)
    return (
        Inventory(*(column[order] for column in inventory))._replace(style_slot=style_slot),
        replace(mentions, slot=number[mentions.slot], style=styles.argsort()[mentions.style]),
        pad(number, (0, 1), value=BACKGROUND),
    )
