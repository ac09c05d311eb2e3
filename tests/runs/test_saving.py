import json
import os
import shutil
import signal
import stat
from dataclasses import dataclass, replace

import pyro.distributions as dist
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.fitting.run_format import FIT
from dsi_pyro.runs.layout import to_files
from dsi_pyro.runs.run import VERSION
from dsi_pyro.runs.store import read_run, write_run

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX permissions")


@pytest.fixture
def run(state_fit, tmp_path):
    state_fit.save(tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def other_fit(state_fit):
    return replace(state_fit, seed=7, schema=replace(state_fit.schema, slots=state_fit.schema.slots[:3]))


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["state_fit", "hmm_fit", "gm_fit", "base_fit"])
def test_a_loaded_fit_predicts_the_same(name, request, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "run")
    state = torch.get_rng_state()
    loaded = dsi.load(tmp_path / "run")
    assert torch.get_rng_state().equal(state)
    new = dsi.sample(15, seed=5)
    assert any(turn.state for dialogue in fit.predict(new) for turn in dialogue.turns)
    assert loaded.predict(loaded.featurizer.transform(new, cache=False)) == fit.predict(new)
    assert loaded.predict(new, draw=1) == fit.predict(new, draw=1)
    assert (loaded.schema, loaded.history, loaded.readout) == (fit.schema, fit.history, fit.readout)
    assert (loaded.model.spec, loaded.seed, loaded.features) == (fit.model.spec, fit.seed, None)
    assert loaded.featurizer.fingerprint == fit.featurizer.fingerprint


def test_saving_a_loaded_fit_gives_the_same_bytes(run, tmp_path):
    dsi.load(run).save(tmp_path / "again")
    assert contents(tmp_path / "again") == contents(run)


@posix
def test_a_run_is_private_json_and_safetensors(run):
    assert {file.suffix for file in run.iterdir()} == {".json", ".safetensors"}
    assert {stat.S_IMODE(file.stat().st_mode) for file in run.iterdir()} == {0o600}
    assert stat.S_IMODE(run.stat().st_mode) == 0o700
    assert list(run.parent.iterdir()) == [run]


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(run, other_fit):
    (run / "notes.csv").write_text("mine")
    (run / "slots-202401311200.json").write_text("named like a part")
    before = contents(run)
    with pytest.raises(dsi.DSIError, match="already holds a run"):
        other_fit.save(run)
    assert contents(run) == before
    other_fit.save(run, overwrite=True)
    assert dsi.load(run).seed == 7
    assert (run / "notes.csv").read_text() == "mine"
    assert (run / "slots-202401311200.json").read_text() == "named like a part"
    assert len(contents(run)) == len(before)


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_overwrite_leaves_what_is_not_a_run(state_fit, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(dsi.DSIError, match="is not a run"):
        state_fit.save(tmp_path, overwrite=True)
    with pytest.raises(dsi.DSIError, match="is a file"):
        state_fit.save(tmp_path / name, overwrite=True)
    assert contents(tmp_path) == {name: b"{}"}


def test_an_empty_folder_takes_a_run_and_a_damaged_run_can_be_replaced(state_fit, tmp_path):
    state_fit.save(tmp_path)
    (tmp_path / "run.json").write_text("")
    state_fit.save(tmp_path, overwrite=True)
    assert dsi.load(tmp_path).schema == state_fit.schema


@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "flipped"])
def test_damage_to_any_file_is_named(run, damage):
    for file in list(run.iterdir()):
        whole = file.read_bytes()
        half = len(whole) // 2
        flipped = whole[:half] + bytes([whole[half] ^ 1]) + whole[half + 1 :]
        file.unlink()
        if damage != "missing":
            file.write_bytes({"empty": b"", "cut": whole[:half], "flipped": flipped}[damage])
        with pytest.raises(dsi.DSIError, match=f"damaged.*{file.name}"):
            dsi.load(run)
        file.write_bytes(whole)


def test_a_newer_format_is_refused(run):
    newer = json.loads((run / "run.json").read_text()) | {"version": VERSION + 1}
    (run / "run.json").write_text(json.dumps(newer))
    with pytest.raises(dsi.DSIError, match=rf"format version {VERSION + 1}.*upgrade"):
        dsi.load(run)


@pytest.mark.usefixtures("short_pretraining", "without_wording")
def test_a_prior_of_ones_own_is_supplied_by_its_class(fewer_features, tmp_path):
    @dataclass(frozen=True)
    class Laplace(dsi.priors.Prior):
        spread: dsi.priors.LogNormal = dsi.priors.LogNormal(0.0, 0.5, mode="variational")  # noqa: RUF009

        def sites(self, latent):
            return [self.spread.site("spread", (latent,))]

        def distribution(self, latent, values):
            return dist.Laplace(0.0, values["spread"]).to_event(1)

    fit = dsi.fit(fewer_features, dsi.DSIBase(prior=Laplace(), slots=20), training=dsi.Training(steps=2))
    fit.save(tmp_path)
    with pytest.raises(dsi.DSIError, match=r"Laplace is a class of your own.*classes="):
        dsi.load(tmp_path)
    some = fewer_features.select(range(10))
    assert dsi.load(tmp_path, classes=[Laplace]).predict(some) == fit.predict(some)


@posix
@pytest.mark.parametrize("replacing", [False, True])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(run, other_fit, replacing):
    import resource

    before, limits = contents(run.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(dsi.DSIError, match=r"cannot write .*(run|new): File too large"):
            other_fit.save(run if replacing else run.with_name("new"), overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(run.parent) == before


def killed_at(moment, action):
    """Run `action` in a child that gets SIGKILL just before its n-th change to the disk."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    calls = iter(range(1000))

    def fatal(function):
        def call(*args, **kwargs):
            if next(calls) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **kwargs)

        return call

    try:
        for name in ("fsync", "replace", "rename", "unlink", "rmdir"):
            setattr(os, name, fatal(getattr(os, name)))
        action()
    finally:
        os._exit(0)


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("replacing", [False, True])
def test_a_save_killed_at_any_moment_leaves_the_old_run_or_the_new(run, other_fit, tmp_path, replacing):
    other_fit.save(tmp_path / "other")
    target = tmp_path / "place" / "run"
    old, new = read_run(run, FIT), read_run(tmp_path / "other", FIT)
    moment, killed, found = 0, True, []
    while killed:
        shutil.rmtree(target.parent, ignore_errors=True)
        if replacing:
            shutil.copytree(run, target)
        killed = killed_at(moment, lambda: write_run(new, target, overwrite=True))
        found.append(to_files(read_run(target, FIT)) if target.exists() else None)
        write_run(new, target, overwrite=True)
        assert set(target.parent.rglob("*")) == {target, *(target / name for name in to_files(new))}
        moment += 1
    before = to_files(old) if replacing else None
    assert moment > 6
    assert (found[0], found[-1]) == (before, to_files(new))
    assert all(parts in (before, to_files(new)) for parts in found)
