"""Matplotlib plots of a fit. Each draws on `ax`, or on a new figure, and returns its Axes."""

from dsi_pyro.diagnostics.plots.candidates import candidate
from dsi_pyro.diagnostics.plots.domains import domain_path, transitions, weights
from dsi_pyro.diagnostics.plots.gold import confusion, reliability, scores
from dsi_pyro.diagnostics.plots.maps import latent, latents, mentions
from dsi_pyro.diagnostics.plots.posterior import kl, prior_posterior
from dsi_pyro.diagnostics.plots.rates import rates
from dsi_pyro.diagnostics.plots.replicates import frequencies, predictive
from dsi_pyro.diagnostics.plots.slots import values
from dsi_pyro.diagnostics.plots.training import elbo, elbo_terms

__all__ = [
    "candidate",
    "confusion",
    "domain_path",
    "elbo",
    "elbo_terms",
    "frequencies",
    "kl",
    "latent",
    "latents",
    "mentions",
    "predictive",
    "prior_posterior",
    "rates",
    "reliability",
    "scores",
    "transitions",
    "values",
    "weights",
]
