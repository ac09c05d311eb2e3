import pyro
import pytest
import torch

from dsi_pyro.models import DSIGM, Batch, DSIBase, Sizes, priors, seeded

DOMAINS, SLOTS_EACH, VALUES_EACH = 4, 3, 4


@pytest.fixture(autouse=True)
def clean_pyro():
    with seeded(0), pyro.get_param_store().scope():
        yield


@pytest.fixture
def tiny():
    """Three dialogues, four turns, five candidates. The third turn has none."""
    batch = Batch(
        dialogues=3,
        total_dialogues=3,
        turn_dialogue=torch.tensor([0, 0, 1, 2]),
        candidate_turn=torch.tensor([0, 0, 1, 3, 3]),
        value=torch.tensor([1, 3, 0, 2, 1]),
        embedding=0.3 * torch.randn(5, 2),
    )
    return batch, Sizes(values=4, embedding=2)


@pytest.fixture(scope="session")
def planted():
    """Return a function that simulates from a model with 12 known slots and, if asked, 4 known domains."""

    def simulate(domains, dialogues=300, seed=0):
        slots = DOMAINS * SLOTS_EACH
        sizes = Sizes(values=1 + slots * VALUES_EACH, embedding=8)
        shared = {"slots": slots, "latent": DOMAINS}
        with seeded(seed), torch.no_grad():
            truth = (DSIGM(prior=priors.Mixture(DOMAINS), **shared) if domains else DSIBase(**shared)).build(
                sizes
            )
            sites = truth.globals()
            own_values = torch.eye(slots).repeat_interleave(VALUES_EACH, 1)
            sites["slot_values"].start_at(100 * torch.nn.functional.pad(own_values, (1, 0)))
            sites["slot_mean"].start_at(0.4 * torch.randn(slots, sizes.embedding))
            sites["slot_scale"].start_at(torch.full((1, sizes.embedding), 0.1))
            truth.slot_logits.weight.copy_(torch.eye(DOMAINS).repeat_interleave(SLOTS_EACH, 0))
            truth.slot_logits.bias.zero_()
            if domains:
                sites["domain_mean"].start_at(5 * torch.eye(DOMAINS))
                sites["domain_scale"].start_at(torch.full((DOMAINS, DOMAINS), 0.3))
            turns = torch.arange(dialogues).repeat_interleave(4)
            counts = Batch(dialogues, dialogues, turns, torch.arange(len(turns)).repeat_interleave(4))
            return truth.simulate(counts), sizes

    return simulate
