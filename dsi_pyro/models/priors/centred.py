"""A Dirichlet prior that is centred on a distribution which the corpus gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Positive, must_be
from dsi_pyro.models.priors.general import Distribution
from dsi_pyro.models.priors.parameters import Dirichlet, SimplexGlobal
from dsi_pyro.models.priors.sites import GlobalPrior

_LEAST = 1e-8


@dataclass(frozen=True, repr=False)
class Centred(GlobalPrior, stored_as="Centred"):
    """Dirichlet(strength × base) on each row of a table, where the model supplies the base.

    Attributes
    ----------
    strength : float
        How many observations the base is worth.
    """

    strength: Positive = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value is not None:
            raise DSIError("Centred: takes no value, since the model supplies the base")

    def site(self, name: str, shape: tuple[int, ...], base: Tensor | None = None) -> SimplexGlobal:
        """Return a table of probabilities. `base` broadcasts to its shape, and is uniform by default."""
        site = Dirichlet(self.strength / shape[-1] if base is None else _LEAST, mode=self.mode).site(
            name, shape, None if base is None else self.strength * base
        )
        # The model stores the base, which is many times smaller.
        site.register_buffer("concentration", site.concentration, persistent=False)
        return site


TablePrior = Annotated[Centred | Distribution, must_be("a Centred, or a distribution of probabilities")]
"""A prior on rows of probabilities, for which the model has a base."""
