"""The schema-guided tracker's commands, and what ``predict`` and ``evaluate`` do with its run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import (
    Inputs,
    OnDevice,
    Overwrite,
    Reading,
    Seed,
    load_for_text,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.commands.system import Scores, System
from dsi_pyro.commands.training import NewRun, checkpoints_for
from dsi_pyro.corpus import Corpus, read, write
from dsi_pyro.downstream.schema_guided.run_format import SCHEMA_TRACKER
from dsi_pyro.downstream.schema_guided.schema import read_schema
from dsi_pyro.downstream.schema_guided.sgd import read_sgd
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.downstream.schema_guided.model import SchemaTracker
    from dsi_pyro.states.predictions import DialoguePrediction


@reads_dialogues
def train_schema(
    inputs: Inputs,
    *,
    out: NewRun,
    schema: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.json",
            help="The services, in SGD's format.",
            show_default="that of --states-from or --start-from",
        ),
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="NAME", help="dual, fusion or cross.", show_default="cross")
    ] = None,
    states_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Learn a reviewed fit's states in place of gold ones.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Carry on from another run of train-schema.")
    ] = None,
    nli: Annotated[
        str | None, typer.Option(metavar="FILE", help="First tune the encoder on these inference pairs.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Gradient steps.", show_default="50 √dialogues, up to 2,000"),
    ] = None,
    seed: Seed = 0,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="Picks the default encoder.")] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="A model like BERT, by name or folder.")
    ] = None,
    layers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The encoder's layers to tune; half by default.")
    ] = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Train a tracker that finds slots by their descriptions. predict and evaluate take its run."""
    reserve_run(out, SCHEMA_TRACKER, overwrite, [*inputs, schema, nli, states_from, start_from])
    services = None if schema is None else read_schema(schema)
    corpus = read(*inputs, **reading)

    from dsi_pyro import downstream

    # With --start-from, --encoder says where that run's encoder has moved.
    placement: dict[str, Any] = {"encoder": encoder, "device": device}
    start = downstream.load_schema_tracker(start_from, **placement) if start_from else None
    fit = load_for_text(states_from, None, device) if states_from else None
    with checkpoints_for(out) as checkpoints:
        tracker = downstream.train_schema(
            corpus,
            services,
            architecture=architecture and architecture.lower(),
            states_from=fit,
            start=start,
            nli=nli,
            steps=steps,
            seed=seed,
            language=language,
            layers=layers,
            checkpoints=checkpoints,
            **({} if start else placement),
        )
        tracker.save(out, overwrite)
    say(f"Saved {out}. Use it with: dsi-pyro predict {out} INPUT --schema FILE.json --out states.jsonl")


def convert_sgd(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="One split, such as data/sgd/train.")],
    out: Annotated[str, typer.Option(metavar="FILE.jsonl", help="Or .jsonl.gz.")],
    overwrite: Overwrite = False,
) -> None:
    """Write SGD's dialogues for train-schema, with the services and intents that convert leaves out."""
    require_ending(out, ".jsonl", ".jsonl.gz")
    reserve_file(out, overwrite, [folder])
    write(corpus := read_sgd(folder), out)
    say(f"Wrote {len(corpus):,} dialogues to {out}.")


def _predict(
    run: Run,
    corpus: Corpus,
    *,
    encoder: str | None,
    device: str | None,
    cache: bool,
    schema: str | None = None,
) -> Iterator["DialoguePrediction"]:
    """Track the dialogues. Nothing is kept on disk, whatever `cache` is."""
    return _loaded(run, schema, encoder, device).stream(corpus)


def _evaluate(
    run: Run,
    scored: Corpus,
    naming: Corpus | None,
    *,
    encoder: str | None,
    device: str | None,
    summary_only: bool,
    schema: str | None = None,
) -> Scores:
    """Score each service, or with naming dialogues, score the tracker as a fit is scored."""
    tracker = _loaded(run, schema, encoder, device)
    return tracker.evaluate(scored) if naming is None else tracker.evaluate_named(scored, naming)


def _loaded(run: Run, schema: str | None, encoder: str | None, device: str | None) -> "SchemaTracker":
    services = None if schema is None else read_schema(schema)
    tracker = load_run(run, encoder=encoder, device=device)
    return tracker if services is None else tracker.with_schema(services)


SYSTEM = System(SCHEMA_TRACKER, [train_schema, convert_sgd], _predict, _evaluate)
