import shlex
import shutil

import pytest
from typer.testing import CliRunner

import dsi_pyro as dsi
from dsi_pyro.cli import app

NOTES = ("Read ", "The users' language is", "30 dialogues can do")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder, and require its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def refusal(cli):
    """Run a command that must fail, and return its one line of error."""

    def run(line):
        result = cli(line, status=1)
        (error,) = (said for said in result.stderr.splitlines() if not said.startswith(NOTES))
        assert error.startswith("Error: ") and not result.stdout
        return error

    return run


@pytest.fixture(scope="session")
def prepared(state_fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    state_fit.save(folder / "run")
    dsi.write(dsi.sample(30), folder / "logs.jsonl")
    dsi.write(dsi.sample(40, seed=1), folder / "naming.jsonl")
    dsi.write(dsi.sample(15, seed=5), folder / "new.jsonl")
    return folder


@pytest.fixture
def files(prepared, tmp_path):
    """Put a run, and the dialogues logs.jsonl, naming.jsonl and new.jsonl, in the test's folder."""
    return shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
