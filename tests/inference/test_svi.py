import json
import random
from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference import History, Policy, Training, elbo_terms, policy_for, start_model, train
from dsi_pyro.models import DSIGM, Batch, DSIBase, ModelSpec, Sizes, SlotModel, priors, seeded

SIZES = Sizes(values=9, embedding=3)
SPEC = DSIGM(prior=priors.StickBreaking(3), slots=4, latent=2, hidden=4)
SHORT = Training(steps=15, batch_size=8, check_every=5)


def corpus(dialogues, turns=2, seed=0):
    turn_dialogue = torch.arange(dialogues).repeat_interleave(turns)
    counts = Batch(dialogues, dialogues, turn_dialogue, torch.arange(dialogues * turns).repeat_interleave(2))
    with seeded(seed):
        return SPEC.build(SIZES).simulate(counts, from_prior=True).batch


TRAINING, STOPPING = (corpus(36).select(part) for part in torch.arange(36).split(30))


@pytest.fixture(autouse=True)
def short_pretraining(monkeypatch):
    monkeypatch.setattr("dsi_pyro.models.amortized.start.PRETRAINING_STEPS", 5)


def fit(seed=0, settings=SHORT, stop_at=None, error=KeyboardInterrupt, **options):
    """Fit, raising `error` in gradient step `stop_at`. Returns the model, its history and the steps taken."""
    model = start_model(SPEC, SIZES, TRAINING, seed)
    steps = []

    def count(module, _):
        if module.training:
            steps.append(len(steps) + 1)
            if steps[-1] == stop_at:
                raise error

    model.encoder.register_forward_pre_hook(count)
    return model, train(model, TRAINING, STOPPING, settings, seed, **options), len(steps)


def same(first, second):
    return all(weight.equal(second.state_dict()[name]) for name, weight in first.state_dict().items())


def test_one_seed_gives_one_result_and_another_fit_does_not_disturb_it():
    first, history, _ = fit(seed=1)
    other, _, _ = fit(seed=2)
    again, repeated, _ = fit(seed=1)
    assert same(first, again)
    assert history == repeated
    assert not same(first, other)


def test_the_users_store_settings_and_generators_are_untouched():
    def surroundings():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        store = {name: id(value) for name, value in pyro.get_param_store().named_parameters()}
        return generators, store, pyro.settings.get(), torch.get_num_threads()

    with pyro.get_param_store().scope():
        pyro.param("dsi.slot_logits.bias", torch.ones(2))
        before = surroundings()
        fit()
        assert surroundings() == before


def test_the_history_is_json_and_its_terms_add_up(monkeypatch):
    monkeypatch.setattr("dsi_pyro.inference.svi.settle_spreads", lambda *_: None)  # it follows the last check
    model, history, _ = fit()
    assert History(**json.loads(json.dumps(history.to_dict(), allow_nan=False))) == history
    assert (history.steps, history.stopped) == ([0, 5, 10, 15], "budget")
    assert history.held_out.keys() == {"elbo", "z", "value", "embedding"}
    assert history.training.keys() == history.held_out.keys() | model.globals().keys()
    elbo, *terms = history.training.values()
    assert np.sum(terms, 0) == pytest.approx(elbo)
    kept = elbo_terms(model, STOPPING, history.weights, with_globals=False)["elbo"]
    assert kept == history.held_out["elbo"][history.steps.index(history.best_step)]


def test_training_stops_early_and_keeps_the_best_when_held_out_data_disagree():
    model = start_model(DSIBase(slots=4, latent=2), SIZES, TRAINING)
    history = train(model, TRAINING, corpus(6, seed=5), Training(steps=2000, check_every=5, warm_up=0.0))
    assert history.stopped == "converged"
    assert history.best_step < history.steps[-1] < 2000
    kept = elbo_terms(model, corpus(6, seed=5), history.weights, with_globals=False)["elbo"]
    assert kept == max(history.held_out["elbo"])


def test_ctrl_c_keeps_the_best_fit_so_far():
    model, history, _ = fit(stop_at=13)
    assert history.interrupted
    assert history.steps == [0, 5, 10]
    kept = elbo_terms(model, STOPPING, history.weights, with_globals=False)["elbo"]
    assert kept == history.held_out["elbo"][history.steps.index(history.best_step)]
    assert not model.training


@pytest.mark.parametrize(("stop_at", "steps_left"), [(2, 15), (8, 10), (13, 5)])
def test_a_killed_fit_carries_on_to_the_same_result(tmp_path, stop_at, steps_left):
    path = tmp_path / "checkpoint.safetensors"
    unbroken, history, _ = fit()
    with pytest.raises(SystemExit):
        fit(stop_at=stop_at, error=SystemExit, checkpoint=path)
    resumed, resumed_history, steps = fit(checkpoint=path)
    assert steps == steps_left
    assert same(resumed, unbroken)
    assert resumed_history == history
    assert not list(tmp_path.iterdir())


def test_a_foreign_or_damaged_checkpoint_is_refused_and_kept(tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    fit(stop_at=2, checkpoint=path)
    with pytest.raises(DSIError, match="other data, settings, seed or start"):
        fit(seed=1, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(DSIError, match="cannot read the checkpoint"):
        fit(checkpoint=path)
    assert path.exists()


@pytest.mark.filterwarnings("ignore:Encountered NaN")
def test_a_non_finite_loss_stops_with_its_cause():
    with pytest.raises(DSIError, match=r"not finite at .*z.*learning rate below 1000"):
        fit(settings=replace(SHORT, learning_rate=1000.0))
    embedding = TRAINING.embedding.clone()
    embedding[3, 1] = torch.nan
    with pytest.raises(DSIError, match="embedding is not finite"):
        start_model(SPEC, SIZES, replace(TRAINING, embedding=embedding))


@pytest.mark.parametrize("likelihood", ["marginal", "pooled"])
@pytest.mark.parametrize(("dialogues", "batch_size"), [(9, 8), (2, 1), (1, 8)])
def test_one_batch_plus_one_turn_and_batches_of_a_single_turn(likelihood, dialogues, batch_size):
    batch = corpus(dialogues, turns=1)
    model = start_model(replace(SPEC, likelihood=likelihood), SIZES, batch)
    history = train(model, batch, settings=Training(steps=4, batch_size=batch_size))
    assert history.steps == [0, 4]
    assert model.slot_evidence(batch.select(torch.tensor([0]))).logits().isfinite().all()


@pytest.mark.parametrize("likelihood", ["marginal", "pooled"])
def test_dialogues_without_candidates_or_turns_train_but_a_corpus_without_any_is_refused(likelihood):
    sparse = Batch(3, 3, torch.tensor([0, 1]), torch.tensor([0, 0]), torch.tensor([1, 2]), torch.eye(3)[:2])
    model = start_model(replace(SPEC, likelihood=likelihood), SIZES, sparse)
    assert train(model, sparse, settings=Training(steps=6, batch_size=1)).steps == [0, 6]
    with pytest.raises(DSIError, match="no candidate values"):
        start_model(SPEC, SIZES, sparse.select(torch.tensor([1, 2])))


class UnigramSpec(ModelSpec):
    def build(self, sizes):
        return Unigram(self, sizes)


@policy_for.register
def unigram_policy(spec: UnigramSpec):
    return Policy(Training(steps=150, learning_rate=0.1, batch_size=15))


class Unigram(SlotModel):
    """A model with no z, and settings of its own."""

    def __init__(self, spec, sizes):
        super().__init__(spec, sizes)
        self.table = priors.Dirichlet(2.0).site("table", (SIZES.values,))

    def model(self, batch):
        self.register()
        table = self.table()
        with pyro.poutine.scale(scale=batch.scale), pyro.plate("candidates", batch.candidates):
            pyro.sample("value", dist.Categorical(table), obs=batch.value)

    def guide(self, batch):
        self.register()
        self.guide_globals()

    initialize = posterior = None


def test_a_model_without_z_reaches_its_known_optimum_from_mini_batches():
    model = UnigramSpec().build(SIZES)
    history = train(model, TRAINING)
    counts = TRAINING.value.bincount(minlength=SIZES.values) + 2
    torch.testing.assert_close(model.table.value, counts / counts.sum(), atol=0.01, rtol=0)
    assert history.steps[-1] == 150


def test_the_progress_bar_shows_when_asked(capsys):
    fit(progress=True)
    assert "Fitting" in capsys.readouterr().err
    fit()
    assert not capsys.readouterr().err
