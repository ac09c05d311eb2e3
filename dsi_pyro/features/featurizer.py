"""Learns phrases, a vocabulary and a projection from one corpus, and applies them to any."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.errors import DSIError
from dsi_pyro.features.cache import Entry, cached, digest
from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.embedding import Projection, pool_replies, pool_users
from dsi_pyro.features.encoder import Encoder, load_encoder
from dsi_pyro.features.languages import Language, load_language
from dsi_pyro.features.passages import analyse
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.shards import pack, unpack
from dsi_pyro.features.store import Features, Split
from dsi_pyro.features.vocabulary import Vocabulary
from dsi_pyro.models.batch import Batch, Sizes

MIN_DIALOGUES = 20
MIN_CANDIDATES = 50
# How many user turns each thing is learned from, at most.
PHRASE_TURNS = 30_000
VOCABULARY_TURNS = 15_000
PROJECTION_TURNS = 3_000
SHARD_TURNS = 3_000
"""Features are made and cached this many turns at a time, so a run that is killed loses one shard."""


def featurize(corpus: Corpus, *, cache: bool = True, progress: bool = True, **settings: Any) -> Features:
    """Turn a corpus into features to fit on. Gold labels play no part.

    Parameters
    ----------
    corpus : Corpus
    cache : bool
        Keep the result on disk, so that the same text and settings never run the encoder again.
    progress : bool
        Show a progress bar.
    **settings
        The fields of `FeatureSettings`: ``language``, ``extractor``, ``encoder``, ``layers``, ``dimensions``.
    """
    chosen = FeatureSettings(**settings)
    if len(corpus) < MIN_DIALOGUES:
        raise DSIError(f"a fit needs at least {MIN_DIALOGUES} dialogues, and the corpus has {len(corpus)}")
    split = Split.of(len(corpus))
    training = [corpus[i] for i in split.training.tolist()]
    language = load_language(chosen.language)
    language.check([exchange.user for d in _sample(training, 500) for exchange in d.exchanges()])

    def learn() -> Entry:
        return Featurizer.learn(training, chosen).to_entry()

    key = digest(asdict(chosen), _encoder(chosen).fingerprint, _texts(training))
    featurizer = Featurizer.from_entry(*(cached(key, learn) if cache else learn()))
    return replace(featurizer.transform(corpus, cache=cache, progress=progress), split=split)


@dataclass(frozen=True, repr=False, eq=False)
class Featurizer:
    """All that was learned from a corpus's text before any model saw it.

    Attributes
    ----------
    settings : FeatureSettings
    phrasebook : Phrasebook
    vocabulary : Vocabulary
    projection : Projection
    encoder_fingerprint : str
        A hash of the encoder's weights. Other weights are refused.
    encoder_revision : str or None
        The hub commit that they came from.
    """

    settings: FeatureSettings
    phrasebook: Phrasebook
    vocabulary: Vocabulary
    projection: Projection
    encoder_fingerprint: str
    encoder_revision: str | None

    @classmethod
    def learn(cls, dialogues: Sequence[Dialogue], settings: FeatureSettings) -> Featurizer:
        """Learn from the text of these dialogues."""
        encoder, dialogues = _encoder(settings), _sample(dialogues, PHRASE_TURNS)
        texts = [turn.text for dialogue in dialogues for turn in dialogue.turns]
        phrasebook = Phrasebook.learn(texts, load_language(settings.language))
        user, replies = analyse(_sample(dialogues, VOCABULARY_TURNS), phrasebook, settings.extractor)
        vocabulary = Vocabulary.learn(user, replies)
        pooled = pool_users(user[:: 1 + len(user) // PROJECTION_TURNS], encoder)
        if len(pooled) < MIN_CANDIDATES:
            raise DSIError(
                f"a fit needs at least {MIN_CANDIDATES} content words from users, not {len(pooled)}"
            )
        projection = Projection.learn(pooled, settings.dimensions)
        return cls(settings, phrasebook, vocabulary, projection, encoder.fingerprint, encoder.revision)

    @property
    def language(self) -> Language:
        """The tokenizer, stop words and general knowledge."""
        return self.phrasebook.spelling.language

    @property
    def sizes(self) -> Sizes:
        """The sizes to build a model for."""
        return Sizes(len(self.vocabulary.values), self.settings.dimensions, len(self.vocabulary.words))

    @cached_property
    def fingerprint(self) -> str:
        """A hash that two featurizers share only if they give the same features."""
        data, tensors = self.to_entry()
        del data["settings"]["encoder"], data["encoder_revision"]  # the weights count, not where they are
        return digest(data, {name: tensor.numpy().tobytes().hex() for name, tensor in tensors.items()})

    def transform(self, corpus: Corpus, *, cache: bool = True, progress: bool = True) -> Features:
        """Return the features of any corpus. Nothing is learned from it.

        Parameters
        ----------
        corpus : Corpus
        cache, progress : bool
            As for `featurize`.
        """
        turns = sum(len(dialogue.user_turns) for dialogue in corpus)
        hidden = (not progress or turns <= SHARD_TURNS) or None  # None: only in a terminal or a notebook
        shards = []
        with tqdm(total=turns, desc="Featurising", unit="turn", disable=hidden, leave=False) as bar:
            for dialogues in _cut(corpus):
                compute = partial(self._encode, dialogues)
                entry = cached(digest(self.fingerprint, _texts(dialogues)), compute) if cache else compute()
                shards.append(unpack(entry, dialogues))
                bar.update(shards[-1].batch.turns)
        return Features(
            self,
            corpus,
            Batch.concatenate([shard.batch for shard in shards]),
            [found for shard in shards for found in shard.candidates],
            [found for shard in shards for found in shard.reply_candidates],
        )

    def value_index(self, text: str) -> int | None:
        """Return the vocabulary index of a value as a person would type it, or ``None`` if it has none."""
        found = self.phrasebook.extract(text, self.language.tokenize(text))
        if len(found) != 1:
            return None
        index = self.vocabulary.value_index(found[0])
        return index if index >= len(Kind) or found[0].kind in (Kind.TIME, Kind.DATE) else None

    def to_entry(self) -> Entry:
        """Return the featurizer as plain data and tensors."""
        data = {
            "settings": asdict(self.settings),
            "phrasebook": self.phrasebook.to_json(),
            "values": self.vocabulary.values,
            "words": self.vocabulary.words,
            "encoder_fingerprint": self.encoder_fingerprint,
            "encoder_revision": self.encoder_revision,
        }
        return data, {"mean": self.projection.mean, "axes": self.projection.axes}

    @classmethod
    def from_entry(cls, data: dict[str, Any], tensors: dict[str, Tensor]) -> Featurizer:
        """Rebuild a featurizer from `to_entry`. The encoder is loaded only when text must be encoded."""
        settings = FeatureSettings(**data["settings"])
        return cls(
            settings,
            Phrasebook.from_json(data["phrasebook"], load_language(settings.language)),
            Vocabulary(data["values"], data["words"]),
            Projection(tensors["mean"], tensors["axes"]),
            data["encoder_fingerprint"],
            data["encoder_revision"],
        )

    def __repr__(self) -> str:
        return f"Featurizer({self.settings}, {self.sizes})"

    def _encode(self, dialogues: Corpus) -> Entry:
        encoder = _encoder(self.settings)
        if encoder.fingerprint != self.encoder_fingerprint:
            revision = f" (revision {self.encoder_revision})" if self.encoder_revision else ""
            raise DSIError(
                f"the encoder {encoder.name!r} has other weights than this run was fitted with{revision}"
            )
        user, replies = analyse(dialogues, self.phrasebook, self.settings.extractor)
        embeddings = (
            self.projection(pool_users(user, encoder)),
            self.projection(pool_replies(replies, encoder)),
        )
        return pack((user, replies), embeddings, self.vocabulary)


def _encoder(settings: FeatureSettings) -> Encoder:
    return load_encoder(str(settings.encoder), settings.layers)


def _texts(dialogues: Iterable[Dialogue]) -> list[Any]:
    return [(dialogue.exchanges(), dialogue.replies()[-1:]) for dialogue in dialogues]


def _sample(dialogues: Sequence[Dialogue], turns: int) -> Sequence[Dialogue]:
    """Return a fixed random choice of dialogues with about this many user turns."""
    order = np.random.default_rng(0).permutation(len(dialogues))
    enough = np.searchsorted(np.cumsum([len(dialogues[i].user_turns) for i in order]), turns) + 1
    return [dialogues[i] for i in sorted(order[:enough])]


def _cut(corpus: Corpus) -> Iterator[Corpus]:
    shard = np.cumsum([len(dialogue.user_turns) for dialogue in corpus]) // SHARD_TURNS
    edges = [0, *(np.flatnonzero(np.diff(shard)) + 1), len(corpus)]
    return (corpus[start:end] for start, end in pairwise(edges))
