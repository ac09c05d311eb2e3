"""The fitted dialogues as tables of mentions, from which slots are judged, merged and named."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.shards import Spans
from dsi_pyro.models import Batch, CandidateModel
from dsi_pyro.text.clauses import follows, questions
from dsi_pyro.text.identifiers import find_identifiers, overlaps_any
from dsi_pyro.text.languages import Language
from dsi_pyro.text.private import MIN_DIALOGUES, shape

CONTEXT = ("left", "right", "governor", "verb")


@dataclass(frozen=True)
class Mentions:
    """Who said which value, and where.

    Both tables of mentions have the columns ``dialogue``, ``turn``, ``domain``, ``start``, ``end``,
    ``value``, ``kind`` and ``asked``: whether the mention is in a question.

    Attributes
    ----------
    turns : DataFrame
        ``dialogue``, ``domain``, ``text`` and ``reply`` for each user turn.
    user : DataFrame
        The users' candidates, with their vocabulary ``entry``, their likeliest cluster ``k``, the words of
        `CONTEXT`, and ``requested``: whether a request comes before them in their sentence.
    reply : DataFrame
        The candidates of the system's replies. Entities have
        ``k`` and the words of `CONTEXT` too, where the model covers them. Otherwise ``k`` is -1.
    spans : ndarray, shape (C + C', S)
        The span's part of the embeddings, of width S. A mention's row is in its column ``span``.
    domains : int
    """

    turns: pd.DataFrame
    user: pd.DataFrame
    reply: pd.DataFrame
    spans: NDArray[np.float32]
    domains: int

    @classmethod
    def of(cls, model: CandidateModel, features: Features) -> Mentions:
        """Assign every candidate to its likeliest cluster."""
        (batch, said_spans, reply_spans), featurizer = features.whole, features.featurizer
        with torch.no_grad():
            domains = model.domain_posterior(next(batch.chunks(1))).shape[1]
            likeliest = [
                [(s.turn_domain, s.domain, s.logits.argmax(1)) for s in model.posterior(chunk).scores() if s]
                for chunk in batch.chunks()
            ]
        found = [list(map(np.concatenate, zip(*side, strict=True))) for side in zip(*likeliest, strict=True)]
        turns = pd.DataFrame({"dialogue": batch.turn_dialogue.numpy(), "domain": found[0][0]})
        turns["text"] = [turn.text for dialogue in features.corpus for turn in dialogue.user_turns]
        turns["reply"] = [reply for dialogue in features.corpus for reply in dialogue.replies()]
        user, reply = _table(turns, "text", said_spans), _table(turns, "reply", reply_spans)
        words = np.array(featurizer.vocabulary.words, dtype=object)
        modelled = (user, user.index, batch), (reply, reply.index[reply.kind > 0], batch.reply)
        for (table, rows, side), (_, domain, k) in zip(modelled, found, strict=False):
            table.loc[rows, "k"], table.loc[rows, "domain"] = k, domain
            _add_context(table, rows, side, words)
        request = featurizer.language.knowledge.request
        said = turns.text.tolist()
        user["entry"] = batch.observations()[0].numpy()
        user["requested"] = [
            follows(request, said[t], i) for t, i in zip(user.turn.tolist(), user.start.tolist(), strict=True)
        ]
        sides = [side.embedding for side in (batch, batch.reply) if side and side.embedding is not None]
        spans = torch.cat([embedding[:, : features.sizes.span] for embedding in sides]).numpy()
        user["span"], reply["span"] = user.index, len(user) + (reply.kind > 0).cumsum() - 1
        return cls(turns, user, reply, spans, domains)

    def masked(self, language: Language) -> Mentions:
        """Return the mentions with shapes in the place of private values, which the column ``masked`` marks.

        A masked word counts as a name, so that it becomes no cue, topic or suggestion.
        """
        tables = self.user, self.reply
        identifying = [
            _in_identifiers(table, self.turns[column].tolist(), language)
            for table, column in zip(tables, ("text", "reply"), strict=True)
        ]
        others = pd.concat(table[~inside] for table, inside in zip(tables, identifying, strict=True))
        dialogues = others.groupby("value").dialogue.nunique()
        public = [
            value for value in dialogues.index[dialogues >= MIN_DIALOGUES] if not find_identifiers(value)
        ]
        user, reply = (
            _with_shapes(table, inside | ~table.value.isin(public))
            for table, inside in zip(tables, identifying, strict=True)
        )
        return replace(self, user=user, reply=reply)


def tally(group: NDArray[np.intp], labels: Any) -> csr_array:
    """Count the labels in each group, leaving out missing ones. Returns shape (groups, distinct labels)."""
    label = pd.factorize(labels)[0]
    shape, known = (group.max() + 1, max(label.max() + 1, 1)), label >= 0
    return csr_array((np.ones(known.sum()), (group[known], label[known])), shape=shape)


def overlaps(counts: csr_array) -> NDArray[np.float64]:
    """Return the Bhattacharyya coefficient of every two rows of counts, shape (groups, groups)."""
    roots = normalize(counts, norm="l1").sqrt()
    return (roots @ roots.T).toarray()


def _table(turns: pd.DataFrame, text: str, spans: Spans) -> pd.DataFrame:
    turn, (start, end, kind) = spans.turn.numpy(), spans.places.long().numpy().T
    table = pd.DataFrame(
        {"turn": turn, "start": start, "end": end, "value": pd.Series(spans.value, dtype=object)}
    )
    # With the texts laid end to end, one search finds the mentions that are in questions.
    texts = turns[text].tolist()
    offsets = np.cumsum([0, *map(len, texts)])
    edges = [
        first + edge for first, said in zip(offsets.tolist(), texts, strict=False) for edge in questions(said)
    ]
    asked = np.searchsorted(edges, offsets[turn] + start, side="right") % 2 == 1
    table = table.assign(kind=kind, asked=asked).join(turns[["dialogue", "domain"]], on="turn")
    table["k"], table[list(CONTEXT)] = -1, ""
    return table


def _in_identifiers(table: pd.DataFrame, texts: list[str], language: Language) -> NDArray[np.bool_]:
    spans = [find_identifiers(text, language.number_words) for text in texts]
    places = zip(table.turn.tolist(), table.start.tolist(), table.end.tolist(), strict=True)
    return np.array([overlaps_any(start, end, spans[turn]) for turn, start, end in places], dtype=bool)


def _with_shapes(table: pd.DataFrame, private: pd.Series) -> pd.DataFrame:
    return table.assign(
        masked=private,
        value=table.value.mask(private, table.value[private].map(shape)),
        kind=table.kind.mask(private & (table.kind == Kind.WORD), int(Kind.NAME)),
    )


def _add_context(table: pd.DataFrame, rows: pd.Index, side: Batch | None, words: NDArray[np.object_]) -> None:
    if side is not None and side.context is not None:
        for column, index in zip(CONTEXT, side.context.T, strict=False):
            table.loc[rows, column] = words[index.numpy()]
