"""One gradient step of SVI."""

from collections.abc import Mapping

import torch
from pyro.infer import TraceMeanField_ELBO

from dsi_pyro.inference.policy import policy_for
from dsi_pyro.models import Batch, SlotModel, Tempered


def make_optimizer(model: SlotModel, momentum: float) -> torch.optim.Optimizer:
    """Return Adam, with a group for each of the policy's step scales, which the group keeps as ``scale``."""
    sites, by_site = model.globals(), policy_for(model.spec).step_scales
    scales = {parameter: scale for name, scale in by_site.items() for parameter in sites[name].parameters()}
    groups: dict[float, list[torch.Tensor]] = {}
    for parameter in model.parameters():
        groups.setdefault(scales.get(parameter, 1.0), []).append(parameter)
    scaled = [{"params": parameters, "scale": scale} for scale, parameters in groups.items()]
    return torch.optim.Adam(scaled, betas=(momentum, 0.999), fused=True)


def training_loss(model: SlotModel, batch: Batch, weights: Mapping[str, float]) -> torch.Tensor:
    """Return an estimate of minus the corpus's ELBO, under these weights by site."""
    with Tempered(weights):
        return torch.as_tensor(TraceMeanField_ELBO().differentiable_loss(model.model, model.guide, batch))


def gradient_step(
    model: SlotModel, optimizer: torch.optim.Optimizer, batch: Batch, weights: Mapping[str, float]
) -> bool:
    """Take a step, unless the loss isn't finite. Return whether it is."""
    loss = training_loss(model, batch, weights)
    if not loss.isfinite():
        return False
    optimizer.zero_grad()
    if loss.requires_grad:  # a batch may hold nothing to learn from
        loss.backward()
        optimizer.step()
    return True
