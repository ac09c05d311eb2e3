"""Which featurizer feeds a model, and which reader takes its posteriors."""

from functools import singledispatch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.models import DSIGM, DSIBase
from dsi_pyro.models.candidates import CandidateModel
from dsi_pyro.models.interface import ModelSpec, SlotModel, model_name
from dsi_pyro.models.state.model import StateModel
from dsi_pyro.models.state.spec import DSIState
from dsi_pyro.states.candidate_reader import CandidateReader
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.state_reader import StateReader


@singledispatch
def featurizer_for(spec: ModelSpec) -> type[Featurizer]:
    """Return the class that makes a model's features. Add one with ``@featurizer_for.register``."""
    return Featurizer


@singledispatch
def reader_for(model: SlotModel) -> type[Reader]:
    """Return the reader of a model's posteriors. Add one with ``@reader_for.register``."""
    raise DSIError(f"nothing reads the posteriors of {model_name(model.spec)}: subclass CandidateModel")


def readout_for(spec: ModelSpec) -> ReadOut:
    """Return a model's default read-out, which was calibrated on the development sets."""
    if isinstance(spec, DSIState):  # its odds are tempered in its density, and need less here
        return ReadOut(temperature=2.0, ceiling=0.8)
    if not isinstance(spec, DSIBase | DSIGM) or spec.likelihood == "pooled":
        return ReadOut()
    # DSI-base is surest of the slots that several domains share, where it is most often wrong.
    return ReadOut(temperature=1.0, ceiling=0.65) if isinstance(spec, DSIBase) else ReadOut(ceiling=0.7)


@reader_for.register
def _of_candidates(model: CandidateModel) -> type[Reader]:
    return CandidateReader


@featurizer_for.register
def _spans(spec: DSIState) -> type[Featurizer]:
    return SpanFeaturizer


@reader_for.register
def _of_states(model: StateModel) -> type[Reader]:
    return StateReader
