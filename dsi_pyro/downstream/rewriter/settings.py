"""The query rewriter's settings."""

from dataclasses import dataclass

from dsi_pyro.core.settings import Flag, Natural, Share
from dsi_pyro.downstream.common.reply_training import Settings, Weight


@dataclass(frozen=True, kw_only=True)
class RewriterSettings(Settings):
    """The fields of `Settings`, and these.

    Attributes
    ----------
    history : int
        How many earlier messages it reads.
    word_dropout : float
        The share of words that training treats as unknown, so that they have to be copied.
    entity_weight : float
        The weight of the entity loss. 0 leaves it out.
    copying : bool
        Whether the decoder can copy.
    beams : int
    """

    history: Natural
    word_dropout: Share
    entity_weight: Weight
    copying: Flag
    beams: Natural


DEFAULTS = RewriterSettings(
    epochs=20,
    batch=64,
    learning_rate=0.004,
    weight_decay=0.1,
    width=192,
    dropout=0.3,
    history=6,
    word_dropout=0.1,
    entity_weight=0.5,
    copying=True,
    beams=4,
)
