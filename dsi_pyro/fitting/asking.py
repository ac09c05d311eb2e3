"""`ask`: drawing dialogues for a person to label."""

from __future__ import annotations

import logging

import numpy as np

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.label_sheet import LabelSheet

_log = logging.getLogger("dsi_pyro")


def ask(
    fit: Fit,
    data: Features | Corpus | None,
    count: int,
    *,
    labelled: Corpus | None = None,
    seed: int = 0,
    cache: bool = True,
) -> LabelSheet:
    """Draw a simple random sample of dialogues to label, and fill in what the fit predicts for them.

    Parameters
    ----------
    fit : Fit
    data : Corpus, Features or None
        The dialogues to choose from. ``None`` is those that were fitted. Their own states are never read.
    count : int
    labelled : Corpus, optional
        Dialogues that are labelled already, besides those that the fit was taught. Neither are chosen.
    seed : int
    cache : bool
        Keep the dialogues' features on disk.

    Raises
    ------
    DSIError
        If no dialogue is left to choose.
    """
    check(Natural, count=count)
    data = fit.transform() if data is None else data
    corpus = data.corpus if isinstance(data, Features) else Corpus.of(data)
    cache = cache and (not isinstance(data, Features) or data.is_cached)
    known = fit.taught | signatures(labelled or ())
    left = [place for place, each in enumerate(corpus) if each.user_turns and not signatures([each]) <= known]
    if not left:
        raise DSIError("no dialogue is left to ask about: all that have a user turn are labelled already")
    if len(left) < count:
        _log.warning("Only %s dialogues are left to label.", f"{len(left):,}")
    drawn = np.random.default_rng(seed).permutation(left)[:count].tolist()
    return LabelSheet(list(fit.stream(Corpus(corpus[place] for place in drawn), cache=cache)), fit.schema)
