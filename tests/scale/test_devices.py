import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core.devices import choose_device
from dsi_pyro.core.randomness import seeded
from dsi_pyro.training import trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return pretend


def test_a_gpu_is_used_if_there_is_one(gpus):
    gpus(2)
    assert [str(choose_device(name)) for name in (None, " CPU", "cuda", "CUDA:1")] == [
        "cuda",
        "cpu",
        "cuda:0",
        "cuda:1",
    ]
    gpus(0)
    assert choose_device() == torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "message"), [("cuda", "finds no CUDA GPU"), ("tpu", "unknown"), ("cuda:x", "unknown")]
)
def test_a_device_that_is_not_there_is_refused(gpus, features, name, message):
    gpus(0)
    for use in (dsi.featurize, dsi.fit):
        with pytest.raises(dsi.DSIError, match=message):
            use(features.corpus, device=name)
    with pytest.raises(dsi.DSIError, match=message):
        dsi.fit(features, device=name)


def test_a_full_gpu_is_an_error_that_names_the_way_out(features, logs, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 MiB")

    monkeypatch.setattr("dsi_pyro.text.layers.PackedBert.__call__", fail)
    with pytest.raises(dsi.DSIError, match=r"out of memory.*--device cpu"):
        features.featurizer.transform(logs, cache=False)


def test_features_made_on_the_cpu_keep_their_fit_there(gpus, logs, tmp_path):
    gpus(1)  # which would fail if it were used
    fit = dsi.fit(dsi.featurize(logs, device="cpu"), training=dsi.Training(steps=1))
    fit.save(tmp_path / "run")
    assert dsi.load(tmp_path / "run", device="cpu").predict(logs[:2], cache=False) == fit.predict(logs[:2])


def test_a_run_made_on_a_simulated_accelerator_loads_on_the_cpu(tmp_path, logs):
    subprocess.run([sys.executable, Path(__file__).with_name("simulated_device.py"), tmp_path], check=True)
    assert any(dialogue.turns[-1].state for dialogue in dsi.load(tmp_path / "run").predict(logs[:5]))


@needs_gpu
def test_a_gpu_agrees_with_the_cpu(logs):
    on_cpu, on_gpu = (dsi.featurize(logs, device=name, cache=False) for name in ("cpu", "cuda"))
    torch.testing.assert_close(
        on_gpu.featurizer.projection.mean, on_cpu.featurizer.projection.mean, atol=1e-4, rtol=0
    )
    fits = [dsi.fit(on_cpu, dsi.DSIHMM(), training=dsi.Training(steps=5), device=x) for x in ("cpu", "cuda")]
    assert fits[1].history.training["elbo"] == pytest.approx(fits[0].history.training["elbo"], rel=1e-3)


@needs_gpu
@pytest.mark.parametrize(
    "model", [dsi.DSIState(), dsi.DSIHMM(), dsi.DSIGM(slots=30)], ids=["state", "hmm", "gm"]
)
def test_a_run_made_on_a_gpu_predicts_alike_on_the_cpu(logs, tmp_path, model):
    fit = dsi.fit(logs, model, training=dsi.Training(steps=4))
    assert fit.featurizer.encoder.device.type == "cuda"
    fit.save(tmp_path / "run")
    ours, theirs = (
        [turn.state for dialogue in each.predict(logs, cache=False) for turn in dialogue.turns]
        for each in (fit, dsi.load(tmp_path / "run", device="cpu"))
    )
    assert ours == theirs and any(ours)


@needs_gpu
def test_the_seed_decides_a_trainings_dropout_on_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)

    def masks(seed, stop_at=None, checkpoints=None):
        drawn = []

        def loss(_):
            if len(drawn) == stop_at:
                raise KeyboardInterrupt
            drawn.append(torch.dropout(torch.ones(64, device="cuda"), 0.5, True).tolist())
            return network.weight.sum()

        with seeded(seed), suppress(KeyboardInterrupt):
            network = torch.nn.Linear(2, 2).cuda()
            optimizers, schedule = [torch.optim.SGD(network.parameters())], trainer.Schedule(4)
            trainer.train(
                network, loss, lambda: [0], optimizers, schedule, inputs=[], checkpoints=checkpoints
            )
        return drawn

    before, whole = torch.cuda.get_rng_state(), masks(0)
    assert masks(0) == whole != masks(1) and whole[0] != whole[1]
    assert masks(0, 2, tmp_path) + masks(0, None, tmp_path) == whole
    assert torch.cuda.get_rng_state().equal(before)
