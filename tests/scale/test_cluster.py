"""A real scheduler, with two worker processes on loopback."""

import importlib
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from pathlib import Path

import dask
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from distributed.protocol.pickle import dumps
from distributed.utils import get_mp_context
from typer.testing import CliRunner

import dsi_pyro as dsi
from dsi_pyro.cli import app
from dsi_pyro.core import parallel
from dsi_pyro.features import cache, making
from dsi_pyro.features.dataset import shard_cuts
from dsi_pyro.states import export
from dsi_pyro.states.candidate_reader import CandidateReader
from dsi_pyro.states.state_reader import StateReader
from dsi_pyro.text.encoder import Encoder

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
LIBRARIES = ["distributed", "pyro", "spacy", "sklearn.cluster", "transformers.models.bert.modeling_bert"]


@pytest.fixture(scope="module")
def preloaded():
    """Import the slow libraries once for all the workers. Each still imports dsi_pyro for itself."""
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(LIBRARIES)
        yield


@pytest.fixture(scope="module")
def client(preloaded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    options = {
        **LOOPBACK,
        "local_directory": str(folder),
        "memory_limit": 0,
    }
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=4, env={"DSI_PYRO_CACHE": str(folder / "cache")}, **options
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client
    assert not (folder / "cache").exists()


def work_on_workers_alone(monkeypatch):
    for reader in CandidateReader, StateReader:
        monkeypatch.setattr(reader, "states", lambda *_: pytest.fail("a prediction was made in this process"))
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("the encoder ran in this process"))


def test_features_and_predictions_equal_those_made_in_process(
    client, either_fit, logs, small_shards, monkeypatch
):
    here = either_fit.featurizer.transform(logs, cache=False)
    modes, draws = either_fit.predict(here), either_fit.predict(here, draw=3)
    either_fit.featurizer.transform(logs[:20])  # so that the cache has some of the shards
    work_on_workers_alone(monkeypatch)
    there = either_fit.featurizer.transform(logs, scheduler=client)
    assert (there.candidates, there.reply_candidates) == (here.candidates, here.reply_candidates)
    torch.testing.assert_close(there.batch.tensors(), here.batch.tensors(), atol=1e-5, rtol=0)
    assert either_fit.predict(there, scheduler=client) == modes
    assert either_fit.predict(there, draw=3, scheduler=client) == draws


def test_the_commands_take_an_address(client, logs, small_shards, tmp_path, monkeypatch):
    def run(*words):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    monkeypatch.chdir(tmp_path)
    dsi.write(logs, "logs.jsonl")
    remote, tasks = ("--scheduler", client.scheduler.address), client.cluster.scheduler.n_tasks
    run("fit", "logs.jsonl", "--out", "run", "--steps", 2, *remote)
    assert client.cluster.scheduler.n_tasks > tasks + 5
    run("predict", "run", "logs.jsonl", "--out", "here.jsonl", "--no-cache")
    work_on_workers_alone(monkeypatch)
    run("predict", "run", "logs.jsonl", "--out", "there.jsonl", "--no-cache", *remote)
    assert Path("there.jsonl").read_text() == Path("here.jsonl").read_text()


@pytest.fixture
def one_disk(client, small_shards):
    """Give the workers this process's cache."""

    def use(folder):
        os.environ["DSI_PYRO_CACHE"] = folder

    (own,) = set(client.run(os.getenv, "DSI_PYRO_CACHE").values())
    client.run(use, str(small_shards.parent))
    yield small_shards
    client.run(use, own)


def test_workers_on_one_disk_read_and_write_their_own_parts(
    client, state_fit, logs, one_disk, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    dsi.write_states(state_fit.predict(logs, cache=False), out / "here.csv")
    work_on_workers_alone(monkeypatch)
    for name in "load_file", "save_file":
        monkeypatch.setattr(cache, name, lambda *_: pytest.fail("this process used the cache"))
    taken, take = [], export._taken
    monkeypatch.setattr(export, "_taken", lambda path: taken.append(path) or take(path))
    state_fit.featurizer.transform(logs[:20], scheduler=client)
    first = {file: file.stat().st_ino for file in one_disk.iterdir()}
    dsi.write_states(state_fit.stream(logs, scheduler=client), out / "there.csv")
    assert (out / "there.csv").read_bytes() == (out / "here.csv").read_bytes()
    assert sorted(file.name for file in out.iterdir()) == ["here.csv", "there.csv"]
    assert len(taken) == len(shard_cuts(logs)) > len(first) > 1
    assert {file.suffix for file in one_disk.iterdir()} == {".safetensors"}
    assert all(file.stat().st_ino == inode for file, inode in first.items())


def test_workers_on_another_disk_send_their_parts(
    client, state_fit, logs, small_shards, tmp_path, monkeypatch
):
    parts = export._parts
    monkeypatch.setattr(export, "_parts", lambda *given: parts(*given[:2], tmp_path / "unseen"))
    dsi.write_states(state_fit.predict(logs, cache=False), tmp_path / "here.jsonl")
    dsi.write_states(state_fit.stream(logs, scheduler=client), tmp_path / "there.jsonl")
    assert (tmp_path / "there.jsonl").read_bytes() == (tmp_path / "here.jsonl").read_bytes()
    assert len(list(small_shards.iterdir())) == len(shard_cuts(logs))
    read, load = [], cache.load_file
    monkeypatch.setattr(cache, "load_file", lambda path: read.append(path) or load(path))
    state_fit.predict(logs, scheduler=client)
    assert set(read) == set(small_shards.iterdir())


def test_no_worker_takes_its_own_cache_for_one_that_is_read_only(tmp_path, monkeypatch):
    def read_only(**_):
        raise PermissionError

    monkeypatch.setattr(making.tempfile, "TemporaryDirectory", read_only)
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path / "sender"))
    with making.Maker.of(None, True, "a scheduler") as maker:
        monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path / "worker"))
        cache.cache_folder().mkdir(parents=True)
        assert not maker.has_cache()


def test_a_sweep_on_workers_gives_the_same_table(client, logs, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    monkeypatch.chdir(tmp_path)
    dsi.write(logs[:30], "logs.jsonl")
    Path("models.toml").write_text('[small]\ntype = "DSIBase"\nslots = 30')
    sweep = importlib.import_module("sweep")
    command = ["logs.jsonl", "--models", "models.toml", "--steps", "3", "--seeds", "2", "--samples", "25"]
    sweep.main([*command, "--out", "here"])
    monkeypatch.setattr(
        "dsi_pyro.fitting.procedure.train", lambda *_, **__: pytest.fail("a fit was made in this process")
    )
    sweep.main([*command, "--out", "there", "--scheduler", client.scheduler.address])
    pd.testing.assert_frame_equal(pd.read_csv("there/sweep.csv"), pd.read_csv("here/sweep.csv"), rtol=1e-3)
    assert dsi.load("there/small-1").seed == 1


def test_killing_a_worker_midway_loses_nothing(client, state_fit, logs, small_shards, monkeypatch):
    logs = dsi.Corpus([*logs, *dsi.sample(60, seed=4)])
    expected = state_fit.predict(logs, cache=False)
    work_on_workers_alone(monkeypatch)
    stream = state_fit.stream(logs, scheduler=client)
    found, pids = [next(stream)], client.run(os.getpid)
    assert len(list(small_shards.iterdir())) < sum(logs.lengths) // 60  # work is still to come
    held = client.has_what()
    victim = pids[max(held, key=lambda worker: len(held[worker]))]
    os.kill(victim, signal.SIGKILL)
    assert found + list(stream) == expected
    assert victim not in client.run(os.getpid).values()


def test_workers_with_several_threads_share_the_work(client):
    client.wait_for_workers(2)
    pids = parallel.spread(lambda pause, _: time.sleep(pause) or os.getpid(), 0.2, range(4), client)
    assert len(set(pids)) == 2


def test_workers_of_one_speed_get_as_many_tasks():
    pending, given = [], []
    for _ in range(10):
        given.append(parallel._idlest("ab", pending))
        pending = [*pending, (given[-1], Future())][-2 * parallel.TASKS_PER_WORKER :]
    assert "".join(given) == "ab" * 5
    pending[-1][1].set_result(None)
    assert parallel._idlest("ab", pending) == "b"


def test_a_worker_needs_no_dsi_pyro_to_say_that_it_lacks_it():
    program = "import pickle, sys; sys.modules['dsi_pyro'] = None; "
    program += "print(pickle.load(sys.stdin.buffer)('version', b'', b''))"
    answer = subprocess.check_output([sys.executable, "-c", program], input=dumps(parallel._entry()))
    assert answer.strip() == b"None"


def test_a_worker_with_other_code_is_refused(client, monkeypatch):
    monkeypatch.setattr(parallel, "_code_version", lambda: "other")
    with pytest.raises(dsi.DSIError, match="another version"):
        list(parallel.spread(pow, 2, [1], client))


def test_a_scheduler_that_goes_away_is_an_error():
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as workers,
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
    ):
        results = parallel.spread(pow, 2, range(50), workers.scheduler_address)
        assert next(results) == 1
        workers.close()
        with pytest.raises(dsi.DSIError, match="scheduler was lost"):
            list(results)


def test_work_waits_for_a_worker_and_says_so(monkeypatch):
    monkeypatch.setattr(parallel, "PATIENCE", 0.05)
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as workers:
        monkeypatch.setattr(
            parallel._log, "warning", lambda message: said.append(message) or workers.scale(1)
        )
        said = []
        assert list(parallel.spread(pow, 2, range(3), workers.scheduler_address)) == [1, 2, 4]
    assert said == ["The scheduler has no workers: waiting for one."]


def test_an_address_that_is_wrong_is_an_error(state_fit, logs):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))  # and it doesn't listen
        for address in (f"tcp://127.0.0.1:{ours.getsockname()[1]}", " ", "nonsense://"):
            with pytest.raises(dsi.DSIError, match="cannot reach a Dask scheduler"):
                state_fit.predict(logs, scheduler=address)
    with pytest.raises(dsi.DSIError, match="an address or a Dask Client"):
        state_fit.predict(logs, scheduler=8786)


def test_dask_is_needed_only_with_a_scheduler(state_fit, logs, monkeypatch):
    for module in ("dask", "distributed", "cloudpickle"):
        monkeypatch.setitem(sys.modules, module, None)
    assert len(state_fit.predict(logs[:2], cache=False)) == 2
    with pytest.raises(dsi.DSIError, match=r"\[dask\]"):
        state_fit.predict(logs, scheduler="tcp://127.0.0.1:1")
