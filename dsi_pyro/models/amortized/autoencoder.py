"""The parts of DSI-base and DSI-GM: a prior on z, an encoder from a turn to z, and decoders from z."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.models.amortized.likelihoods import Likelihood, Marginal, Pooled
from dsi_pyro.models.amortized.networks import TurnEncoder
from dsi_pyro.models.amortized.settings import AmortizedSpec
from dsi_pyro.models.candidates import CandidateModel
from dsi_pyro.models.priors import Count, Global, Mixture
from dsi_pyro.models.priors.mixtures import domain_bounds


class Autoencoder(CandidateModel):
    """A model with a state z for each turn. It is built in evaluation mode: `train()` turns dropout on.

    Attributes
    ----------
    prior : PriorModule
    slot_logits : torch.nn.Linear
        π = softmax(slot_logits(z)).
    likelihood : Likelihood
    encoder : TurnEncoder
    """

    spec: AmortizedSpec

    def __init__(self, spec: AmortizedSpec, sizes: Sizes) -> None:
        super().__init__(spec, sizes)
        self.seed_values: Sequence[Sequence[int]] = ()
        self.prior = spec.prior.build(spec.latent)
        self.slot_logits = nn.Linear(spec.latent, spec.slots)
        pooled = spec.likelihood == "pooled"
        self.likelihood: Likelihood = (Pooled if pooled else Marginal)(spec, sizes)
        self.encoder = TurnEncoder(sizes, spec.hidden, spec.latent, spec.dropout, batch_norm=pooled)
        self.eval()

    def set_domains(self, domains: int) -> None:
        """Give a `Mixture` whose size is open as near this many components as it may have, untrained."""
        if isinstance(prior := self.spec.prior, Mixture) and (bounds := domain_bounds(prior)):
            self.prior = replace(prior, components=Count(*[bounds.clip(domains)] * 2)).build(self.spec.latent)
            self.prior.train(self.training)

    def log_slot_weights(self, z: Tensor) -> Tensor:
        """Return log π, shape (..., K), for z of shape (..., Z)."""
        return self.slot_logits(z).log_softmax(-1)

    def latent_posterior(self, batch: Batch) -> Any:
        """Return q(z | turn), with batch shape (T,) and event shape (Z,)."""
        with self.frozen():
            return self.encoder(batch)

    def latent_prior(self) -> Any:
        """Return p(z) at the globals' values."""
        return self.prior.distribution()

    def component_weights(self) -> Tensor:
        """Return the weights of the components of p(z), shape (D,)."""
        return self.prior.weights()

    def component_sites(self) -> list[Global]:
        """Return the globals of p(z)."""
        return list(self.prior.sites.values())

    def weight_roles(self) -> dict[str, nn.Module | Tensor]:
        """Return the networks' layers by the names that runs store them under."""
        return {"slot_logits": self.slot_logits, **self.likelihood.roles(), **self.encoder.roles()}
