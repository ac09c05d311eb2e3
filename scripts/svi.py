"""A plain SVI loop, to copy and edit: ``python scripts/svi.py [INPUT...] --out RUN``.

With no input it runs on the synthetic sample.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import pyro
import torch
from pyro.infer import SVI, TraceMeanField_ELBO

import dsi_pyro as dsi
from dsi_pyro.fitting.run_format import FIT
from dsi_pyro.inference import History, elbo_terms, start_model
from dsi_pyro.models import Tempered
from dsi_pyro.runs.store import check_destination

SPEC = dsi.DSIGM(prior=dsi.priors.Mixture(components=8), slots=100)
BATCH_DIALOGUES = 32
LEARNING_RATE = 0.003
CHECK_EVERY = 50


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
            held_out = elbo_terms(model, stopping, history.weights, with_globals=False)
            history.record(step, elbo_terms(model, batch, history.weights), held_out)
            print(f"step {step:5}: held-out ELBO {held_out['elbo']:.2f} nats a turn")
        if step < steps:
            with Tempered(history.weights):
                svi.step(batch)
    return dsi.Fit.from_model(model, features, history=history, seed=seed)


def main(argv: Sequence[str] | None = None) -> None:
    """Read, train, diagnose and save."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", metavar="INPUT")
    parser.add_argument("--out", metavar="RUN", help="a new folder to save the fit in")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if args.out:
        check_destination(args.out, FIT, overwrite=False)
    fit = run(dsi.featurize(dsi.read(*args.inputs) if args.inputs else dsi.sample()), args.steps, args.seed)
    print(fit, dsi.diagnose(fit), sep="\n\n")
    if args.out:
        fit.save(args.out)


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
