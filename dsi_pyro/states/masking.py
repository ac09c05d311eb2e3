"""Slots and predictions as a report or a plot may show them."""

from __future__ import annotations

from dataclasses import replace

from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.text.private import Masker, shape, with_shapes

_CONSTANTS = ("yes", "no", "dontcare")


def without_dropped(masker: Masker, schema: Schema) -> Masker:
    """Return a masker that also hides the values of the slots that a review dropped."""
    dropped = {value for slot in schema.dropped for value in slot.values}
    return masker.hiding(dropped, but=_kept_values(schema))


def masked_prediction(prediction: DialoguePrediction, masker: Masker, schema: Schema) -> DialoguePrediction:
    """Return a prediction and its dialogue with shapes for what is private or dropped, and with no id.

    Parameters
    ----------
    prediction : DialoguePrediction
        With its ``dialogue``.
    masker : Masker
        Such as `Fit.masker`.
    schema : Schema
    """
    assert prediction.dialogue is not None
    dropped = {schema.key(slot) for slot in schema.dropped} - schema.kept_by_name().keys()
    withheld = {m.text.lower() for turn in prediction.turns for m in turn.candidates if m.slot in dropped}
    masker = masker.hiding(withheld, but=_kept_values(schema))
    shown = {value: value for value in (*_CONSTANTS, *(d.constant or "" for d in schema.decisions.values()))}

    def value(true: str) -> str:
        return shown[true] if true in shown else masker.value(true)

    said, turns, predicted = [], [], iter(prediction.turns)
    for turn in prediction.dialogue.turns:
        text = masker.message(turn.text)
        if turn.speaker == "user":
            heard = next(predicted)
            hidden = [m for m in heard.candidates if m.slot in dropped or text[m.start : m.end] != m.text]
            text = with_shapes(text, ((m.start, m.end) for m in hidden))
            # A value is a standard spelling, which the masker may not know, so it goes as its mention does.
            shown |= {m.value: m.value for m in heard.candidates} | {m.value: shape(m.value) for m in hidden}
            turns.append(
                TurnPrediction(
                    {slot: new and value(new) for slot, new in heard.update.items()},
                    {slot: value(held) for slot, held in heard.state.items()},
                    [replace(m, text=text[m.start : m.end], value=value(m.value)) for m in heard.candidates],
                    list(map(value, heard.requests)),
                    {slot: list(map(value, values)) for slot, values in heard.lists.items()},
                )
            )
        said.append(Turn(turn.speaker, text))
    return DialoguePrediction("", turns, Dialogue("", tuple(said)))


def public_values(schema: Schema) -> set[str]:
    """Return the values of the states that may be shown, however few of some dialogues use them."""
    return {*_CONSTANTS, *(value for slot in schema.kept_by_name().values() for value in slot.values)}


def _kept_values(schema: Schema) -> set[str]:
    return {value for slots in schema.kept for slot in slots for value in slot.values}
