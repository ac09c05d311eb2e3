"""``dsi-pyro train-acts``. ``respond --acts`` applies its run."""

from typing import Annotated

import typer

from dsi_pyro import downstream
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
from dsi_pyro.commands.system import System
from dsi_pyro.commands.training import Epochs, NewRun, given, training_on_states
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
    options = given(seed=seed, device=device, epochs=epochs)
    training = training_on_states(ACT_PREDICTOR, inputs, reading, states, out, overwrite, encoder, device)
    with training as (corpus, source, checkpoints):
        downstream.train_acts(corpus, source, checkpoints=checkpoints, **options).save(out, overwrite)
    say(f"Saved {out}. Use it with: dsi-pyro respond INPUT --acts {out} --out replies.jsonl")


SYSTEM = System(ACT_PREDICTOR, [train_acts])
