"""Inputs that are read in pieces, through temporary files and by several processes."""

import csv
import json
import random
import tracemalloc

import pytest

from dsi_pyro.core import forking
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import dialogue, grouping, limits, message_table, read, sample, write
from dsi_pyro.corpus.readers.records import RecordReader

HEADER = "chat", "role", "text", "time", "type", "channel"


def rows(chats):
    return [
        [f"c{chat}", role, f"{chat} says {turn}", f"2024-03-01 10:{turn:02}:00", "message", f"web{chat % 2}"]
        for turn, role in enumerate(["user", "agent"] * 3)
        for chat in range(chats)
    ]


def save_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])
    return path


def outcome(path, **options):
    """Return all that a read gives, metadata included, or its error."""
    try:
        corpus = read(path, **options)
    except DSIError as error:
        return str(error)
    return f"{corpus.report} {list(corpus)} {list(corpus.lengths)}"


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (["c0", "user", "0 says 0", "2024-03-01 10:00:00", "message", "web0"], "repeated messages (1)"),
        (["c0", "agent", "Kim joined", "2024-03-01 10:00:30", "event", "web0"], "events (1)"),
        (["c0", "user", "bye", "2024-03-01 10:09:00", "message", "phone"], "'channel': 'phone'"),
        (["c0", "user", "bye", "1 March 2024 10:09", "message", "web0"], "put in the order of 'time'"),
        (["c0", "user", "bye", "later", "message", "web0"], "row 32: cannot read the time 'later'"),
        (["c0", "Kim", "bye", "2024-03-01 10:09:00"], "row 32: the speakers are"),
        (["c0", "", "bye", "2024-03-01 10:09:00"], "row 32 has no speaker"),
        (["c0", "user", "a\nc1,agent,b", "2024-03-01 10:09:00"], "row 32: a quote opens a cell"),
    ],
)
def test_the_last_row_bears_on_the_whole_table(last, expected, tmp_path, request, monkeypatch):
    path = save_csv(tmp_path / "logs.csv", [*random.Random(0).sample(rows(5), 30), last])
    in_memory = outcome(path)
    assert expected in in_memory
    request.getfixturevalue("small_blocks")
    request.getfixturevalue("two_processes")
    monkeypatch.setattr(dialogue, "HELD_MESSAGES", 12)
    assert outcome(path) == in_memory


def test_the_limit_on_turns_counts_the_rows_on_disk(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(limits, "DIALOGUE_TURNS", 4)
    path = save_csv(tmp_path / "logs.csv", [*rows(3), ["c0", "", "a later fault"]])
    assert "row 14: one dialogue is over the limit of 4 turns" in outcome(path)


@pytest.mark.parametrize(
    "odd",
    [
        {"turns": [{"speaker": "user", "text": "It has no id"}]},
        {"id": "half", "turns": [{"speaker": "user", "text": "\ud83d"}]},
        {"id": "chat", "messages": [{"role": "user", "content": "Hi"}]},
        {"id": "faulty", "turns": [{"speaker": "user", "text": "Hi", "state": 3}]},
    ],
)
def test_two_processes_read_json_lines_as_one_does(odd, tmp_path, request, monkeypatch):
    write(sample(12), path := tmp_path / "logs.jsonl")
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:7], json.dumps(odd), *lines[7:]]))
    alone = outcome(path), outcome(path, prefix_ids=True)
    request.getfixturevalue("small_blocks")
    request.getfixturevalue("two_processes")
    here, add = [], RecordReader._add_chat
    monkeypatch.setattr(RecordReader, "_add_chat", lambda *given: here.append(given[1]) or add(*given))
    assert (outcome(path), outcome(path, prefix_ids=True)) == alone
    assert 1 in here and 3 not in here


def test_memory_does_not_grow_with_a_table(tmp_path, monkeypatch):
    monkeypatch.setattr(forking, "MOST_PROCESSES", 1)
    monkeypatch.setattr(dialogue, "HELD_MESSAGES", 0)
    monkeypatch.setattr("dsi_pyro.corpus.blocks.PAGE_RECORDS", 2)
    for module, name in (
        (message_table, "HELD_ROWS"),
        (grouping, "RUN_MESSAGES"),
        (grouping, "BLOCK_MESSAGES"),
    ):
        monkeypatch.setattr(module, name, 100)

    def peak(chats):
        wordy = [[*row[:2], row[2] * 1000, *row[3:]] for row in rows(chats)]
        path = save_csv(tmp_path / "logs.csv", wordy)
        tracemalloc.start()
        try:
            assert len(read(path)) == chats
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) < 1.5 * peak(40)
