"""Noticing when a model is trained through another guide than its own, whose results it doesn't hold."""

import torch
from torch import Tensor


def as_own(value: Tensor) -> Tensor:
    """Mark a value as coming from the model's own guide. Pyro replays the same tensor into the model."""
    vars(value)["from_own_guide"] = True
    return value


def is_own(value: Tensor) -> bool:
    """Return whether `as_own` marked a value."""
    return hasattr(value, "from_own_guide")


class Guided:
    """The part of a model that samples a latent site.

    Attributes
    ----------
    guided_elsewhere : bool
        Whether the last value that carried a gradient came from another guide.
    """

    guided_elsewhere = False

    def noted(self, value: Tensor) -> Tensor:
        """Return the site's value, having noted where it came from."""
        if value.requires_grad and torch.is_grad_enabled():
            self.guided_elsewhere = not is_own(value)
        return value
