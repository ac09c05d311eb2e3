"""Finding the dialogues of topics that a random sample has too few of, by their words alone."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.forking import batched, forked
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.text.identifiers import UNSPACED

SEARCHED_TURNS = 1_000_000
"""Of a larger corpus, a random choice of dialogues with so many user turns is searched."""
COMMON_SHARE = 0.015
"""A word is common if this share of the sample's dialogues have it."""
LEAST_DIALOGUES, LEAST_LIFT = 15, 20
"""A topic's word is in so many unusual dialogues, and so many times likelier in those than in others."""
LEAST_WORDS = 2
"""A topic's dialogue has so many such words."""
ENOUGH_DIALOGUES = 150
"""With a word in so many dialogues, the sample needs no more of it."""

_WORD = re.compile(rf"[^\W\d_{UNSPACED}]+")
_PAIR = re.compile(f"(?=([{UNSPACED}]{{2}}))")


@without_collection()
def rare_topic_dialogues(corpus: Corpus, sample: Sequence[int], turns: int) -> list[int]:
    """Return the places of the dialogues to add to a random sample, with about so many user turns at most.

    A dialogue is unusual if its share of uncommon words is an outlier, by Tukey's fence. A word tells a
    topic if many unusual dialogues have it and few others do, which seldom holds for a name or a typo.
    Dialogues are added while the sample still lacks most of their telling words.
    """
    sampled = [_words(corpus[place]) for place in sample]
    counts = Counter(word for words in sampled for word in words)
    common = {word for word, n in counts.items() if n >= COMMON_SHARE * len(sampled)}
    low, high = np.quantile([len(words - common) / max(len(words), 1) for words in sampled], [0.25, 0.75])
    rest = sorted(set(corpus.choose(SEARCHED_TURNS)).difference(sample))
    unusual, elsewhere = _search(corpus, rest, common, high + 1.5 * (high - low))
    uses = Counter(word for words in unusual.values() for word in words)
    weight = LEAST_LIFT * len(unusual) / max(len(rest) - len(unusual), 1)
    telling = {word for word, n in uses.items() if n >= max(LEAST_DIALOGUES, weight * elsewhere[word])}
    added = []
    for place in np.random.default_rng(0).permutation(list(unusual)).tolist():
        words = telling.intersection(unusual[place])
        lacking = sum(counts[word] < ENOUGH_DIALOGUES for word in words)
        if turns > 0 and lacking >= max(LEAST_WORDS, len(words) / 2):
            added.append(place)
            counts.update(words)
            turns -= corpus.lengths[place]
    return sorted(added)


def _search(
    corpus: Corpus, places: list[int], common: set[str], fence: float
) -> tuple[dict[int, tuple[str, ...]], Counter[str]]:
    """Return the uncommon words of each unusual dialogue, and how many other dialogues have each."""

    def part(places: list[int]) -> tuple[dict[int, tuple[str, ...]], Counter[str]]:
        unusual, elsewhere = {}, Counter[str]()
        for place in places:
            words = _words(corpus[place])
            if len(uncommon := words - common) > fence * len(words):
                unusual[place] = tuple(uncommon)
            else:
                elsewhere.update(uncommon)
        return unusual, elsewhere

    unusual, elsewhere = dict[int, tuple[str, ...]](), Counter[str]()
    for found, counts in forked(part, batched(places, 2500)):
        unusual |= found
        elsewhere.update(counts)
    return unusual, elsewhere


def _words(dialogue: Dialogue) -> set[str]:
    """Return both speakers' words. In a script with no spaces, each pair of neighbours is one."""
    text = " ".join([turn.text for turn in dialogue.turns]).lower()
    return {*_WORD.findall(text), *(() if text.isascii() else _PAIR.findall(text))}
