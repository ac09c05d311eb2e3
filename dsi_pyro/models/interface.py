"""What every model offers to inference, states and diagnostics. None of it assumes a z."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor, nn

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Spec
from dsi_pyro.models.priors import Global
from dsi_pyro.models.schedule import Training
from dsi_pyro.models.scoring import Follower, SlotScores

OBSERVED = ("value", "embedding", "context", "word")
"""The fields of a batch that a model may generate."""


@dataclass(frozen=True)
class SlotEvidence:
    """The parts of each candidate's slot posterior, over the K slots that it could take.

    Attributes
    ----------
    terms : dict of str to Tensor, each of shape (C, K)
        Untempered log terms, such as ``weight``, ``value``, ``mean`` and ``variance``. Their sum is the log
        posterior under the model's density, up to a constant for each candidate.
    domain : Tensor, shape (C,), optional
        The domain d of each candidate, where an induced slot is a pair (d, k).
    weights : mapping of str to float
        The model's `SlotModel.term_weights`.
    """

    terms: dict[str, Tensor]
    domain: Tensor | None = None
    weights: Mapping[str, float] = field(default_factory=dict)

    def logits(self) -> Tensor:
        """Return the sum of the terms under the training weights, shape (C, K)."""
        first, *others = (self.weights.get(name, 1.0) * term for name, term in self.terms.items())
        return sum(others, first)


@dataclass(frozen=True)
class Simulation:
    """Dialogues drawn from a model.

    Attributes
    ----------
    batch : Batch
    sites : dict of str to Tensor
        Every site's value. DSI-base and DSI-GM add ``slot``, shape (C,), and ``domain``, shape (T,).
    """

    batch: Batch
    sites: dict[str, Tensor]


class SlotModel(nn.Module, ABC):
    """A Pyro model and its guide, with their parameters.

    Attributes
    ----------
    spec : ModelSpec
        What it was built from.
    warm_up_sites : tuple of str
        The latent sites whose KL term is warmed up.
    term_weights : mapping of str to float
        The weight of each term of `slot_evidence` in training and in the read-out, where it isn't 1.
    """

    spec: Any = None
    warm_up_sites: tuple[str, ...] = ()
    term_weights: Mapping[str, float] = MappingProxyType({})

    @abstractmethod
    def model(self, batch: Batch) -> Any:
        """Run the generative story. Observations that `batch` lacks are simulated."""

    @abstractmethod
    def guide(self, batch: Batch) -> Any:
        """Sample every latent site of `model` from the variational posterior."""

    @abstractmethod
    def initialize(self, training: Batch) -> None:
        """Start the parameters from the training dialogues."""

    @abstractmethod
    def slot_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the log terms of each candidate's slot posterior, using no later turn and no random draw."""

    @abstractmethod
    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return each turn's domain probabilities, shape (T, D). A model without domains has D = 1."""

    @abstractmethod
    def log_likelihood(self, batch: Batch) -> Tensor:
        """Return each dialogue's log density with the globals fixed and no weights, shape (N,)."""

    def log_importance_weights(self, batch: Batch, samples: int = 200) -> Tensor | None:
        """Return the log weights behind `log_likelihood`, shape (samples, T), or ``None`` if it is exact."""
        return None

    def reply_evidence(self, batch: Batch) -> SlotEvidence | None:
        """Return `slot_evidence` for the entities of the system's replies, if the model covers them."""
        return None

    def sample_evidence(self, batch: Batch) -> SlotEvidence:
        """Return `slot_evidence` for one posterior draw of any continuous local variables."""
        return self.slot_evidence(batch)

    def scores(self, batch: Batch, draw: bool = False) -> tuple[SlotScores, SlotScores | None]:
        """Return what the read-out needs of the users' turns, and of the replies if the model covers them.

        With `draw`, the users' part is that of `sample_evidence`.
        """
        domain = self.domain_posterior(batch).argmax(-1)
        user = self.sample_evidence(batch) if draw else self.slot_evidence(batch)
        reply = self.reply_evidence(batch)
        replied = SlotScores.of(reply, domain, batch.reply) if reply and batch.reply else None
        return SlotScores.of(user, domain, batch), replied

    def follower(self) -> Follower:
        """Return `scores` for one message at a time. A model may override it with a quicker way."""
        return Follower(self)

    def default_training(self) -> Training:
        """Return the training settings in which this model differs from the library's defaults."""
        return Training()

    def step_scale(self, parameter: str) -> float:
        """Return the multiple of the learning rate that suits the parameter with this name."""
        return 1.0

    def training_weights(self) -> dict[str, float]:
        """Return the weights by site that training passes to `Tempered`. The model itself applies none."""
        return {}

    def adapt(self, training: Batch) -> str | None:
        """Try a move that gradients can't make, such as a merge. Describe it if one was kept."""
        return None

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Take the vocabulary's indices for each of ``spec.seeds``. Call it before `initialize`."""
        raise DSIError(f"{type(self.spec).__name__} takes no seed values")

    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Start from the weights of a model that was fitted on the same features."""
        self.initialize(training)
        copy_weights(other, self)

    def register(self) -> None:
        """Put the parameters in Pyro's store, in place of any that another model left there."""
        store = pyro.get_param_store()
        held = dict(store.named_parameters())
        for name, parameter in self.named_parameters(prefix="dsi"):
            if held.get(name, parameter) is not parameter:
                del store[name]
            pyro.param(name, parameter)

    def __getstate__(self) -> dict[str, Any]:
        for parameter in self.parameters():  # Pyro leaves a weak reference on each, which can't be pickled
            vars(parameter).pop("unconstrained", None)
        return super().__getstate__()

    def globals(self) -> dict[str, Global]:
        """Return the global parameters, by the names of their sites."""
        return {module.name: module for module in self.modules() if isinstance(module, Global)}

    def guide_globals(self) -> None:
        """Sample every global from its posterior: the first thing that a guide does."""
        for site in self.globals().values():
            site.guide()

    def sample_globals(self, draws: int) -> dict[str, Tensor]:
        """Draw every global from its posterior, along a new first axis. A point estimate repeats."""
        return {name: site.posterior().sample((draws,)).detach() for name, site in self.globals().items()}

    def drawn_globals(self) -> AbstractContextManager[None]:
        """Within the block, read-outs and simulations use one posterior draw of the globals."""
        return self.globals_at({name: draws[0] for name, draws in self.sample_globals(1).items()})

    @contextmanager
    def globals_at(self, values: Mapping[str, Tensor]) -> Iterator[None]:
        """Within the block, read-outs and simulations use these values for the globals that they name."""
        before = {site: site.override for site in self.globals().values()}
        try:
            for site in before:
                site.override = values.get(site.name, site.override)
            yield
        finally:
            for site, value in before.items():
                site.override = value

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Within the block there is no dropout and no gradient, and BatchNorm uses its stored moments."""
        was_training = self.training
        try:
            self.eval()
            with torch.no_grad():
                yield
        finally:
            self.train(was_training)

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw new dialogues with the turn and candidate counts of `counts`.

        Parameters
        ----------
        counts : Batch
        from_prior : bool
            Draw the globals from their priors, rather than hold them at their current values.
        """
        with self.frozen(), pyro.get_param_store().scope():
            held = {} if from_prior else {name: site.value for name, site in self.globals().items()}
            trace = poutine.trace(poutine.condition(self.model, held)).get_trace(counts.unobserved())
        nodes = poutine.util.prune_subsample_sites(trace).nodes
        sites: dict[str, Any] = {
            name: node["value"] for name, node in nodes.items() if node["type"] == "sample"
        }
        drawn = {name: sites[name] for name in OBSERVED if name in sites}
        # A model samples no empty site, so observations with no rows carry over.
        empty = {name: x for name in OBSERVED if (x := getattr(counts, name)) is not None and not len(x)}
        return Simulation(replace(counts.unobserved(), **empty | drawn), sites)


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    """Copy the weights that two modules share. The target keeps its priors and its fixed values.

    Raises
    ------
    DSIError
        If they share none, or a shared one differs in shape.
    """
    ours, theirs = target.state_dict(), source.state_dict()
    kept = {f"{path}.concentration" for path, m in target.named_modules() if isinstance(m, Global)}
    kept |= {f"{path}.loc" for path, m in target.named_modules() if isinstance(m, Global) and m.pinned}
    if ours and not ours.keys() & theirs.keys():
        raise DSIError("cannot start from that fit: its model shares no weights with this one")
    shared = {name: theirs[name] for name in ours if name in theirs and name not in kept}
    for name, weight in shared.items():
        if weight.shape != ours[name].shape:
            shapes = f"{tuple(weight.shape)} there and {tuple(ours[name].shape)} here"
            raise DSIError(f"cannot start from that fit: {name} has shape {shapes}")
    target.load_state_dict(shared, strict=False)


@dataclass(frozen=True)
class ModelSpec(Spec, ABC):
    """A frozen choice of model, priors and settings, which holds no parameters."""

    @abstractmethod
    def build(self, sizes: Sizes) -> SlotModel:
        """Return a new, untrained model for features of these sizes."""
