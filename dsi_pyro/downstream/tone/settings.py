"""The tone control's settings."""

from dataclasses import dataclass, replace
from typing import Literal

from dsi_pyro.core.settings import Natural
from dsi_pyro.downstream.common.reply_training import Settings

Entry = Literal["every norm", "last norm", "prefix", "nowhere"]


@dataclass(frozen=True, kw_only=True)
class ToneSettings(Settings):
    """The fields of `Settings`, and these. ``width`` is that of the label's embedding and hidden layers.

    Attributes
    ----------
    epoch_replies : int
        The most replies in an epoch.
    label_enters : {"every norm", "last norm", "prefix", "nowhere"}
        The first is Mod-LN, and the others are its baselines. A normalisation that the label doesn't enter
        is modulated by a constant, so each adapts the frozen network with at least as many weights.
    """

    epoch_replies: Natural
    label_enters: Entry


FOR_LANGUAGE_MODEL = ToneSettings(
    epochs=2,
    batch=32,
    learning_rate=0.0005,
    weight_decay=0.01,
    width=64,
    dropout=0.0,
    epoch_replies=6_000,
    label_enters="every norm",
)
FOR_GENERATOR = replace(FOR_LANGUAGE_MODEL, epochs=4, batch=64, learning_rate=0.006, epoch_replies=20_000)
