import ast
import io
import re
import runpy
from dataclasses import replace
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


def stored_pictures(path):
    return pictures(nbformat.read(path, as_version=4))


def code_of(path):
    return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def display(result):
    """Render a result as Jupyter would."""
    for method in "_repr_html_", "__repr__":
        getattr(result, method, str)()


def pictures_drawn(path):
    """Run a notebook in this process, which spares a kernel's imports and can use the tests' fits."""
    names, drawn = {"display": display}, 0
    for code in code_of(path):
        *statements, last = ast.parse(code).body
        if isinstance(last, ast.Expr) and not code.endswith(";"):
            last = ast.parse(f"display({ast.unparse(last)})").body[0]
        exec(compile(ast.Module([*statements, last], []), path.name, "exec"), names)
        for number in pyplot.get_fignums():
            pyplot.figure(number).savefig(io.BytesIO(), dpi=40)
            drawn += 1
        pyplot.close("all")
    return drawn


@pytest.fixture
def quickly(state_fit, few_simulations, monkeypatch, tmp_path):
    """Make the sample's default fit only once, and cut short the work whose result no test reads."""
    fit, sensitivity = dsi.fit, dsi.sensitivity

    def known_or_new(data, *arguments, **options):
        if not arguments and options in ({}, {"seed": 0}) and data == state_fit.features.corpus:
            return state_fit
        if "training" in options:
            options["training"] = replace(options["training"], steps=10)
        return fit(data, *arguments, **options)

    def of_a_part(fit, **options):
        return sensitivity(fit, fit.features.corpus[:40], training=dsi.Training(steps=1), **options)

    pyplot.close("all")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dsi, "fit", known_or_new)
    monkeypatch.setattr(dsi, "sensitivity", of_a_part)
    monkeypatch.setattr("dsi_pyro.models.priors.automatic.STEPS", 20)


def code_for(logs, path, folder):
    """The notebook's code cells, with `FILE` set in the first to a file of these logs."""
    dsi.write(logs, file := folder / "logs.jsonl")
    first, *rest = code_of(path)
    return [first.replace("FILE = None", f"FILE = {str(file)!r}"), *rest]


def test_there_are_four():
    assert len(NOTEBOOKS) == 4


def test_the_script_runs_the_first_in_a_kernel(tmp_path):
    cells = list(map(nbformat.v4.new_code_cell, code_for(dsi.sample(60), NOTEBOOKS[0], tmp_path)))
    metadata = nbformat.read(NOTEBOOKS[0], as_version=4).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path := tmp_path / "small.ipynb")
    refreshed = runpy.run_path(str(ROOT / "scripts" / "refresh_notebooks.py"))["run"](path)
    assert pictures(refreshed) == stored_pictures(NOTEBOOKS[0])


@pytest.mark.parametrize("path", [NOTEBOOKS[0], *NOTEBOOKS[2:]], ids=lambda path: path.stem)
@pytest.mark.usefixtures("quickly", "short_pretraining")
def test_it_runs_on_the_sample_and_draws_what_it_shows(path):
    assert pictures_drawn(path) == stored_pictures(path) > 0


@pytest.mark.usefixtures("quickly")
def test_the_study_draws_what_it_shows_and_finds_the_planted_difference(capsys):
    assert pictures_drawn(NOTEBOOKS[1]) == stored_pictures(NOTEBOOKS[1]) > 0
    printed = capsys.readouterr().out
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
