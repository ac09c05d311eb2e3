"""Taking over what a user's own guide learned, since the read-out and a stored run use the model's."""

from __future__ import annotations

import logging
from collections.abc import Callable
from itertools import islice
from typing import Any

import pyro
import torch
from pyro import poutine

from dsi_pyro.core.batch import StoredBatch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference.batches import mini_batches
from dsi_pyro.inference.step import gradient_step
from dsi_pyro.models import Batch, SlotModel, seeded
from dsi_pyro.models.amortized.autoencoder import Autoencoder
from dsi_pyro.models.ownership import Guided, is_own

Guide = Callable[[Batch], Any]

MOST_DRAWS, LEAST_DRAWS, MOST_NUMBERS = 500, 20, 10**8
ENCODER_STEPS, ENCODER_DIALOGUES, ENCODER_RATE = 300, 32, 0.005

_log = logging.getLogger("dsi_pyro")


def require_own_guide(model: SlotModel) -> None:
    """Refuse a model whose last gradient step went through another guide than its own."""
    if any(part.guided_elsewhere for part in model.modules() if isinstance(part, Guided)):
        raise DSIError(
            "this model was last trained with another guide than its own, and holds nothing of what that "
            "learned: pass it as guide=. To discard it, pass guide=model.guide."
        )


def adopt_guide(model: SlotModel, guide: Guide, training: Batch) -> None:
    """Make the model's own guide follow another, which is called on `training`.

    Each global takes the centre of the guide's draws and, if it is variational, their spread. A guide that
    draws z without the model's encoder can't read a new turn, so the encoder is then fitted to those globals.
    """
    if guide != model.guide:
        with seeded(0):
            if _match_globals(model, guide, training) and isinstance(model, Autoencoder):
                _fit_encoder(model, training)
    for part in model.modules():
        if isinstance(part, Guided):
            part.guided_elsewhere = False


def _match_globals(model: SlotModel, guide: Guide, training: Batch) -> bool:
    """Match the globals to the guide's draws. Return whether it has a z of its own."""
    sites = {name: site for name, site in model.all_globals().items() if site.mode != "fixed"}
    numbers = sum(site.loc.numel() for site in sites.values())
    count = min(max(MOST_NUMBERS // max(numbers, 1), LEAST_DRAWS), MOST_DRAWS)
    draws = {name: site.loc.new_empty(count, *site.loc.shape) for name, site in sites.items()}
    with model.frozen():
        for number in range(count):
            nodes: Any = poutine.trace(guide).get_trace(training).nodes
            if missing := [name for name in sites if name not in nodes]:
                raise DSIError(f"the guide doesn't sample {', '.join(missing)}: is it this model's?")
            for name, own in draws.items():
                if (shape := nodes[name]["value"].shape) != own.shape[1:]:
                    raise DSIError(
                        f"{name} is {tuple(shape)} in the guide, and {tuple(own.shape[1:])} in the model"
                    )
                own[number] = nodes[name]["value"]
    if broken := [name for name, own in draws.items() if not own.isfinite().all()]:
        raise DSIError(f"the guide's draws of {', '.join(broken)} are not finite")
    varying = {name for name, own in draws.items() if not own[0].equal(own[1])}
    for name, site in sites.items():
        site.match(draws[name], with_spread=name in varying and site.mode == "variational")
    if points := sorted(name for name in varying if sites[name].mode == "point"):
        advice = 'Only the centre of %s is kept. To keep the spread too, give the prior mode="variational".'
        _log.warning(advice, ", ".join(points))
    return "z" in nodes and not is_own(nodes["z"]["value"])


def _fit_encoder(model: Autoencoder, training: Batch) -> None:
    optimizer = torch.optim.Adam(model.encoder.parameters(), ENCODER_RATE)
    batches = mini_batches(StoredBatch.of(training), ENCODER_DIALOGUES, seed=0, step=0)
    with pyro.get_param_store().scope(), pyro.validation_enabled(False), torch.enable_grad():
        model.train()
        for batch in islice(batches, ENCODER_STEPS):
            gradient_step(model, optimizer, batch, model.training_weights())
    model.eval().zero_grad()
