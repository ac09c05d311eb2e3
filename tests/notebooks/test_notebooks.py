import re
import runpy
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def test_there_are_four():
    assert len(NOTEBOOKS) == 4


@each_notebook
def test_it_runs_on_the_sample_and_draws_what_it_shows(path, features):
    refreshed = runpy.run_path(str(ROOT / "scripts" / "refresh_notebooks.py"))["run"](path)
    assert pictures(refreshed) == pictures(nbformat.read(path, as_version=4)) > 0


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
