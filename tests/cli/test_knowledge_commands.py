import json
import runpy
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.cli import app

BOT = runpy.run_path(Path(__file__).parents[2] / "scripts" / "bot.py")


def test_raw_logs_and_sheets_give_a_bot(cli, files):
    BOT["write_sample"](Path("desk"), 8)
    dsi.write(downstream.knowledge_sample(2, seed=1).corpus, "today.jsonl")
    sheets = "--documents desk/faq.csv --database desk/tables"
    assert "Matched" in cli(f"train-knowledge desk/logs.csv {sheets} --states run --steps 1 --out bot").stderr
    shown = cli("respond today.jsonl --responses bot --out replies.jsonl --score").stdout
    assert "right document first" in shown
    written = [json.loads(line)["turns"] for line in Path("replies.jsonl").read_text().splitlines()]
    assert list(map(len, written)) == list(dsi.read("today.jsonl").lengths)
    assert {"response", "knowledge"} <= written[0][0].keys()
    cli("unanswered bot today.jsonl --out questions.xlsx")
    assert "question" in pd.read_excel("questions.xlsx")
    assert "joint_accuracy" in cli("evaluate bot --score today.jsonl --json").stdout
    talk = CliRunner().invoke(app, ["chat", "bot", "--details"], input="Hello\n\n\x1b[2J\n").stdout
    assert talk.count("bot: ") == talk.count("state: ") == 2 and "\x1b" not in talk


def test_what_is_wrong_is_named_before_training(refusal):
    dsi.write(downstream.knowledge_sample(4).corpus, "logs.jsonl")
    Path("faq.csv").write_text("question,answer\nWhy?,So.\n")
    Path("empty").mkdir()
    train = "train-knowledge logs.jsonl --out bot --documents"
    assert "no document has the id 'faq-" in refusal(f"{train} faq.csv")
    assert "needs the columns" in refusal(f"{train} logs.jsonl")
    assert "has no tables" in refusal(f"{train} faq.csv --database empty")
    assert "need states" in refusal(f"{train} faq.csv --states none")
    assert not Path("bot").exists()


def test_the_sample_overwrites_no_faq(tmp_path):
    (tmp_path / "faq.csv").write_text("ours")
    with pytest.raises(dsi.DSIError, match="name a new folder"):
        BOT["write_sample"](tmp_path, 1)
    assert (tmp_path / "faq.csv").read_text() == "ours"
