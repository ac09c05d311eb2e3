"""`featurize`: the features that a model is fitted on."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.parallel import Scheduler, connected
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry, cached, digest
from dsi_pyro.features.dataset import Features, Split
from dsi_pyro.features.featurizer import Featurizer, encoder_for
from dsi_pyro.features.making import cache_key_text
from dsi_pyro.features.pipeline import make_parts
from dsi_pyro.features.rare_topics import rare_topic_dialogues
from dsi_pyro.features.sampled import SampledFeatures
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.models import ModelSpec
from dsi_pyro.states.registry import featurizer_for
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.languages.identification import check_language, identify_language
from dsi_pyro.text.pretrained import files_stamp

MIN_DIALOGUES = 20
PHRASE_TURNS = 30_000
"""A featurizer learns from this many user turns at most."""

_log = logging.getLogger("dsi_pyro")


def featurize(
    corpus: Corpus,
    model: ModelSpec | None = None,
    *,
    cache: bool = True,
    progress: bool = True,
    device: Device = None,
    scheduler: Scheduler = None,
    **settings: Any,
) -> Features[Featurizer]:
    """Turn a corpus into features to fit on. Gold labels play no part.

    Parameters
    ----------
    corpus : Corpus
    model : ModelSpec, optional
        The model that they are for. Only its class matters. With none, they are the candidates of DSI-HMM,
        DSI-GM and DSI-base. DSI-State has features of its own. Of a large corpus, only those of the
        sample that it learns from are made now, and the rest when they are asked for.
    cache : bool
        Keep the result on disk, so that the same text and settings never run the encoder again.
        Without it, all features are held in memory.
    progress : bool
        Show a progress bar.
    device : str or torch.device, optional
        Where the encoder runs, now and for the text that a fit of these features reads. By default, on a
        GPU if there is one.
    scheduler : str or distributed.Client, optional
        A Dask scheduler, whose workers then encode the shards.
    **settings
        The fields of `FeatureSettings`: ``language``, ``extractor``, ``encoder``, ``layers`` and the rest.
        With no ``language``, it is the one that most of the users write in.

    Raises
    ------
    DSIError
        If the corpus is too small, or is mostly in another language than the one given.
    """
    if model is not None:
        require_spec(model)
    choose_device(device)  # or cached features would put off the refusal of a wrong one
    corpus, kind = Corpus.of(corpus), Featurizer if model is None else featurizer_for(model)
    if len(corpus) < MIN_DIALOGUES:
        raise DSIError(f"a fit needs at least {MIN_DIALOGUES} dialogues, and the corpus has {len(corpus)}")
    random, added = (
        _sample(corpus, settings) if issubclass(kind, SpanFeaturizer) else (range(len(corpus)), [])
    )
    split, places = Split.of(random, added), sorted([*random, *added])
    sample = corpus.sample(PHRASE_TURNS, split.training.tolist())
    if settings.get("language") is None:
        settings["language"] = identify_language(sample)
    chosen = FeatureSettings(**settings)
    check_language(sample, load_language(chosen.language))

    def learn() -> Entry:
        return kind.learn(sample, chosen, device).to_entry()

    with connected(scheduler) as client:  # first, so that a wrong address costs no work
        # Loading the encoder takes seconds, which a fit on cached features needn't spend.
        weights = files_stamp(str(chosen.encoder)) or encoder_for(chosen, device).fingerprint
        key = digest(kind.__qualname__, asdict(chosen), weights, cache_key_text(sample))
        entry = cached(key, learn) if cache else learn()
        learned = replace(kind.from_entry(*entry), device=device)
        read = corpus if len(places) == len(corpus) else Corpus(map(corpus.__getitem__, places))
        parts = list(make_parts(learned, read, cache, progress, client))
    if read is corpus:
        return Features(learned, corpus, parts, split)
    return SampledFeatures.of(corpus, Features(learned, read, parts), torch.tensor(places), split)


def _sample(corpus: Corpus, settings: dict[str, Any]) -> tuple[Sequence[int], list[int]]:
    """Return the places of the random dialogues that DSI-State learns from, and of those added to them."""
    chosen = FeatureSettings(**{name: value for name, value in settings.items() if name != "language"})
    turns = chosen.sample_turns
    while len(random := corpus.choose(turns)) < MIN_DIALOGUES:
        turns *= 2
    if len(random) == len(corpus):
        return random, []
    added = rare_topic_dialogues(corpus, random, chosen)
    news = "Learning from %s random dialogues of the %s, and from %s more of rare topics."
    _log.info(news, *(f"{len(dialogues):,}" for dialogues in (random, corpus, added)))
    return random, added


def require_spec(model: object) -> None:
    """Refuse anything but a model's spec, such as its class or its name."""
    if not isinstance(model, ModelSpec):
        raise DSIError(f"the model must be an object such as DSIState() or DSIHMM(), not {model!r}")
