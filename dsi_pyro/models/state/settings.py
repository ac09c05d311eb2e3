"""DSI-State's priors, and the weights and settings of its inference."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Number, Positive, Share, Spec, must_be
from dsi_pyro.models.interface import ModelSpec
from dsi_pyro.models.priors import Centred, Count, Dirichlet
from dsi_pyro.models.priors.centred import TablePrior
from dsi_pyro.models.priors.parameters import SimplexPrior
from dsi_pyro.models.priors.seeds import Seeds
from dsi_pyro.models.state.topic_start import TopicSearch
from dsi_pyro.models.state.topics import TopicPriors

Power = Annotated[float, Field(ge=0, allow_inf_nan=False), must_be("0 or more")]


@dataclass(frozen=True, kw_only=True)
class Powers(Spec, stored_as="Powers"):
    """The powers of a mention's likelihood ratios, which overlap and so can't each count in full.

    Attributes
    ----------
    nearby : float
        Of each view of the words around it, of its marks, and of the classes and bigrams at a value's ends.
    floor : float
        The share of mentions whose context is the background's, and of a context's words that are. The
        odds of a reference use it as their small number too.
    """

    nearby: Power = 0.5
    floor: Annotated[float, Field(gt=0, lt=1), must_be("between 0 and 1")] = 0.02


@dataclass(frozen=True, kw_only=True)
class MergeWeights(Spec, stored_as="MergeWeights"):
    """How evidence adds up to the log odds that two groups of mentions are one slot.

    Attributes
    ----------
    law, steepness : float
        The first weighs 1 - B^-(1 + steepness × their likeness in values), where B is the Bayes factor of the
        one-value law for each mention.
    likeness : float
        Of the sum of four likenesses: in kind of value, in the words around them, in content words anywhere
        near, and in the words around the system's repeats.
    clash : float
        Of the root of the share of turns that the groups share.
    contrast : float
        Of the largest difference in the system's wording, between groups of the same numbers or times. That
        tells two roles apart, where it would be the same for two ways of saying one.
    doubt : float
        Of 1 / √size. Small samples look less alike than they are.
    labels : float
        Of the log Bayes factor of their labels, if a fit has any.
    bias : float
    few : float
        It is added to each count that divides, so that tiny groups don't look certain. A word with more
        mentions than this is a group by itself before merging.
    """

    law: Number = 1.8
    steepness: Power = 2.0
    likeness: Number = 6.0
    clash: Number = -5.0
    contrast: Number = -28.0
    doubt: Number = 3.0
    labels: Number = 1.5
    bias: Number = -10.9
    few: Positive = 5.0


@dataclass(frozen=True, kw_only=True)
class RoleWeights(Spec, stored_as="RoleWeights"):
    """How evidence adds up to the log odds that a group of mentions gives values.

    Attributes
    ----------
    choice : float
        Of the share of its topic's dialogues that fill it, times the chance, less a half, that two mentions
        between the same words differ in value.
    size : float
        Of the log of its mentions over the root of its topic's dialogues.
    for_values, against : float
        Of the sums of the signs that it gives values, and that it doesn't. Each sign runs from 0 to 1, and
        `judge_groups` lists them.
    bias : float
    """

    choice: Number = 16.6
    size: Number = 1.6
    for_values: Number = 2.6
    against: Number = -4.3
    bias: Number = -7.4


@dataclass(frozen=True, kw_only=True)
class Search(Spec, stored_as="Search"):
    """The moves that change the slots.

    Attributes
    ----------
    moves : str
        One letter for each check of training: split every slot by context (``c``) or by value (``v``). Each
        move also proposes slots among the background's chunks, and then merges. The check after the last
        judges the slots once more, and looks for those that the system fills by its offers.
    piece : int
        A slot of n mentions has 1 + √(n / piece) styles, and a split makes as many pieces.
    least : int
        The fewest mentions that are compared as a group.
    bound : float
        Mentions that make up a reply are joined if one of their slots has this share of its mentions there.
    prose : int
        A reply may be free text if it has more words than this and no mention, or so many mentions.
    opening : int
        What is said in a topic's first so many turns is put forward, which is a sign of a value.
    votes : int
        A move splits and merges this many times, and mentions go together if they do in most.
    runner_up : float
        A group with higher log odds of giving values stays in the model, where it may grow.
    turns : int
        Moves read a sample of this many turns, which bounds their time and memory.
    """

    moves: Annotated[str, Field(pattern="^[cv]*$"), must_be("a string of the letters c and v")] = "cvc"
    piece: Natural = 20
    least: Natural = 3
    bound: Share = 0.5
    prose: Natural = 3
    opening: Natural = 2
    votes: Natural = 3
    runner_up: Number = -4.5
    turns: Natural = 25_000


@dataclass(frozen=True, kw_only=True)
class Labelling(Spec, stored_as="Labelling"):
    """How labelled dialogues count. A fit with no labels uses none of it.

    Attributes
    ----------
    weight : float
        The unlabelled dialogues that a labelled one counts as, in a natural step.
    share : float
        A group of mentions takes a name that has this share of its labels.
    centre : (float, float)
        The prior's mean for the score of any choice, and for what it adds that the guide made it too.
    shared, own : (float, float)
        The prior's standard deviations, for the weights that a family of choices shares and for the
        departures from those: each name's or route's, and that of names with a word in common. The first is
        for what the guide says, and the second for words.
    least_odds : float
        A name takes a new value at these odds against keeping its old one. F1 is best below 1.
    iterations : int
        Of L-BFGS, for the conventions' weights.
    """

    weight: Positive = 3.0
    share: Share = 0.25
    centre: tuple[Number, Number] = (-5.5, 4.0)
    shared: tuple[Positive, Positive] = (2.0, 0.5)
    own: tuple[Positive, Positive] = (0.5, 0.55)
    least_odds: Positive = 0.55
    iterations: Natural = 50


@dataclass(frozen=True, kw_only=True)
class StateSettings(ModelSpec):
    """The fields of `DSIState`, which describes them."""

    topics: Count = field(default=Count(1, 30))
    slot_log_odds: Number = 0.0
    fills: SimplexPrior = field(default=Dirichlet((10.0, 0.1), mode="variational"))
    revisions: SimplexPrior = field(default=Dirichlet((9.0, 1.0), mode="variational"))
    repeats: SimplexPrior = field(default=Dirichlet((200.0, 0.5), mode="variational"))
    uptake: SimplexPrior = field(default=Dirichlet((8.0, 2.0), mode="variational"))
    said_again: tuple[Share, Share] = (0.3, 0.7)
    system_fills: SimplexPrior = field(default=Dirichlet((10.0, 0.1)))
    strings: TablePrior = field(default=Centred())
    styles: TablePrior = field(default=Centred())
    contexts: TablePrior = field(default=Centred(10.0))
    spelling: TablePrior = field(default=Centred(2.0))
    background: Positive = 50.0
    length_decay: Number = 2.5
    discount: Share = 0.3
    response_log_odds: tuple[Number, Number, Number] = (-1.3, 1.4, -4.0)
    cue_log_odds: Number = -1.3
    carry_log_odds: Number = 0.0
    flag_share: Share = 0.7
    seeds: Seeds = ()
    topic_priors: TopicPriors = field(default=TopicPriors())
    topic_search: TopicSearch = field(default=TopicSearch())
    powers: Powers = field(default=Powers())
    merging: MergeWeights = field(default=MergeWeights())
    roles: RoleWeights = field(default=RoleWeights())
    search: Search = field(default=Search())
    labelling: Labelling = field(default=Labelling())

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.said_again[0] >= self.said_again[1]:
            raise DSIError("said_again must be lower for an offer that wasn't taken than for one that was")
