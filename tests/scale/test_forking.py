import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core import forking
from dsi_pyro.core.forking import batched, even_shares, forked, side_by_side
from dsi_pyro.features import making
from dsi_pyro.features.dataset import shard_cuts
from dsi_pyro.states import stream
from dsi_pyro.states.state_reader import StateReader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="work is forked only on Linux")


def test_results_come_in_order_from_two_other_processes(two_processes):
    large = [bytes([number]) * 1_000_000 for number in range(7)]  # more than a pipe holds, in both directions
    pids, echoes = zip(*forked(lambda item: (os.getpid(), item), large), strict=True)
    assert list(echoes) == large and len(set(pids) - {os.getpid()}) == 2
    assert list(forked(lambda _: os.getpid(), [0])) == [os.getpid()]


def test_items_are_taken_as_needed_and_no_process_is_left(two_processes):
    before, items = multiprocessing.active_children(), iter(range(100))
    results = forked(abs, items)
    assert next(results) == 0 and next(items) <= 5
    results.close()
    assert multiprocessing.active_children() == before


def test_errors_come_in_their_turn(two_processes):
    def items():
        yield from [1, 2, 4]
        raise KeyError

    for given, error in (items(), KeyError), ([1, 2, 4, 0, 5], ZeroDivisionError):
        found = []
        with pytest.raises(error):
            found.extend(forked(lambda number: 4 // number, given))
        assert found == [4, 2, 1]
    batches = batched(items(), 2)
    assert [next(batches), next(batches)] == [[1, 2], [4]]
    with pytest.raises(KeyError):
        next(batches)


def test_tasks_are_shared_by_their_costs(two_processes):
    assert even_shares([7, 28, 24, 27, 14]) == [[1, 4, 0], [3, 2]]
    assert even_shares([5]) == [[0]] and even_shares([]) == []


def test_two_calls_run_side_by_side_and_lose_nothing(two_processes):
    def killed_in_a_copy():
        if multiprocessing.parent_process():
            os.kill(os.getpid(), signal.SIGKILL)
        return "done here"

    before, (here, apart) = multiprocessing.active_children(), side_by_side(os.getpid, os.getpid)
    assert here == os.getpid() != apart
    assert side_by_side(int, killed_in_a_copy) == (0, "done here")
    for calls in (int, lambda: 1 // 0), (lambda: 1 // 0, int):
        with pytest.raises(ZeroDivisionError):
            side_by_side(*calls)
    assert multiprocessing.active_children() == before


def test_two_processes_learn_the_lexicon_and_the_wording_of_one(state_fit, two_processes):
    again = dsi.featurize(state_fit.features.corpus, dsi.DSIState(), cache=False)
    assert again.featurizer.lexicon.to_json() == state_fit.featurizer.lexicon.to_json()
    assert dsi.Fit.from_model(state_fit.model, again).slots().equals(state_fit.slots())


def test_a_killed_process_loses_nothing(two_processes):
    def work(number):
        if number == 3 and multiprocessing.parent_process():
            os.kill(os.getpid(), signal.SIGKILL)
        return -number

    assert list(forked(work, range(9))) == [-number for number in range(9)]


def test_nothing_is_forked_beside_a_thread_that_may_hold_a_lock(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4))
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.main_thread()])
    assert forking.processes() == 3
    with ThreadPoolExecutor() as pool:
        assert pool.submit(forking.processes).result() == 1
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.main_thread(), threading.Thread()])
    assert forking.processes() == 1


def test_a_script_needs_no_main_guard_and_its_copies_end_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import os, time
from dsi_pyro.core import forking
forking.processes = lambda: 2
print("once", flush=True)
next(results := forking.forked(time.sleep, [0, 600, 600]))
os.kill(os.getpid(), 9)
""")
    # The copies have the script's output open, so this returns only when they have ended too.
    assert subprocess.run([sys.executable, script], capture_output=True, timeout=120).stdout == b"once\n"


@pytest.mark.skipif(torch.cuda.is_available(), reason="an encoder on a GPU stays in one process")
def test_two_processes_give_the_features_and_states_of_one(
    either_fit, logs, small_shards, request, monkeypatch
):
    here = either_fit.featurizer.transform(logs, cache=False)
    modes, draws = either_fit.predict(here), either_fit.predict(here, draw=3)
    request.getfixturevalue("two_processes")
    for owner, name in (type(either_fit.featurizer), "encode"), (type(either_fit.reader()), "states"):
        monkeypatch.setattr(owner, name, _only_in_a_copy(getattr(owner, name)))
    there = either_fit.featurizer.transform(logs[:20])
    torch.testing.assert_close(
        there.batch.tensors(), here.select(range(20)).batch.tensors(), atol=1e-5, rtol=0
    )
    assert either_fit.predict(logs) == modes and either_fit.predict(here, draw=3) == draws
    assert len(list(small_shards.iterdir())) >= len(shard_cuts(logs))


def test_an_encoder_on_a_gpu_stays_in_this_process(state_fit, logs, small_shards, two_processes, monkeypatch):
    for module in making, stream:
        monkeypatch.setattr(module, "on_cpu", lambda _: False)
    kind, encoded = type(state_fit.featurizer), []
    monkeypatch.setattr(
        kind, "encode", lambda *given, encode=kind.encode: encoded.append(1) or encode(*given)
    )
    monkeypatch.setattr(StateReader, "states", _only_in_a_copy(StateReader.states))
    state_fit.featurizer.transform(logs[:20], cache=False)
    state_fit.predict(logs[:20], cache=False)
    assert len(encoded) == 2 * len(shard_cuts(logs[:20])) > 2


@pytest.mark.parametrize("name", ["states.jsonl.gz", "states.csv", "states.parquet"])
def test_a_file_that_is_rendered_in_parts_is_the_same(
    name, state_fit, logs, small_shards, two_processes, tmp_path
):
    def written(predictions):
        dsi.write_states(predictions, path := tmp_path / name, details=name.endswith(".gz"))
        return pd.read_parquet(path) if name.endswith("parquet") else pd.read_table(path, header=None)

    logs = logs[:20]
    predictions, begun = state_fit.predict(logs), state_fit.stream(logs)
    pd.testing.assert_frame_equal(written(whole := state_fit.stream(logs)), written(predictions))
    next(begun)
    pd.testing.assert_frame_equal(written(begun), written(predictions[1:]))
    assert not list(whole)


def _only_in_a_copy(function):
    def checked(*given):
        assert multiprocessing.parent_process(), f"{function.__name__} ran in the first process"
        return function(*given)

    return checked
