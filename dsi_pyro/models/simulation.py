"""Drawing dialogues from a model."""

from dataclasses import dataclass, replace
from typing import Any

import pyro
from pyro import poutine
from torch import Tensor

from dsi_pyro.core.batch import OBSERVED, Batch
from dsi_pyro.models.interface import SlotModel


@dataclass(frozen=True)
class Simulation:
    """Dialogues drawn from a model.

    Attributes
    ----------
    batch : Batch
    sites : dict of str to Tensor
        Every site's value. The library's models add ``slot``, shape (C,), and ``domain``, shape (T,).
    """

    batch: Batch
    sites: dict[str, Tensor]


def run_forward(model: SlotModel, counts: Batch, *, from_prior: bool = False) -> Simulation:
    """Run a model with nothing observed. Its sites that are named as a batch's fields fill the new batch.

    Parameters
    ----------
    model : SlotModel
    counts : Batch
        It gives the numbers of turns, candidates and words.
    from_prior : bool
        Draw the globals from their priors, rather than hold them at their current values.
    """
    with model.frozen(), pyro.get_param_store().scope():
        held = {} if from_prior else {name: site.value for name, site in model.globals().items()}
        trace = poutine.trace(poutine.condition(model.model, held)).get_trace(counts.unobserved())
    nodes = poutine.util.prune_subsample_sites(trace).nodes
    sites: dict[str, Any] = {name: node["value"] for name, node in nodes.items() if node["type"] == "sample"}
    drawn = {name: sites[name] for name in OBSERVED if name in sites}
    # A model samples no empty site, so observations with no rows carry over.
    empty = {name: x for name in OBSERVED if (x := getattr(counts, name)) is not None and not len(x)}
    return Simulation(replace(counts.unobserved(), **empty | drawn), sites)
