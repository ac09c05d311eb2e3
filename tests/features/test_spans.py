"""The words and spans that DSI-State reads."""

from itertools import pairwise

import pytest

from dsi_pyro.core.lattice import Form, Meaning, Response, Stance
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.spans.lexicon import Lexicon, learn_masker, learn_spelling
from dsi_pyro.features.spans.proposals import propose, response
from dsi_pyro.features.spans.words import split_words
from dsi_pyro.text.languages import load_language


def lexicon(code, *messages, times=3):
    said = tuple(Turn("user", text) for text in messages)
    corpus, language = Corpus(Dialogue(str(n), said) for n in range(times)), load_language(code, True)
    spelling, masker = learn_spelling(corpus, language), learn_masker(corpus, language)
    return Lexicon.learn(corpus, spelling, masker, FeatureSettings())[0]


@pytest.mark.parametrize(
    ("code", "text", "word", "form"),
    [
        ("en", "with 2% cream", "2%", Form.AMOUNT),
        ("en", "about $40 each", "$40", Form.AMOUNT),
        ("en", "next friday will do", "next friday", Form.DATE),
        ("en", "it is 4111 1111 1111 1111 ok", "4111 1111 1111 1111", Form.LONG_NUMBER),
        ("en", "write to a.b@example.com please", "a.b@example.com", Form.ADDRESS),
        ("en", "a light one, lightly toasted", "light", None),
        ("de", "bitte um halb acht", "halb 8", Form.TIME),
        ("zh", "我要一个30-50元的蛋糕", "30-50元", Form.AMOUNT),
        ("zh", "我要一个30-50元的蛋糕", "蛋糕", None),
    ],
)
def test_a_word_keeps_its_unit_and_its_parts(code, text, word, form):
    words = split_words(text, lexicon(code, text).spelling)
    assert (word, form) in [(each.standard, each.form) for each in words]
    assert all(a.end <= b.start for a, b in pairwise(words))


def test_the_lexicon_holds_nothing_rare_and_no_identifier():
    assert lexicon("en", "a quince tart", times=2).words == ["&", "and", "or", "plus"]  # the language's own
    stored = str(lexicon("en", "a quince tart for 4111 1111 1111 1111 or a.b@example.com").to_json())
    assert "quince tart" in stored and "1111" not in stored and "example" not in stored


@pytest.mark.parametrize(
    ("code", "text", "string", "meaning", "stance"),
    [
        ("en", "please remove the vanilla", "vanilla", Meaning.ITSELF, Stance.RULES_OUT),
        ("en", "without sugar", "sugar", Meaning.ITSELF, Stance.DOES_WITHOUT),
        ("en", "what is the address", "address", Meaning.ITSELF, Stance.REQUESTS),
        ("en", "to 12 n 3rd st please", "12 n 3rd st", Meaning.ITSELF, Stance.STATES),
        ("en", "yeah thanks", "yes", Meaning.YES_OR_NO, Stance.STATES),
        ("en", "i don't mind the colour", "dontcare", Meaning.ANY, Stance.STATES),
        ("de", "die farbe ist mir egal", "dontcare", Meaning.ANY, Stance.STATES),
        ("zh", "不要香菜", "香菜", Meaning.ITSELF, Stance.DOES_WITHOUT),
    ],
)
def test_a_span_is_proposed_with_what_the_language_says_of_it(code, text, string, meaning, stance):
    known = lexicon(code, text)
    spans = propose(text, split_words(text, known.spelling), "", known, asked="")
    assert (string, meaning, stance) in [(span.string, span.meaning, span.stance) for span in spans]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("That works", Response.ASSENT), ("Is it good?", Response.OTHER), ("Ok, what else?", Response.DISSENT)],
)
def test_a_response_to_an_offer(text, expected):
    assert response(text, load_language("en").knowledge) == expected


@pytest.mark.parametrize(
    ("asked", "string"), [(" any particular colour ? ", "dontcare"), (" do you need a bag ? ", "no")]
)
def test_a_no_means_any_only_to_a_question_about_preferences(asked, string):
    known = lexicon("en", "No.")
    assert [span.string for span in propose("No.", split_words("No.", known.spelling), "", known, asked)] == [
        string
    ]
