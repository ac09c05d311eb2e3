"""Stochastic variational inference for any `SlotModel`."""

from dsi_pyro.inference.elbo import elbo_terms
from dsi_pyro.inference.history import History
from dsi_pyro.inference.svi import start_model, train
from dsi_pyro.models import Training

__all__ = ["History", "Training", "elbo_terms", "start_model", "train"]
