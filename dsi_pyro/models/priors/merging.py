"""Merge moves for a mixture over z, accepted on the ELBO."""

from __future__ import annotations

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.models.priors.latent import PriorModule
from dsi_pyro.models.randomness import draw_seed, seeded

PARTICLES = 4
REFIT_ROUNDS = 3
PAIRS_TRIED = 6
"""How many of the most overlapping pairs must be refused before the search ends."""


@torch.no_grad()
def merge_components(prior: PriorModule, z: Tensor, scale: float) -> tuple[int, float]:
    """Merge pairs of components greedily. If no merge is kept, the prior is left exactly as it was.

    The guide over z and the decoder stay as they are, so the ELBO changes only by `prior_bound`. A merged
    mixture is refitted, so it must beat a refit of the unmerged one as well as that one itself.

    Parameters
    ----------
    prior : PriorModule
    z : Tensor, shape (T, Z)
        A draw from the guide for each of some turns.
    scale : float
        How many training turns each row stands for.

    Returns
    -------
    merges : int
    gain : float
        The rise in the ELBO, in nats.
    """
    seed = draw_seed()
    kept = deepcopy(prior.state_dict())
    start = prior_bound(prior, z, scale, seed)
    shares = prior.responsibilities(z)
    refit(prior, z, shares, scale)
    best, merges = max(start, prior_bound(prior, z, scale, seed)), 0
    pairs = _overlapping_pairs(shares, scale)
    while pairs:
        into, away = pairs.pop(0)
        merged = shares.clone()
        merged[:, into] += merged[:, away]
        merged[:, away] = 0
        refit(prior, z, merged, scale)
        if (bound := prior_bound(prior, z, scale, seed)) > best:
            kept, best, merges = deepcopy(prior.state_dict()), bound, merges + 1
            shares = prior.responsibilities(z)
            pairs = _overlapping_pairs(shares, scale) if merges < prior.components - 1 else []
    prior.load_state_dict(kept)
    return merges, best - start if merges else 0.0


def prior_bound(prior: PriorModule, z: Tensor, scale: float, seed: int) -> float:
    """Estimate the ELBO's terms that depend on the prior: E log p(z | globals) - KL(q(globals) ‖ p)."""
    fit = 0.0
    with seeded(seed):
        for _ in range(PARTICLES):
            values = {name: site.posterior().sample() for name, site in prior.sites.items()}
            fit += float(prior.spec.distribution(prior.latent, values).log_prob(z).double().sum())
    return scale * fit / PARTICLES - sum(float(site.divergence()) for site in prior.sites.values())


def refit(prior: PriorModule, z: Tensor, shares: Tensor, scale: float) -> None:
    """Run a few rounds of EM from `shares`, shape (T, D), with the largest component first."""
    for _ in range(REFIT_ROUNDS):
        shares = shares[:, shares.sum(0).argsort(descending=True, stable=True)]
        prior.spec.initialize(prior.sites, z, scale * shares)
        shares = prior.responsibilities(z) * (shares.sum(0) > 0)


def _overlapping_pairs(shares: Tensor, scale: float) -> list[list[int]]:
    """Rank pairs of components that hold a turn or more by the cosine of their responsibilities."""
    pairs = torch.combinations(torch.nonzero(scale * shares.sum(0) >= 1).squeeze(-1))
    columns = normalize(shares, dim=0)
    overlap = (columns.T @ columns)[pairs[:, 0], pairs[:, 1]]
    return pairs[overlap.argsort(descending=True, stable=True)[:PAIRS_TRIED]].tolist()
