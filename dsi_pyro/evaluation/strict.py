"""The strict protocol: names come from other dialogues, and a pair needs both its slot and its value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dsi_pyro.evaluation.alignment import Labels, Pair
from dsi_pyro.evaluation.naming import SlotName, apply_names
from dsi_pyro.evaluation.ratios import ComparedTurn, Comparison, Protocol, Term, pair_terms, ratio
from dsi_pyro.states.equality import matches
from dsi_pyro.states.predictions import accumulate


def compare(dialogue: list[Pair], names: Mapping[str, SlotName] | None) -> Iterator[ComparedTurn]:
    """Track a dialogue's state under gold names, and yield its labelled turns.

    With no `names`, the predictions are taken to carry gold names already.
    """
    state: dict[str, str] = {}
    for predicted, labels, _ in dialogue:
        earlier = state
        state = accumulate(state, predicted.update if names is None else apply_names(predicted.update, names))
        if labels is not None:
            news = {slot: value for slot, value in state.items() if _is_news(slot, value, earlier, labels)}
            yield ComparedTurn(Comparison(labels.update, news), Comparison(labels.state, state))


def _is_news(slot: str, value: str, earlier: dict[str, str], labels: Labels) -> bool:
    if slot not in earlier:
        return True
    if earlier[slot] == value:
        return False
    # Moving to a right spelling of a gold value that hasn't changed is neither a hit nor a false alarm.
    return slot in labels.update or not matches(value, labels.state.get(slot, ()))


def _mark(comparison: Comparison, weight: float) -> list[Term]:
    gold, guess = comparison
    right = sum(matches(guess[slot], gold[slot]) for slot in guess.keys() & gold.keys())
    flawless = right == len(guess.keys() | gold.keys())
    return [*pair_terms(right, len(guess), len(gold)), (weight * flawless, weight)]


STRICT = Protocol(("precision", "recall", "f1", "accuracy"), _mark, ratio)
