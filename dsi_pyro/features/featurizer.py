"""Learns phrases, a vocabulary and a projection from one corpus, and applies them to any."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from torch import Tensor

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.batch import Sizes
from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.parallel import Scheduler, connected
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry, digest
from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.embedding import Projection, pool_replies, pool_users
from dsi_pyro.features.passages import analyse
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.features.pipeline import make_parts
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.shards import Shard, Spans, index_passages
from dsi_pyro.features.vocabulary import Vocabulary
from dsi_pyro.text.encoder import Encoder, load_encoder
from dsi_pyro.text.languages import Language, load_language
from dsi_pyro.text.languages.identification import check_language
from dsi_pyro.text.private import Masker

MIN_CANDIDATES = 50
# How many user turns each thing is learned from, at most.
VOCABULARY_TURNS = 15_000
PROJECTION_TURNS = 3_000


@dataclass(frozen=True, repr=False, eq=False)
class Featurizer:
    """Turns dialogues into features, with the phrases, vocabulary and PCA that it learned from a corpus.

    For other features, a subclass overrides `encode`. If it learns more, it also extends `learn`, `to_entry`
    and `from_entry`. The cache sees no change in code outside this package: use ``cache=False`` while you
    edit one.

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
    device : str or torch.device, optional
        Where the encoder runs. It isn't saved.
    """

    settings: FeatureSettings
    phrasebook: Phrasebook
    vocabulary: Vocabulary
    projection: Projection
    encoder_fingerprint: str
    encoder_revision: str | None
    device: Device = None

    @classmethod
    @without_collection()
    def learn(cls, corpus: Corpus, settings: FeatureSettings, device: Device = None) -> Featurizer:
        """Learn from the text of these dialogues."""
        encoder, said = encoder_for(settings, device), [[turn.text for turn in d.turns] for d in corpus]
        phrasebook = Phrasebook.learn(said, load_language(settings.language))
        sample = corpus.sample(VOCABULARY_TURNS)
        user, replies = analyse(sample, phrasebook, settings.extractor)
        vocabulary = Vocabulary.learn(user, replies, sample.lengths)
        phrasebook.masker = phrasebook.masker.allowing([*vocabulary.values, *vocabulary.words])
        pooled = pool_users(user[:: 1 + len(user) // PROJECTION_TURNS], encoder)
        if len(pooled) < MIN_CANDIDATES:
            raise DSIError(
                f"a fit needs at least {MIN_CANDIDATES} content words from users, not {len(pooled)}"
            )
        projection = Projection.learn(pooled, settings.dimensions)
        return cls(
            settings, phrasebook, vocabulary, projection, encoder.fingerprint, encoder.revision, device
        )

    @property
    def language(self) -> Language:
        """The tokenizer, stop words and general knowledge."""
        return self.phrasebook.spelling.language

    @property
    def masker(self) -> Masker:
        """What reports and plots may show of a text. A subclass with a vocabulary of its own overrides it."""
        return self.phrasebook.masker

    @property
    def sizes(self) -> Sizes:
        """The sizes to build a model for."""
        return Sizes(len(self.vocabulary.values), self.settings.dimensions, len(self.vocabulary.words))

    @cached_property
    def fingerprint(self) -> str:
        """A hash that two featurizers share only if they give the same features."""
        data, tensors = self.to_entry()
        del data["settings"]["encoder"], data["encoder_revision"]  # the weights count, not where they are
        weights = {name: tensor.numpy().tobytes().hex() for name, tensor in tensors.items()}
        return digest(type(self).__qualname__, data, weights)

    @property
    def encoder(self) -> Encoder:
        """The encoder, which is loaded when it is first needed."""
        encoder = encoder_for(self.settings, self.device)
        if encoder.fingerprint != self.encoder_fingerprint:
            revision = f" (revision {self.encoder_revision})" if self.encoder_revision else ""
            raise DSIError(
                f"the encoder {encoder.name!r} has other weights than this run was fitted with{revision}"
            )
        return encoder

    def transform(
        self, corpus: Corpus, *, cache: bool = True, progress: bool = True, scheduler: Scheduler = None
    ) -> Features[Featurizer]:
        """Return the features of any corpus in this featurizer's language. Nothing is learned from it.

        Parameters
        ----------
        corpus : Corpus
        cache, progress, scheduler
            As for `featurize`.
        """
        corpus = Corpus.of(corpus)
        self.check_language(corpus)
        with connected(scheduler) as client:
            return Features(self, corpus, list(make_parts(self, corpus, cache, progress, client)))

    def check_language(self, corpus: Corpus) -> None:
        """Refuse a corpus that is mostly in another language, and warn of one that is partly so."""
        check_language(corpus, self.language, self.phrasebook.spelling.standard)

    @without_collection()
    def encode(self, dialogues: Corpus) -> Entry:
        """Compute one shard, in the form that the cache holds."""
        encoder, vocabulary, lengths = self.encoder, self.vocabulary, dialogues.lengths
        user, replies = analyse(dialogues, self.phrasebook, self.settings.extractor)
        batch = replace(
            index_passages(user, self.projection(pool_users(user, encoder)), vocabulary, lengths),
            reply=index_passages(
                replies, self.projection(pool_replies(replies, encoder)), vocabulary, lengths
            ),
        )
        return Shard(batch, *(Spans.of([p.candidates for p in side]) for side in (user, replies))).to_entry()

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


def encoder_for(settings: FeatureSettings, device: Device) -> Encoder:
    """Return the encoder that these settings name."""
    return load_encoder(str(settings.encoder), settings.layers, choose_device(device))
