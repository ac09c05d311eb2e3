"""Training weights, as an effect handler: a model called without it is always the normalised density."""

from collections.abc import Mapping
from typing import Any

from pyro.poutine.messenger import Messenger


class Tempered(Messenger):
    """Raise the density at some sites to a power. The fit is then a generalised posterior.

    A distribution that sums out a discrete variable may have a ``tempered(weight)`` method, which puts the
    power inside the sum. Any other site has its log density multiplied by the weight.

    Parameters
    ----------
    weights : mapping of str to float
        A positive weight for each site's name.

    Examples
    --------
    >>> with Tempered(model.training_weights()):  # doctest: +SKIP
    ...     svi.step(batch)
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        super().__init__()
        self.weights = weights

    def _pyro_sample(self, msg: Any) -> None:
        weight = self.weights.get(msg["name"], 1.0)
        if weight == 1:
            return
        if hasattr(msg["fn"], "tempered"):
            msg["fn"] = msg["fn"].tempered(weight)
        else:
            msg["scale"] = msg["scale"] * weight
