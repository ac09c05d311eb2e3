"""Measure how often the guide's 90% intervals cover the truth, and print the tables in docs/checks.md.

Data are simulated from each model, and fitted with its default training settings and training weights. The
sizes are the true ones, and the globals that are checked are variational. Fitted labels are matched to the
true ones, and the truth plays no other part. An exact posterior would cover 90%.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value
from scipy.optimize import linear_sum_assignment
from torch import Tensor

import dsi_pyro as dsi
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.inference import Training, elbo_terms, start_model, train
from dsi_pyro.models import (
    DSIGM,
    DSIHMM,
    Batch,
    DSIBase,
    ModelSpec,
    Simulation,
    Sizes,
    SlotModel,
    priors,
    seeded,
)
from dsi_pyro.models.amortized.settings import AmortizedSpec
from dsi_pyro.models.state.simulation import NO_MENTION, Script

DOMAINS, SLOTS_EACH = 8, 2
SLOTS = DOMAINS * SLOTS_EACH
SIZES = Sizes(values=40, embedding=16, words=10 * (DOMAINS + 1))
DIALOGUES, TURNS_EACH, CANDIDATES_EACH, WORDS_EACH = 200, 4, 4, 6
STARTS, DRAWS = 4, 1000
TREE_DEPTH = 6
VARIATIONAL: dict[str, Any] = {
    "values": priors.Dirichlet(0.1, mode="variational"),
    "means": priors.Normal(0.0, 1.0, mode="variational"),
    "scales": priors.LogNormal(-2.0, 1.0, mode="variational"),
}
WEIGHTS = priors.Dirichlet(5.0, mode="variational")
MIXTURE = DSIGM(prior=priors.Mixture(DOMAINS, weights=WEIGHTS), slots=SLOTS, **VARIATIONAL)
CHAIN = DSIHMM(
    domains=priors.Count(DOMAINS, 30),
    slots=priors.Count(SLOTS, SLOTS),
    transitions=priors.Sticky(mode="variational"),
    weights=priors.Dirichlet(1.0, mode="variational"),
    **VARIATIONAL,
)
UNTEMPERED = {
    "values": priors.Dirichlet(1.0, mode="variational"),
    "scales": priors.LogNormal(-0.5, 1.0, mode="variational"),
    "embedding_weight": 1.0,
    "dropout": 0.0,
}
TINY, TINY_SIZES = (
    DSIBase(slots=2, latent=1, hidden=16, **VARIATIONAL | UNTEMPERED),
    Sizes(values=4, embedding=2),
)
TINY_TURNS = 20
COUNTED_CORPORA = 50
RATES = ("fill", "revision", "repeat")

Cases = dict[str, Tensor]
"""For each kind of quantity, the posterior's probability below the truth, in each case."""


def counts(dialogues: int, turns_each: int = 1) -> Batch:
    """Return dialogues with nothing observed."""
    turn = torch.arange(dialogues * turns_each)
    return Batch(dialogues, dialogues, turn // turns_each, turn.repeat_interleave(CANDIDATES_EACH))


def best_start(spec: ModelSpec, sizes: Sizes, batch: Batch, seed: int) -> SlotModel:
    """Return the start with the best ELBO. With only as many clusters as slots, k-means often joins two."""
    starts = (start_model(spec, sizes, batch, STARTS * seed + i) for i in range(STARTS))
    return max(starts, key=lambda start: elbo_terms(start, batch)["elbo"])


def fitted(spec: AmortizedSpec, sizes: Sizes, batch: Batch, steps: int, seed: int) -> SlotModel:
    """Train on full batches."""
    model = best_start(spec, sizes, batch, seed)
    settings = Training(steps=steps, batch_size=batch.dialogues, learning_rate=0.02, check_every=steps)
    if train(model, batch, settings=settings, seed=seed, progress=False).interrupted:
        raise KeyboardInterrupt
    return model


def matched(true: Tensor, found: Tensor, labels: int) -> Tensor:
    """Return the fitted label of each true one, under the matching that agrees most."""
    both = torch.bincount(true * labels + found, minlength=labels**2).view(labels, labels)
    return torch.from_numpy(linear_sum_assignment(both.numpy(), maximize=True)[1])


def planted_slots(truth: SlotModel, spread: float) -> dict[str, Tensor]:
    """Draw the slots' values and means from their priors. Embeddings lie about `spread` from their means."""
    drawn = {name: truth.globals()[name].prior().sample() for name in ("slot_values", "slot_mean")}
    return drawn | {"slot_scale": spread * (0.2 * torch.randn(1, SIZES.embedding)).exp()}


def ranks(spec: Any, drawn: Simulation, seed: int, training: Training | None) -> Cases:
    """Fit a simulation, and place its true globals in the posterior."""
    model: Any = best_start(spec, SIZES, drawn.batch, seed)
    if train(model, drawn.batch, settings=training, seed=seed, progress=False).interrupted:
        raise KeyboardInterrupt
    slot = matched(drawn.sites["slot"], model.slot_evidence(drawn.batch).logits().argmax(-1), SLOTS)
    fitted_domains = model.domain_posterior(drawn.batch)
    domain = matched(drawn.sites["domain"], fitted_domains.argmax(-1), fitted_domains.shape[1])[:DOMAINS]
    draws = model.sample_globals(DRAWS)
    found = {
        "value probabilities": ("slot_values", draws["slot_values"][:, slot]),
        "slot means": ("slot_mean", draws["slot_mean"][:, slot]),
        "slot scales": ("slot_scale", draws["slot_scale"]),
        "domain weights": ("domain_weights", draws["domain_weights"][:, domain]),
    }
    cases = {kind: (own < drawn.sites[name]).float().mean(0) for kind, (name, own) in found.items()}
    values, common = cases.pop("value probabilities"), found["value probabilities"][1].mean(0) >= 0.01
    cases |= {"value probabilities from 1%": values[common], "smaller ones": values[~common]}
    if "transitions" in draws:
        below = (draws["transitions"][:, domain][:, :, domain] < drawn.sites["transitions"]).float().mean(0)
        cases |= {"chances of staying": below.diag(), "other transitions": below[~torch.eye(DOMAINS).bool()]}
    return cases


def of_mixture(seed: int, spread: float, training: Training | None = None) -> Cases:
    """Simulate and fit DSI-GM, with domains that each favour their own slots."""
    with torch.no_grad():
        truth = MIXTURE.build(SIZES)
        corners = torch.eye(DOMAINS, MIXTURE.latent)
        truth.slot_logits.weight.copy_(corners.repeat_interleave(SLOTS_EACH, 0))
        truth.slot_logits.bias.zero_()
        planted = planted_slots(truth, spread) | {
            "domain_weights": truth.globals()["domain_weights"].prior().sample(),
            "domain_mean": 4 * corners,
            "domain_scale": torch.full(corners.shape, 0.3),
        }
        with truth.globals_at(planted):
            drawn = truth.simulate(counts(DIALOGUES * TURNS_EACH))
    # Turns are independent in the model, but its start expects what logs have: dialogues that keep a topic.
    order = drawn.sites["domain"].argsort(stable=True)
    batch = drawn.batch.select(order).regrouped(torch.arange(len(order)) // TURNS_EACH).as_corpus()
    labels = {
        "domain": drawn.sites["domain"][order],
        "slot": drawn.sites["slot"].view(len(order), -1)[order].flatten(),
    }
    return ranks(MIXTURE, Simulation(batch, drawn.sites | labels), seed, training)


def of_chain(seed: int, spread: float, training: Training | None = None) -> Cases:
    """Simulate and fit DSI-HMM, with domains that each have their own words and favour their own slots."""
    truth, empty = CHAIN.build(SIZES), counts(DIALOGUES, TURNS_EACH)
    words = torch.eye(DOMAINS + 1).repeat_interleave(10, 1) / 10
    planted = planted_slots(truth, spread) | {
        **{name: truth.globals()[name].prior().sample() for name in ("domain_weights", "transitions")},
        "domain_words": words[:-1],
        "act_words": words[-1].expand(CHAIN.acts, -1),
        "slot_weights": (3 * torch.eye(DOMAINS).repeat_interleave(SLOTS_EACH, 1)).softmax(-1),
        "slot_context": torch.eye(SIZES.words)[0].expand_as(truth.globals()["slot_context"].loc),
    }
    with truth.globals_at(planted):
        drawn = truth.simulate(
            replace(empty, word_turn=torch.arange(empty.turns).repeat_interleave(WORDS_EACH))
        )
    return ranks(CHAIN, drawn, seed, training)


@cache
def state_fit() -> dsi.Fit:
    """Return the default fit of the synthetic sample."""
    return dsi.fit(dsi.sample(), progress=False)


@cache
def state_truth() -> dsi.Fit:
    """Return that fit with its globals held at their centres."""
    fit = replace(state_fit(), model=deepcopy(state_fit().model))
    for site in fit.model.globals().values():
        site.mode = "point"
    return fit


def true_counts(fit: Any, batch: Batch) -> Tensor:
    """Count a simulation's fills, words while empty, later mentions and words while full, shape (4, K)."""
    script: Any = Script.of(batch)
    said, text, slot_topic = script.mentions, script.user, fit.model.slots.inventory.slot_topic
    strings = [len(string.split()) for string in fit.featurizer.vocabulary.values]
    length = torch.tensor([1] * len(fit.featurizer.words) + strings)[text.entry]
    turn, in_value = text.turn.repeat_interleave(length), text.mention != NO_MENTION
    mention, place = text.mention[in_value], (length.cumsum(0) - length)[in_value]
    cell = batch.turn_dialogue[said.turn[mention]] * len(slot_topic) + said.slot[mention]
    first = torch.full((batch.dialogues * len(slot_topic),), len(turn))
    first = first.scatter_reduce(0, cell, place, "amin").view(batch.dialogues, -1)
    in_topic = script.topic[turn, None] == slot_topic
    empty = torch.arange(len(turn))[:, None] <= first[batch.turn_dialogue[turn]]
    fills, mentions = (first < len(turn)).sum(0), torch.bincount(said.slot, minlength=len(slot_topic))
    return torch.stack([fills, (in_topic & empty).sum(0), mentions - fills, (in_topic & ~empty).sum(0)])


@cache
@torch.no_grad()
def true_rates() -> dict[str, Tensor]:
    """Return each slot's rates for a word of the simulated text, from the true mentions of many corpora.

    They are not the simulator's, since a mention is written out in more words than the one at which it began.
    """
    fit: Any = state_truth()
    lengths, law = some_dialogues(fit, None, 1000).batch, fit.model.evidence().law
    with seeded(2**31):
        drawn = (fit.model.simulate(lengths).batch for _ in range(COUNTED_CORPORA))
        fills, empty, later, full = sum(true_counts(fit, batch) for batch in drawn)
    fill, stretch = fills / empty, later / full / (law.revise + law.repeat)
    return dict(zip(RATES, (fill, stretch * law.revise / fill, stretch * law.repeat), strict=True))


def of_states(seed: int) -> Cases:
    """Simulate text from a default fit, fit its globals again with the same slots, and check the rates."""
    fit = replace(state_fit(), model=deepcopy(state_fit().model), features=None)
    features = fit.featurizer.transform(dsi.simulate(state_truth(), seed=seed), cache=False)
    train(fit.model, features.batch, seed=seed, progress=False)
    cases = {}
    for data, suffix in (features, ""), (None, ", with the mentions taken as known"):
        for rate, rows in dsi.rate_intervals(fit, data).query("rate in @RATES").groupby("rate"):
            truth = true_rates()[rate][[fit.schema.by_id[slot].clusters[0][1] for slot in rows.slot]].numpy()
            # Only the interval's ends are known, so a case is 0, ½ or 1.
            below = ((rows.low < truth).astype(float) + (rows.high < truth)) / 2
            cases[f"{rate} rates{suffix}"] = torch.tensor(below.to_numpy())
    return cases


def coverage(study: Callable[[int], Cases], corpora: int) -> pd.DataFrame:
    """Return, for each kind of quantity, the percentage of cases that are covered, too low and too high."""
    found = []
    for seed in range(corpora):
        with seeded(seed):
            found.append(study(seed))
    rows = {}
    for kind in found[0]:
        by_corpus = [cases[kind].flatten().numpy() for cases in found]
        below = np.concatenate(by_corpus)
        covered = 100 * np.array([((own >= 0.05) & (own <= 0.95)).mean() for own in by_corpus])
        rows[kind] = {
            "cases": below.size,
            "covered": covered.mean(),
            "standard error": covered.std() / np.sqrt(max(1, corpora - 1)),
            "too low": 100 * (below > 0.95).mean(),
            "too high": 100 * (below < 0.05).mean(),
        }
    return pd.DataFrame(rows).T


def in_order(draws: dict[str, Tensor]) -> dict[str, Tensor]:
    """Label the slots of each draw by the order of their means."""
    order = draws["slot_mean"].sum(-1).argsort(-1).unsqueeze(-1)
    return draws | {name: draws[name].take_along_dim(order, 1) for name in ("slot_mean", "slot_values")}


def against_nuts(draws: int, steps: int) -> pd.DataFrame:
    """Compare SVI with NUTS on the same `model`, whose weights A and b stay at SVI's estimates."""
    with seeded(0), pyro.get_param_store().scope(), pyro.validation_enabled(False):
        truth = replace(TINY, scales=priors.LogNormal(mode="fixed", value=0.6)).build(TINY_SIZES)
        with torch.no_grad():
            truth.slot_logits.weight.copy_(torch.tensor([[1.0], [-1.0]]))
        means = {"slot_mean": torch.tensor([[0.6, 0.6], [-0.6, -0.6]])}
        with truth.globals_at(means | {"slot_values": truth.globals()["slot_values"].prior().sample()}):
            batch = truth.simulate(counts(TINY_TURNS)).batch
        model = fitted(TINY, TINY_SIZES, batch, steps, seed=0)
        guide = in_order(model.sample_globals(DRAWS))
        centres = {name: site.value.detach() for name, site in model.globals().items()}
        centres["z"] = model.latent_posterior(batch).mean
        kernel = NUTS(model.model, init_strategy=init_to_value(values=centres), max_tree_depth=TREE_DEPTH)
        chain = MCMC(kernel, num_samples=draws, warmup_steps=draws // 2, disable_progbar=True)
        chain.run(batch)
    exact, checks, rows = in_order(chain.get_samples()), chain.diagnostics(), {}
    for name, approximate in guide.items():
        spread = exact[name].std(0)
        ratio = approximate.std(0) / spread
        gap = (approximate.mean(0) - exact[name].mean(0)) / spread
        rows[name] = {
            "largest gap between means, in NUTS's SDs": gap.abs().max(),
            "SVI's SD over NUTS's, mean": ratio.mean(),
            "least": ratio.min(),
            "largest split R-hat": checks[name]["r_hat"].max(),
            "least ESS": checks[name]["n_eff"].min(),
        }
    table = pd.DataFrame(rows).map(float).T
    table.attrs["divergences"] = len(checks["divergences"]["chain 0"])
    return table


def main(argv: Sequence[str] | None = None) -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["state", "hmm", "gm", "nuts"], help="by default, all")
    parser.add_argument("--corpora", type=int, default=25, help="simulated for each model")
    parser.add_argument("--spread", type=float, default=0.135, help="of embeddings about their slot's mean")
    parser.add_argument("--draws", type=int, default=500, help="of NUTS, after half as many of warm-up")
    args = parser.parse_args(argv)
    studies = {
        "state": of_states,
        "hmm": partial(of_chain, spread=args.spread),
        "gm": partial(of_mixture, spread=args.spread),
    }
    if unknown := set(args.studies) - {*studies, "nuts"}:
        parser.error(f"unknown study {unknown.pop()!r}: choose from {', '.join(studies)} and nuts")
    for name in args.studies:
        if name == "nuts":
            table = against_nuts(args.draws, steps=1600)
            print(f"\nSVI against NUTS ({table.attrs['divergences']} divergent transitions)")
            print(table.round(2).to_string())
        else:
            print(f"\n{name}: 90% intervals, in % of cases")
            print(coverage(studies[name], args.corpora).round().astype(int).to_string(), flush=True)


if __name__ == "__main__":
    main()
