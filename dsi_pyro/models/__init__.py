"""The models, their priors and their guides. They know tensors, and nothing of files or text."""

from dsi_pyro.core.batch import Batch, Sizes, Table
from dsi_pyro.core.randomness import seeded
from dsi_pyro.core.settings import from_dict, to_dict
from dsi_pyro.models import priors
from dsi_pyro.models.amortized.base import DSIBase
from dsi_pyro.models.amortized.gm import DSIGM
from dsi_pyro.models.candidates import CandidateModel, CandidatePosterior, SlotEvidence
from dsi_pyro.models.hmm.model import DSIHMM
from dsi_pyro.models.interface import ModelSpec, SlotModel
from dsi_pyro.models.simulation import Simulation, run_forward
from dsi_pyro.models.state.spec import DSIState
from dsi_pyro.models.tempering import Tempered

__all__ = [
    "DSIGM",
    "DSIHMM",
    "Batch",
    "CandidateModel",
    "CandidatePosterior",
    "DSIBase",
    "DSIState",
    "ModelSpec",
    "Simulation",
    "Sizes",
    "SlotEvidence",
    "SlotModel",
    "Table",
    "Tempered",
    "from_dict",
    "priors",
    "run_forward",
    "seeded",
    "to_dict",
]
