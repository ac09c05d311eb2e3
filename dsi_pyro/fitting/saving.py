"""A fit as the parts of a run, and back."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import safetensors.torch
from torch import Tensor

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.inference import History
from dsi_pyro.models import from_dict, seeded, to_dict
from dsi_pyro.runs.store import Run, encode


def save(fit: Fit, path: PathLike, overwrite: bool = False) -> None:
    """Do `Fit.save`."""
    data, tensors = fit.featurizer.to_entry()
    settings = {
        "model": to_dict(fit.model.spec),
        "readout": to_dict(fit.readout),
        "seed": fit.seed,
        "history": fit.history.to_dict(),
        "versions": {package: version(package) for package in ("dsi-pyro", "pyro-ppl", "torch", "spacy")},
    }
    parts = {
        "fit.json": encode(settings),
        "model.safetensors": packed(fit.model.state_dict()),
        "featurizer.json": encode(data),
        "featurizer.safetensors": packed(tensors),
        "slots.json": encode(fit.schema.reviewed({}).to_json()),
    }
    Run(Path(path), parts, [*fit.earlier_reviews, fit.schema.decisions]).write(overwrite)


def load(
    path: PathLike, *, classes: Iterable[type] = (), encoder: PathLike | None = None, device: Device = None
) -> Fit:
    """Load a run. It needs none of the fitted dialogues, and no code in its folder is ever run.

    Parameters
    ----------
    path : path-like
        The folder that `Fit.save` or ``dsi-pyro fit`` wrote.
    classes : iterable of type
        Any priors of your own that the model uses.
    encoder : str or path-like, optional
        The encoder's name or folder, if it has moved. Its weights must be those that the run was fitted with.
    device : str or torch.device, optional
        Where the encoder runs: by default, on a GPU if there is one. Where the run was made doesn't matter.

    Raises
    ------
    DSIError
        If the run is missing, damaged or of a newer format, or needs a class that isn't given.
    """
    run = Run.read(path)
    settings = json.loads(run.parts["fit.json"])
    featurizer = Featurizer.from_entry(
        json.loads(run.parts["featurizer.json"]), safetensors.torch.load(run.parts["featurizer.safetensors"])
    )
    if encoder is not None:
        featurizer = replace(featurizer, settings=replace(featurizer.settings, encoder=os.fspath(encoder)))
    if device is not None:
        featurizer = replace(featurizer, device=choose_device(device))
    with seeded(0):
        model = from_dict(settings["model"], classes).build(featurizer.sizes)
        try:
            model.load_state_dict(safetensors.torch.load(run.parts["model.safetensors"]))
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise DSIError(
                f"the weights in {path} don't fit the model as it is now defined: {cause}"
            ) from error
    history, readout = History(**settings["history"]), from_dict(settings["readout"])
    earlier = tuple(run.reviews[:-1])
    return Fit(featurizer, model.eval(), history, run.schema, readout, settings["seed"], None, earlier)


def packed(tensors: Mapping[str, Tensor]) -> bytes:
    """Return tensors as the content of a safetensors file."""
    # Copies, because the format holds no tensors that share memory.
    return safetensors.torch.save(
        {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
    )
