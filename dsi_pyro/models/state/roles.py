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


class FittedSigns(NamedTuple):
    """What more tells the role of M mentions. All have shape (M,).

    Attributes
    ----------
    share : Tensor
        Its share of its message's content words.
    verb : Tensor
        Whether it stands where a verb would.
    answer : Tensor
        Whether it is a yes or a no.
    denied : Tensor
        Whether it is ruled out or done without.
    """

    share: Tensor
    verb: Tensor
    answer: Tensor
    denied: Tensor


@dataclass(frozen=True)
class Signs:
    """What tells the role of M mentions, which are in the order of the text. All have shape (M,).

    Attributes
    ----------
    dialogue, topic : Tensor
    value : Tensor
        Equal for the mentions of one common value, and negative for a rare one.
    entity : Tensor
        Whether it is a name, a number, a time or a date.
    follows : Tensor
        Whether it comes right after the mention before it.
    requested : Tensor
        Whether it follows the words of a request.
    echoed, chance : Tensor
        Whether the system goes on to say it, and how likely it is to say that anyway.
    closing : Tensor
        Whether it is in the last of its dialogue's turns, and not the first.
    forward : Tensor, optional
        Whether it is put forward: in a topic's first two turns, or as a whole reply.
    question : Tensor, shape (M, E), optional
        A unit vector for the question before it.
    fitted : FittedSigns, optional
        Only for the mentions of slots that have been fitted, and not merely proposed.
    """

    dialogue: Tensor
    topic: Tensor
    value: Tensor
    entity: Tensor
    follows: Tensor
    requested: Tensor
    echoed: Tensor
    chance: Tensor
    closing: Tensor
    forward: Tensor | None = None
    question: Tensor | None = None
    fitted: FittedSigns | None = None


def judge_groups(
    signs: Signs, group: Tensor, closing_turns: float, weights: RoleWeights, log_odds: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Return each group's `Role`, and the log odds that it gives values, both of shape (G,).

    A value is a choice among rivals, which the system repeats. What is said in parting, what is asked for,
    and the word that carries a value, such as "people" in "3 people", are not.

    Parameters
    ----------
    signs : Signs
    group : Tensor, shape (M,)
        Each mention's group, from 0. All its mentions are in one topic.
    closing_turns : float
        The share of turns that are `Signs.closing`.
    weights : RoleWeights
    log_odds : float
        The prior's, for one slot more.
    """
    size = torch.bincount(group).float().clamp(min=1)

    def mean(sign: Tensor) -> Tensor:
        return torch.zeros(len(size)).index_add(0, group, sign.float()) / size

    def distinct(owner: Tensor, item: Tensor, owners: int) -> tuple[Tensor, Tensor]:
        """Count each owner's distinct items, and the ordered pairs of its rows that have the same one."""
        width = int(item.max()) + 1 if len(item) else 1
        pairs, n = (owner * width + item).unique(return_counts=True)
        counts = (torch.ones(len(n)), n * (n - 1.0))
        items, alike = (torch.zeros(owners).index_add(0, pairs // width, x) for x in counts)
        return items, alike

    common = signs.value >= 0
    variety = 1 - distinct(group[common], signs.value[common], len(size))[1] / (size * (size - 1)).clamp(
        min=1
    )
    in_topic = distinct(signs.topic, signs.dialogue, int(signs.topic.max()) + 1)[0]
    could_fill = mean(in_topic[signs.topic]).clamp(min=1)
    filled = distinct(group, signs.dialogue, len(size))[0] / could_fill
    carries = mean(signs.follows * variety[group.roll(1)])
    echo = ((mean(signs.echoed) - mean(signs.chance)) / (1.01 - mean(signs.chance))).clamp(min=0)
    parting = ((mean(signs.closing) - closing_turns) / (1 - closing_turns)).clamp(min=0)
    enough = min(weights.enough, len(signs.dialogue.unique()) / 10)
    support, requested = weights.support * (size / enough).log().clamp(max=0), mean(signs.requested)
    prompted = torch.full_like(size, 0.5) if signs.forward is None else mean(signs.forward)
    one_question = torch.zeros_like(size)
    if signs.question is not None:
        asked = torch.zeros(len(size), signs.question.shape[1]).index_add(0, group, signs.question)
        one_question = ((asked.square().sum(1) - size).clamp(min=0) / (size * (size - 1)).clamp(min=1)).sqrt()
        prompted = prompted.maximum(one_question)
    odds = (
        weights.bias
        + log_odds
        + support
        + weights.choice * variety * filled
        + weights.variety * variety.clamp(min=0).sqrt()
        + weights.entity * (mean(signs.entity) - carries)
        + weights.echo * (echo * (1 - carries)).sqrt()
        + weights.prompted * (prompted - 0.5)
        + weights.aside * (requested + parting)
    )
    if fitted := signs.fitted:
        # Where the system repeats little, rival words must do without its echo.
        unheard = (1 - 5 * signs.echoed.float().mean()).clamp(min=0) * variety * mean(common)
        varied = (mean(signs.entity) + mean(fitted.share)) * variety.clamp(min=0).sqrt()
        telling = varied + (10 * mean(fitted.denied)).clamp(max=1) + unheard
        routine = filled + requested + mean(fitted.verb) + mean(fitted.answer) * (1 - one_question)
        large = (size / could_fill.sqrt()).log().clamp(max=2)
        odds += (
            weights.fitted_bias + weights.size * large + weights.telling * telling + weights.routine * routine
        )
    asks = support + (2 * requested).clamp(min=1e-6).logit(1e-6) > 0
    return torch.where(odds > 0, Role.VALUE, torch.where(asks, Role.REQUEST, Role.BACKGROUND)), odds
