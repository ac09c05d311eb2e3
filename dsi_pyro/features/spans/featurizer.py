"""Learns a lexicon and word vectors from one corpus, and turns any into DSI-State's lattices."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.forking import side_by_side
from dsi_pyro.core.lattice import Form, SpanSizes
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry
from dsi_pyro.features.embedding import Projection
from dsi_pyro.features.featurizer import MIN_CANDIDATES, Featurizer
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.shards import Shard, Spans
from dsi_pyro.features.spans.lexicon import CONTEXT_WORDS, Lexicon, form_name, learn_masker, learn_spelling
from dsi_pyro.features.spans.messages import Indexer, with_hindsight
from dsi_pyro.features.spans.vectors import WordVectors
from dsi_pyro.features.spans.words import split_words
from dsi_pyro.features.spelling import Spelling
from dsi_pyro.features.vocabulary import Vocabulary
from dsi_pyro.text.encoder import Encoder, load_encoder
from dsi_pyro.text.languages import load_language

UNKNOWN = "<unknown>"
REMEMBERED_VECTORS = 50_000


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SpanFeaturizer(Featurizer):
    """The featurizer of DSI-State. The encoder reads each distinct word once, and no whole message.

    Its ``vocabulary`` has the lexicon's strings as its values, and the terms that tell topics as its words.
    A word's vector has a quarter of ``settings.dimensions``.

    Attributes
    ----------
    lexicon : Lexicon
    vectors : WordVectors
    """

    lexicon: Lexicon
    vectors: WordVectors

    @classmethod
    @without_collection()
    def learn(cls, corpus: Corpus, settings: FeatureSettings, device: Device = None) -> SpanFeaturizer:
        """Learn from the text of these dialogues."""
        if settings.extractor != "phrases":
            raise DSIError("DSI-State finds its own spans: an extractor is for the models hmm, gm and base")
        language, place = load_language(settings.language, True), choose_device(device)

        def here() -> tuple[Encoder, Spelling]:
            """Load the encoder in this process, which needs it, while a forked copy learns the masker."""
            encoder = load_encoder(str(settings.encoder), settings.layers, place)
            return encoder, learn_spelling(corpus, language)

        own, masker = side_by_side(here, lambda: learn_masker(corpus, language))
        encoder, spelling = own
        lexicon, said = Lexicon.learn(corpus, spelling, masker, settings)
        if (content := sum(word.content for word in said)) < MIN_CANDIDATES:
            raise DSIError(f"a fit needs at least {MIN_CANDIDATES} content words from users, not {content}")
        vectors = WordVectors.learn(lexicon, said, encoder, settings.dimensions // 4, settings.word_classes)
        return cls._of(settings, lexicon, vectors, encoder.fingerprint, encoder.revision, device)

    @classmethod
    def _of(
        cls, settings: FeatureSettings, lexicon: Lexicon, vectors: WordVectors, *encoder: Any
    ) -> SpanFeaturizer:
        return cls(
            settings,
            Phrasebook(lexicon.spelling, {}, {}, lexicon.masker),
            Vocabulary([UNKNOWN, *lexicon.strings], [UNKNOWN, *lexicon.terms]),
            Projection(vectors.mean, vectors.axes),
            *encoder,
            lexicon=lexicon,
            vectors=vectors,
        )

    @cached_property
    def sizes(self) -> SpanSizes:
        """The sizes to build a model for."""
        vectors, known = self.vectors, self.lexicon.language.knowledge
        return SpanSizes(
            len(self.vocabulary.values),
            vectors.axes.shape[1],
            len(self.vocabulary.words),
            word_class=tuple(vectors.word_class.tolist()),
            content_classes=len(vectors.centres),
            context_words=min(len(vectors.word_class), vectors.first_word + CONTEXT_WORDS),
            conjunctions=tuple(i for i, word in enumerate(self.words) if word in known.conjunctions),
        )

    @cached_property
    def words(self) -> list[str]:
        """The V words of the vocabulary. Forms and rare words have placeholders."""
        rare = [form_name(Form.RARE)] * len(self.vectors.centres)
        return [*map(form_name, Form), *rare, *self.lexicon.words]

    @without_collection()
    def encode(self, dialogues: Corpus) -> Entry:
        """Compute one shard, in the form that the cache holds."""
        encode = partial(self.vectors, lexicon=self.lexicon, encoder=self.encoder)
        indexer = Indexer(self.lexicon, self.vectors, encode)
        batch = indexer(
            [with_hindsight(dialogue, self.lexicon, self.settings.window) for dialogue in dialogues]
        )
        nothing = Spans.of([[]] * batch.turns)
        return Shard(batch, nothing, nothing).to_entry()

    def live_indexer(self) -> Indexer:
        """Return an indexer for single exchanges, which remembers the vectors of the words that it meets."""
        encoder, known = self.encoder, dict[str, tuple[Tensor, Tensor]]()

        def encode(words: list[str]) -> tuple[Tensor, Tensor]:
            if not words:
                return self.vectors(words, self.lexicon, encoder)
            found = {word: entry for word in words if (entry := known.get(word))}
            if new := [word for word in words if word not in found]:
                found |= zip(new, zip(*self.vectors(new, self.lexicon, encoder), strict=True), strict=True)
                if len(known) < REMEMBERED_VECTORS:
                    known.update(found)
            vectors, rare = zip(*map(found.__getitem__, words), strict=True)
            return torch.stack(vectors), torch.stack(rare)

        return Indexer(self.lexicon, self.vectors, encode)

    def value_index(self, text: str) -> int | None:
        """Return the index of a value, as a person would type it, among the strings, or ``None``."""
        words = split_words(text, self.lexicon.spelling)
        return self.lexicon.string_index.get(" ".join(word.standard for word in words))

    def to_entry(self) -> Entry:
        """Return the featurizer as plain data and tensors."""
        data = {
            "settings": asdict(self.settings),
            "lexicon": self.lexicon.to_json(),
            "encoder_fingerprint": self.encoder_fingerprint,
            "encoder_revision": self.encoder_revision,
        }
        return data, dict(vars(self.vectors))

    @classmethod
    def from_entry(cls, data: dict[str, Any], tensors: dict[str, Tensor]) -> SpanFeaturizer:
        """Rebuild a featurizer from `to_entry`."""
        settings = FeatureSettings(**data["settings"])
        lexicon = Lexicon.from_json(data["lexicon"], load_language(settings.language, True))
        encoder = data["encoder_fingerprint"], data["encoder_revision"]
        return cls._of(settings, lexicon, WordVectors(**tensors), *encoder)
