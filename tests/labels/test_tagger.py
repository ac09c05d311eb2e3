import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.evaluation import score
from dsi_pyro.evaluation.tagger import TurnVectors, find_value, train_tagger
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.states.sentences import last_question
from dsi_pyro.text.encoder import load_encoder


@pytest.mark.parametrize(
    ("text", "spellings", "found"),
    [
        ("A nonfat Mocha, not a mochaccino", ["mocha"], "Mocha"),
        ("For two people at 12", ["2"], "two"),
        ("In the center please", ["centre"], "center"),
        ("我想去雁栖湖玩", ["雁栖湖"], "雁栖湖"),
        ("That one", ["oslo"], None),
    ],
)
def test_a_labels_value_is_found_as_the_user_said_it(text, spellings, found):
    span = find_value(text, spellings)
    assert (span and text[slice(*span)]) == found


def test_the_last_question_stands_for_what_the_agent_said():
    assert last_question("Where to? Fine. Which day? Take your time.") == "Which day?"
    assert last_question("Tell me the day.") == "Tell me the day."


def test_a_tagger_learns_from_few_labels_and_reads_no_label_of_what_it_tags():
    vectors, unseen = (
        TurnVectors(load_encoder(ENGLISH_ENCODER, None, torch.device("cpu"))),
        dsi.sample(15, seed=5),
    )
    tagger = train_tagger(dsi.sample(30), vectors, steps=150)
    predicted = tagger.predict(unseen)
    assert score(unseen, predicted).summary()["strict"]["turn_f1"] > 50
    bare = [dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in unseen]
    assert tagger.predict(bare) == predicted
    assert tagger.predict([dsi.Dialogue("a", (dsi.Turn("user", ""),))])[0].turns[0].update == {}
