import re
import runpy
from functools import cache
from pathlib import Path

import nbformat
import pytest
from matplotlib import pyplot

import dsi_pyro as dsi

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@cache
def refreshed(path):
    return runpy.run_path(str(ROOT / "scripts" / "refresh_notebooks.py"))["run"](path)


def code_for(logs, path, folder):
    """The notebook's code cells, with `FILE` set in the first to a file of these logs."""
    dsi.write(logs, file := folder / "logs.jsonl")
    first, *rest = (c.source for c in nbformat.read(path, as_version=4).cells if c.cell_type == "code")
    return [first.replace("FILE = None", f"FILE = {str(file)!r}"), *rest]


def test_there_are_four():
    assert len(NOTEBOOKS) == 4


@each_notebook
def test_it_runs_on_the_sample_and_draws_what_it_shows(path, features):
    assert pictures(refreshed(path)) == pictures(nbformat.read(path, as_version=4)) > 0


def test_the_study_finds_the_planted_difference():
    printed = "".join(output.get("text", "") for output in outputs(refreshed(NOTEBOOKS[1])))
    planted = float(re.search(r"The planted difference is (\S+)\.", printed)[1])
    low, high = map(float, re.search(r"phone less web: \S+, from (\S+) to (\S+)", printed).groups())
    assert 0 < low < planted < high


@each_notebook
def test_the_first_cell_takes_a_users_file_and_no_other_reads_the_sample(path, tmp_path):
    logs, names = dsi.sample(30, seed=7), {}
    first, *rest = code_for(logs, path, tmp_path)
    exec(first, names)
    assert names["corpus"] == logs
    assert "dsi.sample" not in "".join(rest)


def test_the_first_notebook_runs_on_logs_with_one_topic_and_no_labels(tmp_path):
    logs = [
        dsi.Dialogue(each.id, tuple(dsi.Turn(turn.speaker, turn.text) for turn in each.turns))
        for each in dsi.sample()
        if all(slot.startswith("vet") for slot in each.user_turns[-1].state)
    ]
    names = {}
    exec("\n".join(code_for(dsi.Corpus(logs), NOTEBOOKS[0], tmp_path)), names)
    pyplot.close("all")
    assert len(names["fit"].schema.domains) == 1 and len(names["kept"]) and "evaluation" not in names


@each_notebook
def test_it_is_stored_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    for output in outputs(notebook):
        assert output.output_type != "error"
        shown = {kind: data for kind, data in output.get("data", output).items() if kind != "image/png"}
        assert not re.search(r"/(home|root|tmp|Users|work)/|site-packages|it/s|widget-view", str(shown))
    assert path.stat().st_size < 500_000
