"""The model contract: a Pyro model, its guide, a start, and one call that gives a batch's posteriors.

All else is optional, and is listed in `abilities`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import pyro
import torch
from pyro import poutine
from torch import Tensor, nn

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.models.priors import Global
from dsi_pyro.models.priors.choices import HasPriors


@dataclass(frozen=True)
class ModelSpec(HasPriors, ABC):
    """A frozen choice of model, priors and settings, which holds no parameters."""

    display_name: ClassVar[str] = ""

    @abstractmethod
    def build(self, sizes: Sizes) -> SlotModel:
        """Return a new, untrained model for features of these sizes."""


def model_name(spec: ModelSpec) -> str:
    """Return what messages and plots call a model: its ``display_name``, or else its class's name."""
    return spec.display_name or type(spec).__name__


class SlotModel(nn.Module, ABC):
    """A Pyro model and its guide, with their parameters. A subclass writes the four abstract methods.

    Attributes
    ----------
    spec : ModelSpec
        What it was built from.
    sizes : Sizes
    """

    def __init__(self, spec: ModelSpec, sizes: Sizes) -> None:
        super().__init__()
        self.spec: Any = spec
        self.sizes = sizes

    @abstractmethod
    def model(self, batch: Batch) -> Any:
        """Run the generative story, with every local site scaled by ``batch.scale``."""

    @abstractmethod
    def guide(self, batch: Batch) -> Any:
        """Sample every latent site of `model` from the variational posterior."""

    @abstractmethod
    def initialize(self, training: Batch) -> None:
        """Start the parameters from a sample of the training dialogues."""

    @abstractmethod
    def posterior(self, batch: Batch, draw: bool = False) -> Any:
        """Return the posteriors of a batch's local variables, in the form that the model's reader takes.

        They use each global's ``value``, and no later turn. Without `draw` nothing is random. With it, any
        variable on which the slots are conditioned is drawn, and not set to its mode.
        """

    def training_weights(self) -> dict[str, float]:
        """Return the powers, by site, that make the fit a generalised posterior. `Tempered` applies them."""
        return {}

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
        """Return the global parameters, by the names of their sites. Each looks after its hyperparameters."""
        every = self.all_globals()
        held = {part for site in every.values() for part in site.modules() if part is not site}
        return {name: site for name, site in every.items() if site not in held}

    def all_globals(self) -> dict[str, Global]:
        """Return the global parameters and their hyperparameters, by the names of their sites."""
        return {module.name: module for module in self.modules() if isinstance(module, Global)}

    def model_globals(self, batch: Batch | None = None) -> None:
        """Sample every global from its prior: the part of `model` to make an ``AutoGuide`` for."""
        for site in self.globals().values():
            site()

    def guide_locals(self, batch: Batch) -> None:
        """Run `guide` with the globals hidden, for a guide of your own that has sampled those."""
        poutine.block(self.guide, hide=list(self.all_globals()))(batch)

    def guide_globals(self) -> None:
        """Sample every global from its posterior: the first thing that a guide does."""
        for site in self.globals().values():
            site.guide()

    def sample_globals(self, draws: int) -> dict[str, Tensor]:
        """Draw every global from its posterior, along a new first axis. A point estimate repeats."""
        return {name: site.posterior().sample((draws,)).detach() for name, site in self.all_globals().items()}

    def drawn_globals(self) -> AbstractContextManager[None]:
        """Within the block, read-outs and simulations use one posterior draw of the globals."""
        return self.globals_at({name: draws[0] for name, draws in self.sample_globals(1).items()})

    @contextmanager
    def globals_at(self, values: Mapping[str, Tensor]) -> Iterator[None]:
        """Within the block, read-outs and simulations use these values for the globals that they name."""
        before = {site: site.override for site in self.all_globals().values()}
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
