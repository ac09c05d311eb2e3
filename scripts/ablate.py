"""Measure on dev what each part of DSI-HMM is worth, and sort the errors that remain. One seed."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import corpora

import dsi_pyro as dsi
from dsi_pyro.evaluation import Scores, matches, score
from dsi_pyro.inference import start_model
from dsi_pyro.states.predictions import DialoguePrediction, Mention

REFITS = {
    "domains (one for all)": dsi.DSIHMM(domains=dsi.priors.Count(1, 1)),
    "the context words": dsi.DSIHMM(context_weight=1e-6),
}
READ_OUT_PARTS = ("junk", "merging", "offers", "references", "negation")
RESPELLINGS: dict[str, Callable[[Mention], str]] = {
    "spelling (values as typed)": lambda mention: mention.text.lower(),
    "whole values (their last word)": lambda mention: mention.value.split()[-1],
}
CONSTANTS = ("yes", "no", "true", "false", "dontcare")

Predict = Callable[[dsi.Features], list[DialoguePrediction]]


def respelled(fit: dsi.Fit, spell: Callable[[Mention], str]) -> Predict:
    """Return a predictor that rewrites the values that the user typed."""

    def predict(features: dsi.Features) -> list[DialoguePrediction]:
        predictions = fit.predict(features)
        for turn in (turn for dialogue in predictions for turn in dialogue.turns):
            spellings = {mention.value: spell(mention) for mention in turn.candidates}
            turn.update.update(
                {slot: spellings.get(value or "", value) for slot, value in turn.update.items()}
            )
        return predictions

    return predict


def variants(fit: dsi.Fit, fitted: dsi.Features) -> Iterator[tuple[str, Predict]]:
    """Yield the full model, and then the model without each part."""
    yield "nothing", fit.predict
    for part in READ_OUT_PARTS:
        yield part, fit.with_readout(**{part: False}).predict
    for part, spell in RESPELLINGS.items():
        yield part, respelled(fit, spell)
    untrained = start_model(fit.model.spec, fitted.sizes, fitted.training)
    yield "SVI (the start alone)", dsi.Fit.from_model(untrained, fitted).predict
    for part, spec in REFITS.items():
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
                elif not said:
                    causes["not a candidate of the user's turn"] += 1
                elif not any(said):
                    causes["a candidate, in junk or a dropped slot"] += 1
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
    parser.add_argument("--corpora", nargs="+", choices=corpora.NAMES, default=corpora.NAMES[:3])
    arguments = parser.parse_args()
    for corpus in arguments.corpora:
        fitted, naming, scored = corpora.features(corpora.load(arguments.folder, corpus, final=False))
        fit = corpora.whole_fit(fitted, dsi.DSIHMM())
        print(
            f"\n| {corpus}, without | slots | junk % | turn F1 | joint F1 | joint acc. |\n" + "|---" * 6 + "|"
        )
        notes = []
        for part, predict in variants(fit, fitted):
            predictions = predict(scored)
            scores = score(scored.corpus, predictions, name_on=(naming.corpus, predict(naming)))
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
