"""`prevalence`: the share of dialogues that set each slot or value."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check, must_be
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import find_seen
from dsi_pyro.diagnostics.inputs import interval_ends, require_fits
from dsi_pyro.estimates.correction import Labelled
from dsi_pyro.estimates.findings import Findings
from dsi_pyro.estimates.groups import By, divide
from dsi_pyro.estimates.matching import matched
from dsi_pyro.estimates.result import Prevalence
from dsi_pyro.estimates.study import Study
from dsi_pyro.estimates.values import value_rows
from dsi_pyro.evaluation.alignment import require_gold
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.schema import Schema

Whole = Annotated[int, Field(ge=0), must_be("a whole number of 0 or more")]

_log = logging.getLogger("dsi_pyro")


def prevalence(
    fit: Fit,
    data: Features | Corpus | None = None,
    *,
    values: bool = False,
    slots: Sequence[str] | None = None,
    by: By | None = None,
    period: str | None = None,
    time_format: str | None = None,
    labelled: Corpus | None = None,
    also: Fit | Iterable[Fit] = (),
    level: float = 0.9,
    draws: int = 2000,
    state_draws: int = 3,
    seed: int = 0,
    cache: bool = True,
) -> Prevalence:
    """Estimate the share of dialogues that ever set each slot, in the population that `data` samples.

    Without `labelled`, that is the share in which the model finds the slot, errors and all.

    Parameters
    ----------
    fit : Fit
        Of any model. Its review's names, merges and drops hold.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    values : bool
        Give a row to each slot and value that at least 3 dialogues have. Private values count under their
        shapes.
    slots : sequence of str, optional
        Only these, by their names in the table.
    by : str or callable, optional
        A key of the dialogues' metadata, or else of their first message that has it. Or a function that
        gives a dialogue's group. The groups are pooled by a hierarchical model.
    period : {"day", "week", "month", "quarter", "year"}, optional
        Cut the times in `by` into these, in UTC. By default, the shortest that make at most 24 groups.
    time_format : str, optional
        How those times are written, such as ``%d/%m/%Y``.
    labelled : Corpus, optional
        A random sample of the same population, with gold states, which may be among `data`. It corrects the
        model's bias, and its slots go by its names. Its labels must have served nothing else.
    also : Fit or iterable of Fit
        Fits with other seeds, whose disagreement enters the intervals that no labels correct.
    level : float
    draws : int
        From each share's posterior.
    state_draws : int
        How often to draw the dialogues' states from the fit's posterior. Each costs one more prediction.
    seed : int
    cache : bool
        Keep a corpus's features on disk.
    """
    others = list(also) if isinstance(also, Iterable) and not isinstance(also, str) else [also]
    require_fits([fit, *others])
    interval_ends(level)
    check(Natural, draws=draws)
    check(Whole, state_draws=state_draws, seed=seed)
    data = fit.transform() if data is None else data
    corpus = data.corpus if isinstance(data, Features) else Corpus.of(data)
    if not len(corpus):
        raise DSIError("there are no dialogues to estimate shares from")
    sample = None if labelled is None else _wholly_labelled(Corpus.of(labelled), [fit, *others])
    groups = divide(corpus, sample or (), by, period, time_format)
    if strays := int((groups.labelled == len(groups.names)).sum()):
        advice = "%d labelled dialogues are in no group of the inputs, and so do little for the intervals."
        _log.warning(advice, strays)
    if isinstance(data, Features) and (cache or data.sample is data):  # a sample would cache the rest
        features = fit.transform(data)
    else:
        features = fit.featurizer.transform(corpus, cache=cache)
    rng = np.random.default_rng(seed)
    mode = Findings.predicted(fit.stream(features))
    drawn = [
        Findings.predicted(fit.stream(features, draw=int(s))) for s in rng.integers(2**31, size=state_draws)
    ]
    theirs = _other_findings(fit, mode, others, features, cache)
    predicted = fit.predict(sample, cache=cache) if sample else []
    labels = Labelled.of(sample, predicted, groups.labelled) if sample else None
    value_row = None
    if values or groups.in_time:
        withheld = _dropped_mentions(predicted, fit.schema)
        value_row = value_rows(mode, labels.gold if labels else None, fit.schema, fit.masker, withheld)
    study = Study(_suggestions(fit.schema), mode, drawn, theirs, groups, labels, value_row)
    return study.estimate(values=values, slots=slots, level=level, draws=draws, rng=rng)


def _other_findings(
    fit: Fit, mode: Findings, others: Iterable[Fit], features: Features, cache: bool
) -> list[Findings]:
    """Return the other fits' findings in the first's slots. A fit given twice would pass for agreement."""
    seen, found = [(fit.seed, mode.events)], []
    for other in others:
        theirs = Findings.predicted(other.stream(features, cache=cache))
        if any(other.seed == seed and np.array_equal(theirs.events, events) for seed, events in seen):
            _log.warning("A fit with the seed %s was given twice, and counts once.", other.seed)
        else:
            seen.append((other.seed, theirs.events))
            found.append(matched(mode, fit.schema, theirs, other.schema))
    return found


def _wholly_labelled(labelled: Corpus, fits: Iterable[Fit]) -> Corpus:
    """Keep the dialogues whose last user turn has a state. In others, a slot may be set after the labels."""
    require_gold(labelled, "labelled")
    advice = "draw another sample with ask from this run, and fit without it"
    for fit in fits:
        if seen := find_seen(fit.taught, labelled):
            raise DSIError(
                f"the fit was taught {len(seen):,} of the labelled dialogues, such as {seen[0]!r:.80}, so "
                f"they would hide its errors: {advice}"
            )
    whole = Corpus(each for each in labelled if each.user_turns and each.user_turns[-1].state is not None)
    if not len(whole):
        raise DSIError("no labelled dialogue has a state on its last user turn: label whole dialogues")
    if left := len(labelled) - len(whole):
        _log.warning(
            "Left out %d of the labelled dialogues, which have no state on their last user turn.", left
        )
    return whole


def _suggestions(schema: Schema) -> dict[str, str]:
    kept = filter(schema.keeps, schema.rows)
    return {schema.key(slot): "" if schema.decision(slot).name else slot.suggestion for slot in kept}


def _dropped_mentions(predictions: Iterable[DialoguePrediction], schema: Schema) -> set[str]:
    dropped = {schema.key(slot) for slot in schema.dropped} - _suggestions(schema).keys()
    return {
        m.value for each in predictions for turn in each.turns for m in turn.candidates if m.slot in dropped
    }
