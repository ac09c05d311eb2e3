"""Fitting again: recognising an earlier fit's slots in a later one, by their mentions in the same logs."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TakesLabels
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.states.succession import Overlap, Succession

SAMPLE_TURNS = 20_000
"""Slots are matched on a sample of this many user turns."""
USUAL_WORDS = 30
NEW_WORDS = 0.25
"""A topic is new if the earlier fit didn't know this share of its users' `USUAL_WORDS` commonest words."""

_log = logging.getLogger("dsi_pyro")


def carry_over(fit: Fit, earlier: Fit, data: Features | Corpus | None = None) -> Fit:
    """Return a fit whose slots have the ids and decisions that they had in an earlier one, of any model.

    A slot that is new gets an id that was never used. What is new, renamed or gone is logged as a warning.
    A name that labels gave the fit wins over an earlier name.

    Parameters
    ----------
    fit, earlier : Fit
    data : Corpus or Features, optional
        The dialogues on which to compare the two. By default, those that `fit` was fitted on.
    """
    features = fit.transform(data).sample
    cache, features = features.is_cached, features.at_most(SAMPLE_TURNS)
    same = features.featurizer.fingerprint == earlier.featurizer.fingerprint
    before = earlier.unreviewed().predict(features if same else features.corpus, cache=cache)
    after = fit.unreviewed().predict(features)
    overlap = _overlap(before, after, _in_new_topics(fit, earlier, after))
    # A seed that both fits have is no news, and the review may have renamed its slot.
    seeds = {seed.name for seed in getattr(earlier.model.spec, "seeds", ())}
    names = {decision.name for decision in fit.schema.decisions.values() if decision.name}
    given = {name for name in names if not any(name == seed or name.endswith(f"-{seed}") for seed in seeds)}
    if isinstance(fit.model, TakesLabels) and fit.model.glossary:  # a label's name may end like a seed's
        given |= set(fit.model.glossary.names)
    succession = Succession(earlier.schema, fit.schema, overlap, given)
    summary, *changes = succession.news()
    for line in (summary, *changes):
        _log.log(logging.WARNING if changes else logging.INFO, "%s", line)
    if missing := earlier.taught - fit.taught:
        advice = "The earlier fit was taught %s dialogues that this one wasn't: give their labels again."
        _log.warning(advice, f"{len(missing):,}")
    return replace(fit, schema=succession.schema, earlier_reviews=())


def _overlap(
    before: Sequence[DialoguePrediction], after: Sequence[DialoguePrediction], unmatched: set[str]
) -> Overlap:
    """Count each fit's mentions, and those that both have. The new slots in `unmatched` share none."""
    overlap = Overlap(Counter(), Counter(), Counter())
    for one, other in zip(before, after, strict=True):
        for old_turn, new_turn in zip(one.turns, other.turns, strict=True):
            old, new = list(_mentions(old_turn)), list(_mentions(new_turn))
            shared = {(a, b) for a, marks in old for b, others in new if not marks.isdisjoint(others)}
            # What the earlier fit makes of a topic that it never saw says nothing of its slots.
            if not any(slot in unmatched for slot, _ in new):
                overlap.old.update(dict(old).keys())
                overlap.shared.update(sorted(shared))
            overlap.new.update(dict(new).keys())
    return overlap


def _mentions(turn: TurnPrediction) -> Iterator[tuple[str, set[int | str]]]:
    """Yield each mention's slot with its characters' offsets, or with its value if the user didn't say it."""
    for mention in turn.candidates:
        yield mention.slot, set(range(mention.start, mention.end))
    said = {mention.slot for mention in turn.candidates}
    for slot, value in turn.update.items():
        if value and slot not in said:
            yield slot, {value}


def _in_new_topics(fit: Fit, earlier: Fit, predictions: Sequence[DialoguePrediction]) -> set[str]:
    """Return the ids of the slots of new topics, whose days or names would pass for an old topic's."""
    language, slots = fit.featurizer.masker.language, fit.schema.by_id
    uses: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for prediction in predictions:
        assert prediction.dialogue is not None
        words: defaultdict[int, set[str]] = defaultdict(set)
        for turn, predicted in zip(prediction.dialogue.user_turns, prediction.turns, strict=True):
            for domain in {slots[mention.slot].domain for mention in predicted.candidates}:
                words[domain].update(token.lower for token in language.tokenize(turn.text))
        for domain, own in words.items():
            uses[domain].update(sorted(filter(language.is_content, own & fit.featurizer.masker.words)))
    new = set()
    for domain, counts in uses.items():
        usual = Counter(dict(counts.most_common(USUAL_WORDS)))
        unknown = sum(n for word, n in usual.items() if word not in earlier.featurizer.masker.words)
        if unknown > NEW_WORDS * usual.total():
            new.add(domain)
    return {slot.id for slot in fit.schema.slots if slot.domain in new}
