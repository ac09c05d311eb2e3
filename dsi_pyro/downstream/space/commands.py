"""``dsi-pyro pretrain``, ``train-replies`` and ``rank-replies``, and what ``respond`` does with their run."""

from typing import Annotated

import typer

from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import (
    Inputs,
    OnDevice,
    Overwrite,
    Reading,
    Seed,
    load_for_text,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.commands.system import Responses, System
from dsi_pyro.commands.training import NewRun, checkpoints_for, given
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.space.run_format import SPACE
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

Bert = Annotated[
    str | None, typer.Option(metavar="NAME", help="A BERT model or its folder.", show_default="MiniLM")
]
Layers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The encoder's layers to keep.", show_default="all")
]
Pretrained = Annotated[str | None, typer.Option(metavar="RUN", help="The folder that pretrain wrote.")]
Steps = Annotated[int | None, typer.Option(min=1, metavar="N", help="Gradient steps.")]


@reads_dialogues
def pretrain(
    inputs: Inputs,
    *,
    out: NewRun,
    states_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="A fit, whose states stand in for missing labels.")
    ] = None,
    steps: Steps = None,
    seed: Seed = 0,
    encoder: Bert = None,
    layers: Layers = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Adapt an encoder to your dialogues by SPACE's pre-training, with or without labels."""
    reserve_run(out, SPACE, overwrite, [*inputs, states_from])
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream

    fit = load_for_text(states_from, None, device) if states_from else None
    options = given(states_from=fit, steps=steps, encoder=encoder, layers=layers, device=device)
    with checkpoints_for(out) as checkpoints:
        downstream.pretrain(corpus, seed=seed, checkpoints=checkpoints, **options).save(out, overwrite)
    say(f"Saved {out}. It is a --start-from for train-intents, train-tracker and train-replies.")


@reads_dialogues
def train_replies(
    inputs: Inputs,
    *,
    out: NewRun,
    start_from: Pretrained = None,
    steps: Steps = None,
    seed: Seed = 0,
    encoder: Bert = None,
    layers: Layers = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Fine-tune SPACE to rank and to write the agents' replies. It needs no labels."""
    reserve_run(out, SPACE, overwrite, [*inputs, start_from])
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream

    start = downstream.load_space(start_from, device=device) if start_from else None
    options = given(start=start, steps=steps, encoder=encoder, layers=layers, device=device)
    with checkpoints_for(out) as checkpoints:
        downstream.train_replies(corpus, seed=seed, checkpoints=checkpoints, **options).save(out, overwrite)
    say(f"Saved {out}. Use it with rank-replies, or with respond --responses.")


@reads_dialogues
def rank_replies(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder of pretrain or train-replies.")],
    inputs: Inputs,
    *,
    replies: Annotated[str, typer.Option(metavar="FILE", help="One on each line, or a column 'reply'.")],
    out: Annotated[str, typer.Option(metavar="FILE.csv", help="Or .xlsx.")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="The replies to suggest for each turn.")] = 3,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Suggest the best of your ready-made replies for each user turn."""
    reserve_file(out, overwrite, [*inputs, run, replies])
    require_ending(out, ".csv", ".xlsx")
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream
    from dsi_pyro.downstream.common.records import read_texts
    from dsi_pyro.states.sheet import as_typed, write_table

    candidates = read_texts(
        replies, {"reply": ["replies", "response", "answer", "text"]}, reading["encoding"]
    )
    if not candidates:
        raise DSIError(f"{replies} has no replies")
    table = downstream.load_space(run, device=device).rank(corpus, list(map(as_typed, candidates)), top)
    write_table(table.round(4), out, "replies")
    say(f"Wrote {out}. It has the user turns as they were typed, with nothing masked.")


def _respond(
    run: Run, corpus: Corpus, *, device: str | None, score: bool = False, seed: int | None = None
) -> Responses:
    """Write greedily, or with a seed by nucleus sampling."""
    from dsi_pyro.downstream.space.scores import CANDIDATES, bleu, true_replies

    model, scores = load_run(run, device=device), ""
    if score:
        among, first = min(CANDIDATES, len(true_replies(corpus))), model.ranking_score(corpus)
        scores = f"The true reply is ranked first among {among} for {first:.1f}% of turns."
    written = model.respond(corpus) if seed is None else model.respond(corpus, top_p=0.9, seed=seed)
    if score:
        scores += f"\nBLEU: {bleu(corpus, written):.1f}"
    return Responses([[{"response": reply} for reply in own] for own in written], scores)


SYSTEM = System(SPACE, [pretrain, train_replies, rank_replies], respond=_respond)
