"""An intent for each user turn, as ``predict`` writes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.states.table import StateTable

COLUMNS = {"intent": str, "nearest": str, "similarity": float}


@dataclass(frozen=True, slots=True)
class TurnIntent(TurnPrediction):
    """A user turn's intent. Its state is empty.

    Attributes
    ----------
    intent : str or None
        None if no intent fits.
    nearest : str
        The intent that fits best, even so.
    similarity : float
        The cosine between the turn and that intent's centroid.
    """

    intent: str | None = None
    nearest: str = ""
    similarity: float = 0.0


class DialogueIntents(DialoguePrediction):
    """A `TurnIntent` for each user turn of a dialogue."""

    def to_json(self) -> dict[str, Any]:
        """Return the dialogue's line of a predictions file."""
        line = super().to_json()
        for entry, turn in zip(line["turns"], self.turns, strict=True):
            entry |= {name: getattr(turn, name) for name in COLUMNS}
        return line


def intent_table(predictions: Iterable[DialoguePrediction], details: bool) -> StateTable:
    """Return a row for each user turn. With `details` it has the turn's text, which is not masked."""
    rows = (
        (each.id, number, *(getattr(turn, name) for name in COLUMNS), *[said.text] * details)
        for each in predictions
        if each.dialogue
        for number, (turn, said) in enumerate(zip(each.turns, each.dialogue.user_turns, strict=True))
    )
    return StateTable({"dialogue": str, "turn": int, **COLUMNS} | ({"text": str} if details else {}), rows)
