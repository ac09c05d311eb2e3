import pandas as pd
import pytest

from dsi_pyro.corpus import read

pytestmark = pytest.mark.usefixtures("storage")


def table(columns, *rows):
    """Each row is a chat, a one-letter text and the given columns."""
    cells = [row.split(",") for row in rows]
    return pd.DataFrame(cells, columns=["chat", "text", *columns.split(",")]).assign(role="user")


def order(frame, **options):
    return " ".join("".join(turn.text for turn in dialogue.turns) for dialogue in read(frame, **options))


TWO_DAYS = ["1,b,2024-03-01,16:05", "1,c,2024-03-02,09:00", "1,a,2024-03-01,16:00"]


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ("Day,Time", None),
        ("Sent Date,Sent Time", None),
        ("Sent Date,Sent Time", "Sent Time"),
        ("Sent Date,Sent Time", "Sent Date"),
        ("Sent Date,Time", None),
        ("Date Sent,Time Sent", None),
        ("Date,Time (UTC)", None),
        ("created_date,created_time", None),
        ("Logged Day,Logged Time", "Logged Time"),
    ],
)
def test_a_clock_is_joined_with_its_date(columns, named):
    assert order(table(columns, *TWO_DAYS), time_column=named) == "abc"


@pytest.mark.parametrize("zone", ["", " UTC", "+01:00"])
@pytest.mark.parametrize(("column", "day"), [("Travel date", "2024-05-01"), ("Day", "Monday")])
def test_clocks_with_no_date_move_no_row_unasked(refusal, column, day, zone):
    frame = table(f"{column},Time", f"1,a,{day},16:00{zone}", f"1,b,{day},09:00{zone}")
    assert "row 2: with no 'date' column" in refusal(frame)
    assert order(frame, time_column="none") == "ab"


def test_a_time_format_sorts_by_the_clock():
    assert order(table("time", "1,b,10:01", "1,a,10:00"), time_format="%H:%M") == "ab"


def test_a_missing_date_is_not_today(refusal):
    frame = table("date,time", "1,a,2024-03-01,10:00", "1,b,,10:01", "1,c,2024-03-02,09:00")
    assert "row 2: '10:01' has no date" in refusal(frame)


@pytest.mark.parametrize("column", ["turn", "Seq", "Sequence No", "turn_id"])
@pytest.mark.parametrize("named", [None, "timestamp"])
def test_turn_numbers_settle_equal_times(column, named):
    rows = ["1,b,10,2024-03-01", "1,a,9,2024-03-01", "1,d,2,2024-03-02", "1,c,1,2024-03-02"]
    assert order(table(f"{column},timestamp", *rows), time_column=named) == "abcd"


def test_turn_numbers_count_only_if_numbers_and_beat_a_bare_clock():
    assert order(table("position,timestamp", "1,a,z,2024-03-01", "1,b,1,2024-03-01")) == "ab"
    assert order(table("turn,time", "1,b,2,00:01", "1,a,1,23:59")) == "ab"


@pytest.mark.parametrize(
    ("chats", "expected"),
    [
        (["a1 b1", "b3 a2"], "ab ab"),
        (["d2 c2 b1 a1", "a1 b2"], "abcd ab"),
        (["b2 a1", "b4 a3", "b5 a5"], "ab ab ab"),
        (["b2 a1", "b4 a3", "a5 b6", "a7 b7"], "ab ab ab ab"),
        (["a9 b9", "a8 b8", "b7 a6", "a5 b5"], "ab ab ab ab"),
        (["b9 a9", "b9 a8", "b7 a7", "b6 a5", "b4 a4", "b3 a2", "b1 a1"], " ".join(["ab"] * 7)),
        (["d4 c3 b2 a2 e5"], "abcde"),
    ],
)
def test_each_conversation_has_its_own_direction(chats, expected):
    rows = [f"{i},{text},2024-03-0{day}" for i, chat in enumerate(chats) for text, day in chat.split()]
    assert order(table("date", *rows)) == expected


@pytest.mark.parametrize(
    "clocks",
    [
        "16.40 16.45 09.05",
        "16.4 16.45 9.05",
        "1640 1645 905",
        "16h40 16h45 9h05",
        "16.40.00 16.45.00 09.05.00",
    ],
)
def test_any_clock_ranks_only_within_its_day(clocks):
    a, b, c = clocks.split()
    assert (
        order(table("Date,Time", f"1,b,13.03.2024,{b}", f"1,c,14.03.2024,{c}", f"1,a,13.03.2024,{a}"))
        == "abc"
    )


@pytest.mark.parametrize(
    "times",
    [
        ["13.03.2024 09.50", "13.03.2024 16.40"],
        ["2024-03-13 09.50", "2024-03-13 16.40"],
        ["13 Mar 2024 9:50 a.m.", "13 Mar 2024 4:40 p.m."],
        ["13 Mar 2024 09:50 EST", "13 Mar 2024 16:40 EST"],
        ["Wed Mar 13 2024 11:00:00 GMT+0200 (Athens)", "Wed Mar 13 2024 10:30:00 GMT+0100 (Paris)"],
        ["1710000000.5", "1710000001"],
    ],
)
def test_times_that_are_understood_move_rows(times):
    assert order(table("time", f"1,b,{times[1]}", f"1,a,{times[0]}")) == "ab"


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["23.58", "00.01"], "no 'date' column"),
        (["23.5", "0.01"], "no 'date' column"),
        (["2358", "0001"], "no 'date' column"),
        (["2024-03-13 10:00", "2024-03-13T10:01+01:00"], "no offset"),
        (["2024-11-03 01:59 EDT", "2024-11-03 01:01 EST"], "no offset"),
        (["2024-03-13 10:00", "2024-03-13"], "no time of day"),
        (["Dec 31 23:59", "Jan 1 00:01"], "has no year"),
        (["2024-03-13 12:59", "2024-03-13 01:00"], "12-hour clock"),
        (["1710000000000", "1710000005"], "unit"),
    ],
)
def test_times_that_are_half_understood_move_no_row(refusal, times, cause):
    frame = table("time", f"1,a,{times[0]}", f"1,b,{times[1]}")
    assert cause in refusal(frame)
    assert order(frame, time_column="none") == "ab"
