"""Measure on dev what each part of DSI-State is worth, and sort the errors that remain. One seed."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import corpora

import dsi_pyro as dsi
from dsi_pyro.evaluation import Scores, matches, score
from dsi_pyro.states.predictions import DialoguePrediction

SPEC = dsi.DSIState()
REFITS = {
    "the moves": replace(SPEC, search=replace(SPEC.search, moves="")),
    "the one-value law in merges": replace(SPEC, merging=replace(SPEC.merging, law=0.0, clash=0.0)),
    "the words around a value": replace(SPEC, powers=replace(SPEC.powers, nearby=0.0)),
    "topics": replace(SPEC, topics=dsi.priors.Count(1, 1)),
}
READ_OUT_PARTS = ("junk", "offers", "references", "negation")
CONSTANTS = ("yes", "no", "true", "false", "dontcare")

Predict = Callable[[dsi.Features], list[DialoguePrediction]]


def variants(fit: dsi.Fit, fitted: dsi.Features, refit: bool) -> Iterator[tuple[str, Predict]]:
    """Yield the full model, and then the model without each part."""
    yield "nothing", fit.predict
    for part in READ_OUT_PARTS:
        yield part, fit.with_readout(**{part: False}).predict
    for part, spec in REFITS.items() if refit else ():
        yield part, corpora.whole_fit(fitted, spec).predict


def missed_updates(gold: dsi.Corpus, predictions: list[DialoguePrediction], scores: Scores) -> Counter[str]:
    """Sort every gold update by what became of it."""
    causes: Counter[str] = Counter()
    for dialogue, predicted in zip(gold, predictions, strict=True):
        held: dict = {}
        for turn, guess in zip(dialogue.user_turns, predicted.turns, strict=True):
            if turn.state is None:
                continue
            named = {
                scores.names[slot]: value for slot, value in guess.update.items() if slot in scores.names
            }
            for slot, spellings in turn.state.items():
                if set(spellings) & set(held.get(slot, ())):
                    continue
                guesses = [
                    v for name, value in named.items() if name.slot == slot for v in (value, name.constant)
                ]
                said = [scores.names.get(m.slot) for m in guess.candidates if matches(m.value, spellings)]
                if any(matches(value, spellings) for value in guesses if value):
                    causes["found"] += 1
                elif spellings[0].lower() in CONSTANTS:
                    causes["a yes, no or dontcare"] += 1
                elif not any(spelling.lower() in turn.text.lower() for spelling in spellings) and not said:
                    causes["not in the user's turn, word for word"] += 1
                elif not said:
                    causes["in the turn, but missed or cut wrongly"] += 1
                elif not any(said):
                    causes["in junk, or in a slot that naming drops"] += 1
                elif any(name and name.slot == slot for name in said):
                    causes["in its slot, but held already or outranked"] += 1
                else:
                    causes["in another slot or domain"] += 1
            held = dict(turn.state)
    return causes


def main() -> None:
    """Print a Markdown table for each corpus."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz, sgd and woz")
    names = (*corpora.NAMES, *corpora.FIELD)
    parser.add_argument("--corpora", nargs="+", choices=names, default=corpora.NAMES[:3])
    parser.add_argument("--no-refits", action="store_true", help="leave out the parts that need another fit")
    arguments = parser.parse_args()
    for corpus in arguments.corpora:
        fitted, naming, scored = corpora.features(corpora.load(arguments.folder, corpus, final=False), SPEC)
        fit = corpora.whole_fit(fitted, SPEC)
        print(
            f"\n| {corpus}, without | slots | junk % | turn F1 | joint F1 | joint acc. |\n" + "|---" * 6 + "|"
        )
        notes = []
        for part, predict in variants(fit, fitted, not arguments.no_refits):
            predictions = predict(scored)
            scores = score(
                scored.corpus, predictions, name_on=(naming.corpus, predict(naming)), one_to_one=True
            )
            summary = scores.summary()
            strict = [summary["strict"][key] for key in ("turn_f1", "joint_f1", "joint_accuracy")]
            cells = [part, summary["induced_slots"], summary["junk_share"], *strict]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            if part == "nothing":
                causes = missed_updates(scored.corpus, predictions, scores)
                notes = [f"{cause}: {100 * n / causes.total():.1f}%" for cause, n in causes.most_common()]
                notes += [
                    f"turn precision: {summary['strict']['turn_precision']}",
                    f"requests:\n{scores.requests()}",
                ]
        print("", *notes, sep="\n", flush=True)


if __name__ == "__main__":
    main()
