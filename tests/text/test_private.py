import pytest

from dsi_pyro.text.identifiers import find_identifiers
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.private import Masker, shape, without_identifiers

IDENTIFIERS = [
    "4111 1111 1111 1111",
    "4111-1111-1111-1112",  # a wrong check digit
    "5500005555555559",
    "3782 822463 10005",
    "4000 0000 0000 2000",
    "４１１１１１１１１１１１１１１１",
    "4111\u00a01111\u00a01111\u00a01111",
    "4111, 1111, 1111, 1111",
    "4111\n1111\n1111\n1111",
    "3782_822463_10005",
    "一三八零零一三八零零零",
    "GB82 WEST 1234 5698 7654 32",
    "nl91abna0417164300",
    "MT84 MALT 0110 0001 2345 MTLC AST0 01S",
    "ann.o'hara+shop@mail.example.org",
    "zoë@exämple.de",
    "ann @ example . com",
    "ann [at] example [dot] com",
    "ann [AT] example [DOT] com",
    "ann dot hart at example dot co dot uk",
    "ann.hart at example.com",
    "+44 20 7946 0958",
    "+683 4002",
    "(202) 555-0143",
    "202.555.0143",
    "202-500-1000",
    "555-0143",
    "06 12 34 56 78",
    "06.12.34.56.78",
    "030/12 34 56",
    "078-05-1120",
    "QQ 12 34 56 C",
    "12345678Z",
    "12.345.678",
    "390.533.447-05",
    "RSSMRA85T10A562S",
    "ACUPA7085R",
    "11010519491231002X",
]
HARMLESS = [
    "2024-05-01 10:30",
    "on 01/05/2024, for 2",
    "12.05.2024",
    "10.30-11.30",
    "09:15 - 17:45",
    "$1250000",
    "1,250,000",
    "12345.67",
    "2000000",
    "1.500.000",
    "1000-2000",
    "2019-2020",
    "flight BA2490 to CB21AB",
    "meet @ 5, or at the bar",
    "look at example.com",
    "6 p.m. at St.Pancras",
    "at 1200, 1300, 1400, 1600",
    "room 1204. 350 a night",
]


@pytest.mark.parametrize("identifier", IDENTIFIERS)
@pytest.mark.parametrize("frame", ["{}", "It is {}, thanks.", "Use {}. Bye", "号码是{}谢谢"])
def test_an_identifier_is_found_whole(identifier, frame):
    assert without_identifiers(frame.format(identifier)) == frame.format(shape(identifier))


@pytest.mark.parametrize("text", HARMLESS)
def test_dates_times_and_amounts_are_no_identifiers(text):
    assert find_identifiers(text) == []


def test_a_number_that_is_read_out_is_found():
    english, said = load_language("en"), "call five five five, zero one four three at two"
    assert without_identifiers(said, english) == "call xxxx xxxx xxxx, xxxx xxx xxxx xxxxx at two"
    said = "oh seven seven double oh nine double zero one"
    assert without_identifiers(said, english) == shape(said)


def test_only_listed_words_are_shown_and_never_an_identifier():
    masker = Masker({"i", "'m", "call", "on", "4111", "1111", "7:30 pm", "new", "york"}, load_language("en"))
    assert masker.message("I'm Zoë, call on 4111 1111 1111 1111!") == "I'm Xxx, call on #### #### #### ####!"
    assert masker.message("call " + "ab1" * 100) == "call " + "xx#" * 100
    assert [masker.value(v) for v in ("New York", "new haven", "7:30 pm")] == [
        "New York",
        "xxx xxxxx",
        "7:30 pm",
    ]
    assert [masker.value("new york", dialogues) for dialogues in (2, 3)] == ["xxx xxxx", "new york"]
    assert masker.value("4111 1111 1111 1111", 50) == "#### #### #### ####"


def test_dialogues_are_counted_and_not_mentions():
    dialogues = [["a taxi for Quill, Quill", "Quill it is"], ["a taxi for Quill"], ["a taxi for me"]]
    assert Masker.learn(dialogues, load_language("en")).message("a taxi for Quill") == "a taxi for Xxxxx"


@pytest.mark.parametrize(
    ("code", "common", "rare", "masked"),
    [
        ("en", ["I am Ann Lee", "I am Tom Hart"], "I am Ann Hart", "I am Ann Xxxx"),
        ("zh", ["我叫张伟", "我叫李娜"], "我叫张娜，电话13812345678", "我叫张x，xx###########"),
    ],
)
def test_a_rare_name_of_common_parts_is_masked(code, common, rare, masked):
    language = load_language(code)
    masker = Masker.from_json(Masker.learn([common] * 3 + [[rare]], language).to_json(), language)
    assert [masker.message(text) for text in (*common, rare)] == [*common, masked]
