from dataclasses import replace
from itertools import pairwise

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.downstream import Example, Pair
from dsi_pyro.downstream.common.pieces import to_pieces
from dsi_pyro.downstream.persona.flags import KindOfFacts, familiar
from dsi_pyro.downstream.persona.spelling import spelled
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.training import Schedule, trainer

FACTS = ("My car is green.", "I live in Tokyo.")
POLICIES = ["Refunds take ten days.", "We do not ship abroad."]
HOBBIES = [
    "I like to ski.",
    "I have two cats.",
    "I am a nurse.",
    "My wife cooks.",
    "I love jazz.",
    "I am tall.",
]


def chats(*replies, query="Where do you live?"):
    turns = [(Turn("user", query), Turn("system", reply)) for reply in replies]
    return dsi.Corpus(Dialogue(f"chat-{n}", own, {"persona": list(FACTS)}) for n, own in enumerate(turns))


@pytest.mark.parametrize("stage", ["draft", "revision"])
def test_a_reply_follows_facts_that_training_never_had(generator, stage):
    assert generator.respond(chats("In Leeds."), stage=stage) == [["My home is Tokyo."]]
    given = generator.respond(chats(""), ["I live in Lima.", "My car is red."], stage=stage)
    assert given == [["My home is Lima."]]


def test_a_logged_reply_that_contradicts_the_facts_is_flagged(generator):
    table = generator.check(chats("My home is Tokyo.", "My home is Leeds.", ""))
    assert list(table.dialogue) == ["chat-0", "chat-1"] and list(table.flagged) == [False, True]
    assert table.word[1] == "Leeds" and table.log_likelihood[0] > table.log_likelihood[1]
    with pytest.raises(dsi.DSIError, match="too low to tell"):
        generator.check(chats("Hello."), false_alarms=0.001)


def test_all_of_a_long_reply_is_scored(generator):
    assert list(generator.score([Example(FACTS, "", "it is " * 400), Example(FACTS, "")]).pieces) == [801, 1]


def test_unlikelihood_lowers_only_what_contradicts(train):
    # Without it, nothing tells the last word of one pair from that of the other.
    pairs = [Pair("Tea.", "It is hot.", "entailment"), Pair("Ice.", "Hot.", "contradiction")] * 4
    examples = [Example((pair.premise,), "", pair.hypothesis) for pair in pairs[:2]]
    taught, plain = (train(pairs=pairs, steps=30, unlikelihood=w).score(examples) for w in (5.0, 0.0))
    entailed, contradicting = taught.log_likelihood - plain.log_likelihood
    assert contradicting < -0.5 and entailed > contradicting + 0.5


def test_a_saved_run_gives_the_same_results(generator, tmp_path):
    generator.save(tmp_path / "run")
    state, corpus = torch.get_rng_state(), chats("My home is Leeds.")
    loaded = downstream.load_persona_generator(tmp_path / "run")
    assert loaded.check(corpus).equals(generator.check(corpus))
    assert loaded.respond(corpus, top_p=0.99, seed=3) == generator.respond(corpus, top_p=0.99, seed=3)
    assert torch.equal(state, torch.get_rng_state())


def test_a_run_keeps_the_fit_that_gives_its_states(train, state_fit, tmp_path):
    train(dsi.sample(8), states=state_fit).save(tmp_path / "run")
    raw = dsi.Corpus(
        replace(d, turns=tuple(Turn(t.speaker, t.text) for t in d.turns)) for d in dsi.sample(2, 1)
    )
    assert len(downstream.load_persona_generator(tmp_path / "run").check(raw, false_alarms=0.5)) > 3


def test_identifiers_and_rare_words_are_not_learned(train):
    trained = train(chats(*["Call 020 7946 0958."] * 8, "Ask Priscilla."))
    pieces = trained.reader.tokenizer.convert_ids_to_tokens(trained.vocabulary)
    assert "call" in pieces and "priscilla" not in pieces and not any(map(str.isdigit, "".join(pieces)))


def test_what_training_lacks_is_named(train, people, pairs):
    with pytest.raises(dsi.DSIError, match="no inference pair is labelled contradiction"):
        train(pairs=pairs[::2])
    with pytest.raises(dsi.DSIError, match="more than 3 dialogues with a reply, not 3"):
        train(people[:3])
    with pytest.raises(dsi.DSIError, match="gold states are needed"):
        train(states="gold")
    with pytest.raises(dsi.DSIError, match="unlikelihood must be a number of 0 or more"):
        train(unlikelihood=-1.0)
    with pytest.raises(dsi.DSIError, match="not English"):
        downstream.train_persona(
            chats(*["好的。"] * 5, query="你好，我想订一家北京的酒店，请问有推荐的吗？"), pairs
        )


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            "write to help@my-shop.co.uk for $12.50 off. i do",
            "Write to help@my-shop.co.uk for $12.50 off. I do",
        ),
        ("yes, the shop in zurich is on it", "Yes, the shop in Zürich is on it"),
        ("try all on me or jose", "Try All On Me or José"),
        ("call 020 7946 0958 or 020 7946 0111", "Call 020 7946 0958 or ### #### ####"),
        ("call ########### now", "Call ### #### #### now"),
        ("call ### #### or xxxx@xx-xxxx.xx.xx", "Call ### #### or xxxx@xx-xxxx.xx.xx"),
        ("it ends in ###", "It ends in ###"),
        ("", ""),
    ],
)
def test_a_copy_is_spelled_as_typed_and_no_identifier_is_made_up(generator, written, expected):
    sources = [
        "Mail help@my-shop.co.uk for $12.50 off.",
        "The shop is by Zürich, at 020 7946 0958.",
        "Play All On Me for José",
    ]
    tokenizer = generator.reader.tokenizer
    assert spelled(tokenizer, to_pieces(tokenizer, [written])[0], sources) == expected


def test_facts_may_be_one_text_or_a_list(generator):
    asked = [Example(facts, "Where do you live?") for facts in (FACTS[1:], list(FACTS[1:]), FACTS[1])]
    assert len(set(generator.write(asked))) == 1


def test_checking_the_training_dialogues_is_warned_of(train, caplog):
    corpus = dsi.sample(5)
    train(corpus, states="gold").check(corpus, false_alarms=0.5)
    assert "Dialogues that it was trained on: 5." in caplog.text


def test_a_stopped_training_carries_on_to_the_same_weights(train, people, tmp_path, monkeypatch, caplog):
    def stop_at_the_third(schedule, step, factor=Schedule.factor):
        if step == 2:
            raise KeyboardInterrupt
        return factor(schedule, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Schedule, "factor", stop_at_the_third)
        train(people[:20], steps=4, checkpoints=tmp_path)
    with caplog.at_level("INFO", "dsi_pyro"):
        resumed = train(people[:20], steps=4, checkpoints=tmp_path)
    assert "Carrying on from step 2" in caplog.text
    assert resumed.usual_conflicts == train(people[:20], steps=4).usual_conflicts


def test_a_flood_of_flags_is_refused(generator):
    assert generator.check(chats("My home is Leeds.", *["My home is Tokyo."] * 5)).flagged.sum() == 1
    with pytest.raises(dsi.DSIError, match="6 of 6 replies would be flagged"):
        generator.check(chats(*["My home is Leeds."] * 6))


def test_facts_of_another_kind_are_scored_but_never_flagged(generator, train):
    with pytest.raises(dsi.DSIError, match="unlike those that it was trained on"):
        generator.check(chats("Yes."), iter(POLICIES))
    with pytest.raises(dsi.DSIError, match="are no states"):
        train(dsi.sample(5), states="gold").check(chats("Yes."), false_alarms=0.5)
    assert list(generator.check(chats("Yes."), POLICIES, false_alarms=None))[-1] == "fact"
    own, other = chats("My home is Leeds.", "My home is Leeds.")
    table = generator.check(dsi.Corpus([own, replace(other, metadata={"persona": POLICIES})]))
    assert list(table.query("flagged").dialogue) == [own.id] and table.flagged.isna()[1]


@pytest.mark.parametrize("premises", [["A man rides a horse.", "Two dogs run on a beach."], HOBBIES])
def test_minilm_tells_a_new_persona_from_policies_and_states(generator, premises):
    reader = replace(generator.reader, encoder=ENGLISH_ENCODER, layers=6)
    kind = KindOfFacts.learn(reader, list(pairwise(HOBBIES)), [(premise,) for premise in premises])
    stated = [tuple(HOBBIES[::2]), tuple(POLICIES), ("The ferry day is Monday.", "The ferry time is 9:00.")]
    assert list(familiar(kind, reader, stated)) == [True, False, False]
