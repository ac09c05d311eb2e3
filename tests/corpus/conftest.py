import csv
import json

import pandas as pd
import pytest

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import read, write

NAMES = {"user": "Customer", "system": "Agent"}


def _frame(corpus):
    rows = [(d.id, NAMES[turn.speaker], turn.text) for d in corpus for turn in d.turns]
    return pd.DataFrame(rows, columns=["Conversation ID", "Speaker", "Message"])


def _lines(records, path):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")


def _chats(corpus, key, message):
    return [
        {"id": d.id, key: [message(turn.speaker == "user", turn.text) for turn in d.turns]} for d in corpus
    ]


def _openai(user, text):
    return {"role": "user" if user else "assistant", "content": text}


def _transcript(corpus, path):
    lines = []
    for dialogue in corpus:
        lines += [f"# {dialogue.id}", *(f"{NAMES[turn.speaker]}: {turn.text}" for turn in dialogue.turns), ""]
    path.write_text("\n".join(lines), "utf-8")


def _convlab(corpus, path):
    def turn(turn):
        state = {}
        for slot, spellings in (turn.state or {}).items():
            domain, name = slot.split("-")
            state.setdefault(domain, {"unset": ""})[name] = "|".join(spellings)
        return {"speaker": turn.speaker, "utterance": turn.text, "state": state}

    _lines(
        [[{"dialogue_id": d.id, "data_split": "train", "turns": [*map(turn, d.turns)]} for d in corpus]], path
    )


WRITERS = {
    "ours.jsonl": write,
    "ours.jsonl.gz": write,
    "table.csv": lambda corpus, path: _frame(corpus).to_csv(path, index=False),
    "quoted.csv.gz": lambda corpus, path: _frame(corpus).to_csv(path, sep=";", quoting=csv.QUOTE_ALL),
    "table.tsv": lambda corpus, path: _frame(corpus).to_csv(path, sep="\t", index=False),
    "table.xlsx": lambda corpus, path: _frame(corpus).to_excel(path, index=False),
    "table.parquet": lambda corpus, path: _frame(corpus).to_parquet(path),
    "table.zip": lambda corpus, path: _frame(corpus).to_csv(
        path, compression={"method": "zip", "archive_name": "logs/table.csv"}
    ),
    "rows.jsonl": lambda corpus, path: _lines(_frame(corpus).to_dict("records"), path),
    "chat.jsonl": lambda corpus, path: _lines(_chats(corpus, "messages", _openai), path),
    "chat.json": lambda corpus, path: _lines([{"conversations": _chats(corpus, "messages", _openai)}], path),
    "parts.jsonl": lambda corpus, path: _lines(
        _chats(corpus, "messages", lambda user, text: _openai(user, [{"type": "text", "text": text}])), path
    ),
    "sharegpt.json": lambda corpus, path: _lines(
        [
            _chats(
                corpus,
                "conversations",
                lambda user, text: {"from": "human" if user else "gpt", "value": text},
            )
        ],
        path,
    ),
    "convlab.json": _convlab,
    "transcript.txt": _transcript,
}


@pytest.fixture(scope="session", params=WRITERS)
def export(request, tmp_path_factory):
    """Write a corpus in each format in turn."""
    path = tmp_path_factory.mktemp("export") / request.param

    def export(corpus):
        WRITERS[request.param](corpus, path)
        return path

    export.name = request.param
    return export


@pytest.fixture(params=["in memory", "on disk"])
def storage(request, monkeypatch):
    """Read tables as short ones are read, and then as long ones are, in pieces of a few rows."""
    if request.param == "on disk":
        monkeypatch.setattr("dsi_pyro.core.forking.MOST_PROCESSES", 1)
        request.getfixturevalue("small_blocks")


@pytest.fixture
def small_blocks(monkeypatch):
    sizes = {
        "message_table.HELD_ROWS": 1,
        "grouping.RUN_MESSAGES": 3,
        "grouping.BLOCK_MESSAGES": 2,
        "blocks.PAGE_RECORDS": 2,
        "readers.documents.FIRST_LINES": 1,
        "readers.documents.CHUNK_LINES": 2,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(f"dsi_pyro.corpus.{name}", size)


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or JSON to a file."""

    def save(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def said():
    """Read inputs into {id: ["u: text", "s: text", ...]}."""
    return lambda *inputs, **options: {
        d.id: [f"{turn.speaker[0]}: {turn.text}" for turn in d.turns] for d in read(*inputs, **options)
    }


@pytest.fixture(scope="session")
def refusal():
    """Read inputs that must be refused in one line, and return that line."""

    def refusal(*inputs, **options):
        with pytest.raises(DSIError) as caught:
            read(*inputs, **options)
        assert len(str(caught.value).splitlines()) == 1
        return str(caught.value)

    return refusal
