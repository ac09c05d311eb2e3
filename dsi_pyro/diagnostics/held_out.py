"""A model's log likelihood of held-out dialogues, and whether its importance sampling can be trusted."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np
import pyro
import torch
from numpy.typing import NDArray
from pydantic import Field
from pyro import poutine
from pyro.ops.stats import fit_generalized_pareto
from torch import Tensor

from dsi_pyro.core.settings import check, must_be
from dsi_pyro.models import Batch, SlotModel, seeded
from dsi_pyro.models.abilities import HasLikelihood, ImportanceSampled, require
from dsi_pyro.models.importance import CHUNK_DIALOGUES, estimated_log_likelihood

HIGH_K = 0.7
Samples = Annotated[int, Field(ge=25), must_be("a whole number of 25 or more")]
"""With fewer, the tail of the weights has under five points."""


class HeldOut(NamedTuple):
    """One fit's scores on N dialogues.

    Attributes
    ----------
    log_likelihood, turns : ndarray, shape (N,)
        Each dialogue's log density in nats, and its number of user turns.
    pareto_k : ndarray
        For each turn that has candidates. Empty if the likelihood takes no sampling.
    """

    log_likelihood: NDArray[np.float64]
    turns: NDArray[np.int64]
    pareto_k: NDArray[np.float64]

    @property
    def high_k(self) -> float:
        """The share of those turns whose Pareto k is above 0.7, or NaN if the likelihood is exact."""
        return float(np.mean(~(self.pareto_k <= HIGH_K))) if len(self.pareto_k) else math.nan


def held_out(model: SlotModel, batch: Batch, samples: int = 500) -> HeldOut:
    """Score dialogues with no training weights, and with the globals at their central values.

    Where there is a z, each turn's density is the plain mean of `samples` importance weights from the guide.
    """
    check(Samples, samples=samples)
    scorer = require(
        model, HasLikelihood, "has no log_likelihood, so it can't be scored on held-out dialogues"
    )
    totals = []
    shapes: list[float] = []
    for chunk in batch.chunks(CHUNK_DIALOGUES):
        if isinstance(scorer, ImportanceSampled):
            weights = scorer.log_importance_weights(chunk, samples)
            totals.append(estimated_log_likelihood(weights.double(), chunk))
            shapes += map(pareto_k, weights.T[chunk.candidate_turn.unique()])
        else:
            totals.append(scorer.log_likelihood(chunk).detach().double())
    lengths = torch.bincount(batch.turn_dialogue, minlength=batch.dialogues)
    return HeldOut(torch.cat(totals).numpy(), lengths.numpy(), np.array(shapes))


def pareto_k(log_weights: Tensor) -> float:
    """Estimate the shape of the tail of importance weights, given their logarithms, of shape (S,)."""
    tail = math.ceil(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    largest = log_weights.double().topk(tail + 1).values
    weights = (largest - largest[0]).exp()
    if weights[-1] > 0.99:  # all but equal, as under an exact guide, so there is no tail to fit
        return -math.inf
    # The floor keeps the fit defined where one weight dwarfs the others.
    return fit_generalized_pareto((weights[:-1] - weights[-1]).clamp(min=1e-100))[0]


def observed_sites(model: SlotModel, batch: Batch) -> list[str]:
    """Return the names of the sites that the model's likelihood covers."""
    with model.frozen(), seeded(0), pyro.get_param_store().scope():
        held = {name: site.value for name, site in model.globals().items()}
        # Some latent sites, such as DSI-State's mentions, can be drawn only by the guide.
        guided = poutine.replay(model.model, poutine.trace(model.guide).get_trace(batch))
        trace = poutine.trace(poutine.condition(guided, held)).get_trace(batch)
    names = (name for name in trace.observation_nodes if name not in held)
    return sorted(name for name in names if not (trace.nodes[name]["infer"] or {}).get("_deterministic"))
