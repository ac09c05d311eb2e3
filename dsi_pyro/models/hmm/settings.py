"""DSI-HMM's priors and settings. The symbols are those of the story in model.py."""

from dataclasses import dataclass, field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Positive, Share
from dsi_pyro.models.interface import ModelSpec
from dsi_pyro.models.priors import Count, Dirichlet, LogNormal, Normal, Sticky
from dsi_pyro.models.priors.chains import ChainPrior
from dsi_pyro.models.priors.parameters import PositivePrior, RealPrior, SimplexPrior
from dsi_pyro.models.priors.seeds import Seeds


@dataclass(frozen=True, kw_only=True)
class HMMSpec(ModelSpec):
    """The priors and settings of DSI-HMM.

    Attributes
    ----------
    domains : Count
        Bounds on D, which is inferred when the model is initialised.
    slots : Count
        Bounds on each speaker's K, which grows as the root of the number of candidates. The domains share
        these slots. An induced slot is one or more pairs (d, k).
    acts : int
        A. The acts take up words such as greetings, which would otherwise become domains.
    domain_share : float
        λ.
    transitions : Sticky
    weights : Dirichlet
        The prior on p₀, ρ and π.
    values, words : Dirichlet
        The priors on θ, and on φ, ψ and χ.
    means : Normal
    scales : LogNormal
    min_scale : float
        A floor under σ.
    seeds : tuple of Seed
        Slots that are named beforehand.
    value_weight, context_weight, embedding_weight : float
        The powers, in training, on a candidate's value and context and on its embedding, which say much the
        same thing. Unless all are 1, the fit is a generalised posterior.
    """

    domains: Count = field(default=Count(1, 30))
    slots: Count = field(default=Count(10, 200))
    acts: Natural = 16
    domain_share: Share = 0.35
    transitions: ChainPrior = field(default=Sticky())
    weights: SimplexPrior = field(default=Dirichlet(0.1))
    values: SimplexPrior = field(default=Dirichlet(0.02))
    words: SimplexPrior = field(default=Dirichlet(0.02))
    means: RealPrior = field(default=Normal(0.0, 1.0))
    scales: PositivePrior = field(default=LogNormal(-2.0, 1.0))
    min_scale: Positive = 0.02
    seeds: Seeds = ()
    value_weight: Positive = 0.5
    context_weight: Positive = 0.5
    embedding_weight: Positive = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.seeds) >= self.slots.most:
            raise DSIError(f"DSIHMM: {len(self.seeds)} seeds need more than {self.slots.most} slots")

    def field_weights(self) -> dict[str, float]:
        """Return the training weight of each field of a candidate."""
        return {
            "value": self.value_weight,
            "context": self.context_weight,
            "embedding": self.embedding_weight,
        }
