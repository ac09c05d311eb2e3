"""The ELBO, split by sample site."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping

import pyro
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites

from dsi_pyro.models import Batch, SlotModel, Tempered, seeded
from dsi_pyro.models.abilities import Conjugate

CHUNK_DIALOGUES = 128
CONJUGATE_DIALOGUES = 512
"""A model that takes natural steps builds large tables for each chunk, and so has fewer."""


def site_terms(model: SlotModel, batch: Batch, but: Container[str] = ()) -> dict[str, float]:
    """Return log p - log q at each site `but` these, for one draw from the guide, as the model scales it."""
    guide = prune_subsample_sites(poutine.trace(model.guide).get_trace(batch))
    joint = prune_subsample_sites(poutine.trace(poutine.replay(model.model, guide)).get_trace(batch))
    terms: dict[str, float] = defaultdict(float)
    for sign, trace in ((1, joint), (-1, guide)):
        trace.compute_log_prob(lambda name, _: name not in but)
        for name, site in trace.nodes.items():
            if site["type"] == "sample" and not (name in but or (site["infer"] or {}).get("_deterministic")):
                terms[name] += sign * float(site["log_prob_sum"].detach())
    return dict(terms)


def elbo_terms(
    model: SlotModel, batch: Batch, weights: Mapping[str, float] | None = None, *, with_globals: bool = True
) -> dict[str, float]:
    """Estimate the ELBO and each site's part of it, in nats per turn.

    The guide's draws repeat from call to call, so that two sets of parameters compare closely.

    Parameters
    ----------
    model : SlotModel
    batch : Batch
        A corpus, or a sample that remembers the size of its corpus.
    weights : mapping of str to float, optional
        Training weights by site. Without them this is the ELBO of the normalised density.
    with_globals : bool
        Whether to count the globals' terms, which belong to the training set alone.

    Returns
    -------
    dict of str to float
        ``elbo``, then its terms.
    """
    turns, weights = max(batch.turns, 1), weights or {}
    sites, every = model.globals(), model.all_globals()
    terms: dict[str, float] = defaultdict(float)
    with model.frozen(), seeded(0), pyro.get_param_store().scope(), Tempered(weights):
        for chunk in batch.chunks(CONJUGATE_DIALOGUES if isinstance(model, Conjugate) else CHUNK_DIALOGUES):
            for name, term in site_terms(model, chunk.as_corpus(), every).items():
                terms[name] += term / turns
        for name, site in sites.items():
            if with_globals and site.mode != "fixed":
                terms[name] = -weights.get(name, 1.0) * float(site.divergence()) / (turns * batch.scale)
    return {"elbo": sum(terms.values()), **terms}
