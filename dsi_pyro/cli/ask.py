"""``dsi-pyro ask``."""

from typing import Annotated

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
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.corpus import read


@reads_dialogues
def ask(
    run: RunPath,
    inputs: Inputs,
    *,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many dialogues.")],
    out: Annotated[str, typer.Option(metavar="FILE.xlsx", help="Or .csv or .jsonl. It is not masked.")],
    labelled: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="Labels that the run wasn't fitted with, to skip. Repeatable."),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    reading: Reading,
) -> None:
    """Write random dialogues with their predictions, as a sheet to correct and hand to --labelled."""
    from dsi_pyro.states.label_sheet import ENDINGS
    from dsi_pyro.states.labels import read_labels

    require_ending(out, *ENDINGS)
    reserve_file(out, overwrite, [*inputs, *(labelled or ()), run])
    corpus, labels = read(*inputs, **reading), read_labels(*labelled, **reading) if labelled else None

    from dsi_pyro.fitting import asking

    fit = load_for_text(run, encoder, device)
    sheet = asking.ask(fit, corpus, count, labelled=labels, seed=seed, cache=cache)
    sheet.write(out, overwrite)
    turns = sum(sheet.dialogues.lengths)
    say(f"Wrote {out}, with {len(sheet.predictions):,} dialogues and {turns:,} user turns. It is not masked.")
    say(f"Correct it as its notes say, and hand it to: dsi-pyro fit --labelled {out}")
