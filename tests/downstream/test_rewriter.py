import random
import string
from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import Corpus, Dialogue, Turn, downstream
from dsi_pyro.core.randomness import seeded
from dsi_pyro.downstream.common.copying import END
from dsi_pyro.downstream.rewriter.data import (
    Batch,
    Source,
    made_pairs,
    numbered_rewrites,
    queries,
    vocabulary_of,
)
from dsi_pyro.downstream.rewriter.network import RewriterNetwork
from dsi_pyro.downstream.rewriter.placeholders import restore, words_of

QUICK = {"epochs": 9, "width": 32, "dropout": 0.0, "learning_rate": 0.02, "history": 2}


def chat(name, asked="What is the fare?", rewrite=None, marked=True):
    spans = ((4, 4 + len(name), "pier"),) if marked else None
    metadata = {"rewrite": rewrite} if rewrite else {}
    turns = Turn("user", "A ferry, please."), Turn("system", f"Try {name} today.", spans=spans)
    return Dialogue(name, (*turns, Turn("user", asked, metadata=metadata)))


def names(count, seed):
    letters = random.Random(seed)
    return ["".join(letters.choices(string.ascii_lowercase, k=7)).title() for _ in range(count)]


def labelled(count, seed):
    dialogues = (chat(name, rewrite=f"What is the fare from {name}?") for name in names(count, seed))
    return Corpus(dialogues)


def last_rewrites(rewriter, *dialogues):
    return [d.turns[-1].metadata["rewrite"] for d in rewriter.rewrite(Corpus(dialogues))]


@pytest.fixture(scope="module")
def rewriter():
    phones = (chat("07700 900461", rewrite="What is the fare from 07700 900461, 020 7946 0958?"),) * 3
    return downstream.train_rewriter(Corpus([*labelled(80, 0), *phones]), **QUICK)


def test_an_unseen_name_is_copied_with_or_without_a_placeholder(rewriter):
    assert last_rewrites(rewriter, chat("St Ives Quay"), chat("Zennor", marked=False)) == [
        "What is the fare from St Ives Quay?",
        "What is the fare from Zennor?",
    ]


def test_without_copying_only_a_placeholder_restores_a_name():
    rewriter = downstream.train_rewriter(labelled(80, 0), copying=False, **QUICK | {"epochs": 4})
    marked, unmarked = last_rewrites(rewriter, chat("Zennor"), chat("Zennor", marked=False))
    assert "Zennor" in marked and "zennor" not in unmarked.lower()


def test_a_run_keeps_no_rare_word_or_identifier_and_rewrites_alike(rewriter, tmp_path):
    assert not {"07700", "900461", "7946", names(1, 0)[0].lower()} & set(rewriter.vocabulary.words)
    rewriter.save(tmp_path / "run")
    new = labelled(5, 1)
    assert last_rewrites(downstream.load_rewriter(tmp_path / "run"), *new) == last_rewrites(rewriter, *new)


def test_a_turn_that_is_empty_or_too_long_stays_as_it_is(rewriter):
    texts = ["", "  ", "What is the fare? " * 20]
    assert last_rewrites(rewriter, *(chat("Zennor", text) for text in texts)) == texts
    assert rewriter.rewrite(Corpus([Dialogue("none", (Turn("system", "Hello."),))]))[0].id == "none"


def test_a_rewrite_that_loses_the_users_own_words_is_discarded(rewriter, monkeypatch):
    written = torch.tensor([[*rewriter.vocabulary.encode(["what", "is", "the", "fare", "?"]), END]] * 2)
    monkeypatch.setattr(rewriter.network.decoder, "generate", lambda *_: written)
    asked = chat("Zennor", "What is not the fare?")
    assert last_rewrites(rewriter, asked) == ["What is not the fare?"]
    assert last_rewrites(replace(rewriter, replaceable=frozenset(["not"])), asked) == ["What is the fare?"]


def test_a_name_keeps_its_capital_and_a_common_word_loses_it():
    turn, history = words_of("Is it far?"), words_of("Zennor has one. Piers are rare.")
    assert restore(["is", "zennor", "far", "?"], turn, history, {"piers"}) == "Is Zennor far?"
    assert restore(["is", "(", "piers", ")", "far", "?"], turn, history, {"piers"}) == "Is (piers) far?"


@pytest.mark.parametrize(
    ("history", "turn", "rewrite"),
    [
        ("Try Zennor. What is the fare you want?", "What is the fare?", "What is the fare from Zennor?"),
        ("We go to Leeds at 10:30 from St Ives.", "Book it", "Book St Ives to Leeds"),
        ("The 10:30 is from St Ives pier.", "Book it", "Book St Ives pier at 10:30"),
        ("I need a pier.", "Yes", "Yes, I need a pier"),
    ],
)
def test_a_copied_phrase_is_spelled_as_typed_wherever_it_goes(history, turn, rewrite):
    keys = [word.key for word in words_of(rewrite)]
    assert restore(keys, words_of(turn), words_of(history), {"i", "what"}) == rewrite


@pytest.mark.parametrize("text", ["Call tel07700 900461", "It is ref_07700900461", "Room 12 07700 900461"])
def test_an_identifier_that_touches_a_word_or_a_value_stays_out_of_the_vocabulary(text):
    state = {"room": ("room 12",), "code": ("900461",)}
    dialogue = Dialogue("d", (Turn("user", text, state), Turn("user", text, state)))
    examples = [(Source(query), rewrite) for query, rewrite in made_pairs(dialogue, 2, random.Random(0))]
    words = vocabulary_of([examples] * 3).words
    assert "[identifier 1]" in words and not any("7700" in word or "900461" in word for word in words)


def test_a_vowel_sign_is_part_of_its_word():
    assert [word.key for word in words_of("किताब, cafe\u0301")] == ["किताब", ",", "cafe\u0301"]
    for typed, other in ("कील दो", "काल दो"), ("ปู", "ปี"):
        gold = Corpus([chat("Zennor", typed, typed)])
        source = Source(list(queries(gold[0], 2))[-1])
        assert source.removed_in(word.key for word in words_of(other))
        scores = downstream.score_rewrites(gold, Corpus([chat("Zennor", typed, other)]))
        assert scores.loc["exact match"].tolist() == [0, 100]


def test_a_tables_constant_column_labels_every_turn(tmp_path):
    rows = "id,speaker,text,Domain,intent\n1,user,Hi,ferry,\n1,agent,Yes?,ferry,\n1,user,Fare?,ferry,ask\n"
    (tmp_path / "log.csv").write_text(rows)
    first, last = (Source(query).prefix for query in queries(dsi.read(tmp_path / "log.csv")[0], 2))
    assert [word.key for word in first] == ["<user>", "<domain ferry>"] and last[-1].key == "<intent ask>"


def test_a_label_that_training_never_had_is_not_read(rewriter, monkeypatch):
    encode, lengths = rewriter.network.encode, []
    monkeypatch.setattr(rewriter.network, "encode", lambda x: lengths.append(x.tokens.shape) or encode(x))
    plain = chat("Zennor")
    last_rewrites(rewriter, plain)
    last_rewrites(rewriter, replace(plain, turns=[replace(t, metadata={"intent": "a"}) for t in plain.turns]))
    assert lengths[0] == lengths[1]


def test_a_stopped_training_carries_on(tmp_path, stop_at_third_step):
    corpus, options = labelled(4, 0), QUICK | {"epochs": 3}
    whole = downstream.train_rewriter(corpus, **options)
    calls = stop_at_third_step(RewriterNetwork, "losses")
    with pytest.raises(KeyboardInterrupt):
        downstream.train_rewriter(corpus, checkpoints=tmp_path, **options)
    resumed = downstream.train_rewriter(corpus, checkpoints=tmp_path, **options)
    assert all(map(torch.equal, whole.network.parameters(), resumed.network.parameters())) and len(calls) == 4


def test_the_entity_head_learns_which_values_the_rewrite_has(rewriter):
    source = Source(list(queries(chat("Zennor"), 2))[-1])
    batch = Batch.of([source], rewriter.vocabulary)
    kept, dropped = (
        rewriter.network.losses(batch, numbered_rewrites([(source, text)], rewriter.vocabulary))[1].item()
        for text in ("What is the fare from Zennor?", "What is the fare?")
    )
    assert kept < 0.1 < 1 < dropped


def test_a_hidden_word_has_one_new_number_in_the_source_and_the_rewrite(rewriter):
    source = Source(list(queries(chat("Zennor", "Try the Zennor ferry today?", marked=False), 2))[-1])
    batch = Batch.of([source] * 20, rewriter.vocabulary)
    targets = numbered_rewrites([(source, "Try the Zennor ferry.")] * 20, rewriter.vocabulary)
    with seeded(0):
        hidden, wanted = rewriter.network.with_words_hidden(batch, targets)
    assert (wanted >= len(rewriter.vocabulary)).sum() > (targets >= len(rewriter.vocabulary)).sum()
    assert torch.equal(
        wanted[..., None] == hidden.tokens[:, None], targets[..., None] == batch.tokens[:, None]
    )


def test_values_are_numbered_from_the_latest_and_never_come_from_a_later_turn():
    turns = (
        Turn("user", "From Leeds to New York", {"from": ("leeds",), "to": ("new york",)}),
        Turn("system", "Or York's pier?", spans=((3, 7, "to"),), metadata={"Intent": "Call 020 7946 0958"}),
        Turn("user", "By Monday"),
        Turn("user", "Monday", {"day": ("monday",)}),
    )
    source = Source(list(queries(Dialogue("d", turns), 6))[1])
    assert " ".join(source.keys) == (
        "<user> from [from 1] to [to 2] <system> <intent call ### #### ####> or [to 1] 's pier ? "
        "<user> by monday"
    )
    keys = ["to", "[to 2]", "'s", "pier", "by", "monday", "."]
    assert restore(keys, source.turn, source.history, ()) == "to New York's pier By Monday."


def test_pairs_are_made_from_a_repeated_value_alone():
    dialogue = chat("Zennor", "Is the fare from Zennor low?")
    made = {(pair.query.turn.text, pair.rewrite) for pair in made_pairs(dialogue, 2, random.Random(1))}
    assert {text for text, rewrite in made if text != rewrite} == {
        "Is the fare low?",
        "Is the fare from that low?",
    }
    assert {rewrite for _, rewrite in made} == {turn.text for turn in dialogue.user_turns}


def test_it_learns_from_unlabelled_logs():
    logs = Corpus(chat(name, f"What is the fare from {name}?") for name in names(50, 0))
    rewriter = downstream.train_rewriter(logs, **QUICK | {"epochs": 3})
    (rewritten,) = rewriter.rewrite(Corpus([chat("Zennor", "What is the fare from there?")]))
    assert [turn.metadata["rewrite"] for turn in rewritten.user_turns] == [
        "A ferry, please.",
        "What is the fare from Zennor?",
    ]
    assert "there" in rewriter.replaceable and "fare" not in rewriter.replaceable
    with pytest.raises(dsi.DSIError, match="nothing to learn from"):
        downstream.train_rewriter(logs, None)


def test_scores_ignore_case_and_punctuation_and_count_restored_values():
    gold = Corpus([*labelled(2, 0), chat("Zennor", "Thanks!", "thanks")])
    first, _ = names(2, 0)
    written = [f"what is the fare from {first.upper()}", "What is the fare?", "Thanks, Zennor"]
    rewritten = Corpus(
        replace(d, turns=(*d.turns[:-1], replace(d.turns[-1], metadata={"rewrite": text})))
        for d, text in zip(gold, written, strict=True)
    )
    table = downstream.score_rewrites(gold, rewritten).round()
    assert table.rewritten.tolist()[:4] == [33, 50, 0, 50]
    assert table.unchanged.tolist()[:4] == [33, 0, 100, 0]
    with pytest.raises(dsi.DSIError, match="not rewrites of this corpus"):
        downstream.score_rewrites(gold, rewritten[1:])
