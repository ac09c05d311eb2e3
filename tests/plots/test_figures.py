"""What the plots draw is checked against the same figures worked out another way."""

import copy
import runpy
from collections import Counter
from dataclasses import replace
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import distributions

import dsi_pyro as dsi
from dsi_pyro import plots
from dsi_pyro.diagnostics.plots.posterior import _marginal_log_prob
from dsi_pyro.diagnostics.plots.style import look
from dsi_pyro.evaluation import score
from dsi_pyro.evaluation.domains import gold_domains
from dsi_pyro.inference import History
from dsi_pyro.models.distributions import GaussianMixture
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def without_gold(features):
    dialogues = (
        replace(d, turns=tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in features.corpus
    )
    return replace(features, corpus=dsi.Corpus(dialogues))


@pytest.fixture(scope="module")
def check(hmm_fit, few):
    return dsi.predictive_check(hmm_fit, few, draws=5, dialogues=20)


@pytest.fixture(scope="module")
def halves(features):
    return features.select(range(40)), features.select(range(40, 80))


@pytest.fixture(scope="module")
def scored(hmm_fit, halves):
    naming, other = halves
    return score(other.corpus, hmm_fit.predict(other), (naming.corpus, hmm_fit.predict(naming)))


@pytest.fixture(scope="module")
def calibration(hmm_fit, halves):
    return dsi.calibration(hmm_fit, name_on=halves[0], score=halves[1])


def test_every_plot_draws_on_the_given_axes_and_leaves_global_state(
    hmm_fit, gm_fit, state_fit, few, check, scored, calibration
):
    arguments = {
        "candidate": (gm_fit,),
        "confusion": (gm_fit, few),
        "domain_path": (gm_fit,),
        "elbo": (hmm_fit,),
        "elbo_terms": (hmm_fit,),
        "frequencies": (check,),
        "kl": (gm_fit, few),
        "latent": (gm_fit, few.select(range(8))),
        "mentions": (state_fit, few.select(range(8))),
        "predictive": (check,),
        "prior_posterior": (gm_fit, few),
        "rates": (state_fit,),
        "reliability": (calibration,),
        "scores": (scored,),
        "transitions": (hmm_fit,),
        "values": (gm_fit,),
        "weights": (hmm_fit, few),
    }
    assert set(arguments) == set(plots.__all__) - {"latents"}
    settings, random_state = dict(mpl.rcParams), torch.get_rng_state()
    for name, given in arguments.items():
        ax = mpl.figure.Figure().subplots()
        assert getattr(plots, name)(*given, ax=ax) is ax
        assert ax.has_data(), name
        colours = [mpl.colors.to_hex(line.get_color()) for line in ax.lines]
        assert len(set(colours)) == len(colours), name
    assert not plt.get_fignums()
    assert dict(mpl.rcParams) == settings
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("name", ["hmm_fit", "gm_fit"])
def test_the_elbo_curves_leave_out_the_globals_on_both_sides(name, request):
    fit = request.getfixturevalue(name)
    history = fit.history
    training, held_out, kept = plots.elbo(fit).lines
    of_globals = sum(np.array(history.training[site]) for site in fit.model.globals())
    assert training.get_ydata() == pytest.approx(history.training["elbo"] - of_globals)
    assert held_out.get_ydata() == pytest.approx(history.held_out["elbo"])
    assert list(training.get_xdata()) == history.steps
    assert kept.get_xdata()[0] == history.best_step

    for curves, options in (history.training, {}), (history.held_out, {"held_out": True}):
        lines = plots.elbo_terms(fit, **options).lines
        changes = sum(line.get_ydata() for line in lines)
        assert changes == pytest.approx(np.array(curves["elbo"]) - curves["elbo"][0])
        assert len({line.get_color() for line in lines}) == len(lines)


def test_no_two_series_have_one_colour():
    assert len({mpl.colors.to_hex(look(series)["color"]) for series in range(100)}) == 100


def test_a_fit_with_nothing_held_out_has_one_curve(gm_fit):
    fit = replace(gm_fit, history=replace(gm_fit.history, held_out={}))
    assert "held out" not in keys(plots.elbo(fit))
    with pytest.raises(dsi.DSIError, match="held no dialogues out"):
        plots.elbo_terms(fit, held_out=True)


def test_a_gold_domain_has_its_turns_and_one_colour_in_every_panel(base_fit, gm_fit, few):
    spoken = [domain for domain, found in zip(gold_domains(few), few.candidates, strict=True) if found]
    counts = pd.Series(spoken).value_counts()
    assert set(counts.index) == {"ferry", "courier", "vet", "bicycle"}
    left, right = plots.latents([base_fit, gm_fit], few, method="pca")
    assert [ax.get_title("left") for ax in (left, right)] == ["DSI-base", "DSI-GM"]
    for name, ours, theirs in zip(keys(right), left.collections, right.collections, strict=True):
        assert len(ours.get_offsets()) == len(theirs.get_offsets()) == counts[name]
        assert (ours.get_facecolor() == theirs.get_facecolor()).all()


def test_the_map_takes_a_sample_and_repeats(gm_fit, few):
    first, second = (
        np.vstack([dots.get_offsets() for dots in plots.latent(gm_fit, few, turns=40).collections])
        for _ in range(2)
    )
    assert first.shape == (40, 2)
    assert (first == second).all()


def test_kl_is_the_closed_form_under_a_gaussian_prior(base_fit, few):
    fit = replace(base_fit, model=copy.deepcopy(base_fit.model))
    fit.model.prior = dsi.priors.Gaussian(0.7).build(fit.model.spec.latent)
    guide, spoken = fit.model.latent_posterior(few.batch), few.batch.candidate_turn.unique()
    q = distributions.Normal(guide.mean[spoken], guide.stddev[spoken])
    exact = distributions.kl_divergence(q, distributions.Normal(0.0, 0.7)).mean(0)
    ax = plots.kl(fit, few)
    order = [int(label.get_text()) for label in ax.get_xticklabels()]
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(exact[order].tolist(), abs=0.06)


def test_a_mixtures_marginals_are_mixtures_of_its_components_marginals():
    weights, means = torch.tensor([0.3, 0.7]), torch.tensor([[0.0, 2.0, 1.0], [1.0, -1.0, 0.0]])
    normals = distributions.Normal(means, 2.0)
    z = torch.tensor([[0.5, 1.0, -3.0]])
    expected = (weights @ normals.log_prob(z).exp()).log()[None]
    ours = GaussianMixture(weights.log(), means, torch.full((2, 3), 4.0))
    torchs = distributions.MixtureSameFamily(
        distributions.Categorical(weights), distributions.Independent(normals, 1)
    )
    for mixture in (ours, torchs):
        torch.testing.assert_close(_marginal_log_prob(mixture, z), expected)


def test_the_priors_contours_hold_their_stated_mass(base_fit, few):
    ax = plots.prior_posterior(base_fit, few)
    for contour, mass in zip(ax.collections[-1].get_paths(), (0.9, 0.5), strict=True):
        circle = contour.vertices - contour.vertices.mean(0)
        radius = np.sqrt(-2 * np.log(1 - mass))  # of a standard Gaussian in the plane
        assert np.hypot(*circle.T).mean() == pytest.approx(radius, rel=0.06)


def test_weights_pool_the_components_that_arent_shown(gm_fit, few):
    ax = plots.weights(gm_fit, few, most=4)
    shares = (
        gm_fit.model.domain_posterior(few.batch)[few.batch.candidate_turn.unique()]
        .mean(0)
        .sort(descending=True)
    )
    assert rows(ax)[-1] == "2 more"
    assert [bar.get_width() for bar in ax.patches][:4] == pytest.approx(shares.values[:4].tolist())
    weights = gm_fit.model.globals()["domain_weights"].value[shares.indices].tolist()
    assert ax.lines[0].get_xdata() == pytest.approx([*weights[:4], sum(weights[4:])], abs=1e-6)


def test_variational_weights_have_intervals_even_with_no_dialogues(gm_fit):
    fit = replace(gm_fit, model=copy.deepcopy(gm_fit.model), features=None)
    fit.model.prior = dsi.priors.StickBreaking(6).build(fit.model.spec.latent)
    ax = plots.weights(fit)
    assert not ax.patches
    assert keys(ax) == ["weight, 90% interval"]
    # The first stick is uniform, so it has the largest mean.
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx([0.05, 0.95], abs=0.05)


def test_the_domain_path_and_the_transitions_are_the_models(hmm_fit, few):
    ax = plots.domain_path(hmm_fit, few.corpus[2].id, few, turns=slice(1, 4))
    posterior = hmm_fit.model.domain_posterior(few.select([2]).batch)
    np.testing.assert_allclose(ax.images[0].get_array(), posterior[1:4], atol=1e-6)
    assert rows(ax)[0].startswith(few.corpus[2].user_turns[1].text[:20])
    matrix = plots.transitions(hmm_fit).images[0].get_array()
    np.testing.assert_allclose(matrix, hmm_fit.model.globals()["transitions"].value.detach())


def test_each_value_stands_beside_its_own_probability(hmm_fit):
    slots = [slot for slot in hmm_fit.schema.slots if hmm_fit.schema.keeps(slot)][:2]
    ax = plots.values(replace(hmm_fit, features=None), [slot.id for slot in slots], top=2)
    drawn = [(rows(ax)[row], x) for x, row in zip(*ax.lines[0].get_data(), strict=True)]
    assert drawn == [(value, n / s.count) for s in slots for value, n in list(s.values.items())[:2]]


def test_merged_slots_have_one_heading_under_their_name(hmm_fit):
    a, b = hmm_fit.schema.slots[:2]
    ax = plots.values(hmm_fit.reviewed({a.id: "thing", b.id: "thing"}), "thing", top=1)
    value, n = (Counter(a.values) + Counter(b.values)).most_common(1)[0]
    assert rows(ax) == [f"thing ({a.id} +1)", value]
    assert list(ax.lines[0].get_xdata()) == [n / (a.count + b.count)]


@pytest.mark.parametrize("name", ["hmm_fit", "gm_fit", "base_fit"])
def test_a_candidates_shortest_bar_is_its_titles_slot_and_the_read_outs(name, request, few):
    fit, dialogue = request.getfixturevalue(name), few.select([0])
    posterior, row = fit.slot_posterior(dialogue), 0
    for turn, predicted in enumerate(fit.predict(dialogue)[0].turns):
        for mention in predicted.candidates[:1]:
            ax = plots.candidate(fit, 0, mention.text, dialogue, turn=turn, top=3)
            assert ax.get_title("left").endswith(rows(ax)[0])
            shown = [label.split()[-1].strip("()") for label in rows(ax)]
            assert shown[0] == mention.slot
            lengths = np.sum([[bar.get_width() for bar in term] for term in ax.containers], axis=0)
            logs = np.log(posterior.iloc[row][shown].to_numpy())
            assert lengths - lengths[0] == pytest.approx(logs[0] - logs, abs=1e-3)
        row += len(predicted.candidates)
    discount = [] if name == "hmm_fit" else ["span's discount"]
    assert keys(ax) == [*fit.model.slot_evidence(dialogue.batch).terms, *discount, "other clusters"]


def test_a_turn_that_the_guide_cannot_see_has_no_domain_drawn(gm_fit):
    turns = dsi.Turn("user", "A ferry on Friday"), dsi.Turn("system", "Okay."), dsi.Turn("user", "It is.")
    ax = plots.domain_path(gm_fit, 0, dsi.Corpus([dsi.Dialogue("d", turns)]))
    assert ax.images[0].get_array().sum(1).tolist() == pytest.approx([1, 0])


def test_confusion_counts_by_hand(hmm_fit, few, monkeypatch):
    gold = [{"a-day": ("monday",), "a-size": ("2",)}, {"a-day": ("friday",), "b-day": ("friday",)}]
    predicted = [{"x": "monday", "y": "7"}, {"x": "friday", "y": None}]
    corpus = dsi.Corpus([dsi.Dialogue("d", tuple(dsi.Turn("user", "on monday", state) for state in gold))])
    guess = DialoguePrediction("d", [TurnPrediction(update, {}) for update in predicted])
    monkeypatch.setattr(dsi.Fit, "predict", lambda *_: [guess])
    ax = plots.confusion(hmm_fit, corpus)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a-day", "a-size", "b-day", "(no match)"]
    assert rows(ax) == ["x  2", "y  1"]
    assert ax.images[0].get_array().tolist() == [[0.75, 0, 0.25, 0], [0, 0, 0, 1]]


def test_confusion_puts_last_a_slot_that_matches_nothing(hmm_fit, monkeypatch):
    gold = [{"a-day": ("monday",)}, {"a-day": ("friday",), "b-size": ("2",)}]
    predicted = [{"day": "monday", "junk": "please"}, {"day": "friday", "size": "2"}]
    corpus = dsi.Corpus([dsi.Dialogue("d", tuple(dsi.Turn("user", "on monday", state) for state in gold))])
    guess = DialoguePrediction("d", [TurnPrediction(update, {}) for update in predicted])
    monkeypatch.setattr(dsi.Fit, "predict", lambda *_: [guess])
    assert rows(plots.confusion(hmm_fit, corpus)) == ["day  2", "size  1", "junk  1"]


def test_confusion_stays_small_with_many_slots(gm_fit, few):
    ax = plots.confusion(gm_fit, few, most=5)
    shares = ax.images[0].get_array()
    assert shares.shape == (6, 7)
    assert rows(ax)[-1].split()[1] == "more)"
    np.testing.assert_allclose(shares.sum(1), 1)


def test_scores_and_reliability_are_the_tables(scored, calibration):
    ax = plots.scores(scored)
    turn_f1 = dict(zip(rows(ax), ax.lines[0].get_xdata(), strict=True))
    assert turn_f1["all domains"] == pytest.approx(scored.summary()["strict"]["turn_f1"], abs=0.05)
    assert turn_f1["vet"] == scored.by_domain().estimate["vet", "strict", "turn_f1"]
    curve = plots.reliability(calibration).lines[-1].get_xydata()
    np.testing.assert_allclose(curve, calibration.curve[["probability", "accuracy"]])


def test_a_misfit_is_drawn_apart_from_the_replicates(check):
    replicated = pd.DataFrame({"far": [1.0, 2, 3], "near": [1.0, 2, 3], "constant": [5.0, 5, 5]})
    observed = pd.Series({"far": 11.0, "near": 2, "constant": 5})
    _, fitting, misfits = plots.predictive(
        replace(check, observed=observed, replicated=replicated)
    ).collections
    assert misfits.get_offsets().tolist() == [[1, 0]]
    assert fitting.get_offsets().tolist() == [[0.5, 1], [0.5, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: plots.latent(f["hmm"]), "DSI-HMM has no z"),
        (lambda f: plots.latents([f["gm"], f["hmm"]], method="pca"), "DSI-HMM has no z"),
        (lambda f: plots.kl(f["hmm"]), "DSI-HMM has no z"),
        (lambda f: plots.prior_posterior(f["hmm"]), "DSI-HMM has no z"),
        (lambda f: plots.latent(f["state"], f["unlabelled"], color="gold"), "no gold states"),
        (lambda f: plots.kl(f["state"]), "DSI-State has no z to plot: use plots.latent"),
        (lambda f: plots.prior_posterior(f["state"]), "plots.rates"),
        (lambda f: plots.rates(f["state"], "fills"), "rate is one of fill, "),
        (lambda f: plots.rates(f["state"], slots=[]), "no slots"),
        (lambda f: plots.rates(f["hmm"]), "DSI-HMM has no rates"),
        (lambda f: plots.mentions(f["hmm"]), "DSI-HMM has no map of mentions"),
        (lambda f: plots.mentions(f["state"], most=3), "needs 4 of them or more"),
        (lambda f: plots.transitions(f["gm"]), "DSI-GM has no transition matrix"),
        (lambda f: plots.weights(f["base"]), "one component"),
        (lambda f: plots.domain_path(f["base"]), "one domain"),
        (lambda f: plots.domain_path(f["hmm"], "nobody"), "no dialogue 'nobody'"),
        (lambda f: plots.domain_path(f["hmm"], 400), "no dialogue 400"),
        (lambda f: plots.candidate(f["hmm"], 0, "zebra"), "no candidate 'zebra' in that dialogue, which has"),
        (lambda f: plots.latent(f["gm"], color="red"), "color is"),
        (lambda f: plots.latent(f["gm"], f["unlabelled"], color="gold"), "no gold states"),
        (lambda f: plots.confusion(f["gm"], f["unlabelled"]), "no gold states"),
        (lambda f: plots.latent(replace(f["gm"], features=None)), "pass some"),
        (lambda f: plots.elbo(replace(f["gm"], history=History())), "no training history"),
        (lambda f: plots.values(f["gm"], "s999999"), "no slot 's999999'"),
        (lambda f: plots.scores(f["gm"]), "dsi.evaluate"),
        (lambda f: plots.reliability(f["gm"]), "dsi.calibration"),
        (lambda f: plots.predictive(f["gm"]), "dsi.predictive_check"),
        (lambda f: plots.frequencies(f["gm"]), "dsi.predictive_check"),
    ],
)
def test_what_cannot_be_drawn_is_named_and_opens_no_figure(
    call, message, hmm_fit, gm_fit, base_fit, state_fit, few
):
    fits = {"hmm": hmm_fit, "gm": gm_fit, "base": base_fit, "state": state_fit}
    with pytest.raises(dsi.DSIError, match=message):
        call(fits | {"unlabelled": without_gold(few)})
    assert not plt.get_fignums()


def test_the_script_draws_the_readmes_picture(hmm_fit, gm_fit, few, tmp_path, monkeypatch):
    hmm, gm, logs, out = (tmp_path / name for name in ("hmm", "gm", "logs.jsonl", "picture.png"))
    hmm_fit.save(hmm)
    gm_fit.save(gm)
    dsi.write(few.corpus[:20], logs)
    monkeypatch.setattr("sys.argv", ["figures.py", *map(str, (hmm, gm, logs, "--out", out))])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "figures.py"), run_name="__main__")
    assert len(Image.open(out).getcolors()) > 20
