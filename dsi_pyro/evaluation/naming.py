"""Giving induced slots gold names, in place of the person who would review them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.evaluation.alignment import Aligned, Labels, align
from dsi_pyro.states.equality import is_constant, matches
from dsi_pyro.states.predictions import DialoguePrediction, Update

LEAST_VOTES = 5
LEAST_PRECISION = 0.3
NEW_VOTE, REPEAT_VOTE = 1.0, 0.5
"""What a right value earns when it is new in the gold state, and when that already held it."""

Choice = TypeVar("Choice", bound=Hashable)
Ballot = dict[tuple[str, str | None], float]
"""The votes of one predicted value, by gold slot and constant."""


class SlotName(NamedTuple):
    """What an induced slot stands for.

    Attributes
    ----------
    slot : str
        The gold slot.
    constant : str or None
        The value that any mention stands for, as "parking" may stand for "yes".
    precision : float
        This name's votes for each use of the induced slot in the naming dialogues.
    """

    slot: str
    constant: str | None
    precision: float

    def translate(self, value: str | None) -> str | None:
        """Return the gold slot's value for a value of the induced slot."""
        if self.constant is None or value is None or is_constant(value):
            return value
        return self.constant


def name_slots(
    gold: Corpus, predicted: Sequence[DialoguePrediction], *, one_to_one: bool = False
) -> dict[str, SlotName]:
    """Give each induced slot one gold name, or drop it.

    Parameters
    ----------
    gold : Corpus
        The naming dialogues, with gold states.
    predicted : sequence of DialoguePrediction
    one_to_one : bool
        Give each gold name only to the induced slot that most often sets its new value. By default, any
        number of induced slots may share a name.

    Returns
    -------
    dict of str to SlotName
        The induced slots that earned a name, from the least precise to the most.
    """
    return name_aligned(align(gold, predicted, "naming"), one_to_one)


def name_aligned(
    dialogues: Aligned, one_to_one: bool = False, least_votes: int = LEAST_VOTES
) -> dict[str, SlotName]:
    """Name the induced slots of aligned dialogues, as `name_slots` does."""
    elected = elect(_ballots(dialogues), least_votes)
    names = {induced: SlotName(*name, precision) for precision, induced, name in elected}
    return _one_slot_per_name(names, dialogues) if one_to_one else names


def elect(
    ballots: Iterable[tuple[str, Mapping[Choice, float]]], least_votes: int = LEAST_VOTES
) -> list[tuple[float, str, Choice]]:
    """Choose a name for each key, given the votes that each use of the key casts.

    Returns
    -------
    list of (precision, key, name)
        Sorted, without the keys whose best name has too few votes or too small a share.
    """
    uses: Counter[str] = Counter()
    tallies: dict[str, dict[Choice, float]] = defaultdict(dict)
    for key, ballot in ballots:
        uses[key] += 1
        for name, weight in ballot.items():
            tallies[key][name] = tallies[key].get(name, 0) + weight
    elected = []
    for key, tally in tallies.items():
        # A tie goes to the name that prints last, so the order of the dialogues doesn't matter.
        winner = max(sorted(tally, key=repr, reverse=True), key=tally.__getitem__)
        precision = tally[winner] / uses[key]
        if tally[winner] >= least_votes and precision >= LEAST_PRECISION:
            elected.append((precision, key, winner))
    return sorted(elected)


def apply_names(update: Update, names: Mapping[str, SlotName]) -> Update:
    """Rewrite an update in gold names. Of two induced slots with one name, the more precise wins."""
    present = sorted(update.keys() & names.keys(), key=lambda induced: (names[induced].precision, induced))
    return {names[induced].slot: names[induced].translate(update[induced]) for induced in present}


def _ballots(dialogues: Aligned) -> Iterator[tuple[str, Ballot]]:
    """Yield the induced slot and the votes of each value that is set in a labelled turn."""
    for predicted, labels, _ in chain.from_iterable(dialogues):
        for induced, value in predicted.update.items():
            if labels is not None and value is not None:
                yield induced, _ballot(value, labels)


def _one_slot_per_name(names: dict[str, SlotName], dialogues: Aligned) -> dict[str, SlotName]:
    """Of the slots that share a gold name, keep the one with the most new values, then the most precise."""
    new_values = Counter(
        induced
        for induced, ballot in _ballots(dialogues)
        if (name := names.get(induced)) and ballot.get((name.slot, name.constant)) == NEW_VOTE
    )
    rivals = defaultdict(list)
    for induced, name in names.items():
        rivals[name.slot].append((new_values[induced], name.precision, induced))
    winners = {max(standings)[-1] for standings in rivals.values()}
    return {induced: name for induced, name in names.items() if induced in winners}


def _ballot(value: str, labels: Labels) -> Ballot:
    ballot: Ballot = {
        (slot, None): NEW_VOTE if slot in labels.update else REPEAT_VOTE
        for slot, spellings in labels.state.items()
        if matches(value, spellings)
    }
    if not is_constant(value):
        for slot, spellings in labels.update.items():
            if is_constant(spellings[0]) and (slot, None) not in ballot:
                ballot[slot, spellings[0]] = NEW_VOTE
    return ballot
