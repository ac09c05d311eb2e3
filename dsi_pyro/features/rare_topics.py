"""Finding the dialogues of topics that a random sample has too few of, by their words alone.

A topic is a distribution of words: half that of its dialogues, and half the corpus's. A dialogue's gain is
the log of how much likelier its words are under the topic than under the corpus.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.forking import batched, forked
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.text.identifiers import UNSPACED, combining_marks

SEARCHED_TURNS = 1_000_000
"""Of a larger corpus, a random choice of dialogues with so many user turns is searched."""
MOST_TOPICS = 100
"""So many topics are tried at most."""
ROUNDS = 3
"""A topic must stay rare through so many rounds of hard EM, and has the dialogues of the last."""

# The vowel signs of Hindi, Tamil, Thai and their kin are parts of words, though they are no letters.
_SIGNS = combining_marks(0x900)
_UNSIGNED = str.maketrans("", "", _SIGNS)
_LETTER = rf"[^\W_{UNSPACED}]"
_WORD = re.compile(f"{_LETTER}+(?:[{_SIGNS}]+{_LETTER}*)*")
_PAIR = re.compile(f"(?=([{UNSPACED}]{{2}}))")
_SPACED = {code: chr(code) if chr(code).isalnum() else " " for code in range(128)}

Rows = NDArray[np.intp]


def rare_topic_dialogues(corpus: Corpus, sample: Sequence[int], settings: FeatureSettings) -> list[int]:
    """Return the places of the dialogues to add to a random sample. They double its user turns at most."""
    places = np.union1d(corpus.choose(SEARCHED_TURNS), sample)
    words, lengths = word_matrix(corpus, places.tolist()), np.asarray(corpus.lengths)[places]
    return places[rare_topic_rows(words, np.isin(places, sample), lengths, settings)].tolist()


def rare_topic_rows(
    words: csr_array, sampled: NDArray[np.bool_], lengths: NDArray[np.int_], settings: FeatureSettings
) -> Rows:
    """Return the sorted rows to add to a sample, so that it has ``rare_dialogues`` of each rare topic.

    Parameters
    ----------
    words : csr_array, shape (D, V)
        From `word_matrix`.
    sampled, lengths : ndarray, shape (D,)
        Whether each dialogue is in the sample, and its user turns.
    settings : FeatureSettings
    """
    words = words[:, np.flatnonzero(words.sum(0) >= settings.rare_least)]
    # Copies of a dialogue would pass for a topic, so those with the same recurring words count once.
    rng = np.random.default_rng(0)
    words.sort_indices()  # or equal rows would round differently
    _, distinct, copy_of = np.unique(
        words @ rng.random(words.shape[1]), return_index=True, return_inverse=True
    )
    words, held = words[distinct], np.bincount(copy_of, sampled) > 0
    added = [distinct[:0]]
    for topic in _rare_topics(words, held.copy(), settings):
        wanted = max(0, settings.rare_dialogues - held[topic].sum())
        added.append(new := rng.permutation(topic[~held[topic]])[:wanted])
        held[new] = True
    rows = distinct[np.concatenate(added)]
    return np.sort(rows[lengths[rows].cumsum() <= lengths[sampled].sum()])


def _rare_topics(words: csr_array, held: NDArray[np.bool_], settings: FeatureSettings) -> Iterator[Rows]:
    """Yield each rare topic's rows, the most distinct first. The sample has the rows `held`, (D,).

    A topic starts as the dialogues that have one rare word. Those of a name or a typo gain little from each
    other, or else they grow into the common topic that they are of.
    """
    having = words.T.tocsr()
    uses, sizes = np.diff(having.indptr), np.diff(words.indptr)
    usual = uses / max(words.nnz, 1)
    seeds = np.flatnonzero((uses >= settings.rare_least) & (having @ held < settings.rare_dialogues))
    gains = np.array([g for some in batched(seeds.tolist(), 500) for g in _gains(some, having, words, usual)])
    seen, tried = np.zeros(len(sizes), bool), 0
    for seed in seeds[np.argsort(-gains, kind="stable")][: np.sum(gains >= settings.rare_gain)]:
        topic = having.indices[having.indptr[seed] : having.indptr[seed + 1]]
        if seen[topic].mean() > 0.5:
            continue
        if (tried := tried + 1) > MOST_TOPICS:
            return
        seen[topic] = True
        for _ in range(ROUNDS):
            counts = words[topic].sum(0)
            gain = words @ _log_ratio(counts / counts.sum(), usual).astype(words.dtype)
            odds = np.log(len(sizes) / len(topic))  # which a dialogue of a few words must overcome too
            topic = np.flatnonzero(gain > np.maximum(settings.rare_gain * sizes, odds))
            if len(topic) < settings.rare_least or held[topic].sum() >= settings.rare_dialogues:
                break
        else:
            yield topic
        seen[topic] = True


def _gains(
    seeds: list[int], having: csr_array, words: csr_array, usual: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the gain per word of each seed's dialogues, each left out of its topic, and the seed too."""
    counts = (having[seeds] @ words).tocoo()
    totals = np.bincount(counts.row, counts.data)
    gains = counts.data * _log_ratio((counts.data - 1) / totals[counts.row], usual[counts.col])
    return np.bincount(counts.row, gains * (counts.col != np.take(seeds, counts.row))) / totals


def _log_ratio(own: NDArray[np.float64], usual: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log((own + usual) / 2 / usual)


@without_collection()
def word_matrix(corpus: Corpus, places: Sequence[int]) -> csr_array:
    """Return which words each of these dialogues has, shape (D, V). Numbers and codes are no words."""

    def part(places: list[int]) -> tuple[list[str], NDArray[np.int32], list[int]]:
        index, columns, sizes = defaultdict[str, int](count().__next__), list[int](), []
        for place in places:
            columns += map(index.__getitem__, own := dict.fromkeys(_words(corpus[place])))
            sizes.append(len(own))
        return list(index), np.array(columns, np.int32), sizes

    index, columns, sizes = defaultdict[str, int](count(1).__next__), [], [0]
    for vocabulary, own, own_sizes in forked(part, batched(places, 2500)):
        columns.append(np.array([index[w] if _is_word(w) else 0 for w in vocabulary], np.int32)[own])
        sizes += own_sizes
    ends = np.cumsum(sizes, dtype=np.int32)
    shape = len(places), len(index) + 1
    return csr_array((np.ones(ends[-1], np.float32), np.concatenate(columns), ends), shape)[:, 1:]


def _is_word(text: str) -> bool:
    return text.isalpha() or text.translate(_UNSIGNED).isalpha()


def _words(dialogue: Dialogue) -> list[str]:
    """Return both speakers' words. In a script with no spaces, each pair of neighbours is one."""
    text = " ".join([turn.text for turn in dialogue.turns]).lower()
    if text.isascii():  # the same words, three times as fast
        return text.translate(_SPACED).split()
    return _WORD.findall(text) + _PAIR.findall(text)
