"""Finding the document that a query asks for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.entities import Entities, Entity
from dsi_pyro.downstream.knowledge.state import Query
from dsi_pyro.downstream.knowledge.words import joined, words_of
from dsi_pyro.text.encoder import Encoder

Array = NDArray[np.float32]

WEIGHTS = (0.5, 1.0, 1.0)
"""The topic match is a mean of three: the topics' spelling, the topic's meaning, and the question's."""
ANSWERED = 0.48
"""A document answers a question if the product of its entity match and topic match reaches this."""
GENERAL = 0.9
"""The entity match of a document of the whole domain, when the query names an entity."""


class Match(NamedTuple):
    """A document, and how well it matches, from 0 to 1."""

    document: Document
    score: float


class Index:
    """The documents, by domain, entity and topic.

    Parameters
    ----------
    documents : sequence of Document
    topics : sequence of tuple of str
        From `topics_of`.
    entities : Entities
    encoder : Encoder
        It tells meanings. A document is encoded when it is first a candidate.
    """

    def __init__(
        self,
        documents: Sequence[Document],
        topics: Sequence[tuple[str, ...]],
        entities: Entities,
        encoder: Encoder,
    ) -> None:
        self.documents, self.entities, self.encoder = documents, entities, encoder
        self.topics = dict(zip(documents, topics, strict=True))
        self.about: defaultdict[Entity | None, list[Document]] = defaultdict(list)
        for document in documents:
            self.about[self.entity_of(document)].append(document)
        self._vectors: dict[str, Array] = {}

    def entity_of(self, document: Document) -> Entity | None:
        """Return the entity that a document is about, as the tables spell it."""
        return self.entities.nearest(document.entity)[0] if document.entity else None

    def query_for(self, document: Document) -> Query:
        """Return the query that the network learns to write for a document."""
        entity = self.entity_of(document)
        return Query(document.domain, entity.name if entity else "", self.topics[document])

    def candidates(self, query: Query) -> list[Match]:
        """Return the documents of the query's domain, or of none, whose entity match is above 0.

        Only the nearest entity matches at all: a like name's answer would be a wrong one.
        """
        entity, match = self.entities.nearest(query.entity) if query.entity else (None, 0.0)
        found = [Match(document, match) for document in self.about[entity]] if entity else []
        found += [Match(document, GENERAL if query.entity else 1.0) for document in self.about[None]]
        return [each for each in found if each.document.domain in (query.domain, "")]

    def topic_matches(self, query: Query, question: str, documents: Sequence[Document]) -> Array:
        """Return the three measures of `WEIGHTS` for each of N documents, shape (N, 3)."""
        topic = " ".join(query.topic)
        topics = [" ".join(self.topics[document]) for document in documents]
        spelling = process.cdist([topic], topics, scorer=fuzz.token_sort_ratio)[0] / 100
        meanings = self.vectors(f"{document.question} {document.answer}" for document in documents)
        return np.column_stack([spelling, meanings @ self.vectors([topic, question], keep=False).T])

    def best(self, query: Query, question: str, weights: Sequence[float] = WEIGHTS) -> Match | None:
        """Return the document with the highest entity match times topic match, however low that is."""
        if not (found := self.candidates(query)):
            return None
        documents, entity_matches = zip(*found, strict=True)
        # The decoder writes a familiar topic even for an unfamiliar question, so a topic counts only as far
        # as it agrees with the question.
        topic, asked = self.vectors([" ".join(query.topic), question], keep=False)
        agreement = max(float(topic @ asked), 1e-3)
        shares = np.multiply(weights, [agreement, agreement, 1])
        scores = np.array(entity_matches) * np.average(
            self.topic_matches(query, question, documents), 1, shares
        )
        return Match(documents[scores.argmax()], float(scores.max()))

    def vectors(self, texts: Iterable[str], keep: bool = True) -> Array:
        """Return the unit vectors of N texts, shape (N, H). Names are left out, lest they outweigh topics."""
        texts = list(texts)
        known = self._vectors if keep else {}
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, unit_vectors(self.encoder, map(self._unnamed, new)), strict=True))
        return np.array([known[text] for text in texts], np.float32).reshape(-1, self.encoder.width)

    def _unnamed(self, text: str) -> str:
        words = words_of(text)
        for start, end, _ in reversed(list(self.entities.find(words))):
            del words[start:end]
        return joined(words, {})


def unit_vectors(encoder: Encoder, texts: Iterable[str]) -> Array:
    """Return the mean token vector of each of N texts, at length 1, shape (N, H). An empty one has zeros."""
    texts = list(texts)
    vectors = encoder.encode(texts, [[(0, len(text))] for text in texts])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
