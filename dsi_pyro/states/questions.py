"""The question by which the agent usually asks for each slot."""

from __future__ import annotations

from operator import ne

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betaln

from dsi_pyro.states.usage import Usage
from dsi_pyro.text.clauses import questions, sentence
from dsi_pyro.text.languages import Language, load_language
from dsi_pyro.text.private import MIN_DIALOGUES, Masker

QUESTION_LENGTH, TRIED_QUESTIONS = 200, 5
LEAST_LOG_ODDS = 3.0
"""A word asks for a slot if it has these log odds of changing how often the slot is given next."""
LEAST_ANSWERED = 0.4
"""A question is a slot's if the slot is given after it with this probability."""
PRIOR_ASKINGS = 2
"""How many askings a question's words are worth, beside its own."""


def usual_questions(usage: Usage, masker: Masker) -> dict[str, str]:
    """Return each slot's usual question, masked. A slot that the agent doesn't ask for has none."""
    said, found = usage.mentions[usage.mentions.by_user], {}
    language = load_language(masker.language.code, True)
    for _, turns in usage.turns.groupby("domain"):
        asked = turns.system.map(asking_sentences).explode().dropna()
        answers = said[said.turn.isin(asked.index)]
        if answers.empty:
            continue
        question, texts = pd.factorize(asked)
        words, askings = _words(texts.tolist(), language), np.bincount(question)
        for slot, own in answers.groupby("slot").turn:
            answered = np.bincount(question, asked.index.isin(own))
            score = _typicality(words, askings, answered)
            tried = [i for i in np.argsort(-score, kind="stable")[:TRIED_QUESTIONS] if score[i]]
            if tried:
                masked = {i: masker.message(texts[i]) for i in tried}
                best = max(tried, key=lambda i: score[i] / (1 + sum(map(ne, texts[i], masked[i]))))
                found[str(slot)] = masked[best][-QUESTION_LENGTH:]
    return found


def asking_sentences(text: str) -> list[str]:
    """Return the sentences that end with a question mark, or else the last sentence."""
    text = text.strip()
    edges = questions(text) or sentence(text, len(text) - 1)
    found = (" ".join(text[start:end].split()) for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [asked for asked in dict.fromkeys(found) if asked]


def _words(texts: list[str], language: Language) -> csr_array:
    """Return which of W words each of Q texts has, shape (Q, W)."""
    index: dict[str, int] = {}
    cells = {
        (row, index.setdefault(token.lower, len(index)))
        for row, text in enumerate(texts)
        for token in language.tokenize(text)
    }
    rows, columns = np.array(sorted(cells), dtype=int).reshape(-1, 2).T
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(texts), max(len(index), 1)))


def _typicality(words: csr_array, askings: NDArray[np.intp], answered: NDArray[np.intp]) -> NDArray:
    """Score Q questions by how often each is asked, and answered with the slot. 0 is none of the slot's.

    Few questions recur word for word, so each also counts by the words that ask for the slot.
    """
    tries, hits = askings @ words, answered @ words
    other_tries, other_hits = askings.sum() - tries, answered.sum() - hits
    apart = _log_marginal(hits, tries) + _log_marginal(other_hits, other_tries)
    log_odds = apart - _log_marginal(answered.sum(), askings.sum())
    base = answered.sum() / askings.sum()
    rate = (hits + PRIOR_ASKINGS * base) / (tries + PRIOR_ASKINGS)
    gain = (rate - base) * ((log_odds > LEAST_LOG_ODDS) & (rate > base) & (hits >= MIN_DIALOGUES))
    by_words = words.multiply(rate * (gain > 0)).max(axis=1).toarray()
    chance = (answered + PRIOR_ASKINGS * by_words) / (askings + PRIOR_ASKINGS)
    # A word's share of the slot's answers, times its share of the question.
    typical = words @ (gain * hits) / np.maximum(words.sum(axis=1), 1) ** 0.75
    return typical * chance * np.log1p(answered) * (chance >= LEAST_ANSWERED)


def _log_marginal(hits: NDArray, tries: NDArray) -> NDArray:
    """Return the log probability of some Bernoulli trials, under a uniform prior on their rate."""
    return betaln(1 + hits, 1 + tries - hits)
