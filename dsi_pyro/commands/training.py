"""What the ``train-*`` commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dsi_pyro.commands.console import INTERRUPTED, stop
from dsi_pyro.commands.options import Reading, load_for_text
from dsi_pyro.commands.outputs import reserve_run
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.runs.kinds import Kind

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

NewRun = Annotated[str, typer.Option(metavar="RUN", help="A new folder for the run.")]
Epochs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Passes over the dialogues.")]


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user gave, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def checkpoints_for(out: str) -> Iterator[Path]:
    """Yield the folder for the checkpoints of a block that trains a system and saves it at `out`.

    They are deleted only once the block has succeeded, so even a failure to save loses no training.
    """
    from dsi_pyro.runs.store import checkpoint_folder
    from dsi_pyro.training.checkpoints import remove_finished

    folder = checkpoint_folder(out)
    try:
        yield folder
    except KeyboardInterrupt:
        stop("Interrupted. The same command carries on from the last checkpoint.", INTERRUPTED)
    remove_finished(folder)


@contextmanager
def training_on_states(
    kind: Kind,
    inputs: Sequence[str],
    reading: Reading,
    states: str,
    out: str,
    overwrite: bool,
    encoder: str | None,
    device: str | None,
) -> Iterator[tuple[Corpus, "Fit | Literal['gold'] | None", Path]]:
    """Reserve `out`. Yield the dialogues, what ``--states RUN|gold|none`` names, and `checkpoints_for`."""
    run = None if states in ("gold", "none") else states
    reserve_run(out, kind, overwrite, [*inputs, run])
    corpus = read(*inputs, **reading)
    fit = None if run is None else load_for_text(run, encoder, device)
    with checkpoints_for(out) as checkpoints:
        yield corpus, "gold" if states == "gold" else fit, checkpoints
