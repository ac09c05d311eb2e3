"""Setting the spread of each variational global from the curvature of the likelihood, once training ends.

SVI is a poor way to find a spread. Its gradient is far noisier than a centre's, a few hundred small steps
leave it near its start, and early stopping prefers it narrow. But at the ELBO's optimum it obeys

    precision = the prior's + the expected curvature of minus the log likelihood,

and that curvature can be measured, by central differences of the gradient along random signs (Hutchinson's
estimate of a diagonal). Slots and domains that the model sums out lower it, so doubt about them widens the
spread. Training weights are left out: they discount fields that tell the same thing about a candidate's slot,
whereas each field is the only evidence about its own global.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor

from dsi_pyro.inference.elbo import CHUNK_DIALOGUES
from dsi_pyro.models import Batch, SlotModel
from dsi_pyro.models.ownership import as_own

PROBES = 16
"""Each chunk of dialogues gets its own signs. A small corpus is read again until there are this many."""


def settle_spreads(model: SlotModel, training: Batch) -> None:
    """Set every variational global's spread. The centres stay where training left them."""
    sites = {name: site for name, site in model.globals().items() if site.mode == "variational"}
    if not sites:
        return
    chunks = [chunk.as_corpus() for chunk in training.chunks(CHUNK_DIALOGUES)]
    rounds = math.ceil(PROBES / len(chunks))
    with model.frozen():
        curvature = {name: torch.zeros_like(site.loc) for name, site in sites.items()}
        for chunk in chunks * rounds:
            drawn = poutine.trace(model.guide).get_trace(chunk)
            steps = {name: site.probe() for name, site in sites.items()}
            below, above = (_gradients(model, chunk, drawn, steps, sign) for sign in (-1, 1))
            for name, step in steps.items():
                curvature[name] += step * (below[name] - above[name]) / 2
        for name, site in sites.items():
            site.spread_for(curvature[name] * training.scale / rounds, steps[name])


def _gradients(
    model: SlotModel, batch: Batch, drawn: poutine.Trace, steps: Mapping[str, Tensor], sign: int
) -> dict[str, Tensor]:
    """Return the log likelihood's gradient a step from each site's ``loc``, given the guide's locals."""
    sites = model.all_globals()
    values = {name: site.value for name, site in sites.items()}
    with torch.enable_grad():
        moved = {
            name: (sites[name].loc.detach() + sign * step).requires_grad_() for name, step in steps.items()
        }
        values |= {name: as_own(sites[name].constrained(x)) for name, x in moved.items()}
        story = poutine.condition(poutine.replay(model.model, drawn), values)
        trace = prune_subsample_sites(poutine.trace(story).get_trace(batch))
        total: Any = trace.log_prob_sum(lambda name, _: name not in sites) + sum(
            0 * x.sum() for x in moved.values()
        )
        return dict(zip(moved, torch.autograd.grad(total, list(moved.values())), strict=True))
