import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.diagnostics import Comparison
from dsi_pyro.diagnostics.held_out import HeldOut, held_out, pareto_k
from dsi_pyro.inference import History
from dsi_pyro.models import seeded


def seeds(*rows, turns=1, k=()):
    return [HeldOut(np.array(row, float), np.full(len(row), turns), np.array(k)) for row in rows]


def test_the_standard_error_adds_the_variances_of_dialogues_and_seeds():
    table = Comparison.of(
        {"b": seeds([0, 2, 4], [2, 4, 6], turns=2), "a": seeds([4, 4, 10], [8, 8, 14], turns=2)}
    ).table
    assert list(table.index) == ["a", "b"]
    assert table.log_likelihood.tolist() == [4, 1.5]
    # Per turn, a's dialogues average 3, 3, 6 and its seeds 3, 5; b's are 0.5, 1.5, 2.5 and 1, 2.
    assert table.se.tolist() == pytest.approx([math.sqrt(3 / 3 + 2 / 2), math.sqrt(1 / 3 + 0.5 / 2)])
    assert table.difference["b"] == -2.5
    assert table.difference_se["b"] == pytest.approx(math.sqrt(1 / 3 + 2 / 2 + 0.5 / 2))


@pytest.mark.parametrize(("luck", "preferred"), [(0.01, "a"), (2, None)])
def test_a_gap_that_seeds_account_for_gets_no_verdict(luck, preferred):
    dialogues = np.random.default_rng(0).normal(size=100)
    scores = {
        name: seeds(*(dialogues + gap + luck * seed for seed in (-1, 0, 1)))
        for name, gap in (("a", 1), ("b", 0))
    }
    result = Comparison.of(scores)
    assert result.preferred == preferred
    assert ("don't separate a from b" in result.verdict) == (preferred is None)


@pytest.mark.parametrize(("gain", "warned"), [(0.5, False), (2, True)])
def test_a_loser_that_was_still_learning_is_pointed_out(gain, warned):
    scores = {"a": seeds([1, 1], [1.01, 1.01]), "b": seeds([0, 0], [0.01, 0.01])}
    history = History([0, 60, 90], held_out={"elbo": [-50, 0, gain]})
    assert ("train it for longer" in Comparison.of(scores, {"b": [history] * 2}).verdict) == warned


def test_one_seed_gives_figures_and_no_verdict():
    result = Comparison.of({"<b>": seeds([100, 101], k=[0.1, 0.8, 0.9, 0.7]), "c": seeds([0, 1], [1, 2])})
    assert result.preferred is None
    assert result.table.high_k["<b>"] == 0.5
    assert "No verdict" in str(result)
    assert "Pareto k above 0.7 under <b>" in result.verdict
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_the_tail_of_pareto_weights(shape):
    with seeded(0):
        found = [pareto_k(-shape * torch.rand(4000).log()) for _ in range(20)]
    assert np.mean(found) == pytest.approx(shape, abs=0.06)


def test_pareto_k_of_degenerate_weights():
    assert pareto_k(torch.zeros(100)) < 0
    assert pareto_k(torch.tensor([0.0] + [-5000.0] * 99)) > 0.7


def test_fits_are_scored_on_the_reserved_dialogues(features, gm_fit, base_fit):
    result = dsi.compare([gm_fit, base_fit], samples=50)
    reserved = features.reserved
    expected = gm_fit.model.log_likelihood(reserved, 50).sum() / reserved.turns
    assert result.table.log_likelihood["DSIGM(prior=Mixture(components=6))"] == pytest.approx(float(expected))
    assert result.dialogues == reserved.dialogues
    loaded = [replace(fit, features=None) for fit in (gm_fit, base_fit)]
    assert dsi.compare(loaded, features, samples=50).table.equals(result.table)
    with pytest.raises(dsi.DSIError, match="doesn't hold its dialogues"):
        dsi.compare(loaded)


def test_a_loaded_fit_is_not_scored_on_what_it_learned(features, hmm_fit, tmp_path):
    hmm_fit.save(tmp_path)
    loaded, split, new = dsi.load(tmp_path), features.split, dsi.sample(10, seed=1)
    training, stopping, reserved = (
        [features.corpus[place] for place in part[:10].tolist()]
        for part in (split.training, split.stopping, split.reserved)
    )
    for used in training, [replace(each, id=f"x{each.id}") for each in training], [*new, stopping[0]]:
        with pytest.raises(dsi.DSIError, match="training or early stopping"):
            dsi.compare([loaded], dsi.Corpus(used))
    assert dsi.compare([loaded], dsi.Corpus([*new, *reserved])).dialogues == len(new) + len(reserved)


def test_an_exact_likelihood_has_no_pareto_k(features, hmm_fit):
    scores = held_out(hmm_fit.model, features.reserved)
    assert scores.log_likelihood.tolist() == hmm_fit.model.log_likelihood(features.reserved).tolist()
    assert math.isnan(dsi.compare([hmm_fit]).table.high_k.item())


def test_fits_with_equal_settings_are_seeds_of_one_model(base_fit):
    twin, longer = deepcopy(base_fit.model), deepcopy(base_fit.history)
    twin.slot_logits.bias.data[0] += 1
    longer.settings["steps"] = 999
    table = dsi.compare(
        [base_fit, replace(base_fit, model=twin), replace(base_fit, history=longer)], samples=25
    ).table
    assert table.seeds.to_dict() == {
        "DSIBase(prior=Gaussian(), steps=150)": 2,
        "DSIBase(prior=Gaussian(), steps=999)": 1,
    }


def test_what_cannot_be_compared_is_refused(features, hmm_fit, gm_fit):
    other = replace(gm_fit, featurizer=replace(gm_fit.featurizer, encoder_fingerprint="other"))
    for fits, data, message in [
        ([hmm_fit, gm_fit], None, "different sites"),
        ([gm_fit, other], None, "different features"),
        ([hmm_fit, hmm_fit], None, "identical"),
        ([gm_fit], features.select(features.split.stopping.tolist()), "training or early stopping"),
        ([hmm_fit], features.select(features.split.reserved[:1].tolist()), "at least 2"),
        ([], None, "no fits"),
        (["run"], None, "got a str"),
    ]:
        with pytest.raises(dsi.DSIError, match=message):
            dsi.compare(fits, data)
