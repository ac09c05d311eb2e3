"""``dsi-pyro train-acts``. ``respond --acts`` applies its run."""

from typing import Annotated

import typer

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import (
    Inputs,
    MovedEncoder,
    OnDevice,
    Overwrite,
    Reading,
    Seed,
    reads_dialogues,
)
from dsi_pyro.commands.outputs import reserve_run
from dsi_pyro.commands.system import System
from dsi_pyro.commands.training import Epochs, NewRun, checkpoints_for, given, load_states
from dsi_pyro.corpus import read
from dsi_pyro.downstream.acts.run_format import ACT_PREDICTOR


@reads_dialogues
def train_acts(
    inputs: Inputs,
    *,
    out: NewRun,
    states: Annotated[str, typer.Option(metavar="RUN|gold|none", help="Where its states come from.")],
    seed: Seed = 0,
    epochs: Epochs = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    reading: Reading,
) -> None:
    """Train a predictor of the system's next acts, on dialogues that have acts."""
    reserve_run(out, ACT_PREDICTOR, overwrite, [*inputs, None if states in ("gold", "none") else states])
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream

    source = load_states(states, encoder, device)
    with checkpoints_for(out) as checkpoints:
        predictor = downstream.train_acts(
            corpus, source, seed=seed, device=device, checkpoints=checkpoints, **given(epochs=epochs)
        )
        predictor.save(out, overwrite)
    say(f"Saved {out}. Use it with: dsi-pyro respond INPUT --acts {out} --out replies.jsonl")


SYSTEM = System(ACT_PREDICTOR, [train_acts])
