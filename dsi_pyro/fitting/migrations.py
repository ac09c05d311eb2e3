"""Bringing a fit's stored data from each format version to the next."""

from dsi_pyro.fitting.version_1_text import mask_slots
from dsi_pyro.runs.run import Run

_SPEAKER_SITES = {
    "acts": "act_weights",
    "act_words": "act_words",
    "weights": "slot_weights",
    "table": "slot_values",
    "context": "slot_context",
    "mean": "slot_mean",
    "scale": "slot_scale",
}
_DECODERS = ("value", "mean", "log_variance")
_PREFIXES_IN_VERSION_2 = {
    # DSI-HMM
    "initial": "site.domain_weights",
    "transitions": "site.transitions",
    "domain_words": "site.domain_words",
    **{f"user.{old}": f"site.{site}" for old, site in _SPEAKER_SITES.items()},
    **{f"system.{old}": f"site.reply_{site}" for old, site in _SPEAKER_SITES.items()},
    # DSI-base and DSI-GM
    "prior.sites": "site",
    "likelihood.table": "site.slot_values",
    "likelihood.mean": "site.slot_mean",
    "likelihood.scale": "site.slot_scale",
    **{f"likelihood.rows.{i}": f"decoder.{name}.rows" for i, name in enumerate(_DECODERS)},
    **{f"likelihood.norms.{i}": f"decoder.{name}.norm" for i, name in enumerate(_DECODERS)},
    "encoder.value_rows": "guide.value_input",
    "encoder.value_tower.1": "guide.value_hidden",
    "encoder.embedding_layer": "guide.embedding_input",
    "encoder.embedding_tower.1": "guide.embedding_hidden",
    "encoder.mean.0": "guide.mean",
    "encoder.mean.1": "guide.mean.norm",
    "encoder.log_variance.0": "guide.log_variance",
    "encoder.log_variance.1": "guide.log_variance.norm",
}


def from_version_1(run: Run) -> Run:
    """Name the model's tensors by site and role in place of attribute path, and mask the slots' text."""
    settings = run.documents["fit"]
    if settings["model"].keys() >= {
        "prior",
        "latent",
        "likelihood",
        "embedding_weight",
    }:  # DSI-base or DSI-GM
        run = run.with_documents(fit=settings | {"model": settings["model"] | {"discount_span": False}})
    return mask_slots(run.with_tensors(model={_renamed(path): x for path, x in run.tensors["model"].items()}))


def _renamed(path: str) -> str:
    for old, new in _PREFIXES_IN_VERSION_2.items():
        if f"{path}.".startswith(f"{old}."):
            return new + path.removeprefix(old)
    return path
