"""The slot table of DSI-State. The model has found the slots, and this describes them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import cast

import pandas as pd
import torch
from torch import Tensor

from dsi_pyro.core.forking import forked
from dsi_pyro.core.lattice import Form, Turns
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.shards import Shard
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.features.spans.values import span_values
from dsi_pyro.models.state.background import shares, tally
from dsi_pyro.models.state.labels import Glossary
from dsi_pyro.models.state.model import StateModel
from dsi_pyro.models.state.posterior import Predictor, StatePosterior
from dsi_pyro.models.state.slots import NO_SEED
from dsi_pyro.models.state.statistics import find_rows
from dsi_pyro.models.state.updates import Source, event_table
from dsi_pyro.states.grammar import grammar_of
from dsi_pyro.states.induction import EXAMPLE_LENGTH, SAMPLE_TURNS, STORED_VALUES
from dsi_pyro.states.schema import ROLE_ORDER, Decision, Role, Schema, Slot
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.usage import Usage, turn_table
from dsi_pyro.states.wording import with_wording

UNDETERMINED = 0.1
"""The weight of a word with no determiner before it, which may be a verb or a greeting, in naming a topic."""

_ROLES: tuple[Role, ...] = ("slot", "request", "junk")
_NO_SPAN = {"by_user": True, "start": 0, "end": 0, "kind": "word"}
_KINDS = {form: "number" if form > Form.RARE else "word" for form in Form}
_KINDS |= {form: form.name.lower() for form in (Form.AMOUNT, Form.TIME, Form.DATE, Form.CODE, Form.ADDRESS)}


@torch.no_grad()
def induce(model: StateModel, features: Features, readout: ReadOut) -> Schema:
    """Describe and name the model's slots by their mentions in the corpus that it was fitted on."""
    features = features.sample.at_most(SAMPLE_TURNS)
    featurizer, inventory = cast(SpanFeaturizer, features.featurizer), model.slots.inventory
    (turns, mentions), domains = _mentions(model, features), _topic_names(model, features)
    by_slot = dict(iter(mentions.groupby("slot")))
    slots, seeded = [], {}
    taught = model.reported_names()
    ids = _ids(inventory.slot_topic.tolist(), len(domains), taught)
    rows = zip(*(column.tolist() for column in inventory[:4]), strict=True)
    for number, (topic, role, seed, log_odds) in enumerate(rows):
        own = by_slot.get(number, mentions[:0])
        known = seed != NO_SEED or number in taught
        slot = Slot(
            id=ids[number],
            domain=topic,
            clusters=[(topic, number)],
            reply_clusters=[],
            role=(_ROLES[role] if len(own) or known else "junk") if readout.junk else "slot",
            evidence=round(float(torch.tensor(log_odds).sigmoid()), 3),
            count=len(own),
            values=_values(own, featurizer),
            example=_example(own, featurizer),
            is_flag=_is_flag(own, model.spec.flag_share),
        )
        slots.append(slot)
        if number in taught:
            seeded[slot.id] = Decision(name=taught[number])
        elif seed != NO_SEED:
            name = model.spec.seeds[seed].name
            seeded[slot.id] = Decision(name=name if len(domains) == 1 else f"{domains[topic]}-{name}")
    usage = Usage(turns, mentions.assign(slot=mentions.slot.map(lambda number: slots[number].id)))
    slots.sort(key=lambda slot: (ROLE_ORDER[slot.role], -slot.evidence * slot.count))
    slots = with_wording(slots, domains, usage, featurizer.masker, readout)
    # Labels say how their slots' values are spelled.
    slots = [replace(slot, synonyms={}) if slot.clusters[0][1] in taught else slot for slot in slots]
    return Schema(slots, domains, [{} for _ in domains], decisions=seeded)


def _ids(topics: list[int], domains: int, names: dict[int, str]) -> list[str]:
    """Return the slots' ids. One that is a label's name is skipped, or two slots would have one key."""
    places, ids = defaultdict[int, Iterator[int]](count), []
    for topic in topics:
        free = (f"d{topic}s{place}" if domains > 1 else f"s{place}" for place in places[topic])
        ids.append(next(id_ for id_ in free if id_ not in names.values()))
    return ids


def _mentions(model: StateModel, features: Features) -> Usage:
    """Find the users' mentions in the mode, and the offers that they take. A slot goes by its number."""
    work = partial(_in_shard, model, model.predictor(), cast(SpanFeaturizer, features.featurizer))
    frames, topics = [], list[int]()
    for frame, own in forked(work, (each for each in features.shards() if each[1].batch.turns)):
        frames.append(frame.assign(turn=frame.turn + len(topics)))
        topics += own
    turns, mentions = turn_table(features.corpus, topics), pd.concat(frames, ignore_index=True)
    return Usage(turns, mentions.assign(dialogue=turns.dialogue.to_numpy()[mentions.turn]))


def _in_shard(
    model: StateModel, predictor: Predictor, featurizer: SpanFeaturizer, shard: tuple[Corpus, Shard]
) -> tuple[pd.DataFrame, list[int]]:
    """Return a shard's mentions, and its turns' topics."""
    dialogues, (batch, *_) = shard
    turns, exchanges, frames = Turns.of(batch), [e for d in dialogues for e in d.exchanges()], []
    posterior = model.posterior(batch, predictor=predictor)
    chosen, (span, slot) = posterior.stated, _taken(turns, posterior)
    for said, slots, texts in (
        (turns.user.take(chosen.span), chosen.slot, [exchange.user for exchange in exchanges]),
        (turns.system.take(span), slot, [exchange.system for exchange in exchanges]),
    ):
        spans, first = said.spans, said.edges()[0]
        word_class = model.background.word_class[said.words.word[first]]
        columns = {
            "slot": slots.numpy(),
            "turn": spans.turn.numpy(),
            "by_user": slots is chosen.slot,
            "value": span_values(spans, texts, featurizer),
            "text": [texts[turn] for turn in spans.turn.tolist()],
            "start": spans.characters[:, 0].numpy(),
            "end": spans.characters[:, 1].numpy(),
            "kind": [_KINDS.get(form, "word") for form in word_class.tolist()],
        }
        frames.append(pd.DataFrame(columns))
    if model.glossary and (rows := list(_constants(posterior, model.glossary))):
        turn, number, value = map(list, zip(*rows, strict=True))
        columns = {"slot": number, "turn": turn, "value": value, "text": [exchanges[t].user for t in turn]}
        frames.append(pd.DataFrame(columns | _NO_SPAN))
    return pd.concat(frames), posterior.topic.tolist()


def _constants(posterior: StatePosterior, glossary: Glossary) -> Iterator[tuple[int, int, str]]:
    """Yield the turn, slot and value of each constant that the labels' conventions set, but for dontcare."""
    for turn, events in enumerate(posterior.events):
        for slot, source, which in events:
            if source == Source.CONSTANT and which:
                yield turn, slot, glossary.constants[which]


def _taken(turns: Turns, posterior: StatePosterior) -> tuple[Tensor, Tensor]:
    """Return the system's first span of each offer that is taken, and its slot."""
    dialogue, span = turns.batch.turn_dialogue, posterior.offers[0]
    events = event_table(posterior.events)
    turn, taken_slot, _, key = events[:, events[2] == Source.OFFER]
    offers = turns.system.spans.take(span)
    return span[find_rows((dialogue[offers.turn], offers.key), (dialogue[turn], key))], taken_slot


def _values(mentions: pd.DataFrame, featurizer: SpanFeaturizer) -> dict[str, int]:
    """Count a slot's commonest values. A rare one, or an identifier, counts under its shape."""
    counts = Counter[str]()
    for value, dialogue in mentions.groupby("value").dialogue:
        counts[featurizer.masker.value(str(value), dialogue.nunique())] += len(dialogue)
    return dict(counts.most_common(STORED_VALUES))


def _example(mentions: pd.DataFrame, featurizer: SpanFeaturizer) -> str:
    if mentions.empty:
        return ""
    typical = mentions[mentions.value == mentions.value.mode()[0]].iloc[0]
    return featurizer.masker.message(typical.text)[max(0, typical.end - EXAMPLE_LENGTH) :][:EXAMPLE_LENGTH]


def _is_flag(mentions: pd.DataFrame, share: float) -> bool:
    commonest = mentions.value[mentions.kind == "word"].value_counts().to_numpy()[:1].sum()
    return bool(len(mentions) and commonest >= share * len(mentions))


def _topic_names(model: StateModel, features: Features) -> list[str]:
    """Name each topic by the thing that users open it with and no other, as in "I need a ferry"."""
    background, vocabulary = model.background, cast(SpanFeaturizer, features.featurizer).words
    counts, grammar = torch.zeros_like(background.words), grammar_of(features.featurizer.masker.language)
    is_determiner, precedes_verb = (
        torch.tensor([word in known for word in vocabulary])
        for known in (grammar.determiners, grammar.before_verbs)
    )
    for _, (batch, *_) in features.shards():
        if batch.turns:
            topic, words = model.domain_posterior(batch).argmax(-1), Turns.of(batch).user.words
            each = batch.turn_dialogue, topic
            opens = find_rows(each, each) == torch.arange(batch.turns)
            # A word that qualifies the next, as in "ferry ticket", names the thing less surely.
            head = 1 - background.is_ordinary[words.right] / 2
            earlier = torch.stack([words.word.roll(back) for back in (1, 2, 3)])
            determined = is_determiner[earlier].any(0) & ~precedes_verb[earlier[0]]
            named = (
                head
                * torch.where(determined, 1.0, UNDETERMINED)
                * (opens[words.turn] & background.is_ordinary[words.word])
            )
            counts += tally(topic[words.turn], words.word, named, counts.shape)
    score = counts * shares(counts.T).T ** 2
    names: dict[int, str] = {}
    for cell in score.flatten().argsort(descending=True, stable=True)[: int((score > 0).sum())].tolist():
        topic_number, word = divmod(cell, score.shape[1])
        if topic_number not in names and vocabulary[word] not in names.values():
            names[topic_number] = vocabulary[word]
    return [names.get(number, f"domain {number}") for number in range(len(score))]
