"""The label curve: joint accuracy against the number of labelled dialogues, with and without induction."""

from __future__ import annotations

import json
import logging
import math
import random
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file, real_path
from dsi_pyro.core.hashing import digest
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import require_unseen, signatures
from dsi_pyro.downstream.sumbt.data import Labelled, gold_labels, values_in
from dsi_pyro.downstream.sumbt.token_space import TokenSpace
from dsi_pyro.downstream.sumbt.training import default_steps, learn, untrained
from dsi_pyro.evaluation import name_slots, score
from dsi_pyro.evaluation.alignment import require_gold
from dsi_pyro.evaluation.gold_review import only_labelled_slots
from dsi_pyro.evaluation.naming import apply_names
from dsi_pyro.evaluation.tagger import TurnVectors, train_tagger
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting import procedure
from dsi_pyro.fitting.featurizing import MIN_DIALOGUES, featurize
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import DSIState
from dsi_pyro.states import predictions
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.text.encoder import Encoder, load_encoder
from dsi_pyro.training.checkpoints import remove_finished

LINES = {
    "sumbt": "SUMBT alone",
    "tagger": "tagger alone",
    "named": "induced and named",
    "both": "SUMBT on induced, then labelled",
    "state": "DSI-State with labels",
}
ALONE, TAGGER, NAMED, BOTH, TAUGHT = LINES.values()
LABELS_ALONE = (ALONE, TAGGER)
SIZES = (50, 200, 1000)
INDUCED_SHARE = 1 / 3
"""The part of the usual budget of steps that training on induced states gets."""

_log = logging.getLogger("dsi_pyro")


def label_curve(
    fit: Fit,
    train: Corpus,
    score: Corpus,
    *,
    sizes: Sequence[int] = SIZES,
    lines: Sequence[str] | None = None,
    seeds: int = 1,
    steps: int | None = None,
    checkpoint: PathLike | None = None,
    device: Device = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Score five ways to use n labelled dialogues, for n = 0, each of `sizes`, and all that there are.

    At each n the same n dialogues are the only labels that any line sees. With none, no slot has a gold name,
    so every line predicts the empty state.

    Parameters
    ----------
    fit : Fit
        Its review is ignored, since that may rest on other labels. The other lines take its encoder, and
        DSI-State with labels takes its settings.
    train : Corpus
        The labelled dialogues are drawn from these, and the induced states are those of all of them.
    score : Corpus
        Other labelled dialogues.
    sizes : sequence of int
        Those beyond the number of labelled dialogues are left out.
    lines : sequence of {"sumbt", "tagger", "named", "both", "state"}, optional
        By default all, but for DSI-State with labels if `train` is too small to fit.
    seeds : int
        Repeat with the seeds 0, 1, ..., each of which draws other dialogues and other weights.
    steps : int, optional
        For every training of SUMBT or the tagger. By default each has a budget that grows with its dialogues.
    checkpoint : path-like, optional
        A file that gets each point as it is finished, and from which the same experiment carries on. The
        checkpoints of the point in training are in a folder beside it, whose name ends in ``.training``.
    device : str or torch.device, optional
    progress : bool, optional
        Whether to show bars. By default they appear in a terminal or a notebook.

    Returns
    -------
    DataFrame
        Columns ``line``, ``labelled``, ``seed``, and the strict protocol's ``joint_accuracy`` with the ends
        ``low`` and ``high`` of its 95% interval over the scored dialogues.

    Raises
    ------
    DSIError
        If a corpus has no gold states, if a dialogue is in both, or if the fit was given labels.
    """
    check(Natural, seeds=seeds)
    check(Natural | None, steps=steps)
    for size in sizes:
        check(Natural, size=size)
    if lines is None:
        lines = [key for key, line in LINES.items() if line != TAUGHT or len(train) >= MIN_DIALOGUES]
    if not lines or not set(lines) <= LINES.keys():
        raise DSIError(f"the lines must be some of {', '.join(LINES)}, not {lines!r:.60}")
    if fit.taught:
        raise DSIError("this fit was given labels, which every point would then use: fit without them")
    require_gold(train, "training")
    require_gold(score, "scored")
    require_unseen(signatures(train), score)
    experiment = _Experiment(fit, train, score, steps, choose_device(device), progress)
    most = len(experiment.labelled)
    counts = sorted({0, most, *(int(size) for size in sizes if size < most)})
    done = _finished(checkpoint, experiment.identity) if checkpoint else {}
    trainings = Path(f"{real_path(checkpoint)}.training") if checkpoint else None
    rows = []
    for seed, count, line in product(range(seeds), counts, [LINES[key] for key in LINES if key in lines]):
        if (key := f"{seed} {count} {line}") not in done:
            done[key] = experiment.measure(line, count, seed, trainings)
            _log.info("Seed %d, %s labelled, %s: %.1f", seed, f"{count:,}", line, done[key][0])
            if checkpoint and trainings:
                with atomic_file(checkpoint) as partial:
                    partial.write_text(json.dumps({experiment.identity: done}))
                remove_finished(trainings)
        rows.append([line, count, seed, *done[key]])
    return pd.DataFrame(rows, columns=["line", "labelled", "seed", "joint_accuracy", "low", "high"])


def induction_worth(curve: pd.DataFrame) -> pd.DataFrame:
    """Return how many labelled dialogues it takes to match each point that uses induction, without it.

    That is the fewer of those that SUMBT alone and the tagger alone need. The means over seeds are joined by
    straight lines on a log scale of dialogues, and never extrapolated.

    Parameters
    ----------
    curve : DataFrame
        From `label_curve`.

    Returns
    -------
    DataFrame
        A row for each number of labelled dialogues but 0, and a column for each line with induction. A cell
        is infinite where labels alone never do as well, and NaN where they do better with their fewest.

    Raises
    ------
    DSIError
        If the curve has neither line of labels alone.
    """
    means = mean_accuracy(curve).drop(0)
    alone = [line for line in means if line in LABELS_ALONE]
    if not alone:
        raise DSIError(
            "worth is measured against SUMBT alone or the tagger alone, and this curve has neither"
        )
    others = means.drop(columns=alone)
    return others.map(lambda accuracy: np.min([_needed(means[line].dropna(), accuracy) for line in alone]))


def _needed(line: pd.Series, accuracy: float) -> float:
    """Return the number of dialogues at which a line first reaches an accuracy."""
    points = list(line.items())
    if not accuracy > points[0][1]:
        return points[0][0] if accuracy == points[0][1] else math.nan
    for (few, low), (many, high) in pairwise(points):
        if accuracy <= high:
            return few * (many / few) ** ((accuracy - low) / (high - low))
    return math.inf


def mean_accuracy(curve: pd.DataFrame) -> pd.DataFrame:
    """Return the means over seeds: a row for each number of labelled dialogues, and a column a line."""
    means = curve.pivot_table("joint_accuracy", "labelled", "line")
    return means[[line for line in LINES.values() if line in means]].rename_axis(columns=None)


class _Experiment:
    """What the points share. Each costly part is made when it is first needed."""

    def __init__(
        self,
        fit: Fit,
        train: Corpus,
        scored: Corpus,
        steps: int | None,
        device: torch.device,
        progress: bool | None,
    ) -> None:
        self.fit = fit.unreviewed()
        self.train, self.scored, self.steps = train, scored, steps
        self.device, self.progress = device, progress
        self.labelled = [row for row, dialogue in enumerate(train) if dialogue.has_states()]

    @cached_property
    def identity(self) -> str:
        """A hash of all that the points depend on, which tells whether a checkpoint is this experiment's."""
        fit = self.fit
        weights = list(fit.model.state_dict().values())
        settings = fit.featurizer.fingerprint, weights, fit.readout, self.steps
        return digest([settings, digest(self.train), digest(self.scored)])

    @cached_property
    def encoder(self) -> Encoder:
        settings = self.fit.featurizer.settings
        return load_encoder(str(settings.encoder), settings.layers, self.device)

    @cached_property
    def vectors(self) -> TurnVectors:
        return TurnVectors(self.encoder)

    @cached_property
    def state_features(self) -> Features:
        settings: dict[str, Any] = asdict(self.fit.featurizer.settings) | {"extractor": "phrases"}
        return featurize(
            self.train, DSIState(), progress=self.progress is not False, device=self.device, **settings
        )

    @cached_property
    def space(self) -> TokenSpace:
        exchanges = [exchange for dialogue in self.train for exchange in dialogue.exchanges()]
        space = TokenSpace.learn(self.encoder, exchanges)
        space.cache(exchanges, self.progress)
        space.cache((each for dialogue in self.scored for each in dialogue.exchanges()), self.progress)
        return space

    @cached_property
    def induced_train(self) -> list[DialoguePrediction]:
        return self.fit.predict(self.train)

    @cached_property
    def induced_scored(self) -> list[DialoguePrediction]:
        return self.fit.predict(self.scored)

    def measure(self, line: str, count: int, seed: int, checkpoints: Path | None) -> list[float]:
        """Return a point's joint accuracy, and the ends of its interval."""
        # A seed's smaller sets are the starts of its larger ones.
        rows = sorted(random.Random(seed).sample(self.labelled, len(self.labelled))[:count])
        gold = Corpus(self.train[row] for row in rows)
        if not values_in(gold_labels(gold)):
            nothing = TurnPrediction({}, {})
            empty = [DialoguePrediction(each.id, [nothing] * len(each.user_turns)) for each in self.scored]
            scores = score(self.scored, empty)
        elif line == NAMED:
            scores = score(self.scored, self.induced_scored, (gold, self.induced_train))
        elif line == TAGGER:
            tagger = train_tagger(gold, self.vectors, seed=seed, steps=self.steps, progress=self.progress)
            scores = score(self.scored, tagger.predict(self.scored))
        elif line == TAUGHT:
            scores = score(self.scored, self._taught(gold, seed).predict(self.scored))
        else:
            tracker = untrained(self.space, seed)
            if line == BOTH and values_in(induced := self._named_states(gold)):
                steps = self.steps or math.ceil(INDUCED_SHARE * default_steps(len(induced)))
                tracker = learn(tracker, induced, steps, seed, self.progress, checkpoints)
            tracker = learn(tracker, gold_labels(gold), self.steps, seed, self.progress, checkpoints)
            scores = score(self.scored, tracker.predict(self.scored))
        return scores.intervals().loc["strict"].loc["joint_accuracy"].tolist()

    def _taught(self, gold: Corpus, seed: int) -> Fit:
        """Fit DSI-State to the training text and these labels, and keep only the slots that they name."""
        own = isinstance(self.fit.model.spec, DSIState)
        spec, readout = (self.fit.model.spec, self.fit.readout) if own else (DSIState(), None)
        fit = procedure.fit(
            self.state_features, spec, labelled=gold, seed=seed, readout=readout, progress=self.progress
        )
        return only_labelled_slots(fit, gold)

    def _named_states(self, gold: Corpus) -> list[Labelled]:
        """Return every training dialogue's induced states, under the names that `gold` gives the slots."""
        names, labelled = name_slots(gold, self.induced_train), []
        unset: dict[str, str] = {}
        for dialogue, induced in zip(self.train, self.induced_train, strict=True):
            updates = (apply_names(turn.update, names) for turn in induced.turns)
            if states := list(accumulate(updates, predictions.accumulate, initial=unset))[1:]:
                labelled.append(Labelled(dialogue.exchanges(), states))
        return labelled


def _finished(checkpoint: PathLike, identity: str) -> dict[str, list[float]]:
    """Return the points that a checkpoint holds. Any other file is refused, for it would be replaced."""
    file = real_path(checkpoint)
    if not file.exists():
        return {}
    try:
        return json.loads(file.read_bytes())[identity]
    except (ValueError, LookupError, TypeError):
        raise DSIError(
            f"{checkpoint} is not this experiment's checkpoint: delete it, or choose another place"
        ) from None
