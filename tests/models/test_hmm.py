import itertools
from dataclasses import replace

import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO
from sklearn.metrics import adjusted_rand_score

from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference import Training, start_model, train
from dsi_pyro.inference.elbo import site_terms
from dsi_pyro.models import DSIHMM, Batch, Sizes, Tempered, from_dict, seeded, to_dict
from dsi_pyro.models.hmm.chain import Chain
from dsi_pyro.models.hmm.enumerated import enumerated_log_likelihood
from dsi_pyro.models.priors import Count, Dirichlet, LogNormal, Normal, Sticky

SIZES = Sizes(values=4, embedding=4, words=7)
OBSERVED = [prefix + name for prefix in ("", "reply_") for name in ("word", "value", "context", "embedding")]


def counts(lengths, candidates=2, words=2):
    turn_dialogue = torch.repeat_interleave(torch.tensor(lengths))
    turns = torch.arange(len(turn_dialogue))
    side = Batch(len(lengths), len(lengths), turn_dialogue, turns.repeat_interleave(candidates))
    side = replace(side, word_turn=turns.repeat_interleave(words))
    return replace(side, reply=replace(side, candidate_turn=turns[::2].contiguous()))


@pytest.fixture
def tiny():
    with seeded(0), torch.no_grad():
        model = DSIHMM(domains=Count(2, 2), slots=Count(3, 3), acts=2).build(SIZES)
        for parameter in model.parameters():
            parameter.copy_(torch.randn_like(parameter) / 2)
        return model, model.simulate(counts([2, 3, 1])).batch


def test_summing_out_equals_pyros_enumeration(tiny):
    model, batch = tiny
    expected = enumerated_log_likelihood(model, batch).tolist()
    assert model.log_likelihood(batch).tolist() == pytest.approx(expected, rel=1e-4)
    terms = site_terms(model, batch)
    assert sum(terms[site] for site in OBSERVED) == pytest.approx(sum(expected), rel=1e-4)


def test_the_chain_agrees_with_a_sum_over_paths():
    with seeded(0):
        initial, transitions, evidence = (
            torch.rand(2).softmax(0),
            torch.randn(2, 2).softmax(1),
            torch.randn(3, 2),
        )
        paths = torch.tensor(list(itertools.product(range(2), repeat=3)))
        joint = initial[paths[:, 0]] * transitions[paths[:, :-1], paths[:, 1:]].prod(1)
        joint *= evidence[torch.arange(3), paths].sum(1).exp()
        posterior = joint / joint.sum()
        torch.testing.assert_close(
            Chain(initial, transitions, counts([3])).smooth(evidence)[:, 1], posterior @ paths.float()
        )
        drawn = Chain(initial, transitions, counts(5000 * [3])).sample(evidence.repeat(5000, 1)).view(-1, 3)
    shares = torch.bincount(drawn @ torch.tensor([4, 2, 1]), minlength=8) / 5000
    torch.testing.assert_close(shares, posterior, atol=0.025, rtol=0)


def test_mini_batch_elbos_average_to_the_full_one(tiny):
    model, batch = tiny
    with Tempered(model.training_weights()):
        parts = [sum(site_terms(model, part).values()) for part in batch.chunks(1)]
        assert sum(parts) / 3 == pytest.approx(sum(site_terms(model, batch).values()), rel=1e-4)


def test_training_weights_reach_the_sites_as_they_reach_the_read_out(tiny):
    model, batch = tiny
    with Tempered(model.training_weights()):
        terms = site_terms(model, batch)
    tempered = model.forward_pass(batch, model.spec.field_weights()).log_likelihood.sum()
    assert sum(terms[site] for site in OBSERVED) == pytest.approx(float(tempered), rel=1e-4)
    assert abs(tempered - model.log_likelihood(batch).sum()) > 1


def test_a_variational_global_counts_its_data_in_full():
    with seeded(0):
        turns, slot = torch.arange(400), torch.arange(400) % 2
        batch = Batch(400, 400, turns, turns, slot, 3 * slot[:, None] + 0.2 * torch.randn(400, 3))
    batch = replace(batch, context=torch.zeros(400, 5, dtype=torch.long))
    spec = DSIHMM(
        slots=Count(2, 2),
        values=Dirichlet(5.0, mode="variational"),
        means=Normal(mode="variational"),
        scales=LogNormal(-2.0, 1.0, mode="variational"),
        embedding_weight=0.01,
    )
    model = start_model(spec, Sizes(values=4, embedding=3, words=2), batch)
    train(model, batch, settings=Training(steps=30, batch_size=400, check_every=30))
    weights, sites = model.training_weights(), model.globals()
    assert (weights["slot_values"], weights["slot_mean"]) == (0.5, 0.01) and "slot_context" not in weights
    assert sites["slot_values"].value.amax(1).tolist() == pytest.approx([205 / 220] * 2, abs=0.015)
    assert sites["slot_scale"].value.mean().item() == pytest.approx(0.2, rel=0.05)


def test_planted_domains_and_slots_are_recovered():
    sizes = Sizes(values=30, embedding=16, words=60)
    with seeded(0):
        truth = DSIHMM(domains=Count(3, 3), slots=Count(6, 6), acts=2, domain_share=0.6).build(sizes)
        truth.emissions.domain_words.start_at(100 * torch.eye(4)[:3].repeat_interleave(15, 1))
        for speaker in (truth.emissions.user, truth.emissions.system):
            speaker.act_words.start_at(100 * torch.eye(4)[[3, 3]].repeat_interleave(15, 1))
            speaker.values.start_at(100 * torch.eye(6).repeat_interleave(5, 1))
            speaker.context.start_at(1e4 * torch.eye(60)[0].expand(5, 6, 60))
            speaker.mean.start_at(torch.randn_like(speaker.mean.loc) / 2)
        drawn = truth.simulate(counts(300 * [6], words=4))
    model = start_model(DSIHMM(slots=Count(6, 6)), sizes, drawn.batch)
    train(model, drawn.batch, settings=Training(steps=20))
    domains = model.domain_posterior(drawn.batch)
    assert domains.shape[1] == 3
    assert adjusted_rand_score(drawn.sites["domain"], domains.argmax(-1)) > 0.85
    assert (
        adjusted_rand_score(drawn.sites["slot"], model.slot_evidence(drawn.batch).logits().argmax(-1)) > 0.9
    )


def test_it_is_plain_pyro(tiny):
    _, batch = tiny
    spec = DSIHMM(values=Dirichlet(1.0, mode="variational"), means=Normal(mode="variational"), acts=2)
    with seeded(0), pyro.get_param_store().scope():
        model = start_model(spec, SIZES, batch)
        before = model.emissions.user.values.loc.clone()
        SVI(model.model, model.guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO()).step(batch)
        assert not model.emissions.user.values.loc.equal(before)
        draws = Predictive(model.model, guide=model.guide, num_samples=3)(batch.unobserved())
        assert draws["value"].shape == (3, batch.candidates)
        trace = poutine.trace(poutine.condition(model.model, {"value": batch.value})).get_trace(
            batch.unobserved()
        )
        assert trace.nodes["value"]["value"].equal(batch.value)
        assert "dialogues" in pyro.render_model(model.model, (batch,)).source


def test_its_priors_are_checked_and_stored():
    spec = DSIHMM(domains=Count(2, 9), transitions=Sticky(0.8, 10, "fixed"))
    assert from_dict(to_dict(spec)) == spec
    torch.testing.assert_close(spec.build(SIZES).transition_matrix(), torch.tensor([[0.9, 0.1], [0.1, 0.9]]))
    with pytest.raises(DSIError, match="stay must be"):
        Sticky(1.0)
    with pytest.raises(DSIError, match="must not exceed"):
        Count(3, 2)


def test_a_long_dialogue_is_cut_into_pieces():
    pieces = counts([2, 7, 1]).in_pieces(3)
    assert (
        pieces.turn_dialogue.tolist() == pieces.reply.turn_dialogue.tolist() == [0, 0, 1, 1, 1, 2, 2, 2, 3, 4]
    )
    assert (pieces.dialogues, pieces.scale) == (5, 1)
