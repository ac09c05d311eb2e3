"""Building a fit from its run."""

import os
from collections.abc import Iterable
from dataclasses import replace

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.core.settings import from_dict
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.fitting.run_format import FIT, stored_reviews, stored_schema
from dsi_pyro.inference import History
from dsi_pyro.models.abilities import TakesLabels
from dsi_pyro.models.state.labels import Glossary
from dsi_pyro.models.weights import load_tensors
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run
from dsi_pyro.runs.tensors import to_tensors
from dsi_pyro.states.registry import featurizer_for


def load(
    path: PathLike, *, classes: Iterable[type] = (), encoder: PathLike | None = None, device: Device = None
) -> Fit:
    """Load a run. It needs none of the fitted dialogues, and no code in its folder is ever run.

    Parameters
    ----------
    path : path-like
        The folder that `Fit.save` or ``dsi-pyro fit`` wrote, in this release or an earlier one.
    classes : iterable of type
        Any priors or model of your own that the fit uses.
    encoder : str or path-like, optional
        The encoder's name or folder, if it has moved. Its weights must be those that the run was fitted with.
    device : str or torch.device, optional
        Where the encoder runs: by default, on a GPU if there is one. Where the run was made doesn't matter.

    Raises
    ------
    DSIError
        If the run is missing, damaged or of a newer format, or needs a class that isn't given.
    """
    return from_run(read_run(path, FIT), classes=classes, encoder=encoder, device=device)


def from_run(
    run: Run, *, classes: Iterable[type] = (), encoder: PathLike | None = None, device: Device = None
) -> Fit:
    """Build the fit that a run holds. The options are those of `load`."""
    settings = run.documents["fit"]
    spec = from_dict(settings["model"], classes)
    entry = run.documents["featurizer"], to_tensors(run.tensors["featurizer"])
    featurizer = featurizer_for(spec).from_entry(*entry)
    if encoder is not None:
        featurizer = replace(featurizer, settings=replace(featurizer.settings, encoder=os.fspath(encoder)))
    if device is not None:
        featurizer = replace(featurizer, device=choose_device(device))
    with seeded(0):
        model = spec.build(featurizer.sizes)
        try:
            load_tensors(model, to_tensors(run.tensors["model"]))
        except DSIError as error:
            raise DSIError(
                f"the weights in {run.source} don't fit the model as it is now defined: {error}"
            ) from error
    labels = run.documents.get("labels", {})
    if isinstance(model, TakesLabels) and labels:
        model.glossary = Glossary(tuple(labels["names"]), tuple(labels["constants"]))
    return Fit(
        featurizer,
        model.eval(),
        History(**settings["history"]),
        stored_schema(run),
        from_dict(settings["readout"]),
        settings["seed"],
        earlier_reviews=tuple(stored_reviews(run)[:-1]),
        learned=frozenset(run.documents.get("learned", ())),
        taught=frozenset(run.documents.get("taught", ())),
    )
