"""Plain SVI loops, to copy and edit: ``python scripts/svi.py [INPUT...] [--model gm|state] --out RUN``.

DSI-GM takes Pyro's gradient steps, and DSI-State natural ones. With no input it runs on the synthetic sample.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import cast

import pyro
import torch
from pyro.infer import SVI, TraceMeanField_ELBO

import dsi_pyro as dsi
from dsi_pyro.fitting.run_format import FIT
from dsi_pyro.inference import History, elbo_terms, start_model
from dsi_pyro.models import Batch, SlotModel, Tempered
from dsi_pyro.models.state.model import StateModel
from dsi_pyro.runs.store import check_destination

SPEC = dsi.DSIGM(prior=dsi.priors.Mixture(components=8), slots=100)
BATCH_DIALOGUES = 32
LEARNING_RATE = 0.003
CHECK_EVERY = 50

STATE_SPEC = dsi.DSIState()
STATE_BATCH_DIALOGUES = 2500
STEPS_BETWEEN_MOVES = 2


def run(features: dsi.Features, steps: int, seed: int) -> dsi.Fit:
    """Train `SPEC` for a fixed number of steps."""
    pyro.set_rng_seed(seed)
    training, stopping = features.training, features.stopping
    model = start_model(SPEC, features.sizes, training, seed)
    svi = SVI(model.model, model.guide, pyro.optim.ClippedAdam({"lr": LEARNING_RATE}), TraceMeanField_ELBO())
    history = History(best_step=steps, stopped="budget", weights=model.training_weights())
    model.train()  # turns dropout on
    for step in range(steps + 1):
        # A mini-batch remembers the size of its corpus, and scales itself.
        batch = training.select(torch.randperm(training.dialogues)[:BATCH_DIALOGUES])
        if step % CHECK_EVERY == 0 or step == steps:
            record(history, step, model, batch, stopping)
        if step < steps:
            with Tempered(history.weights):
                svi.step(batch)
    return dsi.Fit.from_model(model, features, history=history, seed=seed)


def run_state(features: dsi.Features, steps: int, seed: int) -> dsi.Fit:
    """Train `STATE_SPEC` for a fixed number of steps."""
    pyro.set_rng_seed(seed)
    training, stopping = features.training, features.stopping
    model = cast(StateModel, start_model(STATE_SPEC, features.sizes, training, seed))
    history = History(best_step=steps, stopped="budget", weights=model.training_weights())
    for step in range(steps + 1):
        batch = training.select(torch.randperm(training.dialogues)[:STATE_BATCH_DIALOGUES])
        record(history, step, model, batch, stopping)
        if step < steps:
            if step % STEPS_BETWEEN_MOVES == 0 and (move := model.adapt(training)):
                history.moves.append(f"step {step}: {move}")
            # Robbins-Monro rates. A batch that is the whole corpus has no noise to average out.
            model.natural_step(batch, rate=max((step + 1) ** -0.6, 1 / batch.scale))
    return dsi.Fit.from_model(model, features, history=history, seed=seed)


def record(history: History, step: int, model: SlotModel, batch: Batch, stopping: Batch) -> None:
    """Add the ELBO's terms to the history, and print the held-out ELBO."""
    held_out = elbo_terms(model, stopping, history.weights, with_globals=False)
    history.record(step, elbo_terms(model, batch, history.weights), held_out)
    print(f"step {step:5}: held-out ELBO {held_out['elbo']:.2f} nats a turn")


def main(argv: Sequence[str] | None = None) -> None:
    """Read, train, diagnose and save."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", metavar="INPUT")
    parser.add_argument("--out", metavar="RUN", help="a new folder to save the fit in")
    parser.add_argument("--model", choices=("gm", "state"), default="gm")
    parser.add_argument("--steps", type=int, help="300 for gm, and 8 for state")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if args.out:
        check_destination(args.out, FIT, overwrite=False)
    spec, loop, steps = (SPEC, run, 300) if args.model == "gm" else (STATE_SPEC, run_state, 8)
    features = dsi.featurize(dsi.read(*args.inputs) if args.inputs else dsi.sample(), spec)
    fit = loop(features, steps if args.steps is None else args.steps, args.seed)
    print(fit, dsi.diagnose(fit), sep="\n\n")
    if args.out:
        fit.save(args.out)


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
