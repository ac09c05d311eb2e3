"""One trainer, with progress and checkpoints, for every network that isn't fitted by SVI."""

from dsi_pyro.training.batches import epoch_of
from dsi_pyro.training.muon import Muon
from dsi_pyro.training.trainer import Schedule, train

__all__ = ["Muon", "Schedule", "epoch_of", "train"]
