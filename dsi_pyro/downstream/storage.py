"""The downstream systems' kinds of run. Each has its settings in JSON, and its weights in safetensors."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from dsi_pyro.runs.kinds import Kind, register
from dsi_pyro.runs.layout import from_files
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from torch import Tensor


def _unpack_fit(run: Run) -> Run:
    """Version 1 kept each file of an act predictor's fit among the weights, as a tensor of bytes."""
    arrays = dict(run.tensors["model"])
    packed = [name for name in arrays if name.startswith("fit/")]
    files = {name.removeprefix("fit/"): arrays.pop(name).tobytes() for name in packed}
    nested = {"states": from_files(files, run.source)} if files else {}
    return replace(run.with_tensors(model=arrays), nested=nested)


TRACKER = register(Kind("tracker", "dsi_pyro.downstream.sumbt.tracker:from_run"))
ACT_PREDICTOR = register(
    Kind("act predictor", "dsi_pyro.downstream.responses.predictor:from_run", {1: _unpack_fit})
)
RESPONSE_GENERATOR = register(Kind("response generator", "dsi_pyro.downstream.responses.generator:from_run"))


def model_run(kind: Kind, data: Mapping[str, Any], tensors: Mapping[str, "Tensor"], **nested: Run) -> Run:
    """Return a run of a system's JSON data and weights, and of any runs that it holds."""
    from dsi_pyro.runs.tensors import to_arrays

    versions = {package: version(package) for package in ("dsi-pyro", "torch", "transformers")}
    documents = {"model": {"data": data, "versions": versions}}
    return Run(kind.name, documents, {"model": to_arrays(tensors)}, nested=nested)


def model_parts(run: Run) -> tuple[dict[str, Any], dict[str, "Tensor"]]:
    """Return the data and the weights that `model_run` was given. The tensors are on the CPU."""
    from dsi_pyro.runs.tensors import to_tensors

    return run.documents["model"]["data"], to_tensors(run.tensors["model"])
