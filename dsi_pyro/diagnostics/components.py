"""Which turns a fit's domains, or its prior's components, take."""

from __future__ import annotations

import torch
from torch import Tensor

from dsi_pyro.models import Batch, SlotModel
from dsi_pyro.models.abilities import HasDomains, HasLatent
from dsi_pyro.models.priors.latent import responsibilities


def component_posterior(model: SlotModel, batch: Batch) -> Tensor | None:
    """Return p(d | turn) for the n turns of which the model observes something, shape (n, D).

    DSI-base may have components, though no domains. A model with neither gives ``None``.
    """
    with model.frozen():
        if isinstance(model, HasLatent):  # the guide gives every turn with no candidate the same z
            z = model.latent_posterior(batch).mean[batch.candidate_turn.unique()]
            return responsibilities(model.latent_prior(), z)
        if isinstance(model, HasDomains):
            return torch.cat([model.domain_posterior(chunk) for chunk in batch.chunks()])
    return None


def overlaps(posterior: Tensor) -> Tensor:
    """Return the Bhattacharyya coefficient of p(turn | d) for every two components, shape (D, D).

    By Bayes's rule, p(turn | d) over the turns at hand is a column of `posterior`, shape (n, D), normalised.
    """
    roots = (posterior.double() / posterior.double().sum(0).clamp(min=1e-300)).sqrt()
    return roots.T @ roots
