"""``dsi-pyro train-persona`` and ``check-replies``, and what ``respond`` does with their run."""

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
    load_for_text,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.commands.system import Responses, System
from dsi_pyro.commands.training import NewRun, checkpoints_for, given
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.persona.run_format import PERSONA_GENERATOR
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

FALSE_ALARMS = 0.05

Facts = Annotated[
    str | None, typer.Option(metavar="FILE", help="Facts for every dialogue, in place of its persona.")
]


@reads_dialogues
def train_persona(
    inputs: Inputs,
    *,
    nli: Annotated[str, typer.Option(metavar="FILE", help="Pairs with a premise, a hypothesis and a label.")],
    out: NewRun,
    facts: Facts = None,
    states: Annotated[
        str | None, typer.Option(metavar="RUN|gold", help="Add each turn's state to its facts.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default, six passes, up to 1,000 steps.")
    ] = None,
    seed: Seed = 0,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="A BERT model or its folder.", show_default="MiniLM")
    ] = None,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Train BoB, which writes replies that keep to a persona, to policies or to the state."""
    reserve_run(
        out, PERSONA_GENERATOR, overwrite, [*inputs, nli, facts, None if states == "gold" else states]
    )
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream

    pairs = downstream.read_pairs(nli, reading["encoding"])
    options = given(
        facts=downstream.read_facts(facts, reading["encoding"]) if facts else None,
        states=load_for_text(states, None, device) if states and states != "gold" else states,
        steps=steps,
    )
    with checkpoints_for(out) as checkpoints:
        generator = downstream.train_persona(
            corpus, pairs, encoder=encoder, seed=seed, device=device, checkpoints=checkpoints, **options
        )
        generator.save(out, overwrite)
    again = " --facts FILE" if facts else ""
    say(f"Saved {out}. Use it with: dsi-pyro respond INPUT --responses {out}{again} --out replies.jsonl")
    if (least := 1 / (1 + len(generator.usual_conflicts))) > FALSE_ALARMS:
        say(f"So few replies were held out that check-replies needs --false-alarms above {least:.3f}.")


@reads_dialogues
def check_replies(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder that train-persona wrote.")],
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.csv", help="Or .xlsx.")],
    facts: Facts = None,
    false_alarms: Annotated[
        float, typer.Option(metavar="SHARE", help="Flag this share of replies like those of training.")
    ] = FALSE_ALARMS,
    flags: Annotated[
        bool, typer.Option(help="Without flags, it scores replies against facts of any kind.")
    ] = True,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    reading: Reading,
) -> None:
    """Score the agents' logged replies against the facts, and flag those that seem to contradict them."""
    reserve_file(out, overwrite, [*inputs, run, facts])
    require_ending(out, ".csv", ".xlsx")
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream
    from dsi_pyro.states.sheet import write_table

    stated = downstream.read_facts(facts, reading["encoding"]) if facts else None
    generator = downstream.load_persona_generator(run, device=device, encoder=encoder)
    table = generator.check(corpus, stated, false_alarms=false_alarms if flags else None, cache=cache)
    table = table.sort_values("conflict", ascending=False, kind="stable").round(4)
    write_table(table.astype(object).fillna(""), out, "replies")
    flagged = f": {table.flagged.sum():,} of {table.flagged.count():,} replies are flagged" if flags else ""
    say(f"Wrote {out}{flagged}.")


def _respond(
    run: Run,
    corpus: Corpus,
    *,
    device: str | None,
    encoder: str | None,
    cache: bool,
    encoding: str,
    facts: str | None = None,
) -> Responses:
    from dsi_pyro import downstream

    stated = downstream.read_facts(facts, encoding) if facts else None
    replies = load_run(run, device=device, encoder=encoder).respond(corpus, stated, cache=cache)
    return Responses([[{"response": reply} for reply in own] for own in replies])


SYSTEM = System(PERSONA_GENERATOR, [train_persona, check_replies], respond=_respond)
