from collections import Counter

import pytest

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream import Document
from dsi_pyro.downstream.knowledge.database import Database
from dsi_pyro.downstream.knowledge.documents import topics_of
from dsi_pyro.downstream.knowledge.entities import Entities, Entity
from dsi_pyro.downstream.knowledge.knowledge_base import KnowledgeBase
from dsi_pyro.downstream.knowledge.state import Context, Query, parse_state, state_words
from dsi_pyro.downstream.knowledge.tables import link_slots
from dsi_pyro.downstream.knowledge.words import (
    capitalized,
    joined,
    key_of,
    with_identifiers_as_typed,
    words_of,
)

TABLES = {
    "hotel": [
        {"name": "Acorn Guest House", "area": "north", "phone": "01223 353888"},
        {"name": "The Lensfield", "area": "south", "phone": "01223 355017"},
        {"name": "Avalon Guest House", "area": "north", "phone": "01223 353071"},
    ],
    "bus": [{"leaves": time, "to": to} for time, to in [("8:00", "Ely"), ("9:30", "Ely"), ("9:10", "Diss")]],
}
LINKS = {"hotel-area": [("hotel", "area")], "bus-leaves": [("bus", "leaves")], "bus-to": [("bus", "to")]}
PETS = Document(
    "1", "Are pets allowed?", "Pets are allowed at Acorn Guest House.", "hotel", "ACORN GUESTHOUSE"
)
ACORN = Entity("hotel", "Acorn Guest House")


@pytest.fixture(scope="module")
def base():
    return KnowledgeBase([PETS], [("pets",)], Database(TABLES, LINKS, {}), {}, encoder=None)


def heard(base, agent, user, state=()):
    return Context(dict(state)).hearing(Exchange(agent, user), base.entities)


def test_slots_find_their_columns_by_name_or_by_values():
    values = {
        "Hotel-Area": Counter(["east"]),
        "slot 7": Counter({"the lensfield": 9, "the ritz": 1}),
        "taxi-to": Counter(["ely"]),
        "leaves": Counter(["7:00"]),
    }
    assert link_slots(TABLES, values) == {
        "Hotel-Area": [("hotel", "area")],
        "slot 7": [("hotel", "name")],
        "leaves": [("bus", "leaves")],
    }


def test_a_state_selects_rows_and_a_time_with_no_side_only_orders_them(base):
    assert base.database.rows("hotel", {"hotel-area": "the North"}) == (0, 2)
    assert base.database.rows("hotel", {"hotel-area": "dontcare"}) == (0, 1, 2)
    assert base.database.rows("bus", {"bus-to": "ely", "bus-leaves": "09:00"}) == (1, 0)
    counts = [base.results(Context({"hotel-area": area}), None)[1] for area in ("west", "south", "north")]
    assert counts == ["<rows 0>", "<rows 1>", "<rows 2 or 3>"]


def test_a_number_selects_its_rows_however_it_is_spelled():
    rows = [{"size": size} for size in ("4.0", "4", "４", "40", "4.5", "4,50", "45", "1,200", "1 200")]
    database = Database({"shoe": rows}, {"size": [("shoe", "size")]}, {})
    found = [database.rows("shoe", {"size": size}) for size in ("4", "40", "4.5", "45", "1200")]
    assert found == [(0, 1, 2), (3,), (4, 5), (6,), (7, 8)]


def test_names_are_found_through_spacing_typos_and_the_short_forms_of_the_logs(base):
    logs = [["acorn guest house", "the acorn"], ["the house"], ["avalon guest house"], *[["avalon"]] * 3]
    short = base.entities.short_names_in([list(map(words_of, dialogue)) for dialogue in logs])
    entities = Entities(base.entities.named.values(), short)
    found = entities.find(words_of("Acorn, the lensfeild, an Avalon house or Avalon Guesthouse?"))
    assert [entity.name for _, _, entity in found] == [row["name"] for row in TABLES["hotel"]]


def test_only_the_named_entitys_documents_are_candidates(base):
    def found(domain, entity):
        return [match.document for match in base.index.candidates(Query(domain, entity, ()))]

    assert found("hotel", "acorn gest house") == [PETS]
    assert found("hotel", "Avalon Guest House") == found("hotel", "") == found("bus", ACORN.name) == []


@pytest.mark.parametrize(
    ("written", "sought"), [("", "The Lensfield"), ("South", "The Lensfield"), ("Ritz", "Ritz")]
)
def test_a_question_with_no_name_is_about_the_one_row_that_is_left(base, monkeypatch, written, sought):
    monkeypatch.setattr(base.index, "best", lambda query, question: query.entity)
    context = heard(base, "", "Are pets allowed?", {"hotel-area": "south"})
    assert base.nearest(Query("hotel", written, ("pets",)), context) == sought


def test_a_topic_tells_a_document_from_its_entitys_others():
    rows = [("Is parking offered?", "Parking is offered."), ("Is a sauna offered?", "No sauna is offered.")]
    documents = [Document("", f"Mill: {question}", answer, "hotel", "Mill") for question, answer in rows]
    assert topics_of(documents, lambda word: len(word) > 2) == [("parking", "offered"), ("sauna", "offered")]


def test_an_extended_state_is_read_as_it_was_written(base):
    context = heard(base, "Try the Acorn Guest House.", "<slot hotel-area> Can my dog come?")
    assert not any(word.startswith("<slot") for word in context.words())
    update = {"hotel-area": None, "hotel-name": "acorn guest house", "bus-leaves": "9:30"}
    query = Query("hotel", ACORN.name, ("pets", "allowed"))
    words = state_words(context, update, query, with_topic=True)
    assert words.count("<entity Acorn Guest House>") == 2
    assert parse_state(words, {}) == (update, query)


def test_a_reply_is_learned_with_placeholders_and_filled_from_the_row_under_discussion(base):
    north = {"hotel-area": "north"}
    reply = "I have 2 in the north. Avalon Guest House has 01223353071."
    words = base.delexicalized(reply, heard(base, "", "", north), from_document=False)
    assert " ".join(words) == "i have [count] in the north . [hotel-name] has [hotel-phone] ."

    def told(*context):
        return base.filled(["[hotel-name]", "[hotel-phone]", "[value]"], heard(base, *context), None)

    assert told("", "", north) == [ACORN.name, "01223 353888", "[value]"]
    assert told("Avalon Guest House?", "Its number?", north)[:2] == ["Avalon Guest House", "01223 353071"]
    assert told("The Lensfield?", "No, in the north", north)[0] == ACORN.name
    assert told("", "And the Lensfield?", north)[0] == "The Lensfield"
    assert told("", "", {"hotel-area": "west"})[0] == "[hotel-name]"


def test_a_cell_of_symbols_selects_only_its_own_rows():
    rows = [{"price": price} for price in ("$", "$$", "", "$$$")]
    database = Database({"inn": rows}, {"price": [("inn", "price")]}, {})
    assert database.rows("inn", {"price": "$$"}) == (1,)


def test_a_name_with_another_number_is_another_entity():
    entities = Entities([Entity("shop", name) for name in ("Terminal 1", "Handset12")], {})
    assert entities.nearest("terminal 3")[0] is None and not list(entities.find(["handset13"]))
    assert entities.nearest("terminl 1")[0].name == "Terminal 1" and list(entities.find(["handsett12"]))


def test_accents_and_vowel_signs_stay_in_their_words():
    assert words_of("E\u0301lan दिल्ली") == ["élan", "दिल्ली"]
    assert key_of("E\u0301lan") == key_of("Élan") and key_of("दाल") != key_of("दिल")


def test_a_table_fills_its_placeholders_though_anothers_name_begins_its_own():
    tables = {"car-hire": [{"name": "Wheels"}], "car": [{"name": "Coupe"}]}
    base = KnowledgeBase([], [], Database(tables, {}, {}), {}, encoder=None)
    assert base.filled(["[car-hire-name]", "[car-name]"], Context(), None) == ["Wheels", "Coupe"]


def test_a_query_survives_the_removal_of_its_table():
    base = KnowledgeBase([PETS], [("pets",)], Database({}, LINKS, {}), {}, encoder=None)
    assert base.nearest(Query("hotel", "", ("pets",)), Context({"hotel-area": "north"})) is None


def test_cells_and_copied_addresses_are_written_as_they_were_typed():
    cells = ["Mon / Tue", "https://example.com/", "(", "or", "call"]
    assert joined(cells, {}) == "Mon / Tue https://example.com/ (or call"
    typed = ["It is Jo.smith@example.com, thanks"]
    words = words_of("jo.smith@example.com")
    assert parse_state(["<slot mail>", *words], {}, typed)[0] == {"mail": "jo.smith@example.com"}
    written = capitalized(joined(["sent", "to", *words], {}))
    assert with_identifiers_as_typed(written, typed) == "Sent to Jo.smith@example.com"
