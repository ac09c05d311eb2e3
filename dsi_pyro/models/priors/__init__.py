"""Priors over a turn's state z, over the global parameters, and over what a slot holds."""

from dsi_pyro.models.priors.centred import Centred
from dsi_pyro.models.priors.chains import Count, Sticky
from dsi_pyro.models.priors.families import SoftmaxNormal
from dsi_pyro.models.priors.general import Distribution
from dsi_pyro.models.priors.latent import Gaussian, Prior, StudentT
from dsi_pyro.models.priors.mixtures import Mixture, StickBreaking
from dsi_pyro.models.priors.parameters import Dirichlet, LogNormal, Normal
from dsi_pyro.models.priors.seeds import Seed
from dsi_pyro.models.priors.sites import Global, GlobalPrior

__all__ = [
    "Centred",
    "Count",
    "Dirichlet",
    "Distribution",
    "Gaussian",
    "Global",
    "GlobalPrior",
    "LogNormal",
    "Mixture",
    "Normal",
    "Prior",
    "Seed",
    "SoftmaxNormal",
    "StickBreaking",
    "Sticky",
    "StudentT",
]
