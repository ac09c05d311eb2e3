"""A name for each slot, as a person would write it: its topic, and a noun phrase."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import pairwise
from operator import itemgetter

import pandas as pd

from dsi_pyro.states.descriptors import DescriptorIndex, Descriptors, Phrase
from dsi_pyro.states.grammar import Grammar, alike, grammar_of
from dsi_pyro.states.schema import Slot
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.languages import Language, load_language
from dsi_pyro.text.private import Masker, is_shape

MOST_WORDS = 4
LEAST_SCORE = 0.035
"""Of a descriptor, as in `Descriptors`."""
FAVOURED = 3.0
USUAL = 0.35
"""The share of a slot's values that must have a preposition or a capital, for it to count."""
ONLY = 0.8
"""A slot with this share of one value goes by that value, whatever else people call it."""
RICHER = 0.6
"""A longer phrase is taken if it has this share of the score of the best, and holds it."""
FEW_VALUES = 8
"""A slot with fewer values goes by its commonest, and not by "type"."""
LONGEST_COUNT = 2
"""In digits."""
_ENDS = ("origin", "destination")


def suggest_names(
    slots: Sequence[Slot], domains: Sequence[str], usage: Usage, masker: Masker
) -> dict[str, str]:
    """Return a name for each slot that gives values, by id. Of two alike, the later is numbered."""
    named = [slot for slot in slots if slot.role == "slot" and slot.count]
    usage = usage._replace(mentions=usage.mentions[usage.mentions.slot.isin([slot.id for slot in named])])
    language = load_language(masker.language.code, True)
    namer = _Namer(
        DescriptorIndex(usage, language, grammar := grammar_of(language)), language, grammar, masker, domains
    )
    kinds = usage.mentions.groupby("slot").kind.agg(lambda own: own.mode()[0])
    topics = [(domain.replace(" ", "-"),) if len(domains) > 1 else () for domain in domains]
    called = {slot.id: namer.head(slot, kinds[slot.id], "".join(topics[slot.domain])) for slot in named}
    heads = {slot: head for slot, head in called.items() if head}
    for slot in named:
        taken = [heads.get(other.id) for other in named if other.domain == slot.domain]
        heads[slot.id] = called[slot.id] or namer.general(slot, kinds[slot.id], taken)
    rivals = Counter((slot.domain, heads[slot.id]) for slot in named)
    used, names = Counter[Phrase](), {}
    for slot in sorted(named, key=lambda slot: called[slot.id] is None):
        topic, head = topics[slot.domain], heads[slot.id]
        if rivals[slot.domain, head] > 1:
            head = (*namer.modifier(slot, kinds[slot.id], head), *head)
        name = _fitted(topic, head, MOST_WORDS)
        if used[name]:
            name = _fitted(topic, head, MOST_WORDS - 1)
        used[name] += 1
        names[slot.id] = grammar.space.join(name) + (f" {used[name]}" if used[name] > 1 else "")
    return names


def _fitted(topic: Phrase, head: Phrase, most: int) -> Phrase:
    """Put the topic before a phrase that lacks it, and cut the phrase's first words until the two fit."""
    if topic and topic[0] in head:
        return head[-most:]
    head = head[len(topic) - most :]
    return (*topic, *(head[1:] if head[0] == "of" else head))


class _Namer:
    def __init__(
        self,
        index: DescriptorIndex,
        language: Language,
        grammar: Grammar,
        masker: Masker,
        topics: Sequence[str],
    ) -> None:
        self._topics = topics if len(topics) > 1 else ()
        self._index, self._language, self._grammar, self._masker = index, language, grammar, masker

    def head(self, slot: Slot, kind: str, topic: str) -> Phrase | None:
        """Return what people call a slot's values, if they call them anything."""
        descriptors, grammar = self._index.by_slot[slot.id], self._grammar
        phrases = {
            phrase: score
            for phrase, score in descriptors.phrases.items()
            if score * self._weight(slot, phrase[-1]) >= LEAST_SCORE
            and (len(phrase) < 3 or grammar.of in phrase or phrase[-1] in grammar.attributes)
            and (kind not in grammar.calendar or not grammar.calendar[kind].isdisjoint(phrase))
            and not (phrase[0] not in grammar.classifiers and self._is_topic(phrase[-1]))
            and self._is_public(phrase)
        }
        value = _commonest(slot) if slot.is_flag else ()
        if value and (not phrases or max(slot.values.values()) >= ONLY * slot.count):
            return value
        best = _richest(phrases) if phrases else ()
        role = _role(descriptors, grammar.roles, USUAL) if kind == "word" else None
        if role in _ENDS:
            is_plain = len(best) == 1 and phrases[best] >= FAVOURED * LEAST_SCORE
            return tuple(dict.fromkeys((grammar.word(role), *(best if is_plain else ()))))
        if kind == "word" and (last := self._last_word(slot)) and not self._is_topic(last):
            return (last,)
        if best:
            return self._worded(best, slot, kind, topic)
        return self._asked_about(slot) if kind == "word" else None

    def general(self, slot: Slot, kind: str, taken: Collection[Phrase | None]) -> Phrase:
        """Return the kind of a slot's values. Its commonest value says more than a second "type"."""
        descriptors, word = self._index.by_slot[slot.id], self._grammar.word
        general = (kind == "word" and _role(descriptors, self._grammar.roles, USUAL)) or _general(
            slot, descriptors, kind
        )
        if general == "name" and ("name",) in taken and not self._topics and _is_closed(slot):
            return (word("type"),)  # with no topic before it, "name" reads as a person's
        is_vague = general == "type" and ((word(general),) in taken or len(slot.values) < FEW_VALUES)
        return (is_vague and _commonest(slot)) or (word(general),)

    def modifier(self, slot: Slot, kind: str, head: Phrase) -> Phrase:
        """Return the word that tells a slot from others of its kind, if the text has one."""
        index, descriptors = self._index, self._index.by_slot[slot.id]
        if kind in self._grammar.calendar and (bound := _role(descriptors, self._grammar.bounds, USUAL / 3)):
            return (bound,)
        scores: dict[str, float] = defaultdict(float)
        for word, score in descriptors.words.items():
            if not (self._is_topic(word) or any(alike(word, other) for other in head)):
                scores[next((other for other in scores if alike(word, other)), word)] += score
        for word, score in nlargest(1, scores.items(), key=itemgetter(1)):
            forms = [form for form, _ in index.uses.most_common() if alike(word, form)]
            for form in self._before_nouns(forms, head, kind) if score >= LEAST_SCORE / 2 else ():
                if self._is_public((form,)):
                    return (form,)
        return ()

    def _before_nouns(self, forms: list[str], head: Phrase, kind: str) -> Iterator[str]:
        """Yield the forms of a word that can stand before a noun, the best first: "arrival", "arriving"."""
        nouns, grammar = self._index.noun_phrases, self._grammar
        singular = [form for form in forms if not (grammar.plural and form.endswith(grammar.plural))]
        yield from (form for form in singular if (form, head[-1]) in nouns)
        yield from (form for form in singular if (form,) in nouns)
        if grammar.gerund and kind in grammar.calendar:
            yield from (form for form in forms if form.endswith(grammar.gerund))

    def _weight(self, slot: Slot, word: str) -> float:
        """Favour a general noun, and a word of the slot's usual question, which need less evidence."""
        asked = {token.lower for token in self._language.tokenize(slot.question)}
        return FAVOURED if word in self._grammar.attributes or word in asked else 1.0

    def _is_topic(self, word: str) -> bool:
        # A Chinese word may be short for another, with no space to show it.
        return any(alike(word, topic) or (word in topic and not word.isascii()) for topic in self._topics)

    def _worded(self, phrase: Phrase, slot: Slot, kind: str, topic: str) -> Phrase:
        grammar, descriptors = self._grammar, self._index.by_slot[slot.id]
        if phrase[0] in grammar.classifiers:
            return (*(word for word in phrase[2:] if not alike(word, topic)), grammar.word("type"))
        follows = descriptors.units[phrase] >= USUAL / 4 * descriptors.values
        if kind == "number" and len(phrase) == 1 and follows and _holds_counts(slot):
            plural = phrase[0] + grammar.plural
            unit = plural if descriptors.units[plural,] >= 3 else phrase[0]
            return tuple(grammar.counting.format(unit).split())
        return phrase

    def _asked_about(self, slot: Slot) -> Phrase | None:
        """Return the noun that a slot's question is about, as "deck" of "Which deck would you like?"."""
        grammar, words = self._grammar, [token.lower for token in self._language.tokenize(slot.question)]
        for lead, word in pairwise(words):
            is_noun = (word,) in self._index.noun_phrases and word not in grammar.classifiers
            if lead in grammar.interrogatives and is_noun and not self._is_topic(word):
                return (word,)
        return None

    def _last_word(self, slot: Slot) -> str | None:
        """Return the word that many of a slot's values end with, as "bread" of "rye bread"."""
        shown = pd.Series(
            {value: n for value, n in slot.values.items() if " " in value and not is_shape(value)}
        )
        if not len(shown):
            return None
        by_word = shown.groupby(lambda value: value.split()[-1])
        word = str(by_word.sum().idxmax())
        is_usual = by_word.size()[word] > 2 and 2 * by_word.sum()[word] >= slot.count
        return word if is_usual and word.isalpha() and self._language.is_content(word) else None

    def _is_public(self, phrase: Phrase) -> bool:
        text = self._grammar.space.join(phrase)
        return self._masker.message(text) == text


def _role(descriptors: Descriptors, prepositions: Mapping[str, str], least: float) -> str | None:
    """Return the role that the words before this share of a slot's values give it."""
    roles = Counter[str]()
    for lead, role in prepositions.items():
        roles[role] += descriptors.leads[lead]
    return next((role for role, n in roles.most_common(1) if n >= least * max(descriptors.values, 1)), None)


def _richest(phrases: dict[Phrase, float]) -> Phrase:
    best = max(phrases, key=phrases.__getitem__)
    holding = [p for p, score in phrases.items() if set(best) <= set(p) and score >= RICHER * phrases[best]]
    return max(holding, key=lambda phrase: (len(phrase), phrases[phrase]))


def _general(slot: Slot, descriptors: Descriptors, kind: str) -> str:
    """Return the kind of a slot's values, in English."""
    if kind != "word":
        return kind
    values = slot.values
    if sum(values.get(answer, 0) for answer in ("yes", "no")) > slot.count / 2:
        return "answer"
    if descriptors.capitalised >= USUAL * descriptors.values:
        return "name"
    if _is_closed(slot):
        return "type"
    return (
        "details"
        if sum(n * len(value.split()) for value, n in values.items()) > 4 * sum(values.values())
        else "name"
    )


def _holds_counts(slot: Slot) -> bool:
    """Tell whether most of a slot's numbers are short enough to count something, as no code is."""
    return 2 * sum(n for value, n in slot.values.items() if len(value) <= LONGEST_COUNT) > slot.count


def _is_closed(slot: Slot) -> bool:
    """Tell whether a few common values make up most of a slot's mentions."""
    return (
        2 * sum(n for value, n in list(slot.values.items())[:FEW_VALUES] if not is_shape(value)) > slot.count
    )


def _commonest(slot: Slot) -> Phrase:
    """Return the words of a slot's commonest value, unless that is private or a bare answer."""
    value = next(iter(slot.values))
    return () if is_shape(value) or value in ("yes", "no") else tuple(value.split())
