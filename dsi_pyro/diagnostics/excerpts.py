"""Masked stretches of dialogues in which one slot's values are marked, for the report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import pandas as pd

from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.tracked import Tracked
from dsi_pyro.text.identifiers import UNSPACED, Span

SHOWN_CHANGES, OFFER_REACH = 3, 6
"""An excerpt has so many of a slot's changes. An offer is sought in so many messages before its change."""
OFTEN_CORRECTED = 0.05
CONTEXT = 160
"""The characters that a long message keeps at its ends, and on each side of a mark."""


class Message(NamedTuple):
    """A message of an excerpt.

    Attributes
    ----------
    speaker : {"user", "system"}
    pieces : list of (str, bool)
        Its text, and whether each stretch is marked.
    skipped : int
        The messages that are left out before it.
    change : str or None
        What it sets the slot to, which is empty if it clears it.
    corrects : bool
        Whether the slot held a value before.
    """

    speaker: str
    pieces: list[tuple[str, bool]]
    skipped: int
    change: str | None
    corrects: bool


class Excerpts:
    """Cuts excerpts from tracked dialogues, each of which is masked once."""

    def __init__(self, fit: Fit, tracked: Tracked) -> None:
        self._tracked = tracked
        self._masked = cache(lambda dialogue: fit.masked(tracked.predictions[dialogue]))
        self._updates = dict(iter(tracked.updates.groupby(["topic", "slot"])))

    def of_slot(self, topic: int, slot: str, count: int) -> list[list[Message]]:
        """Return a dialogue for each of a slot's commonest values. If corrections are common, one has one."""
        if (own := self._updates.get((topic, slot))) is None:
            return []
        first = own.drop_duplicates("dialogue")
        first = first.sort_values("probability", ascending=False, kind="stable")
        # Each value's clearest dialogue, the commonest value first, and then each one's second.
        by_value = first.groupby("value", dropna=False).dialogue
        ranks = pd.DataFrame({"round": by_value.cumcount(), "rarity": -by_value.transform("size")})
        chosen = first.dialogue[ranks.sort_values(["round", "rarity"], kind="stable").index[:count]].tolist()
        corrected = (
            own[own.dialogue.duplicated()].sort_values("probability", ascending=False).dialogue.tolist()
        )
        if len(corrected) >= OFTEN_CORRECTED * len(first) and count > 1 and set(chosen).isdisjoint(corrected):
            chosen[-1] = corrected[0]
        turns = (own.turn[own.dialogue == dialogue].tolist()[:SHOWN_CHANGES] for dialogue in chosen)
        return [self.around(dialogue, own, slot, 1) for dialogue, own in zip(chosen, turns, strict=True)]

    def around(self, dialogue: int, turns: Sequence[int], slot: str, after: int) -> list[Message]:
        """Return some user turns that change a slot, each with the message before it and so many after."""
        true, masked = self._tracked.predictions[dialogue], self._masked(dialogue)
        assert masked.dialogue is not None
        messages = masked.dialogue.turns
        places = [place for place, message in enumerate(messages) if message.speaker == "user"]
        marks = dict(mark for turn in turns for mark in _marks(true, turn, places[turn], slot))
        changes, shown = {places[turn]: turn for turn in turns}, set(marks)
        for place in changes:
            shown.update(range(max(0, place - 1), min(len(messages), place + after + 1)))
        found, last = [], -1
        for place in sorted(shown):
            change, corrects = None, False
            if (turn := changes.get(place)) is not None:
                heard = masked.turns[turn]
                change = ", ".join(heard.lists.get(slot) or [heard.update[slot] or ""])
                corrects = turn > 0 and slot in masked.turns[turn - 1].state
            pieces = _pieces(messages[place].text, marks.get(place, []))
            found.append(Message(messages[place].speaker, pieces, place - last - 1, change, corrects))
            last = place
        return found


def _marks(true: DialoguePrediction, turn: int, place: int, slot: str) -> Iterator[tuple[int, list[Span]]]:
    """Yield the message that has a change's value, with its spans: the user's own, or an offer before it."""
    assert true.dialogue is not None
    if givers := true.turns[turn].givers(slot):
        yield place, [(mention.start, mention.end) for mention in givers]
    elif value := true.turns[turn].update[slot]:
        letter = rf"[^\W{UNSPACED}]"
        spelled = re.compile(rf"(?<!{letter}){re.escape(value)}(?!{letter})", re.IGNORECASE)
        for earlier in reversed(range(max(0, place - OFFER_REACH), place)):
            message = true.dialogue.turns[earlier]
            if message.speaker == "system" and (offer := spelled.search(message.text)):
                yield earlier, [offer.span()]
                return


def _pieces(text: str, spans: list[Span]) -> list[tuple[str, bool]]:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [(_abridged(text[done:start]), False), (text[start:end], True)]
            done = end
    return [*pieces, (_abridged(text[done:]), False)]


def _abridged(text: str) -> str:
    return f"{text[:CONTEXT]} […] {text[-CONTEXT:]}" if len(text) > 3 * CONTEXT else text
