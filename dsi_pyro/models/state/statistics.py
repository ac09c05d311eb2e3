"""The expected counts that mentions give each of the slots' globals, which a natural step moves towards.

They are the story's counts, and ignore the powers in the density, so the step only approximates its gradient.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.lattice import LONGEST_SPAN, Lattice, Turns
from dsi_pyro.models.state.background import LEVELS, Background, context_bags, marks_of, tally
from dsi_pyro.models.state.filtering import BACKGROUND, Mentions, previous_of
from dsi_pyro.models.state.slots import NEW_STRING, Inventory


def first_mentions(turns: Turns, filled: Mentions) -> tuple[Mentions, Tensor]:
    """Return each slot's first mention in each dialogue, and the words of its message after its first."""
    first = filled.take(
        previous_of(torch.stack([turns.batch.turn_dialogue[filled.turn], filled.slot], 1)) < 0
    )
    words = torch.bincount(turns.user.words.turn, minlength=turns.batch.turns)
    return first, words[first.turn] - turns.user.spans.first[first.span] - 1


def exposures(turns: Turns, topic: Tensor, inventory: Inventory, filled: Mentions) -> tuple[Tensor, Tensor]:
    """Count the user's words in each slot's topic while it is empty, and while it is full. Both are (K,).

    `filled` has the mentions that took place, and `topic` has shape (T,).
    """
    batch, slot_topic = turns.batch, inventory.slot_topic
    words = torch.bincount(turns.user.words.turn, minlength=batch.turns).double()
    topics = int(torch.cat([topic, slot_topic]).max()) + 1
    so_far = tally(torch.arange(batch.turns), topic, words, (batch.turns, topics)).cumsum(0)
    first, rest = first_mentions(turns, filled)
    last_turn = torch.searchsorted(batch.turn_dialogue, batch.turn_dialogue[first.turn], right=True) - 1
    later = so_far[last_turn, slot_topic[first.slot]] - so_far[first.turn, slot_topic[first.slot]]
    full = later.new_zeros(len(slot_topic)).index_add(0, first.slot, rest + later)
    return (so_far[-1, slot_topic] - full).float(), full.float()


def system_topic(turns: Turns, topic: Tensor) -> Tensor:
    """Return the topic of what the system said before each turn: that of the turn that it answers."""
    return torch.where(turns.batch.positions() > 0, topic.roll(1), topic)


def expected_counts(
    turns: Turns,
    topic: Tensor,
    mentions: Mentions,
    by_system: Tensor,
    inventory: Inventory,
    background: Background,
    strings: int,
    discount: float,
) -> dict[str, Tensor]:
    """Return the counts of every site of `Slots` but ``offer_uptake``, by name.

    Parameters
    ----------
    turns : Turns
    topic : Tensor, shape (T,)
    mentions : Mentions
    by_system : Tensor, shape (C,)
        The slot of each of the system's spans, or `BACKGROUND`.
    inventory : Inventory
    background : Background
    strings : int
        L.
    discount : float
        Up to this much of each string's count goes to new strings, as in a Pitman-Yor process.
    """
    slots, styles = len(inventory.slot_topic), len(inventory.style_slot)
    said, slot, weight = turns.user.take(mentions.span), mentions.slot, mentions.probability
    width, (row, inside) = background.contexts.shape[-1], said.inside()
    bags = context_bags(said, turns).values()
    contexts = [
        tally(mentions.style[span], word, weight[span] * w, (styles, width)) for span, word, w in bags
    ]
    words = turns.user.words
    free = torch.ones(len(words)).index_add(0, row, -weight[inside]).clamp(min=0)
    offers, spelling = (by_system != BACKGROUND) & brought_up(turns), (background, (slots, strings), discount)
    by_user = _value_counts(said, slot, weight * (1 - mentions.repeats), *spelling)
    offered = _value_counts(turns.system.take(offers), by_system[offers], offers[offers].float(), *spelling)
    return {
        **law_counts(turns, topic, mentions, inventory),
        **{name: counts + offered[name] for name, counts in by_user.items()},
        "slot_marks": _mark_counts(said, slot, weight, slots),
        "slot_styles": tally(slot, mentions.style, weight, (slots, styles)),
        "style_contexts": torch.stack(contexts, 1),
        "background_words": _background_counts(topic[words.turn], words.word, free, background),
        **_system_counts(turns, topic, by_system, inventory, width),
    }


def _background_counts(topic: Tensor, word: Tensor, free: Tensor, background: Background) -> Tensor:
    """Count the words outside mentions, less one for a word that is mostly in them, shape (D, V).

    Otherwise a value that was missed once would be known to the background, and be missed from then on.
    """
    outside, said = (tally(topic, word, x, background.words.shape) for x in (free, torch.ones_like(free)))
    return (outside - (said - outside) / said.clamp(min=1)).clamp(min=0)


def law_counts(turns: Turns, topic: Tensor, mentions: Mentions, inventory: Inventory) -> dict[str, Tensor]:
    """Return the counts of (no, yes) for the sites of the fill, revision and repeat rates, each (K, 2)."""
    empty, full = exposures(turns, topic, inventory, mentions.take(mentions.chosen))
    kinds = mentions.fills, ~mentions.fills * (1 - mentions.repeats), mentions.repeats
    fills, revisions, repeats = (
        torch.zeros(len(empty)).index_add(0, mentions.slot, mentions.probability * kind) for kind in kinds
    )
    # Revisions have the rate fill × revise, so their trials are the mentions that an empty slot would get.
    would_fill = full * fills / empty.clamp(min=1)
    return {
        "slot_fills": _outcomes(fills, empty),
        "slot_revisions": _outcomes(revisions, would_fill),
        "slot_repeats": _outcomes(repeats, full),
    }


def _outcomes(events: Tensor, trials: Tensor) -> Tensor:
    return torch.stack([(trials - events).clamp(min=0), events], -1)


def _value_counts(
    said: Lattice,
    slot: Tensor,
    drawn: Tensor,
    background: Background,
    shape: tuple[int, int],
    discount: float,
) -> dict[str, Tensor]:
    string, slots = said.spans.string.long(), shape[0]
    strings = tally(slot, string, drawn, shape)
    # A string that was drawn n times was spelled anew about √n times, as a Pitman-Yor process has it.
    spelled = drawn / torch.where(string == NEW_STRING, 1, strings[slot, string].clamp(min=1).sqrt())
    moved = strings.clamp(max=discount)
    strings = (strings - moved).index_add(1, torch.tensor([NEW_STRING]), moved.sum(1, keepdim=True))
    word_class, classes = background.word_class[said.words.word], int(background.word_class.max()) + 1
    row, inside = said.inside()
    anywhere = tally(slot[inside], word_class[row], spelled[inside], (slots, classes))
    edges = (tally(slot, word_class[edge], spelled, (slots, classes)) for edge in said.edges())
    return {
        "slot_strings": strings,
        "slot_lengths": tally(slot, said.spans.length - 1, spelled, (slots, LONGEST_SPAN)),
        "slot_classes": torch.stack([anywhere, *edges], 1),
    }


def _mark_counts(said: Lattice, slot: Tensor, weight: Tensor, slots: int) -> Tensor:
    return torch.stack([tally(slot, mark, weight, (slots, LEVELS)) for mark in marks_of(said.spans).T], 1)


def echoed_slots(turns: Turns, topic: Tensor, chosen: Mentions, inventory: Inventory) -> Tensor:
    """Label the system's spans, shape (C,), that say a value which the user gives a slot at any time."""
    dialogue, spans = turns.batch.turn_dialogue, turns.system.spans
    by_user = dialogue[chosen.turn], turns.user.spans.key[chosen.span], inventory.slot_topic[chosen.slot]
    by_system = dialogue[spans.turn], spans.key, system_topic(turns, topic)[spans.turn]
    return pad(chosen.slot, (0, 1), value=BACKGROUND)[find_rows(by_user, by_system)]


def brought_up(turns: Turns) -> Tensor:
    """Tell whether each of the system's spans is in the first message that has its words, shape (C,)."""
    return messages_with(turns)[0] == 2 * turns.system.spans.turn


def messages_with(turns: Turns) -> tuple[Tensor, Tensor]:
    """Return the first and the last message that has each of the system's spans' words, both of shape (C,).

    The system speaks first in a turn t, so its message is 2t, and the user's 2t + 1.
    """
    system, user = turns.system.spans, turns.user.spans
    message, key = torch.cat([2 * system.turn, 2 * user.turn + 1]), torch.cat([system.key, user.key])
    said = (turns.batch.turn_dialogue[message // 2] << 32 | key).unique(return_inverse=True)[1]
    first, last = (
        message.scatter_reduce(0, said, message, end, include_self=False)[said[: len(system)]]
        for end in ("amin", "amax")
    )
    return first, last


def _system_counts(
    turns: Turns, topic: Tensor, label: Tensor, inventory: Inventory, width: int
) -> dict[str, Tensor]:
    system, slots, topic = turns.system, len(inventory.slot_topic), system_topic(turns, topic)
    said, slot = system.take(label != BACKGROUND), label[label != BACKGROUND]
    bags = context_bags(said).values()
    contexts = [tally(slot[span], word, weight, (slots, width)) for span, word, weight in bags]
    topics = int(torch.cat([topic, inventory.slot_topic]).max()) + 1
    words = torch.bincount(topic[system.words.turn], minlength=topics)[inventory.slot_topic]
    return {
        "system_mentions": _outcomes(torch.bincount(slot, minlength=slots).float(), words.float()),
        "system_contexts": torch.stack(contexts, 1),
        "system_marks": _mark_counts(said, slot, torch.ones(len(slot)), slots),
    }


def find_rows(among: tuple[Tensor, ...], wanted: tuple[Tensor, ...]) -> Tensor:
    """Return the first row of the columns `among` that equals each row of `wanted`, or -1.

    The columns hold whole numbers from 0, and have shapes (m,) and (n,). The result has shape (n,).
    """
    rows = len(among[0])
    key = torch.zeros(rows + len(wanted[0]), dtype=torch.long)
    if not (rows and len(key) > rows):
        return torch.full(wanted[0].shape, -1)
    for column in map(torch.cat, zip(among, wanted, strict=True)):
        key = key * (int(column.max()) + 1) + column
    known, order = key[:rows].sort(stable=True)
    place = torch.searchsorted(known, key[rows:]).clamp(max=rows - 1)
    return torch.where(known[place] == key[rows:], order[place], -1)
