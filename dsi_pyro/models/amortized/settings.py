"""The priors and settings that DSI-base and DSI-GM share."""

from dataclasses import dataclass, field
from typing import Any, Literal

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Flag, Natural, Positive, Share
from dsi_pyro.models.interface import ModelSpec
from dsi_pyro.models.priors import Dirichlet, Gaussian, LogNormal, Normal, Prior
from dsi_pyro.models.priors.parameters import PositivePrior, RealPrior, SimplexPrior
from dsi_pyro.models.priors.seeds import Seeds

PAPER_SETTINGS: dict[str, Any] = {
    "likelihood": "pooled",
    "slots": 300,
    "latent": 100,
    "hidden": 100,
    "embedding_weight": 1.0,
    "discount_span": False,
    "dropout": 0.2,
}


@dataclass(frozen=True, kw_only=True)
class AmortizedSpec(ModelSpec):
    """The settings of DSI-base and DSI-GM.

    Attributes
    ----------
    prior : Prior
        Over z.
    slots : int
        K. A small corpus leaves some unused.
    latent : int
        Z, the size of z.
    likelihood : {"marginal", "pooled"}
        Whether each candidate draws its own slot, or the turn's slots are blended as in the paper.
    values : Dirichlet
        The prior on each slot's value probabilities, at the site ``slot_values``, shape (K, V).
    means : Normal
        The prior on each slot's mean embedding, at the site ``slot_mean``, shape (K, E).
    scales : LogNormal
        The prior on the embeddings' spread, at the site ``slot_scale``, shape (K, E), or (1, E) if shared.
    shared_scale : bool
        Whether all slots have the same spread.
    min_scale : float
        A floor under that spread.
    seeds : tuple of Seed
        Slots that are named beforehand. They, the three priors above and `shared_scale` need the marginal
        likelihood.
    embedding_weight : float
        The power on the embedding's Gaussian in training. Unless it is 1, the fit is a generalised posterior.
    discount_span : bool
        Whether the span's half of the embedding has the square of that power, under the marginal likelihood.
        It repeats the value. At full weight, slots drift from roles, such as from and to, towards values.
    hidden : int
        The width of the guide's layers.
    dropout : float
        In the guide, during training.
    """

    prior: Prior = field(default=Gaussian())
    slots: Natural = 300
    latent: Natural = 16
    likelihood: Literal["marginal", "pooled"] = "marginal"
    values: SimplexPrior = field(default=Dirichlet(0.01))
    means: RealPrior = field(default=Normal(0.0, 1.0))
    scales: PositivePrior = field(default=LogNormal(-2.0, 1.0))
    shared_scale: Flag = True
    min_scale: Positive = 0.02
    seeds: Seeds = ()
    embedding_weight: Positive = 0.3
    discount_span: Flag = True
    hidden: Natural = 100
    dropout: Share = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if len(self.seeds) >= self.slots:
            raise DSIError(f"{name}: {len(self.seeds)} seeds need more than {self.slots} slots")
        for setting in ("values", "means", "scales", "shared_scale", "seeds"):
            if self.likelihood == "pooled" and getattr(self, setting) != getattr(type(self), setting):
                raise DSIError(
                    f'{name}: {setting} has no effect on pooled decoders; use likelihood="marginal"'
                )
