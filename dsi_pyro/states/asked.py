"""Which of the agent's messages ask for which slot, whether or not the user then answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import filterfalse, pairwise

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from dsi_pyro.states.grammar import Grammar, grammar_of
from dsi_pyro.states.sentences import asking_sentences, question_spans
from dsi_pyro.text.languages import Language
from dsi_pyro.text.private import MIN_DIALOGUES

SHARE_OF_USUAL, ANSWERED = 0.7, (0.2, 0.5)
"""A message asks for a slot if an answer is likelier than not. Where users often lack the answer, this share
of the chance that the slot's better questions have is enough, down to the lower bound.
"""
PROMPT_SHARE = 0.01
"""A sentence with no question mark can ask if this share of the messages end with it, as with a script."""


def asking_messages(
    messages: Sequence[str], answers: Mapping[str, Collection[int]], language: Language
) -> dict[str, list[int]]:
    """Return the places of the messages that ask for each slot.

    A logistic regression for each slot tells from the words of a question whether the slot is given next.

    Parameters
    ----------
    messages : sequence of str
        What the agent said before some user turns of one topic.
    answers : mapping of str to collection of int
        For each slot, the places of the messages to which the user replied with it.
    language : Language
    """
    asked = _questions(messages, grammar_of(language))

    @cache
    def terms(text: str) -> list[str]:
        words = [token.lower for token in language.tokenize(text)]
        return [*words, *map(" ".join, pairwise(words))]

    spoken = np.flatnonzero([bool(terms(text)) for text in asked])
    if not len(spoken):
        return {}
    counts = CountVectorizer(analyzer=terms, binary=True).fit_transform([asked[i] for i in spoken])
    counts, found = counts[:, np.flatnonzero(counts.sum(axis=0) >= MIN_DIALOGUES)], {}
    for slot, places in answers.items():
        answered = np.isin(spoken, list(places))
        if answered.all():
            found[slot] = spoken.tolist()
        elif answered.sum() >= MIN_DIALOGUES and counts.shape[1]:
            model = LogisticRegression(max_iter=1000).fit(counts, answered)
            chance = model.predict_proba(counts)[:, 1]
            usual = np.quantile(chance[answered], 0.75)
            found[slot] = spoken[chance > np.clip(SHARE_OF_USUAL * usual, *ANSWERED)].tolist()
    return found


def _questions(messages: Sequence[str], grammar: Grammar) -> list[str]:
    """Return each message's questions. Where none has a question mark, any last sentence may be one."""
    texts = [" ".join(filterfalse(grammar.asks_no_detail, asking_sentences(text))) for text in messages]
    marked = [bool(question_spans(text)) for text in messages]
    counts, least = Counter(texts), max(MIN_DIALOGUES, PROMPT_SHARE * len(messages)) * any(marked)
    return [
        text if has_mark or counts[text] >= least else ""
        for text, has_mark in zip(texts, marked, strict=True)
    ]
