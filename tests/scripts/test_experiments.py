import importlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.inference import start_model
from dsi_pyro.inference.step import training_loss
from dsi_pyro.models import seeded
from dsi_pyro.models.amortized import start as initialization

pytestmark = pytest.mark.usefixtures("few_simulations")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    monkeypatch.setattr(initialization, "PRETRAINING_STEPS", 10)
    with seeded(0), pyro.get_param_store().scope():
        yield importlib.import_module


@pytest.fixture
def logs(tmp_path):
    paths = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    dsi.write(dsi.sample(60), paths[0])
    dsi.write(dsi.sample(80)[60:], paths[1])
    return list(map(str, paths))


@pytest.mark.parametrize(("model", "steps"), [("gm", [0, 20]), ("state", [0, 1, 2])])
def test_a_plain_loop_learns_and_saves_a_run(script, logs, tmp_path, model, steps):
    script("svi").main([logs[0], "--model", model, "--steps", str(steps[-1]), "--out", str(tmp_path / "run")])
    history = dsi.load(tmp_path / "run").history
    assert history.steps == steps
    assert history.held_out["elbo"][-1] > history.held_out["elbo"][0]


@pytest.mark.usefixtures("without_wording")
def test_a_sweep_resumes_and_refuses_other_settings(script, logs, tmp_path, monkeypatch):
    (tmp_path / "models.toml").write_text('[t]\ntype = "DSIBase"\nslots = 30\nprior = { type = "StudentT" }')
    sweep, table = script("sweep"), tmp_path / "out" / "sweep.csv"
    command = [
        logs[0],
        "--out",
        str(table.parent),
        "--models",
        str(tmp_path / "models.toml"),
        "--samples",
        "25",
    ]
    sweep.main([*command, "--steps", "3", "--seeds", "1"])
    first, fitted, fit = pd.read_csv(table), [], dsi.fit
    monkeypatch.setattr(
        dsi, "fit", lambda *args, **options: fitted.append(options["seed"]) or fit(*args, **options)
    )
    sweep.main([*command, "--steps", "3", "--seeds", "2"])
    assert fitted == [1]
    assert pd.read_csv(table).seed.tolist() == [0, 1]
    assert pd.read_csv(table).log_likelihood[0] == first.log_likelihood[0]
    with pytest.raises(dsi.DSIError, match="other settings"):
        sweep.main([*command, "--steps", "4"])
    assert len(pd.read_csv(table)) == 2


@pytest.mark.usefixtures("without_wording")
def test_dsi_state_has_a_sweep_of_its_own(script, logs, tmp_path):
    models, sweep = tmp_path / "models.toml", script("sweep")
    command = [
        logs[1],
        "--out",
        str(tmp_path / "out"),
        "--models",
        str(models),
        "--steps",
        "1",
        "--seeds",
        "1",
    ]
    models.write_text('[usual]\ntype = "DSIState"\n[hmm]\ntype = "DSIHMM"')
    with pytest.raises(dsi.DSIError, match="share their features"):
        sweep.main(command)
    models.write_text('[usual]\ntype = "DSIState"\n[fewer]\ntype = "DSIState"\nslot_log_odds = -4')
    sweep.main(command)
    usual, fewer = pd.read_csv(tmp_path / "out" / "sweep.csv").slots
    assert usual > fewer


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["../up"]\ntype = "DSIGM"', "folder"),
        ('type = "DSIGM"', "a table for each model"),
        ("[", "not valid TOML"),
    ],
)
def test_a_bad_file_of_models(script, tmp_path, text, message):
    (tmp_path / "models.toml").write_text(text)
    with pytest.raises(dsi.DSIError, match=message):
        script("sweep").read_models(tmp_path / "models.toml")


@pytest.mark.usefixtures("without_wording")
def test_a_sweep_scores_the_four_priors_by_default(script, logs, tmp_path):
    gold, quick = (
        ["--name-on", logs[0], "--score", logs[1]],
        ["--seeds", "1", "--steps", "2", "--samples", "25"],
    )
    script("sweep").main([logs[0], "--out", str(tmp_path / "out"), *gold, *quick])
    table = pd.read_csv(tmp_path / "out" / "sweep.csv")
    assert table.model.tolist() == ["Gaussian", "Student-t", "mixture", "stick-breaking"]
    assert table.turn_f1.between(0, 100).all() and table.turn_f1.max() > 1


def test_the_coverage_of_shares_is_measured_on_simulations_and_on_a_corpus(script, state_fit):
    module, rng = script("prevalence_coverage"), np.random.default_rng(0)
    figures = module.summarize(figure for _ in range(4) for figure in module.simulated(rng)).figure
    assert 0.8 < figures[figures.index.str.contains("share|contrast")].mean() < 0.97
    own = module.Resampler(state_fit, state_fit.features, rng)
    figures = module.summarize([*own.corrected(), *own.planted(0), *own.planted(100)]).figure
    assert figures["gold share, 100 labelled: coverage"] >= 0.8
    assert figures["gold share, 100 labelled: median width over Wilson's"] < 0.75
    assert len(figures.filter(like="planted")) >= 4


def test_coverage_matches_labels_before_it_counts(script):
    module = script("interval_coverage")
    assert module.matched(torch.tensor([0, 0, 1, 2]), torch.tensor([2, 2, 0, 1]), 3).tolist() == [2, 0, 1]
    table = module.coverage(lambda seed: module.of_chain(seed, 0.135, module.Training(steps=10)), corpora=1)
    assert table.covered[["value probabilities from 1%", "slot means"]].between(80, 97).all(), table


def test_value_intervals_cover_the_generators_shares(script, either_fit):
    module = script("value_coverage")
    truth = module.true_shares(dsi.sample(3000, seed=1))
    assert truth["vet-animal", "dog"] == pytest.approx(1 / 6, abs=0.03)
    cases = module.cases(either_fit, dsi.sample(), truth)
    assert len(cases) > 80
    assert 0.72 < cases.covered.mean() < 0.97  # one corpus, so the standard error is 0.04


def test_nuts_runs_on_the_model(script, monkeypatch):
    module = script("interval_coverage")
    monkeypatch.setattr(module, "TREE_DEPTH", 3)
    table = module.against_nuts(draws=60, steps=60)
    assert table["SVI's SD over NUTS's, mean"].between(0.3, 10).all(), table


@pytest.mark.parametrize(
    ("spec", "loss"),
    [
        (dsi.DSIBase(slots=20), "plain_loss"),
        (dsi.DSIGM(slots=20), "plain_loss"),
        (dsi.DSIBase.paper(slots=20), "dense_loss"),
        (dsi.DSIGM.paper(slots=20, prior=dsi.priors.Mixture(4)), "dense_loss"),
    ],
)
def test_the_benchmark_races_against_the_same_loss(script, features, spec, loss):
    data = features.select(range(20)).batch
    model, batch = start_model(spec, features.sizes, data).train(), data.select(torch.arange(3))
    found = []
    for compute in (
        partial(training_loss, weights=model.training_weights()),
        getattr(script("references"), loss),
    ):
        with seeded(0):
            value = compute(model, batch)
        found.append([value, *torch.autograd.grad(value, list(model.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-3, atol=0.02)


def test_the_benchmark_enlarges_a_corpus_with_new_values(script):
    turns = (
        dsi.Turn("user", "I am at Kestrel Bay", {"place": ("kestrel bay",)}),
        dsi.Turn("system", "So at Kestrel Bay?"),
    )
    same, *others = script("benchmark").enlarged(dsi.Corpus([dsi.Dialogue("d", turns)]), 3)
    assert same.turns == tuple(dsi.Turn(turn.speaker, turn.text) for turn in turns)
    names = [{turn.text.partition(" at ")[2].rstrip("?") for turn in dialogue.turns} for dialogue in others]
    assert [len(own) for own in names] == [1, 1]
    assert len({"Kestrel Bay"}.union(*names)) == 3
