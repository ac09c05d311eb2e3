"""From the scores of a label's choices to the named slots' events, a turn at a time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.models.state.choices import Choices
from dsi_pyro.models.state.filtering import Mentions
from dsi_pyro.models.state.labels import NO_NAME, touching
from dsi_pyro.models.state.reading import Reading
from dsi_pyro.models.state.updates import Event, Source

LEAST_SCORE = -7.0
"""Choices that score less are left out, which saves most of the work."""


def decide(
    reading: Reading, choices: Choices, score: Tensor, least_odds: float | None
) -> tuple[list[list[Event]], Mentions]:
    """Return each turn's events and the mentions in them, with the named slots' decided by these scores.

    Parameters
    ----------
    reading : Reading
        Its ``recall.held`` is brought up to date.
    choices : Choices
    score : Tensor, shape (R, 2)
        For an empty name, and for a full one.
    least_odds : float or None
        A name's likeliest new value is taken at these odds against keeping the old. ``None`` draws one.
    """
    likely = score.amax(1) > LEAST_SCORE
    choices, score = choices.take(likely), score[likely].double()
    position, probability = reading.turns.batch.positions()[choices.turn], score.new_zeros(len(choices))
    for rows in position.argsort(stable=True).split(position.bincount().tolist() or [0]):
        row, sure = _step(reading, choices.take(rows), score[rows], least_odds)
        probability[rows[row]] = sure
    return _in_place_of_named(reading, choices.take(probability > 0), probability[probability > 0].float())


def _step(
    reading: Reading, choices: Choices, score: Tensor, least_odds: float | None
) -> tuple[Tensor, Tensor]:
    """Take one turn of each dialogue. Returns the rows that are chosen, and their values' probabilities."""
    held, dialogue = reading.recall.held, reading.turns.batch.turn_dialogue[choices.turn]
    carried, before = choices.source == Source.SLOT, held[dialogue, choices.name]
    key = torch.where(carried, held[dialogue, choices.which * carried], choices.key)
    possible = torch.where(choices.source == Source.NOTHING, before, key) != 0
    odds = torch.where(before == 0, score[:, 0], score[:, 1]).exp() * possible
    cell = (dialogue * held.shape[1] + choices.name).unique(return_inverse=True)[1]
    value = (cell * 2**32 + key).unique(return_inverse=True)[1]
    of_value, of_cell, of_old = (
        torch.zeros_like(odds).index_add(0, group, x)[group]
        for group, x in ((value, odds), (cell, odds), (cell, odds * (key == before)))
    )
    probability = of_value / (1 + of_cell)
    if least_odds is None:
        # Of exponential clocks that run at the odds, the first to ring is a draw.
        rank = odds / torch.empty_like(odds).exponential_()
        wins = rank * torch.empty_like(odds).exponential_()[cell] > 1
        order = rank.argsort(descending=True, stable=True)
    else:
        wins = of_value > torch.where(key == before, 1, least_odds * (1 + of_old))
        # Of the choices that give the likeliest value, the user's own words go first.
        order = torch.from_numpy(np.lexsort((-odds, choices.source != Source.USER, -probability)))
    row = order[wins[order]]
    row = row[_compatible(reading, choices.take(row))]
    held[dialogue[row], choices.name[row]] = key[row]
    return row, probability[row]


def _compatible(reading: Reading, choices: Choices) -> list[int]:
    """List the choices that have neither the name nor a word of an earlier one in their turn."""
    said = choices.source == Source.USER
    first, length = torch.zeros(2, len(choices), dtype=torch.long)
    spans = reading.turns.user.spans.take(choices.which[said])
    first[said], length[said] = spans.first.long(), spans.length.long()
    rows, used = [], set[tuple[int, int]]()
    columns = (column.tolist() for column in (choices.turn, choices.name, first, first + length))
    for row, (turn, name, start, end) in enumerate(zip(*columns, strict=True)):
        if used.isdisjoint(own := {(turn, part) for part in (-1 - name, *range(start, end))}):
            used |= own
            rows.append(row)
    return rows


def _in_place_of_named(
    reading: Reading, chosen: Choices, probability: Tensor
) -> tuple[list[list[Event]], Mentions]:
    """Replace the named slots' events, and the mentions that share a word with a chosen span."""
    inventory, home = reading.evidence.inventory, reading.names.home
    said = chosen.source == Source.USER
    ours = Mentions.certain(reading.turns, chosen.which[said], *[home[chosen.name[said]]] * 2)
    others = _kept(reading, ours)
    # All the slots of one name report under its home.
    named = inventory.slot_name != NO_NAME
    reported = torch.where(named, home[inventory.slot_name], torch.arange(len(named)))
    stated = Mentions.concatenate([others, replace(ours, probability=probability[said])])
    slot = reported[stated.slot]
    style = torch.where(named[slot], torch.searchsorted(inventory.style_slot, slot), stated.style)
    kept, is_named, slots = set(others.span.tolist()), named.tolist(), reported.tolist()
    events = [
        [
            Event(slots[slot], source, slots[which] if source == Source.SLOT else which)
            for slot, source, which in own
            if (which in kept if source == Source.USER else not is_named[slot])
        ]
        for own in reading.events
    ]
    carried = chosen.source == Source.SLOT
    which = torch.where(carried, home[chosen.which * carried], chosen.which)
    order = (~carried).argsort(stable=True)  # a value is carried from the state before the turn
    rows = (column[order].tolist() for column in (chosen.turn, home[chosen.name], chosen.source, which))
    for turn, number, source, index in zip(*rows, strict=True):
        events[turn].append(Event(number, Source(source), index))
    return events, replace(stated, slot=slot, style=style).take(stated.span.argsort(stable=True))


def _kept(reading: Reading, ours: Mentions) -> Mentions:
    """Return the guide's mentions that stand: of unnamed slots, and a named one's earlier list items."""
    user, slot_name = reading.turns.user, reading.evidence.inventory.slot_name
    found = reading.mentions.take(reading.mentions.chosen)
    taken = torch.zeros_like(user.spans.chunk).index_fill(0, ours.span, True)
    last = torch.full((reading.turns.batch.turns, len(reading.names.home)), -1)
    last[ours.turn, slot_name[ours.slot]] = ours.span
    name = slot_name[found.slot]
    later, (first, _) = last[found.turn, name], user.edges()
    conjunctions = reading.evidence.background.is_conjunction[user.words.word].cumsum(0)[first]
    listed = (later > found.span) & (conjunctions[later] > conjunctions[found.span])
    stands = (name == NO_NAME) | (listed & ~user.spans.denied[found.span])
    return found.take(stands & ~touching(user, taken)[found.span])
