"""Between torch's tensors and the arrays that a run holds."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    """Return a copy of each tensor, from any device, as an array of the same shape and type."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Tensor]:
    """Return a copy of each array as a tensor on the CPU."""
    return {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}
