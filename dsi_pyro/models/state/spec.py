"""`DSIState`, the description of the model that a user makes and a run stores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from dsi_pyro.core.batch import Sizes
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import SpanSizes
from dsi_pyro.models.state.model import StateModel
from dsi_pyro.models.state.settings import StateSettings


@dataclass(frozen=True, kw_only=True)
class DSIState(StateSettings, stored_as="DSIState"):
    """The default model. Values' bounds and each turn's state are latent; a search finds slots and topics.

    Attributes
    ----------
    topics : Count
        Bounds on the number of topics.
    slot_log_odds : float
        The prior log odds of one slot more. They count against each merge, and for a group's giving values.
    fills, repeats : Dirichlet
        On (no, yes): whether a word begins a mention of an empty slot, and a repeat of a full one's value.
    revisions : Dirichlet
        On (keep, revise). It also decides whether two groups that meet in dialogues can be one slot.
    uptake : Dirichlet
        On (no, yes): whether a value that the system brings up is said again, as taken offers are.
    said_again : (float, float)
        The chance of that for an offer that wasn't taken, and for one that was.
    system_fills : Dirichlet
        On (no, yes): whether a word of the system begins a mention.
    strings, styles : Centred
        On a slot's strings, around half a count for a new one and its seed's counts; and on its styles.
    contexts : Centred
        On a style's words and on the background's, around the topic's own frequencies.
    spelling : Centred
        On a slot's classes of words and marks, around the corpus's, and on its lengths, around a power law.
    background : float
        The counts that a topic's frequencies of words borrow from all topics.
    length_decay : float
        The exponent of that power law.
    discount : float
        The count that each of a slot's strings gives up to new ones: more expects more new values.
    response_log_odds : (float, float, float)
        What a turn adds to the log odds that it takes an offer, if it says neither yes nor no, assents, or
        dissents.
    cue_log_odds : float
        That a word names a slot, in "any day will do" and "the same day".
    carry_log_odds : float
        That a value is carried over from another slot.
    flag_share : float
        A slot that is one word this often is a flag, which "no heating" sets to ``no``.
    seeds : tuple of Seed
        Slots that are known beforehand. In each topic, a seed names the slot that has most of its values.
    topic_priors : TopicPriors
    topic_search : TopicSearch
    powers : Powers
    merging : MergeWeights
    roles : RoleWeights
    search : Search
    labelling : Labelling
    """

    display_name: ClassVar[str] = "DSI-State"

    def build(self, sizes: Sizes) -> StateModel:
        """Return a model with no slots yet."""
        if not isinstance(sizes, SpanSizes):
            raise DSIError("DSI-State needs span features: use featurize(corpus, DSIState())")
        return StateModel(self, sizes)
