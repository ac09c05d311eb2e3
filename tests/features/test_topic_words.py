from dsi_pyro.features.topic_words import topic_words
from dsi_pyro.text.languages import load_language


def terms(text, code):
    language = load_language(code)
    return topic_words([token.lower for token in language.tokenize(text)], language)


def test_terms_are_the_distinct_content_words_in_order():
    assert terms("The parcel is late, and the parcel is wet!", "en") == ["parcel", "late", "wet"]


def test_numbers_of_one_shape_are_one_term():
    assert topic_words(["4711", "1234", "9:30", "ab12"], load_language("en")) == ["0000", "0:00", "ab00"]


def test_ideographs_are_paired_but_not_across_a_stop_word_or_a_mark():
    assert terms("包裹的重量，邮费12", "zh") == ["包裹", "重量", "邮费", "00"]


def test_a_message_may_have_no_terms():
    assert terms("", "en") == terms("and so?", "en") == []
