"""`ask`: choosing the dialogues whose labels would teach a fit the most."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.label_rows import AT_RANDOM, BY_ASK
from dsi_pyro.states.label_sheet import LabelSheet
from dsi_pyro.states.predictions import DialoguePrediction

POOL_DIALOGUES = 5000
"""From more dialogues than this, or ten times those asked for, a random pool is drawn first."""

_log = logging.getLogger("dsi_pyro")


def ask(
    fit: Fit,
    data: Features | Corpus | None,
    count: int,
    *,
    labelled: Corpus | None = None,
    random: bool = False,
    seed: int = 0,
    cache: bool = True,
) -> LabelSheet:
    """Choose dialogues to label, and fill in what the fit predicts for them.

    Parameters
    ----------
    fit : Fit
    data : Corpus, Features or None
        The dialogues to choose from. ``None`` is those that were fitted. Their own states are never read.
    count : int
    labelled : Corpus, optional
        Dialogues that are labelled already, besides those that the fit was taught. Neither are chosen.
    random : bool
        Draw a simple random sample, which is what `prevalence` needs.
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
    done, left = list[int](), list[int]()
    for place, dialogue in enumerate(corpus):
        if dialogue.user_turns:
            (done if signatures([dialogue]) <= known else left).append(place)
    if not left:
        raise DSIError("no dialogue is left to ask about: all that have a user turn are labelled already")
    if len(left) < count:
        _log.warning("Only %s dialogues are left to label.", f"{len(left):,}")
    size = count if random else max(POOL_DIALOGUES, 10 * count)
    pool = np.random.default_rng(seed).permutation(left)[:size].tolist()
    # In the inputs' order, so that features which a fit of them has cached are found.
    places = sorted(pool if random else pool + done)
    predicted = dict(zip(places, fit.stream(Corpus(corpus[p] for p in places), cache=cache), strict=True))
    chosen = [predicted[place] for place in pool]
    if not random:
        order = cover(list(map(lessons, chosen)), count, [lessons(predicted[place]) for place in done])
        chosen = [chosen[place] for place in order]
    return LabelSheet(chosen, fit.schema, AT_RANDOM if random else BY_ASK)


def lessons(prediction: DialoguePrediction) -> set[Hashable]:
    """Return what a dialogue's labels would show: which slots it sets, and to which values."""
    pairs = {pair for turn in prediction.turns for pair in turn.update.items()}
    return {*pairs, *(slot for slot, _ in pairs)}


def cover(pool: Sequence[set[Hashable]], count: int, shown: Sequence[set[Hashable]] = ()) -> list[int]:
    """Greedily pick `count` sets of the pool to maximise the sum over lessons of w log(1 + n).

    n counts the picked sets and those of `shown` that have the lesson, and w is the root of the number of
    sets that have it at all. So a common lesson is worth more, and each repeat less. Ties go to the first.
    """
    has = DictVectorizer(sort=False).fit_transform(
        [Counter(map(repr, each)) | {"": 1} for each in (*pool, *shown)]
    )
    weight = np.sqrt(np.asarray(has.sum(0)).ravel())
    times, picked = np.asarray(has[len(pool) :].sum(0)).ravel(), list[int]()
    for _ in range(min(count, len(pool))):
        gains = (has @ (weight * np.log1p(1 / (1 + times))))[: len(pool)].round(6)
        gains[picked] = -1
        picked.append(int(gains.argmax()))
        times[has[picked[-1]].indices] += 1
    return picked
