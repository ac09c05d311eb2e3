"""The settings of a run of SVI."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from dsi_pyro.core.settings import Natural, Positive, Share, Spec


@dataclass(frozen=True)
class Training(Spec, stored_as="Training"):
    """How long and how fast to train. A setting left at ``None`` takes the model's default.

    Attributes
    ----------
    steps : int
        The budget of gradient steps, whatever the size of the corpus.
    batch_size : int
        Dialogues in a mini-batch.
    learning_rate : float
        Adam's at the start, or the share of the way that a natural step goes.
        It falls along a cosine to a tenth of this.
    momentum : float
        Adam's β₁.
    warm_up : float
        The share of `steps` over which the weight of z's KL term rises to 1.
    check_every : int
        Steps between checks. A check scores the held-out dialogues, tries moves and writes the checkpoint.
    patience : int
        Training stops after this many checks, past the warm-up, with no better held-out score.
    """

    steps: Natural | None = None
    batch_size: Natural | None = None
    learning_rate: Positive | None = None
    momentum: Share | None = None
    warm_up: Share | None = None
    check_every: Natural | None = None
    patience: Natural | None = None

    def over(self, defaults: Training) -> Training:
        """Return these settings, with those left at ``None`` taken from `defaults`."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(defaults, **{name: value for name, value in given.items() if value is not None})
