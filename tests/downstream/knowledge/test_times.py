import random

import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream.knowledge.database import Database
from dsi_pyro.downstream.knowledge.knowledge_base import KnowledgeBase
from dsi_pyro.downstream.knowledge.offers import count_offers
from dsi_pyro.downstream.knowledge.state import Context
from dsi_pyro.downstream.knowledge.times import likeliest_side, minute_of

BUSES = [
    {"name": name, "leaves": leaves, "arrives": arrives, "meal": meal, "fare": "£4.50"}
    for name, leaves, arrives, meal in [
        ("Lark", "07:10", "08:20", "07:30"),
        ("Swift", "12:10", "13:20", "12:30"),
        ("Heron", "19:40", "20:50", "20:00"),
        ("Owl", "21:00", "22:10", "21:20"),
        ("Moth", "23:40", "00:50", "23:55"),
        ("Ghost", "", "", ""),
    ]
]
LINKS = {f"bus-{column}": [("bus", column)] for column in ("leaves", "arrives", "meal")}
SIDES = {"bus": {"arrives": "before", "leaves": "after", "meal": "near"}}


def logs(offer):
    """Agents who repeat the asked time, and offer the next bus, the last in time or the nearest meal."""
    draw, dialogues = random.Random(0), []
    for number in range(48):
        column, hour = ("leaves", "arrives", "meal")[number % 3], draw.randrange(9, 23)
        by_nearness = sorted(BUSES[:4], key=lambda bus: abs(minute_of(bus[column]) - 60 * hour))
        sign = {"leaves": 1, "arrives": -1, "meal": 0}[column]
        fitting = [bus for bus in by_nearness if sign * (minute_of(bus[column]) - 60 * hour) >= 0]
        bus = (fitting or by_nearness)[0]
        reply = f"For {hour}:00 I have {offer.format(**bus).lstrip('0')}, at £4.50."
        turns = dsi.Turn("user", "A bus.", {f"bus-{column}": (f"{hour}:00",)}), dsi.Turn("system", reply)
        dialogues.append(dsi.Dialogue(str(number), turns))
    return dsi.Corpus(dialogues)


@pytest.mark.parametrize("offer", ["the {name}", "{leaves}", "{arrives}"])
def test_each_columns_side_is_learned_from_any_cell_of_the_offered_row(offer):
    offers = count_offers(logs(offer), Database({"bus": BUSES}, LINKS, {}))
    assert {column: likeliest_side(*counts) for (_, column), counts in offers.items()} == SIDES["bus"]


def test_a_few_offers_make_no_bound():
    assert [likeliest_side(*x) for x in [(0, 0), (3, 0), (4, 0), (60, 40)]] == [
        "near",
        "near",
        "after",
        "near",
    ]


def test_the_sides_are_printed_and_last_through_a_run_and_new_tables(tmp_path, caplog):
    faq = [downstream.Document("1", "Are pets allowed?", "Pets ride free.")]
    with caplog.at_level("INFO", "dsi_pyro"):
        model = downstream.train_knowledge(logs("the {name}"), faq, {"bus": BUSES}, steps=1, width=8)
    assert "Its leaves must be at or after the asked time" in caplog.text
    model.save(tmp_path / "run")
    database = (
        downstream.load_knowledge_model(tmp_path / "run")
        .with_knowledge(None, {"bus": BUSES[2:]})
        .base.database
    )
    assert database.sides == SIDES and database.rows("bus", {"bus-leaves": "20:00"}) == (1, 2)


@pytest.fixture(scope="module")
def base():
    return KnowledgeBase([], [], Database({"bus": BUSES}, LINKS, SIDES), {}, encoder=None)


def offered(base, state, agent="", user=""):
    context = Context(state).hearing(Exchange(agent, user), base.entities)
    return base.filled(["[count]", "[bus-name]"], context, None)


@pytest.mark.parametrize(
    "asked", ["20:00", "20:00:00", "after 20:00", "8pm", "8:00 P.M.", "20.00", "20h00", "21:00"]
)
def test_a_row_before_an_earliest_time_is_neither_offered_nor_counted(base, asked):
    assert offered(base, {"bus-leaves": asked}) == ["2", "Owl"]


def test_a_latest_time_excludes_later_rows_and_those_of_the_next_day(base):
    assert offered(base, {"bus-arrives": "13:00"}) == ["1", "Lark"]
    assert offered(base, {"bus-arrives": "08:00"}) == ["0", "[bus-name]"]
    assert offered(base, {"bus-arrives": "22:00", "bus-leaves": "12:00"}) == ["2", "Swift"]


def test_a_time_with_no_side_excludes_no_row(base):
    assert offered(base, {"bus-meal": "20:10"}) == ["6", "Heron"]


def test_an_earlier_offer_is_not_repeated_on_the_wrong_side_unless_the_user_names_it(base):
    assert offered(base, {"bus-leaves": "20:00"}, "The Heron?") == ["2", "Owl"]
    assert offered(base, {"bus-leaves": "23:45"}, "The Heron?") == ["0", "[bus-name]"]
    assert offered(base, {"bus-leaves": "20:00"}, "", "And the Heron?")[1] == "Heron"


def test_what_is_no_time():
    assert [minute_of(x) for x in ("4.50", "8", "9:00-17:00", "123:45", "2 amps")] == [None] * 5
    assert [minute_of(x) for x in ("12 am", "12:30pm", "24:35")] == [0, 750, 1475]
