"""The states that a tracker learns from: gold ones, or those that a fit induced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dsi_pyro.corpus.dialogue import Dialogue, Exchange
from dsi_pyro.states.predictions import DialoguePrediction

Ontology = Mapping[str, tuple[str, ...]]
"""Each slot's possible values."""


class Labelled(NamedTuple):
    """A dialogue's exchanges, and the state after each. ``None`` is unlabelled, not empty."""

    exchanges: list[Exchange]
    states: Sequence[dict[str, str] | None]


def gold_labels(dialogues: Iterable[Dialogue]) -> list[Labelled]:
    """Return the dialogues that have gold states, with each value in its first spelling."""
    return [
        Labelled(
            dialogue.exchanges(),
            [
                None if turn.state is None else {slot: said[0] for slot, said in turn.state.items()}
                for turn in dialogue.user_turns
            ],
        )
        for dialogue in filter(Dialogue.has_states, dialogues)
    ]


def induced_labels(
    dialogues: Iterable[Dialogue], predicted: Iterable[DialoguePrediction], slots: set[str]
) -> list[Labelled]:
    """Return the dialogues with their predicted values for these slots. No gold state is looked at."""
    return [
        Labelled(
            dialogue.exchanges(),
            [{slot: value for slot, value in turn.state.items() if slot in slots} for turn in guess.turns],
        )
        for dialogue, guess in zip(dialogues, predicted, strict=True)
        if guess.turns
    ]


def values_in(labelled: Iterable[Labelled]) -> Ontology:
    """Return the values that each slot takes, in the order of their first use."""
    found: dict[str, dict[str, None]] = {}
    for dialogue in labelled:
        for state in filter(None, dialogue.states):
            for slot, value in state.items():
                found.setdefault(slot, {})[value] = None
    return {slot: tuple(values) for slot, values in found.items()}
