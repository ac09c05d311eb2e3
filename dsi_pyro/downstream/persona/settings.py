"""BoB's size, the weights of its losses, and how long it is trained."""

from dataclasses import dataclass

from dsi_pyro.core.settings import Flag, Natural, Positive, Share, Spec
from dsi_pyro.downstream.common.reply_training import Weight


@dataclass(frozen=True, kw_only=True)
class PersonaSettings(Spec):
    """The settings of `train_persona`. Each decoder's likelihood of the replies has a weight of 1.

    Attributes
    ----------
    steps : int, optional
        By default six passes over the replies, and at most 1,000.
    batch : int
        Replies in a step. As many inference pairs join them.
    learning_rate : float
        AdamW's peak rate for the pretrained layers. New ones learn three times as fast.
    layers : int
        In each of the three modules. The pretrained model needs twice as many.
    copying : bool
        Whether the decoders may copy from the facts and the query.
    entailment : float
        The weight of the entailed hypotheses' likelihood.
    unlikelihood : float
        The weight of the contradicting hypotheses' unlikelihood.
    fact_dropout : float
        The share of examples that are learned without their facts. A conflict is measured against those.
    pair_queries : float
        The share of inference pairs that get a random user's message, and so look like dialogue.
    """

    steps: Natural | None = None
    batch: Natural = 16
    learning_rate: Positive = 4e-4
    layers: Natural = 3
    copying: Flag = True
    entailment: Weight = 0.5
    unlikelihood: Weight = 0.5
    fact_dropout: Share = 0.15
    pair_queries: Share = 0.7
