"""The states that a tracker learns from: gold ones, or those that a fit induced."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.text.private import Masker, widely_used

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

UNLABELLED = -100
"""The target of a turn that has no state."""

Ontology = Mapping[str, tuple[str, ...]]
"""Each slot's possible values."""

_log = logging.getLogger("dsi_pyro")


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


def reviewed_labels(fit: Fit, dialogues: Corpus) -> list[Labelled]:
    """Return the dialogues with what a fit predicts for the slots that its review has named."""
    names = [fit.schema.decision(slot).name for slot in fit.schema.rows if fit.schema.keeps(slot)]
    if not any(names):
        raise DSIError(
            "SUMBT finds a slot by its name, and the fit's slots have none: review it first, "
            "if only with: dsi-pyro review RUN --suggested"
        )
    if unnamed := sum(not name for name in names):
        _log.info("%d of the fit's kept slots have no name, and are left out.", unnamed)
    labelled = induced_labels(dialogues, fit.stream(dialogues), set(filter(None, names)))
    if not values_in(labelled):
        raise DSIError("the fit finds no value of a named slot in these dialogues")
    return labelled


def values_in(labelled: Iterable[Labelled]) -> Ontology:
    """Return the values that each slot takes, in the order of their first use."""
    found: dict[str, dict[str, None]] = {}
    for dialogue in labelled:
        for state in filter(None, dialogue.states):
            for slot, value in state.items():
                found.setdefault(slot, {})[value] = None
    return {slot: tuple(values) for slot, values in found.items()}


def widely_used_values(labelled: Iterable[Labelled]) -> set[str]:
    """Return the values that enough dialogues' states have, and that are no identifiers."""
    common = widely_used(chain.from_iterable(values_in([dialogue]).values()) for dialogue in labelled)
    return {value for value in common if not identifier_spans(value)}


def without_rare(ontology: Ontology, masker: Masker, kept: Ontology) -> Ontology:
    """Return an ontology with only the values that the masker shows, or that are in `kept`."""
    known = set(chain.from_iterable(kept.values()))
    return {
        slot: tuple(value for value in values if value in known or masker.value(value) == value)
        for slot, values in ontology.items()
    }


def targets_of(labelled: Sequence[Labelled], ontology: Ontology) -> list[Tensor]:
    """Return each dialogue's states, shape (T, S): 0 for an unset slot, and ``1 + i`` for its value i."""
    numbers = {slot: {value: 1 + i for i, value in enumerate(values)} for slot, values in ontology.items()}

    def row(state: dict[str, str] | None) -> list[int]:
        if state is None:
            return [UNLABELLED] * len(numbers)
        return [number[state[slot]] if slot in state else 0 for slot, number in numbers.items()]

    return [torch.tensor([row(state) for state in dialogue.states]) for dialogue in labelled]
