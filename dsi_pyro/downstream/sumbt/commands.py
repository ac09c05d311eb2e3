"""SUMBT's commands, and what ``predict`` and ``evaluate`` do with its run."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import (
    Inputs,
    MovedEncoder,
    OnDevice,
    Overwrite,
    Reading,
    RunPath,
    Seed,
    load_for_text,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.commands.system import Scores, System
from dsi_pyro.commands.training import NewRun, checkpoints_for
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import atomic_file, real_path
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.space.run_format import SPACE
from dsi_pyro.downstream.sumbt.run_format import TRACKER
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dsi_pyro.states.predictions import DialoguePrediction

Steps = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Gradient steps.", show_default="30 √dialogues")
]


@reads_dialogues
def train_tracker(
    inputs: Inputs,
    *,
    out: NewRun,
    states_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Train on a reviewed fit's states, not on gold ones.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Another tracker, or the folder of pretrain.")
    ] = None,
    steps: Steps = None,
    seed: Seed = 0,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="Picks the default encoder.")] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="A transformers model, by name or folder.")
    ] = None,
    layers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The encoder's layers to run; half by default.")
    ] = None,
    tune_encoder: Annotated[
        bool, typer.Option("--tune-encoder", help="Train those layers too, which is far slower.")
    ] = False,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Train a SUMBT tracker on gold or induced states. predict and evaluate take its run."""
    reserve_run(out, TRACKER, overwrite, [*inputs, states_from, start_from])
    corpus = read(*inputs, **reading)

    from dsi_pyro import downstream
    from dsi_pyro.runs.store import read_run

    # A run that is given brings its encoder, and --encoder then says where that has moved.
    placement: dict[str, Any] = {"encoder": encoder, "device": device}
    start = read_run(start_from, TRACKER, SPACE) if start_from else None
    if start and start.kind == SPACE.name:
        if encoder and not states_from:
            raise DSIError(f"{start_from} is the encoder: leave out --encoder")
        start, placement["encoder"] = None, start_from
    with checkpoints_for(out) as checkpoints:
        tracker = downstream.train_tracker(
            corpus,
            states_from=load_for_text(states_from, encoder, device) if states_from else None,
            start=load_run(start, **placement) if start else None,
            steps=steps,
            seed=seed,
            language=language,
            layers=layers,
            tune_encoder=tune_encoder,
            checkpoints=checkpoints,
            **({} if start else placement),
        )
        tracker.save(out, overwrite)
    values = sum(map(len, tracker.ontology.values()))
    say(f"Saved {out}, a tracker of {len(tracker.ontology):,} slots and {values:,} values.")


@reads_dialogues
def attention(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder that train-tracker wrote.")],
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.png", help="Or .svg or .pdf.")],
    dialogue: Annotated[str | None, typer.Option(metavar="ID", show_default="the first")] = None,
    turn: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="A user turn, from 0.", show_default="the one that sets most"),
    ] = None,
    slot: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable.", show_default="those that it sets")
    ] = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """Plot where a tracker's slots look in one exchange."""
    reserve_file(out, overwrite, [*inputs, run])
    require_ending(out, ".png", ".svg", ".pdf")
    chosen = next((each for each in read(*inputs, **reading) if dialogue in (None, each.id)), None)
    if chosen is None:
        raise DSIError(f"there is no dialogue {dialogue!r} in the input")

    from dsi_pyro import downstream

    tracker = downstream.load_tracker(run, encoder=encoder, device=device)
    _draw(lambda: downstream.plot_attention(tracker, chosen, turn, slot), out)
    say(f"Wrote {out}.")


@reads_dialogues
def label_curve(
    run: RunPath,
    inputs: Inputs,
    *,
    score: Annotated[list[str], typer.Option(metavar="INPUT", help="Other labelled dialogues, to score.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="For label-curve.csv and label-curve.png.")],
    size: Annotated[
        list[int] | None,
        typer.Option(
            min=1, metavar="N", help="Labelled dialogues. Repeatable.", show_default="50, 200, 1000"
        ),
    ] = None,
    line: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="sumbt, tagger, named, both or state. Repeatable.", show_default="all"
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Repeat with so many seeds.")] = 1,
    steps: Steps = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    reading: Reading,
) -> None:
    """Measure how many labelled dialogues a fit is worth. If it is stopped, the same command carries on."""
    table, picture, checkpoint = (
        Path(out, name) for name in ("label-curve.csv", "label-curve.png", ".partial-label-curve.json")
    )
    for file in (table, picture):
        reserve_file(str(file), overwrite, [*inputs, *score, run])
    train, scored = read(*inputs, **reading), read(*score, **reading)

    from dsi_pyro.downstream.sumbt import curve as experiment
    from dsi_pyro.downstream.sumbt.plots import plot_label_curve

    curve = experiment.label_curve(
        load_for_text(run, encoder, device),
        train,
        scored,
        sizes=size or experiment.SIZES,
        lines=line or None,
        seeds=seeds,
        steps=steps,
        checkpoint=checkpoint,
        device=device,
    )
    with atomic_file(table) as partial:
        curve.to_csv(partial, index=False, float_format="%.2f")
    _draw(lambda: plot_label_curve(curve), picture)
    real_path(checkpoint).unlink()
    means = experiment.mean_accuracy(curve)
    shown = {"Joint accuracy, %": means.round(1)}
    if 0 < means.columns.isin(experiment.LABELS_ALONE).sum() < len(means.columns):
        worth = experiment.induction_worth(curve)
        words = {"nan": f"under {worth.index[0]:,}", "inf": f"over {worth.index[-1]:,}"}
        worth = worth.map(lambda count: words.get(str(count), f"{count:,.0f}"))
        shown["The labelled dialogues that it takes to do as well with labels alone"] = worth
    for title, figures in shown.items():
        print(f"{title}\n{figures.reset_index().to_string(index=False)}\n")
    say(f"Wrote {table} and {picture}.")


def _predict(
    run: Run, corpus: Corpus, *, encoder: str | None, device: str | None, cache: bool
) -> Iterator["DialoguePrediction"]:
    """Track the dialogues. A tracker keeps nothing on disk, whatever `cache` is."""
    return load_run(run, encoder=encoder, device=device).stream(corpus)


def _evaluate(
    run: Run,
    scored: Corpus,
    naming: Corpus | None,
    *,
    encoder: str | None,
    device: str | None,
    summary_only: bool,
) -> Scores:
    """Score the tracker. It has no baselines for `summary_only` to leave out."""
    return load_run(run, encoder=encoder, device=device).evaluate(scored, naming)


def _draw(plot: Callable[[], "Axes"], out: str | Path) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure: Any = plot().figure
    with atomic_file(out) as partial:
        figure.savefig(partial, dpi=150)
    pyplot.close(figure)


SYSTEM = System(TRACKER, [train_tracker, attention, label_curve], _predict, _evaluate)
