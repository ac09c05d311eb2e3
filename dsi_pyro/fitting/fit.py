"""`Fit`: a trained model with its induced slots, which is the object that a user holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, check_file
from dsi_pyro.core.parallel import Scheduler
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.fitting.saving import to_run
from dsi_pyro.inference import History
from dsi_pyro.inference.own_guide import Guide, adopt_guide, require_own_guide
from dsi_pyro.models import SlotModel
from dsi_pyro.models.interface import model_name
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import write_run
from dsi_pyro.states.display import summary_html
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.masking import masked_prediction, without_dropped
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.registry import featurizer_for, reader_for, readout_for
from dsi_pyro.states.review import Changes, review
from dsi_pyro.states.schema import Decision, Schema
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.stream import Stream
from dsi_pyro.states.tracked import with_tallies
from dsi_pyro.states.tracker import Tracker
from dsi_pyro.states.value_review import value_table
from dsi_pyro.text.private import Masker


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
    taught : frozenset of str
        Those of the labelled dialogues that it was given.
    labelled : Corpus or None
        Those dialogues. A fit that was loaded has none.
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
    taught: frozenset[str] = frozenset()
    labelled: Corpus | None = None

    @classmethod
    def from_model(
        cls,
        model: SlotModel,
        features: Features,
        *,
        guide: Guide | None = None,
        history: History | None = None,
        readout: ReadOut | None = None,
        seed: int | None = None,
    ) -> Fit:
        """Make a fit of a model that was trained on these features, such as in a loop of your own.

        If the loop had a guide of your own, such as an ``AutoGuide``, pass it as `guide`. The model then
        takes over what it learned. It is called on ``features.training``.
        """
        if type(features.featurizer) is not featurizer_for(model.spec):
            name = model_name(model.spec)
            raise DSIError(f"these are not the features of {name}: give featurize the model too")
        if guide is None:
            require_own_guide(model)
        else:
            adopt_guide(model, guide, features.training)
        readout = readout or readout_for(model.spec)
        schema = _induced(model.eval(), features, readout)
        corpus, split = features.corpus, features.split
        served = [*split.training.tolist(), *split.stopping.tolist()] if split else range(len(corpus))
        learned = signatures(map(corpus.__getitem__, served))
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
        given, cache = self._usable(data), cache and _may_cache(self.features if data is None else data)
        if isinstance(given, Features) and given.sample is not given and given.is_cached:
            given = given.corpus  # most have no features yet, and a stream makes them as it goes
        return Stream(self.reader(), given, draw, cache, scheduler)

    def tracker(self) -> Tracker:
        """Return a tracker for one new dialogue. All of a fit's trackers share the first one's tables."""
        return self._new_tracker()

    @cached_property
    def _new_tracker(self) -> Callable[[], Tracker]:
        return self.reader().trackers()

    def reader(self) -> Reader:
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

    def values(self) -> pd.DataFrame:
        """Return a row for each value of each slot, with its alias, its move or its drop if it has one."""
        return value_table(self.schema)

    def slot_posterior(self, data: Features | Corpus | None = None) -> pd.DataFrame:
        """Return each candidate's probability for each induced slot: C rows, and a column for each slot.

        ``model.slot_evidence(features.batch)`` has the log terms that it is made of.
        """
        return self.reader().slot_posterior(self.transform(data))

    def with_readout(self, **changes: Any) -> Fit:
        """Return this fit with other `ReadOut` settings.

        Changing ``junk``, ``merging``, ``offers`` or ``synonyms`` induces the slots anew, which needs the
        fitted features, and starts with no review.
        """
        readout = replace(self.readout, **changes)
        inducing = "junk", "merging", "offers", "synonyms"
        if all(getattr(readout, part) == getattr(self.readout, part) for part in inducing):
            return replace(self, readout=readout)
        schema = _induced(self.model, self.transform(), readout)
        return replace(self, readout=readout, schema=schema, earlier_reviews=())

    def write_slots(self, path: PathLike, overwrite: bool = False, *, values: bool = False) -> None:
        """Write a sheet to review (``.csv``, ``.xlsx``), or the kept slots as SGD's schema (``.json``).

        A file that exists may hold a person's edits, so it is replaced only with `overwrite`. A workbook
        has a tab of slots and one of values. A CSV file has the slots, or with `values` the values.
        """
        check_file(path, overwrite)
        write_slots(self.schema, path, values)

    def reviewed(self, changes: Changes, *, encoding: str = "utf-8") -> Fit:
        """Return this fit with decisions on slots and on their values. The others stay as they are.

        Parameters
        ----------
        changes : path-like, DataFrame or mapping
            An edited sheet from `write_slots`, an edited table from `slots` or `values`, or a mapping. That
            takes a slot's id to a name, ``False`` to drop, ``True`` to keep, or a `Decision`. Slots with one
            name are merged. It takes a pair of a slot's id or name and a value to the slot that the value
            moves to, an `Alias`, ``False`` to drop, or ``True`` to have it as it was said. It adds a
            slot for a schema-guided tracker by taking ``"new: NAME"`` to a description.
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
        return to_run(*parts, self.seed, self.earlier_reviews, self.learned, self.taught)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_new_tracker"}

    def _repr_html_(self) -> str:
        return summary_html(self.model.spec, self.schema, self.history)

    def __repr__(self) -> str:
        kept = sum(map(len, self.schema.kept))
        return (
            f"Fit({type(self.model.spec).__name__}, {kept} slots, domains: {', '.join(self.schema.domains)})"
        )


@without_collection()
def _induced(model: SlotModel, features: Features, readout: ReadOut) -> Schema:
    """Return a model's slots, with how the fitted dialogues use each."""
    reader = reader_for(model)
    schema = reader.induce(model, features, readout)
    return with_tallies(reader(model, schema, readout, features.featurizer), features)


def _may_cache(data: Features | Corpus | None) -> bool:
    return not isinstance(data, Features) or data.is_cached
