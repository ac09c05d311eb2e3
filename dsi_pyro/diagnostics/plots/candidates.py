"""Why one candidate went to its slot."""

from __future__ import annotations

from typing import NamedTuple, cast

import torch
from matplotlib.axes import Axes
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import Turns
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.diagnostics.plots.inputs import Data, domain_labels, one_dialogue, slot_label
from dsi_pyro.diagnostics.plots.style import SMALL, finish, label_rows, legend, look, tall_canvas
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import HasClusters, HasDomains, TracksStates, require
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.state.likelihood import held_before, log_rate_and_value
from dsi_pyro.states.assignment import Assigner
from dsi_pyro.states.predictions import Mention

LEAST_REST = 1e-4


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
    """Split one candidate's posterior into its terms, for the likeliest slots of its turn's likeliest domain.

    A segment is what a slot loses on one term against the best of those shown. The bars' lengths differ as
    the log posteriors do, so the shortest wins.

    Where slots are made of clusters, a slot has the terms of its best one, after the training weights and the
    temperature, and one for what its others add. Under DSI-State one row is for no mention, and one term for
    the message's other spans, which may overlap this one or give a slot another value.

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
        The rows to show.
    ax : Axes, optional
    """
    check(Natural, top=top)
    if not (of_states := isinstance(fit.model, TracksStates)):
        require(fit.model, HasClusters, "has no clusters of candidates whose terms could be plotted")
    features = one_dialogue(fit, data, dialogue)
    row, position, shown = _find(fit, features, text, turn)
    named, labels, weighed = (_slot_terms if of_states else _cluster_terms)(fit, features, row)
    terms = torch.stack(list(named.values())).detach()
    total = terms.sum(0)
    probabilities = total.masked_fill(~weighed, -torch.inf).softmax(-1)
    order = total.argsort(descending=True)
    order = torch.cat([order[weighed[order]], order[~weighed[order]]])[:top]
    lost = terms[:, order].amax(1, keepdim=True) - terms[:, order]

    ax, rows = tall_canvas(ax, 1.5 * len(order), width=7.4, margin=1.2), range(len(order))
    for series, (name, width, end) in enumerate(zip(named, lost, lost.cumsum(0), strict=True)):
        bars = ax.barh(
            rows, width, 0.65, end - width, color=look(series)["color"], edgecolor="white", label=name
        )
    written = [_written(float(probabilities[k])) if weighed[k] else "not weighed" for k in order.tolist()]
    ax.bar_label(bars, written, padding=3, size=SMALL)
    label_rows(ax, [labels[k] for k in order.tolist()])
    ax.set_xlim(0, 1.35 * max(float(lost.sum(0).max()), 1))
    legend(ax, outside=True, title="term")
    title = f"“{shorten(shown.text, 20)}” → {labels[order[0]]}"
    xlabel = f"nats lost against the best row on each term\n{_footnote(fit, features, position, shown)}"
    return finish(ax, title, xlabel, grid="x")


class _Rows(NamedTuple):
    """R rows: their log terms by name, each (R,), their labels, and whether the posterior weighs each."""

    terms: dict[str, Tensor]
    labels: list[str]
    weighed: Tensor


def _cluster_terms(fit: Fit, features: Features, row: int) -> _Rows:
    """Return a row for each slot that the read-out allows the candidate."""
    with fit.model.frozen():
        posterior, schema = fit.model.posterior(features.batch), fit.schema
    assigner, evidence = Assigner(schema, fit.readout), posterior.evidence
    by_cluster = assigner.clusters(posterior.scores()[0], features.whole.user.value.tolist())
    logits, owner = (torch.from_numpy(x[row]) for x in by_cluster)
    if not len(slots := owner[logits.isfinite()].unique()):
        raise DSIError("that candidate's domain has no slot")
    own = logits.masked_fill(owner != slots[:, None], -torch.inf)
    best, cluster = own.max(1)
    terms = {
        name: evidence.weights.get(name, 1) * term[row, cluster] / fit.readout.temperature
        for name, term in evidence.terms.items()
    }
    if evidence.discount is not None:
        terms["span's discount"] = -evidence.discount[row, cluster] / fit.readout.temperature
    labels = [slot_label(schema, schema.slots[slot]) for slot in slots.tolist()]
    return _Rows(terms | {"other clusters": own.logsumexp(1) - best}, labels, best.isfinite())


@torch.no_grad()
def _slot_terms(fit: Fit, features: Features, row: int) -> _Rows:
    """Return a mention's log ratios for its topic's slots, and then for being no mention."""
    model, turns, schema = cast(TracksStates, fit.model), Turns.of(features.batch), fit.schema
    evidence, posterior = model.evidence(), model.posterior(features.batch)
    span = posterior.mentions.span[posterior.mentions.chosen][row, None]
    said, options = turns.user.take(span), posterior.mentions.take(posterior.mentions.span == span)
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
    # What the other spans do is the gap between the guide's log odds and the span's own.
    alone, place = torch.stack(list(terms.values())).sum(0), torch.searchsorted(own.slots, options.slot)
    gap = logs(options.probability) - alone[place]
    rest = 1 - options.probability.sum()
    # The guide's probabilities are single floats, so a rest that is lost in their rounding is the span's own.
    gap -= rest.log() if rest > LEAST_REST else gap.max()
    terms["other spans"] = torch.full_like(alone, float(gap.max())).index_put((place,), gap)
    labels = {k: slot_label(schema, slot) for slot in schema.slots for _, k in slot.clusters}
    return _Rows(
        {name: pad(term, (0, 1)) for name, term in terms.items()},
        [*(labels[k] for k in own.slots.tolist()), "no mention"],
        pad(torch.isin(own.slots, options.slot), (0, 1), value=True),
    )


def _written(probability: float) -> str:
    return "p > 0.99" if probability > 0.99 else f"p = {probability:.2g}"


def _footnote(fit: Fit, features: Features, turn: int, mention: Mention) -> str:
    """Say what the probabilities are conditioned on, and what the read-out makes of them."""
    stated = f"The read-out states {mention.probability:.2f} for {shorten(mention.slot, 20)}."
    domains = cast(HasDomains, fit.model).domain_posterior(features.batch)[turn]
    if len(domains) == 1:
        return stated
    label = domain_labels(fit, len(domains))[int(domains.argmax())]
    return f"p is given {label}, which has {domains.max():.2f}. {stated}"


def _find(fit: Fit, features: Features, text: str | None, turn: int | None) -> tuple[int, int, Mention]:
    """Return the candidate's row in the batch, its turn, and the masked mention that the read-out made."""
    schema = fit.schema
    slots = {schema.key(slot): slot for slot in reversed(schema.rows)}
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
    shown = [(n, m) for n, heard in enumerate(fit.masked(prediction).turns) for m in heard.candidates]
    return rows[0], *shown[rows[0]]
