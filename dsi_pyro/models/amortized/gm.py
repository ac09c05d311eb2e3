"""DSI-GM (Min, Qin, Teng, Liu and Zhang, 2020): the prior on z is a mixture, whose components are domains.

::

    w ~ Dirichlet
    for each domain d:     m[d] ~ Normal,  s[d] ~ LogNormal
    for each slot k:       θ[k] ~ Dirichlet,  μ[k] ~ Normal,  σ[k] ~ LogNormal
    for each turn:         d ~ Categorical(w)
                           z ~ Normal(m[d], diag s[d]²),  π = softmax(A z + b)
      for each candidate:  k ~ Categorical(π)
                           value ~ Categorical(θ[k]),  embedding ~ Normal(μ[k], diag σ[k]²)

The discrete d and k are summed out exactly, inside the distributions of ``z``, ``value`` and ``embedding``.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.models.amortized.model import PAPER_SETTINGS, AmortizedModel, AmortizedSpec
from dsi_pyro.models.interface import SlotEvidence
from dsi_pyro.models.priors import Mixture, Prior
from dsi_pyro.models.priors.latent import responsibilities


@dataclass(frozen=True, kw_only=True)
class DSIGM(AmortizedSpec, stored_as="DSIGM"):
    """DSI-GM, whose induced slots are pairs of a domain and a slot. `AmortizedSpec` lists the settings."""

    prior: Prior = field(default=Mixture(16))

    def __post_init__(self) -> None:
        super().__post_init__()
        with seeded(0):  # a user's prior may draw its starting values
            components = self.prior.build(self.latent).components
        if components == 1:
            raise DSIError(f"DSIGM needs a mixture for its domains; use DSIBase with {self.prior}")

    @classmethod
    def paper(cls, **changes: Any) -> DSIGM:
        """Return the paper's likelihood and sizes. It used ``slots=1000`` for SGD."""
        changes.setdefault("prior", Mixture(100))
        return cls(**PAPER_SETTINGS | changes)

    def build(self, sizes: Sizes) -> GMModel:
        """Return a new, untrained model for features of these sizes."""
        return GMModel(self, sizes)


class GMModel(AmortizedModel):
    """The model and guide of DSI-GM."""

    def model(self, batch: Batch) -> None:
        """Run the generative story. Observations that `batch` lacks are simulated."""
        self.register()
        mixture = self.prior()  # Σ w[d] Normal(m[d], diag s[d]²)
        decoders = self.likelihood()  # θ, μ, σ²
        if not batch.turns:
            return
        with poutine.scale(scale=batch.scale):
            with pyro.plate("turns", batch.turns, dim=-1):
                z = pyro.sample("z", mixture)
                pyro.deterministic("domain_probs", responsibilities(mixture, z), event_dim=1)
            self.observe_candidates(batch, z, decoders)

    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return p(d | z) at the guide's mean z, shape (T, D)."""
        with self.frozen():
            return self.prior.responsibilities(self.encoder(batch).mean)

    def slot_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the terms at the guide's mean z, with each turn's most responsible domain."""
        with self.frozen():
            z = self.encoder(batch).mean
            return self._evidence(batch, z, self.prior.responsibilities(z).argmax(-1))

    def sample_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the terms at one draw of z from the guide, with a domain drawn from p(d | z)."""
        with self.frozen():
            z = self.encoder(batch).sample()
            return self._evidence(batch, z, torch.multinomial(self.prior.responsibilities(z), 1).squeeze(-1))
