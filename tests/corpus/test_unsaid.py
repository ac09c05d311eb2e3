import pandas as pd
import pytest

from dsi_pyro.corpus import read

pytestmark = pytest.mark.usefixtures("storage")


def texts(columns, *rows, **options):
    frame = pd.DataFrame([row.split(",") for row in rows], columns=["role", "text", *columns.split()])
    corpus = read(frame.assign(chat=1), **options)
    return " ".join(turn.text for turn in corpus[0].turns), +corpus.report.skipped


A, B = "2024-03-01 10:00", "2024-03-01 10:01"


@pytest.mark.parametrize(
    ("columns", "rows", "kept"),
    [
        ("message_id", ["user,a,m1", "bot,b,m2", "user,a,m1"], "a b"),
        ("message_id", ["user,a,m1", "user,edited,m1"], "a"),
        ("id", ["user,a,1", "bot,b,2", "bot,b,2"], "a b"),
        ("time", [f"user,a,{A}", f"bot,b,{B}", f"user,a,{A}"], "a b"),
        ("time", [f"user,a,{A}", f"user,a,{A}", f"bot,b,{B}"], "a b"),
        ("time", [f"user,a,{A}", f"bot,b,{A}"] * 2, "a b"),
        ("time id", [f"user,a,{A}:07,1", f"user,a,{A}:07,2", f"bot,b,{B}:00,3"], "a b"),
        ("time", [f"user,a,{A}"] * 2 + [f"bot,b,{A}"] * 2, "a b"),
        ("turn", ["user,a,1", "bot,b,2", "user,a,1"], "a b"),
    ],
)
def test_a_repeated_row_is_skipped(columns, rows, kept):
    assert texts(columns, *rows) == (kept, {"repeated messages": len(rows) - len(kept.split())})


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("", ["user,yes", "bot,sure?", "user,yes", "bot,sure?"]),
        ("time", [f"user,yes,{A}", f"bot,sure?,{A}", f"user,yes,{A}", f"bot,done,{B}"]),
        ("time", [f"user,yes,{A}", f"user,yes,{B}"]),
        ("time", [f"{row},{A}:07" for row in ["user,yes", "bot,more?", "user,yes", "bot,more?", "user,no"]]),
        ("date", ["user,hi,2024-03-01", "user,hi,2024-03-01", "bot,hello,2024-03-02"]),
        ("time message_id", [f"user,hi,{A},1", f"user,hi,{A},2", f"bot,hello,{B},3"]),
        ("id", ["user,yes,7", "user,a,7", "user,yes,7"]),
        ("message_id", ["user,a,1", "bot,b,1", "user,c,2", "bot,d,2"]),
        ("message_id", ["user,a,1.2E+15", "user,b,1.2E+15", "bot,c,NULL", "bot,d,NULL"]),
        ("type", ["user,a,service", "bot,b,service"]),
        ("type", ["user,a,event", "bot,b,question"]),
        ("internal", ["user,a,true", "bot,b,true"]),
    ],
)
def test_what_only_looks_unsaid_is_kept(columns, rows):
    assert texts(columns, *rows) == (" ".join(row.split(",")[1] for row in rows), {})


@pytest.mark.parametrize(
    ("column", "usual", "row", "kind"),
    [
        ("message_type", "0", ",Assigned to Sam,2", "events"),
        ("type", "message", "user,Ann joined,event", "events"),
        ("Event Type", "chat", "Sam,Sam joined,member_join", "events"),
        ("message_type", "text", "bot,{},tool_call", "tool calls"),
        ("private", "f", "bot,A rude one,t", "private notes"),
        ("Public", "TRUE", "bot,A rude one,FALSE", "private notes"),
    ],
)
def test_events_and_notes_in_a_table_are_counted(column, usual, row, kind):
    assert texts(column.replace(" ", "_"), f"user,a,{usual}", row, f"bot,b,{usual}") == ("a b", {kind: 1})


@pytest.mark.parametrize(("usual", "hidden"), [("all", "agents"), ("Public", "Internal")])
def test_a_message_that_only_staff_see_is_a_private_note(usual, hidden):
    rows = f"user,a,{usual}", f"bot,A rude one,{hidden}", f"bot,b,{usual}"
    assert texts("visibility", *rows) == ("a b", {"private notes": 1})
    assert texts("visibility", f"user,a,{hidden}", f"bot,b,{hidden}") == ("a b", {})


def test_a_message_to_a_function_is_a_tool_call():
    rows = "user,a,Sam", "assistant,{},functions.search", "assistant,b,Ann"
    assert texts("recipient", *rows) == ("a b", {"tool calls": 1})


def test_tool_calls_in_tags_are_counted_and_a_users_question_about_them_stays():
    call, result = '<tool_call>{"name": "f"}</tool_call>', "<tool_response>7</tool_response>"
    rows = f"user,why {call}", f"bot,<think>hm</think>{call}", f"user,{result}", f"bot,b\n{call}"
    assert texts("", *rows) == (f"why {call} b", {"tool calls": 3, "hidden reasoning": 1})
