"""Putting a system's data and weights in a run, and taking them out again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.runs.kinds import Kind
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.tensors import to_arrays, to_tensors

Parts = dict[str, nn.Module | Tensor]
Weights = Mapping[str, Tensor]


class StoredNetwork(nn.Module):
    """A network that names its weights for a run, so that its classes and attributes are free to change."""

    def parts(self) -> Parts:
        """Return every weight, or layer from torch or `transformers`, under the name that a run gives it."""
        raise NotImplementedError

    def stored_apart(self) -> nn.Module:
        """Return the layers that a run holds in another way, and that need no name."""
        return nn.Identity()

    def stored_weights(self) -> dict[str, Tensor]:
        """Return the tensors of `parts`. A layer's are called ``name.weight``, ``name.bias`` and so on."""
        weights: dict[str, Tensor] = {}
        for name, part in self.parts().items():
            if isinstance(part, Tensor):
                weights[name] = part
            else:
                weights |= {f"{name}.{key}": x for key, x in trained_weights(part).items()}
        named = {*weights.values(), *trained_weights(self.stored_apart()).values()}
        if forgotten := [key for key, x in trained_weights(self).items() if x not in named]:
            raise TypeError(f"{type(self).__name__}.parts gives no name to {', '.join(forgotten)}")
        return weights


Network = TypeVar("Network", bound=StoredNetwork)


def trained_weights(layer: nn.Module) -> dict[str, Tensor]:
    """Return a layer's parameters and buffers, without frozen parameters, which a pretrained model has."""
    state = layer.state_dict(keep_vars=True)
    return {key: x for key, x in state.items() if x.requires_grad or not isinstance(x, nn.Parameter)}


def system_run(
    kind: Kind, data: Mapping[str, Any], nested: Mapping[str, Run] | None = None, **weights: Weights
) -> Run:
    """Return a run with data that JSON holds, any runs within it, and a file for each set of weights."""
    versions = {package: version(package) for package in ("dsi-pyro", "torch", "transformers")}
    arrays = {name: to_arrays(tensors) for name, tensors in weights.items()}
    return Run(kind.name, {"model": {"data": data, "versions": versions}}, arrays, nested=nested or {})


def stored_data(run: Run) -> dict[str, Any]:
    """Return the data that `system_run` was given."""
    return run.documents["model"]["data"]


def restore_network(run: Run, build: Callable[[], Network], device: Device) -> Network:
    """Build a network, give it the run's ``model`` weights, and make it ready to predict."""
    with seeded(0):  # its random weights are replaced, and drawing them mustn't move the caller's generator
        network = build()
    restore_weights(run, "model", network.stored_weights())
    return network.to(choose_device(device)).eval()


@torch.no_grad()
def restore_weights(run: Run, name: str, weights: Weights) -> None:
    """Copy one of a run's sets of weights into these tensors, which must have the same names and shapes."""
    stored = to_tensors(run.tensors[name])
    if {key: x.shape for key, x in stored.items()} != {key: x.shape for key, x in weights.items()}:
        raise DSIError(f"the weights in {run.source} don't fit the {run.kind} as it is now defined")
    for key, x in weights.items():
        x.copy_(stored[key])
