"""Plain words about the usual ways in which a fit fails."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.components import component_posterior, overlaps
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.misfits import read_gaps
from dsi_pyro.diagnostics.predictive import predictive_check
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.diagnostics.rates import rate_intervals
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.inference import History
from dsi_pyro.models import Batch, SlotModel
from dsi_pyro.models.abilities import Conjugate, HasLatent, TracksStates

DIALOGUES = 1000
LEAST_INFORMATION = 0.05
"""Nats that z holds about its turn."""
DEAD = 0.1
"""A component is dead with less than this part of an even share of the turns."""
DOMINANT = 0.85
STILL_RISING = 0.5
"""Nats per turn that as many steps again would gain, at the rate of the last third of training."""
FALLEN = 1.0
"""Nats per turn by which the last check is below the start."""
OFTEN_REVISED = 0.5
"""A revision rate that a slot's whole 90% interval must pass. At 1, its being full makes no difference."""
IDENTICAL = 0.9
"""The overlap of two components that take the same turns. Gaussians 0.9 standard deviations apart have it."""
LEAST_TURNS = 30
"""On fewer, components can overlap for want of turns to part them."""
SIMULATIONS = 40


class Finding(NamedTuple):
    """One fault.

    Attributes
    ----------
    kind : {"collapse", "dead", "dominant", "truncation", "convergence", "divergence", "no slots",
        "revisions", "identical", "misfit"}
    message : str
        What was seen.
    advice : str
        What to try.
    """

    kind: str
    message: str
    advice: str


@dataclass(frozen=True, repr=False)
class Diagnosis(Printable):
    """What `diagnose` returns.

    Attributes
    ----------
    findings : list of Finding
    passed, skipped : list of str
        A sentence for each check that found nothing, and for each that couldn't be made.
    limits : list of str
        The model's assumptions that the dialogues break, after a count of the statistics that differ. No
        other fit of this model would mend them, so they are no findings.
    """

    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)

    @property
    def healthy(self) -> bool:
        """Whether the fit has no finding. Its model may still have `limits`."""
        return not self.findings

    def _parts(self) -> list[str | pd.DataFrame]:
        parts: list[str | pd.DataFrame] = [f"{found.message} {found.advice}" for found in self.findings]
        if self.limits:
            verdict = "The model" if parts else "The fitting passed its checks, but the model"
            parts.append(f"{verdict} can't simulate these dialogues faithfully. {' '.join(self.limits)}")
        parts = parts or [
            "No fault found by the checks that could be made." if self.skipped else "No fault found."
        ]
        for title, sentences in (("Passed", self.passed), ("Not checked", self.skipped)):
            parts += [f"{title}: {' '.join(sentences)}"] if sentences else []
        return parts


def diagnose(fit: Fit, data: Features | Corpus | None = None) -> Diagnosis:
    """Look for collapse, dead, dominant or identical domains, merged slots, poor training and misfit.

    Parameters
    ----------
    fit : Fit
    data : Corpus or Features, optional
        By default, the fitted dialogues. For a loaded fit with none, the checks that need them are skipped.
    """
    found = Diagnosis()
    _check_training(fit.history, found, natural=isinstance(fit.model, Conjugate))
    if not any(fit.schema.kept):
        advice = "Read `fit.slots()` for the junk and the requests, and check the speakers and the language."
        found.findings.append(Finding("no slots", "No slot is kept, so every state is empty.", advice))
    if isinstance(fit.model, TracksStates):
        _check_revisions(fit, found)
        _check_search(fit, found)
    if data is None and fit.features is None:
        found.skipped.append(
            "The posterior, the domains and the predictive check need dialogues: pass some as data."
        )
        return found
    features = some_dialogues(fit, data, DIALOGUES)
    _check_collapse(fit.model, features.batch, found)
    _check_components(fit.model, features.batch, found)
    _check_predictions(fit, features, found)
    return found


def information(model: HasLatent, batch: Batch) -> float:
    """Return the nats that z holds about its turn, treating the aggregate posterior as Gaussian.

    That is ½ log det(I + the covariance of the guide's means, in units of its spread). Unlike the KL term, it
    is 0 for a guide that ignores the turn, however far that guide is from the prior.
    """
    guide, spoken = model.latent_posterior(batch), batch.candidate_turn.unique()
    means = (guide.mean[spoken] / guide.variance[spoken].mean(0).sqrt()).double()
    covariance = torch.atleast_2d(torch.cov(means.T, correction=0))
    return float(torch.logdet(torch.eye(len(covariance)) + covariance)) / 2


def late_gain(history: History) -> tuple[float, int]:
    """Return the ELBO's rise, in nats per turn, over the last third of training or more, and those steps."""
    curve, steps = _curve(history), history.steps
    if len(curve) < 2:
        return 0.0, 0
    earlier = max((i for i, step in enumerate(steps) if step <= steps[-1] * 2 / 3), default=0)
    return curve[-1] - curve[earlier], steps[-1] - steps[earlier]


def _curve(history: History) -> list[float]:
    return (history.held_out or history.training).get("elbo", [])


def _check_collapse(model: SlotModel, batch: Batch, found: Diagnosis) -> None:
    if not isinstance(model, HasLatent):
        return
    nats = information(model, batch)
    if nats >= LEAST_INFORMATION:
        found.passed.append(f"z holds {nats:.2f} nats about its turn.")
        return
    message = (
        f"Posterior collapse: z holds only {nats:.3f} nats about its turn, so the guide says the same of "
        "every turn, and slots rest on values and embeddings alone."
    )
    advice = (
        "Try more steps, a KL warm-up with `Training(warm_up=0.1)` or longer, or DSIGM with several "
        "components, such as `prior=priors.Mixture(8)`. In a loop of your own, check that the KL term has no "
        "more than its weight."
    )
    found.findings.append(Finding("collapse", message, advice))


def _check_components(model: SlotModel, batch: Batch, found: Diagnosis) -> None:
    if (posterior := component_posterior(model, batch)) is None:
        found.skipped.append("The domains, for this model has none.")
        return
    shares = posterior.mean(0).tolist()
    if len(shares) == 1:
        return
    least, before = DEAD / len(shares), len(found.findings)
    dead = [d for d, share in enumerate(shares) if share < least]
    bounded = "Bound their number with `topics=Count(...)`, or try other seeds (`restarts=`)."
    own_advice = bounded if isinstance(model, TracksStates) else None
    if max(shares) > DOMINANT:
        largest = shares.index(max(shares))
        message = f"One component dominates: domain {largest} holds {max(shares):.0%} of the turns."
        advice = (
            "If the logs have one topic, use a single domain or DSIBase. Otherwise try other seeds "
            "(`restarts=`), or a larger concentration on the domains' weights."
        )
        found.findings.append(Finding("dominant", message, own_advice or advice))
    prior = getattr(model.spec, "prior", None)
    if getattr(prior, "is_truncated", False):  # empty components are then the aim
        if not dead:
            message = (
                f"All {len(shares)} components are in use, so the truncation may be setting their number."
            )
            found.findings.append(Finding("truncation", message, "Raise `StickBreaking(components=...)`."))
    elif dead:
        message = (
            f"Dead components: {len(dead)} of {len(shares)}, with under {100 * least:.2g}% of the turns each "
            f"(domain {', '.join(map(str, dead))})."
        )
        advice = (
            "Ask for fewer domains, let `StickBreaking` choose their number in DSIGM, or try other seeds."
        )
        found.findings.append(Finding("dead", message, own_advice or advice))
    if len(posterior) >= LEAST_TURNS and (groups := _identical(posterior, dead)):
        listed = "; ".join(", ".join(map(str, group)) for group in groups)
        message = f"Identical or nearly identical components: domains {listed} take much the same turns."
        advice = (
            "Ask for fewer domains, or try other seeds (`restarts=`). In your own loop, start them apart."
        )
        found.findings.append(Finding("identical", message, own_advice or advice))
    if len(found.findings) == before:
        used = len(shares) - len(dead)
        found.passed.append(f"{used} domains are in use, and the largest has {max(shares):.0%} of the turns.")


def _identical(posterior: Tensor, dead: list[int]) -> list[list[int]]:
    """Group the live components that overlap."""
    alike = (overlaps(posterior) > IDENTICAL).numpy()
    alike[dead] = alike[:, dead] = False
    label = connected_components(alike, directed=False)[1]
    return [group.tolist() for own in np.unique(label) if len(group := np.flatnonzero(label == own)) > 1]


def _check_predictions(fit: Fit, data: Features, found: Diagnosis) -> None:
    """Make a posterior predictive check, and tell the fit's faults from the model's limits."""
    try:
        table = predictive_check(fit, data, draws=SIMULATIONS).table()
    except DSIError as error:
        found.skipped.append(f"The predictive check, for {error}.")
        return
    faults, priors, limits = read_gaps(table, fit.model)
    outside = (
        f"{table.misfit.sum()} of {len(table)} statistics of the dialogues lie outside the central 95% of "
        f"{SIMULATIONS} simulations."
    )
    found.limits.extend([outside, *limits] if limits else [])
    if faults:
        message = f"Predictive misfit: the fit is far from statistics that it is fitted to ({faults})."
        advice = (
            f"If these are the fitted dialogues, look at the prior `{'`, `'.join(priors)}`, and at whether "
            "training converged. Other dialogues may differ from those."
        )
        found.findings.append(Finding("misfit", message, advice))
    elif table.misfit.all():
        advice = "The slots can be useful all the same. `predictive_check` has the size of each gap."
        found.findings.append(Finding("misfit", f"Predictive misfit: {outside}", advice))
    else:
        near = "No statistic that the model is fitted to is far from its simulations."
        found.passed.append(near if limits else f"{outside} {near}")


def _check_revisions(fit: Fit, found: Diagnosis) -> None:
    rates = rate_intervals(replace(fit, features=None))  # drawing the mentions again would take seconds
    rates = rates[rates.rate == "revision"]
    if rates.low.isna().all():
        found.skipped.append("Revisions, for no kept slot has a variational posterior of them.")
    elif len(often := rates[rates.low > OFTEN_REVISED]):
        listed = ", ".join(f"{row.slot} ({row.probability:.0%})" for row in often.itertuples())
        message = f"Slots that take a new value nearly as readily when full as when empty: {listed}."
        advice = (
            "Each may be two slots, or a list of items. If its values are of two kinds, give each a seed, or "
            "raise `slot_log_odds`."
        )
        found.findings.append(Finding("revisions", message, advice))
    else:
        found.passed.append(f"The median slot has a revision rate of {rates.probability.median():.0%}.")


def _check_search(fit: Fit, found: Diagnosis) -> None:
    """See whether the slots' moves were all made, and whether the topics' number met its bound."""
    spec, history = fit.model.spec, fit.history
    planned = len(spec.search.moves) + 1  # the last is made in any case
    if history.stopped in ("budget", "converged") and len(history.moves) < planned:
        message = f"No convergence: training ended after {len(history.moves)} of {planned} moves."
        advice = "Each check of training makes one, so give it more steps, more patience or more checks."
        found.findings.append(Finding("convergence", message, advice))
    if spec.topics.least < spec.topics.most == len(fit.schema.domains):
        message = f"There are {spec.topics.most} topics, the most allowed, so the bound may be setting that."
        found.findings.append(Finding("truncation", message, "Raise `topics=Count(...)`."))


def _check_training(history: History, found: Diagnosis, natural: bool) -> None:
    curve, steps = _curve(history), history.steps
    if history.interrupted:
        advice = "Fit again, from this fit (`start=`) or from its checkpoint."
        found.findings.append(Finding("convergence", "No convergence: training was interrupted.", advice))
        return
    if len(curve) < 2:
        found.skipped.append("Convergence, for this fit has no record of its training.")
        return
    gain, span = late_gain(history)
    ahead = gain * steps[-1] / span
    if natural:  # the gains of natural-gradient steps shrink geometrically, so the last stands for the rest
        ahead, span = curve[-1] - curve[-2], steps[-1] - steps[-2]
        gain = ahead
    if curve[-1] < curve[0] - FALLEN:
        message = (
            f"No convergence: the ELBO ended {curve[0] - curve[-1]:,.1f} nats a turn below its start, and "
            f"the parameters of step {history.best_step} were kept."
        )
        found.findings.append(Finding("divergence", message, "Try a lower `Training(learning_rate=...)`."))
    elif history.stopped == "budget" and ahead > STILL_RISING:
        message = (
            f"No convergence: the steps ran out while the ELBO was rising, by {gain:.2f} nats a turn over "
            f"the last {span} of {steps[-1]}."
        )
        advice = f"Try `Training(steps={3 * steps[-1]})`, and see whether the slots change."
        found.findings.append(Finding("convergence", message, advice))
    else:
        found.passed.append(f"The ELBO changed by {gain:+.2f} nats a turn over the last {span} steps.")
