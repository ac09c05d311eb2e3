"""How the optimiser treats each model: its default settings, its step sizes and its KL warm-up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import singledispatch

from dsi_pyro.inference.settings import Training
from dsi_pyro.models import DSIHMM, DSIState, ModelSpec
from dsi_pyro.models.amortized.settings import AmortizedSpec
from dsi_pyro.models.hmm.model import SPEAKERS

DEFAULT_TRAINING = Training(
    steps=1000, batch_size=32, learning_rate=0.01, momentum=0.9, warm_up=0.1, check_every=100, patience=3
)


@dataclass(frozen=True)
class Policy:
    """What suits one model in training.

    Attributes
    ----------
    training : Training
        The settings in which it differs from `DEFAULT_TRAINING`.
    step_scales : mapping of str to float
        The multiple of the learning rate for some globals, by site. All other parameters have 1.
    warm_up_sites : tuple of str
        The latent sites whose KL term is warmed up.
    """

    training: Training = field(default_factory=Training)
    step_scales: Mapping[str, float] = field(default_factory=dict)
    warm_up_sites: tuple[str, ...] = ()

    def settings(self, given: Training | None = None) -> Training:
        """Return the given settings, with every one that is left at ``None`` filled in."""
        return (given or Training()).over(self.training).over(DEFAULT_TRAINING)


@singledispatch
def policy_for(spec: ModelSpec) -> Policy:
    """Return a model's policy. Give a spec of your own one with ``@policy_for.register``."""
    return Policy()


@policy_for.register
def _amortized(spec: AmortizedSpec) -> Policy:
    if spec.likelihood == "marginal":
        # The Gaussians move on a far smaller scale than logits do. A KL warm-up would free z of the prior,
        # and turns would leave their domains.
        scales = {"slot_values": 6.0, "slot_mean": 0.1, "slot_scale": 0.1}
        return Policy(Training(steps=1800, learning_rate=0.005, warm_up=0.0), scales, ("z",))
    paper = Training(steps=4000, batch_size=28, learning_rate=0.002, momentum=0.99, check_every=400)
    return Policy(paper, warm_up_sites=("z",))


@policy_for.register
def _state(spec: DSIState) -> Policy:
    # A natural step on a large batch is nearly a round of EM, so a few are enough between moves.
    return Policy(Training(steps=8, batch_size=2500, learning_rate=0.8, check_every=2, patience=2))


@policy_for.register
def _hmm(spec: DSIHMM) -> Policy:
    # The chain has been fitted to the words already, and under large steps its domains drift towards acts.
    scales = dict.fromkeys(("domain_weights", "transitions", "domain_words"), 0.05)
    for who in SPEAKERS:
        scales |= dict.fromkeys((f"{who}act_weights", f"{who}act_words", f"{who}slot_weights"), 0.05)
        # The Gaussians move on a far smaller scale than logits do.
        scales |= dict.fromkeys((f"{who}slot_mean", f"{who}slot_scale"), 0.02)
    # The schedule is short, for the start is already near a mode.
    return Policy(Training(steps=160, batch_size=64, learning_rate=0.05, check_every=20, patience=2), scales)
