"""DSI-State's priors, and the weights and settings of its inference."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Number, Share, Spec, must_be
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
        Of the views left, right and after, of the marks, and of the classes and bigrams at a value's ends.
    before : float
        Of the words further before, on average.
    question : float
        Of the question's words, on average, for a mention that is the whole reply.
    question_share : float
        That power is multiplied by the mention's share of the reply's content words, to this power.
    inner_links : float
        Of the background's bigram ratios between the words of a new value.
    floor : float
        The share of mentions whose context is the background's, and of a context's words that are. The
        odds of a reference use it as their small number too.
    """

    nearby: Power = 0.5
    before: Power = 1.0
    question: Power = 2.0
    question_share: Power = 0.75
    inner_links: Power = 0.8
    floor: Annotated[float, Field(gt=0, lt=1), must_be("between 0 and 1")] = 0.02


@dataclass(frozen=True, kw_only=True)
class MergeWeights(Spec, stored_as="MergeWeights"):
    """How evidence adds up to the log odds that two groups of mentions are one slot.

    Attributes
    ----------
    law : float
        Of the log Bayes factor of the one-value law, for each mention.
    clash : float
        Of the root of the share of turns that the groups share.
    values, kind, context, cues, echoes : float
        Of their likeness in values, in kind of value, in the words around them, in content words anywhere
        near, and in the words around the system's repeats.
    contrast : float
        Of the largest difference in those last words, between numbers or times. The system's wording tells
        two roles apart, where it would be the same for two ways of saying one.
    doubt : float
        Of n^(-1/2). Small samples look less alike than they are.
    bias : float
    """

    law: Number = 2.3
    clash: Number = -5.7
    values: Number = 1.7
    kind: Number = 4.1
    context: Number = 6.3
    cues: Number = 4.2
    echoes: Number = 5.0
    contrast: Number = -14.0
    doubt: Number = 3.5
    bias: Number = -9.6


@dataclass(frozen=True, kw_only=True)
class RoleWeights(Spec, stored_as="RoleWeights"):
    """How evidence adds up to the log odds that a group of mentions gives values.

    Attributes
    ----------
    support : float
        Of the log of its size over `enough`, or over a tenth of the dialogues if that is less, up to 0.
    choice : float
        Of the share of its topic's dialogues that fill it, times the chance that two values differ.
    variety : float
        Of the root of that chance.
    entity : float
        Of its share of names and numbers, less its share that follow a value.
    echo : float
        Of the root of the share that the system repeats beyond chance.
    prompted : float
        Of its share that are put forward, or else of how far it answers one question, less a half.
    aside : float
        Of its share that follow a request, or come in a dialogue's last turn beyond chance.
    bias : float
    enough : int
        The mentions above which a group's size no longer counts against it.
    size, telling, routine, fitted_bias : float
        The last judgement, of the fitted slots, adds these. `size` weighs the log of its size over the root
        of its topic's dialogues. It is `telling` to have names, numbers or bare answers that vary, to be
        ruled out at times, and to have rivals where the system repeats little. It is `routine` to be in most
        dialogues, to be requested, to stand where a verb would, and to be a yes or a no to many questions.
    """

    support: Number = 3.3
    choice: Number = 8.5
    variety: Number = 0.6
    entity: Number = 2.5
    echo: Number = 2.9
    prompted: Number = 5.2
    aside: Number = -6.5
    bias: Number = -2.2
    enough: Natural = 33
    size: Number = 1.7
    telling: Number = 2.2
    routine: Number = -3.2
    fitted_bias: Number = -3.5


@dataclass(frozen=True, kw_only=True)
class Search(Spec, stored_as="Search"):
    """The moves that change the slots.

    Attributes
    ----------
    moves : str
        One letter for each check of training: split every slot by context (``c``) or by value (``v``). Each
        move also proposes slots among the background's chunks, and then merges. The check after the last
        judges the slots once more.
    piece : int
        A slot of n mentions has about √(n / piece) styles, and a split makes as many pieces.
    bound : float
        Mentions that make up a reply are joined if one of their slots has this share of its mentions there.
    votes : int
        A move splits and merges this many times, and mentions go together if they do in most.
    runner_up : float
        A group with higher log odds of giving values stays in the model, where it may grow.
    turns : int
        Moves read a sample of this many turns.
    """

    moves: Annotated[str, Field(pattern="^[cv]*$"), must_be("a string of the letters c and v")] = "cvc"
    piece: Natural = 20
    bound: Share = 0.5
    votes: Natural = 3
    runner_up: Number = -1.5
    turns: Natural = 25_000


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
    contexts: TablePrior = field(default=Centred(10.0))
    spelling: TablePrior = field(default=Centred(2.0))
    discount: Share = 0.3
    response_log_odds: tuple[Number, Number, Number] = (-1.5, 1.1, -4.0)
    cue_log_odds: Number = -1.3
    carry_log_odds: Number = 0.0
    seeds: Seeds = ()
    topic_priors: TopicPriors = field(default=TopicPriors())
    topic_search: TopicSearch = field(default=TopicSearch())
    powers: Powers = field(default=Powers())
    merging: MergeWeights = field(default=MergeWeights())
    roles: RoleWeights = field(default=RoleWeights())
    search: Search = field(default=Search())

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.said_again[0] >= self.said_again[1]:
            raise DSIError("said_again must be lower for an offer that wasn't taken than for one that was")
