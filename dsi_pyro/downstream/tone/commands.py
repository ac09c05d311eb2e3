"""``dsi-pyro train-tone``, and what ``respond --tone`` does with its run."""

from typing import TYPE_CHECKING, Annotated

import typer

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import Inputs, OnDevice, Overwrite, Reading, Seed, reads_dialogues
from dsi_pyro.commands.outputs import reserve_run
from dsi_pyro.commands.system import Responses, System
from dsi_pyro.commands.training import Epochs, NewRun, checkpoints_for, given
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.tone.run_format import TONE_CONTROL
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.downstream.common.replies import Replies


@reads_dialogues
def train_tone(
    inputs: Inputs,
    *,
    label: Annotated[str, typer.Option(metavar="KEY", help="The key or column that has each reply's tone.")],
    out: NewRun,
    responses: Annotated[
        str | None, typer.Option(metavar="RUN", help="Steer this run of train-responses, not DistilGPT2.")
    ] = None,
    seed: Seed = 0,
    epochs: Epochs = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Learn to reply in a chosen tone, from any label on the agent's turns."""
    reserve_run(out, TONE_CONTROL, overwrite, [*inputs, responses])
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream

    generator = downstream.load_response_generator(responses, device=device) if responses else None
    with checkpoints_for(out) as checkpoints:
        control = downstream.train_tone(
            corpus,
            label,
            generator,
            seed=seed,
            device=device,
            checkpoints=checkpoints,
            **given(epochs=epochs),
        )
        control.save(out, overwrite)
    say(f"Saved {out}, with the tones {', '.join(control.tones)}.")
    say(f"Use it with: dsi-pyro respond INPUT --responses {out} --tone TONE --out replies.jsonl")


def _respond(
    run: Run,
    corpus: Corpus,
    *,
    device: str | None,
    tone: str,
    acts: "Replies | None" = None,
    seed: int = 0,
    score: bool = False,
) -> Responses:
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.downstream.common.replies import entries_of
    from dsi_pyro.downstream.common.reply_scores import printed_scores

    control, scores = load_run(run, device=device), []
    if score:
        require_unseen(control.learned, corpus)
        scores.append(f"Perplexity of the replies, given their own tones: {control.perplexity(corpus):.1f}")
    replies = control.respond(corpus, tone, acts, seed=seed)
    if score and run.nested:
        scores.append(printed_scores(corpus, replies, acts is not None))
    return Responses(entries_of(replies), "\n".join(scores))


SYSTEM = System(TONE_CONTROL, [train_tone], respond=_respond)
