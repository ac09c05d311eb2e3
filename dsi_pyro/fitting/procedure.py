"""`fit`: from dialogues to a `Fit`, by featurising, starting, training and inducing the slots."""

from __future__ import annotations

import logging
import os
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import cast

import pandas as pd

from dsi_pyro.core.allocation import return_freed_memory
from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.parallel import Scheduler
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.fitting.carrying import carry_over
from dsi_pyro.fitting.featurizing import featurize, require_spec
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.inference import History, Training, elbo_terms, start_model, train
from dsi_pyro.models import DSIHMM, DSIState, ModelSpec, SlotModel
from dsi_pyro.models.abilities import TakesLabels
from dsi_pyro.models.interface import model_name
from dsi_pyro.states.alignment import align
from dsi_pyro.states.labels import read_labels
from dsi_pyro.states.registry import featurizer_for, reader_for
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.text.encoder import load_encoder
from dsi_pyro.text.languages.identification import unload_identifier

DIALOGUES_PER_TOPIC = 100
LARGE_SHARDS = 4
"""A fit of this many shards frees the readers of text. A smaller one would mostly lose time reloading."""

_log = logging.getLogger("dsi_pyro")


def fit(
    data: Features | Corpus,
    model: ModelSpec | None = None,
    *,
    labelled: PathLike | pd.DataFrame | Corpus | None = None,
    seed: int = 0,
    training: Training | None = None,
    readout: ReadOut | None = None,
    start: Fit | None = None,
    restarts: int = 1,
    checkpoint: PathLike | None = None,
    keep_checkpoint: bool = False,
    progress: bool | None = None,
    device: Device = None,
    scheduler: Scheduler = None,
) -> Fit:
    """Fit a model by SVI, and induce its slots. Ctrl-C during training returns the best fit so far.

    Parameters
    ----------
    data : Features or Corpus
        A corpus is featurised with the default settings. For others, pass ``featurize(corpus, model, ...)``.
        Features that were made for another kind of model are made again, with their settings.
    model : ModelSpec, optional
        `DSIState`, `DSIHMM`, `DSIGM`, `DSIBase` or a model of your own, with its priors. The default is that
        of `start`, or `DSIHMM` for the linguistic extractor's features, or else `DSIState`.
    labelled : path-like, DataFrame or Corpus, optional
        Dialogues with states, as `read_labels` takes them, which DSI-State observes. They may be among `data`
        too, and may have unlabelled turns. Their slots go by their names, and the others are still induced.
    seed : int
        One seed gives one result.
    training : Training, optional
    readout : ReadOut, optional
    start : Fit, optional
        An earlier fit, which isn't changed. The slots that are still there keep its ids and decisions, as in
        `carry_over`. If it has the same features, training starts from its weights.
    restarts : int
        Fit with this many consecutive seeds, and keep the one with the best held-out ELBO.
    checkpoint : path, optional
        A file from which a fit that was stopped carries on. Each restart adds its seed to the name.
    keep_checkpoint : bool
        Leave it when the fit is finished, so that a failure to save the fit costs no training.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    device : str or torch.device, optional
        Where SVI runs, and the encoder for a corpus. By default, where the features were told to be made, or
        else on a GPU if there is one. The fitted model is on the CPU either way.
    scheduler : str or distributed.Client, optional
        A Dask scheduler, whose workers featurise a corpus.
    """
    spec = _default_model(data, start) if model is None else model
    require_spec(spec)
    taught = None if labelled is None else labels_for(spec, labelled)
    if restarts < 1:
        raise DSIError(f"restarts must be 1 or more, not {restarts}")
    features = _features_for(spec, data, start, progress is not False, device, scheduler)
    place = choose_device(features.featurizer.device if device is None else device)
    earlier = start
    if start is not None and start.featurizer.fingerprint != features.featurizer.fingerprint:
        start = None  # its weights are those of another vocabulary
    if (dialogues := len(features.corpus)) < DIALOGUES_PER_TOPIC:
        advice = "%d dialogues can do for one topic. To tell topics apart, give about %d for each."
        _log.warning(advice, dialogues, DIALOGUES_PER_TOPIC)
    observed = align(features.featurizer.transform(taught, cache=False)) if taught else None
    if len(features.sample.parts) >= LARGE_SHARDS:
        _unload_readers()
    fitted = features.stored_training()
    stopping, origin = features.stopping, start.model if start else None
    seed_values = _seed_values(spec, features.featurizer)
    runs: list[tuple[float, int, SlotModel, History]] = []
    files = []
    for number in range(seed, seed + restarts):
        path = checkpoint if checkpoint is None or restarts == 1 else f"{os.fspath(checkpoint)}.{number}"
        files.append(path)
        try:
            module = start_model(
                spec, features.sizes, fitted, number, seed_values=seed_values, start=origin, labelled=observed
            )
            reader_for(module)  # a model that has no reader is refused before it is trained
            history = train(
                module,
                fitted,
                stopping,
                training,
                number,
                checkpoint=path,
                keep_checkpoint=True,
                progress=progress,
                device=place,
            )
            score = 0.0
            if restarts > 1:
                score = elbo_terms(module, stopping, history.weights, with_globals=False)["elbo"]
            runs = [max([*runs, (score, number, module, history)], key=lambda run: run[0])]
            interrupted = history.interrupted
        except KeyboardInterrupt:
            if not runs:
                raise
            interrupted = True
        if interrupted:
            runs[0][-1].stopped = "interrupted"  # even if the best seed had finished, the fit has not
            break
    _, number, module, history = runs[0]
    if taught:
        with seeded(number):
            cast(TakesLabels, module).learn_conventions(fitted.sample)
    del fitted  # or it would be in memory beside the tables that induction makes
    return_freed_memory()
    finish = partial(Fit.from_model, module, features, history=history, readout=readout, seed=number)
    try:
        result = finish()
    except KeyboardInterrupt:
        # The training would be lost for want of a few seconds. A second Ctrl-C gets through.
        result = finish()
    if taught:
        known = signatures(taught)
        result = replace(result, learned=result.learned | known, taught=known, labelled=taught)
    if earlier is not None:
        result = carry_over(result, earlier)
    if start is not None:
        result = replace(result, learned=result.learned | start.learned, taught=result.taught | start.taught)
    if history.interrupted:
        _log.warning("Training was interrupted: this is the best fit so far.")
    if not (keep_checkpoint or history.interrupted):
        for file in filter(None, files):
            Path(file).unlink(missing_ok=True)
    return result


def labels_for(spec: ModelSpec, labelled: PathLike | pd.DataFrame | Corpus) -> Corpus:
    """Read labelled dialogues, or refuse them if this model could learn nothing from them."""
    if not isinstance(spec, DSIState):
        raise DSIError(f"{model_name(spec)} takes no labels: fit DSI-State")
    corpus = read_labels(labelled)
    states = (turn.state or {} for dialogue in corpus for turn in dialogue.user_turns)
    if not any(value.strip() for state in states for values in state.values() for value in values):
        raise DSIError("the labelled dialogues give no slot a value, so there is nothing to learn from them")
    return corpus


def _default_model(data: Features | Corpus, start: Fit | None) -> ModelSpec:
    if start is not None:
        return start.model.spec
    if isinstance(data, Features) and data.featurizer.settings.extractor != "phrases":
        _log.warning("Fitting DSI-HMM, since DSI-State takes no extractor.")
        return DSIHMM()
    return DSIState()


def _features_for(
    spec: ModelSpec,
    data: Features | Corpus,
    start: Fit | None,
    progress: bool,
    device: Device,
    scheduler: Scheduler,
) -> Features:
    make = partial(featurize, model=spec, progress=progress, scheduler=scheduler)
    if not isinstance(data, Features):
        return make(data, device=device, **asdict(start.featurizer.settings) if start else {})
    given = data.featurizer
    if type(given) is featurizer_for(spec):
        return data
    return make(data.corpus, cache=data.is_cached, device=device or given.device, **asdict(given.settings))


def _unload_readers() -> None:
    """Free the models that read text, which training doesn't use. Beside a large fit, reloading is quick."""
    unload_identifier()
    load_encoder.cache_clear()
    return_freed_memory()


def _seed_values(spec: ModelSpec, featurizer: Featurizer) -> list[list[int]]:
    indices = (
        [featurizer.value_index(value) for value in seed.values] for seed in getattr(spec, "seeds", ())
    )
    return [sorted({index for index in found if index is not None}) for found in indices]
