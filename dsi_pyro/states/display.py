"""A fit's summary as HTML, for notebooks and the report."""

from collections import Counter

from dsi_pyro.inference import History
from dsi_pyro.models.interface import ModelSpec, model_name
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.templates import TEMPLATES

SHOWN_SLOTS = 10
_ENDINGS = {
    "budget": "ended as scheduled",
    "converged": "stopped when the held-out ELBO no longer rose",
    "interrupted": "was interrupted",
}


def summary_html(spec: ModelSpec, schema: Schema, history: History, shown: int = SHOWN_SLOTS) -> str:
    """Return a fit's model, training and domains, with the first `shown` of its kept slots."""
    kept = list(filter(schema.keeps, schema.rows))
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
