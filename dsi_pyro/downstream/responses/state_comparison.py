"""Comparing act predictors that are trained with no states, with induced ones and with gold ones."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, real_path
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import require_unseen, signatures
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.downstream.acts.data import with_states, with_typed_states
from dsi_pyro.downstream.acts.training import train_acts
from dsi_pyro.downstream.common.replies import by_dialogue, gold_replies, require_acts, require_spans
from dsi_pyro.downstream.common.reply_scores import (
    ACT_METRICS,
    METRICS,
    Scorer,
    metrics,
    summarize,
    with_intervals,
)
from dsi_pyro.downstream.responses.model import ResponseGenerator
from dsi_pyro.evaluation.ratios import Array
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.training.checkpoints import remove_finished

NONE, TYPED, GOLD, GOLD_ACTS = "none", "gold, where typed", "gold", "gold acts"
GAIN, SHARE = "gain in act F1", "share of the gap"
_F1 = METRICS.index("act F1")

_log = logging.getLogger("dsi_pyro")


def compare_states(
    training: Corpus,
    scored: Corpus,
    fits: Mapping[str, Fit],
    *,
    generator: ResponseGenerator | None = None,
    seeds: int = 5,
    device: Device = None,
    checkpoints: PathLike | None = None,
    **settings: Any,
) -> StateComparison:
    """Train act predictors with no states, with each fit's and with the gold ones, and score them.

    One more row has only the gold values that users have typed word for word, which shows how much of gold's
    gain lies in the spans that induction starts from.

    Parameters
    ----------
    training, scored : Corpus
        Separate dialogues, with acts and gold states. One with no state is left out of every row.
    fits : mapping of str to Fit
        By the names of their rows. Reviews are left out, so that no label reaches their states.
    generator : ResponseGenerator, optional
        From `train_responses` on `training`. It writes the responses of every row, for BLEU and entity F1.
    seeds : int
        The predictors for each row. Their counts are pooled.
    checkpoints : path-like, optional
        A folder for checkpoints, from which the same call carries on. They are deleted when it succeeds.
    device, **settings
        As for `train_acts`.

    Raises
    ------
    DSIError
        If a corpus lacks the labels, or a dialogue is in both.
    """
    check(Natural, seeds=seeds)
    if taken := fits.keys() & {NONE, TYPED, GOLD, GOLD_ACTS}:
        raise DSIError(f"{min(taken)!r} is the name of another row: call the fit something else")
    device = choose_device(device)
    require_unseen(signatures(training) | (generator.learned if generator else frozenset()), scored)
    training, scored = both = with_states(training, "gold"), with_states(scored, "gold")
    require_acts(gold_replies(training), "training")
    scorer = Scorer(scored)
    if generator:
        require_spans(scorer.gold, "scored")
    # Each row's corpora carry its states as their own, so that all rows run the same code.
    rows = {NONE: [with_states(c, None) for c in both]}
    for name, fit in fits.items():
        rows[name] = [with_states(c, fit.unreviewed()) for c in both]
    rows |= {TYPED: [with_typed_states(c) for c in both], GOLD: list(both)}

    replies = []
    for name, (own_training, own_scored) in rows.items():
        _log.info("Training act predictors for the row: %s", name)
        for seed in range(seeds):
            predictor = train_acts(
                own_training, "gold", seed=seed, device=device, checkpoints=checkpoints, **settings
            )
            replies.append(predictor.predict(own_scored))
    if generator:
        _log.info("Writing the responses.")
        replies = generator.respond_to_each(scored, [*replies, by_dialogue(scored, scorer.gold)])

    counted = map(scorer.counts, replies)
    counts = {name: np.array(list(islice(counted, seeds))) for name in rows}  # each (seeds, D, 9, 2)
    tables = _tables({name: scorer.resampled(own.sum(0)) for name, own in counts.items()})
    if generator:
        tables[GOLD_ACTS] = summarize(scorer.resampled(next(counted)), METRICS).drop(list(ACT_METRICS))
    table = pd.concat(tables, names=["states", "metric"])
    by_seed = {name: [metrics(one.sum(0))[_F1] for one in own] for name, own in counts.items()}
    if checkpoints is not None:
        remove_finished(real_path(checkpoints))
    return StateComparison(
        table if generator else table.drop(list(METRICS[len(ACT_METRICS) :]), level="metric"),
        pd.DataFrame(by_seed).rename_axis("seed"),
        scorer.signature if generator else None,
    )


@dataclass(frozen=True, repr=False, eq=False)
class StateComparison(Printable):
    """What `compare_states` returns. It prints as tables.

    Attributes
    ----------
    table : DataFrame
        By states and metric, in per cent: ``estimate``, and ``low`` and ``high``, the ends of a 95% interval
        from resampling dialogues. The gain over no states, and its share of gold's gain, are paired. The
        share is NaN unless gold's gain is positive in every resample.
    seeds : DataFrame
        Act F1, for each seed and row. The intervals don't include this noise.
    signature : str or None
        sacrebleu's, if there were responses.
    """

    table: pd.DataFrame
    seeds: pd.DataFrame
    signature: str | None

    def _parts(self) -> list[str | pd.DataFrame]:
        cells = with_intervals(self.table).unstack().rename_axis(index=None, columns=None)
        cells = cells.loc[self.table.index.unique("states").rename(None)]
        acts = cells.loc[self.seeds.columns]
        gains = acts.reindex(columns=[GAIN, SHARE])
        gains["act F1 by seed"] = [f"{own.min():.1f} to {own.max():.1f}" for _, own in self.seeds.items()]
        parts = [f"Acts, % (95% interval), over {len(self.seeds)} seeds", acts[list(ACT_METRICS)], gains]
        if self.signature:
            parts += [f"Responses, % (95% interval). BLEU: {self.signature}", cells[["BLEU", "entity F1"]]]
        return parts


def _tables(resampled: Mapping[str, Array]) -> dict[str, pd.DataFrame]:
    """Summarise each row's metrics (1 + R, 5), its gain over no states, and that as a share of gold's."""
    floor = resampled[NONE][:, _F1]
    gap = resampled[GOLD][:, _F1] - floor
    if (gap <= 0).any():  # a share of a gap that may be zero is unbounded
        gap = np.full_like(gap, np.nan)
    tables = {}
    for name, own in resampled.items():
        gain = own[:, _F1] - floor
        table = summarize(np.column_stack([own, gain, 100 * gain / gap]), [*METRICS, GAIN, SHARE])
        tables[name] = table.drop({NONE: [GAIN, SHARE], GOLD: [SHARE]}.get(name, []))
    return tables
