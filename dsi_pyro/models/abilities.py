"""What a model may do beyond the contract. It has an ability by having its methods, and inherits nothing.

Training, diagnostics, plots and exports ask with ``isinstance(model, Simulates)``, or with `require`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast, runtime_checkable

from torch import Tensor, nn

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.models.candidates import SlotEvidence, SlotScores
from dsi_pyro.models.interface import SlotModel, model_name
from dsi_pyro.models.priors import Global
from dsi_pyro.models.simulation import Simulation

if TYPE_CHECKING:
    from dsi_pyro.models.state.evidence import Evidence
    from dsi_pyro.models.state.labels import Glossary
    from dsi_pyro.models.state.posterior import StatePosterior

Ability = TypeVar("Ability")


def require(model: SlotModel, ability: Callable[..., Ability], refusal: str) -> Ability:
    """Return the model if it has an ability. If not, raise a `DSIError`: its name, and then `refusal`."""
    if not isinstance(model, cast(type, ability)):
        raise DSIError(f"{model_name(model.spec)} {refusal}")
    return cast(Ability, model)


@runtime_checkable
class HasClusters(Protocol):
    """It puts each candidate in one of K clusters. Every `CandidateModel` does."""

    def slot_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the log terms of each candidate's slot posterior."""

    def sample_evidence(self, batch: Batch) -> SlotEvidence:
        """Return them at one posterior draw of the turns' variables."""

    def reply_evidence(self, batch: Batch) -> SlotEvidence | None:
        """Return them for the entities of the system's replies, if the model covers those."""


@runtime_checkable
class TracksStates(Protocol):
    """It infers which spans are mentions, by rates at which its slots are filled, revised and repeated."""

    def evidence(self) -> Evidence:
        """Return its slots and their rates, and the scorer of spans, at the globals' values."""

    def posterior(self, batch: Batch, draw: bool = False) -> StatePosterior:
        """Return each turn's topic, mentions and events."""


@runtime_checkable
class HasDomains(Protocol):
    """It puts each turn in one of D domains. Every `CandidateModel` does, if only with D = 1."""

    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return each turn's domain probabilities, shape (T, D), using no later turn."""


@runtime_checkable
class HasLikelihood(Protocol):
    """It scores dialogues. The score is exact, unless the model is `ImportanceSampled` or `Composite`."""

    def log_likelihood(self, batch: Batch) -> Tensor:
        """Return each dialogue's log density, shape (N,), with the globals fixed and no training weights."""


@runtime_checkable
class ImportanceSampled(Protocol):
    """Its likelihood is estimated turn by turn, from draws of the guide."""

    def log_importance_weights(self, batch: Batch, samples: int = 200) -> Tensor:
        """Return the log weights, shape (samples, T)."""

    def log_likelihood(self, batch: Batch, samples: int = 200) -> Tensor:
        """Return the estimate from them, shape (N,)."""


@runtime_checkable
class Composite(Protocol):
    """Its likelihood is a product of overlapping terms, which is not normalised."""

    def composite_powers(self) -> dict[str, float]:
        """Return the terms' powers. Likelihoods under other powers are on other scales."""


@runtime_checkable
class Simulates(Protocol):
    """It draws new dialogues: values and embeddings, by `run_forward`, or a `Script` if it `TracksStates`."""

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw dialogues with these counts, with the globals at their values or drawn from their priors."""


@runtime_checkable
class HasLatent(Protocol):
    """Each turn has a continuous state z, at the site of that name."""

    def latent_posterior(self, batch: Batch) -> Any:
        """Return q(z | turn), a diagonal Gaussian with batch shape (T,) and event shape (Z,)."""

    def latent_prior(self) -> Any:
        """Return p(z) at the globals' values."""


@runtime_checkable
class HasComponents(Protocol):
    """It has mixture weights: of the components of p(z), or of a chain's first domain."""

    def component_weights(self) -> Tensor:
        """Return the weights at the globals' values, shape (D,)."""

    def component_sites(self) -> list[Global]:
        """Return the globals on which they may depend."""


@runtime_checkable
class HasChain(Protocol):
    """Its domains follow a Markov chain."""

    def transition_matrix(self) -> Tensor:
        """Return p(d[t] | d[t-1]) at the globals' values, shape (D, D), with a row for each d[t-1]."""


class Filter(Protocol):
    """Scores a dialogue one message at a time, as `CandidateModel.posterior` would score it whole.

    The caller keeps the memory, which is ``None`` at first, so one filter serves any number of dialogues.
    """

    def user(self, memory: Any, turn: Batch) -> tuple[Any, SlotScores]:
        """Return the memory after a user's turn, and that turn's scores."""

    def reply(self, memory: Any, reply: Batch) -> tuple[Any, SlotScores | None]:
        """Return the memory after the system's reply, and its scores if the model covers replies."""


@runtime_checkable
class Filters(Protocol):
    """It takes a message without reading the earlier ones again, which the live tracker otherwise does."""

    def filter(self) -> Filter:
        """Return a filter at the globals' present values."""


@runtime_checkable
class Moves(Protocol):
    """It makes moves that gradients can't, such as merges. Training offers it one at each check."""

    def adapt(self, training: Batch) -> str | None:
        """Try a move, changing the parameters in place. Describe it if it was kept."""


@runtime_checkable
class Concludes(Protocol):
    """It has a last move, which training makes before it ends, however few its steps."""

    def conclude(self, training: Batch) -> str | None:
        """Make that move in place and describe it, unless it has been made."""


@runtime_checkable
class Conjugate(Protocol):
    """It takes natural-gradient steps in closed form, on the CPU, in place of Adam's."""

    def natural_step(self, batch: Batch, rate: float) -> None:
        """Move the natural parameters this share of the way to their estimate from a mini-batch."""


@runtime_checkable
class TakesSeeds(Protocol):
    """Its spec has ``seeds``, of which the i-th is slot i."""

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Take the vocabulary's indices of each seed's values. It is called before `initialize`."""


@runtime_checkable
class TakesLabels(Protocol):
    """It learns from labelled dialogues too.

    Attributes
    ----------
    glossary : Glossary or None
        The one that `observe` was given, if any. A run stores it, and loading sets it again.
    """

    glossary: Glossary | None

    def observe(self, labelled: Batch, glossary: Glossary) -> None:
        """Take a batch that has `Labels`. It is called before `initialize`."""

    def learn_conventions(self, training: Batch) -> None:
        """Learn how the labels follow from the fitted model. It is called after training."""


@runtime_checkable
class StartsFromOthers(Protocol):
    """It has its own way to start from another fit. Otherwise it is initialised, and the weights copied."""

    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Start from a model that was fitted on the same features."""


@runtime_checkable
class NamesWeights(Protocol):
    """Its networks are stored by role, so that saved runs outlast a change in its attributes."""

    def weight_roles(self) -> Mapping[str, nn.Module | Tensor]:
        """Return each layer or tensor that is no global's, by a name that never changes."""


@runtime_checkable
class Resizes(Protocol):
    """Its start chooses the sizes of its parameters, so loading must restore them."""

    def resize_for(self, tensors: Mapping[str, Tensor]) -> None:
        """Take on the sizes of these stored tensors."""
