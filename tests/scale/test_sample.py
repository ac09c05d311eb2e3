import pickle
import random

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core.randomness import draw_seed, seeded
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.features.rare_topics import rare_topic_dialogues
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.models.state import grouping

LATIN, IDEOGRAPHS = "abcdefghijklmnopqrstuvwxyz", "".join(map(chr, range(0x4E00, 0x5200)))
SYLLABLES = [consonant + vowel for consonant in "कगचजतदनपबमरलस" for vowel in "ािीुूेो"]


def chatter(letters, space, rare):
    """Return 4,000 dialogues of one topic with a few typos, 60 of gibberish, and some of a rare topic."""
    rng = random.Random(0)

    def words(count):
        return ["".join(rng.choices(letters, k=6)) for _ in range(count)]

    common, own, typos = words(30), words(8), words(300)
    said = [rng.sample(common, 15) + rng.sample(typos, rng.randrange(3)) for _ in range(4000)]
    said += [words(15) for _ in range(60)] + [rng.sample(common, 8) + rng.sample(own, 6) for _ in range(rare)]
    return dsi.Corpus(dsi.Dialogue(str(n), (dsi.Turn("user", space.join(x)),)) for n, x in enumerate(said))


def added(corpus, sample=range(1000), **settings):
    return rare_topic_dialogues(corpus, sample, FeatureSettings(**settings))


@pytest.mark.parametrize(
    ("letters", "space"),
    [(LATIN, " "), (IDEOGRAPHS, "，"), (SYLLABLES, " ")],
    ids=["spaced", "unspaced", "with vowel signs"],
)
def test_a_sample_grows_by_a_rare_topic_and_not_by_typos_or_gibberish(letters, space):
    corpus = chatter(letters, space, rare=50)
    assert added(corpus) == list(range(4060, 4110))
    assert len(added(corpus, range(30))) == 30  # it doubles at most
    assert not added(corpus[:4060]) and not added(corpus, rare_dialogues=0)


def test_a_sample_stops_growing_once_it_has_enough_of_a_topic():
    corpus = chatter(LATIN, " ", rare=200)
    assert len(added(corpus)) == 150
    assert len(added(corpus, [*range(1000), *range(4060, 4070)], rare_dialogues=40)) == 30
    assert len(added(corpus, [*range(1000), *range(4060, 4160)])) == 50  # whatever its share
    assert not added(corpus, [*range(1000), *range(4060, 4210)])


def test_copies_of_a_dialogue_are_no_topic_though_each_has_its_own_code():
    corpus = chatter(LATIN, " ", rare=0)
    texts = [f"{corpus[4000 + n % 3].turns[0].text} ab{n}cd {n}" for n in range(90)]
    assert not added(dsi.Corpus([*corpus, *(dsi.Dialogue(x, (dsi.Turn("user", x),)) for x in texts)]))


@pytest.mark.parametrize("text", ["", "1234 ?", "hello"])
def test_logs_with_no_words_to_tell_apart_get_nothing_added(text):
    assert not added(
        dsi.Corpus(dsi.Dialogue(str(n), (dsi.Turn("user", text),)) for n in range(40)), range(20)
    )


@pytest.fixture(scope="module")
def sampled():
    corpus = dsi.sample(260)
    features = dsi.featurize(corpus, dsi.DSIState(), sample_turns=1000, rare_dialogues=0)
    return dsi.fit(features, training=dsi.Training(steps=1))


def test_a_fit_reads_only_its_sample_and_counts_that(sampled):
    features, chosen = sampled.features, sampled.features.corpus.choose(1000)
    assert len(chosen) < len(features.corpus) == 260 and not features.parts.made
    assert list(features.sample.corpus) == [features.corpus[place] for place in chosen]
    assert sorted(torch.cat(list(vars(features.split).values())).tolist()) == chosen
    assert sampled.learned < signatures(features.sample.corpus)
    assert {slot.tally.dialogues for slot in sampled.schema.slots if slot.tally} == {len(chosen)}


def test_the_rest_is_featurised_on_demand_as_any_text_is(sampled):
    features = pickle.loads(pickle.dumps(sampled.features))
    corpus, predicted = features.corpus, sampled.predict()
    unsampled = min(set(range(260)) - set(corpus.choose(1000)))
    for places in corpus.choose(30)[::-1], [unsampled, 7, -1]:
        ours, whole = sampled.predict(features.select(places)), [predicted[place] for place in places]
        assert [[t.state for t in d.turns] for d in ours] == [[t.state for t in d.turns] for d in whole]
    assert not features.parts.made
    assert [each.id for each in predicted] == [each.id for each in corpus]
    assert (
        features.batch.turns
        == sum(shard.batch.turns for _, shard in features.shards())
        == sum(corpus.lengths)
    )


def test_prevalence_with_no_cache_keeps_the_rest_out_of_it(sampled, monkeypatch):
    for module in "making", "pipeline":
        monkeypatch.setattr(f"dsi_pyro.features.{module}.cached", lambda *_: pytest.fail("it was used"))
    dsi.prevalence(sampled, cache=False, draws=10, state_draws=0)


def test_cached_features_need_no_encoder(sampled, monkeypatch):
    monkeypatch.setattr("dsi_pyro.features.featurizer.load_encoder", lambda *_: pytest.fail("it was loaded"))
    again = dsi.featurize(sampled.features.corpus, dsi.DSIState(), sample_turns=1000, rare_dialogues=0)
    assert again.fingerprint == sampled.features.fingerprint


def test_stored_word_vectors_are_the_encoders(sampled):
    featurizer = sampled.featurizer
    data, tensors = featurizer.to_entry()
    without = SpanFeaturizer.from_entry(data, tensors | {"known": tensors["known"][:0]})
    words = ["zeppelin", *featurizer.lexicon.words[:20], "quokka"]
    stored, fresh = (each.vectors(words, each.lexicon, each.encoder) for each in (featurizer, without))
    torch.testing.assert_close(stored, fresh, atol=1e-4, rtol=0)


def test_topics_are_grouped_alike_in_one_process_and_in_two(request, monkeypatch):
    def draws():
        with seeded(0):
            topic = torch.arange(9) % 3
            return [(s.tolist(), x) for s, x in grouping.by_topic(lambda _: draw_seed(), topic, topic != 1)]

    alone = draws()
    request.getfixturevalue("two_processes")
    monkeypatch.setattr(grouping, "FORKED_SPANS", 0)
    assert draws() == alone and [span for span, _ in alone] == [[0, 3, 6], [2, 5, 8]]
    assert alone[0][1] != alone[1][1]
