"""Featurising one exchange at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dsi_pyro.core.batch import Batch
from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.features.candidates import Candidate
from dsi_pyro.features.embedding import entity_texts
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.passages import Passage, analyse_reply, analyse_users
from dsi_pyro.features.shards import index_passages

REMEMBERED_ENTITIES = 10_000


class Message(NamedTuple):
    """One message's tensors and candidates."""

    batch: Batch
    candidates: list[Candidate]


class LiveFeaturizer:
    """Gives the features of `Featurizer.transform`, with at most one pass of the encoder for an exchange.

    It remembers the vectors of the system's entities, which are encoded out of context. It writes no file.
    """

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer, self._encoder = featurizer, featurizer.encoder
        self._entities: dict[str, NDArray[np.float32]] = {}

    def __call__(self, exchange: Exchange) -> tuple[Message, Message]:
        """Return the system's message and the user's."""
        book, width = self._featurizer.phrasebook, self._encoder.width
        reply = analyse_reply(exchange.system, book)
        (user,) = analyse_users([exchange], book, self._featurizer.settings.extractor)
        if len(self._entities) > REMEMBERED_ENTITIES:
            self._entities = {}
        known, entities = self._entities, entity_texts(reply)
        new = [text for text in dict.fromkeys(entities) if text not in known]
        texts, spans = list(new), [[(0, len(text))] for text in new]
        if user.modelled:
            texts.append(user.text)
            spans.append([span for bounds in user.bounds for span in bounds])
        pooled = self._encoder.encode(texts, spans)
        known.update(zip(new, pooled[: len(new)].copy(), strict=True))
        mentioned = np.array([known[text] for text in entities], dtype=np.float32)
        return (
            self._message(reply, mentioned.reshape(-1, 1, width)),
            self._message(user, pooled[len(new) :].reshape(-1, 3, width)),
        )

    def _message(self, passage: Passage, pooled: NDArray[np.float32]) -> Message:
        embedding = self._featurizer.projection(pooled)
        return Message(
            index_passages([passage], embedding, self._featurizer.vocabulary, [1]), passage.candidates
        )
