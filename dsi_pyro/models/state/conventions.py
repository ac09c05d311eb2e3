"""The labellers' conventions: how a labelled state follows from what the guide finds.

They settle where values end, which offers count, what is carried over, and what the text doesn't spell.
`choices` lists what a label could be, `regression` weighs that, and `deciding` applies the weights.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from dsi_pyro.models.state.choices import Choices, Design, Routes, route_choices, span_choices
from dsi_pyro.models.state.deciding import decide
from dsi_pyro.models.state.filtering import Mentions
from dsi_pyro.models.state.labels import UNKNOWN, Labels, constant_key
from dsi_pyro.models.state.naming import name_topics, value_of
from dsi_pyro.models.state.reading import Reading
from dsi_pyro.models.state.regression import Outcomes, Regressors, posterior_mode
from dsi_pyro.models.state.settings import Labelling
from dsi_pyro.models.state.triggers import count_triggers, trigger_strength
from dsi_pyro.models.state.updates import Event, Source

TRIGGER = 2.0
"""A word that always triggers a constant counts as much as this many of the guide's own choices."""
ALIKE = 0.5
"""A value may be carried between names whose values are this alike, though no label has done so."""


class Conventions(nn.Module):
    """The fitted weights. Calling it decides the named slots' events.

    Attributes
    ----------
    name_topics : Tensor, shape (N, D)
        1 for the topics in which each name has a slot or a label.
    routes : Tensor, shape (3, J)
    triggers : Tensor, shape (2, V, constants' routes)
    span_words, route_words : Tensor, shape (V″,)
        The words of each `Design` that the labelled turns had.
    span_weights, route_weights : Tensor, shapes (P, N) and (P′, J)
    """

    name_topics: Tensor
    routes: Tensor
    triggers: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.clone())

    @classmethod
    def learn(cls, reading: Reading, labels: Labels, kin: Tensor, priors: Labelling) -> Conventions:
        """Find the weights' posterior mode, given a reading of some turns and their labels.

        `kin` is from `Glossary.kinship`.
        """
        topics = name_topics(labels, reading.topics.argmax(1), reading.topics.shape[1])
        topics = topics.index_add(1, reading.evidence.inventory.slot_topic, reading.names.membership.T).sign()
        routes = _routes(reading, labels)
        choices, designs = _choices(reading, topics, routes)
        outcomes, words = _outcomes(reading, labels, choices), reading.turns.user.words
        rows, turn, route = _constant_choices(designs["route"], routes)
        row = len(designs["span"].item) + rows
        after = labels.after[turn, choices.name[row]]
        could = (after != UNKNOWN) & (labels.before[turn, choices.name[row]] != choices.key[row])
        own = torch.stack([could & outcomes.right[row], could])
        shape = len(reading.names.topic_words), int(_is_constant(routes).sum())
        triggers = count_triggers(words, turn[could], route[could], own[0, could], shape)
        designs["route"].signs[rows, 1] = TRIGGER * trigger_strength(
            triggers, words, turn, route, own.float()
        )
        known = {kind: design.words[1].unique() for kind, design in designs.items()}
        # A word of one topic's names is the topic's own, and those names are rivals.
        homes = one_hot(reading.evidence.inventory.slot_topic[reading.names.home]).float()
        kin = kin[(kin @ homes).sign().sum(1) > kin.sum(1).sqrt()]
        any_will_do = (routes.source == Source.CONSTANT) & (routes.which == 0)
        source = one_hot(routes.source.masked_fill(any_will_do, Source.ANY)).T.float()
        by_kin = (source[:, None] * kin[:, routes.name]).flatten(0, 1)
        families = {
            "span": (torch.ones(1, labels.names), torch.cat([kin, torch.eye(labels.names)])),
            "route": (source, torch.cat([by_kin[by_kin.sign().sum(1) > 1], torch.eye(len(routes.name))])),
        }
        parts = {kind: (Regressors.of(designs[kind], known[kind]), *families[kind]) for kind in designs}
        tensors = {"name_topics": topics, "routes": torch.stack(routes), "triggers": triggers}
        for kind, weights in posterior_mode(parts, outcomes, priors).items():
            tensors |= {f"{kind}_weights": weights, f"{kind}_words": known[kind]}
        return cls(tensors)

    def forward(self, reading: Reading, least_odds: float | None) -> tuple[list[list[Event]], Mentions]:
        """Score the choices of some turns, and `decide`."""
        choices, designs = _choices(reading, self.name_topics, Routes(*self.routes))
        rows, turn, route = _constant_choices(designs["route"], Routes(*self.routes))
        parts = self.triggers, reading.turns.user.words, turn, route, torch.zeros(2, len(rows))
        designs["route"].signs[rows, 1] = TRIGGER * trigger_strength(*parts)
        scores = [
            Regressors.of(design, self.get_buffer(f"{kind}_words")).scores(self.get_buffer(f"{kind}_weights"))
            for kind, design in designs.items()
        ]
        empty, full = map(torch.cat, zip(*scores, strict=True))
        return decide(reading, choices, torch.stack([empty, empty + full], 1), least_odds)


def _choices(reading: Reading, topics: Tensor, routes: Routes) -> tuple[Choices, dict[str, Design]]:
    (spans, span), (others, route) = span_choices(reading, topics), route_choices(reading, topics, routes)
    return Choices.concatenate([spans, others]), {"span": span, "route": route}


def _is_constant(routes: Routes) -> Tensor:
    return (routes.source == Source.CONSTANT) & (routes.which > 0)


def _constant_choices(design: Design, routes: Routes) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rows that choose a constant but dontcare, their turns, and their routes among such."""
    constant = _is_constant(routes)
    rows = constant[design.column].nonzero()[:, 0]
    return rows, design.item[rows], (constant.cumsum(0) - 1)[design.column[rows]]


def _outcomes(reading: Reading, labels: Labels, choices: Choices) -> Outcomes:
    """Compare each choice with its label. The state before a turn is the labelled one."""
    turn, name, carried = choices.turn, choices.name, choices.source == Source.SLOT
    value = value_of(labels, reading.turns, turn, choices.key)
    value = torch.where(carried, labels.before[turn, choices.which * carried], value)
    full = labels.before[turn, name] != 0
    possible = torch.where(choices.source == Source.NOTHING, full, (value != 0) & (value != UNKNOWN))
    keeps = (labels.after == labels.before) & (labels.after != UNKNOWN)
    # A constant is for where the text doesn't spell it. At prediction it can't pool its odds with a span's.
    needless = (choices.source == Source.CONSTANT) & labels.spelled(reading.turns)[turn, name]
    right = possible & (value == labels.after[turn, name]) & ~needless
    return Outcomes(turn * labels.names + name, full, possible, right, keeps.flatten())


def _routes(reading: Reading, labels: Labels) -> Routes:
    """List the routes that a label has taken, and those that are open to any name."""
    turns, names, offers = reading.turns, reading.names, reading.offers
    turn, name = (labels.sets & ~labels.spelled(turns)).nonzero().T
    value, slots, each = labels.after[turn, name], offers.key.shape[1], torch.arange(labels.names)
    offered = value_of(labels, turns, turn.repeat_interleave(slots), offers.key[turn].flatten()).view(
        -1, slots
    )
    taken, copied = ((keys == value[:, None]).nonzero().T for keys in (offered, labels.before[turn]))
    alike = ((names.affinity > ALIKE) & (each[:, None] != each)).nonzero().T
    own = names.membership.nonzero().T
    found = [
        (Source.OFFER, own[1], own[0]),
        (Source.OFFER, name[taken[0]], taken[1]),
        (Source.SLOT, alike[0], alike[1]),
        (Source.SLOT, name[copied[0]], copied[1]),
        (Source.CONSTANT, each, 0 * each),
        (Source.CONSTANT, name[value < 0], constant_key(value[value < 0])),
        (Source.NOTHING, each, 0 * each),
    ]
    rows = [torch.stack([own, torch.full_like(own, source), which.long()], 1) for source, own, which in found]
    return Routes(*torch.cat(rows).unique(dim=0).T)
