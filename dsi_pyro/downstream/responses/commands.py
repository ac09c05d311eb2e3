"""The commands that train the response generator, reply with it, and compare sources of states."""

from typing import Annotated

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
    require_ending,
    with_its_encoder,
)
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.commands.system import System
from dsi_pyro.commands.training import Epochs, NewRun, checkpoints_for, given
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import read
from dsi_pyro.downstream.responses.run_format import RESPONSE_GENERATOR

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
def respond(
    inputs: Inputs,
    *,
    acts: Annotated[str | None, typer.Option(metavar="RUN", help="The folder that train-acts wrote.")] = None,
    responses: Generator = None,
    out: Annotated[str | None, typer.Option(metavar="FILE.jsonl", help="Or .jsonl.gz.")] = None,
    score: Annotated[bool, typer.Option("--score", help="Score against the labelled replies.")] = False,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    reading: Reading,
) -> None:
    """Reply to each user turn with acts, a response or both. Without --acts, the dialogues' own are used."""
    if not (acts or responses):
        raise DSIError("nothing to reply with: give --acts RUN, --responses RUN or both")
    if not (out or score):
        raise DSIError("nothing to do with the replies: give --out FILE.jsonl, --score or both")
    if out:
        reserve_file(out, overwrite, [*inputs, acts, responses])
        require_ending(out, ".jsonl", ".jsonl.gz")
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.downstream.common.replies import gold_replies, require_acts, require_spans
    from dsi_pyro.downstream.common.reply_scores import ACT_METRICS, with_intervals
    from dsi_pyro.fitting.fit import Fit

    if score:
        (require_spans if responses else require_acts)(gold_replies(corpus), "scored")
    generator = downstream.load_response_generator(responses, device=device) if responses else None
    predictor = downstream.load_act_predictor(acts, device=device, encoder=encoder) if acts else None
    if score:
        require_unseen({seen for model in (generator, predictor) if model for seen in model.learned}, corpus)
    if predictor and isinstance(predictor.states, Fit):
        with_its_encoder(predictor.states, encoder)
    replies = predictor.predict(corpus, cache=cache) if predictor else []
    if generator:
        replies = generator.respond(corpus, replies if acts else None)
    if out:
        downstream.write_replies(corpus, replies, out)
        say(f"Wrote {out}.")
    if score:
        table = downstream.score_replies(corpus, replies)
        shown = table if acts else table.drop(list(ACT_METRICS))  # the dialogues' own acts are all right
        print(with_intervals(shown).to_frame("% (95% interval)").to_string())
        if generator:
            print(f"BLEU: {table.attrs['bleu']}")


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


SYSTEM = System(RESPONSE_GENERATOR, [train_responses, respond, compare_states])
