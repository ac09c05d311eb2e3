"""``dsi-pyro train-intents``, and what ``predict`` and ``evaluate`` do with its run."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import OnDevice, Overwrite, Reading, Seed, reads_dialogues
from dsi_pyro.commands.outputs import reserve_run
from dsi_pyro.commands.system import Scores, System
from dsi_pyro.commands.training import NewRun, checkpoints_for, given
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus
from dsi_pyro.downstream.intents.run_format import INTENT_CLASSIFIER
from dsi_pyro.downstream.space.commands import Bert, Layers, Pretrained
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.states.predictions import DialoguePrediction
    from dsi_pyro.states.table import StateTable


@reads_dialogues
def train_intents(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Sheets of text and intent, or labelled dialogues."),
    ],
    *,
    out: NewRun,
    start_from: Pretrained = None,
    intent_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column or key of the intents.")
    ] = None,
    reject: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Of texts that have an intent, give so many none.", show_default="0.05"
        ),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Passes over the examples, up to 600 steps.")
    ] = None,
    seed: Seed = 0,
    encoder: Bert = None,
    layers: Layers = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Learn intents from about ten examples each. predict and evaluate take its run."""
    reserve_run(out, INTENT_CLASSIFIER, overwrite, [*inputs, start_from])
    corpus = _read(*inputs, intent_column=intent_column, **reading)
    from dsi_pyro import downstream

    start = downstream.load_space(start_from, device=device) if start_from else None
    options = given(reject=reject, epochs=epochs, encoder=encoder, layers=layers, device=device)
    with checkpoints_for(out) as checkpoints:
        classifier = downstream.train_intents(
            corpus, start=start, seed=seed, checkpoints=checkpoints, **options
        )
        classifier.save(out, overwrite)
    if held := classifier.held_out:
        say(f"Of {held.examples:,} held-out examples, {held.right:,} were nearest to their own intent.")
    say(f"Saved {out}, a classifier of {len(classifier.intents):,} intents.")


def _read(*inputs: str, **options: Any) -> Corpus:
    from dsi_pyro.downstream.intents.sheets import read_intents

    return read_intents(*inputs, **options)


def _tabulate(predictions: Iterable["DialoguePrediction"], details: bool) -> "StateTable":
    from dsi_pyro.downstream.intents.predictions import intent_table

    return intent_table(predictions, details)


def _load(run: Run, encoder: str | None, device: str | None) -> Any:
    if encoder:
        raise DSIError(f"--encoder does not apply to the {run.kind} in {run.source}, which holds its own")
    return load_run(run, device=device)


def _predict(
    run: Run, corpus: Corpus, *, encoder: str | None, device: str | None, cache: bool
) -> Iterator["DialoguePrediction"]:
    return _load(run, encoder, device).stream(corpus)


def _evaluate(
    run: Run, scored: Corpus, naming: Corpus | None, *, encoder: str | None, device: str | None, **_: bool
) -> Scores:
    if naming is not None:
        raise DSIError(f"--name-on does not apply to the {run.kind} in {run.source}")
    return _load(run, encoder, device).evaluate(scored)


SYSTEM = System(INTENT_CLASSIFIER, [train_intents], _predict, _evaluate, read=_read, tabulate=_tabulate)
