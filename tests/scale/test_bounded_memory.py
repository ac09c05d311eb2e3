import multiprocessing
import os
import pickle
import platform
import shutil
import tempfile
import weakref
from itertools import islice
from pathlib import Path

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core.allocation import return_freed_memory
from dsi_pyro.core.batch import Batch, StoredBatch
from dsi_pyro.core.hashing import digest
from dsi_pyro.corpus import dialogue
from dsi_pyro.features import dataset
from dsi_pyro.inference import batches
from dsi_pyro.text.encoder import load_encoder
from dsi_pyro.text.languages import identification


def test_a_corpus_that_overflows_to_disk_is_the_same_corpus(logs, monkeypatch, tmp_path):
    monkeypatch.setattr(dialogue, "HELD_MESSAGES", 50)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    listed, spooled = list(logs), dsi.Corpus(logs)
    assert spooled[0] is listed[0] and spooled[-1] is not listed[-1]
    assert list(spooled) == listed and spooled[-1] == listed[-1]
    assert list(spooled[40:3:-7]) == listed[40:3:-7]
    assert pickle.loads(pickle.dumps(spooled)) == logs
    assert not list(tmp_path.iterdir())
    with pytest.raises(IndexError):
        spooled[len(listed)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_can_read_a_corpus_on_disk_together(logs, monkeypatch):
    monkeypatch.setattr(dialogue, "HELD_MESSAGES", 0)
    listed, spooled = list(logs), dsi.Corpus(logs)
    context = multiprocessing.get_context("fork")
    readers = [
        context.Process(target=lambda: os._exit(any(list(spooled) != listed for _ in range(60))))
        for _ in range(3)
    ]
    for reader in readers:
        reader.start()
    assert [reader.join() or reader.exitcode for reader in readers] == [0, 0, 0]


def test_no_room_for_the_overflow_is_an_error_that_names_the_folder(logs, monkeypatch, tmp_path):
    monkeypatch.setattr(dialogue, "HELD_MESSAGES", 50)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(dsi.DSIError, match=r"gone \(TMPDIR"):
        dsi.Corpus(logs)


@pytest.mark.parametrize("cache", [True, False])
def test_shards_add_up_to_the_whole(hmm_fit, logs, cache, request):
    whole = hmm_fit.transform(logs)
    folder = request.getfixturevalue("small_shards")
    cut = hmm_fit.featurizer.transform(logs, cache=cache)
    assert len(cut.parts) > 5 and folder.exists() == cache
    chosen = [47, 3, 20, 3, -2, 21]
    for ours, theirs in (cut, whole), (cut.select(chosen), whole.select(chosen)):
        assert (ours.candidates, ours.reply_candidates) == (theirs.candidates, theirs.reply_candidates)
        for side, other in (ours.batch, theirs.batch), (ours.batch.reply, theirs.batch.reply):
            torch.testing.assert_close(
                vars(side) | {"reply": 0}, vars(other) | {"reply": 0}, atol=1e-4, rtol=0
            )
    picked = cut.select(chosen)
    assert picked.candidates == [found for i in chosen for found in whole.select([i]).candidates]
    assert list(picked.corpus) == [logs[i] for i in chosen]
    assert max(shard.batch.turns for _, shard in cut.select(range(48)).shards()) < 80
    assert cut.select([]).batch.turns == 0


def test_the_default_models_states_do_not_depend_on_the_shards(state_fit, logs, request):
    def states():
        return [turn.state for dialogue in state_fit.predict(logs, cache=False) for turn in dialogue.turns]

    whole = states()
    request.getfixturevalue("small_shards")
    assert states() == whole and any(whole)


def test_features_outlive_their_cache_and_their_machine(either_fit, logs, small_shards, monkeypatch):
    features = either_fit.featurizer.transform(logs[:14])
    predicted, sent = either_fit.predict(features), pickle.dumps(features)
    assert len(sent) < 2 * sum(file.stat().st_size for file in small_shards.iterdir()) + 500_000
    shutil.rmtree(small_shards)
    assert either_fit.predict(features) == predicted
    shutil.rmtree(small_shards)
    monkeypatch.setattr(type(either_fit.featurizer), "encode", lambda *_: pytest.fail("the encoder ran"))
    assert either_fit.predict(pickle.loads(sent)) == predicted


def test_the_first_prediction_needs_only_the_first_shard(either_fit, logs, small_shards):
    assert next(either_fit.stream(logs)).id == logs[0].id
    assert len(list(small_shards.iterdir())) == 1


def test_draws_differ_from_shard_to_shard(base_fit, logs, small_shards):
    turns = tuple(dsi.Turn("user", "A ferry to Saltby on Friday") for _ in range(60))
    copies = dsi.Corpus(dsi.Dialogue("d", turns) for _ in range(2))
    first, second = base_fit.with_readout(temperature=50).predict(copies, draw=0)
    assert first != second


def test_a_fit_from_disk_takes_the_mini_batches_of_one_in_memory(features, monkeypatch):
    in_memory = features.stored_training()
    monkeypatch.setattr(dataset, "HELD_TURNS", 500)
    monkeypatch.setattr(batches, "FETCHED_TURNS", 700)
    from_disk = features.stored_training()
    assert 500 <= from_disk.sample.turns < 520 < in_memory.sample.turns
    ours, theirs = (islice(batches.mini_batches(part, 50, 1, 3), 20) for part in (from_disk, in_memory))
    assert digest(ours) == digest(theirs)


@pytest.mark.parametrize("held", [4000, 100], ids=["in memory", "on disk"])
def test_a_large_mini_batch_is_held_once_and_only_while_it_is_used(held, monkeypatch):
    whole = Batch(4000, 4000, torch.arange(4000).repeat_interleave(12), torch.arange(48_000))
    sample, made, select = whole.select(torch.arange(held)), [], Batch.select
    monkeypatch.setattr(Batch, "select", lambda *given: made.append(len(given[1])) or select(*given))
    coming = batches.mini_batches(StoredBatch(4000, whole.select, sample), 1000, 0, 0)
    rows = weakref.ref(next(coming).candidate_turn)
    assert made == [1000] and rows() is None


def test_only_a_fit_of_many_shards_unloads_the_readers_of_text(logs, small_shards):
    features, few = dsi.featurize(logs), dsi.featurize(logs[:20])
    loaded = identification._identifier.cache_info, load_encoder.cache_info
    assert len(few.parts) > 1
    dsi.fit(few, dsi.DSIHMM(), training=dsi.Training(steps=1))
    assert all(info().currsize for info in loaded)
    fit = dsi.fit(features, dsi.DSIHMM(), training=dsi.Training(steps=1))
    assert not any(info().currsize for info in loaded)
    assert fit.predict(logs[:3], cache=False)[0].turns[-1].state == fit.predict()[0].turns[-1].state


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_goes_back_to_the_system():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    blocks = [torch.ones(25_000) for _ in range(1000)]  # 100 MB, in pieces that come from the heap
    del blocks[::2]
    before = resident()
    return_freed_memory()
    assert resident() < before - 40e6


def test_long_dialogues_on_disk_come_in_pieces_that_keep_the_scale():
    turn_dialogue = torch.arange(40).repeat_interleave(200)
    whole = Batch(40, 40, turn_dialogue, torch.arange(8000))
    stored = StoredBatch(40, whole.select, whole.select(torch.arange(5)).as_corpus())
    batch = next(batches.mini_batches(stored, 16, 0, 0))
    assert (batch.dialogues, batch.turns, batch.scale * batch.turns) == (16, 800, 8000)


@pytest.mark.parametrize("model", [dsi.DSIState(), dsi.DSIHMM()], ids=["state", "hmm"])
def test_a_fit_never_loads_all_its_features(model, logs, small_shards, monkeypatch):
    monkeypatch.setattr(dataset, "HELD_TURNS", 250)
    monkeypatch.setattr("dsi_pyro.states.induction.SAMPLE_TURNS", 250)
    monkeypatch.setattr("dsi_pyro.states.state_slots.SAMPLE_TURNS", 250)
    features, whole = dsi.featurize(logs, model), dataset.Features.whole.func
    monkeypatch.setattr(
        dataset.Features,
        "whole",
        property(lambda f: whole(f) if len(f.parts) == 1 else pytest.fail("all were loaded")),
    )
    fit = dsi.fit(features, model, training=dsi.Training(steps=6, batch_size=8))
    elbo = fit.history.training["elbo"]
    assert fit.history.steps[-1] == 6 and (
        fit.history.moves or elbo[-1] > elbo[0]
    )  # a move changes the model
    assert sum(bool(dialogue.turns[-1].state) for dialogue in fit.stream()) > 40
