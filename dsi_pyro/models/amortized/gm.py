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
from dsi_pyro.models.amortized.model import AmortizedModel
from dsi_pyro.models.amortized.settings import PAPER_SETTINGS, AmortizedSpec
from dsi_pyro.models.candidates import CandidatePosterior
from dsi_pyro.models.priors import Count, Dirichlet, Mixture, Prior
from dsi_pyro.models.priors.latent import responsibilities


@dataclass(frozen=True, kw_only=True)
class DSIGM(AmortizedSpec, stored_as="DSIGM"):
    """DSI-GM, whose induced slots are pairs of a domain and a slot. `AmortizedSpec` lists the settings."""

    display_name = "DSI-GM"

    # Learned weights would count the turns with no candidate, which the guide must put in one component.
    # That one would then draw the doubtful turns too.
    prior: Prior = field(default=Mixture(Count(1, 30), weights=Dirichlet(mode="fixed")))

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

    @torch.no_grad()
    def posterior(self, batch: Batch, draw: bool = False) -> CandidatePosterior:
        """Return the posteriors at the guide's mean z and its likeliest domain, or at a draw of both."""
        guide = self.latent_posterior(batch)
        probs = self.prior.responsibilities(guide.mean)
        z, domain = guide.mean, probs.argmax(-1)
        if draw:
            z, spoken = guide.sample(), batch.candidate_turn  # a turn with no candidate keeps its mode
            domain[spoken] = torch.multinomial(self.prior.responsibilities(z), 1)[spoken, 0]
        return self.posterior_at(batch, z, probs, domain)

    @torch.no_grad()
    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return p(d | z) at the guide's mean z, shape (T, D), without scoring any candidate."""
        return self.prior.responsibilities(self.latent_posterior(batch).mean)
