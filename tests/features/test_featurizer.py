from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.features import cache
from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.dataset import Split
from dsi_pyro.features.settings import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, FeatureSettings
from dsi_pyro.text.encoder import Encoder


def dialogue(*texts):
    return dsi.Dialogue("d", tuple(dsi.Turn(("user", "system")[i % 2], text) for i, text in enumerate(texts)))


def forbid_encoding(monkeypatch):
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("the encoder ran"))


def test_the_same_text_never_runs_the_encoder_again(features, monkeypatch):
    forbid_encoding(monkeypatch)
    unlabelled = dsi.Corpus(
        dsi.Dialogue(f"other-{d.id}", tuple(dsi.Turn(t.speaker, t.text) for t in d.turns))
        for d in features.corpus
    )
    again = dsi.featurize(unlabelled)
    assert again.candidates == features.candidates
    assert again.batch.embedding.equal(features.batch.embedding)


def test_other_settings_or_text_are_not_served_from_the_cache():
    corpus = dsi.sample(24)
    assert dsi.featurize(corpus, dimensions=16).batch.embedding.shape[1] == 16
    features = dsi.featurize(corpus, dimensions=32)
    assert features.batch.embedding.shape[1] == 32
    for day in ("monday", "friday"):
        assert features.featurizer.transform(dsi.Corpus([dialogue(day)])).candidates[0][0].value == day


def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    cache.cached("key", lambda: ({"n": 1}, {}))
    assert cache.cached("key", lambda: ({"n": 2}, {}))[0] == {"n": 1}
    (entry,) = cache.cache_folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert cache.cached("key", lambda: ({"n": 3}, {}))[0] == {"n": 3}


def test_no_flipped_bit_changes_an_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    path, entry = cache.entry_path("key"), ({"user": ["cheap"]}, {"value": torch.arange(6).view(2, 3)})
    cache.store("key", entry)
    sound = path.read_bytes()
    for place in range(len(sound)):
        damaged = bytearray(sound)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        data, tensors = cache.cached("key", lambda: entry)
        assert data == entry[0]
        torch.testing.assert_close(tensors, entry[1])
        assert path.read_bytes() == sound


def test_a_shard_that_is_damaged_after_use_is_made_again(either_fit, tmp_path, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    logs = dsi.Corpus([dialogue("A ferry to Saltby on Friday")])
    expected = either_fit.predict(logs)
    (shard,) = cache.cache_folder().iterdir()
    sound = shard.read_bytes()
    shard.write_bytes(sound[:-1] + bytes([sound[-1] ^ 16]))
    assert either_fit.predict(logs) == expected
    assert shard.read_bytes() == sound


def test_nothing_is_learned_from_held_out_dialogues():
    corpus, split = list(dsi.sample(24)), Split.of(range(24))
    before = dsi.featurize(dsi.Corpus(corpus), dimensions=32).featurizer
    for index in (*split.stopping, *split.reserved):
        corpus[index] = dialogue(*8 * ["A zeppelin to Upper Zembla"])
    after = dsi.featurize(dsi.Corpus(corpus), dimensions=32, cache=False).featurizer
    assert after.vocabulary.values == before.vocabulary.values
    torch.testing.assert_close(after.projection.axes, before.projection.axes)


def test_an_unseen_value_has_a_placeholder_and_its_own_embedding(features):
    found = features.featurizer.transform(dsi.Corpus([dialogue("To Zembla", "", "To Ruritania")]))
    assert found.batch.value.tolist() == [Kind.NAME, Kind.NAME]
    assert (found.batch.embedding[0] - found.batch.embedding[1]).norm() > 0.1


def test_a_message_longer_than_the_window_loses_no_candidate(features):
    text = 400 * "I would like a ferry. " + "To Zembla on Friday"
    found = features.featurizer.transform(dsi.Corpus([dialogue(text)]))
    assert [c.value for c in found.candidates[0]] == 400 * ["ferry"] + ["zembla", "friday"]
    short = features.featurizer.transform(dsi.Corpus([dialogue("I would like a ferry. To Zembla on Friday")]))
    likeness = found.batch.embedding[-3:, :64] @ short.batch.embedding[:, :64].T
    assert likeness.argmax(1).tolist() == [0, 1, 2]


def test_a_bare_answer_is_governed_by_the_question(features):
    found = features.featurizer.transform(dsi.Corpus([dialogue("Hi", "How many passengers?", "Three")]))
    assert features.featurizer.vocabulary.words[found.batch.context[0, 2]] == "passengers"


def test_other_weights_are_refused(features):
    with pytest.raises(dsi.DSIError, match="other weights"):
        replace(features.featurizer, encoder_fingerprint="0").transform(dsi.sample(1))


def test_the_language_picks_the_encoder():
    assert FeatureSettings(language="EN-gb").encoder == ENGLISH_ENCODER
    assert FeatureSettings(language="it").encoder == MULTILINGUAL_ENCODER


@pytest.mark.parametrize(
    "wrong", [{"dimensions": 30}, {"dimensions": "64"}, {"layers": 0}, {"extractor": "tags"}, {"language": 1}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(dsi.DSIError, match=f"{next(iter(wrong))} must be"):
        FeatureSettings(**wrong)


def test_an_encoder_folder_may_be_a_path(tmp_path):
    assert FeatureSettings(encoder=tmp_path).encoder == str(tmp_path.resolve())


def test_a_tiny_corpus_is_told_how_many_dialogues_it_needs():
    with pytest.raises(dsi.DSIError, match="at least 20 dialogues, and the corpus has 5"):
        dsi.featurize(dsi.sample(5))


def test_two_writers_can_share_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    both_missed = Barrier(2)

    def compute():
        both_missed.wait(timeout=30)
        return {"n": 1}, {"x": torch.arange(100_000)}

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(cache.cached, 2 * ["key"], 2 * [compute]))
    data, tensors = cache.cached("key", lambda: pytest.fail("nothing was stored"))
    assert (data, tensors["x"][-1], len(list(cache.cache_folder().iterdir()))) == ({"n": 1}, 99_999, 1)
