"""Measure how far the variational intervals can be trusted, and print the tables in docs/checks.md.

Data are simulated from the model, with the slots' parameters and the domains' weights drawn from the priors
that the fit then uses. An exact posterior's 90% intervals would cover them 90% of the time.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dsi_pyro.inference import Training, elbo_terms, start_model, train
from dsi_pyro.models import DSIGM, Batch, DSIBase, Simulation, Sizes, SlotModel, priors, seeded
from dsi_pyro.models.amortized.settings import AmortizedSpec

DOMAINS, SLOTS_EACH = 3, 2
SIZES = Sizes(values=10, embedding=6)
TURNS, CANDIDATES_EACH = 400, 4
SPREADS = {"separate": 0.3, "overlapping": 1.0}
"""An embedding's standard deviation around its slot's mean. That of the means is 1."""
STARTS, DRAWS = 2, 1000
TREE_DEPTH = 6
UNTEMPERED = {
    "values": priors.Dirichlet(1.0, mode="variational"),
    "means": priors.Normal(0.0, 1.0, mode="variational"),
    "scales": priors.LogNormal(-0.5, 1.0, mode="variational"),
    "embedding_weight": 1.0,
    "dropout": 0.0,
    "hidden": 16,
}
MIXTURE = DSIGM(
    prior=priors.Mixture(DOMAINS, weights=priors.Dirichlet(5.0, mode="variational")),
    slots=DOMAINS * SLOTS_EACH,
    latent=DOMAINS,
    **UNTEMPERED,
)
TINY, TINY_SIZES, TINY_TURNS = DSIBase(slots=2, latent=1, **UNTEMPERED), Sizes(values=4, embedding=2), 20
SITES = {"slot_values": "value probabilities", "slot_mean": "slot means", "domain_weights": "domain weights"}


def counts(turns: int) -> Batch:
    """Return dialogues of one turn each, with nothing observed."""
    return Batch(turns, turns, torch.arange(turns), torch.arange(turns).repeat_interleave(CANDIDATES_EACH))


@torch.no_grad()
def simulate_domains(spread: float) -> Simulation:
    """Draw `SITES` from their priors, and turns in domains that each favour their own slots."""
    truth = MIXTURE.build(SIZES)
    truth.slot_logits.weight.copy_(torch.eye(DOMAINS).repeat_interleave(SLOTS_EACH, 0))
    truth.slot_logits.bias.zero_()
    planted = {name: truth.globals()[name].prior().sample() for name in SITES} | {
        "slot_scale": torch.full((1, SIZES.embedding), spread),
        "domain_mean": 3 * torch.eye(DOMAINS),
        "domain_scale": torch.full((DOMAINS, DOMAINS), 0.3),
    }
    with truth.globals_at(planted):
        return truth.simulate(counts(TURNS))


def fitted(spec: AmortizedSpec, sizes: Sizes, batch: Batch, steps: int, seed: int) -> SlotModel:
    """Train on full batches, from the start with the best ELBO. The truth plays no part."""
    starts = (start_model(spec, sizes, batch, STARTS * seed + i) for i in range(STARTS))
    model = max(starts, key=lambda start: elbo_terms(start, batch)["elbo"])
    settings = Training(steps=steps, batch_size=batch.dialogues, learning_rate=0.02, check_every=steps)
    if train(model, batch, settings=settings, seed=seed, progress=False).interrupted:
        raise KeyboardInterrupt
    return model


def matched(true: Tensor, found: Tensor, labels: int) -> Tensor:
    """Return the fitted label of each true one, under the matching that agrees most."""
    both = torch.bincount(true * labels + found, minlength=labels**2).view(labels, labels)
    return torch.from_numpy(linear_sum_assignment(both.numpy(), maximize=True)[1])


def covered(model: SlotModel, drawn: Simulation) -> dict[str, float]:
    """Return, for each of `SITES`, the share of its true entries that are inside their 90% intervals."""
    slots = matched(drawn.sites["slot"], model.slot_evidence(drawn.batch).logits().argmax(-1), MIXTURE.slots)
    domains = matched(drawn.sites["domain"], model.domain_posterior(drawn.batch).argmax(-1), DOMAINS)
    draws, shares = model.sample_globals(DRAWS), {}
    for name, title in SITES.items():
        own, true = draws[name][:, domains if name == "domain_weights" else slots], drawn.sites[name]
        shares[title] = float(
            ((own.quantile(0.05, 0) <= true) & (true <= own.quantile(0.95, 0))).float().mean()
        )
    return shares


def coverage(spread: float, replications: int, steps: int) -> pd.DataFrame:
    """Return `covered` for each of some simulated corpora."""
    rows = []
    for seed in range(replications):
        with seeded(seed):
            drawn = simulate_domains(spread)
            rows.append(covered(fitted(MIXTURE, SIZES, drawn.batch, steps, seed), drawn))
    return pd.DataFrame(rows)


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
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=12, help="corpora for each kind of slot")
    parser.add_argument("--steps", type=int, default=400, help="of SVI; the tiny problem takes 4 times this")
    parser.add_argument("--draws", type=int, default=500, help="of NUTS, after half as many of warm-up")
    args = parser.parse_args(argv)
    print("Coverage of 90% intervals, % (± the standard error over corpora)")
    rows = {}
    for kind, spread in SPREADS.items():
        shares = 100 * coverage(spread, args.replications, args.steps)
        rows[f"{kind} slots"] = shares.apply(lambda x: f"{x.mean():.0f} ± {x.std() / np.sqrt(len(x)):.0f}")
    print(pd.DataFrame(rows).T.to_string(), flush=True)
    table = against_nuts(args.draws, 4 * args.steps)
    print(f"\nSVI against NUTS ({table.attrs['divergences']} divergent transitions)")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
