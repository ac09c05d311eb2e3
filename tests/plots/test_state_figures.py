"""The plots of DSI-State, against the same figures worked out another way."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import dsi_pyro as dsi
from dsi_pyro import plots


@pytest.fixture(scope="module")
def spans(state_fit):
    return state_fit.features.select(range(40))


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(("rate", "site"), [("fill", "slot_fills"), ("revision", "slot_revisions")])
def test_each_rate_stands_beside_its_slot_and_over_its_prior(state_fit, rate, site):
    slots, site = state_fit.schema.slots[:3], state_fit.model.globals()[site]
    ax = plots.rates(replace(state_fit, features=None), rate, [slot.id for slot in slots])
    posterior, prior = ax.lines
    assert [label.split()[-1] for label in labels(ax)] == [f"({slot.id})" for slot in slots]
    assert list(posterior.get_xdata()) == pytest.approx(
        [site.value[s.clusters[0][1], 1].item() for s in slots], 1e-4
    )
    assert prior.get_xdata()[0] == pytest.approx(float(site.prior().mean[0, 1]))
    assert ax.get_xlim()[0] < min(posterior.get_xdata()) < max(posterior.get_xdata()) < ax.get_xlim()[1]


def test_the_map_has_each_kept_slots_mentions_together(state_fit, spans):
    kept = [slot.id for slots in state_fit.schema.kept for slot in slots[:1]]
    fit = state_fit.reviewed({slot: slot in kept for slot in state_fit.schema.by_id})
    said = [m.slot for dialogue in fit.predict(spans) for turn in dialogue.turns for m in turn.candidates]
    ax = plots.mentions(fit, spans)
    names = [text.get_text().split()[-1].strip("()") for text in ax.get_legend().get_texts()]
    points = [np.asarray(dots.get_offsets()) for dots in ax.collections]
    assert dict(zip(names, map(len, points), strict=True)) == {slot: said.count(slot) for slot in kept}
    assert silhouette_score(np.vstack(points), np.repeat(names, list(map(len, points)))) > 0


def test_a_mentions_bars_differ_as_its_log_posteriors_do(state_fit):
    fit = state_fit.with_readout(temperature=1.0)
    turns = dsi.Turn("user", "I need a ferry"), dsi.Turn("system", "Okay."), dsi.Turn("user", "Saltby")
    features = fit.transform(dsi.Corpus([dsi.Dialogue("d", turns)]))
    (best, first), (next_best, second) = fit.slot_posterior(features).loc["saltby"].nlargest(2).items()
    ax = plots.candidate(fit, 0, "Saltby", features, top=50)
    lengths = np.sum([[bar.get_width() for bar in term] for term in ax.containers], axis=0)
    by_row = dict(zip((label.split()[-1].strip("()") for label in labels(ax)), lengths, strict=True))
    assert by_row[next_best] - by_row[best] == pytest.approx(np.log(first / second), abs=1e-3)
    assert "background" in by_row


def test_the_topics_and_the_training_are_the_models(state_fit, spans):
    model, history = state_fit.model, state_fit.history
    np.testing.assert_allclose(
        plots.transitions(state_fit).images[0].get_array(), model.transition_matrix().detach()
    )
    path = plots.domain_path(state_fit, 1, spans).images[0].get_array()
    np.testing.assert_allclose(path, model.domain_posterior(spans.select([1]).batch), atol=1e-6)
    drawn = plots.weights(state_fit, spans).lines[0].get_xdata()
    assert sorted(drawn) == pytest.approx(sorted(model.topics.initial.value.tolist()))
    training = plots.elbo(state_fit).lines[0].get_ydata()
    assert training == pytest.approx(history.held_out["elbo"], abs=3)
    changes = sum(
        line.get_ydata() for line in plots.elbo_terms(state_fit).lines if line.get_linestyle() == "-"
    )
    assert changes == pytest.approx(training - training[0])
