import json
import os
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro.cli import app

pytestmark = pytest.mark.usefixtures("small_reports")

DOCS = Path(__file__).parents[2] / "docs"


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dsi_pyro.cli", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, encoding="utf-8")
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "speaker" in done.stdout and "typer" in imported
    assert not imported & {"torch", "pandas", "numpy", "spacy", "matplotlib", "transformers"}


def test_every_option_is_documented():
    from typer.main import get_command

    manual = (DOCS / "commands.md").read_text(encoding="utf-8") + (DOCS / "formats.md").read_text("utf-8")
    for name, command in get_command(app).commands.items():
        assert f"dsi-pyro {name}" in manual
        for parameter in command.params:
            flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag.startswith("--")]
            assert not flags or any(flag in manual for flag in flags), (name, flags)


def test_predict_writes_what_the_library_predicts(cli, files, state_fit):
    corpus = dsi.read(files / "new.jsonl")
    assert not cli("predict run new.jsonl --out states.jsonl").stdout
    assert lines("states.jsonl") == [dialogue.to_json() for dialogue in state_fit.predict(corpus)]
    cli("predict run new.jsonl --out states.jsonl --overwrite --draw 0")
    assert lines("states.jsonl") == [dialogue.to_json() for dialogue in state_fit.predict(corpus, draw=0)]


def test_evaluate_prints_tables_or_only_json(cli, files, state_fit):
    naming, scored = dsi.read("naming.jsonl"), dsi.read("new.jsonl")
    expected = dsi.evaluate(state_fit, name_on=naming, score=scored, baselines=False).summary()
    assert json.loads(cli("evaluate run --name-on naming.jsonl --score new.jsonl --json").stdout) == expected
    tables = cli("evaluate run --name-on naming.jsonl --score new.jsonl").stdout
    assert "k-means" in tables and f"{expected['strict']['turn_f1']:.1f}" in tables


def test_evaluate_leads_with_one_to_one(cli, files, state_fit):
    for file in Path("naming.jsonl"), Path("new.jsonl"):  # so that several induced slots earn one name
        file.write_text(re.sub(r'"\w+-(day|time)":', r'"\1":', file.read_text()))
    parts = {"name_on": dsi.read("naming.jsonl"), "score": dsi.read("new.jsonl"), "baselines": False}
    merged, single = (dsi.evaluate(state_fit, **parts, one_to_one=flag).summary() for flag in (False, True))
    assert single["named_slots"] == single["gold_slots_found"] < merged["named_slots"]
    assert single["strict"]["turn_f1"] < merged["strict"]["turn_f1"]
    command = "evaluate run --name-on naming.jsonl --score new.jsonl"
    assert cli(command).stdout.splitlines()[2].split()[:2] == ["model", f"{single['strict']['turn_f1']:.1f}"]
    assert json.loads(cli(f"{command} --json --one-to-one").stdout) == single


def test_slots_shows_junk_on_request_and_obeys_no_control_code(cli, state_fit):
    first, *_, last = state_fit.schema.slots
    hostile = replace(first, values={"[bold]a\x1b[2J": 1}, example="x\x1b]0;title\x07\r\n\x9b\u202ey :smile:")
    replace(state_fit, schema=replace(state_fit.schema, slots=[last, hostile])).save("run")
    _, row, example = cli("slots run").stdout.splitlines()
    assert row.split()[0] == first.id and row.endswith("[bold]a\ufffd[2J")
    assert example.strip() == '"x\ufffd]0;title\ufffd \ufffd\ufffdy :smile:"'
    assert cli("slots run --all").stdout.splitlines()[3].split()[:2] == [last.id, "[junk]"]


def test_reviews_are_applied_undone_and_reset(cli, refusal, files):
    def names():
        return set(dsi.load("run").schema.table().name) - {""}

    slot = dsi.load("run").schema.slots[0].id
    Path("bad.csv").write_text(f"slot,name\n{slot},mine\nd99s1,other\n")
    assert "bad.csv, row 3" in refusal("review run bad.csv")
    assert "no review to undo" in refusal("review run --undo")
    Path("good.csv").write_text(f"slot;name\n{slot};mine\n")
    assert "Changed 1 " in cli("review run good.csv").stderr
    assert "Changed 0 " in cli("review run good.csv").stderr
    cli("review run --suggested")
    assert names() > {"mine"}
    cli("review run --name-on naming.jsonl")
    assert "mine" not in names() and any(name.startswith("ferry-") for name in names())
    cli("review run --reset")
    assert not names()
    for _ in range(3):
        cli("review run --undo")
    assert names() == {"mine"}


def test_convert_takes_the_reading_options(cli, refusal):
    Path("export.dat").write_bytes(
        "Ref;Who;Said\n7;Zoë;Hi\n7;Sam;Yes?\n7;log;x\n7;Ann;Well?\n".encode("cp1252")
    )
    options = "--format csv --conversation-column Ref --speaker-column Who --text-column Said --out a.jsonl"
    assert "--encoding" in refusal(f"convert export.dat {options}")
    said = cli(f"convert export.dat {options} --encoding cp1252 --agent Sam --agent Ann --ignore log").stderr
    assert "Read 1 dialogue" in said
    assert [turn["speaker"] for turn in lines("a.jsonl")[0]["turns"]] == ["user", "system", "system"]


def test_download_prints_the_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for split in ("train", "validate", "test"):
        Path(f"woz_{split}_en.json").write_text("[]")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            printed = cli(f"download woz --base-url http://127.0.0.1:{server.server_port}").stdout
        finally:
            server.shutdown()
    assert Path(printed.strip()) == Path("data/woz") and len(os.listdir("data/woz")) == 3


def test_the_cache_is_private_optional_and_can_be_cleared(cli, files, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(files / "cache"))
    dsi.write(dsi.sample(1), "one.jsonl")
    cli("predict run one.jsonl --out a.jsonl --no-cache")
    assert not Path("cache").exists()
    cli("predict run one.jsonl --out b.jsonl")
    (entry,) = Path("cache/features").iterdir()
    assert os.name != "posix" or not any(
        p.stat().st_mode & 0o077 for p in (entry, entry.parent, Path("b.jsonl"))
    )
    other = shutil.copy(entry, entry.with_name("mine.safetensors"))
    assert "1 files" in cli("cache").stdout and entry.exists()
    cli("cache --clear")
    assert list(entry.parent.iterdir()) == [other]


def test_report_needs_no_dialogues(cli, files, state_fit):
    cli("report run --out report.html")
    assert state_fit.schema.slots[0].id in Path("report.html").read_text(encoding="utf-8")


def test_a_run_gives_a_rasa_project_and_states_beside_their_messages(cli, refusal, files):
    cli("export-rasa run new.jsonl --out bot")
    assert "- intent: inform" in Path("bot/data/nlu.yml").read_text(encoding="utf-8")
    assert "exists" in refusal("export-rasa run new.jsonl --out bot")
    assert "nothing masked" in cli("predict run new.jsonl --out states.csv --details").stderr
    said = [turn.text for dialogue in dsi.read("new.jsonl") for turn in dialogue.user_turns]
    assert list(pd.read_csv("states.csv").drop_duplicates(["dialogue", "turn"]).text) == said


@pytest.mark.usefixtures("short_pretraining")
def test_the_demo_can_be_run_again(cli, monkeypatch, state_fit):
    sample = dsi.sample
    monkeypatch.setattr(dsi, "sample", lambda dialogues=30, seed=0: sample(dialogues, seed))
    state_fit.save("demo/synthetic-run")
    Path("demo/synthetic-elbo.png").write_text("from the last demo")
    shown = cli("demo --out demo --steps 2").stdout
    assert "synthetic sample" in shown and " -> " in shown
    fit = dsi.load("demo/synthetic-run")
    assert fit.model.spec == dsi.DSIState() and fit.schema.slots[0].id in shown
    assert [file.read_bytes()[:4] for file in Path("demo").glob("*.png")] == [b"\x89PNG"] * 2
    slots, report = (line.split("dsi-pyro ")[1] for line in shown.splitlines()[-2:])
    assert fit.schema.slots[0].id in cli(slots).stdout
    assert "Wrote demo/synthetic-report.html" in cli(report).stderr


def test_the_guide_takes_a_csv_to_named_states(cli):
    def export(corpus, path):
        who = {"user": "Customer", "system": "Agent"}
        rows = [(d.id, who[turn.speaker], turn.text) for d in corpus for turn in d.turns]
        pd.DataFrame(rows, columns=["Chat ID", "Sender", "Message"]).to_csv(path, index=False)

    export(dsi.sample(30), "export.csv")
    export(dsi.sample(15, seed=5), "today.csv")
    commands = re.findall(
        r"^\$ dsi-pyro (.*)", (DOCS / "own-logs.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    for command in commands:
        if command.startswith("review run slots.csv"):
            sheet = pd.read_csv("slots.csv", dtype=str, keep_default_na=False)
            sheet.loc[
                sheet["values"].str.contains("monday|friday|sunday") & (sheet.role == "slot"), "name"
            ] = "day"
            sheet.to_csv("slots.csv", sep=";", index=False)
        cli(command)
    days = pd.read_csv("states.csv").query("slot == 'day' and updated").value.dropna()
    assert len(days) >= 5 and days.str.contains("day|tomorrow").mean() > 0.7
    assert '"name": "day"' in Path("schema.json").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.jsonl --out new", "absent.jsonl: No such file"),
        ("fit broken.jsonl --out new", "broken.jsonl, line 2"),
        ("fit empty.jsonl --out new", "empty.jsonl is empty"),
        ("fit new.jsonl --out new", "at least 20 dialogues"),
        ("fit logs.jsonl --out new --encoder /no/such/encoder", "encoder '/no/such/encoder'"),
        ("fit logs.jsonl --out new --language zz", "--language zz"),
        ("fit logs.jsonl --out new --paper --model hmm", "--model base or --model gm"),
        ("fit logs.jsonl --out new --model state --extractor linguistic", "finds its own spans"),
        ("fit logs.jsonl --out new --priors absent.toml", "cannot read absent.toml"),
        ("fit logs.jsonl --out new --start-from absent", "absent is not a run"),
        ("predict damaged new.jsonl --out a.jsonl", "damaged is damaged: run.json"),
        ("predict new.jsonl run --out a.jsonl", "new.jsonl is not a run: it is a file"),
        ("slots damaged", "damaged is damaged"),
        ("slots run --out a.txt", ".csv, .xlsx, .json"),
        ("slots run --out run/run.json --overwrite", "is a file of a run"),
        ("review run", "give one of"),
        ("review run absent.csv", "cannot read absent.csv"),
        ("evaluate run --name-on new.jsonl --score new.jsonl --json", "also naming dialogues"),
        ("download nothing", "unknown corpus"),
        # A broken input shows that --out is checked before anything is read.
        ("fit broken.jsonl --out run", "run already holds a run"),
        ("fit broken.jsonl --out . --overwrite", "is not a run"),
        ("fit broken.jsonl --out logs.jsonl --overwrite", "is a file"),
        ("fit broken.jsonl --out logs.jsonl/run", "cannot write logs.jsonl/run"),
        ("predict run broken.jsonl --out logs.jsonl", "logs.jsonl exists"),
        ("predict run broken.jsonl --out ./broken.jsonl --overwrite", "is the input"),
        ("predict run broken.jsonl --out damaged", "it is a folder"),
        ("predict run broken.jsonl --out a.xlsx", "cannot tell which format"),
        ("predict run broken.jsonl --out logs.jsonl/a.jsonl", "cannot write logs.jsonl/a.jsonl"),
        ("convert broken.jsonl:dev --out broken.jsonl --overwrite", "is the input"),
        ("convert . --out logs.jsonl --overwrite", "is in the input"),
        ("convert broken.jsonl --out a.csv", "must end in .jsonl"),
        ("report run broken.jsonl --out broken.jsonl --overwrite", "is the input"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(refusal, files, line, cause):
    def snapshot():
        return {path: path.stat().st_mtime_ns if path.is_file() else None for path in files.rglob("*")}

    Path("empty.jsonl").touch()
    Path("broken.jsonl").write_text(Path("new.jsonl").read_text().splitlines()[0] + '\n{"id": "b", "tur\n')
    Path("damaged").mkdir()
    Path("damaged/run.json").write_text("{")
    before = snapshot()
    assert cause in refusal(line)
    assert snapshot() == before
