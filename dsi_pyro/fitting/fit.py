"""`fit`, and the `Fit` that it returns: the object that a user holds."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, check_file
from dsi_pyro.core.parallel import Scheduler, connected
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.fitting.featurizing import featurize, require_spec
from dsi_pyro.fitting.saving import to_run
from dsi_pyro.inference import History, Training, elbo_terms, start_model, train
from dsi_pyro.models import DSIHMM, DSIState, ModelSpec, SlotModel
from dsi_pyro.models.interface import model_name
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import write_run
from dsi_pyro.states.display import summary_html
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.masking import masked_prediction, without_dropped
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.registry import featurizer_for, reader_for
from dsi_pyro.states.review import Changes, review
from dsi_pyro.states.schema import Decision, Schema
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.tracker import Tracker
from dsi_pyro.text.private import Masker

DIALOGUES_PER_TOPIC = 100

_log = logging.getLogger("dsi_pyro")


def fit(
    data: Features | Corpus,
    model: ModelSpec | None = None,
    *,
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
    seed : int
        One seed gives one result.
    training : Training, optional
    readout : ReadOut, optional
    start : Fit, optional
        A fit of the same features to start from. It isn't changed.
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
    if start is not None:
        require_same_features(start, spec)
    if restarts < 1:
        raise DSIError(f"restarts must be 1 or more, not {restarts}")
    features = _features_for(spec, data, progress is not False, device, scheduler)
    place = choose_device(features.featurizer.device if device is None else device)
    if start is not None and start.featurizer.fingerprint != features.featurizer.fingerprint:
        raise DSIError(
            "cannot start from that fit: it was made from other features, or by an earlier release. "
            "Fit once without a start."
        )
    if (dialogues := len(features.corpus)) < DIALOGUES_PER_TOPIC:
        advice = "%d dialogues can do for one topic. To tell topics apart, give about %d for each."
        _log.warning(advice, dialogues, DIALOGUES_PER_TOPIC)
    fitted, stopping, origin = features.stored_training(), features.stopping, start.model if start else None
    seed_values = _seed_values(spec, features.featurizer)
    runs: list[tuple[float, int, SlotModel, History]] = []
    files = []
    for number in range(seed, seed + restarts):
        path = checkpoint if checkpoint is None or restarts == 1 else f"{os.fspath(checkpoint)}.{number}"
        files.append(path)
        try:
            module = start_model(spec, features.sizes, fitted, number, seed_values=seed_values, start=origin)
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
    del fitted  # or it would be in memory beside the tables that induction makes
    _, number, module, history = runs[0]
    finish = partial(Fit.from_model, module, features, history=history, readout=readout, seed=number)
    try:
        result = finish()
    except KeyboardInterrupt:
        # The training would be lost for want of a few seconds. A second Ctrl-C gets through.
        result = finish()
    if start is not None:
        result = replace(result, learned=result.learned | start.learned)
    if history.interrupted:
        _log.warning("Training was interrupted: this is the best fit so far.")
    if not (keep_checkpoint or history.interrupted):
        for file in filter(None, files):
            Path(file).unlink(missing_ok=True)
    return result


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A trained model, with its induced slots.

    Attributes
    ----------
    featurizer : Featurizer
    model : SlotModel
        The Pyro model and guide. ``model.spec`` has its priors.
    history : History
    schema : Schema
    readout : ReadOut
    seed : int or None
    features : Features or None
        What it was fitted on. A fit that was loaded has none.
    earlier_reviews : tuple of mapping of str to Decision
        The decisions that were in force before each review.
    learned : frozenset of str
        The `signatures` of the dialogues that served training or early stopping. A version 1 run has none.
    """

    featurizer: Featurizer
    model: SlotModel
    history: History
    schema: Schema
    readout: ReadOut = field(default_factory=ReadOut)
    seed: int | None = None
    features: Features | None = None
    earlier_reviews: tuple[Mapping[str, Decision], ...] = ()
    learned: frozenset[str] = frozenset()

    @classmethod
    def from_model(
        cls,
        model: SlotModel,
        features: Features,
        *,
        history: History | None = None,
        readout: ReadOut | None = None,
        seed: int | None = None,
    ) -> Fit:
        """Make a fit of a model that was trained on these features, such as in a loop of your own."""
        readout = readout or ReadOut()
        schema = reader_for(model).induce(model.eval(), features, readout)
        reserved = set(features.split.reserved.tolist()) if features.split else set()
        learned = signatures(each for place, each in enumerate(features.corpus) if place not in reserved)
        return cls(
            features.featurizer, model, history or History(), schema, readout, seed, features, learned=learned
        )

    def transform(self, data: Features | Corpus | None = None) -> Features:
        """Return features that this fit's model can read: by default, those that it was fitted on."""
        given = self._usable(data)
        return (
            given if isinstance(given, Features) else self.featurizer.transform(given, cache=_may_cache(data))
        )

    def predict(
        self,
        data: Features | Corpus | None = None,
        *,
        draw: int | None = None,
        cache: bool = True,
        scheduler: Scheduler = None,
    ) -> list[DialoguePrediction]:
        """Return every user turn's update and state. The arguments are those of `stream`."""
        return list(self.stream(data, draw=draw, cache=cache, scheduler=scheduler))

    def stream(
        self,
        data: Features | Corpus | None = None,
        *,
        draw: int | None = None,
        cache: bool = True,
        scheduler: Scheduler = None,
    ) -> Iterator[DialoguePrediction]:
        """Yield the predictions one dialogue at a time, in bounded memory. None looks at a later turn.

        Parameters
        ----------
        data : Corpus or Features, optional
            By default, the fitted dialogues.
        draw : int, optional
            A seed. With it, the states are one draw from the posterior, and not its mode.
        cache : bool
            Keep a corpus's features on disk.
        scheduler : str or distributed.Client, optional
            A Dask scheduler, whose workers then featurise and predict.
        """
        given, reader = self._usable(data), self._reader()

        def predictions() -> Iterator[DialoguePrediction]:
            with connected(scheduler) as client:
                if isinstance(given, Features):
                    shards = given.shards()
                else:
                    shards = self.featurizer.stream(given, cache=cache and _may_cache(data), scheduler=client)
                yield from reader.predict(shards, draw, client)

        return predictions()

    def tracker(self) -> Tracker:
        """Return a tracker for one new dialogue. All of a fit's trackers share the first one's tables."""
        return self._new_tracker()

    @cached_property
    def _new_tracker(self) -> Callable[[], Tracker]:
        return self._reader().trackers()

    def _reader(self) -> Reader:
        """Return all that knows what the model's posteriors mean."""
        return reader_for(self.model)(self.model, self.schema, self.readout, self.featurizer)

    def _usable(self, data: Features | Corpus | None) -> Features | Corpus:
        """Return features that the model can read, or else the dialogues to make them from."""
        data = self.features if data is None else data
        if data is None:
            raise DSIError("a loaded fit doesn't hold its dialogues: pass some")
        if not isinstance(data, Features):
            return Corpus.of(data)
        if data.featurizer.fingerprint == self.featurizer.fingerprint:
            return data
        return self.features if self.features and self.features.corpus is data.corpus else data.corpus

    @cached_property
    def masker(self) -> Masker:
        """What a report or a plot may show of a text: nothing private, and no value of a dropped slot."""
        return without_dropped(self.featurizer.masker, self.schema)

    def masked(self, prediction: DialoguePrediction) -> DialoguePrediction:
        """Return one of this fit's predictions as it may be shared: masked, and with no id or metadata."""
        return masked_prediction(prediction, self.masker, self.schema)

    def slots(self) -> pd.DataFrame:
        """Return the induced slots, the likeliest first, followed by the requests and the junk."""
        return self.schema.table()

    def slot_posterior(self, data: Features | Corpus | None = None) -> pd.DataFrame:
        """Return each candidate's probability for each induced slot: C rows, and a column for each slot.

        ``model.slot_evidence(features.batch)`` has the log terms that it is made of.
        """
        return self._reader().slot_posterior(self.transform(data))

    def with_readout(self, **changes: Any) -> Fit:
        """Return this fit with other `ReadOut` settings.

        Changing ``junk``, ``merging`` or ``offers`` induces the slots anew, which needs the fitted features,
        and starts with no review.
        """
        readout = replace(self.readout, **changes)
        if all(
            getattr(readout, part) == getattr(self.readout, part) for part in ("junk", "merging", "offers")
        ):
            return replace(self, readout=readout)
        schema = self._reader().induce(self.model, self.transform(), readout)
        return replace(self, readout=readout, schema=schema, earlier_reviews=())

    def write_slots(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a sheet to review (``.csv``, ``.xlsx``), or the kept slots as SGD's schema (``.json``).

        A file that exists may hold a person's edits, so it is replaced only with `overwrite`.
        """
        check_file(path, overwrite)
        write_slots(self.schema, path)

    def reviewed(self, changes: Changes, *, encoding: str = "utf-8") -> Fit:
        """Return this fit with slots named, merged, dropped or given a constant. The others stay as they are.

        Parameters
        ----------
        changes : path-like, DataFrame or mapping
            An edited sheet from `write_slots`, an edited table from `slots`, or a mapping from slot ids to
            a name, ``False`` to drop, ``True`` to keep, or a `Decision`. Slots with one name are merged.
        encoding : str
            Of a CSV file.
        """
        schema = review(self.schema, changes, encoding)
        return replace(self, schema=schema, earlier_reviews=(*self.earlier_reviews, self.schema.decisions))

    def unreviewed(self) -> Fit:
        """Return this fit with no decision in force: its slots have their ids, and no names."""
        return replace(self, schema=self.schema.reviewed({}))

    def before_review(self) -> Fit:
        """Return this fit as it was before its last review."""
        if not self.earlier_reviews:
            raise DSIError("this fit has no review to undo")
        *earlier, last = self.earlier_reviews
        return replace(self, schema=self.schema.reviewed(last), earlier_reviews=tuple(earlier))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, which `load` reads: a folder that only you can read, whole or not at all.

        Parameters
        ----------
        path : path-like
            A new or empty folder.
        overwrite : bool
            Replace a fit's run that is there. Nothing else is ever deleted.
        """
        write_run(self.to_run(), path, overwrite)

    def to_run(self) -> Run:
        """Return the plain data that `save` writes, which another run can also hold."""
        parts = self.featurizer, self.model, self.history, self.schema, self.readout
        return to_run(*parts, self.seed, self.earlier_reviews, self.learned)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_new_tracker"}

    def _repr_html_(self) -> str:
        return summary_html(self.model.spec, self.schema, self.history)

    def __repr__(self) -> str:
        kept = sum(map(len, self.schema.kept))
        return (
            f"Fit({type(self.model.spec).__name__}, {kept} slots, domains: {', '.join(self.schema.domains)})"
        )


def require_same_features(start: Fit, spec: ModelSpec) -> None:
    """Refuse to start a model from a fit that has another kind of features."""
    if type(start.featurizer) is not featurizer_for(spec):
        ours, theirs = model_name(spec), model_name(start.model.spec)
        raise DSIError(f"{ours} cannot start from a fit of {theirs}, which has other features")


def _default_model(data: Features | Corpus, start: Fit | None) -> ModelSpec:
    if start is not None:
        return start.model.spec
    if isinstance(data, Features) and data.featurizer.settings.extractor != "phrases":
        _log.warning("Fitting DSI-HMM, since DSI-State takes no extractor.")
        return DSIHMM()
    return DSIState()


def _features_for(
    spec: ModelSpec, data: Features | Corpus, progress: bool, device: Device, scheduler: Scheduler
) -> Features:
    make = partial(featurize, model=spec, progress=progress, scheduler=scheduler)
    if not isinstance(data, Features):
        return make(data, device=device)
    given = data.featurizer
    if type(given) is featurizer_for(spec):
        return data
    return make(data.corpus, cache=data.is_cached, device=device or given.device, **asdict(given.settings))


def _may_cache(data: Features | Corpus | None) -> bool:
    return not isinstance(data, Features) or data.is_cached


def _seed_values(spec: ModelSpec, featurizer: Featurizer) -> list[list[int]]:
    indices = (
        [featurizer.value_index(value) for value in seed.values] for seed in getattr(spec, "seeds", ())
    )
    return [sorted({index for index in found if index is not None}) for found in indices]
