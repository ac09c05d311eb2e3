"""Stochastic variational inference for any `SlotModel`."""

from dsi_pyro.inference.elbo import elbo_terms
from dsi_pyro.inference.history import History
from dsi_pyro.inference.policy import Policy, policy_for
from dsi_pyro.inference.settings import Training
from dsi_pyro.inference.svi import start_model, train

__all__ = ["History", "Policy", "Training", "elbo_terms", "policy_for", "start_model", "train"]
