"""Reproduce the tables of docs/tone.md: emotions on DailyDialog, and brief replies on SGD."""

import argparse
import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import corpora
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream.common.replies import delexicalize, gold_replies, tokenize
from dsi_pyro.downstream.tone.model import TOP_P

EMOTIONS = ("neutral", "happiness", "surprise", "sadness", "anger")
ENTRIES = ("every norm", "prefix", "last norm", "nowhere")

Judge = Callable[[Sequence[str]], np.ndarray]


def exchanges(corpus: dsi.Corpus) -> dsi.Corpus:
    """Make each turn but the first an agent's reply to the one before, since the speakers are peers."""
    return dsi.Corpus(
        dsi.Dialogue(f"{d.id}/{i}", (replace(turn, speaker="user"), replace(reply, speaker="system")))
        for d in corpus
        for i, (turn, reply) in enumerate(pairwise(d.turns))
        if reply.metadata["emotion"] in EMOTIONS
    )


def texts_and_emotions(corpus: dsi.Corpus) -> tuple[list[str], list[str]]:
    """Return the replies of `exchanges`, and their labels."""
    return [d.turns[1].text for d in corpus], [d.turns[1].metadata["emotion"] for d in corpus]


def words(text: str) -> list[str]:
    """Split a text into lower-case words and marks."""
    return [token.strip() for token in tokenize(text.lower())]


def train_judge(training: dsi.Corpus) -> Judge:
    """Fit a classifier that shares nothing with the generators: a regression on words and word pairs."""
    terms = TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 2), min_df=3)
    judge = make_pipeline(terms, LogisticRegression(C=0.5, class_weight="balanced", max_iter=300))
    return judge.fit(*texts_and_emotions(training)).predict


def distinct_bigrams(texts: Sequence[str]) -> float:
    """Return the distinct word pairs, as a percentage of all."""
    pairs = [pair for text in texts for pair in pairwise(words(text))]
    return 100 * len(set(pairs)) / len(pairs)


def emotions(arguments: argparse.Namespace) -> None:
    """Train each way for the label to enter, and judge the replies."""
    folder, count = arguments.folder / "further/emotions", arguments.contexts
    dialogues = dsi.read(folder / "train.jsonl.gz")
    held_out = list(exchanges(dsi.read(folder / f"{'test' if arguments.final else 'dev'}.jsonl.gz")))
    random.Random(0).shuffle(held_out)
    judge, (real, labels) = train_judge(exchanges(dialogues)), texts_and_emotions(dsi.Corpus(held_out))
    print(
        f"judge on real replies: balanced accuracy {100 * balanced_accuracy_score(labels, judge(real)):.1f}"
    )
    print(f"distinct bigrams of {5 * count} real replies: {distinct_bigrams(real[: 5 * count]):.1f}")
    by_emotion = [[d for d, label in zip(held_out, labels, strict=True) if label == e] for e in EMOTIONS]
    scored = dsi.Corpus(d for own in by_emotion for d in own[: count // 2])
    contexts = dsi.Corpus(held_out[:count])
    for step in arguments.every:
        training = exchanges(dialogues[::step])
        for seed, entry in ((seed, entry) for seed in arguments.seeds for entry in arguments.entries):
            start, options = time.process_time(), {"seed": seed, "label_enters": entry, **arguments.settings}
            control = downstream.train_tone(training, "emotion", **options)
            print(f"\n1/{step} of the data, {options}: perplexity {control.perplexity(scored):.2f}")
            for top_p in arguments.top_p:
                said = {
                    emotion: [
                        reply.text
                        for (reply,) in control.respond(contexts, emotion, top_p=top_p, seed=5 * seed + i)
                    ]
                    for i, emotion in enumerate(EMOTIONS)
                }
                recognised = {
                    e: round(100 * np.mean(judge(texts) == e).item(), 1) for e, texts in said.items()
                }
                distinct = distinct_bigrams([text for texts in said.values() for text in texts])
                mean = np.mean(list(recognised.values()))
                print(f"top_p {top_p}: recognised {mean:.1f} {recognised}, distinct bigrams {distinct:.1f}")
                repeats = max(max(Counter(texts).values()) for texts in said.values())
                print(f"    an emotion's commonest reply is {repeats} of {count}")
            for i in range(arguments.examples):
                print(contexts[i].turns[0].text, *(f"    {e}: {said[e][i]}" for e in EMOTIONS), sep="\n")
            print(f"{time.process_time() - start:.0f} CPU s", flush=True)


def with_lengths(corpus: dsi.Corpus, is_brief: Callable[[dsi.Turn], bool]) -> dsi.Corpus:
    """Label each of the agent's turns as brief or as full."""

    def labelled(turn: dsi.Turn) -> dsi.Turn:
        return (
            turn
            if turn.speaker == "user"
            else replace(turn, metadata={"length": "brief" if is_brief(turn) else "full"})
        )

    return dsi.Corpus(replace(d, turns=tuple(map(labelled, d.turns))) for d in corpus)


def among_the_shortest(corpus: dsi.Corpus, share: float) -> Callable[[dsi.Turn], bool]:
    """Return a test of whether a reply is in the shortest share of the corpus's that have as many acts."""
    lengths = defaultdict(list)
    for turn in (turn for d in corpus for turn in d.turns if turn.speaker == "system"):
        lengths[len(turn.acts or ())].append(len(delexicalize(turn)))
    most = {acts: np.quantile(own, share) for acts, own in lengths.items()}
    return lambda turn: len(delexicalize(turn)) <= most[len(turn.acts or ())]


def brevity(arguments: argparse.Namespace) -> None:
    """Steer a response generator on SGD, from gold acts, and count the long replies."""
    task = corpora.load(arguments.folder, "sgd", arguments.final)
    training, scored = task.naming, task.scored
    typical = median(len(reply.tokens) for reply in gold_replies(training))

    def report(name: str, replies: Sequence[Sequence[downstream.Reply]]) -> None:
        lengths = np.array([len(reply.tokens) for own in replies for reply in own])
        scores = downstream.score_replies(scored, replies).estimate
        print(
            f"{name}: {100 * np.mean(lengths > typical):.1f}% above the median of {typical:g} tokens, mean "
            f"{lengths.mean():.1f}, entity F1 {scores['entity F1']:.1f}, BLEU {scores['BLEU']:.1f}",
            *(f"    {reply.text}" for reply in replies[0][: arguments.examples]),
            sep="\n",
            flush=True,
        )

    print(f"{training} to train on, {scored} to score")
    meanings = {
        "below the median": lambda turn: len(delexicalize(turn)) < typical,
        "the shortest tenth for as many acts": among_the_shortest(training, 0.1),
    }
    for seed in arguments.seeds:
        generator = downstream.train_responses(training, seed=seed)
        report("no tone", generator.respond(scored))
        for name, is_brief in meanings.items():
            labelled = with_lengths(training, is_brief)
            control = downstream.train_tone(labelled, "length", generator, seed=seed, **arguments.settings)
            report(f"brief, as {name}", control.respond(scored, "brief"))


def main() -> None:
    """Run one of the measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["emotions", "brevity"])
    parser.add_argument("folder", type=Path, help="the folder that holds sgd and further/emotions")
    parser.add_argument("--final", action="store_true", help="score on test, not on dev")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument(
        "--entries", nargs="+", choices=ENTRIES, default=ENTRIES, help="where the label enters"
    )
    parser.add_argument("--every", nargs="+", type=int, default=[1, 10], help="train on every Nth dialogue")
    parser.add_argument("--contexts", type=int, default=200, help="in how many each emotion is requested")
    parser.add_argument("--top-p", nargs="+", type=float, default=[TOP_P])
    parser.add_argument("--examples", type=int, default=0, help="how many turns' replies to print")
    parser.add_argument("--settings", type=json.loads, default={}, help='such as {"epochs": 1}')
    arguments = parser.parse_args()
    (emotions if arguments.measurement == "emotions" else brevity)(arguments)


if __name__ == "__main__":
    main()
