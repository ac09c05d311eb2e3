"""DSI-State: a model in which each dialogue's slot-value state is a latent variable.

for each dialogue, and each turn t:
    d[t]     the topic, by a sticky chain that emits both speakers' words
    at each word of the user's message, a mention of a slot k of d[t] begins
             at rate fill[k] if k is empty in the state s, and at rate revise[k] + repeat[k] if it is full
    a mention repeats s[k], or draws a value: a recurring string of k's, or a new one from k's word classes
    it draws one of k's styles, which emits the words around it and the system's question
    s[k]     becomes its value
    every other word is the topic's background

The system's mentions have tables of their own, which are sites here but enter no factor: the natural steps
fit them from counts. Offers and references change the state that is reported, in `updates`, and not s.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from typing import Any, cast

import pyro
import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import SpanSizes, Turns
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.interface import SlotModel
from dsi_pyro.models.priors.parameters import Global, SimplexGlobal
from dsi_pyro.models.simulation import Simulation
from dsi_pyro.models.state.background import Background
from dsi_pyro.models.state.conventions import Conventions
from dsi_pyro.models.state.distributions import StateProcess, Tracking, mention_terms, mentions_of, states_of
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import BACKGROUND, Mentions
from dsi_pyro.models.state.labels import (
    NO_NAME,
    Glossary,
    Labels,
    only_labelled,
    with_labelled,
    without_labels,
)
from dsi_pyro.models.state.likelihood import composite_log_likelihood
from dsi_pyro.models.state.moves import Mover
from dsi_pyro.models.state.naming import with_votes
from dsi_pyro.models.state.offers import with_offers
from dsi_pyro.models.state.posterior import Predictor, StatePosterior
from dsi_pyro.models.state.settings import StateSettings
from dsi_pyro.models.state.simulation import simulate
from dsi_pyro.models.state.slots import Inventory, Role, Slots, Tables
from dsi_pyro.models.state.statistics import echoed_slots, expected_counts
from dsi_pyro.models.state.topic_start import find_topics
from dsi_pyro.models.state.topics import TopicChain
from dsi_pyro.models.state.updates import system_labels, uptake_counts


class StateModel(SlotModel):
    """The model and guide of `DSIState`.

    Attributes
    ----------
    topics : TopicChain
    slots : Slots
    background : Background
    seeded : Tensor, shape (seeds, L)
        Whether each string is a value of each of ``spec.seeds``.
    glossary : Glossary or None
    conventions : Conventions or None
        Only a fit with labels has these two.
    """

    spec: StateSettings
    sizes: SpanSizes
    moves_made: Tensor
    seeded: Tensor

    def __init__(self, spec: StateSettings, sizes: SpanSizes) -> None:
        super().__init__(spec, sizes)
        self.register_buffer("seeded", torch.zeros(len(spec.seeds), sizes.values, dtype=torch.bool))
        self.topics = TopicChain(1, sizes.words, spec.topic_priors)
        self.background = Background(sizes, 1)
        self._take(Inventory.empty())
        self.glossary: Glossary | None = None
        self.conventions: Conventions | None = None
        self._labelled: Batch | None = None
        self.register_buffer("moves_made", torch.zeros((), dtype=torch.long))

    def model(self, batch: Batch) -> None:
        """Run the story. A mention's context and marks enter as ratios to their background, to a power."""
        self.register()
        self.topics(batch)
        tables, turns, topic = self.slots(), Turns.of(batch), self._topic(batch)
        evidence, words = self.evidence(tables), turns.user.words
        with pyro.poutine.scale(scale=batch.scale):
            mentions = mentions_of(turns, pyro.sample("mentions", StateProcess(evidence, turns, topic)))
            pyro.deterministic("state", states_of(turns, mentions, len(evidence.law.fill)))
            value, context, marks, displaced = mention_terms(evidence, turns, mentions)
            law, slot = evidence.law, mentions.slot
            repeat = torch.where(mentions.fills, 0, law.repeat[slot] / (law.revise + law.repeat)[slot])
            pyro.factor(
                "value", torch.logaddexp(logs(repeat * mentions.repeats), logs(1 - repeat) + value).sum()
            )
            pyro.factor("context", context.sum())
            pyro.factor("marks", marks.sum())
            every_word = logs(tables["background_words"][topic[words.turn], words.word]) + words.link[:, 0]
            pyro.factor("background", every_word.sum() + displaced.sum())

    def guide(self, batch: Batch) -> None:
        """Sample the globals, and then the mentions a turn at a time."""
        self.register()
        self.guide_globals()
        with torch.no_grad():
            tracking = Tracking(self.evidence(), Turns.of(batch), self._topic(batch))
        with pyro.poutine.scale(scale=batch.scale):
            pyro.sample("mentions", tracking)

    def evidence(self, tables: Tables | None = None) -> Evidence:
        """Return the scorer of spans, at these values of the globals or else at their own."""
        return Evidence(
            tables or self.slots.values(), self.slots.inventory, self.background, self.spec.powers
        )

    @torch.no_grad()
    def predictor(self) -> Predictor:
        """Return what infers states at the globals' present values, for batches and for live dialogues."""
        return Predictor(self.spec, self.evidence(), self.conventions)

    @torch.no_grad()
    def posterior(
        self, batch: Batch, draw: bool = False, predictor: Predictor | None = None
    ) -> StatePosterior:
        """Return each turn's topic, mentions and events, using no later turn.

        A `predictor` that was made at the same values of the globals saves making its tables again.
        """
        return (predictor or self.predictor())(Turns.of(batch), self.topics.filtered(batch), draw=draw)

    @torch.no_grad()
    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return each turn's topic probabilities, shape (T, D), using no later turn."""
        return self.topics.filtered(batch)

    def transition_matrix(self) -> Tensor:
        """Return p(d[t] | d[t-1]), shape (D, D)."""
        return self.topics.transitions.value

    def component_weights(self) -> Tensor:
        """Return p(d[0]), shape (D,)."""
        return self.topics.initial.value

    def component_sites(self) -> list[Global]:
        """Return the global that `component_weights` reads."""
        return [self.topics.initial]

    @torch.no_grad()
    def log_likelihood(self, batch: Batch) -> Tensor:
        """Return each dialogue's composite log likelihood, shape (N,)."""
        return composite_log_likelihood(self.evidence(), self.topics, batch)

    def composite_powers(self) -> dict[str, float]:
        """Return the powers that define `log_likelihood`."""
        return asdict(self.spec.powers)

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw dialogues as long as these. `Script.of` reads the batch that comes back."""
        return simulate(self, self.topics, self.slots.inventory, self.background, counts, from_prior)

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Take the strings of each seed."""
        for seed, own, strings in zip(self.spec.seeds, self.seeded, values, strict=True):
            if not strings:
                raise DSIError(f"none of the seed values for {seed.name!r} recurs in the corpus")
            own[list(strings)] = True

    def observe(self, labelled: Batch, glossary: Glossary) -> None:
        """Take labelled dialogues, which then join every step and every move."""
        self._labelled, self.glossary = labelled, glossary

    def reported_names(self) -> dict[int, str]:
        """Return the labels' names, by the slot under which each one's values are reported."""
        if self.glossary is None:
            return {}
        return dict(zip(self.predictor().names.home.tolist(), self.glossary.names, strict=True))

    @torch.no_grad()
    def learn_conventions(self, training: Batch) -> None:
        """Fit how the labels follow from what the guide finds, and let go of the labelled dialogues."""
        sample, self._labelled = self._sample(training), None
        labelled = only_labelled(sample)
        turns, topics, labels = Turns.of(labelled), self.topics.filtered(labelled), Labels.of(labelled)
        assert labels and self.glossary
        events = self.predictor()(turns, topics).events
        self.slots.slot_name = with_votes(self.slots.inventory, turns, labels, events)
        # A guide that has counted a turn's labels is surer of it than of new turns, and would be trusted too
        # far. So the turns are read by one whose last step saw only text.
        blind = deepcopy(self)
        blind.natural_step(without_labels(sample), 1.0)
        reading = blind.predictor().reading(turns, topics)
        self.conventions = Conventions.learn(reading, labels, self.glossary.kinship(), self.spec.labelling)

    @torch.no_grad()
    def initialize(self, training: Batch) -> None:
        """Find the topics, and then group the chunks of each into slots."""
        spec, sample = self.spec, self._sample(training)
        posterior = find_topics(sample, self.sizes.words, spec.topics, spec.topic_search, spec.topic_priors)
        self.topics = TopicChain(posterior.shape[1], self.sizes.words, spec.topic_priors)
        self.topics.start(sample, posterior)
        self.background = Background(self.sizes, posterior.shape[1])
        self.background.learn(Turns.of(sample), self._topic(sample), spec.background)
        mover = self._mover(sample)
        self._restart(mover, *mover.start())

    @torch.no_grad()
    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Take another fit's topics and slots, under this model's priors. Its moves are then made again."""
        if not isinstance(other, StateModel):
            raise DSIError("DSI-State can start only from another fit of DSI-State")
        count, acts = self.spec.topics, other.spec.topic_priors.acts
        if not count.least <= other.topics.topics <= count.most or acts != self.spec.topic_priors.acts:
            raise DSIError(
                f"a fit keeps its start's {other.topics.topics} topics and {acts} acts: "
                "allow those, or fit without a start"
            )
        self.topics = TopicChain(other.topics.topics, self.sizes.words, self.spec.topic_priors)
        self.background = Background(self.sizes, other.topics.topics)
        self.background.load_state_dict(other.background.state_dict())
        inventory = other.slots.inventory
        self._take(inventory._replace(slot_name=torch.full_like(inventory.slot_name, NO_NAME)))
        theirs = other.globals()
        for name, site in self.globals().items():
            if not site.pinned:
                site.loc.data.copy_(theirs[name].loc)
        if self._labelled is not None:  # the slots take their names at once, in case training is stopped
            mover = self._mover(self._sample(training))
            self._restart(mover, *mover.settle(self._labels(mover)))

    @torch.no_grad()
    def adapt(self, training: Batch) -> str | None:
        """Make the next move of ``spec.search``, or else `conclude`."""
        moves, before = self.spec.search.moves, self._value_slots()
        if self.moves_made >= len(moves):
            return self.conclude(training)
        mover, by_value = self._mover(self._sample(training)), moves[int(self.moves_made)] == "v"
        self._restart(mover, *mover.regroup(self._labels(mover), by_value))
        self.moves_made += 1
        done = f"split by {'value' if by_value else 'context'} and merged"
        return f"{done}: {before} slots to {self._value_slots()}"

    @torch.no_grad()
    def conclude(self, training: Batch) -> str | None:
        """Merge and judge the slots as they have been fitted, and add those of the system's offers. Once."""
        if self._is_concluded:
            return None
        before, mover = self._value_slots(), self._mover(self._sample(training))
        turns, topic, (slots, mentions) = mover.turns, mover.topic, mover.settle(self._labels(mover))
        self._restart(mover, slots, mentions)
        guessed = system_labels(self.evidence(), turns, topic)
        slots, mentions, by_system = with_offers(mover, slots, mentions, guessed)
        self._restart(mover, slots, mentions, by_system)
        # The move labels only some kinds of offers, and the uptake must count them all.
        self._restart(mover, slots, mentions, system_labels(self.evidence(), turns, topic))
        self.moves_made.fill_(len(self.spec.search.moves) + 1)
        return f"judged, with the system's offers: {before} slots to {self._value_slots()}"

    @torch.no_grad()
    def natural_step(self, batch: Batch, rate: float) -> None:
        """Move every global's natural parameter this share of the way to its estimate from a mini-batch."""
        labelled = [] if self._labelled is None else [(self._labelled, self.spec.labelling.weight)]
        evidence, counts = self.evidence(), defaultdict[str, Any](float)
        for part, weight in (batch, batch.scale), *labelled:
            turns, topic = Turns.of(part), self._topic(part)
            mentions = Tracking(evidence, turns, topic).mentions()
            # Until the last move gives them rivals, slots would take any of the system's numbers and names.
            by_system = system_labels(evidence, turns, topic) if self._is_concluded else None
            found = self.topics.counts(part) | self._counts(turns, topic, mentions, by_system)
            for name, own in found.items():
                counts[name] += weight * own
        for name, site in self.globals().items():
            cast(SimplexGlobal, site).step_towards(counts[name], rate)

    def resize_for(self, tensors: Mapping[str, Tensor]) -> None:
        """Take on the topics and slots of stored tensors."""
        topics = len(tensors["background.words"])
        self.topics = TopicChain(topics, self.sizes.words, self.spec.topic_priors)
        self.background = Background(self.sizes, topics)
        self.background.load_state_dict(
            {name: tensors[f"background.{name}"] for name in self.background.state_dict()}
        )
        self.seeded.copy_(tensors["seeded"])
        self._take(Inventory(*(tensors[f"slots.{name}"] for name in Inventory._fields)))
        stored = {name.partition(".")[2]: x for name, x in tensors.items() if name.startswith("conventions.")}
        self.conventions = Conventions(stored) if stored else None

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Load a state, which may have other slots, since moves change them."""
        self.resize_for(state_dict)
        return super().load_state_dict(state_dict, strict, assign)

    def _take(self, inventory: Inventory) -> None:
        self.slots = Slots(self.spec, inventory, self.background, self.seeded)

    def _value_slots(self) -> int:
        return int((self.slots.inventory.slot_role == Role.VALUE).sum())

    @torch.no_grad()
    def _topic(self, batch: Batch) -> Tensor:
        """Return each turn's likeliest topic given its whole dialogue, shape (T,). Fitting takes it."""
        return self.topics.smoothed(batch).argmax(-1)

    def _sample(self, training: Batch) -> Batch:
        """Return the dialogues that a move reads: some of these, and then the labelled ones."""
        sample, labelled = _at_most(training, self.spec.search.turns), self._labelled
        return (
            sample if labelled is None else with_labelled(sample, _at_most(labelled, self.spec.search.turns))
        )

    def _mover(self, sample: Batch) -> Mover:
        return Mover(
            self.spec, self.sizes, self.background, Turns.of(sample), self._topic(sample), self.seeded
        )

    @property
    def _is_concluded(self) -> bool:
        return bool(self.moves_made > len(self.spec.search.moves))

    def _labels(self, mover: Mover) -> Tensor:
        """Return what a move starts from: each span's slot or background, shape (C,).

        The labelled turns are read as any others, so that their labels can speak for the slots found there.
        """
        turns = Turns.of(without_labels(mover.turns.batch))
        return Tracking(self.evidence(), turns, mover.topic).mentions().labels(len(turns.user.spans))

    def _restart(
        self, mover: Mover, inventory: Inventory, mentions: Mentions, by_system: Tensor | None = None
    ) -> None:
        """Take a move's slots, and set the globals to their posterior given its mentions."""
        self._take(inventory)
        counts = self._counts(mover.turns, mover.topic, mentions, by_system)
        for site in self.slots.sites:
            site.start_at(counts[site.name])

    def _counts(
        self, turns: Turns, topic: Tensor, mentions: Mentions, by_system: Tensor | None
    ) -> dict[str, Tensor]:
        """Count for the slots' sites. The system's echoes are its mentions, besides any in `by_system`."""
        inventory, chosen = self.slots.inventory, mentions.take(mentions.chosen)
        label = echoed_slots(turns, topic, chosen, inventory)
        if by_system is not None:
            label = torch.where(label == BACKGROUND, by_system, label)
        parts = inventory, self.background, self.sizes.values, self.spec.discount
        counts = expected_counts(turns, topic, mentions.take(mentions.probability > 0.02), label, *parts)
        # Echoes alone would be offers that are all said again.
        span = ((label != BACKGROUND) & (by_system is not None)).nonzero()[:, 0]
        return counts | {
            "offer_uptake": uptake_counts(turns, chosen, span, label[span], len(inventory.slot_topic))
        }


def _at_most(batch: Batch, turns: int) -> Batch:
    """Return a random part of a batch, with about so many turns if it has more."""
    if (share := turns / batch.turns) >= 1:
        return batch
    return batch.select(torch.randperm(batch.dialogues)[: max(1, int(share * batch.dialogues))])
