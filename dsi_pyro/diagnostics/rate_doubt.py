"""How far the doubt about each turn's topic and mentions widens the posteriors of DSI-State's rates.

The natural steps count mentions as if they were observed, in each turn's likeliest topic. Here both are
drawn, and the rates are counted again. The mean square of a rate's departures adds to its variance. That is
multiple imputation, except that a departure which all the draws share counts too: more data won't shrink it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.core.lattice import Turns
from dsi_pyro.models import Batch
from dsi_pyro.models.priors.families import matched_concentration
from dsi_pyro.models.state.distributions import Tracking
from dsi_pyro.models.state.statistics import law_counts

MOMENT_DRAWS = 1000


@torch.no_grad()
def variance_ratios(model: Any, batch: Batch, draws: int) -> dict[str, Tensor]:
    """Return the factor on each slot's posterior variance, shape (K,), for the sites of the three rates.

    `batch` may have fewer dialogues than were fitted, or more. `draws` must be 2 or more.
    """
    turns, evidence, sites = Turns.of(batch), model.evidence(), model.globals()
    likeliest = model.topics.smoothed(batch).argmax(-1)
    fitted = law_counts(turns, likeliest, Tracking(evidence, turns, likeliest).mentions(), evidence.inventory)
    drawn = []
    for _ in range(draws):
        topic = model.topics.draw(batch)
        mentions = Tracking(evidence, turns, topic).mentions(draw=True)
        mentions = replace(mentions, probability=mentions.chosen.float())
        drawn.append(law_counts(turns, topic, mentions, evidence.inventory))
    ratios = {}
    for name, counts in fitted.items():
        posterior = sites[name].posterior().sample((MOMENT_DRAWS,)).double()
        mean, variance = posterior.mean(0), posterior.var(0)
        departures = torch.stack([each[name] - counts for each in drawn])
        ratios[name] = variance_ratio(mean * matched_concentration(mean, variance), counts, departures)
    return ratios


def variance_ratio(posterior: Tensor, counts: Tensor, departures: Tensor) -> Tensor:
    """Return 1 + the mean square by which imputation moves each of K rates, over its variance, shape (K,).

    Parameters
    ----------
    posterior : Tensor, shape (K, 2)
        The concentrations of its Beta, on (no, yes).
    counts : Tensor, shape (K, 2)
        What some dialogues add to those, as the fit counts them.
    departures : Tensor, shape (R, K, 2)
        Their counts in R draws, less `counts`.
    """
    trials = posterior.sum(-1)
    rate = posterior[:, 1] / trials
    excess = departures[..., 1] - rate * departures.sum(-1)  # the events beyond what the added trials explain
    noise = excess.var(0)
    shared = (excess.mean(0).square() - noise / len(excess)).clamp(min=0)
    # Up to the fit's size, a shared departure grows as the number of dialogues, and noise as its root.
    growth = trials.sum() / counts.sum().clamp(min=1)
    return 1 + (growth**2 * shared + growth * noise) / (trials * rate * (1 - rate)).clamp(min=1e-6)
