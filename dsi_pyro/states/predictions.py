"""Predicted states, and their JSON Lines form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.states.templates import TEMPLATES

Update = dict[str, str | None]


@dataclass(frozen=True, slots=True)
class Mention:
    """A candidate of a user turn, with its most probable slot.

    Attributes
    ----------
    text : str
        The span as typed: ``turn.text[start:end]``.
    start, end : int
    slot : str
        The slot's id, or its name once it has one.
    probability : float
    value : str
        The span's standard spelling, which is what enters a state.
    """

    text: str
    start: int
    end: int
    slot: str
    probability: float
    value: str

    def __reduce__(self) -> tuple[Any, ...]:  # several times faster than a frozen dataclass's own
        return Mention, (self.text, self.start, self.end, self.slot, self.probability, self.value)


@dataclass(frozen=True, slots=True)
class TurnPrediction:
    """What one user turn does to the state.

    Attributes
    ----------
    update : dict of str to str or None
        The slots that this turn sets. ``None`` clears a slot.
    state : dict of str to str
        All updates so far, the newest value winning.
    candidates : list of Mention
        Every candidate, whether or not it entered the state.
    requests : list of str
        What the user asks to be told.
    lists : dict of str to list of str
        For a slot that this turn gives several values, all of them in order. `update` has the last.
    intents : dict of str to str
        From a schema-guided tracker, the intent of each service that the turn concerns, or ``NONE``.
    """

    update: Update
    state: dict[str, str]
    candidates: list[Mention] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)
    lists: dict[str, list[str]] = field(default_factory=dict)
    intents: dict[str, str] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return TurnPrediction, (self.update, self.state, self.candidates, self.requests, self.lists)

    def givers(self, slot: str) -> list[Mention]:
        """Return the mentions that gave a slot its value: as said, as a part of it, or as a constant."""
        own = [mention for mention in self.candidates if mention.slot == slot]
        value = " ".join(self.lists.get(slot) or [self.state.get(slot, "")])
        return [m for m in own if f" {m.value} " in f" {value} "] or (own if slot in self.update else [])


@dataclass(frozen=True, slots=True)
class DialoguePrediction:
    """One prediction for each user turn of a dialogue.

    Attributes
    ----------
    id : str
    turns : list of TurnPrediction
    dialogue : Dialogue, optional
        The dialogue itself, for display.
    """

    id: str
    turns: list[TurnPrediction]
    dialogue: Dialogue | None = field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return the dialogue's line of a predictions file."""
        turns = [
            {
                "update": dict(turn.update),
                "state": dict(turn.state),
                "candidates": [
                    {name: getattr(m, name) for name in Mention.__slots__} for m in turn.candidates
                ],
                "requests": list(turn.requests),
            }
            | ({"lists": dict(turn.lists)} if turn.lists else {})
            | ({"intents": dict(turn.intents)} if turn.intents else {})
            for turn in self.turns
        ]
        return {"id": self.id, "turns": turns}

    def _repr_html_(self) -> str:
        return dialogue_html(self)


def with_dialogues(
    states: Iterable[list[TurnPrediction]], dialogues: Iterable[Dialogue]
) -> list[DialoguePrediction]:
    """Pair each dialogue with the predictions for its turns."""
    return [DialoguePrediction(each.id, turns, each) for turns, each in zip(states, dialogues, strict=True)]


def accumulate(state: dict[str, str], update: Update) -> dict[str, str]:
    """Return the state after an update: the newest value wins, and ``None`` clears a slot."""
    return {slot: value for slot, value in (state | update).items() if value is not None}


class Piece(NamedTuple):
    """A stretch of a user turn, with its mention if it is one, and whether that is in the state."""

    text: str
    mention: Mention | None = None
    in_state: bool = False


def dialogue_html(prediction: DialoguePrediction, names: Mapping[str, str] | None = None) -> str:
    """Return a dialogue with its candidates highlighted, and the state beside each user turn.

    Parameters
    ----------
    prediction : DialoguePrediction
        Without its ``dialogue``, the candidates stand in for the text.
    names : mapping of str to str, optional
        What to call some of the slots.
    """
    rows: list[dict[str, Any]] = []
    predicted = iter(prediction.turns)
    for turn in prediction.dialogue.turns if prediction.dialogue else ():
        heard = next(predicted) if turn.speaker == "user" else None
        rows.append(
            {"turn": heard, "pieces": list(_pieces(turn.text, heard)) if heard else [Piece(turn.text)]}
        )
    for heard in predicted:
        pieces = (Piece(f"{m.text} ", m, _in_state(m, heard)) for m in heard.candidates)
        rows.append({"turn": heard, "pieces": list(pieces)})
    template = TEMPLATES.get_template("states/dialogue.html.jinja")
    return template.render(id=prediction.id, rows=rows, names=names or {})


def _pieces(text: str, turn: TurnPrediction) -> Iterator[Piece]:
    """Cut a turn at its candidates. Of two that overlap, one in the state wins, then the more probable."""
    chosen: list[Mention] = []
    for mention in sorted(turn.candidates, key=lambda m: (_in_state(m, turn), m.probability), reverse=True):
        if all(mention.end <= other.start or other.end <= mention.start for other in chosen):
            chosen.append(mention)
    done = 0
    for mention in sorted(chosen, key=lambda m: m.start):
        yield Piece(text[done : mention.start])
        yield Piece(text[mention.start : mention.end], mention, _in_state(mention, turn))
        done = mention.end
    yield Piece(text[done:])


def _in_state(mention: Mention, turn: TurnPrediction) -> bool:
    return mention in turn.givers(mention.slot)
