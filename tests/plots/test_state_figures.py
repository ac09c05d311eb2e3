"""The plots of DSI-State, against the same figures worked out another way."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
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


def test_a_rate_that_no_data_touches_is_drawn_apart(state_fit):
    fit, (a, b) = replace(state_fit, model=copy.deepcopy(state_fit.model)), state_fit.schema.slots[:2]
    site = fit.model.globals()["offer_uptake"]
    counts = torch.zeros_like(site.loc)
    counts[a.clusters[0][1]] = 15.0
    site.start_at(counts)
    weights = dsi.rate_intervals(fit, slots=[a.id, b.id]).query("rate == 'uptake'").prior_weight
    assert weights.tolist() == pytest.approx([10 / 40, 1])
    learned, untouched, _ = plots.rates(fit, "uptake", [a.id, b.id]).lines
    assert (list(learned.get_ydata()), list(untouched.get_ydata())) == ([0], [1])
    assert untouched.get_label().startswith("mostly the prior")


def test_the_latent_map_merges_by_name_and_colours_by_gold_slot(state_fit, spans):
    a, b = state_fit.schema.slots[:2]
    fit = state_fit.reviewed(dict.fromkeys(state_fit.schema.by_id, True) | {a.id: "thing", b.id: "thing"})
    said = [m.slot for dialogue in fit.predict(spans) for turn in dialogue.turns for m in turn.candidates]
    ax = plots.latent(fit, spans, method="pca")
    assert ax.get_legend().get_texts()[0].get_text() == f"thing ({a.id} +1)"
    assert len(ax.collections[0].get_offsets()) == said.count("thing")
    gold = plots.latent(state_fit, spans, color="gold", method="pca")
    assert {"ferry-to", "vet-animal"} <= {text.get_text() for text in gold.get_legend().get_texts()}


@pytest.mark.parametrize("plot", [plots.latent, plots.mentions])
def test_the_map_has_each_kept_slots_mentions_together(state_fit, spans, plot):
    kept = [slot.id for slots in state_fit.schema.kept for slot in slots[:1]]
    fit = state_fit.reviewed({slot: slot in kept for slot in state_fit.schema.by_id})
    said = [m.slot for dialogue in fit.predict(spans) for turn in dialogue.turns for m in turn.candidates]
    ax = plot(fit, spans)
    names = [text.get_text().split()[-1].strip("()") for text in ax.get_legend().get_texts()]
    points = [np.asarray(dots.get_offsets()) for dots in ax.collections]
    assert dict(zip(names, map(len, points), strict=True)) == {slot: said.count(slot) for slot in kept}
    assert silhouette_score(np.vstack(points), np.repeat(names, list(map(len, points)))) > 0


def test_a_mentions_bars_differ_as_its_log_posteriors_do(state_fit):
    fit = state_fit.with_readout(temperature=1.0)
    turns = dsi.Turn("user", "I need a ferry"), dsi.Turn("system", "Okay."), dsi.Turn("user", "Saltby")
    features = fit.transform(dsi.Corpus([dsi.Dialogue("d", turns)]))
    ax = plots.candidate(fit, 0, "Saltby", features, top=50)
    lengths = np.sum([[bar.get_width() for bar in term] for term in ax.containers], axis=0)
    by_row = dict(zip((label.split()[-1].strip("()") for label in labels(ax)), lengths, strict=True))
    shown = fit.slot_posterior(features).loc["saltby"].filter(by_row)
    (best, first), (next_best, second) = shown.nlargest(2).items()
    assert by_row[next_best] - by_row[best] == pytest.approx(np.log(first / second), abs=1e-3)
    assert "no mention" in labels(ax)
    assert ax.get_title("left").endswith(f"({best})")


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
    changes = sum(line.get_ydata() for line in plots.elbo_terms(state_fit).lines)
    assert changes == pytest.approx(training - training[0])
