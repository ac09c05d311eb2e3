"""Predicted states, and their JSON Lines form."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from dsi_pyro.corpus.dialogue import Dialogue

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
    """

    update: Update
    state: dict[str, str]
    candidates: list[Mention] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)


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
            for turn in self.turns
        ]
        return {"id": self.id, "turns": turns}

    def _repr_html_(self) -> str:
        from dsi_pyro.states.display import dialogue_html

        return dialogue_html(self)


def accumulate(state: dict[str, str], update: Update) -> dict[str, str]:
    """Return the state after an update: the newest value wins, and ``None`` clears a slot."""
    return {slot: value for slot, value in (state | update).items() if value is not None}
