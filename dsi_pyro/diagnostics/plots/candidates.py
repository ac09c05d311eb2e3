"""Why one candidate went to its slot."""

from __future__ import annotations

from typing import cast

import torch
from matplotlib.axes import Axes
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import Turns
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.diagnostics.plots.inputs import Data, one_dialogue, slot_label
from dsi_pyro.diagnostics.plots.style import COLORS, SMALL, finish, label_rows, legend, tall_canvas
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import HasClusters, TracksStates, require
from dsi_pyro.models.state.likelihood import held_before, log_rate_and_value


def candidate(
    fit: Fit,
    dialogue: int | str = 0,
    text: str | None = None,
    data: Data = None,
    *,
    turn: int | None = None,
    top: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Split one candidate's posterior into its terms, for the model's likeliest clusters.

    A segment is what a cluster loses on one term against the best of those shown, after the training weights
    and the temperature. The bars' lengths differ as the log posteriors do, so the shortest wins. The title
    has the read-out's choice, which sums a slot's clusters, rules some out, and applies its ceiling.

    Under DSI-State the rows are the topic's slots and the background, with no regard to any other span.

    Parameters
    ----------
    fit : Fit
    dialogue : int or str
        Its position or its id.
    text : str, optional
        The candidate as typed or its standard spelling. By default, the first that is in a kept slot.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    turn : int, optional
        The user turn to look in, from 0. By default the first match is taken.
    top : int
        The clusters to show.
    ax : Axes, optional
    """
    check(Natural, top=top)
    if not (of_states := isinstance(fit.model, TracksStates)):
        require(fit.model, HasClusters, "has no clusters of candidates whose terms could be plotted")
    features = one_dialogue(fit, data, dialogue)
    row, title = _find(fit, features, text, turn)
    named, labels = (_slot_terms if of_states else _cluster_terms)(fit, features, row)
    terms = torch.stack(list(named.values())).detach() / fit.readout.temperature
    probabilities, clusters = terms.sum(0).softmax(-1).topk(min(top, terms.shape[1]))
    lost = terms[:, clusters].amax(1, keepdim=True) - terms[:, clusters]

    ax, rows = tall_canvas(ax, 1.5 * len(clusters), width=7.4), range(len(clusters))
    for name, color, width, end in zip(named, COLORS, lost, lost.cumsum(0), strict=False):
        bars = ax.barh(rows, width, 0.65, end - width, color=color, edgecolor="white", label=name)
    ax.bar_label(bars, [f"p = {p:.2g}" for p in probabilities.tolist()], padding=3, size=SMALL)
    label_rows(ax, [labels[k] for k in clusters.tolist()])
    ax.set_xlim(0, 1.3 * max(float(lost.sum(0).max()), 1))
    legend(ax, outside=True, title="term")
    return finish(ax, title, "nats lost against the best row on each term", grid="x")


def _cluster_terms(fit: Fit, features: Features, row: int) -> tuple[dict[str, Tensor], list[str]]:
    """Return a candidate's weighted log terms, each of shape (K,), and the clusters' labels."""
    evidence, schema = cast(HasClusters, fit.model).slot_evidence(features.batch), fit.schema
    domain = 0 if evidence.domain is None else int(evidence.domain[row])
    owners = {k: slot_label(schema, slot) for slot in schema.slots for d, k in slot.clusters if d == domain}
    terms = {name: evidence.weights.get(name, 1) * term[row] for name, term in evidence.terms.items()}
    return terms, [f"{owners.get(k, 'in no slot')}: k = {k}" for k in range(evidence.logits().shape[1])]


@torch.no_grad()
def _slot_terms(fit: Fit, features: Features, row: int) -> tuple[dict[str, Tensor], list[str]]:
    """Return a mention's log ratios for its topic's slots and then for the background, and their labels."""
    model, turns, schema = cast(TracksStates, fit.model), Turns.of(features.batch), fit.schema
    evidence, posterior = model.evidence(), model.posterior(features.batch)
    said = turns.user.take(posterior.mentions.span[posterior.mentions.chosen][row, None])
    turn, law = int(said.spans.turn), evidence.law
    own = evidence.topics[int(posterior.topic[turn])]
    found, held = own.user(turns, said, False), held_before(turns, posterior.mentions, len(law.fill))
    rate, value = log_rate_and_value(law, own.slots, held[turn, own.slots], said.spans.key, found.value[0])
    terms = {
        "rate": rate,
        "value": value + found.displaced[0],
        "context": found.context[0],
        "marks": found.marks[0],
    }
    labels = {k: slot_label(schema, slot) for slot in schema.slots for _, k in slot.clusters}
    rows = [*(labels[k] for k in own.slots.tolist()), "background"]
    return {name: pad(term, (0, 1)) for name, term in terms.items()}, rows


def _find(fit: Fit, features: Features, text: str | None, turn: int | None) -> tuple[int, str]:
    """Return the candidate's row in the batch, and a title that says what the read-out made of it."""
    schema = fit.schema
    slots = {schema.key(slot): slot for slot in reversed(schema.slots)}
    (prediction,) = fit.predict(features)
    numbered = ((n, m) for n, heard in enumerate(prediction.turns) for m in heard.candidates)
    mentions = {row: mention for row, (n, mention) in enumerate(numbered) if turn in (None, n)}
    if text is None:
        rows = sorted(mentions, key=lambda row: not schema.keeps(slots[mentions[row].slot]))
    else:
        rows = [
            row for row, m in mentions.items() if text.casefold() in (m.text.casefold(), m.value.casefold())
        ]
    if not rows:
        found = shorten(", ".join(dict.fromkeys(mention.text for mention in mentions.values())), 200)
        wanted = "" if text is None else f" {text!r}"
        place = "that dialogue" if turn is None else f"its user turn {turn}"
        raise DSIError(f"there is no candidate{wanted} in {place}, which has: {found or 'none'}")
    row = rows[0]
    shown = [mention for heard in fit.masked(prediction).turns for mention in heard.candidates][row]
    return row, f"“{shorten(shown.text, 20)}” → {shorten(shown.slot, 20)}, stated p = {shown.probability:.2f}"
