import logging
from dataclasses import replace

import pytest

import dsi_pyro as dsi
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.text.languages import Language, load_language
from dsi_pyro.text.languages.identification import check_language, identify_language

SAID = {
    "en": ["hi wana book cab", "tmrw 5pm", "ravi kumar", "ok thx"],
    "it": ["Vorrei un posto che non sia troppo caro per la sera"],
    "de": ["Ich brauche eine Fähre nach Saltby", "Am Freitag bitte", "Vielen Dank"],
    "cs": ["Potřebuji trajekt do přístavu", "V pátek, prosím"],
    "nb": ["Jeg trenger en ferge til byen på fredag", "Hva koster det? Tusen takk for hjelpen"],
    "ru": ["Мне нужен билет на завтра", "Сколько это стоит?"],
    "zh": ["我想订一张火车票，请问几点出发？"],
}
SERBIAN = ["Treba mi karta za voz u petak", "Gde mogu da je kupim i koliko košta?", "Hvala, to je sve"]


def logs(messages, copies=30):
    turns = tuple(dsi.Turn("user", text) for text in messages)
    return dsi.Corpus(dsi.Dialogue(f"d{n}", turns) for n in range(copies))


@pytest.mark.parametrize("code", SAID)
def test_a_language_is_found_and_passes_its_own_check(code, caplog):
    with caplog.at_level(logging.INFO, "dsi_pyro"):
        assert identify_language(logs(SAID[code])) == code
        check_language(logs(SAID[code]), load_language(code))
    (message,) = caplog.messages
    assert f"--language {code}" in message


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("field/support-a", "en"),
        ("field/coffee-a", "en"),
        ("woz/it-dev", "it"),
        ("field/crosswoz.zh-a", "zh"),
    ],
)
def test_real_logs_are_identified_even_from_one_message_a_dialogue(corpora, name, code):
    corpus = dsi.read(corpora / f"{name}.jsonl.gz").sample(500)
    single = dsi.Corpus(dsi.Dialogue("d", (turn,)) for dialogue in corpus for turn in dialogue.user_turns)
    for dialogues in corpus, single:
        assert identify_language(dialogues) == code
        check_language(dialogues, load_language(code))


@pytest.mark.parametrize("messages", [["3", "12:30"], ["QX41", "ok"]])
def test_text_with_no_language_counts_as_english(messages):
    assert identify_language(logs(messages)) == "en"
    check_language(logs(messages), load_language("en"))


def test_a_language_that_spacy_lacks_gets_the_general_tokenizer():
    welsh = logs(["Hoffwn i archebu tocyn i Gaerdydd ddydd Gwener, os gwelwch yn dda"])
    assert identify_language(welsh) == "xx"
    check_language(welsh, load_language("xx"))


def test_with_no_language_a_fit_takes_the_one_found(monkeypatch):
    def stop(name, *_):
        raise LookupError(name)

    monkeypatch.setattr("dsi_pyro.features.featurizer.load_encoder", stop)
    with pytest.raises(LookupError, match="multilingual"):
        dsi.featurize(logs(SAID["cs"]))


@pytest.mark.parametrize("code", ["it", "ru", "zh"])
def test_a_fit_refuses_the_wrong_language(code):
    with pytest.raises(dsi.DSIError, match=f"--language {code}"):
        dsi.featurize(logs(SAID[code]), language="en")


@pytest.mark.parametrize("use", [dsi.Fit.predict, dsi.Fit.transform])
def test_a_run_refuses_one_dialogue_in_another_language(either_fit, use):
    with pytest.raises(dsi.DSIError, match="language 'de'"):
        use(either_fit, logs(SAID["de"], copies=1))


def test_a_few_foreign_dialogues_are_counted(either_fit, caplog):
    mixed = dsi.Corpus([*dsi.sample(5, seed=1), *logs(SAID["de"], copies=2)])
    assert len(either_fit.predict(mixed)) == 7
    assert "2 of 7" in caplog.text and "'de'" in caplog.text
    assert identify_language(mixed) == "en"


def test_a_run_still_reads_the_text_that_it_was_fitted_on_under_another_name(features):
    misnamed = replace(
        features.featurizer, phrasebook=Phrasebook.learn(3 * [SAID["cs"]], load_language("en"))
    )
    assert "trajekt" in misnamed.transform(logs(SAID["cs"], 1)).candidates[0][0].value


def test_serbian_has_the_same_stop_words_in_both_scripts():
    serbian = load_language("sr")
    check_language(logs(SERBIAN), serbian)
    check_language(logs(SERBIAN), load_language("hr"))  # close relatives aren't told apart

    def content(text):
        return [serbian.is_content(token.lower) for token in serbian.tokenize(text)]

    assert content("ja ću u Niš") == content("ја ћу у Ниш") == [False, False, False, True]


@pytest.mark.parametrize("unit", ["中", "我想订票，", "😀", "é-", "née\n"])
def test_the_tokenizer_gets_a_long_unspaced_message_in_short_stretches(unit):
    language, text, lengths = Language("en"), 4000 * unit, []
    tokenizer = language._pipeline.tokenizer
    language._pipeline.tokenizer = lambda stretch: lengths.append(len(stretch)) or tokenizer(stretch)
    tokens = language.tokenize(text)
    assert max(lengths) <= 500
    assert "".join(text[token.start : token.end] for token in tokens) == text.replace("\n", "")


def test_no_expression_scans_a_whole_unspaced_message():
    known = load_language("en").knowledge
    for expression, last in (
        (known.date, "nth of June"),
        (known.negator, "n't"),
        (known.indifference, "ing any"),
    ):
        assert len(expression.search(2000 * "中" + last)[0]) < 50


def test_a_long_japanese_message_has_the_tokens_of_its_sentences():
    pytest.importorskip("sudachipy")
    japanese, sentence = load_language("ja"), "金曜日に東京行きの切符を予約したいです。"
    tokens = japanese.tokenize(text := 900 * sentence)
    assert [text[t.start : t.end] for t in tokens] == 900 * [t.lower for t in japanese.tokenize(sentence)]
    assert japanese.tokenize(17_000 * "あ")[-1].end == 17_000
