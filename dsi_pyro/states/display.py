"""HTML for notebooks and the report. The templates escape all that users wrote."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

if TYPE_CHECKING:
    from dsi_pyro.inference import History
    from dsi_pyro.models import ModelSpec
    from dsi_pyro.states.predictions import DialoguePrediction, Mention, TurnPrediction
    from dsi_pyro.states.schema import Schema

TEMPLATES = Environment(
    loader=PackageLoader("dsi_pyro", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
SHOWN_SLOTS = 10
_MODEL_NAMES = {"DSIBase": "DSI-base", "DSIGM": "DSI-GM", "DSIHMM": "DSI-HMM"}
_ENDINGS = {
    "budget": "ran out of steps",
    "converged": "stopped when the held-out ELBO no longer rose",
    "interrupted": "was interrupted",
}


class Piece(NamedTuple):
    """A stretch of a user turn, with its mention if it is one, and whether that is in the state."""

    text: str
    mention: Mention | None = None
    in_state: bool = False


def model_name(spec: ModelSpec) -> str:
    """Return a model's name as the docs write it."""
    return _MODEL_NAMES.get(type(spec).__name__, type(spec).__name__)


def summary_html(spec: ModelSpec, schema: Schema, history: History, shown: int = SHOWN_SLOTS) -> str:
    """Return a fit's model, training and domains, with the first `shown` of its kept slots."""
    kept = [slot for slot in schema.slots if schema.keeps(slot)]
    return TEMPLATES.get_template("states/summary.html.jinja").render(
        name=model_name(spec),
        spec=spec,
        schema=schema,
        history=history,
        ending=_ENDINGS.get(history.stopped),
        weights={site: weight for site, weight in history.weights.items() if weight != 1},
        kept=kept,
        shown=shown,
        dropped=Counter(slot.role for slot in schema.slots if not schema.keeps(slot)),
    )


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
    """Tell whether a mention gave its slot's value: as said, as a part of it, or as a constant."""
    value = turn.state.get(mention.slot) or ""
    givers = [m for m in turn.candidates if m.slot == mention.slot and f" {m.value} " in f" {value} "]
    return mention in givers if givers else mention.slot in turn.update
