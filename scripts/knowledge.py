"""Reproduce the tables of docs/knowledge.md: HyKnow, its baselines and its ablations."""

import argparse
import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import corpora
import numpy as np

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream.common.replies import write_entries
from dsi_pyro.downstream.knowledge import labelling
from dsi_pyro.downstream.knowledge.retrieval import WEIGHTS, unit_vectors
from dsi_pyro.downstream.knowledge.state import Context
from dsi_pyro.evaluation import score

VARIANTS: dict[str, dict[str, Any]] = {
    "two": {},
    "one": {"decoders": 1},
    "separate": {"joint": False},
    "no-document": {"read_document": False},
    "no-questions": {"rehearse": False},
    "unlabelled": {},
}
RANKINGS = {"topic's spelling only": (1, 0, 0), "topic only": (*WEIGHTS[:2], 0), "no topic": (0, 0, 1)}
NAMING_DIALOGUES = 50
HIDDEN_EVERY = 4
"""To test the list of unanswered questions, one in this many of the scored turns' topics is removed."""


def without_questions(dialogue: dsi.Dialogue) -> dsi.Dialogue:
    """Leave out each question that a document answers, with its reply."""
    answers = {i for i, turn in enumerate(dialogue.turns) if turn.metadata.get("knowledge")}
    return replace(dialogue, turns=tuple(t for i, t in enumerate(dialogue.turns) if not {i, i + 1} & answers))


def unlabelled(dialogue: dsi.Dialogue) -> dsi.Dialogue:
    """Forget the states, and which documents the replies drew on."""
    return dsi.Dialogue(dialogue.id, tuple(dsi.Turn(turn.speaker, turn.text) for turn in dialogue.turns))


def named_fit(corpus: dsi.Corpus, folder: Path, seed: int) -> dsi.Fit:
    """Induce the slots, and name them on a few labelled dialogues, which stand in for a person's review."""
    naming = dsi.read(folder / "multiwoz/dev.jsonl.gz")[:NAMING_DIALOGUES]
    return dsi.name_from_gold(corpora.whole_fit(corpus, seed=seed), naming)


def training_set(folder: Path, variant: str, further: int | None) -> dsi.Corpus:
    """Return the dialogues with questions, and so many others of MultiWOZ's train."""
    own = dsi.read(folder / "further/knowledge/train.jsonl.gz")
    ids = {dialogue.id for dialogue in own}
    others = [d for d in dsi.read(folder / "multiwoz/train.jsonl.gz") if d.id not in ids][:further]
    if variant == "no-questions":
        # One is kept, or the replies would be matched to the answers.
        return dsi.Corpus([own[0], *map(without_questions, own[1:]), *others])
    return dsi.Corpus(map(unlabelled, [*own, *others]) if variant == "unlabelled" else [*own, *others])


def contexts_of(model: downstream.KnowledgeModel, corpus: dsi.Corpus) -> Iterator[Context]:
    """Yield each user turn's exchange and mentions."""
    for dialogue in corpus:
        context = Context()
        for exchange in dialogue.exchanges():
            yield (context := context.hearing(exchange, model.base.entities))


def retrieval(model: downstream.KnowledgeModel, corpus: dsi.Corpus, answers: list) -> dict[str, float]:
    """Rank documents by the question's cosine alone, and by the parts of the model's own ranking."""
    index, labels = model.base.index, chain(*labelling.given_labels(corpus, model.base.index))
    everything = unit_vectors(index.encoder, (document.question for document in index.documents))
    right = defaultdict(list)
    for context, answer, true in zip(contexts_of(model, corpus), chain(*answers), labels, strict=True):
        if not true:
            continue
        question, query = context.exchange.user, index.query_for(true)
        nearest = (everything @ unit_vectors(index.encoder, [question])[0]).argmax()
        right["retriever, all documents"].append(index.documents[nearest] == true)
        last = [d for entity in [*list(context.mentions)[-1:], None] for d in index.about[entity]]
        own = [each.document for each in index.candidates(query)]
        for name, pool in {"the last entity mentioned": last, "the true entity": own}.items():
            cosines = index.topic_matches(query, question, pool)[:, -1]
            right[f"retriever, {name}"].append(pool[cosines.argmax()] == true)
        for name, weights in RANKINGS.items():
            best = answer.query and index.best(answer.query, question, weights)
            right[f"model, {name}"].append(bool(best) and best.document == true)
    return {name: 100 * np.mean(hits) for name, hits in right.items()}


def matching(model: downstream.KnowledgeModel, corpus: dsi.Corpus) -> dict[str, float]:
    """Score the labels that matching replies to answers gives."""
    index = model.base.index
    pairs = list(
        zip(
            chain(*labelling.matched_labels(corpus, index)),
            chain(*labelling.given_labels(corpus, index)),
            strict=True,
        )
    )
    matched, true = (sum(bool(pair[side]) for pair in pairs) for side in (0, 1))
    return {
        "detection precision": 100 * sum(all(pair) for pair in pairs) / matched,
        "detection recall": 100 * sum(all(pair) for pair in pairs) / true,
        "right document": 100 * sum(a == b for a, b in pairs if b) / true,
    }


def gaps(model: downstream.KnowledgeModel, corpus: dsi.Corpus) -> dict[str, float]:
    """Remove some topics from the FAQ, and see whether their questions are then left unanswered."""
    index = model.base.index
    labels = list(chain(*labelling.given_labels(corpus, index)))
    hidden = set(sorted({index.topics[document][0] for document in labels if document})[::HIDDEN_EVERY])
    kept = [document for document in index.documents if hidden.isdisjoint(index.topics[document])]
    answers = chain(*model.with_knowledge(kept).respond(corpus))
    listed: dict[str, list[bool]] = {"document removed": [], "document kept": [], "no document needed": []}
    for answer, document in zip(answers, labels, strict=True):
        kind = (
            "document kept" if document in kept else "document removed" if document else "no document needed"
        )
        listed[kind].append(bool(answer.query and not answer.document))
    return {f"{kind} ({len(own)} turns)": 100 * np.mean(own) for kind, own in listed.items()}


def score_states(corpus: dsi.Corpus, tracker: dsi.Fit | downstream.KnowledgeModel) -> dict[str, float]:
    """Score a tracker on the dialogues less their questions."""
    plain = dsi.Corpus(map(without_questions, corpus))
    return {"joint accuracy": score(plain, tracker.predict(plain)).summary()["strict"]["joint_accuracy"]}


def show(title: str, figures: Any) -> None:
    """Print a group of figures."""
    print(f"\n{title}", *(f"  {name}: {x:.1f}" for name, x in figures.items()), sep="\n", flush=True)


def main() -> None:
    """Train and score each variant that is asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz and further/knowledge")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument(
        "--further", type=int, help="how many of MultiWOZ's other dialogues to add; all by default"
    )
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, such as '{\"steps\": 50}'")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--answers", type=Path, help="a folder in which to write each variant's answers")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dsi_pyro").setLevel(logging.INFO)
    folder = arguments.folder
    scored = dsi.read(folder / f"further/knowledge/{arguments.split}.jsonl.gz")
    for variant in arguments.only:
        corpus = training_set(folder, variant, arguments.further)
        states = named_fit(corpus, folder, arguments.seed) if variant == "unlabelled" else None
        start = time.monotonic()
        model = downstream.train_knowledge(
            corpus,
            folder / "further/knowledge/documents/cambridge.jsonl.gz",
            folder / "multiwoz/db",
            states=states,
            seed=arguments.seed,
            **VARIANTS[variant] | arguments.settings,
        )
        title = f"{variant} {arguments.settings or ''}, trained in {time.monotonic() - start:.0f} s"
        if variant == "no-questions":
            show(title, score_states(scored, model))
            continue
        answers = model.respond(scored)
        show(title, downstream.score_knowledge(model, scored, answers))
        if arguments.answers:
            entries = [[a.to_json() | {"generated": a.generated} for a in own] for own in answers]
            write_entries(scored, entries, arguments.answers / f"{variant}.jsonl.gz")
        if states:
            show("The fit's own states", score_states(scored, states))
        if variant == "two":
            show("The right document first", retrieval(model, scored, answers))
            show("Labels from matching replies", matching(model, scored))
            show("Left unanswered", gaps(model, scored))


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
