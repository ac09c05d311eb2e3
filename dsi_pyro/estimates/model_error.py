"""The share of dialogues in which a model finds something: sampling, assignment and the seed together.

The last two are added as departures from the first fit's mode, on the scale φ = arcsin √share. There a rare
slot's departure is comparable with a common one's, and a share of 0 is no special case.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dsi_pyro.estimates.pooling import Array, posterior

PRIOR_FITS = 2
"""The degrees of freedom that a row's variance between seeds borrows from the median row's."""


class Counts(NamedTuple):
    """How many dialogues of each of G groups set each of K rows.

    Attributes
    ----------
    mode : ndarray, shape (K, G)
        In the first fit's predictions.
    drawn : ndarray, shape (R, K, G)
        In draws from that fit's posterior.
    others : ndarray, shape (F - 1, K, G)
        In the other fits' predictions.
    """

    mode: Array
    drawn: Array
    others: Array


def typical_seed_variance(counts: Counts, sizes: Array) -> float:
    """Return the variance of φ between fits, in all groups together, for the median row."""
    if not counts.others.size:
        return 0.0
    overall = np.concatenate([counts.mode[None], counts.others]).sum(-1) / sizes.sum()
    return float(np.median(_angle(overall).var(axis=0, ddof=1)))


def found_shares(
    counts: Counts, sizes: Array, typical: float, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the estimates, shape (K, G), and draws, shape (S, K, G), for groups of these sizes."""
    rates = posterior(counts.mode, sizes, draws, rng)
    angle = _angle(rates.draws)
    if readings := len(counts.drawn):
        # All groups move together: how their departures differ is mostly sampling, which is counted already.
        overall = _angle(
            np.concatenate([counts.mode[None], counts.drawn]).sum(-1, keepdims=True) / sizes.sum()
        )
        half_the_mode = [0.5, *[0.5 / readings] * readings]
        angle += (overall - overall[0])[rng.choice(1 + readings, draws, p=half_the_mode)]
    if len(counts.others):
        every = np.concatenate([counts.mode[None], counts.others])
        own, overall = every / sizes.clip(min=1), every.sum(-1, keepdims=True) / sizes.sum()
        fits = _angle(rates.weight * own + (1 - rates.weight) * overall)  # pooled as the first fit's are
        angle += another_fit(fits - fits[0], typical, draws, rng)
    return rates.estimate, np.sin(angle.clip(0, np.pi / 2)) ** 2


def another_fit(fits: Array, typical: float, draws: int, rng: np.random.Generator) -> Array:
    """Draw what one more fit would give, shape (S, K, G), from what F fits gave, shape (F, K, G).

    This is Student's predictive distribution, with a variance that is shrunk towards `typical`. One set of
    normal weights serves all of a row's groups, so what a seed does to them all cancels in their contrasts.
    """
    count, rows, _ = fits.shape
    centre = fits.mean(0)
    own = np.einsum("skf,fkg->skg", rng.standard_normal((draws, rows, count)), fits - centre)
    borrowed = np.sqrt(PRIOR_FITS * typical) * rng.standard_normal((draws, rows, 1))
    scale = np.sqrt((1 + 1 / count) / rng.chisquare(PRIOR_FITS + count - 1, (draws, rows, 1)))
    return centre + scale * (own + borrowed)


def _angle(share: Array) -> Array:
    return np.arcsin(np.sqrt(share.clip(0, 1)))
