"""No command loses its input, another command's result, or an earlier file."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import dsi_pyro as dsi
from dsi_pyro.core.files import reserved
from dsi_pyro.diagnostics.inference_data import NamedArrays, convert, write_netcdf

RELEASED = Path(__file__).parents[1] / "fixtures" / "v1"
FIT = "fit inbox --model base --steps 1"
WRITERS = {
    "fit inbox": "new",
    "train-tracker inbox": "new",
    "train-acts inbox --states run": "new",
    "train-responses inbox": "new",
    "predict run inbox": "new.jsonl",
    "respond inbox --acts acts": "new.jsonl",
    "convert inbox": "new.jsonl",
    "slots run": "new.csv",
    "report run": "new.html",
    "attention tracker inbox": "new.png",
}


@pytest.fixture(autouse=True)
def folder(tmp_path):
    for name, released in {"run": "reviewed", "tracker": "tracker", "acts": "acts"}.items():
        shutil.copytree(RELEASED / released, tmp_path / name)
    dsi.write(dsi.sample(30), tmp_path / "inbox" / "logs.jsonl")
    return tmp_path


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor() as threads:
        return threads.submit(function, *arguments).result()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit inbox --start-from run --out run", "is the input run"),
        ("fit inbox --start-from run/ --out inbox/../run", "is the input run/"),
        ("train-tracker inbox --start-from tracker --out tracker", "is the input tracker"),
        ("train-acts inbox --states run --out run", "is the input run"),
        ("train-tracker inbox --out run", "holds a fit, which a tracker never replaces"),
        ("train-acts inbox --states gold --out tracker", "holds a tracker, which an act predictor never"),
        ("train-responses inbox --out acts", "holds an act predictor, which a response generator never"),
        ("fit inbox --out tracker", "holds a tracker, which a fit never replaces"),
        ("slots run --out tracker/run.json", "is a file of a run"),
        ("predict run inbox --out inbox/states.jsonl", "is in the input inbox"),
        ("predict run inbox:all --out inbox/deeper/states.csv", "is in the input inbox"),
        ("convert . --out all.jsonl", "is in the input ."),
        ("respond inbox --acts acts --out inbox/replies.jsonl", "is in the input inbox"),
        ("label-curve run inbox --score inbox --out inbox", "is in the input inbox"),
        ("fit inbox --out inbox/run", "is in the input inbox"),
        ("train-tracker inbox --out inbox/tracker", "is in the input inbox"),
    ],
)
def test_overwrite_costs_no_input_and_no_run_of_another_kind(refusal, line, cause):
    before = contents()
    assert cause in refusal(f"{line} --overwrite")
    assert contents() == before


@pytest.mark.parametrize("linked", ["inbox", "inbox/logs.jsonl"])
def test_an_input_is_safe_behind_a_link(refusal, linked):
    Path("links").mkdir()
    Path("links", Path(linked).name).symlink_to(Path(linked).absolute())
    assert "is in the input links" in refusal("predict run links --out inbox/logs.jsonl --overwrite")


@pytest.mark.parametrize("out", ["run/all.jsonl", "inbox/.results/all.jsonl"])
def test_a_result_may_go_where_no_reading_takes_it_for_dialogues(cli, out):
    cli(f"predict run inbox --out {out}")
    assert len(Path(out).read_text().splitlines()) == len(dsi.read("inbox")) == 30


@pytest.mark.parametrize("line", [*WRITERS, "review run --reset"])
def test_what_another_is_writing_is_refused(refusal, line):
    out = WRITERS.get(line)
    with reserved(out or "run"):
        error = in_another_thread(refusal, f"{line} --out {out} --overwrite" if out else line)
    assert "another process is writing" in error


@pytest.mark.parametrize(("line", "out"), [("predict run inbox", "new.jsonl"), (FIT, "new")])
def test_a_command_holds_its_output_while_it_works(cli, refusal, monkeypatch, line, out):
    line, as_corpus, errors = f"{line} --out {out}", dsi.Corpus.of, []

    def overlapped(*arguments):
        monkeypatch.setattr(dsi.Corpus, "of", as_corpus)
        errors.append(in_another_thread(refusal, line))
        return as_corpus(*arguments)

    monkeypatch.setattr(dsi.Corpus, "of", overlapped)
    cli(line)
    assert "another process is writing" in errors[0]
    assert Path(out).exists() and not list(Path().rglob(".partial-*"))


def test_a_fit_leaves_the_checkpoints_of_a_stopped_one(cli, monkeypatch):
    def full(*_):
        raise dsi.DSIError("cannot write new: No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(dsi.Fit, "save", full)
        cli(f"{FIT} --out new --seed 1", status=1)
    cli(f"{FIT} --out new --seed 2")
    assert "Carrying on" in cli(f"{FIT} --out new --seed 1 --overwrite").stderr
    assert not list(Path().rglob(".partial-*"))


@contextmanager
def full_disk():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "line",
    [
        *(f"slots run --out old.{ending}" for ending in ("xlsx", "csv", "json")),
        *(f"predict run inbox --no-cache --out old.{ending}" for ending in ("jsonl.gz", "csv", "parquet")),
        *(f"attention tracker inbox --out old.{ending}" for ending in ("png", "pdf")),
    ],
)
def test_a_full_disk_is_one_line_and_keeps_the_earlier_file(cli, refusal, line):
    cli(line)
    before = contents()
    with full_disk():
        error = refusal(f"{line} --overwrite")
    assert error.endswith(f"cannot write {line.split()[-1]}: {os.strerror(errno.EFBIG)}")
    assert contents() == before


def test_a_full_disk_is_an_error_for_an_arviz_export(tmp_path):
    export = convert(NamedArrays({"posterior": {"mean": (("chain", "draw"), [[1.0, 2.0]])}}, {}, {}))
    with full_disk(), pytest.raises(dsi.DSIError, match="cannot write"):
        write_netcdf(export, tmp_path / "fit.nc")
