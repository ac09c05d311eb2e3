"""Muon (Jordan et al. 2024): momentum whose singular values are evened out before each step.

`torch.optim.Muon` computes in bfloat16, which is many times slower on a CPU that has no instructions for it.
This one computes in float32. ``docs/systems.md`` has the measurements.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
ITERATIONS = 4
POLYNOMIAL = (3.4445, -4.775, 2.0315)
"""The coefficients of x, x³ and x⁵ in a Newton-Schulz step. A few take every singular value to about 1."""


class Muon(torch.optim.Optimizer):
    """An optimiser for matrices, with steps of about AdamW's size for the same settings."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Take one step along the gradients that are in place."""
        for group in self.param_groups:
            for matrix in group["params"]:
                velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
                velocity.lerp_(matrix.grad, 1 - MOMENTUM)
                direction = orthogonalized(matrix.grad.lerp(velocity, MOMENTUM))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction, alpha=0.2 * group["lr"] * max(matrix.shape) ** 0.5)


def orthogonalized(matrix: Tensor) -> Tensor:
    """Return roughly U Vᵀ, for a matrix U S Vᵀ."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-9)
    linear, cubic, quintic = POLYNOMIAL
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
