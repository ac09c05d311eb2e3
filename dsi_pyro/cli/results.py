"""The commands that apply a run to dialogues."""

import json
from typing import Annotated

import typer

from dsi_pyro.cli.tracker import read_run, tracker_in
from dsi_pyro.commands.console import plain, say
from dsi_pyro.commands.options import (
    Inputs,
    MovedEncoder,
    NameOn,
    OnDevice,
    OnScheduler,
    Overwrite,
    Reading,
    RunPath,
    load_for_text,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import read


@reads_dialogues
def predict(
    run: RunPath,
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.jsonl", help="Or .jsonl.gz, .csv or .parquet.")],
    draw: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, metavar="SEED", help="Draw the states from the posterior."),
    ] = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    scheduler: OnScheduler = None,
    reading: Reading,
) -> None:
    """Write each user turn's update and state."""
    from dsi_pyro.states.export import state_writer

    stored = read_run(run)
    reserve_file(out, overwrite, [*inputs, run])
    write = state_writer(out)
    corpus = read(*inputs, **reading)
    if tracker := tracker_in(stored, encoder, device):
        if draw is not None or scheduler is not None:
            raise DSIError(f"--draw and --scheduler are for a fit's run, and {run} holds a tracker")
        write(tracker.stream(corpus), out)
    else:
        fit = load_for_text(run, encoder, device)
        write(fit.stream(corpus, draw=draw, cache=cache, scheduler=scheduler), out)
    say(f"Wrote {out}.")


@reads_dialogues
def evaluate(
    run: RunPath,
    *,
    name_on: NameOn = None,
    score: Annotated[list[str], typer.Option(metavar="INPUT", help="Other labelled dialogues, to score.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print only the model's scores, as JSON.")] = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """Score a run against gold states: a fit beside four baselines, or a tracker alone."""
    naming, scored = read(*name_on, **reading) if name_on else None, read(*score, **reading)
    from dsi_pyro import evaluation

    if tracker := tracker_in(read_run(run), encoder, device):
        result = tracker.evaluate(scored, naming)
    elif naming is None:
        raise typer.BadParameter("a fit needs labelled dialogues that name its slots", param_hint="--name-on")
    else:
        fit = load_for_text(run, encoder, device)
        result = evaluation.evaluate(fit, name_on=naming, score=scored, baselines=not as_json)
    if as_json:
        print(json.dumps(result.summary(), indent=1))
    else:  # the tables quote the gold slots' names
        print("\n".join(line if line.isprintable() else plain(line) for line in str(result).splitlines()))


@reads_dialogues
def report(
    run: RunPath,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="Dialogues for the parts that need some.")
    ] = None,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.html", help="One page, which opens offline.")],
    name_on: NameOn = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """Write a run's slots, checks and plots as one HTML page."""
    from dsi_pyro.fitting.run_format import FIT
    from dsi_pyro.runs import store

    store.read_run(run, FIT)
    reserve_file(out, overwrite, [*(inputs or ()), *(name_on or ()), run])
    require_ending(out, ".html", ".htm")
    data, naming = (read(*given, **reading) if given else None for given in (inputs, name_on))
    from dsi_pyro.diagnostics.report import write_report
    from dsi_pyro.fitting.loading import load

    fit = load_for_text(run, encoder, device) if data or naming else load(run)
    write_report(fit, out, data=data, name_on=naming)
    say(f"Wrote {out}.")
