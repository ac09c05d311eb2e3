"""Whether a group of mentions gives values, asks for things, or is background.

It knows nothing of where the groups came from, and serves the clusters of the other models too.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.models.state.settings import RoleWeights
from dsi_pyro.models.state.slots import Role


@dataclass(frozen=True)
class Signs:
    """What tells the role of M mentions, which are in the order of the text. All but one have shape (M,).

    Attributes
    ----------
    dialogue, topic : Tensor
    key : Tensor
        Equal for the mentions of one value in one dialogue.
    value : Tensor
        Equal for the mentions of one common value, and negative for a rare one.
    frame : Tensor
        Equal for mentions between the same two words.
    vector : Tensor, shape (M, E)
        Its meaning, as a unit vector.
    entity : Tensor
        Whether it is a name, a number, a time or a date.
    forward : Tensor
        Whether it is put forward: as a topic opens, or as a whole reply.
    share : Tensor
        Its share of its message's content words.
    topical : Tensor
        p(its topic | its first word), less half of p(its topic). It is a half if there is one topic.
    echoed, chance : Tensor
        Whether the system goes on to say it, and how likely it is to say that anyway.
    denied : Tensor
        Whether it is ruled out or done without.
    gap : Tensor
        The words between it and the next mention, or infinity if its message has no other.
    functional : Tensor
        The cosine of its meaning with that of the nearest function word.
    requested : Tensor
        Whether it follows the words of a request.
    closing : Tensor
        Whether it is in the last of its dialogue's turns, and not the first.
    """

    dialogue: Tensor
    topic: Tensor
    key: Tensor
    value: Tensor
    frame: Tensor
    vector: Tensor
    entity: Tensor
    forward: Tensor
    share: Tensor
    topical: Tensor
    echoed: Tensor
    chance: Tensor
    denied: Tensor
    gap: Tensor
    functional: Tensor
    requested: Tensor
    closing: Tensor


class Verdicts(NamedTuple):
    """Each of G groups' `Role`, and the log odds that it gives values. Both have shape (G,)."""

    role: Tensor
    log_odds: Tensor


class Groups:
    """Statistics of G groups, given each of M mentions' group. All of 0 to G - 1 must be used."""

    def __init__(self, group: Tensor) -> None:
        self.group, self.size = group, torch.bincount(group).float()

    def mean(self, column: Tensor) -> Tensor:
        """Average a column, shape (M,), over each group."""
        return torch.zeros_like(self.size).index_add(0, self.group, column.float()) / self.size

    def distinct(self, *columns: Tensor) -> Tensor:
        """Count each group's distinct rows."""
        return self.size * self.mean(1 / equals(self.group, *columns))

    def variety(self, value: Tensor) -> Tensor:
        """Return the chance that two of a group's mentions differ in value. A negative one is like none."""
        same = (equals(self.group, value) - 1) * (value >= 0)
        return 1 - self.mean(same) / (self.size - 1).clamp(min=1)

    def rivalry(self, value: Tensor, frame: Tensor) -> Tensor:
        """Return the same for two mentions in one frame: "book a table" is no rival of "make a booking".

        A mention that is alone in its frame has the variety of its whole group.
        """
        same = (equals(self.group, frame, value) - 1) * (value >= 0) + 1 - self.variety(value)[self.group]
        return 1 - self.mean(same / equals(self.group, frame))

    def dialogues(self, dialogue: Tensor, topic: Tensor) -> Tensor:
        """Count the dialogues that have a mention of any group in each one's topic."""
        return self.mean(torch.bincount(topic, 1 / equals(topic, dialogue))[topic])


def equals(*columns: Tensor) -> Tensor:
    """Count the rows that equal each row, itself among them. Columns of whole numbers have shape (M,)."""
    row = torch.zeros(len(columns[0]), dtype=torch.long)
    for column in columns:
        row = row * (int(column.max() - column.min()) + 1) + column - column.min()
        _, row, counts = row.unique(return_inverse=True, return_counts=True)
    return counts[row].float()


def judge_groups(
    signs: Signs, group: Tensor, closing_turns: float, weights: RoleWeights, log_odds: float = 0.0
) -> Verdicts:
    """Judge groups of mentions. A value is a choice: in its place, another user says another word.

    Parameters
    ----------
    signs : Signs
    group : Tensor, shape (M,)
        Each mention's group. All of 0 to G - 1 must be used, and each lies in one topic.
    closing_turns : float
        The share of turns that are `Signs.closing`.
    weights : RoleWeights
    log_odds : float
        The prior's, for one slot more.
    """
    groups = Groups(group)
    mean, size, common = groups.mean, groups.size, signs.value >= 0
    dialogues, filling = groups.dialogues(signs.dialogue, signs.topic), groups.distinct(signs.dialogue)
    variety = groups.variety(signs.value)
    rivalry = groups.rivalry(signs.value, signs.frame)
    entity, requested = mean(signs.entity), mean(signs.requested)
    summed = torch.zeros(len(size), signs.vector.shape[1]).index_add(0, group, signs.vector)
    for_values = (
        entity,
        mean(signs.forward),
        mean(signs.share),
        mean(signs.topical),
        mean(signs.denied).sqrt(),
        ((summed.square().sum(1) - size) / (size * (size - 1)).clamp(min=1)).clamp(min=0),  # alike in meaning
        _beyond(mean(signs.echoed), mean(signs.chance)).sqrt(),
        # Where the system repeats little, rival words must do without its echo.
        (1 - signs.echoed.float().mean().sqrt()) * rivalry * mean(common),
    )
    against = (
        mean((signs.gap == 0).roll(1) * variety[group.roll(1)]),  # "people" in "3 people"
        mean((signs.gap <= 1) * (variety * entity)[group.roll(-1)]),  # "leave" in "leave at 5"
        mean(signs.functional),
        1 - filling / groups.distinct(signs.dialogue, signs.key),  # further values in a dialogue
        requested.sqrt(),
        _beyond(mean(signs.closing), closing_turns),
    )
    support = weights.size * (size / dialogues.sqrt()).log()
    # What most dialogues have is a choice if its words differ more often than not, and else a routine.
    choice = filling / dialogues * (rivalry - 1 / 2)
    odds = weights.bias + log_odds + support + weights.choice * choice
    odds += weights.for_values * sum(for_values) + weights.against * sum(against)
    asks = support.clamp(max=0) + (2 * requested).logit(1e-6) > 0
    return Verdicts(torch.where(odds > 0, Role.VALUE, torch.where(asks, Role.REQUEST, Role.BACKGROUND)), odds)


def _beyond(share: Tensor, chance: Tensor | float) -> Tensor:
    """Return how far a share goes beyond chance, as Cohen's κ, from 0 to 1."""
    return (share - chance).clamp(min=0) / (1 - chance + 1e-6)
