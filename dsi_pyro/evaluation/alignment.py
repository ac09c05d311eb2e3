"""Gold turns paired with their predictions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, GoldState
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction


class Labels(NamedTuple):
    """A turn's gold state, and the part of it that is new since the last labelled turn."""

    state: GoldState
    update: GoldState


class Pair(NamedTuple):
    """A user turn's prediction and its gold, which is ``None`` where the turn is unlabelled."""

    predicted: TurnPrediction
    labels: Labels | None
    requests: tuple[str, ...] | None


Aligned = list[list[Pair]]


def align(gold: Corpus, predicted: Sequence[DialoguePrediction], role: str) -> Aligned:
    """Pair every gold dialogue with the prediction that has its id. Other predictions are left out.

    `role` is what an error calls these dialogues.
    """
    require_gold(gold, role)
    _require_distinct((dialogue.id for dialogue in predicted), f"the predictions for the {role} dialogues")
    by_id = {dialogue.id: dialogue.turns for dialogue in predicted}
    aligned = []
    for dialogue in gold:
        expected, turns = len(dialogue.user_turns), by_id.get(dialogue.id, [])
        if expected and dialogue.id not in by_id:
            raise DSIError(f"{role} dialogue {dialogue.id!r} has no prediction with its id")
        if len(turns) != expected:
            raise DSIError(
                f"{role} dialogue {dialogue.id!r} has {expected} user turns, but {len(turns)} are predicted"
            )
        aligned.append(list(_pairs(dialogue, turns)))
    return aligned


def require_gold(gold: Corpus, role: str) -> None:
    """Refuse a corpus that has nothing to compare with, or whose ids are ambiguous."""
    if all(turn.state is None for dialogue in gold for turn in dialogue.user_turns):
        raise DSIError(f'the {role} dialogues have no gold states: no user turn has a "state"')
    _require_distinct((dialogue.id for dialogue in gold), f"the {role} dialogues")


def require_separate(naming: Corpus, scored: Corpus) -> None:
    """Refuse to score a dialogue whose gold states named the slots, which would flatter the model."""
    # Files often number their dialogues alike, so an id alone doesn't identify one.
    named = {_identity(dialogue) for dialogue in naming}
    both = [dialogue.id for dialogue in scored if _identity(dialogue) in named]
    if both:
        raise DSIError(
            f"{len(both):,} of the scored dialogues, such as {both[0]!r}, are also naming dialogues: "
            "name the slots on some dialogues and score others"
        )


def _identity(dialogue: Dialogue) -> tuple[str, ...]:
    return (dialogue.id, *(turn.text for turn in dialogue.turns))


def _require_distinct(ids: Iterable[str], where: str) -> None:
    for repeated, count in Counter(ids).most_common(1):
        if count > 1:
            raise DSIError(f"the id {repeated!r} occurs {count} times in {where}")


def _pairs(dialogue: Dialogue, predictions: list[TurnPrediction]) -> Iterator[Pair]:
    held: GoldState = {}
    for turn, predicted in zip(dialogue.user_turns, predictions, strict=True):
        labels = None
        if turn.state is not None:
            new = {
                slot: spellings
                for slot, spellings in turn.state.items()
                if set(spellings).isdisjoint(held.get(slot, ()))
            }
            labels, held = Labels(turn.state, new), turn.state
        yield Pair(predicted, labels, turn.requests)


def domain_of(slot: str) -> str | None:
    """Return the part of a gold slot's name before its first hyphen, if it has one."""
    domain, hyphen, _ = slot.partition("-")
    return domain if hyphen else None
