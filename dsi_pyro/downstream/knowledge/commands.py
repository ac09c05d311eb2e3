"""The commands that train the knowledge model, talk to it, and list the questions that it can't answer."""

import sys
from collections.abc import Iterator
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
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file, reserve_run
from dsi_pyro.commands.system import Responses, Scores, System
from dsi_pyro.commands.training import NewRun, checkpoints_for, given
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.downstream.knowledge.run_format import KNOWLEDGE_MODEL
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run

if TYPE_CHECKING:
    from dsi_pyro.states.predictions import DialoguePrediction

KnowledgeRun = Annotated[str, typer.Argument(metavar="RUN", help="The folder that train-knowledge wrote.")]


@reads_dialogues
def train_knowledge(
    inputs: Inputs,
    *,
    documents: Annotated[str, typer.Option(metavar="FILE", help="The FAQ, as CSV, xlsx or JSON.")],
    out: NewRun,
    database: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Tables of entities, or one file of them.")
    ] = None,
    states: Annotated[
        str | None,
        typer.Option(metavar="RUN|gold", help="Where states come from.", show_default="gold, or a new fit"),
    ] = None,
    decoders: Annotated[
        int | None, typer.Option(min=1, max=2, metavar="1|2", help="With 2, the topic has its own.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="Steps of training.")] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="Such as de.", show_default="the fit's, or identified")
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME|FOLDER", help="A sentence encoder, to compare questions.")
    ] = None,
    seed: Seed = 0,
    device: OnDevice = None,
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Train a model that replies from an FAQ and from tables of entities."""
    if states == "none":
        raise DSIError("the look-ups need states: give --states RUN or gold, or leave it out")
    fitted = None if states == "gold" else states
    reserve_run(out, KNOWLEDGE_MODEL, overwrite, [*inputs, documents, database, fitted])
    from dsi_pyro import downstream

    faq = downstream.read_documents(documents, reading["encoding"])
    tables = downstream.read_tables(database, reading["encoding"]) if database else None
    corpus = read(*inputs, **reading)
    source = load_for_text(fitted, None, device) if fitted else states
    options = given(states=source, decoders=decoders, steps=steps, language=language, encoder=encoder)
    with checkpoints_for(out) as checkpoints:
        model = downstream.train_knowledge(
            corpus, faq, tables, seed=seed, device=device, checkpoints=checkpoints, **options
        )
        model.save(out, overwrite)
    say(f"Saved {out}. Use it with: dsi-pyro respond INPUT --responses {out} --out replies.jsonl")


@reads_dialogues
def unanswered(
    run: KnowledgeRun,
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.csv", help="Or .xlsx.")],
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """List the questions in some logs that no document answers, the commonest first."""
    reserve_file(out, overwrite, [*inputs, run])
    require_ending(out, ".csv", ".xlsx")
    corpus = read(*inputs, **reading)
    from dsi_pyro import downstream
    from dsi_pyro.states.sheet import write_table

    model = downstream.load_knowledge_model(run, encoder=encoder, device=device)
    table = downstream.unanswered_questions(model, corpus)
    write_table(table.astype(object).fillna(""), out, "questions")
    say(f"Wrote {len(table):,} questions to {out}, as they were typed, with nothing masked.")


def chat(
    run: KnowledgeRun,
    *,
    details: Annotated[bool, typer.Option("--details", help="Show each turn's state and document.")] = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
) -> None:
    """Talk to a knowledge model. An empty line starts a new conversation, and Ctrl-D ends."""
    from dsi_pyro import downstream

    model = downstream.load_knowledge_model(run, encoder=encoder, device=device)
    say("An empty line starts a new conversation, and Ctrl-D ends.")
    conversation = model.chat()
    for line in _typed_lines():
        if not line.strip():
            conversation = model.chat()
            continue
        answer = conversation.say(line)
        print(f"bot: {plain('(No document answers that.)' if answer.text is None else answer.text)}")
        if details:
            state = ", ".join(f"{slot} = {value}" for slot, value in answer.state.items())
            drawn_on = f"; document: {answer.document.id}" if answer.document else ""
            print("    ", plain(f"state: {state or '(empty)'}{drawn_on}"))


def _typed_lines() -> Iterator[str]:
    """Prompt for lines until the input ends. Piped ones are echoed, so that the output is a transcript."""
    while True:
        print("you: ", end="", flush=True)
        line = sys.stdin.readline()
        if not (line and sys.stdin.isatty()):
            print(plain(line))
        if not line:
            return
        yield line


def _predict(
    run: Run, corpus: Corpus, *, encoder: str | None, device: str | None, cache: bool
) -> list["DialoguePrediction"]:
    """Track the dialogues. The model keeps nothing on disk, whatever `cache` is."""
    return load_run(run, encoder=encoder, device=device).predict(corpus)


def _evaluate(
    run: Run, scored: Corpus, naming: Corpus | None, *, encoder: str | None, device: str | None, **_: bool
) -> Scores:
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.evaluation import score

    model = load_run(run, encoder=encoder, device=device)
    require_unseen(model.learned, scored)
    return score(scored, model.predict(scored), (naming, model.predict(naming)) if naming else None)


def _respond(
    run: Run, corpus: Corpus, *, encoder: str | None, device: str | None, score: bool = False
) -> Responses:
    from dsi_pyro.corpus.seen import require_unseen
    from dsi_pyro.downstream.knowledge.scores import score_knowledge, scored_labels

    model = load_run(run, encoder=encoder, device=device)
    if score:
        scored_labels(model, corpus)
        require_unseen(model.learned, corpus)
    answers = model.respond(corpus)
    scores = score_knowledge(model, corpus, answers).round(1).to_frame().to_string() if score else ""
    return Responses([[answer.to_json() for answer in own] for own in answers], scores)


SYSTEM = System(KNOWLEDGE_MODEL, [train_knowledge, unanswered, chat], _predict, _evaluate, _respond)
