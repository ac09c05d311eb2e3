from types import SimpleNamespace

import pytest
import torch

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, Dialogue, Turn
from dsi_pyro.evaluation import evaluate
from dsi_pyro.evaluation.baselines import distinct_candidates, fit_kmeans, nothing, random_slots
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.dataset import Features, Part
from dsi_pyro.features.shards import Shard, Spans

PLACES = {"york": [5.0, 0.0], "bath": [5.0, 0.1], "ely": [5.1, 0.0]}
EMBEDDINGS = PLACES | {"monday": [0.0, 5.0], "friday": [0.1, 5.0]}


def featurize(corpus):
    """Stand in for the encoder: a turn's candidate is its text, if that is a known word."""
    texts = [turn.text for dialogue in corpus for turn in dialogue.user_turns]
    candidates = [[Candidate(0, len(text), text, Kind.WORD)] if text in EMBEDDINGS else [] for text in texts]
    batch = Batch(
        dialogues=len(corpus),
        total_dialogues=len(corpus),
        turn_dialogue=torch.tensor([n for n, dialogue in enumerate(corpus) for _ in dialogue.user_turns]),
        candidate_turn=torch.tensor([t for t, found in enumerate(candidates) if found]),
        embedding=torch.tensor([EMBEDDINGS[text] for text in texts if text in EMBEDDINGS]).reshape(-1, 2),
    )
    shard = Shard(batch, Spans.of(candidates), Spans.of([[] for _ in texts]))
    return Features(None, corpus, [Part.held(shard)])


def trips(*plans, prefix="d", domain="bus"):
    def turns(place, day):
        first = {f"{domain}-to": (place,)}
        state = first | {f"{domain}-day": (day,)}
        return Turn("user", place, first), Turn("user", day, state), Turn("user", "thanks", state)

    return Corpus(Dialogue(f"{prefix}{n}", turns(*plan)) for n, plan in enumerate(plans))


def updates(predictions):
    return [[turn.update for turn in dialogue.turns] for dialogue in predictions]


@pytest.fixture
def features():
    silent = Dialogue("silent", (Turn("system", "Hello?"),))
    return featurize(Corpus([silent, *trips(("york", "monday"), ("bath", "friday"))]))


@pytest.fixture
def fit():
    return SimpleNamespace(featurizer=SimpleNamespace(transform=featurize), predict=distinct_candidates)


def test_nothing_has_an_empty_entry_for_each_turn(features):
    assert updates(nothing(features)) == [[], [{}] * 3, [{}] * 3]


def test_distinct_candidates_accumulate_within_a_dialogue(features):
    states = [turn.state for turn in distinct_candidates(features)[2].turns]
    assert states == [{"bath": "bath"}] + [{"bath": "bath", "friday": "friday"}] * 2


def test_random_slots_follow_their_seed_and_number():
    features = featurize(trips(*[("york", "monday")] * 30))
    drawn = random_slots(features, 4)
    assert {slot for dialogue in drawn for slot in dialogue.turns[0].update} == {"s0", "s1", "s2", "s3"}
    assert drawn == random_slots(features, 4) != random_slots(features, 4, seed=1)
    with pytest.raises(DSIError, match="at least 1 slot"):
        random_slots(features, 0)


def test_kmeans_puts_an_unseen_value_with_its_neighbours(features):
    predict = fit_kmeans([features], 2)
    first, second = (dialogue.turns[-1].state for dialogue in predict(features)[1:])
    place, day = first
    assert second == {place: "bath", day: "friday"}
    assert updates(predict(featurize(trips(("ely", "friday"))))) == [[{place: "ely"}, {day: "friday"}, {}]]


def test_kmeans_works_with_few_candidates_or_none(features):
    empty = featurize(trips(("somewhere", "sometime")))
    assert fit_kmeans([features], 300)(empty) == fit_kmeans([empty], 300)(empty) == nothing(empty)


def test_the_table_by_hand(fit):
    name_on = trips(*[("york", "monday")] * 5, prefix="n")
    result = evaluate(fit, name_on=name_on, score=trips(("york", "friday"), ("ely", "monday")), slots=2)
    table = result.table()
    # A lexicon from the naming dialogues knows half of the scored values. The clusters know all.
    expected = {"model": 66.7, "k-means": 100.0, "slot per candidate": 66.7, "nothing": 0.0}
    assert table["strict_turn_f1"].drop("random slots").to_dict() == expected
    assert table["induced_slots"].tolist() == [4, 2, 4, 2, 0]
    assert result.summary()["junk_share"] == 50.0
    assert "k-means 100.0 100.0 100.0 100.0 2 2 0.0" in " ".join(str(result).split())


def test_a_gold_name_stays_text_in_a_notebook(fit):
    name_on, scored = (trips(("york", "monday"), prefix=prefix, domain="<i>") for prefix in "nd")
    page = evaluate(fit, name_on=name_on, score=scored, baselines=False)._repr_html_()
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


def test_bad_corpora_are_refused_before_any_encoding():
    labelled, bare = trips(("york", "monday")), Corpus([Dialogue("bare", (Turn("user", "york"),))])
    with pytest.raises(DSIError, match="scored dialogues have no gold states"):
        evaluate(None, name_on=labelled, score=bare)
    with pytest.raises(DSIError, match="also naming dialogues"):
        evaluate(None, name_on=labelled, score=labelled)
