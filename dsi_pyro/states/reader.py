"""The one seam between a fit and its states: induction, prediction and live tracking."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.shards import Shard
from dsi_pyro.models.interface import model_name
from dsi_pyro.states.predictions import TurnPrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.tracker import Tracker


@dataclass(frozen=True)
class Reader(ABC):
    """Turns one kind of posterior into slots and states. It is pickled for Dask's workers.

    Attributes
    ----------
    model : SlotModel
    schema : Schema
    readout : ReadOut
    featurizer : Featurizer
    """

    model: Any
    schema: Schema
    readout: ReadOut
    featurizer: Featurizer

    @staticmethod
    @abstractmethod
    def induce(model: Any, features: Features, readout: ReadOut) -> Schema:
        """Return the slots that a model finds in the corpus that it was fitted on."""

    @abstractmethod
    def states(self, dialogues: Corpus, shard: Shard, draw: bool) -> list[list[TurnPrediction]]:
        """Predict every user turn of some dialogues, which have at least one: by the mode, or by a draw."""

    @abstractmethod
    def trackers(self) -> Callable[[], Tracker]:
        """Prepare what all live trackers share, and return the function that makes one."""

    def slot_posterior(self, features: Features) -> pd.DataFrame:
        """Return each mention's probability for each induced slot."""
        raise DSIError(f"{model_name(self.model.spec)} gives no table of slot posteriors")

    @without_collection()
    def predict(
        self, dialogues: Corpus, shard: Shard, draw: int | None = None, number: int = 0
    ) -> list[list[TurnPrediction]]:
        """Return the `states` of the shard with this `number`.

        With a seed in `draw`, all shards rest on one draw of the globals.
        """
        if not shard.batch.turns:
            return [[] for _ in dialogues]
        with ExitStack() as stack, torch.no_grad():
            if draw is not None:
                stack.enter_context(seeded(draw))
                stack.enter_context(self.model.drawn_globals())
                stack.enter_context(seeded(int(np.random.default_rng([draw, number]).integers(2**63))))
            return self.states(dialogues, shard, draw is not None)
