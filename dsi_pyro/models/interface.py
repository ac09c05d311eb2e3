"""What every model offers to inference, states and diagnostics. None of it assumes a z."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from dsi_pyro.models.batch import Batch, Sizes


@dataclass(frozen=True)
class SlotEvidence:
    """The parts of each candidate's slot posterior, over the K slots that it could take.

    Attributes
    ----------
    terms : dict of str to Tensor, each of shape (C, K)
        Untempered log terms, such as ``weight``, ``value`` and ``embedding``. Their sum is the log
        posterior under the model's density, up to a constant for each candidate.
    domain : Tensor, shape (C,), optional
        The domain d of each candidate, where an induced slot is a pair (d, k).
    """

    terms: dict[str, Tensor]
    domain: Tensor | None = None


class SlotModel(nn.Module, ABC):
    """A Pyro model and its guide, with their parameters."""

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


class ModelSpec(ABC):
    """A frozen choice of model, priors and settings, which holds no parameters."""

    @abstractmethod
    def build(self, sizes: Sizes) -> SlotModel:
        """Return a new, untrained model for features of these sizes."""
