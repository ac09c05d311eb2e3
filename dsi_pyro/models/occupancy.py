"""How many components of a mixture prior hold turns, and how that count moves with the concentration."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.models.abilities import HasDomains, HasLatent, require
from dsi_pyro.models.amortized.start import sample_dialogues
from dsi_pyro.models.clustering import cluster
from dsi_pyro.models.interface import SlotModel
from dsi_pyro.models.priors import StickBreaking
from dsi_pyro.models.priors.merging import merge_components

THRESHOLD = 0.01


@dataclass(frozen=True)
class Occupancy:
    """The components' shares of the turns.

    Attributes
    ----------
    shares : tuple of float
        Each component's mean responsibility.
    threshold : float
        The share from which a component counts as occupied.
    """

    shares: tuple[float, ...]
    threshold: float

    @property
    def occupied(self) -> list[int]:
        """The components at or above the threshold."""
        return [component for component, share in enumerate(self.shares) if share >= self.threshold]

    def __str__(self) -> str:
        count = f"{len(self.occupied)} of {len(self.shares)}"
        return f"{count} components each hold at least {100 * self.threshold:g}% of the turns"


def occupancy(model: SlotModel, batch: Batch, threshold: float = THRESHOLD) -> Occupancy:
    """Measure the domains' shares of the turns in `batch`."""
    domains = require(model, HasDomains, "has no domains to occupy")
    return _summary(torch.cat([domains.domain_posterior(chunk) for chunk in batch.chunks()]), threshold)


def occupancy_by_concentration(
    model: SlotModel,
    training: Batch,
    concentrations: Iterable[float] = (0.1, 1.0, 10.0, 100.0),
    threshold: float = THRESHOLD,
    seed: int = 0,
) -> dict[float, Occupancy]:
    """Refit a stick-breaking prior alone, at several concentrations. The model isn't changed.

    Each refit starts with every component in use, and merges on the ELBO. The guide and the decoders stay as
    they were trained under the model's own concentration, so full refits may differ by more.
    """
    spec = getattr(model.spec, "prior", None)
    if not isinstance(model, HasLatent) or not isinstance(spec, StickBreaking):
        raise DSIError("only a model with a StickBreaking prior has a concentration")
    found = {}
    for concentration in concentrations:
        with seeded(seed), model.frozen():
            sample = sample_dialogues(training.as_corpus())
            guide = model.latent_posterior(sample)
            z, prior = guide.sample(), replace(spec, concentration=concentration).build(*guide.event_shape)
            shares = one_hot(cluster(guide.mean, spec.components), spec.components).to(z)
            spec.initialize(prior.sites, z, sample.scale * shares)
            merge_components(prior, z, sample.scale)
            found[concentration] = _summary(prior.responsibilities(guide.mean), threshold)
    return found


def _summary(responsibilities: Tensor, threshold: float) -> Occupancy:
    return Occupancy(tuple(responsibilities.mean(0).tolist()), threshold)
