from dataclasses import replace
from itertools import chain

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.randomness import seeded
from dsi_pyro.downstream.common.copying import END
from dsi_pyro.downstream.common.sequences import padded
from dsi_pyro.downstream.knowledge import network
from dsi_pyro.downstream.knowledge.labelling import given_labels, matched_labels
from dsi_pyro.downstream.knowledge.model import Answer

SMALL = {"width": 48, "embedding": 32, "batch": 24, "learning_rate": 0.02, "dropout": 0.0}
NEW = downstream.knowledge_sample(15, seed=1).corpus


@pytest.fixture(scope="module")
def sample():
    return downstream.knowledge_sample(120)


@pytest.fixture(scope="module")
def model(sample):
    return downstream.train_knowledge(*sample, steps=220, decoders=1, **SMALL)


def test_it_finds_the_document_of_the_entity_under_discussion(model):
    scores = downstream.score_knowledge(model, NEW, model.respond(NEW))
    # Four entities answer each question, so without the dialogue a quarter would be right.
    assert scores["detection F1"] > 90 and scores["right document first"] > 80
    assert scores["BLEU, with a document"] > 40


def test_it_answers_for_entities_that_training_never_had(model, sample):
    def renamed(text):
        for row in chain(*sample.tables.values()):
            text = text.replace(row["name"], row["name"][::-1].title())
        return text

    documents = [d._replace(answer=renamed(d.answer), entity=renamed(d.entity)) for d in sample.documents]
    tables = {t: [row | {"name": renamed(row["name"])} for row in rows] for t, rows in sample.tables.items()}
    corpus = dsi.Corpus(replace(d, turns=[replace(t, text=renamed(t.text)) for t in d.turns]) for d in NEW)
    moved = model.with_knowledge(documents, tables)
    answers = moved.respond(corpus)
    assert downstream.score_knowledge(moved, corpus, answers)["right document first"] > 80
    named = [a.document.entity in a.generated for a in chain(*answers) if a.document and a.document.entity]
    assert sum(named) > 0.8 * len(named) > 10


def test_a_user_is_shown_the_documents_own_answer_whatever_is_generated(model, sample):
    # The network never learned these words, so it can't be relied on to write them.
    changed = model.with_knowledge(
        [d._replace(answer=f"Until May, never: {d.answer}") for d in sample.documents]
    )
    drawn = [answer for answer in chain(*changed.respond(NEW)) if answer.document]
    assert sum(answer.document.answer not in answer.generated for answer in drawn) > 10
    assert all(answer.document.answer in answer.text == answer.to_json()["response"] for answer in drawn)
    assert sum(answer.text.endswith("?") for answer in drawn) > 0.7 * len(drawn)


def test_an_answer_depends_on_no_label_and_no_later_turn(model):
    whole = NEW[0]
    cut = dsi.Dialogue("cut", tuple(dsi.Turn(turn.speaker, turn.text) for turn in whole.turns[:9]))
    full, short = ([a.to_json() for a in own] for own in model.respond(dsi.Corpus([whole, cut])))
    assert full[:5] == short and len(full) > 5


def test_questions_with_no_document_are_listed_and_get_no_reply(model, sample):
    reduced = model.with_knowledge([d for d in sample.documents if "cancel" not in d.question])
    table = downstream.unanswered_questions(reduced, NEW)
    asked = [turn.text for dialogue in NEW for turn in dialogue.user_turns]
    for word in ("student", "cancel"):
        assert table.question.str.contains(word).sum() == sum(word in text for text in asked) > 0
    assert table.question.str.contains("student|cancel").mean() > 0.6
    assert table.dialogues.is_monotonic_decreasing and table.group.iloc[0] == 1
    by_id = {dialogue.id: dialogue for dialogue in NEW}
    assert all(by_id[row.id].user_turns[row.turn].text == row.question for row in table.itertuples())
    assert not any(a.text for a in chain(*reduced.respond(NEW)) if a.query and not a.document)


def test_matching_replies_recovers_their_documents(model):
    index = model.base.index
    pairs = list(zip(chain(*matched_labels(NEW, index)), chain(*given_labels(NEW, index)), strict=True))
    assert sum(a != b for a, b in pairs) <= 0.1 * sum(b is not None for _, b in pairs)


@pytest.mark.parametrize(("id_", "label"), [("7", "7.0"), ("7.0", "7"), ("7.0", 7.0)])
def test_a_label_finds_its_document_though_one_was_saved_with_a_point(model, id_, label):
    document = downstream.Document(id_, "Why?", "So.")
    turns = dsi.Turn("user", "Why?"), dsi.Turn("system", "So.", metadata={"knowledge": label})
    index = model.with_knowledge([document]).base.index
    assert given_labels(dsi.Corpus([dsi.Dialogue("a", turns)]), index) == [[document]]


def test_after_a_question_with_no_answer_a_chat_keeps_any_new_name_or_else_its_own_reply(model, monkeypatch):
    heard, offer = [], "The Grey Heron?"

    def answer(_, contexts):
        heard.extend(contexts)
        return [Answer(offer if len(heard) == 1 else None, None, (), {}, {}, None, None)]

    monkeypatch.setattr(type(model), "answer", answer)
    chat = model.chat()
    for text in ("A ferry, please.", "Is there wifi?", "Has the Puffin wifi?", "Is there a ramp?"):
        chat.say(text)
    assert heard[2].exchange[0] == offer and heard[3].recent[-1].name == "Puffin"


def test_a_saved_model_answers_alike(model, tmp_path):
    model.save(tmp_path / "run")
    assert downstream.load_knowledge_model(tmp_path / "run").respond(NEW[:2]) == model.respond(NEW[:2])


def test_logs_with_no_labels_get_states_from_a_new_fit(sample):
    raw = (
        dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in sample.corpus[:20]
    )
    trained = downstream.train_knowledge(dsi.Corpus(raw), *sample[1:], steps=1, **SMALL)
    assert {"<slot", "<document"} <= {word.split()[0] for word in trained.vocabulary.words}


def test_a_run_has_no_identifier_and_no_rare_word(sample, tmp_path):
    said = "My card is 4111 1111 1111 1111, and I am Zebedee{}"
    state, reply = {"last digits": ("1111",)}, dsi.Turn("system", "Call 07700 900461")
    turns = [[dsi.Turn("user", said.format(i), state), reply] for i in range(6)]
    corpus = dsi.Corpus(dsi.Dialogue(str(i), tuple(own)) for i, own in enumerate(turns))
    trained = downstream.train_knowledge(corpus, sample.documents[:2], steps=1, **SMALL)
    assert {"card", "call"} <= set(trained.vocabulary.words)
    assert not [word for word in trained.vocabulary.words if word in ("1111", "900461") or "zebedee" in word]


@pytest.mark.parametrize("joint", [True, False])
def test_the_replys_loss_trains_tracking_only_if_joint_and_groups_change_nothing(joint, monkeypatch):
    with seeded(0):
        net = network.KnowledgeNetwork(
            20, network.KnowledgeSettings(width=8, embedding=8, joint=joint)
        ).eval()
        rows = [
            [[*torch.randint(4, 20, (int(n),)).tolist(), END] for n in torch.randint(9, (7,))]
            for _ in range(5)
        ]
    batch = network.Batch(*(padded(part)[0] for part in rows))
    whole = net(batch)
    monkeypatch.setattr(network, "CPU_GROUP", 3)
    torch.testing.assert_close(net(batch), whole)
    whole[1].backward()
    for weight in (net.state_decoder.recurrence.weight_hh_l0, net.encoder.leftward.weight_hh_l0):
        assert (weight.grad is not None and bool(weight.grad.any())) == joint
