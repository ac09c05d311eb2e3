"""``dsi-pyro train-rewriter`` and ``rewrite``."""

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
    require_ending,
    with_its_encoder,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.commands.system import System
from dsi_pyro.commands.training import Epochs, NewRun, given, training_on_states
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import read, write
from dsi_pyro.downstream.rewriter.run_format import QUERY_REWRITER


@reads_dialogues
def train_rewriter(
    inputs: Inputs,
    *,
    out: NewRun,
    states: Annotated[
        str, typer.Option(metavar="RUN|gold|none", help="Where the placeholders' values come from.")
    ] = "gold",
    seed: Seed = 0,
    epochs: Epochs = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    reading: Reading,
) -> None:
    """Train a rewriter of user turns, on labelled rewrites or on the values that users repeat."""
    options = given(seed=seed, device=device, epochs=epochs)
    training = training_on_states(QUERY_REWRITER, inputs, reading, states, out, overwrite, encoder, device)
    with training as (corpus, source, checkpoints):
        downstream.train_rewriter(corpus, source, checkpoints=checkpoints, **options).save(out, overwrite)
    say(f"Saved {out}. Use it with: dsi-pyro rewrite {out} INPUT --out rewritten.jsonl")


@reads_dialogues
def rewrite(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder that train-rewriter wrote.")],
    inputs: Inputs,
    *,
    out: Annotated[str | None, typer.Option(metavar="FILE.jsonl", help="Or .jsonl.gz.")] = None,
    score: Annotated[bool, typer.Option("--score", help="Score against the labelled rewrites.")] = False,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    reading: Reading,
) -> None:
    """Write the dialogues again, with a rewrite that reads alone on each user turn."""
    if not (out or score):
        raise DSIError("nothing to do with the rewrites: give --out FILE.jsonl, --score or both")
    if out:
        reserve_file(out, overwrite, [run, *inputs])
        require_ending(out, ".jsonl", ".jsonl.gz")
    corpus = read(*inputs, **reading)
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.downstream.rewriter.scores import require_rewrites
    from dsi_pyro.fitting.fit import Fit

    rewriter = downstream.load_rewriter(run, device=device, encoder=encoder)
    if score:
        require_rewrites(corpus)
        require_unseen(rewriter.learned, corpus)
    if isinstance(rewriter.states, Fit):
        with_its_encoder(rewriter.states, encoder)
    rewritten = rewriter.rewrite(corpus, cache=cache)
    if out:
        write(rewritten, out)
        say(f"Wrote {out}.")
    if score:
        print(downstream.score_rewrites(corpus, rewritten).round(1).to_string())


SYSTEM = System(QUERY_REWRITER, [train_rewriter, rewrite])
