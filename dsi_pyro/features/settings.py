"""The choices that shape features."""

import os
from dataclasses import dataclass
from pathlib import Path

from dsi_pyro.core.errors import DSIError

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EXTRACTORS = ("phrases", "linguistic")


@dataclass(frozen=True)
class FeatureSettings:
    """How text becomes features.

    Attributes
    ----------
    language : str
        A spaCy language code. It picks the tokenizer, the stop words and the default encoder.
    extractor : {"phrases", "linguistic"}
        Repeated phrases, or the paper's tags, entities and noun phrases, which need ``en_core_web_sm``.
    encoder : str, optional
        The name or folder of a `transformers` model.
    layers : int, optional
        How many of its layers to run. The default is the lower half.
    dimensions : int
        E, the width of an embedding: half for the span and a quarter for each neighbour.
    """

    language: str = "en"
    extractor: str = "phrases"
    encoder: str | None = None
    layers: int | None = None
    dimensions: int = 128

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", self.language.lower().replace("_", "-").partition("-")[0])
        default = ENGLISH_ENCODER if self.language == "en" else MULTILINGUAL_ENCODER
        encoder = Path(self.encoder or default).expanduser()
        # A run must find its encoder's folder from any working directory.
        object.__setattr__(
            self, "encoder", str(encoder.resolve() if encoder.is_dir() else self.encoder or default)
        )
        if self.extractor not in EXTRACTORS:
            raise DSIError(f"unknown extractor {self.extractor!r}: choose {' or '.join(EXTRACTORS)}")
        if self.extractor == "linguistic" and self.language != "en":
            raise DSIError("the linguistic extractor reads English only: use the phrases extractor")
        if self.layers is not None and self.layers < 1:
            raise DSIError(f"layers must be 1 or more, not {self.layers}")
        if self.dimensions < 4 or self.dimensions % 4:
            raise DSIError(f"dimensions must be a positive multiple of 4, not {self.dimensions}")


def require_encoder_folder(name: str) -> None:
    """Refuse a run's encoder if it was in a folder that is gone."""
    if os.path.isabs(name) and not os.path.isdir(name):
        raise DSIError(f"the run's encoder is not at {name}: give its folder with --encoder")
