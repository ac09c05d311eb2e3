"""A fit's draws as named arrays, for ArviZ."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.core.batch import UNSEEN
from dsi_pyro.core.lattice import LONGEST_SPAN, Turns
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inference_data import NamedArrays, Variable, convert, write_netcdf
from dsi_pyro.diagnostics.inputs import slot_name, some_dialogues
from dsi_pyro.diagnostics.predictive import replicate
from dsi_pyro.diagnostics.shares import draw_shares, in_model_order, mention_counts
from dsi_pyro.diagnostics.summaries import Summary, likeliest, summarize
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import Batch, SlotModel, seeded
from dsi_pyro.models.abilities import (
    HasClusters,
    HasLatent,
    HasLikelihood,
    ImportanceSampled,
    Simulates,
    TracksStates,
)
from dsi_pyro.models.state.background import AROUND, VIEWS
from dsi_pyro.states.mentions import CONTEXT
from dsi_pyro.text.private import Masker, is_shape

IMPORTANCE_SAMPLES = 50
COUNTED_DIALOGUES = 20_000
"""The shares of a larger corpus are estimated from a random choice of this many."""
AXES = {
    "slot_values": ("cluster", "entry"),
    "slot_mean": ("cluster", "coordinate"),
    "slot_scale": ("cluster", "coordinate"),
    "slot_weights": ("domain", "cluster"),
    "slot_context": ("position", "cluster", "word"),
    "domain_weights": ("domain",),
    "domain_sticks": ("stick", "part"),
    "domain_mean": ("domain", "latent"),
    "domain_scale": ("domain", "latent"),
    "domain_words": ("domain", "word"),
    "transitions": ("domain", "next_domain"),
    "act_weights": ("act",),
    "act_words": ("act", "word"),
    "topic_initial": ("domain",),
    "topic_transitions": ("domain", "next_domain"),
    "topic_words": ("domain", "word"),
    "topic_acts": ("speaker", "act"),
    "topic_act_words": ("speaker", "act", "word"),
    "slot_fills": ("slot", "outcome"),
    "slot_revisions": ("slot", "outcome"),
    "slot_repeats": ("slot", "outcome"),
    "slot_strings": ("slot", "entry"),
    "slot_lengths": ("slot", "length"),
    "slot_classes": ("slot", "place", "word_class"),
    "slot_marks": ("slot", "mark", "level"),
    "slot_styles": ("slot", "style"),
    "style_contexts": ("style", "view", "context_word"),
    "background_words": ("domain", "user_word"),
    "system_mentions": ("slot", "outcome"),
    "system_contexts": ("slot", "side", "context_word"),
    "system_marks": ("slot", "mark", "level"),
    "offer_uptake": ("slot", "outcome"),
    "slot_share": ("slot",),
    "z": ("turn", "latent"),
    "cluster_share": ("cluster",),
    "domain_share": ("domain",),
    "value": ("candidate",),
    "value_count": ("entry",),
    "statistics": ("statistic",),
    "log_density": ("dialogue",),
}
"""The axes of each variable. Those of a site that isn't here, as in a user's prior, are numbered."""
_OWN_TO_A_SPEAKER = ("cluster", "coordinate", "act")

Draw = dict[str, Tensor]


def to_arviz(
    fit: Fit,
    data: Features | Corpus | None = None,
    *,
    draws: int = 100,
    dialogues: int = 50,
    limit: int | None = 50,
    seed: int = 0,
    path: str | os.PathLike[str] | None = None,
) -> Any:
    """Export a fit to ArviZ, as one chain of independent draws. R-hat and ESS mean nothing for them.

    Parameters
    ----------
    fit : Fit
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    draws : int
    dialogues : int
        At most this many are simulated and scored, chosen at random. They are labelled by their positions in
        `data`. The shares of the domains, slots and clusters are those of all of `data`.
    limit : int or None
        Only this many slots, styles, values and words are exported: the commonest. With ``None`` all are,
        which can take gigabytes.
    seed : int
    path : path, optional
        Where to save it as NetCDF too.

    Returns
    -------
    InferenceData under ArviZ 0.23, or DataTree under 1.x
        With the groups ``prior``, ``posterior``, ``prior_predictive``, ``posterior_predictive``,
        ``observed_data`` and ``log_likelihood``. A point estimate is the same in every draw. A model that
        can't simulate has no prior or predictive groups, and one with no likelihood no ``log_likelihood``.
    """
    check(Natural, draws=draws, limit=1 if limit is None else limit)
    given = fit.transform() if data is None else data
    features = some_dialogues(fit, given, dialogues)
    counts = mention_counts(fit, some_dialogues(fit, given, COUNTED_DIALOGUES))
    with seeded(seed):
        arrays = named_arrays(fit, features, counts, draws, limit)
    # An id may be a phone number or a name.
    positions = {each.id: i for i, each in enumerate(given.corpus if isinstance(given, Features) else given)}
    labels = {**arrays.labels, "dialogue": [positions[each.id] for each in features.corpus]}
    converted = convert(replace(arrays, labels=labels))
    if path is not None:
        write_netcdf(converted, path)
    return converted


def named_arrays(
    fit: Fit, features: Features, counts: Mapping[str, Tensor], draws: int, limit: int | None
) -> NamedArrays:
    """Draw all that `to_arviz` exports, given a few dialogues and the `mention_counts` of the corpus."""
    model, batch, vocabulary = fit.model, features.batch, fit.featurizer.vocabulary
    kept = _commonest(model, features, counts, limit)
    real = summarize(model, batch) if isinstance(model, HasClusters | TracksStates) else None
    predictive = real is not None and isinstance(model, Simulates)
    groups: dict[str, list[dict[str, Variable]]] = {}

    def add(group: str, draw: Draw) -> None:
        groups.setdefault(group, []).append({name: _cut(name, x, kept) for name, x in draw.items()})

    def observed(summary: Summary) -> Draw:
        value = torch.tensor(summary.mentions.value.to_numpy())
        value = value.masked_fill(value >= len(vocabulary.values), UNSEEN)
        # Where the model draws the number of mentions, they make no array of one length.
        return ({"value": value} if isinstance(model, HasClusters) else {}) | {
            "value_count": torch.bincount(value, minlength=len(vocabulary.values)),
            "statistics": torch.tensor(list(summary.statistics.values())),
        }

    for drawn, summary in replicate(model, batch, draws, from_prior=True) if predictive else ():
        add("prior", {name: drawn.sites[name] for name in (*model.globals(), "z") if name in drawn.sites})
        add("prior_predictive", observed(summary))
    for latent, density, simulated in _posterior(model, batch, draws, predictive):
        add("posterior", latent | {f"{axis}_share": x for axis, x in draw_shares(counts).items()})
        if density is not None:
            add("log_likelihood", {"log_density": density})
        if simulated is not None:
            add("posterior_predictive", observed(summarize(model, simulated)))
    stacked = {group: _stacked(found) for group, found in groups.items()}
    if real is not None:
        stacked["observed_data"] = {name: _cut(name, x, kept) for name, x in observed(real).items()}
    labels: dict[str, Any] = {axis: indices.tolist() for axis, indices in kept.items()}
    for axis, names in (("entry", vocabulary.values), ("word", vocabulary.words)):
        labels[axis] = [_label(names, i, fit.featurizer.masker) for i in labels.get(axis, range(len(names)))]
    if isinstance(model, TracksStates):
        labels |= _state_labels(fit, kept)
    if "slot" in kept:
        names = _slot_labels(fit)
        labels["slot"] = [names[k] for k in kept["slot"].tolist()]
    if "domain" in counts:
        labels["domain"] = labels["next_domain"] = _domain_labels(fit.schema.domains)
    labels |= {
        "statistic": list(real.statistics) if real else [],
        "position": [*CONTEXT, "form"],
        "part": ["taken", "left"],
    }
    attributes = {
        "inference_library": "pyro",
        "model": repr(model.spec),
        "training_weights": repr(model.training_weights()),
        "note": "Independent draws from a guide: R-hat and ESS don't apply. Unless every training weight is "
        "1, this is a generalised posterior. The shares are the corpus's. z, log_density and the observed "
        f"and predictive groups are those of {batch.dialogues} of its dialogues.",
    }
    return NamedArrays(stacked, labels, attributes)


def _slot_labels(fit: Fit) -> list[str]:
    """Return each slot's name, with its id unless the review gave that name to it alone."""
    schema = fit.schema
    uses = Counter(schema.decision(slot).name for slot in schema.slots)
    return [
        name
        if (name := schema.decision(slot).name) and uses[name] == 1
        else f"{slot_name(schema, slot)} ({slot.id})"
        for slot in in_model_order(fit)
    ]


def _domain_labels(names: list[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} (d{d})" for d, name in enumerate(names)]


def _state_labels(fit: Fit, kept: Mapping[str, Tensor]) -> dict[str, Any]:
    featurizer = cast(SpanFeaturizer, fit.featurizer)

    def word(index: int) -> str:
        known = index >= featurizer.vectors.first_word
        return (
            _label(featurizer.words, index, featurizer.masker)
            if known
            else f"{featurizer.words[index]} ({index})"
        )

    return {
        **{axis: list(map(word, kept[axis].tolist())) for axis in ("user_word", "context_word")},
        "outcome": ["no", "yes"],
        "length": range(1, LONGEST_SPAN + 1),
        "place": ["anywhere", "first", "last"],
        "mark": ["capitals", "cohesion", "copied", "echoed", "stance"],
        "view": VIEWS,
        "side": AROUND,
        "speaker": ["user", "system"],
    }


def _label(entries: list[str], index: int, masker: Masker) -> str:
    """Return a vocabulary entry. A version 1 fit has private ones, whose shapes need the index to differ."""
    shown = entries[index] if index == UNSEEN else masker.value(entries[index])
    return f"{shown} ({index})" if is_shape(shown) else shown


def _posterior(
    model: SlotModel, batch: Batch, draws: int, simulate: bool
) -> Iterator[tuple[Draw, Tensor | None, Batch | None]]:
    """For each draw of the globals, yield the latent variables, the log densities and a simulation."""
    varies = any(site.mode == "variational" for site in model.globals().values())
    density = simulated = None
    for _ in range(draws):
        latent = {name: drawn[0] for name, drawn in model.sample_globals(1).items()}
        with model.globals_at(latent):
            if varies or density is None:
                density = _log_density(model, batch)
            if simulate and isinstance(model, Simulates):
                simulated = model.simulate(batch).batch
            if isinstance(model, HasLatent):
                latent["z"] = model.latent_posterior(batch).sample()
        yield latent, density, simulated


def _log_density(model: SlotModel, batch: Batch) -> Tensor | None:
    if isinstance(model, ImportanceSampled):
        return model.log_likelihood(batch, IMPORTANCE_SAMPLES)
    return model.log_likelihood(batch) if isinstance(model, HasLikelihood) else None


def _commonest(
    model: SlotModel, features: Features, counts: Mapping[str, Tensor], limit: int | None
) -> dict[str, Tensor]:
    """Choose the indices to export along each long axis."""
    batch, sizes = features.batch, features.sizes
    uses = {"entry": (batch.value, sizes.values), "word": (batch.word, sizes.words)}
    if isinstance(model, HasClusters) and (reply := model.reply_evidence(batch)):
        uses["reply_cluster"] = likeliest(reply)[1], reply.logits().shape[1]
    if isinstance(model, TracksStates):
        evidence, found, user = model.evidence(), model.posterior(batch).mentions, Turns.of(batch).user
        said, styles = found.take(found.chosen), len(evidence.inventory.style_slot)
        uses |= {
            "entry": (user.spans.string[said.span], sizes.values),
            "style": (said.style, styles),
            "user_word": (user.words.word, len(evidence.background.word_class)),
            "context_word": (user.words.right, evidence.background.contexts.shape[-1]),
        }
    totals = {
        axis: torch.bincount(used, minlength=size) for axis, (used, size) in uses.items() if used is not None
    }
    totals |= {axis: counts[axis].sum(0) for axis in ("slot", "cluster") if axis in counts}
    return {axis: total.argsort(descending=True, stable=True)[:limit] for axis, total in totals.items()}


def _axes(name: str, rank: int) -> tuple[str, ...]:
    site = name.removeprefix("reply_")
    axes = AXES.get(site, ())
    if len(axes) != rank:
        return tuple(f"{name}_dim_{i}" for i in range(rank))
    return tuple(f"reply_{axis}" if site != name and axis in _OWN_TO_A_SPEAKER else axis for axis in axes)


def _cut(name: str, x: Tensor, kept: Mapping[str, Tensor]) -> Variable:
    axes = _axes(name, x.dim())
    if name.endswith("slot_scale") and len(x) == 1:  # shared by all clusters
        axes, x = axes[1:], x[0]
    for position, axis in enumerate(axes):
        if axis in kept:
            x = x.index_select(position, kept[axis])
    return axes, x.detach().numpy()


def _stacked(draws: list[dict[str, Variable]]) -> dict[str, Variable]:
    return {
        name: (("chain", "draw", *axes), np.stack([draw[name][1] for draw in draws])[None])
        for name, (axes, _) in draws[0].items()
    }
