"""The choices that shape features."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Positive, Share, Spec, must_be

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TURNS = 20_000


@dataclass(frozen=True)
class FeatureSettings(Spec, stored_as="FeatureSettings"):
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
    listed, cohesive : float
        For DSI-State. At every cut of a string, one side predicts the whole this often: for the string to be
        listed, and for it to hold together.
    window : int
        For DSI-State. The other speaker's messages in which a copy or an echo counts.
    word_classes : int
        For DSI-State. The classes of content words. Function words have a quarter as many.
    sample_turns : int
        For DSI-State. Of a corpus with more user turns, a fit learns from a random sample of this many, and
        from up to as many more of rare topics. The rest are featurised when they are asked for.
    rare_dialogues, rare_least : int
        For that sample. A topic is rare if it has fewer dialogues there than the first, up to which they are
        then added, and at least the second in the corpus. With a first of 0, nothing is added.
    rare_gain : float
        A rare topic makes its dialogues likelier than the corpus's words do by so many nats a word.
    """

    language: str = "en"
    extractor: Literal["phrases", "linguistic"] = "phrases"
    encoder: str | None = None
    layers: Natural | None = None
    dimensions: Annotated[int, Field(gt=0, multiple_of=4), must_be("a positive multiple of 4")] = 128
    listed: Share = 0.1
    cohesive: Share = 0.75
    window: Natural = 2
    word_classes: Annotated[int, Field(ge=4), must_be("a whole number from 4")] = 64
    sample_turns: Annotated[int, Field(ge=1000), must_be("a whole number from 1000")] = SAMPLE_TURNS
    rare_dialogues: Annotated[int, Field(ge=0), must_be("a whole number from 0")] = 150
    rare_least: Natural = 10
    rare_gain: Positive = 0.55

    def __post_init__(self) -> None:
        if isinstance(self.encoder, os.PathLike):
            object.__setattr__(self, "encoder", os.fspath(self.encoder))
        super().__post_init__()
        language = self.language.lower().replace("_", "-").partition("-")[0]  # "en-GB" is "en"
        if self.extractor == "linguistic" and language != "en":
            raise DSIError("the linguistic extractor reads English only: use the phrases extractor")
        encoder = self.encoder or (ENGLISH_ENCODER if language == "en" else MULTILINGUAL_ENCODER)
        if (folder := Path(encoder).expanduser()).is_dir():
            encoder = str(folder.resolve())  # a run must find it from any working directory
        object.__setattr__(self, "language", language)
        object.__setattr__(self, "encoder", encoder)


def require_encoder_folder(name: str) -> None:
    """Refuse a run's encoder if it was in a folder that is gone."""
    if os.path.isabs(name) and not os.path.isdir(name):
        raise DSIError(f"the run's encoder is not at {name}: give its folder with --encoder")
