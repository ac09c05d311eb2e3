"""What a corpus shows about its words and strings. It holds nothing that fewer than 3 dialogues use."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dsi_pyro.core.forking import side_by_side
from dsi_pyro.core.lattice import NO_WORD, Form
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.spans.words import Word, split_words
from dsi_pyro.features.spelling import Spelling
from dsi_pyro.features.topic_words import topic_words
from dsi_pyro.text.identifiers import find_identifiers
from dsi_pyro.text.languages import Language
from dsi_pyro.text.private import MIN_DIALOGUES, Masker

PUBLIC_FORMS = (None, Form.SHORT_NUMBER, Form.AMOUNT, Form.TIME, Form.DATE)
"""Words of the other forms may be identifiers, however many dialogues use them."""
LONGEST_STRING = 8
CONTEXT_WORDS = 1000
"""The commonest words serve as context. The others count as rare there."""
YES, NO = "yes", "no"
OWN_SHARE = 0.6
"""This process splits this share of the texts into words, and a forked copy the rest.

It is over half because the copy must pickle its words too. No result depends on it.
"""


@dataclass(frozen=True)
class Lexicon:
    """The words and strings that recur.

    Attributes
    ----------
    spelling : Spelling
    words : list of str
        The commonest first.
    strings : dict of str to bool
        Runs of standard words, joined by spaces, and whether each holds together.
    links : dict of str to float
        The pointwise mutual information of the users' common pairs of words. Under a single word is that of
        any other pair that it begins.
    terms : list of str
        The words that tell topics.
    masker : Masker
    """

    spelling: Spelling
    words: list[str]
    strings: dict[str, bool]
    links: dict[str, float]
    terms: list[str]
    masker: Masker

    @classmethod
    def learn(
        cls, corpus: Corpus, spelling: Spelling, masker: Masker, settings: FeatureSettings
    ) -> tuple[Lexicon, list[Word]]:
        """Learn from these dialogues, given their `learn_spelling` and `learn_masker`.

        Returns the lexicon, and all the users' words.
        """
        language, split = spelling.language, _split(_texts(corpus), spelling)
        dialogues = [[split[turn.text] for turn in dialogue.turns] for dialogue in corpus]
        common = _common(
            {word.standard for said in messages for word in said if word.form in PUBLIC_FORMS}
            for messages in dialogues
        )
        words = [word for word in common if not find_identifiers(word)]
        words += sorted(language.knowledge.conjunctions - set(words))  # new text may have lists all the same
        terms = _common(
            {term for said in messages for term in topic_words(public_words(said), language)}
            for messages in dialogues
        )
        spelling = _pruned(spelling, {*masker.words, *words})
        edges = {word for word in words if language.is_content(word) or word in spelling.names}
        strings = dict.fromkeys((YES, NO), True) | _strings(dialogues, set(words), edges, settings)
        strings = {string: whole for string, whole in strings.items() if not find_identifiers(string)}
        lexicon = cls(spelling, words, strings, {}, terms, masker.allowing([*words, *terms]))
        by_users = [[split[turn.text] for turn in d.turns if turn.speaker == "user"] for d in corpus]
        links = _links([list(map(lexicon.in_context, messages)) for messages in by_users])
        said = [word for messages in by_users for message in messages for word in message]
        return replace(lexicon, links=links), said

    @property
    def language(self) -> Language:
        """The tokenizer, stop words and general knowledge."""
        return self.spelling.language

    @cached_property
    def word_index(self) -> dict[str, int]:
        """Each word's place in `words`."""
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def string_index(self) -> dict[str, int]:
        """Each string's place in `strings`, from 1."""
        return {string: index for index, string in enumerate(self.strings, 1)}

    @cached_property
    def term_index(self) -> dict[str, int]:
        """Each term's place in `terms`, from 1."""
        return {term: index for index, term in enumerate(self.terms, 1)}

    def in_context(self, words: Sequence[Word]) -> list[str]:
        """Return words as context sees them, where a number, a date or a rare word is its form."""
        known = self.word_index
        return [
            word.standard
            if word.form is None and known.get(word.standard, CONTEXT_WORDS) < CONTEXT_WORDS
            else form_name(word.form or Form.RARE)
            for word in words
        ]

    def to_json(self) -> dict[str, Any]:
        """Return what `from_json` needs."""
        spelling = self.spelling
        stored: dict[str, Any] = {
            "standard": spelling.standard,
            "names": sorted(spelling.names),
            "common": spelling.common,
        }
        strings = list(self.strings.items())
        stored |= {"words": self.words, "strings": strings, "links": self.links, "terms": self.terms}
        return stored | {"masker": self.masker.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any], language: Language) -> Lexicon:
        """Rebuild a lexicon from `to_json`."""
        spelling = Spelling(language, stored["standard"], frozenset(stored["names"]), stored["common"])
        masker = Masker.from_json(stored["masker"], language)
        return cls(
            spelling, stored["words"], dict(stored["strings"]), stored["links"], stored["terms"], masker
        )


def learn_spelling(corpus: Corpus, language: Language) -> Spelling:
    """Learn how both speakers spell. A message counts once, however often it is sent."""
    return Spelling.learn(map(language.tokenize, _texts(corpus)), language)


def learn_masker(corpus: Corpus, language: Language) -> Masker:
    """Learn which of both speakers' words are common enough to show."""
    return Masker.learn(([turn.text for turn in dialogue.turns] for dialogue in corpus), language)


_FORM_NAMES = [f"<{form.name.lower().replace('_', '-')}>" for form in Form]


def form_name(form: int) -> str:
    """Return the entry that stands for the words of a form, such as ``<four-digits>``."""
    return _FORM_NAMES[form]


def public_words(words: Sequence[Word]) -> list[str]:
    """Return standard words, with its form in place of any that could be an identifier."""
    return [word.standard if word.form in PUBLIC_FORMS else form_name(word.form or 0) for word in words]


def _texts(corpus: Corpus) -> list[str]:
    return sorted({turn.text for dialogue in corpus for turn in dialogue.turns})


def _split(texts: list[str], spelling: Spelling) -> dict[str, list[Word]]:
    def part(own: list[str]) -> dict[str, list[Word]]:
        return {text: split_words(text, spelling) for text in own}

    cut = int(len(texts) * OWN_SHARE)
    first, rest = side_by_side(lambda: part(texts[:cut]), lambda: part(texts[cut:]))
    return first | rest


def _common(dialogues: Iterable[set[str]]) -> list[str]:
    """List what enough of these sets hold, the commonest first."""
    counts = Counter(item for items in dialogues for item in items)
    return sorted((item for item, n in counts.items() if n >= MIN_DIALOGUES), key=lambda x: (-counts[x], x))


def _pruned(spelling: Spelling, kept: set[str]) -> Spelling:
    standard = {word: usual for word, usual in spelling.standard.items() if word in kept and usual in kept}
    common = {word: n for word, n in spelling.common.items() if word in kept}
    numbers = dict(spelling.language.knowledge.numbers)
    return Spelling(spelling.language, standard | numbers, spelling.names & kept, common)


def _strings(
    dialogues: list[list[list[Word]]], known: set[str], edges: set[str], settings: FeatureSettings
) -> dict[str, bool]:
    """Find the recurring strings whose parts go together. A message counts once, however often it is sent."""
    senders: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for number, messages in enumerate(dialogues):
        for said in messages:
            if len(own := senders[tuple(word.standard for word in said)]) < MIN_DIALOGUES:
                own.add(number)
    flat, lengths = [word for words in senders for word in words], np.array(list(map(len, senders)), int)
    word, vocabulary = pd.factorize(np.array(flat, dtype=object))
    is_known, is_edge = (np.array([w in own for w in vocabulary], bool)[word] for own in (known, edges))
    padded = [(list(own) * MIN_DIALOGUES)[:MIN_DIALOGUES] for own in senders.values()]
    sender = np.array(padded, int).reshape(-1, MIN_DIALOGUES).repeat(lengths, 0)
    message_end, place = lengths.cumsum().repeat(lengths), np.flatnonzero(is_known)
    # counts[n] has, at each place, the count of the n words from there, if enough dialogues use them.
    gram, counts, strings = word[place], np.zeros((LONGEST_STRING + 1, len(flat) + 1), int), {}
    for n in range(1, LONGEST_STRING + 1):
        _, first, gram, count = np.unique(gram, return_index=True, return_inverse=True, return_counts=True)
        users = np.unique(gram[:, None] * len(dialogues) + sender[place]) // len(dialogues)
        counts[n, place] = (count * (np.bincount(users) >= MIN_DIALOGUES))[gram]
        start = place[first][counts[n, place[first]] > 0]
        # One is added, so that a string that was met twice doesn't look certain.
        rarer = [np.minimum(counts[i, start], counts[n - i, start + i]) + 1 for i in range(1, n)]
        cohesion = counts[n, start] / np.max(rarer or [counts[n, start]], 0)
        listed = (cohesion >= settings.listed) & is_edge[start] & is_edge[start + n - 1]
        for i, holds in zip(start[listed], cohesion[listed] >= settings.cohesive, strict=True):
            strings[" ".join(flat[i : i + n])] = bool(holds)
        grows = (place + n < message_end[place]) & (counts[n, place] > 0) & (counts[n, place + 1] > 0)
        place, gram = place[grows], gram[grows] * len(vocabulary) + word[place[grows] + n]
    return dict(sorted(strings.items()))


def _links(dialogues: list[list[list[str]]]) -> dict[str, float]:
    """Estimate a bigram model by absolute discounting, as log p(b | a) / p(b)."""
    edge = form_name(NO_WORD)
    pairs = [[pair for said in messages for pair in pairwise([edge, *said, edge])] for messages in dialogues]
    counts = Counter(pair for own in pairs for pair in own)
    spread = Counter(pair for own in pairs for pair in set(own))
    singles = Counter[str]()
    for (first, _), n in counts.items():
        singles[first] += n
    kept = {pair: n - 1 for pair, n in counts.items() if spread[pair] >= MIN_DIALOGUES}
    rest, total = singles.copy(), singles.total()
    for (first, _), n in kept.items():
        rest[first] -= n
    links = {first: math.log(n / singles[first]) for first, n in rest.items()}
    for (first, second), n in kept.items():
        links[f"{first} {second}"] = math.log((n * total / singles[second] + rest[first]) / singles[first])
    return {pair: round(link, 3) for pair, link in sorted(links.items())}
