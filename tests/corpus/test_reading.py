import gzip
import json
import logging
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from dsi_pyro.corpus import Dialogue, Turn, limits, read, write

GOOD = '{"id": "a", "turns": [{"speaker": "user", "text": "Hi"}]}\n'
TABLE = "chat,speaker,text\n1,user,Hi\n"


def turn(**fields):
    return json.dumps({"id": "b", "turns": [{"speaker": "user", "text": "Hi"} | fields]})


def test_our_format_is_kept_exactly(tmp_path):
    turns = (Turn("user", " e\u0301\r\n", {}), Turn("user", ""), Turn("user", "8pm", {"t": ("8pm", "20:00")}))
    dialogues = [Dialogue("a", turns), Dialogue("b", (Turn("system", "Hello?", acts=(), spans=()),))]
    write(dialogues, tmp_path / "out.jsonl")
    assert list(read(tmp_path / "out.jsonl")) == dialogues


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "b", "turns": [', "not valid JSON"),
        ('{"id": "b"}', "not a dialogue"),
        ('{"id": "b", "turns": [{"speaker": "user"}]}', "'text' is missing"),
        (turn(speaker="Ann"), "say who 'Ann' is"),
        (turn(text=None), "'text' must be text"),
        (turn(state={"day": {"a": 1}}), "the value of 'day'"),
        (turn(acts="greet"), "'acts' must be a list"),
        (turn(spans=[[0, 3, "day"]]), "within the text"),
    ],
)
def test_a_broken_line_is_named(save, refusal, line, cause):
    message = refusal(save("logs.jsonl", f"{GOOD}\n{line}\n"))
    assert "logs.jsonl, line 3" in message and cause in message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("logs.jsonl", "", "is empty"),
        ("logs.jsonl", f"[\n{GOOD}]", "--format json"),
        ("logs.jsonl", GOOD.encode("utf-16-le"), "--encoding"),
        ("logs.jsonl", GOOD * 2, "two dialogues have the id 'a'"),
        ("logs.jsonl.gz", gzip.compress(GOOD.encode(), mtime=0)[:-9], "damaged"),
        ("logs.zip", GOOD, "damaged"),
        ("logs.xlsx", TABLE, "not an Excel workbook"),
        ("logs.parquet", TABLE, "not a Parquet file"),
        ("logs.dat", TABLE, "--format"),
        ("logs.txt", TABLE, "--format"),
    ],
)
def test_a_faulty_file_is_named(save, refusal, name, content, cause):
    message = refusal(save(name, content))
    assert name in message and cause in message


def test_missing_inputs_and_wrong_options(tmp_path, refusal):
    assert "gone.csv: No such file" in refusal(tmp_path / "gone.csv")
    assert "must be a path" in refusal("")
    assert "--encoding" in refusal(tmp_path, encoding="klingon")
    assert "--format" in refusal(tmp_path, format="doc")


def test_format_overrides_the_extension(save, said):
    assert said(save("logs.txt", TABLE), format="csv") == {"1": ["u: Hi"]}


def test_files_that_share_an_id_are_not_merged(save, said, refusal):
    paths = save("may/logs.csv", TABLE), save("june/logs.csv", TABLE)
    assert "--prefix-ids" in refusal(*paths)
    assert said(*paths, prefix_ids=True) == {f"{path}/1": ["u: Hi"] for path in paths}


@pytest.mark.parametrize(
    ("rows", "options", "level"),
    [
        ("", {"time_column": "none"}, "INFO"),
        (",,\n", {"time_column": "none"}, "WARNING"),
        ("", {}, "WARNING"),
    ],
)
def test_a_read_warns_if_it_skipped_or_assumed(save, caplog, rows, options, level):
    with caplog.at_level(logging.INFO, "dsi_pyro"):
        read(save("logs.csv", f"chat,role,text\n{rows}1,user,Hi\n"), **options)
    assert [record.levelname for record in caplog.records] == [level]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import dsi_pyro; dsi_pyro.read('logs.csv')"],
        ["-m", "dsi_pyro.cli", "convert", "logs.csv", "--out", "logs.jsonl"],
    ],
)
def test_the_warning_is_shown_once(save, arguments):
    folder = save("logs.csv", "chat,role,text\n,,\n1,user,Hi\n").parent
    run = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    assert (run.stdout + run.stderr).count("Skipped empty rows (1)") == 1


def test_a_read_reports_what_it_found_and_skipped(save, caplog):
    for name in ("README.txt", "logo.png", ".hidden.csv", "~$logs.xlsx"):
        save(f"export/{name}", "x")
    save("export/settings.json", {"theme": "dark"})
    folder = save("export/logs.csv", TABLE + "\n1,agent,Hello\n1,user,\n2,agent,Anyone?\n").parent
    with caplog.at_level(logging.INFO, "dsi_pyro"):
        corpus = read(folder)
    assert caplog.messages == [str(corpus.report)]
    assert str(corpus.report) == (
        "Read 1 dialogue with 2 turns (1 by users). Skipped empty rows (1), messages without text (1), "
        "conversations without a user (1), "
        "files without dialogues ('README.txt', 'logo.png', 'settings.json'). "
        "With no --time-column found, messages keep the order of the rows."
    )


def test_limits_on_messages_and_dialogues(save, refusal):
    longest = "x" * limits.MESSAGE_CHARACTERS
    assert read(save("logs.csv", f"{TABLE}1,user,{longest}"))[0].turns[1].text == longest
    for name, content in [
        ("logs.csv", f"{TABLE}1,user,{longest}x"),
        ("logs.csv", f"{TABLE}1,user,{longest * 2}"),
        ("logs.jsonl", turn(text=longest + "x")),
    ]:
        assert "limit of 100,000" in refusal(save(name, content))
    assert read(save("log.txt", "User: Hi\n" * limits.DIALOGUE_TURNS)).report.turns == 10_000
    assert "limit of 10,000 turns" in refusal(save("log.txt", "User: Hi\n" * (limits.DIALOGUE_TURNS + 1)))


@pytest.mark.parametrize("content", ["[" * 101 + "]" * 101, "[" * 100_000], ids=["closed", "open"])
def test_limit_on_nesting(save, refusal, content):
    assert "limit of 100 levels" in refusal(save("logs.json", content))


@pytest.mark.parametrize("name", ["logs.jsonl.gz", "logs.zip", "logs.xlsx", "logs.parquet"])
def test_limit_on_unpacked_size(tmp_path, refusal, monkeypatch, name):
    monkeypatch.setattr(limits, "UNPACKED_FREELY", 2**20)
    path, blanks = tmp_path / name, b"\n" * 2**22
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(blanks))
    elif name.endswith(".parquet"):
        pd.DataFrame({"chat": "1", "role": "user", "text": ["x" * 4096] * 1024}).to_parquet(path)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("logs.jsonl", blanks)
    assert "unpacks to more than the limit" in refusal(path)


def test_importing_loads_nothing_heavy():
    heavy = {"pandas", "numpy", "pyarrow", "openpyxl", "requests", "torch"}
    code = f"import sys, dsi_pyro.corpus; sys.exit(' '.join({heavy} & sys.modules.keys()) or None)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space as Linux does")
def test_a_table_too_large_for_memory_ends_in_one_line(save):
    path = save("logs.csv", "chat,role,text\n" + "".join(f"{i},user,{i:0200}\n" for i in range(100_000)))
    code = """
import resource, sys
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import read
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 2**23
resource.setrlimit(resource.RLIMIT_AS, (size, size))
try:
    read(sys.argv[1])
except DSIError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)
    assert run.stdout.startswith(f"out of memory while reading {path}") and not run.stderr
