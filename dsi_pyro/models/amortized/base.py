"""DSI-base (Min, Qin, Teng, Liu and Zhang, 2020): one state z for each turn, and no domains.

::

    for each slot k:       θ[k] ~ Dirichlet,  μ[k] ~ Normal,  σ[k] ~ LogNormal
    for each turn:         z ~ Normal(0, I),  π = softmax(A z + b)
      for each candidate:  k ~ Categorical(π)
                           value ~ Categorical(θ[k]),  embedding ~ Normal(μ[k], diag σ[k]²)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.models.amortized.model import AmortizedModel
from dsi_pyro.models.amortized.settings import PAPER_SETTINGS, AmortizedSpec
from dsi_pyro.models.candidates import CandidatePosterior


@dataclass(frozen=True, kw_only=True)
class DSIBase(AmortizedSpec, stored_as="DSIBase"):
    """DSI-base, whose induced slots are the K slots themselves. `AmortizedSpec` lists the settings."""

    display_name = "DSI-base"

    @classmethod
    def paper(cls, **changes: Any) -> DSIBase:
        """Return the paper's likelihood and sizes. It used ``slots=1000`` for SGD."""
        return cls(**PAPER_SETTINGS | changes)

    def build(self, sizes: Sizes) -> BaseModel:
        """Return a new, untrained model for features of these sizes."""
        return BaseModel(self, sizes)


class BaseModel(AmortizedModel):
    """The model and guide of DSI-base."""

    def model(self, batch: Batch) -> None:
        """Run the generative story. Observations that `batch` lacks are simulated."""
        self.register()
        prior = self.prior()
        decoders = self.likelihood()  # θ, μ, σ²
        if not batch.turns:
            return
        with poutine.scale(scale=batch.scale):
            with pyro.plate("turns", batch.turns, dim=-1):
                z = pyro.sample("z", prior)
            self.observe_candidates(batch, z, decoders)

    def posterior(self, batch: Batch, draw: bool = False) -> CandidatePosterior:
        """Return the slot posteriors at the guide's mean z, or at one draw of z."""
        guide = self.latent_posterior(batch)
        return self.posterior_at(batch, guide.sample() if draw else guide.mean)

    def domain_posterior(self, batch: Batch) -> Tensor:
        """Put every turn in the one domain, shape (T, 1)."""
        return torch.ones(batch.turns, 1)
