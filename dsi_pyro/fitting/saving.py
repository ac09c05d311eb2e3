"""Describing a fit as a run. `loading` goes the other way."""

from collections.abc import Collection, Sequence
from importlib.metadata import version

from dsi_pyro.core.settings import to_dict
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.fitting.run_format import FIT, Review, reviews_to_json
from dsi_pyro.fitting.version_1_text import without_stored_identifiers
from dsi_pyro.inference import History
from dsi_pyro.models import SlotModel
from dsi_pyro.models.abilities import TakesLabels
from dsi_pyro.models.weights import stored_tensors
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.tensors import to_arrays
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.settings import ReadOut


def to_run(
    featurizer: Featurizer,
    model: SlotModel,
    history: History,
    schema: Schema,
    readout: ReadOut,
    seed: int | None,
    earlier_reviews: Sequence[Review],
    learned: Collection[str],
    taught: Collection[str],
) -> Run:
    """Return the plain data that is stored of a `Fit` with these attributes."""
    featurizer_data, featurizer_tensors = featurizer.to_entry()
    settings = {
        "model": to_dict(model.spec),
        "readout": to_dict(readout),
        "seed": seed,
        "history": history.to_dict(),
        "versions": {package: version(package) for package in ("dsi-pyro", "pyro-ppl", "torch", "spacy")},
    }
    glossary = model.glossary if isinstance(model, TakesLabels) else None
    labels = {"labels": glossary._asdict()} if glossary else {}
    run = Run(
        FIT.name,
        documents={
            "fit": settings,
            "featurizer": featurizer_data,
            "slots": schema.reviewed({}).to_json(),
            "learned": sorted(learned),
            "taught": sorted(taught),
            **labels,
        },
        tensors={"model": to_arrays(stored_tensors(model)), "featurizer": to_arrays(featurizer_tensors)},
        reviews=reviews_to_json([*earlier_reviews, schema.decisions]),
    )
    return without_stored_identifiers(run)
