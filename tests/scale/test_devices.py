import subprocess
import sys
from pathlib import Path

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core.devices import choose_device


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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(logs):
    on_cpu, on_gpu = (dsi.featurize(logs, device=name, cache=False) for name in ("cpu", "cuda"))
    torch.testing.assert_close(
        on_gpu.featurizer.projection.mean, on_cpu.featurizer.projection.mean, atol=1e-4, rtol=0
    )
    fits = [dsi.fit(on_cpu, dsi.DSIHMM(), training=dsi.Training(steps=5), device=x) for x in ("cpu", "cuda")]
    assert fits[1].history.training["elbo"] == pytest.approx(fits[0].history.training["elbo"], rel=1e-3)
