"""The training loop: mini-batches, KL warm-up, early stopping, moves and checkpoints."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pyro
import torch
from tqdm.auto import tqdm

from dsi_pyro.core.batch import OBSERVED, StoredBatch
from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.hashing import digest
from dsi_pyro.inference.batches import LONGEST_DIALOGUE, held_sample, mini_batches
from dsi_pyro.inference.checkpoint import Progress
from dsi_pyro.inference.elbo import elbo_terms, site_terms
from dsi_pyro.inference.history import History
from dsi_pyro.inference.placement import making_tensors_on, on_device
from dsi_pyro.inference.policy import policy_for
from dsi_pyro.inference.settings import Training
from dsi_pyro.inference.spreads import settle_spreads
from dsi_pyro.inference.step import gradient_step, make_optimizer
from dsi_pyro.models import Batch, ModelSpec, Sizes, SlotModel, seeded, to_dict
from dsi_pyro.models.abilities import (
    Concludes,
    Conjugate,
    HasClusters,
    Moves,
    StartsFromOthers,
    TakesLabels,
    TakesSeeds,
    require,
)
from dsi_pyro.models.state.labels import Glossary
from dsi_pyro.models.weights import copy_weights

MONITORED_DIALOGUES = 256
"""The size of the sample on which the training curve is measured."""
MIN_GAIN = 1e-3
"""A check that gains fewer nats per turn than this counts against the patience."""


def start_model(
    spec: ModelSpec,
    sizes: Sizes,
    training: Batch | StoredBatch,
    seed: int = 0,
    *,
    seed_values: Sequence[Sequence[int]] = (),
    start: SlotModel | None = None,
    labelled: tuple[Batch, Glossary] | None = None,
) -> SlotModel:
    """Build a model and initialise it, ready for `train` or a loop of your own.

    Parameters
    ----------
    spec : ModelSpec
    sizes : Sizes
    training : Batch or StoredBatch
    seed : int
    seed_values : sequence of sequence of int
        The vocabulary's indices of the values in each of ``spec.seeds``.
    start : SlotModel, optional
        A model of the same features, whose weights are copied.
    labelled : (Batch, Glossary), optional
        Further dialogues with their labels, from `dsi_pyro.states.alignment.align`. After training, call the
        model's ``learn_conventions``.
    """
    sample = StoredBatch.of(training).sample
    _check_inputs(sample, seed)
    if start is None and len(seed_values) != len(getattr(spec, "seeds", ())):
        raise DSIError("seed_values must hold the vocabulary's indices for each of the model's seeds")
    sample = sample.in_pieces(LONGEST_DIALOGUE)
    with seeded(seed), pyro.get_param_store().scope():
        model = spec.build(sizes)
        if seed_values:
            require(model, TakesSeeds, "takes no seed values").plant_seeds(seed_values)
        if labelled:
            require(model, TakesLabels, "takes no labels: fit DSI-State").observe(*labelled)
        if start is not None and isinstance(model, StartsFromOthers):
            model.initialize_from(start, sample)
            return model.eval()
        if isinstance(model, HasClusters) and not sample.candidates:
            raise DSIError("the training dialogues hold no candidate values, so there is nothing to fit")
        model.initialize(sample)
        if start is not None:
            copy_weights(start, model)
    return model.eval()


def train(
    model: SlotModel,
    training: Batch | StoredBatch,
    stopping: Batch | None = None,
    settings: Training | None = None,
    seed: int = 0,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    keep_checkpoint: bool = False,
    progress: bool | None = None,
    device: Device = None,
) -> History:
    """Maximise the ELBO, and leave `model` at its best parameters, in evaluation mode.

    Pyro's parameter store and settings, and the random state, are left as they were. Ctrl-C returns the best
    fit so far, with ``history.interrupted`` set.

    Parameters
    ----------
    model : SlotModel
        From `start_model`.
    training : Batch or StoredBatch
    stopping : Batch, optional
        Held-out dialogues that decide when to stop. Without them the training ELBO does.
    settings : Training, optional
    seed : int
    checkpoint : path, optional
        A file that is rewritten at every check, and removed when training ends by itself. If it exists,
        training carries on from it, to the result that an unbroken run would have had.
    keep_checkpoint : bool
        Leave that file for the caller to remove, once the result is safe.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    device : str or torch.device, optional
        Where the gradient steps are taken: by default, on a GPU if there is one. The model ends on the CPU.

    Raises
    ------
    DSIError
        If the loss isn't finite, or the checkpoint is that of another fit.
    """
    stored, place = StoredBatch.of(training), choose_device(device)
    _check_inputs(stored.sample, seed)
    settings = policy_for(model.spec).settings(settings)
    stopping = (
        stopping.as_corpus().in_pieces(LONGEST_DIALOGUE) if stopping is not None and stopping.turns else None
    )
    with seeded(seed), pyro.get_param_store().scope(), pyro.validation_enabled(False), torch.enable_grad():
        run = _Run(model, stored, stopping, settings, seed, checkpoint, place)
        try:
            run.finish(progress)
            run.settle()
            if run.checkpoint and not keep_checkpoint:
                run.checkpoint.unlink(missing_ok=True)
        except KeyboardInterrupt:
            run.state.history.stopped = "interrupted"
        finally:
            model.load_state_dict(run.state.best)
            model.zero_grad()
            model.eval()
    return run.state.history


class _Run:
    """One call of `train`."""

    def __init__(
        self,
        model: SlotModel,
        stored: StoredBatch,
        stopping: Batch | None,
        settings: Any,
        seed: int,
        checkpoint: str | os.PathLike[str] | None,
        device: torch.device,
    ) -> None:
        training = held_sample(stored)
        self.model, self.stored, self.training, self.stopping = model, stored, training, stopping
        self.device = torch.device("cpu") if isinstance(model, Conjugate) else device
        self.settings, self.seed, self.weights = settings, seed, model.training_weights()
        self.monitored = training.select(torch.randperm(training.dialogues)[:MONITORED_DIALOGUES])
        self.warm_up_sites = policy_for(model.spec).warm_up_sites
        self.warm_up_steps = settings.warm_up * settings.steps if self.warm_up_sites else 0
        optimizer = make_optimizer(model, settings.momentum)
        history = History(weights=self.weights, settings=to_dict(settings))
        self.state = Progress(model, optimizer, history, best=deepcopy(model.state_dict()))
        self.checkpoint = None if checkpoint is None else Path(checkpoint)
        if self.checkpoint:
            data = stored.key, training, stopping
            self.fingerprint = digest([model.spec, settings, seed, *data, *self.state.best.values()])
            if self.checkpoint.exists():
                self.state.resume(self.checkpoint, self.fingerprint)

    def finish(self, progress: bool | None) -> None:
        """Train until the budget or the patience runs out."""
        state, settings = self.state, self.settings
        batches = mini_batches(self.stored, settings.batch_size, self.seed, state.step)
        hidden = None if progress is None else not progress
        with tqdm(
            desc="Fitting", total=settings.steps, initial=state.step, disable=hidden, leave=False
        ) as bar:
            if not state.history.steps:
                self._check()
            self.model.train()
            while state.step < settings.steps and state.stale_checks < settings.patience:
                steps = min(settings.check_every, settings.steps - state.step)
                with on_device(self.model, state.optimizer, self.device):
                    for _ in range(steps):
                        self._step(next(batches).to(self.device))
                        bar.update()
                bar.set_postfix(elbo=f"{self._check():.3f}")
        state.history.stopped = "converged" if state.stale_checks >= settings.patience else "budget"

    def settle(self) -> None:
        """Give the best parameters their spreads. Natural steps have set theirs already."""
        if not isinstance(self.model, Conjugate):
            self.model.load_state_dict(self.state.best)
            with seeded(self.seed):
                settle_spreads(self.model, self.training)
            self.state.best = deepcopy(self.model.state_dict())

    def _step(self, batch: Batch) -> None:
        state, settings = self.state, self.settings
        warmth = min(1.0, (state.step + 1) / max(self.warm_up_steps, 1))
        decay = 0.55 + 0.45 * math.cos(math.pi * state.step / settings.steps)
        if isinstance(self.model, Conjugate):
            # A batch that is the whole corpus has no noise to average out.
            self.model.natural_step(batch, min(1.0, max(settings.learning_rate * decay, 1 / batch.scale)))
            state.step += 1
            return
        for group in state.optimizer.param_groups:
            group["lr"] = settings.learning_rate * decay * group["scale"]
        weights = self.weights | dict.fromkeys(self.warm_up_sites, warmth)
        with making_tensors_on(self.device):
            if not gradient_step(self.model, state.optimizer, batch, weights):
                self._refuse(site_terms(self.model, batch))
        state.step += 1

    def _check(self) -> float:
        """Try moves, score the model, keep it if it is the best, and write the checkpoint."""
        state = self.state
        if state.step < self.settings.steps and isinstance(self.model, Moves):
            self._move(self.model.adapt)
        elif isinstance(self.model, Concludes):
            self._move(self.model.conclude)
        training = elbo_terms(self.model, self.monitored, self.weights)
        held_out = (
            elbo_terms(self.model, self.stopping, self.weights, with_globals=False) if self.stopping else {}
        )
        for terms in filter(None, (training, held_out)):
            if not math.isfinite(terms["elbo"]):
                self._refuse(terms)
        state.history.record(state.step, training, held_out)
        score = (held_out or training)["elbo"]
        stale = score < state.best_score + MIN_GAIN and state.step > self.warm_up_steps
        state.stale_checks = state.stale_checks + 1 if stale else 0
        if score > state.best_score:
            state.best = deepcopy(self.model.state_dict())
            state.best_score, state.history.best_step = score, state.step
        if self.checkpoint:
            state.save(self.checkpoint, self.fingerprint)
        return score

    def _move(self, make: Callable[[Batch], str | None]) -> None:
        state = self.state
        before = {parameter: parameter.detach().clone() for parameter in self.model.parameters()}
        if move := make(self.training):
            state.history.moves.append(f"step {state.step}: {move}")
            state.best_score = -math.inf  # or early stopping could undo the move
            for parameter, old in before.items():
                if not parameter.equal(old):
                    state.optimizer.state.pop(parameter, None)

    def _refuse(self, terms: Mapping[str, float]) -> None:
        sites = [name for name, term in terms.items() if not math.isfinite(term) and name != "elbo"]
        where = f" at {', '.join(sites)}" if sites else ""
        if self.state.step:
            advice = f"try a learning rate below {self.settings.learning_rate:g}"
        else:
            advice = "before any step, so check the priors and the features"
        raise DSIError(f"the loss is not finite{where} (step {self.state.step}): {advice}")


def _check_inputs(training: Batch, seed: int) -> None:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise DSIError(f"the seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    if not training.turns:
        raise DSIError("the training dialogues hold no user turns, so there is nothing to fit")
    for name in OBSERVED:
        if (observed := getattr(training, name)) is not None and not observed.isfinite().all():
            raise DSIError(f"a training candidate's {name} is not finite")
