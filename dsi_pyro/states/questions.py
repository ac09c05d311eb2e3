"""The question by which the agent usually asks for each slot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from operator import ne
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.special import betaincinv, betaln
from sklearn.linear_model import LogisticRegression

from dsi_pyro.core.forking import forked
from dsi_pyro.states.grammar import alike, grammar_of
from dsi_pyro.states.schema import SHOWN_VALUES, Slot
from dsi_pyro.states.sentences import asking_sentences, question_spans
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.languages import Language
from dsi_pyro.text.private import MIN_DIALOGUES, Masker

QUESTION_LENGTH, TRIED_QUESTIONS = 200, 5
SHORT_QUESTION = 15
"""In words and marks."""
LEAST_LOG_ODDS, LEAST_ELICITED = 5.0, 0.04
"""A word asks for a slot with these log odds of raising its rate, and this share of its mentions."""
LEAST_ANSWERED = 0.35
"""A question is a slot's if the slot is given after it with this probability."""
LEAST_PROMPTED = 0.6
"""Any other sentence, such as a bare "Account number", needs this probability word for word."""
SHARED = 0.75
"""A question may be several slots', if it raises each by this share of what it raises any."""
LEAST_OF_BEST = 0.15
"""A question with a smaller share of the best one's score is not usual, even if the best is ruled out."""
PRIOR_ASKINGS = 4
"""How many askings a question's words are worth, beside its own."""

Array = NDArray[np.float64]


class Question(NamedTuple):
    """A sentence of the agent's that a slot tends to follow, and how typical of the slot it is."""

    text: str
    score: float


def candidate_questions(usage: Usage, language: Language) -> dict[str, list[Question]]:
    """Return the sentences that each slot tends to follow, the best first. They are not masked."""
    said, domains = usage.mentions[usage.mentions.by_user], sorted(usage.turns.domain.unique())

    def in_domain(domain: int) -> dict[str, list[Question]]:
        turns, found = usage.turns[usage.turns.domain == domain], {}
        asked = _Questions(turns, said[said.turn.isin(turns.index)], language)
        for slot, score in asked.scores().items():
            ranked = np.argsort(-score, kind="stable")[: np.sum(score > LEAST_OF_BEST * score.max())]
            found[slot] = [Question(asked.texts[i], score[i]) for i in ranked]
        return found

    return {slot: own for found in forked(in_domain, domains) for slot, own in found.items()}


def usual_question(candidates: Iterable[Question], masker: Masker) -> str:
    """Return the one of the first few that loses least by masking, masked. With none, it is empty."""
    weights: dict[str, float] = {}
    for text, score in islice(candidates, TRIED_QUESTIONS):
        masked = masker.message(text)
        weights.setdefault(masked, score / (1 + sum(map(ne, text, masked))))
    return max(weights, key=weights.__getitem__, default="")[-QUESTION_LENGTH:]


def asking_for(
    slot: Slot, topic: str, candidates: Iterable[Question], language: Language
) -> Iterator[Question]:
    """Yield the candidates that are open questions, or that name the slot or offer one of its values.

    A user may add any value to a yes or a no, so a closed question about something else is not the slot's.
    """
    grammar = grammar_of(language)

    def words(text: str) -> set[str]:
        return {token.lower for token in language.tokenize(text) if token.lower != topic}

    name = {
        word for word in words(slot.suggestion) if language.is_content(word) or word in grammar.attributes
    }
    values = [words(value) for value in islice(slot.values, SHOWN_VALUES)]
    for question in candidates:
        said = words(question.text)
        names = any(alike(word, other) for word in said for other in name)
        offers = question_spans(question.text) and any(value and value <= said for value in values)
        if names or offers or grammar.open_question.search(question.text):
            yield question


class _Questions:
    """One domain's Q distinct questions. Few recur word for word, so each also counts by its W words."""

    def __init__(self, turns: pd.DataFrame, mentions: pd.DataFrame, language: Language) -> None:
        asked = turns.system.map(lambda text: list(dict.fromkeys(asking_sentences(text)))).explode().dropna()
        self._turn, self._mentions = asked.index, mentions[mentions.turn.isin(asked.index)]
        self._question, texts = pd.factorize(asked)
        self.texts: list[str] = texts.tolist()
        self._words, self._askings = _words(self.texts, language), np.bincount(self._question)
        self._opens = asked.index.isin(turns.drop_duplicates("dialogue").index)
        grammar = grammar_of(language)
        self._asks_no_detail = np.array([grammar.asks_no_detail(text) for text in self.texts], dtype=bool)
        self._asks = np.array(
            [bool(question_spans(text) or grammar.asking.search(text)) for text in self.texts]
        )

    def scores(self) -> dict[str, Array]:
        """Score the questions for each slot that has any, shape (Q,). 0 is none of the slot's."""
        given = self._mentions.groupby("turn").slot.nunique().reindex(self._turn, fill_value=1).to_numpy()
        scores, lifts = {}, {}
        for slot, own in self._mentions.groupby("slot").turn:
            # An opening answers any greeting, so each of its values counts only in part.
            share = self._turn.isin(own) / given
            answered = np.bincount(self._question, np.where(self._opens, share, share > 0)).astype(float)
            if not (typical := self._typicality(answered, len(own))).any():
                continue
            chance = (answered + PRIOR_ASKINGS * self._by_words(answered)) / (self._askings + PRIOR_ASKINGS)
            # The best of many sentences is lucky, so one counts by the low end of its rate.
            prompted = betaincinv(1 + answered, 1 + self._askings - answered, 0.05)
            is_own = np.where(self._asks, chance >= LEAST_ANSWERED, prompted >= LEAST_PROMPTED)
            is_own &= ~self._asks_no_detail
            alone = np.bincount(self._question, share) / answered.clip(1e-9)
            scores[str(slot)] = np.sqrt(typical) * chance**2 * np.log1p(answered) * alone * is_own
            lifts[str(slot)] = chance - answered.sum() / len(self._turn)
        most = np.max(list(lifts.values()), axis=0) if lifts else 0
        return {slot: score * (lifts[slot] >= SHARED * most) for slot, score in scores.items()}

    def _typicality(self, answered: Array, mentions: int) -> Array:
        """Return how much of each question is words that ask for a slot, given its answers to each.

        One that was answered only once must be short, to be usual at all.
        """
        tries, hits, all_tries, all_hits = (
            self._askings @ self._words,
            answered @ self._words,
            len(self._turn),
            answered.sum(),
        )
        apart = _log_marginal(hits, tries) + _log_marginal(all_hits - hits, all_tries - tries)
        elicited = hits - tries * all_hits / all_tries
        telling = apart - _log_marginal(all_hits, all_tries) > LEAST_LOG_ODDS
        telling &= elicited >= max(MIN_DIALOGUES, LEAST_ELICITED * mentions)
        gain = telling * elicited / (tries + PRIOR_ASKINGS)
        length = np.maximum(self._words.sum(axis=1), 1)
        is_usual = (answered > 1) | (length <= SHORT_QUESTION)
        return is_usual * (self._words @ (gain**2 * hits)) / length**0.75

    def _by_words(self, answered: Array) -> Array:
        """Return the probability that each question is answered with a slot, by logistic regression."""
        weights = np.concatenate([answered, self._askings - answered])
        rows, outcome = vstack([self._words] * 2).tocsr(), np.repeat([1, 0], len(answered))
        met = weights > 0
        fitted = LogisticRegression(C=0.5, tol=1e-3).fit(rows[met], outcome[met], weights[met])
        return fitted.predict_proba(self._words)[:, 1]


def _words(texts: list[str], language: Language) -> csr_array:
    """Return which of W words each of Q texts has, shape (Q, W)."""
    index: dict[str, int] = {}
    cells = {
        (row, index.setdefault(token.lower, len(index)))
        for row, text in enumerate(texts)
        for token in language.tokenize(text)
    }
    rows, columns = np.array(sorted(cells), dtype=np.int32).reshape(-1, 2).T
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(texts), max(len(index), 1)))


def _log_marginal(hits: Array | float, tries: Array | float) -> Array:
    """Return the log probability of some Bernoulli trials, under a uniform prior on their rate."""
    return betaln(1 + hits, 1 + tries - hits)
