"""The commands that apply a run to dialogues."""

import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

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
    reads_dialogues,
    require_ending,
    with_its_encoder,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.commands.system import Scores, System
from dsi_pyro.commands.training import given
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.systems import SYSTEMS
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit
    from dsi_pyro.states.predictions import DialoguePrediction

TrainedRun = Annotated[str, typer.Argument(metavar="RUN", help="The folder of a fit or a trained system.")]
OtherSchema = Annotated[
    str | None, typer.Option(metavar="FILE.json", help="For a run of train-schema: the services to track.")
]


@reads_dialogues
def predict(
    run: TrainedRun,
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.jsonl", help="Or .jsonl.gz, .csv or .parquet.")],
    schema: OtherSchema = None,
    draw: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, metavar="SEED", help="Draw the states from the posterior."),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Add each message's text, time, metadata and probability.")
    ] = False,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    scheduler: OnScheduler = None,
    reading: Reading,
) -> None:
    """Write each user turn's update and state."""
    from dsi_pyro.states.export import state_writer

    stored, system, predict_with = _read_for("predict", run)
    further = _taken_by(predict_with, stored, run, draw=draw, scheduler=scheduler, schema=schema)
    reserve_file(out, overwrite, [*inputs, run, schema])
    write = state_writer(out, details, reading["time_column"], system.tabulate)
    corpus = system.read(*inputs, **reading)
    write(predict_with(stored, corpus, encoder=encoder, device=device, cache=cache, **further))
    say(f"Wrote {out}." + " It has the messages as they were typed, with nothing masked." * details)


@reads_dialogues
def evaluate(
    run: TrainedRun,
    *,
    name_on: NameOn = None,
    score: Annotated[list[str], typer.Option(metavar="INPUT", help="Other labelled dialogues, to score.")],
    schema: OtherSchema = None,
    one_to_one: Annotated[
        bool, typer.Option("--one-to-one", help="Give each gold name to one slot only, in every figure.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the model's scores, as JSON.")] = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """Score a run against gold states: a fit beside four baselines, or a tracker alone."""
    stored, system, evaluate_with = _read_for("evaluate", run)
    further = _taken_by(evaluate_with, stored, run, schema=schema)
    naming, scored = read(*name_on, **reading) if name_on else None, system.read(*score, **reading)
    result = evaluate_with(
        stored, scored, naming, encoder=encoder, device=device, summary_only=as_json, **further
    )
    result = result.one_to_one if one_to_one else result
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
    """Write the topics, the slots' use and the model's checks as one HTML page."""
    from dsi_pyro.fitting.run_format import FIT
    from dsi_pyro.runs.store import read_run

    stored = read_run(run, FIT)
    reserve_file(out, overwrite, [*(inputs or ()), *(name_on or ()), run])
    require_ending(out, ".html", ".htm")
    data, naming = (read(*paths, **reading) if paths else None for paths in (inputs, name_on))
    from dsi_pyro.diagnostics.html_report import write_report

    fit = _fit_for_text(stored, encoder, device) if data or naming else load_run(stored)
    write_report(fit, out, data=data, name_on=naming)
    say(f"Wrote {out}.")


@reads_dialogues
def export_rasa(
    run: RunPath,
    inputs: Inputs,
    *,
    out: Annotated[
        str, typer.Option(metavar="DIR", help="Gets domain.yml, data/nlu.yml and data/rules.yml.")
    ],
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """Write a Rasa project's domain, and the inputs' messages as masked, annotated examples."""
    from dsi_pyro.fitting.rasa import write_rasa
    from dsi_pyro.fitting.run_format import FIT
    from dsi_pyro.runs.store import read_run
    from dsi_pyro.states.rasa import FILES

    stored = read_run(run, FIT)
    for file in FILES:
        reserve_file(Path(out, file), overwrite, [*inputs, run])
    corpus = read(*inputs, **reading)
    write_rasa(_fit_for_text(stored, encoder, device), out, corpus, overwrite=overwrite)
    say(f"Wrote {', '.join(FILES)} in {out}. The annotations are the model's: check them before training.")


def _read_for(command: Literal["predict", "evaluate"], path: str) -> tuple[Run, System, Callable[..., Any]]:
    """Read a run of any kind that serves this command. Return it, its system, and that one's function."""
    from dsi_pyro.fitting.run_format import FIT
    from dsi_pyro.runs.store import read_run

    fit = System(FIT, predict=_predict_with_fit, evaluate=_evaluate_fit)
    able = {system.kind.name: system for system in (fit, *SYSTEMS) if getattr(system, command)}
    run = read_run(path, *(system.kind for system in able.values()))
    return run, able[run.kind], getattr(able[run.kind], command)


def _taken_by(function: Callable[..., Any], run: Run, path: str, **options: Any) -> dict[str, Any]:
    """Return the options that the user gave, once a system's function is known to take them all."""
    further = given(**options)
    if refused := sorted(further.keys() - inspect.signature(function).parameters.keys()):
        raise DSIError(f"--{refused[0]} does not apply to the {run.kind} in {path}")
    return further


def _predict_with_fit(
    run: Run,
    corpus: Corpus,
    *,
    encoder: str | None,
    device: str | None,
    cache: bool,
    draw: int | None = None,
    scheduler: str | None = None,
) -> Iterator["DialoguePrediction"]:
    return _fit_for_text(run, encoder, device).stream(corpus, draw=draw, cache=cache, scheduler=scheduler)


def _evaluate_fit(
    run: Run,
    scored: Corpus,
    naming: Corpus | None,
    *,
    encoder: str | None,
    device: str | None,
    summary_only: bool,
) -> Scores:
    if naming is None:
        raise typer.BadParameter("a fit needs labelled dialogues that name its slots", param_hint="--name-on")
    from dsi_pyro import evaluation

    fit = _fit_for_text(run, encoder, device)
    return evaluation.evaluate(fit, name_on=naming, score=scored, baselines=not summary_only)


def _fit_for_text(run: Run, encoder: str | None, device: str | None) -> "Fit":
    return with_its_encoder(load_run(run, encoder=encoder, device=device), encoder)
