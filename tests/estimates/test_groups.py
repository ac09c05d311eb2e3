import numpy as np
import pytest

import dsi_pyro as dsi
from dsi_pyro.estimates.groups import divide
from dsi_pyro.estimates.novelty import appearances


def corpus(values, column="when"):
    turns = (dsi.Turn("user", "Hi"),)
    return dsi.Corpus(dsi.Dialogue(str(i), turns, {column: value}) for i, value in enumerate(values))


@pytest.mark.parametrize(
    ("column", "values", "options", "names", "in_time"),
    [
        ("shop", ["no 10", "no 2", None, "no 2"], {}, ["no 2", "no 10", "(none)"], False),
        ("vip", [True, False, 0], {}, ["0", "False", "True"], False),
        ("plan", ["Gold 2024", "Basic 2023"], {}, ["Basic 2023", "Gold 2024"], False),
        ("version", ["1.2.10", "1.10.10"], {}, ["1.2.10", "1.10.10"], False),
        ("account", [1700000000, 1800000000], {}, ["1700000000", "1800000000"], False),
        ("week", [10, 9], {}, ["9", "10"], True),
        ("when", ["2024-10", "2023-12"], {}, ["2023-12", "2024-10"], True),
        ("when", ["March 2024", "April 2024"], {}, ["March 2024", "April 2024"], True),
        ("when", ["2024-Q2", "2024-Q1"], {}, ["2024-Q1", "2024-Q2"], True),
        ("when", ["2024-03-03", "2024-03-04"], {"period": "week"}, ["2024-02-26", "2024-03-04"], True),
        ("when", ["2024-03-31T23:30-05:00"], {"period": "month"}, ["2024-04"], True),
        ("when", ["13/01/2024 10:00", "01/02/2024 09:00"], {}, ["2024-01-13", "2024-02-01"], True),
        ("when", ["01/02/2024"], {"period": "month", "time_format": "%d/%m/%Y"}, ["2024-02"], True),
        ("when", [20240201], {"period": "month", "time_format": "%Y%m%d"}, ["2024-02"], True),
        ("created_at", [1709251200000, 1709337600], {}, ["2024-03-01", "2024-03-02"], True),
        (
            "when",
            [f"2024-0{m}-{d:02} 10:00" for m in (1, 9) for d in range(1, 29, 7)] * 2,
            {"period": "year"},
            ["2024"],
            True,
        ),
    ],
)
def test_the_groups_of_a_column(column, values, options, names, in_time):
    groups = divide(corpus(values, column), (), column, options.get("period"), options.get("time_format"))
    assert (groups.names, groups.in_time) == (names, in_time)


def test_times_are_cut_into_the_shortest_periods_that_are_few_enough():
    stamps = [f"2024-{month:02}-{day:02} 10:00" for month in range(1, 13) for day in (1, 10, 20)]
    groups = divide(corpus(stamps), (), "when", None, None)
    assert groups.names[::11] == ["2024-01", "2024-12"] and groups.inputs.tolist() == sorted([*range(12)] * 3)


@pytest.mark.parametrize(
    ("values", "by", "period", "message"),
    [
        (["a"], "shop", None, "no dialogue has a 'shop': their metadata has 'when'"),
        (["01/02/2024 10:00", "03/04/2024 10:00"], "when", None, "first or second"),
        (["soon"], "when", "month", "no date"),
        (["10:30"], "when", "day", "no date"),
        (["2024-01-01"], "when", "fortnight", "period must be"),
        (["2024-01-01"], None, "month", "needs by"),
        (range(401), "when", None, "401 groups"),
        (["a"], 3, None, "by must be"),
    ],
)
def test_bad_groups_are_refused(values, by, period, message):
    with pytest.raises(dsi.DSIError, match=message):
        divide(corpus(values), (), by, period, None)


def test_a_labelled_dialogue_takes_its_twins_group_but_not_a_namesakes():
    inputs = corpus(["a", "b"])
    labelled = [dsi.Dialogue("1", inputs[1].turns), dsi.Dialogue("0", (dsi.Turn("user", "Other"),))]
    assert divide(inputs, labelled, "when", None, None).labelled.tolist() == [1, 2]


def test_only_what_rises_from_next_to_nothing_is_new():
    counts = {
        ("steady",): [30, 25, 33, 28, 31, 29],
        ("doubled",): [20, 20, 20, 50, 50, 50],
        ("rare",): [0, 0, 0, 0, 1, 2],
        ("gone",): [30, 30, 30, 0, 0, 0],
        ("new",): [0, 1, 0, 0, 20, 25],
        ("new", "its value"): [0, 0, 0, 0, 20, 25],
        ("steady", "new value"): [0, 0, 15, 12, 14, 16],
    }
    found = appearances(list(counts), np.array(list(counts.values())), np.full(6, 100), "abcdef")
    assert found[["slot", "value", "since"]].to_numpy().tolist() == [
        ["new", "", "e"],
        ["steady", "new value", "c"],
    ]
    assert appearances([("x",)], np.array([[5]]), np.array([9]), "a").empty


def test_early_mistakes_do_not_date_an_appearance_too_soon():
    found = appearances([("x",)], np.array([[2, 12, 60, 60]]), np.full(4, 100), "abcd")
    assert found.since.tolist() == ["c"]
