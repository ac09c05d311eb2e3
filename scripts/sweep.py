"""Fit several models with several seeds, and write one table with a row for each fit.

    python scripts/sweep.py [INPUT...] --out DIR [--models FILE.toml] [--name-on INPUT --score INPUT]
        [--device NAME] [--scheduler ADDRESS]

Run the same command again to resume: finished fits are loaded, and a broken one carries on from its
checkpoint. With a Dask scheduler, each worker makes one fit at a time, and a broken one starts again. With no
input it runs on the synthetic sample.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from corpora import whole_fit

import dsi_pyro as dsi
from dsi_pyro.cli.recipe import read_toml
from dsi_pyro.core.files import atomic_file
from dsi_pyro.core.parallel import Scheduler, spread
from dsi_pyro.diagnostics.held_out import HeldOut, held_out, observed_sites
from dsi_pyro.evaluation import score
from dsi_pyro.evaluation.alignment import require_gold, require_separate
from dsi_pyro.inference import policy_for
from dsi_pyro.models import ModelSpec, from_dict, to_dict
from dsi_pyro.models.occupancy import occupancy
from dsi_pyro.states.registry import featurizer_for

PRIORS = {
    "Gaussian": dsi.DSIBase(prior=dsi.priors.Gaussian()),
    "Student-t": dsi.DSIBase(prior=dsi.priors.StudentT()),
    "mixture": dsi.DSIGM(),
    "stick-breaking": dsi.DSIGM(prior=dsi.priors.StickBreaking()),
}
TABLE = "sweep.csv"


class Result(NamedTuple):
    """One fit, its scores on the reserved dialogues, and its row of the table."""

    fit: dsi.Fit
    held_out: HeldOut
    row: dict[str, Any]


class Study(NamedTuple):
    """What all the fits share."""

    features: dsi.Features
    training: dsi.Training
    samples: int
    gold: tuple[dsi.Features, dsi.Features] | None


class Job(NamedTuple):
    """One fit to score, and to make first unless it was saved."""

    name: str
    spec: ModelSpec
    seed: int
    saved: dsi.Fit | None
    checkpoint: str | None


def sweep(
    features: dsi.Features,
    models: Mapping[str, ModelSpec],
    folder: Path,
    *,
    seeds: int = 3,
    steps: int | None = None,
    samples: int = 500,
    gold: tuple[dsi.Features, dsi.Features] | None = None,
    scheduler: Scheduler = None,
) -> Iterator[Result]:
    """Yield each fit once it is saved and the table is rewritten. `gold` is the naming and the scored set."""
    study, rows = Study(features, dsi.Training(steps=steps), samples, gold), []
    runs = {folder / f"{name}-{seed}": (name, seed) for seed, name in product(range(seeds), models)}
    # A worker may not see this machine's disk, so it keeps no checkpoint.
    jobs = (
        Job(
            name,
            models[name],
            seed,
            _saved(study, models[name], seed, run),
            None if scheduler else f"{run}.checkpoint",
        )
        for run, (name, seed) in runs.items()
    )
    if scheduler is not None:
        import cloudpickle

        for module in (__name__, whole_fit.__module__):  # a worker has the package, but not these scripts
            cloudpickle.register_pickle_by_value(sys.modules[module])
    for run, result in zip(runs, spread(_fit_and_score, study, jobs, scheduler), strict=True):
        if not run.exists():
            result.fit.save(run)
        Path(f"{run}.checkpoint").unlink(missing_ok=True)
        rows.append(result.row)
        with atomic_file(folder / TABLE) as partial:
            pd.DataFrame(rows).to_csv(partial, index=False)
        yield result._replace(fit=replace(result.fit, features=features))


def _fit_and_score(study: Study, job: Job) -> Result:
    features = study.features
    fit = job.saved or whole_fit(
        features,
        job.spec,
        seed=job.seed,
        training=study.training,
        checkpoint=job.checkpoint,
        keep_checkpoint=True,
    )
    scores = held_out(fit.model, features.reserved, study.samples)
    row = {
        "model": job.name,
        "seed": job.seed,
        "log_likelihood": scores.log_likelihood.sum() / scores.turns.sum(),
        "observed": " ".join(observed_sites(fit.model, features.reserved)),
        "high_k": scores.high_k,
        "domains": len(occupancy(fit.model, features.stored_training().sample).occupied),
        "slots": sum(map(len, fit.schema.kept)),
        "findings": "; ".join(found.kind for found in dsi.diagnose(fit, features).findings),
    }
    if study.gold:
        naming, scored = study.gold
        marks = score(scored.corpus, fit.predict(scored), name_on=(naming.corpus, fit.predict(naming)))
        row |= {key: x for key, x in marks.summary()["strict"].items() if key.endswith(("f1", "accuracy"))}
    return Result(replace(fit, features=None), scores, row)


def _saved(study: Study, spec: ModelSpec, seed: int, run: Path) -> dsi.Fit | None:
    if not run.exists():
        return None
    fit = dsi.load(run)
    settings = to_dict(policy_for(spec).settings(study.training))
    wanted = study.features.featurizer.fingerprint, spec, seed, settings
    if (fit.featurizer.fingerprint, fit.model.spec, fit.seed, fit.history.settings) != wanted:
        raise dsi.DSIError(f"{run} was fitted on other dialogues or with other settings: use a new --out")
    return fit


def read_models(path: Path) -> dict[str, ModelSpec]:
    """Read a TOML file that has one table for each model, under the model's name."""
    tables = read_toml(str(path))
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise dsi.DSIError(f'{path} needs a table for each model, such as [mine] with type = "DSIGM"')
    for name in tables:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise dsi.DSIError(f"{path}: the name {name!r} becomes a folder's, so use letters, digits and -")
    return {name: from_dict(table) for name, table in tables.items()}


def options(description: str | None) -> argparse.ArgumentParser:
    """Return the options that say what to fit and score on."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inputs", nargs="*", metavar="INPUT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=f"for the runs and {TABLE}")
    parser.add_argument("--name-on", metavar="INPUT", help="labelled dialogues to name the slots on")
    parser.add_argument("--score", metavar="INPUT", help="other labelled dialogues, to score")
    parser.add_argument("--language", default="en", metavar="CODE")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--steps", type=int, help="of SVI; by default, each model's own")
    parser.add_argument("--samples", type=int, default=500, help="importance samples for each turn")
    parser.add_argument(
        "--device", metavar="NAME", help="cpu, cuda or cuda:N; by default a GPU if there is one"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of Dask, whose workers featurise and fit")
    return parser


def start(args: argparse.Namespace, models: Mapping[str, ModelSpec]) -> tuple[dsi.Features, Iterator[Result]]:
    """Read what `options` names, and return the features with the sweep's results to come."""
    if args.seeds < 1:
        raise dsi.DSIError(f"--seeds must be 1 or more, not {args.seeds}")
    if (args.name_on is None) != (args.score is None):
        raise dsi.DSIError("give both --name-on and --score, or neither")
    labelled = [dsi.read(path) for path in (args.name_on, args.score) if path is not None]
    if labelled:
        require_gold(labelled[0], "naming")
        require_gold(labelled[1], "scored")
        require_separate(*labelled)
    corpus = dsi.read(*args.inputs) if args.inputs else dsi.sample()
    first, *others = models.values()
    if any(featurizer_for(spec) is not featurizer_for(first) for spec in others):
        raise dsi.DSIError("a sweep's models must share their features: give DSI-State a sweep of its own")
    where = {"device": args.device, "scheduler": args.scheduler}
    features = dsi.featurize(corpus, first, language=args.language, **where)
    gold: Any = (
        tuple(features.featurizer.transform(part, scheduler=args.scheduler) for part in labelled) or None
    )
    settings = {
        "seeds": args.seeds,
        "steps": args.steps,
        "samples": args.samples,
        "scheduler": args.scheduler,
    }
    return features, sweep(features, models, args.out, gold=gold, **settings)


def run_script(script: Callable[[], None]) -> None:
    """Turn the library's errors, and Ctrl-C, into one line."""
    try:
        script()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Interrupted: run the same command again to resume.") from None


def main(argv: Sequence[str] | None = None) -> None:
    """Run the sweep, and print its table."""
    parser = options(__doc__)
    parser.add_argument("--models", type=Path, metavar="FILE", help=f"TOML; by default {', '.join(PRIORS)}")
    args = parser.parse_args(argv)
    _, results = start(args, read_models(args.models) if args.models else PRIORS)
    print(pd.DataFrame(result.row for result in results).to_string(index=False))


if __name__ == "__main__":
    run_script(main)
