"""``dsi-pyro respond``: the replies of any generator's run, and of the act predictor."""

import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Annotated

import typer

from dsi_pyro.commands.console import plain, say
from dsi_pyro.commands.options import (
    Inputs,
    MovedEncoder,
    OnDevice,
    Overwrite,
    Reading,
    reads_dialogues,
    require_ending,
    with_its_encoder,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.commands.system import Responses
from dsi_pyro.commands.training import given
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.systems import SYSTEMS
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.downstream.common.replies import Replies


@reads_dialogues
def respond(
    inputs: Inputs,
    *,
    acts: Annotated[str | None, typer.Option(metavar="RUN", help="The folder that train-acts wrote.")] = None,
    responses: Annotated[str | None, typer.Option(metavar="RUN", help="Any generator's folder.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE.jsonl", help="Or .jsonl.gz.")] = None,
    score: Annotated[bool, typer.Option("--score", help="Score against the labelled replies.")] = False,
    tone: Annotated[str | None, typer.Option(metavar="LABEL", help="For a run of train-tone.")] = None,
    facts: Annotated[str | None, typer.Option(metavar="FILE", help="For a run of train-persona.")] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, metavar="N", help="For a generator that samples its words."),
    ] = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    reading: Reading,
) -> None:
    """Reply to each user turn with acts, a response or both."""
    if not (acts or responses):
        raise DSIError("nothing to reply with: give --acts RUN, --responses RUN or both")
    if not (out or score):
        raise DSIError("nothing to do with the replies: give --out FILE.jsonl, --score or both")
    if out:
        reserve_file(out, overwrite, [*inputs, acts, responses, facts])
        require_ending(out, ".jsonl", ".jsonl.gz")
    further = given(acts=acts, score=score or None, tone=tone, facts=facts, seed=seed)
    if responses:
        run, respond_with = _read_generator(responses, further)
    elif refused := sorted(further.keys() - {"acts", "score"}):
        raise DSIError(f"--{refused[0]} applies to a generator: give --responses RUN")
    corpus = read(*inputs, **reading)
    from dsi_pyro.downstream.common.replies import entries_of, write_entries

    if acts:
        further["acts"] = predicted = _predicted_acts(acts, corpus, score, device, encoder, cache)
    if responses:
        taken = inspect.signature(respond_with).parameters
        offered = {"encoder": encoder, "cache": cache, "encoding": reading["encoding"]}
        further |= {name: x for name, x in offered.items() if name in taken}
        result = respond_with(run, corpus, device=device, **further)
    else:
        from dsi_pyro.downstream.common.reply_scores import printed_scores

        result = Responses(entries_of(predicted), printed_scores(corpus, predicted) if score else "")
    if out:
        write_entries(corpus, result.entries, out)
        say(f"Wrote {out}.")
    for line in result.scores.splitlines():
        print(line if line.isprintable() else plain(line))


def _read_generator(path: str, options: Collection[str]) -> tuple[Run, Callable[..., Responses]]:
    """Read a run of any kind that replies, if it can with these options. Return it, and its function."""
    from dsi_pyro.runs.store import read_run

    able = {system.kind: system.respond for system in SYSTEMS if system.respond}
    run = read_run(path, *able)
    function = next(function for kind, function in able.items() if kind.name == run.kind)
    taken = inspect.signature(function).parameters
    if refused := sorted(set(options) - taken.keys()):
        raise DSIError(f"--{refused[0]} does not apply to the {run.kind} in {path}")
    for name in ("acts", "tone", "facts"):
        if name in taken and name not in options and taken[name].default is inspect.Parameter.empty:
            raise DSIError(f"the {run.kind} in {path} needs --{name}")
    return run, function


def _predicted_acts(
    path: str, corpus: Corpus, score: bool, device: str | None, encoder: str | None, cache: bool
) -> "Replies":
    from dsi_pyro import downstream
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.downstream.common.replies import gold_replies, require_acts
    from dsi_pyro.fitting.fit import Fit

    if score:
        require_acts(gold_replies(corpus), "scored")
    predictor = downstream.load_act_predictor(path, device=device, encoder=encoder)
    if score:
        require_unseen(predictor.learned, corpus)
    if isinstance(predictor.states, Fit):
        with_its_encoder(predictor.states, encoder)
    return predictor.predict(corpus, cache=cache)
