"""What a fit's predictions do with its slots, as tables that the report and the exports count."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dsi_pyro.core.forking import forked
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.shards import Shard
from dsi_pyro.models.abilities import HasDomains
from dsi_pyro.states.asked import asking_messages
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, with_dialogues
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.schema import Decision, Schema, Tally
from dsi_pyro.states.updates import ANY
from dsi_pyro.states.usage import turn_table
from dsi_pyro.text.clauses import sentence
from dsi_pyro.text.languages import Language, load_language

COUNTED_TURNS = 20_000
"""Of a larger corpus, a random choice of dialogues with so many user turns is counted."""
LAST_STEP = 12
"""A slot that is filled later in its topic counts as filled at this turn."""

SLOT = ["topic", "slot"]
"""The columns that identify a slot: a review may give slots of several topics one name."""


@dataclass(frozen=True)
class Tracked:
    """Some dialogues under a fit. Nothing here is masked.

    Attributes
    ----------
    predictions : list of DialoguePrediction
    turns : DataFrame
        The `turn_table`, in which the domain is the likeliest ``topic``, with that topic's ``probability``.
    updates : DataFrame
        For each change of a state, in order: the ``row`` of its turn, its ``dialogue``, ``turn``, ``topic``,
        ``slot`` and ``value``, which is missing if the slot is cleared. Where a mention made it, also that
        mention's ``probability``, and whether it is ``capitalised`` inside a sentence.
    language : Language
    """

    predictions: list[DialoguePrediction]
    turns: pd.DataFrame
    updates: pd.DataFrame
    language: Language

    @classmethod
    def of(cls, reader: Reader, features: Features) -> Tracked:
        """Predict the dialogues, and hold them in memory."""
        predicted: list[list[TurnPrediction]] = []
        topics = [torch.ones(0, len(reader.schema.domains))]
        for states, posterior in forked(lambda shard: _track(reader, *shard), features.shards()):
            predicted += states
            topics.append(posterior)
        predictions = with_dialogues(predicted, features.corpus)
        probability, topic = torch.cat(topics).max(1)
        turns = turn_table(features.corpus, topic.tolist()).rename(columns={"domain": "topic"})
        turns["probability"] = probability.numpy()
        language = load_language(reader.featurizer.language.code, True)
        return cls(predictions, turns, _updates(predictions, turns, reader.schema, language), language)

    def askings(self, slots: set[str]) -> pd.DataFrame:
        """Return the ``row``, ``dialogue``, ``topic`` and ``slot`` wherever one of these is asked for."""
        # The agent speaks in the topic of the user's last turn: the next may open another. Its
        # greeting comes before any topic.
        spoken_in = self.turns.groupby("dialogue").topic.shift()
        answers = defaultdict[str, list[int]](list)
        for row, turn in enumerate(turn for each in self.predictions for turn in each.turns):
            said = {mention.slot for mention in turn.candidates if mention.slot in slots}
            for slot in {
                *filter(turn.givers, said),
                *(key for key in turn.update if turn.update[key] == ANY),
            }:
                answers[slot].append(row)
        given = self.updates[self.updates.slot.isin(slots)]

        def asked_in(topic: int) -> list[tuple[int, int, int, str]]:
            own, rows = given.slot[given.topic == topic], []
            turns = self.turns[(spoken_in == topic) | spoken_in.isna()]
            in_topic = turns.index.where(turns.topic == topic)
            places = {slot: np.flatnonzero(in_topic.isin(answers[slot])) for slot in own.unique()}
            for slot, found in asking_messages(turns.system.tolist(), places, self.language).items():
                rows += [(row, dialogue, topic, slot) for row, dialogue in turns.dialogue.iloc[found].items()]
            return rows

        rows = [row for own in forked(asked_in, sorted(given.topic.unique())) for row in own]
        return pd.DataFrame(rows, columns=["row", "dialogue", *SLOT]).astype({"dialogue": int, "topic": int})

    def tallies(self, counted: set[str]) -> dict[tuple[int, str], Tally]:
        """Count each topic's slots. A dialogue has a topic if it fills a `counted` slot of it."""
        updates = self.updates
        start = updates[updates.slot.isin(counted)].groupby(["topic", "dialogue"]).turn.min()
        start, has_agent = start.rename("start").reset_index(), self.turns.system.astype(bool).any()
        updates, askings = updates.merge(start), self.askings(counted).merge(start)
        among, asked = start.groupby("topic").size(), askings.groupby(SLOT).dialogue.nunique()
        found = {}
        for (topic, slot), own in updates.groupby(SLOT):
            first, capitalised = own.drop_duplicates("dialogue"), own.capitalised.dropna()
            steps = (first.turn - first.start).clip(0, LAST_STEP - 1).to_numpy(int)
            found[int(topic), slot] = Tally(
                dialogues=len(self.predictions),
                in_topic=int(among[topic]),
                filled=len(first),
                asked=int(asked.get((topic, slot), 0)) if has_agent and slot in counted else None,
                corrected=own.dialogue[own.dialogue.duplicated()].nunique(),
                steps=np.bincount(steps).tolist(),
                capitalised=round(float(capitalised.mean()), 3) if len(capitalised) else 0.0,
            )
        return found


def with_tallies(reader: Reader, features: Features) -> Schema:
    """Return the reader's schema with each slot's `Tally` in these dialogues, junk included."""
    schema, turns = reader.schema, COUNTED_TURNS
    if features.sample is not features:  # its random part, since what was added would skew the shares
        turns = min(turns, reader.featurizer.settings.sample_turns)
    everything = schema.reviewed({slot.id: Decision(keep=True) for slot in schema.slots})
    tracked = Tracked.of(replace(reader, schema=everything), features.at_most(turns))
    found = tracked.tallies({slot.id for slot in schema.slots if schema.keeps(slot)})
    return replace(schema, slots=[replace(s, tally=found.get((s.domain, s.id))) for s in schema.slots])


def _track(reader: Reader, dialogues: Corpus, shard: Shard) -> tuple[list[list[TurnPrediction]], Tensor]:
    """Return a shard's states, and the probabilities of its turns' topics, shape (T, D)."""
    states = reader.predict(dialogues, shard)
    if shard.batch.turns and isinstance(reader.model, HasDomains):
        return states, reader.model.domain_posterior(shard.batch).detach().cpu()
    return states, torch.ones(shard.batch.turns, len(reader.schema.domains))


def _updates(
    predictions: list[DialoguePrediction], turns: pd.DataFrame, schema: Schema, language: Language
) -> pd.DataFrame:
    is_date = language.knowledge.date.search
    topics = defaultdict[str, Counter[int]](Counter)
    for slot in filter(schema.keeps, schema.rows):
        topics[schema.key(slot)][slot.domain] += slot.count
    rows, predicted = [], (turn for prediction in predictions for turn in prediction.turns)
    for turn, said in zip(predicted, turns.itertuples(), strict=True):
        for key in filter(topics.__contains__, turn.update):
            value = turn.update[key]
            topic = said.topic if said.topic in topics[key] else topics[key].most_common(1)[0][0]
            probability = capitalised = np.nan
            if value is not None and (givers := turn.givers(key)):
                mention = max(givers, key=lambda mention: mention.probability)
                probability = mention.probability
                if said.user[sentence(said.user, mention.start)[0] : mention.start].strip():
                    capitalised = float(mention.text[:1].isupper() and not is_date(mention.text))
            rows.append((said.Index, said.dialogue, said.turn, topic, key, value, probability, capitalised))
    columns = ["row", "dialogue", "turn", *SLOT, "value", "probability", "capitalised"]
    return pd.DataFrame(rows, columns=columns).astype({"dialogue": int, "topic": int, "probability": float})
