"""The move that groups the system's own mentions, and so finds the slots that it fills by offers.

Users seldom type the name of what they are offered. The system's names, numbers and times are grouped as
the users' chunks are, with each slot's echoes as an anchor. A group that joins no anchor is a new slot. It
gives values if they are said again, as taken offers are and as prices and addresses are not.
"""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from dsi_pyro.core.lattice import NO_WORD, Bag, Form, Response, Turns
from dsi_pyro.models.state.describing import Description, frames, is_entity, is_numeric
from dsi_pyro.models.state.filtering import BACKGROUND, Mentions
from dsi_pyro.models.state.grouping import Grouper, by_topic
from dsi_pyro.models.state.labels import NO_NAME
from dsi_pyro.models.state.moves import Mover, in_order
from dsi_pyro.models.state.roles import Groups
from dsi_pyro.models.state.slots import NEW_STRING, NO_SEED, Inventory, Role
from dsi_pyro.models.state.statistics import echoed_slots, find_rows, system_topic
from dsi_pyro.models.state.updates import taken_share, uptake_counts


def with_offers(
    mover: Mover, inventory: Inventory, mentions: Mentions, guessed: Tensor
) -> tuple[Inventory, Mentions, Tensor]:
    """Add the system's slots to an inventory. `guessed` has the guide's slots for its spans, shape (C,).

    Returns
    -------
    inventory : Inventory
    mentions : Mentions
        The user's, with the slots and styles numbered anew.
    by_system : Tensor, shape (C,)
        The slot of each of the system's spans, or `BACKGROUND`.
    """
    turns, known = mover.turns, len(inventory.slot_topic)
    chosen = mentions.take(mentions.chosen & (inventory.slot_role[mentions.slot] == Role.VALUE))
    topic = system_topic(turns, mover.topic)
    echoed, spans = echoed_slots(turns, mover.topic, chosen, inventory), turns.system.spans
    # A word that users give a slot tells that slot, where a number could be any.
    strings = turns.user.spans.string[chosen.span] * known + chosen.slot
    is_word = (spans.string != NEW_STRING) & ~is_numeric(turns.system, mover.background, mover.sizes)
    told = (
        (echoed == BACKGROUND)
        & (guessed != BACKGROUND)
        & is_word
        & torch.isin(spans.string * known + guessed, strings)
    )
    label = _grouped(mover, topic, torch.where(told, guessed, echoed), known)
    span = (label >= known).nonzero()[:, 0]
    if not len(span):
        return inventory, mentions, label
    group = label[span].unique(return_inverse=True)[1]
    support, odds = _judged(mover, topic, span, group, chosen)
    own_topic = Groups(group).mean(topic[spans.turn[span]]).round().long()
    seed = _free_seeds(mover, inventory, own_topic, group, spans.string[span])
    odds += mover.seed_log_odds(seed)
    kept = (odds > 0) | (support + mover.spec.slot_log_odds > 0)
    label[span] = torch.where(kept, known + kept.cumsum(0) - 1, BACKGROUND)[group]
    if not kept.any():
        return inventory, mentions, label
    new = torch.arange(known, known + int(kept.sum()))
    born = Inventory(
        own_topic[kept],
        torch.where(odds[kept] > 0, Role.VALUE, Role.BACKGROUND),
        seed[kept],
        odds[kept],
        torch.full_like(new, NO_NAME),
        new,
    )
    joined = Inventory(*map(torch.cat, zip(inventory, born, strict=True)))
    inventory, mentions, number = in_order(joined, _claimed(turns, joined, mentions, label, known))
    return inventory, mentions, number[label]


def _grouped(mover: Mover, topic: Tensor, echoed: Tensor, known: int) -> Tensor:
    """Label the system's chunks with the slots whose echoes they join, or with new groups from `known` on."""
    mirrored, system = _mirrored(mover.turns, mover.sizes.context_words), mover.turns.system
    plain = mover.background.is_ordinary[system.words.word[system.edges()[0]]] & (system.spans.length == 1)
    telling = ~plain | is_entity(system, mover.background, mover.sizes) | (echoed != BACKGROUND)
    label, span_topic, proposed = echoed.clone(), topic[system.spans.turn], system.spans.chunk & telling

    def in_topic(span: Tensor) -> tuple[Tensor, Tensor]:
        slots, anchor = torch.cat([torch.tensor([BACKGROUND]), echoed[span]]).unique(return_inverse=True)
        found = Description(mirrored, span, mover.background, mover.sizes)
        grouper = Grouper(mover.spec, found, torch.zeros(len(span), 0), anchor[1:] - 1)
        return slots, grouper.groups(torch.full_like(span, BACKGROUND), by_value=True, count=1)

    for span, (slots, group) in by_topic(in_topic, span_topic, proposed):
        new = max(known, int(label.max()) + 1) + torch.arange(int(group.max()) + 2 - len(slots))
        label[span] = torch.cat([slots, new])[group + 1]
    return label


def _mirrored(turns: Turns, context_words: int) -> Turns:
    """Put the system in the user's place. Its question is the user's last message."""
    words, count = turns.user.words, turns.batch.turns
    answered = (turns.batch.positions().roll(-1) > 0)[words.turn]
    word = words.word.masked_fill(words.word >= context_words, Form.RARE)
    parts = (
        Bag(words.turn + 1, word).take(answered),
        Bag(torch.arange(count), word.new_full((count,), NO_WORD)),
    )
    question = Bag.concatenate(parts)
    return turns._replace(user=turns.system, question=question.take(question.turn.argsort(stable=True)))


def _judged(
    mover: Mover, topic: Tensor, span: Tensor, group: Tensor, chosen: Mentions
) -> tuple[Tensor, Tensor]:
    """Return G new groups' terms for their size, and their log odds of giving values. Both are (G,)."""
    spec, turns, groups = mover.spec, mover.turns, Groups(group)
    said = turns.system.take(span)
    dialogues = groups.dialogues(turns.batch.turn_dialogue[said.spans.turn], topic[said.spans.turn])
    counts = uptake_counts(turns, chosen.take(chosen.slot < 0), span, group, len(groups.size))
    support = spec.roles.size * (counts.sum(1) / dialogues.sqrt()).log()
    counts += torch.tensor(spec.uptake.worth(2))
    taken = taken_share(counts[:, 1] / counts.sum(1), spec.said_again)
    rivalry = groups.rivalry(said.spans.string - 1, frames(said, mover.sizes))
    odds = (taken * rivalry).clamp(min=1e-9).log() + spec.response_log_odds[Response.ASSENT]
    return support, (odds + support.clamp(max=0) + spec.slot_log_odds).clamp(min=-20)


def _free_seeds(mover: Mover, inventory: Inventory, topic: Tensor, group: Tensor, string: Tensor) -> Tensor:
    """Give G new groups, whose topics have shape (G,), the seeds that no slot of their topic has yet."""
    seed = torch.full_like(topic, NO_SEED)
    for number in topic.unique():
        own = topic[group] == number
        found = torch.tensor(mover.seeds_of(group[own], string[own]))
        free = ~torch.isin(found, inventory.slot_seed[inventory.slot_topic == number]) & (found != NO_SEED)
        seed[free.nonzero()[:, 0]] = found[free]
    return seed


def _claimed(turns: Turns, inventory: Inventory, mentions: Mentions, label: Tensor, known: int) -> Mentions:
    """Give a new slot the user's mentions of its offers, where they are in no slot that gives values."""
    dialogue, gives = turns.batch.turn_dialogue, inventory.slot_role == Role.VALUE
    offers = (label >= known) & gives[label]
    system = turns.system.spans.take(offers)
    source = find_rows(
        (dialogue[system.turn], system.key, inventory.slot_topic[label[offers]]),
        (dialogue[mentions.turn], turns.user.spans.key[mentions.span], inventory.slot_topic[mentions.slot]),
    )
    moved, slot, style = (source >= 0) & ~gives[mentions.slot], mentions.slot.clone(), mentions.style.clone()
    slot[moved] = label[offers][source[moved]]
    style[moved] = torch.searchsorted(inventory.style_slot, slot[moved])
    return replace(mentions, slot=slot, style=style)
