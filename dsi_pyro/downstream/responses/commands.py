"""The commands that train the response generator, reply with it, and compare sources of states."""

from typing import TYPE_CHECKING, Annotated

import typer

from dsi_pyro.commands.console import plain, say
from dsi_pyro.commands.options import (
    Inputs,
    MovedEncoder,
    OnDevice,
    Overwrite,
    Reading,
    Seed,
    load_for_text,
    reads_dialogues,
)
from dsi_pyro.commands.outputs import reserve_run
from dsi_pyro.commands.system import Responses, System
from dsi_pyro.commands.training import Epochs, NewRun, checkpoints_for, given
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.responses.run_format import RESPONSE_GENERATOR
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.downstream.common.replies import Replies

Generator = Annotated[str | None, typer.Option(metavar="RUN", help="The folder that train-responses wrote.")]


@reads_dialogues
def train_responses(
    inputs: Inputs,
    *,
    out: NewRun,
    seed: Seed = 0,
    epochs: Epochs = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Train a generator of delexicalised responses, on dialogues that have acts and spans."""
    reserve_run(out, RESPONSE_GENERATOR, overwrite, inputs)
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream

    with checkpoints_for(out) as checkpoints:
        generator = downstream.train_responses(
            corpus, seed=seed, device=device, checkpoints=checkpoints, **given(epochs=epochs)
        )
        generator.save(out, overwrite)
    say(f"Saved {out}. Use it with: dsi-pyro respond INPUT --responses {out} --out replies.jsonl")


@reads_dialogues
def compare_states(
    inputs: Inputs,
    *,
    score: Annotated[list[str], typer.Option(metavar="INPUT", help="Other labelled dialogues, to score.")],
    states: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="A fit whose states get a row. Repeatable.")
    ] = None,
    responses: Generator = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Act predictors for each row.")] = 5,
    epochs: Epochs = None,
    checkpoints: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep checkpoints here, to carry on after a stop.")
    ] = None,
    device: OnDevice = None,
    encoder: MovedEncoder = None,
    reading: Reading,
) -> None:
    """Score act predictors that are trained with no states, with induced ones and with gold ones."""
    training, scored = read(*inputs, **reading), read(*score, **reading)
    from dsi_pyro import downstream

    fits = {plain(run): load_for_text(run, encoder, device) for run in states or ()}
    generator = downstream.load_response_generator(responses, device=device) if responses else None
    options = given(epochs=epochs, device=device, checkpoints=checkpoints)
    print(downstream.compare_states(training, scored, fits, generator=generator, seeds=seeds, **options))


def _respond(
    run: Run, corpus: Corpus, *, device: str | None, acts: "Replies | None" = None, score: bool = False
) -> Responses:
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.downstream.common.replies import entries_of, gold_replies, require_spans
    from dsi_pyro.downstream.common.reply_scores import printed_scores

    generator = load_run(run, device=device)
    if score:
        require_spans(gold_replies(corpus), "scored")
        require_unseen(generator.learned, corpus)
    replies = generator.respond(corpus, acts)
    # Without predicted acts, the dialogues' own are used, and those are all right.
    return Responses(entries_of(replies), printed_scores(corpus, replies, acts is not None) if score else "")


SYSTEM = System(RESPONSE_GENERATOR, [train_responses, compare_states], respond=_respond)
