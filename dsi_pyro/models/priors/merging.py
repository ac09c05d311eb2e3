"""Merge moves for a mixture over z, accepted on the ELBO."""

from __future__ import annotations

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.core.randomness import draw_seed, seeded
from dsi_pyro.models.priors.latent import PriorModule

PARTICLES = 4
REFIT_ROUNDS = 2
PAIRS_TRIED = 6
"""How many of the most overlapping pairs must be refused before the search ends."""


@torch.no_grad()
def merge_components(prior: PriorModule, z: Tensor, scale: float) -> tuple[int, float]:
    """Merge pairs of components greedily. If no merge is kept, the prior is left exactly as it was.

    The guide over z and the decoder stay as they are, so only the prior's terms of the ELBO change. A merged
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
    start, shares = _assess(prior, z, scale, seed)
    best, merges = start, 0
    while pairs := _overlapping_pairs(shares, scale):
        to_beat = max(best, refit(prior, z, shares, scale, seed)[0])
        for into, away in pairs:
            merged = shares.clone()
            merged[:, into] += merged[:, away]
            merged[:, away] = 0
            bound, merged = refit(prior, z, merged, scale, seed)
            if bound > to_beat:
                kept, best, shares, merges = deepcopy(prior.state_dict()), bound, merged, merges + 1
                break
        else:
            break
    prior.load_state_dict(kept)
    return merges, best - start


def refit(prior: PriorModule, z: Tensor, shares: Tensor, scale: float, seed: int = 0) -> tuple[float, Tensor]:
    """Run a few rounds of variational EM from `shares`, shape (T, D), with the largest component first.

    Returns the bound and the new shares. A component that is empty stays so.
    """
    for _ in range(REFIT_ROUNDS):
        shares = shares[:, shares.sum(0).argsort(descending=True, stable=True)]
        prior.spec.initialize(prior.sites, z, scale * shares)
        in_use = shares.sum(0) > 0
        bound, shares = _assess(prior, z, scale, seed)
        shares = shares * in_use
    return bound, shares


def _assess(prior: PriorModule, z: Tensor, scale: float, seed: int) -> tuple[float, Tensor]:
    """Return E log p(z | globals) - KL(q(globals) ‖ p), and the shares softmax(E log p(d, z | globals))."""
    with seeded(seed):
        # The draws' shape is that of particles beside the turns' plate.
        values = {name: site.posterior().sample((PARTICLES, 1)) for name, site in prior.sites.items()}
    joint = prior.spec.distribution(prior.latent, values).log_joint(z)
    fit = scale * float(joint.logsumexp(-1).double().sum()) / PARTICLES
    return fit - sum(float(site.divergence()) for site in prior.sites.values()), joint.mean(0).softmax(-1)


def _overlapping_pairs(shares: Tensor, scale: float) -> list[list[int]]:
    """Rank pairs of components that hold a turn or more by the cosine of their responsibilities."""
    pairs = torch.combinations(torch.nonzero(scale * shares.sum(0) >= 1).squeeze(-1))
    columns = normalize(shares, dim=0)
    overlap = (columns.T @ columns)[pairs[:, 0], pairs[:, 1]]
    return pairs[overlap.argsort(descending=True, stable=True)[:PAIRS_TRIED]].tolist()
