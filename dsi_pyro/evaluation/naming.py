"""Giving induced slots gold names, in place of the person who would review them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.evaluation.alignment import Aligned, Labels, align
from dsi_pyro.evaluation.values import is_constant, matches
from dsi_pyro.states.predictions import DialoguePrediction, Update

LEAST_VOTES = 5
LEAST_PRECISION = 0.3
REPEAT_VOTE = 0.5
"""What a right value earns when the gold state already held it."""

Choice = TypeVar("Choice", bound=Hashable)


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


def name_slots(gold: Corpus, predicted: Sequence[DialoguePrediction]) -> dict[str, SlotName]:
    """Give each induced slot one gold name, or drop it.

    Parameters
    ----------
    gold : Corpus
        The naming dialogues, with gold states.
    predicted : sequence of DialoguePrediction

    Returns
    -------
    dict of str to SlotName
        The induced slots that earned a name, from the least precise to the most.
    """
    return name_aligned(align(gold, predicted, "naming"))


def name_aligned(dialogues: Aligned) -> dict[str, SlotName]:
    """Do `name_slots` on dialogues that are already aligned."""
    ballots = (
        (induced, _ballot(value, labels))
        for predicted, labels, _ in chain.from_iterable(dialogues)
        if labels is not None
        for induced, value in predicted.update.items()
        if value is not None
    )
    return {induced: SlotName(*name, precision) for precision, induced, name in elect(ballots)}


def elect(ballots: Iterable[tuple[str, Mapping[Choice, float]]]) -> list[tuple[float, str, Choice]]:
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
        if tally[winner] >= LEAST_VOTES and precision >= LEAST_PRECISION:
            elected.append((precision, key, winner))
    return sorted(elected)


def apply_names(update: Update, names: Mapping[str, SlotName]) -> Update:
    """Rewrite an update in gold names. Of two induced slots with one name, the more precise wins."""
    present = sorted(update.keys() & names.keys(), key=lambda induced: (names[induced].precision, induced))
    return {names[induced].slot: names[induced].translate(update[induced]) for induced in present}


def _ballot(value: str, labels: Labels) -> dict[tuple[str, str | None], float]:
    ballot: dict[tuple[str, str | None], float] = {
        (slot, None): 1 if slot in labels.update else REPEAT_VOTE
        for slot, spellings in labels.state.items()
        if matches(value, spellings)
    }
    if not is_constant(value):
        for slot, spellings in labels.update.items():
            if is_constant(spellings[0]) and (slot, None) not in ballot:
                ballot[slot, spellings[0]] = 1
    return ballot
