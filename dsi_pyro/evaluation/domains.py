"""The gold domain of each turn."""

from __future__ import annotations

from collections import Counter
from itertools import chain

from dsi_pyro.evaluation.alignment import align, domain_of
from dsi_pyro.evaluation.baselines import nothing
from dsi_pyro.features.dataset import Features


def gold_domains(features: Features) -> list[str | None]:
    """Return, for each user turn, the domain of most of the gold slots that it sets, if it sets any."""
    found = []
    for pair in chain.from_iterable(align(features.corpus, nothing(features), "given")):
        domains = Counter(filter(None, map(domain_of, pair.labels.update if pair.labels else ())))
        found.append(max(sorted(domains), key=domains.__getitem__, default=None))
    return found
