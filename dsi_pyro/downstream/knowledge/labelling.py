"""Which document each logged reply drew on: by its label, or by matching it to the FAQ's answers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.downstream.common.metadata import text_under
from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.entities import Entity
from dsi_pyro.downstream.knowledge.retrieval import Array, Index
from dsi_pyro.downstream.knowledge.state import Context

LABEL = "knowledge"
"""The key or column of an agent's turn that has a document's id."""
MATCHED = 0.5
"""A reply drew on a document if two cosines average this: the answers', and the questions'."""
CHUNK_DIALOGUES = 256

Labels = list[list[Document | None]]
"""For each dialogue, the document of the reply to each user turn."""


def given_labels(corpus: Corpus, index: Index) -> Labels | None:
    """Return the documents that the dialogues name, or None if they name none."""
    # A column of whole numbers with gaps is often saved as 1.0, 2.0 and so on.
    by_id = {document.id.removesuffix(".0") + x: document for document in index.documents for x in ("", ".0")}
    by_id |= {document.id: document for document in index.documents}

    def named(dialogue: Dialogue) -> Iterator[Document | None]:
        for turns in dialogue.reply_turns():
            ids = [label for turn in turns if (label := text_under(LABEL, turn, dialogue))]
            if ids and ids[0] not in by_id:
                raise DSIError(f"dialogue {dialogue.id!r:.80}: no document has the id {ids[0]!r:.60}")
            yield by_id[ids[0]] if ids else None

    labels = [list(named(dialogue)) for dialogue in corpus]
    return labels if any(map(any, labels)) else None


def matched_labels(corpus: Corpus, index: Index) -> Labels:
    """Match each reply to the answers about each domain's latest entity, and to the general ones."""

    @cache
    def vectors_about(subject: Entity | None) -> Array:
        documents = index.about[subject]
        return np.hstack(
            [index.vectors(d.question for d in documents), index.vectors(d.answer for d in documents)]
        )

    def matched(dialogue: Dialogue, vectors: Iterator[Array]) -> Iterator[Document | None]:
        context = Context()
        for exchange, reply in zip(dialogue.exchanges(), dialogue.replies(), strict=True):
            context, vector = context.hearing(exchange, index.entities), next(vectors)
            # The reply may be the first to name its subject.
            named = context.hearing(Exchange(reply, ""), index.entities).mentions
            subjects = [*{entity.domain: entity for entity in named}.values(), None]
            scores = np.concatenate([vectors_about(subject) @ vector / 2 for subject in subjects])
            documents = [document for subject in subjects for document in index.about[subject]]
            yield documents[scores.argmax()] if reply and scores.max(initial=0) >= MATCHED else None

    labels: Labels = []
    for start in range(0, len(corpus), CHUNK_DIALOGUES):
        chunk = corpus[start : start + CHUNK_DIALOGUES]
        asked = index.vectors((turn.text for each in chunk for turn in each.user_turns), keep=False)
        answered = index.vectors((reply for each in chunk for reply in each.replies()), keep=False)
        vectors = iter(np.hstack([asked, answered]))
        labels += [list(matched(dialogue, vectors)) for dialogue in chunk]
    return labels
