import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsi_pyro.core.errors import DSIError
from dsi_pyro.features import linguistic
from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.text.languages import load_language

ENGLISH = load_language("en")
TEXTS = 25 * [
    "I want a moderate price in the centre.",
    "Is it moderately priced?",
    "What price is the cheap one?",
    "The price is low.",
    "We sail from Kestrel Bay to Tarn Head.",
    "Is the ice rink near the museum?",
    "Ask Marina or Austin about the guest house.",
    "The bay is deep, and the head is steep.",
    "See you on Saturday.",
] + ["Two museums in the center.", "Which guesthouse?", "Ask Marian or Justin."]


@pytest.fixture(scope="module")
def book():
    return Phrasebook.learn([[text] for text in TEXTS], ENGLISH)


def values(book, text):
    return [candidate.value for candidate in book.extract(text, ENGLISH.tokenize(text))]


@pytest.mark.parametrize(
    ("text", "value", "kind"),
    [
        ("At half past 11 in the morning, please", "half past 11 in the morning", Kind.TIME),
        ("By 5:45 PM.", "5:45 pm", Kind.TIME),
        ("On March 3rd.", "march 3rd", Kind.DATE),
        ("On the 9th of this month", "9th of this month", Kind.DATE),
        ("On Satruday", "saturday", Kind.DATE),
        ("For two", "2", Kind.NUMBER),
        ("Two hundred and forty-five", "245", Kind.NUMBER),
        ("to kestrel bay", "kestrel bay", Kind.NAME),
        ("To the Inn of the Seventh Gull", "inn of the seventh gull", Kind.NAME),
        ("At 45 Quarry Lane", "45 quarry lane", Kind.NAME),
        ("It is AB1234", "ab1234", Kind.NAME),
        ("It is ORD-2024-0001", "ord-2024-0001", Kind.NAME),
        ("On 555-123-4567", "555-123-4567", Kind.NAME),
        ("On 01223 362456", "01223 362456", Kind.NAME),
        ("In CB2 1TN", "cb2 1tn", Kind.NAME),
        ("John Smith", "john smith", Kind.NAME),
        ("To St. Ives", "st. ives", Kind.NAME),
        ("On 25-12-2025", "25-12-2025", Kind.DATE),
        ("On 3 May", "3 may", Kind.DATE),
        ("On Jan 5", "jan 5", Kind.DATE),
        ("On the third of March", "third of march", Kind.DATE),
        ("On March\u00a0 3rd", "march 3rd", Kind.DATE),
        ("At seven thirty pm", "7 30 pm", Kind.TIME),
        ("At 05:00p.m.", "5:00 pm", Kind.TIME),
        ("A thousand and fifty", "1050", Kind.NUMBER),
        ("Two million", "2000000", Kind.NUMBER),
        ("The ice rink", "ice rink", Kind.WORD),
    ],
)
def test_a_value_is_taken_whole(book, text, value, kind):
    assert [(c.value, c.kind) for c in book.extract(text, ENGLISH.tokenize(text))] == [(value, kind)]


@pytest.mark.parametrize(
    ("typed", "standard"),
    [
        ("moderately priced", "moderate"),
        ("center", "centre"),
        ("museums", "museum"),
        ("musuem", "museum"),
        ("moderatte", "moderate"),
        ("guesthouse", "guest house"),
        ("CHEAP", "cheap"),
        ("cafe\u0301", "café"),
    ],
)
def test_spellings_become_one_value(book, typed, standard):
    assert values(book, typed)[0] == standard


@pytest.mark.parametrize(
    "pair", [("12:30", "12:45"), ("Marina", "Marian"), ("Austin", "Justin"), ("1.5", "15")]
)
def test_different_values_stay_apart(book, pair):
    assert [values(book, f"With {text}") for text in pair] == [[text.lower()] for text in pair]


def test_one_is_a_number_unless_it_is_a_pronoun(book):
    assert values(book, "For one") == ["1"]
    assert values(book, "The cheap one") == ["cheap"]
    assert values(book, "A cabin with one bed") == ["cabin", "1", "bed"]
    assert values(book, "One moment") == ["moment"]


def test_a_word_is_not_corrected_into_another():
    book = Phrasebook.learn(
        30 * [["Ask William about the hotel, the dessert, the new one and the month."]], ENGLISH
    )
    words = ["hostel", "desert", "news", "monthly", "Williams"]
    assert values(book, "The " + ", ".join(words)) == [word.lower() for word in words]


@pytest.mark.parametrize(
    ("code", "text", "wanted"),
    [
        ("es", "Una mesa para cuatro", {"4"}),
        ("ru", "Столик на два часа", {"два"}),
        ("zh", "明天12:30去Paris，25个人", {"12:30", "paris", "25"}),
    ],
)
def test_other_languages_keep_their_numbers(code, text, wanted):
    language = load_language(code)
    assert wanted <= {c.value for c in Phrasebook.learn([], language).extract(text, language.tokenize(text))}


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize(
    ("code", "text", "numbers"),
    [
        ("de", "Ein Tisch für dreiundzwanzig, am zweiten Tag", {"dreiundzwanzig": "23"}),
        ("fr", "Vingt et un ou quatre-vingt-dix, un soir", {"Vingt et un": "21", "quatre-vingt-dix": "90"}),
        ("es", "Entre dos y tres, o treinta y dos", {"dos": "2", "tres": "3", "treinta y dos": "32"}),
        ("it", "Grazie mille venti posti e due mila euro", {"venti": "20", "due mila": "2000"}),
    ],
)
def test_number_words_become_digits_but_articles_ordinals_and_thanks_do_not(code, text, numbers, is_fitted):
    language = load_language(code)
    found = Phrasebook.learn(3 * [[text]] if is_fitted else [], language).extract(
        text, language.tokenize(text)
    )
    assert {text[c.start : c.end]: c.value for c in found if c.kind == Kind.NUMBER} == numbers


def test_a_blob_or_a_broken_character_hides_no_value(book):
    assert values(book, 5000 * "=" + " \ud83d to Kestrel Bay") == ["kestrel bay"]


def test_a_phrasebook_survives_json(book):
    copy = Phrasebook.from_json(book.to_json(), ENGLISH)
    assert [values(copy, text) for text in TEXTS[-12:]] == [values(book, text) for text in TEXTS[-12:]]


PIECES = [
    "Kestrel",
    "Bay",
    "é",
    "e\u0301",
    "🙂",
    "👩‍👩‍👧",
    "İ",
    "ß",
    "’s",
    "12:30",
    "March 3rd",
    "two",
    "-",
    "?",
]
SPACES = [" ", " ", "  ", "\n", "\t", "\u00a0", ""]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(PIECES) | st.text(max_size=4), st.sampled_from(SPACES))))
def test_spans_are_ordered_and_hold_their_candidates(book, pieces):
    text = "".join(piece + space for piece, space in pieces)
    found = book.extract(text, ENGLISH.tokenize(text))
    edges = [edge for candidate in found for edge in candidate[:2]]
    assert edges == sorted(edges)
    for candidate in found:
        span = text[candidate.start : candidate.end]
        assert span == span.strip() != ""
        assert candidate.value


def test_offsets_count_characters_past_emoji_and_accents(book):
    text = "🙂👩‍👩‍👧 Zoë’s cafe\u0301:  to Kestrel Bay 🚢 at 12:30"
    spans = [text[c.start : c.end] for c in book.extract(text, ENGLISH.tokenize(text))]
    assert spans[-3:] == ["cafe\u0301", "Kestrel Bay", "12:30"]


def test_the_linguistic_extractor_trims_stop_words_and_drops_what_is_negated(book):
    wanted, refused = linguistic.extract(["I want a cheap cabin in Paris.", "A cabin, not expensive."], book)
    assert {"cheap", "cheap cabin", "paris"} <= {candidate.value for candidate in wanted}
    assert "expensive" not in {candidate.value for candidate in refused}


def test_an_unknown_language_is_refused():
    with pytest.raises(DSIError, match="--language qq"):
        load_language("qq")


def test_an_abbreviation_with_a_space_in_it_stays_one_token():
    tokens = load_language("es").tokenize("Vuelo a EE. UU. hoy")
    assert [token.lower for token in tokens] == ["vuelo", "a", "ee. uu.", "hoy"]
