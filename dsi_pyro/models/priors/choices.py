"""`HasPriors`: settings in which a torch or Pyro distribution may stand for any prior over a global."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import torch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Spec
from dsi_pyro.models.priors.centred import Centred
from dsi_pyro.models.priors.chains import Sticky
from dsi_pyro.models.priors.families import bounds, described, is_simplex
from dsi_pyro.models.priors.general import Distribution
from dsi_pyro.models.priors.parameters import Dirichlet, LogNormal, Normal


@dataclass(frozen=True)
class HasPriors(Spec):
    """Makes a `Distribution` of a field's torch distribution. It must have its default's support."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            given = getattr(self, setting.name)
            if isinstance(given, torch.distributions.Distribution):
                given = Distribution.of(given)
            if isinstance(given, Distribution):
                label = f"{type(self).__name__}: {setting.name}"
                object.__setattr__(self, setting.name, _in_place_of(setting.default, given, label))
        super().__post_init__()


def on_probabilities(given: Distribution, label: str, outcome: int = 1) -> Distribution:
    """Return a prior on rows of probabilities. One on (0, 1) is taken for that of one `outcome` of two."""
    if is_simplex(given.support):
        return given
    if bounds(given.support) != (0, 1):
        raise _wrong_support(given, label, "rows of probabilities, or on one from 0 to 1")
    return Distribution("Binary", base_dist=given, outcome=outcome, mode=given.mode)


def _in_place_of(default: Any, given: Distribution, label: str) -> Any:
    numbers = dict(given.parameters)
    if isinstance(default, Dirichlet) and not given.hyperpriors():  # these two have an exact posterior
        if given.family == "Beta" and all(isinstance(x, int | float) for x in numbers.values()):
            return Dirichlet((numbers["concentration0"], numbers["concentration1"]), mode=given.mode)
        alpha = numbers.get("concentration")
        if given.family == "Dirichlet" and not isinstance(alpha, str) and torch.tensor(alpha).dim() < 2:
            return Dirichlet(numbers["concentration"], mode=given.mode)
    if isinstance(default, Dirichlet | Centred | Sticky):
        return on_probabilities(given, label)
    low, high = bounds(given.support)
    if isinstance(default, LogNormal) and (low < 0 or is_simplex(given.support)):
        raise _wrong_support(given, label, "positive numbers")
    if isinstance(default, Normal) and not low < 0 < high:
        raise _wrong_support(given, label, "numbers of either sign")
    return given


def _wrong_support(given: Distribution, label: str, wanted: str) -> DSIError:
    return DSIError(f"{label} needs a prior on {wanted}, and {given} gives {described(given.support)}")
