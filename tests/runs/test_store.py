"""The store, its kinds and its locks, on runs of a toy kind."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import reserved
from dsi_pyro.runs import kinds, store
from dsi_pyro.runs.kinds import Kind, load_run, register
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run


def transposed(run):
    return run.with_tensors(model={"emission": run.tensors["model"]["layers.0.weight"].T})


TOY = register(Kind("toy", "builtins:vars", {1: transposed}))
BOX = register(Kind("box", "builtins:vars"))
WEIGHTS = np.arange(6.0).reshape(2, 3)


def toy(**documents):
    return Run("toy", documents, {"model": {"emission": WEIGHTS, "scalar": np.array(3)}})


def test_a_nested_run_comes_back_whole(tmp_path):
    inner = replace(toy(settings={"width": 3}), reviews=[{}, {"a": 1}])
    write_run(Run("box", {"settings": [1]}, nested={"held": inner}), tmp_path)
    box = read_run(tmp_path, BOX)
    held = box.nested["held"]
    assert (box.documents, held.documents, held.reviews) == (
        {"settings": [1]},
        inner.documents,
        inner.reviews,
    )
    assert held.tensors["model"]["scalar"].shape == ()
    np.testing.assert_array_equal(held.tensors["model"]["emission"], WEIGHTS)
    assert load_run(held)["kind"] == "toy"


def test_an_old_run_is_migrated_once_and_its_folder_is_left_alone(tmp_path):
    old = Run("toy", tensors={"model": {"layers.0.weight": WEIGHTS}}, version=1)
    write_run(Run("box", nested={"held": old}, version=1), tmp_path)
    manifest = (tmp_path / "run.json").read_bytes()
    opened = read_run(tmp_path, BOX)
    assert (tmp_path / "run.json").read_bytes() == manifest
    write_run(opened, tmp_path, overwrite=True)
    for run in (opened, read_run(tmp_path, BOX)):
        np.testing.assert_array_equal(run.nested["held"].tensors["model"]["emission"], WEIGHTS.T)


def test_each_version_is_migrated_in_turn(monkeypatch):
    def step(version):
        return lambda run: run.with_documents(steps=[*run.documents["steps"], version])

    register(Kind("counter", "builtins:vars", {version: step(version) for version in (1, 2, 4)}))
    monkeypatch.setattr(kinds, "VERSION", 5)
    migrated = kinds.migrate(Run("counter", {"steps": []}, version=2))
    assert (migrated.documents["steps"], migrated.version) == ([2, 4], 5)


def test_kinds_are_not_confused(tmp_path):
    write_run(toy(), tmp_path)
    with pytest.raises(DSIError, match="holds a toy, and this needs a box"):
        read_run(tmp_path, BOX)
    with pytest.raises(DSIError, match="holds a toy, which a box never replaces"):
        write_run(Run("box"), tmp_path, overwrite=True)
    with pytest.raises(DSIError, match="already a kind"):
        register(Kind("toy", "builtins:repr"))
    assert read_run(tmp_path, BOX, TOY).kind == "toy"


def test_a_reader_that_a_writer_overtakes_gets_the_new_run(tmp_path, monkeypatch):
    write_run(toy(settings=1), tmp_path)
    content = store._content

    def overtaken(file):
        if file.name != "run.json":
            monkeypatch.undo()
            write_run(toy(settings=2), tmp_path, overwrite=True)
        return content(file)

    monkeypatch.setattr(store, "_content", overtaken)
    assert read_run(tmp_path, TOY).documents == {"settings": 2}


def test_a_lock_keeps_out_another_process_and_ends_with_its_own(tmp_path):
    program = (
        "import sys; from dsi_pyro.core.files import reserved\nwith reserved(sys.argv[1]): input('held\\n')"
    )
    command = [sys.executable, "-c", program, tmp_path / "run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(DSIError, match="another process is writing"):
            write_run(toy(), tmp_path / "run")
        holder.kill()
    write_run(toy(), tmp_path / "run")
    assert [file.name for file in tmp_path.iterdir()] == ["run"]


def test_a_lock_outlasts_an_inner_one_and_leaves_no_trace(tmp_path):
    path = tmp_path / "new" / "folders" / "states.jsonl"

    def reserve():
        with reserved(path):
            pass

    with reserved(path), ThreadPoolExecutor() as threads:
        reserve()
        with pytest.raises(DSIError, match="another process is writing"):
            threads.submit(reserve).result()
    assert not list(tmp_path.iterdir())
