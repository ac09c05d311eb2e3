"""The mathematics of DSI-State, and what its priors do."""

import math
from itertools import product

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Trace_ELBO

import dsi_pyro as dsi
from dsi_pyro.core.lattice import Turns
from dsi_pyro.inference import elbo_terms, start_model
from dsi_pyro.models import seeded
from dsi_pyro.models.state.distributions import Tracking
from dsi_pyro.models.state.filtering import BACKGROUND, EMPTY
from dsi_pyro.models.state.grouping import majority
from dsi_pyro.models.state.merging import log_law
from dsi_pyro.models.state.segmentation import Intervals, marginals
from dsi_pyro.models.weights import load_tensors, stored_tensors

SPANS = Intervals(*np.array([[0, 0, 1], [0, 0, 2], [0, 1, 3], [0, 2, 3], [0, 3, 5], [1, 0, 2], [1, 1, 2]]).T)
WEIGHT = np.array([0.3, 1.2, -0.5, 0.8, -2.0, 0.1, 0.6])


def enumerated():
    total, present = 0.0, np.zeros(len(WEIGHT))
    for choice in map(np.array, product([False, True], repeat=len(WEIGHT))):
        words = [
            (t, i)
            for t, first, end in zip(*(x[choice] for x in SPANS), strict=True)
            for i in range(first, end)
        ]
        if len(words) == len(set(words)):
            total += (weight := math.exp(WEIGHT[choice].sum()))
            present += weight * choice
    return present / total, math.log(total)


def test_the_forward_pass_sums_over_every_segmentation():
    probability, forward = marginals(SPANS, WEIGHT)
    expected, log_total = enumerated()
    assert probability == pytest.approx(expected)
    assert forward.total[[0, -1]].sum() == pytest.approx(log_total)


def test_drawn_segmentations_have_those_marginals():
    _, forward = marginals(SPANS, WEIGHT)
    with seeded(0):
        assert np.mean([forward.draw() for _ in range(3000)], 0) == pytest.approx(enumerated()[0], abs=0.03)


def test_the_law_joins_groups_that_exclude_each_other_and_parts_those_that_meet():
    def gain(filled, values):
        return log_law(filled, values, 200, (9, 1)) - 2 * log_law(100, 100, 200, (9, 1))

    assert gain(200, 200) > 50 and gain(100, 200) < -50


@pytest.fixture(scope="module")
def few(state_fit):
    return state_fit.features.training.select(torch.arange(30)).as_corpus()


def traces(model, batch, seed=0):
    with seeded(seed), pyro.get_param_store().scope(), model.frozen():
        guide = poutine.trace(model.guide).get_trace(batch)
        return poutine.trace(poutine.replay(model.model, guide)).get_trace(batch), guide


def test_the_guide_is_the_models_posterior_in_a_turn_with_one_mention(state_fit, few):
    """Between two labellings, the joint and the guide then differ by the same log ratio."""
    model = state_fit.model
    batch = few.regrouped(torch.arange(few.turns)).as_corpus()
    values = {name: site.value.detach() for name, site in model.globals().items()}
    checked = 0
    for number in range(60):
        one = batch.select(torch.tensor([number])).as_corpus()
        guide = Tracking(model.evidence(), Turns.of(one), model.topics.smoothed(one).argmax(-1))
        options = guide.options
        if len(options.span.unique()) != 1:
            continue
        nothing = torch.full(guide.event_shape, BACKGROUND)
        something = nothing.index_put((options.span[:1],), options.slot[:1])

        def joint(label, one=one):
            with pyro.get_param_store().scope(), model.frozen():
                trace = poutine.trace(poutine.condition(model.model, values | {"mentions": label})).get_trace(
                    one
                )
                trace.compute_log_prob(lambda name, site: name not in values)
            return sum(float(site.get("log_prob_sum", 0)) for site in trace.nodes.values())

        ratio = float(guide.log_prob(something) - guide.log_prob(nothing))
        # The guide ignores that the slot is full, and so has another rate, in the words after the mention.
        law, (words, spans), slot = model.evidence().law, Turns.of(one).user, options.slot[0]
        later = len(words) - int(spans.first[options.span[0]]) - 1
        ignored = later * (law.fill - law.revise - law.repeat)[slot].item()
        assert joint(something) - joint(nothing) == pytest.approx(ratio + ignored, abs=0.01)
        checked += 1
    assert checked > 5


def test_the_state_is_the_last_value_that_each_slot_was_given(state_fit, few):
    joint, guide = traces(state_fit.model, few)
    label, state, spans = (
        guide.nodes["mentions"]["value"],
        joint.nodes["state"]["value"],
        Turns.of(few).user.spans,
    )
    held = {}
    for turn, position in enumerate(few.positions().tolist()):
        held = held if position else {}
        own = (spans.turn == turn) & (label != BACKGROUND)
        held |= zip(label[own].tolist(), spans.key[own].tolist(), strict=True)
        assert {k: key for k, key in enumerate(state[turn].tolist()) if key != EMPTY} == held
    assert (state != EMPTY).any()


def test_a_mini_batch_scales_every_local_site(state_fit, few):
    whole, part = (traces(state_fit.model, batch)[0] for batch in (few, few.drawn_from(90)))
    for trace in whole, part:
        trace.compute_log_prob()
    for name in ("topic_evidence", "mentions", "value", "context", "marks", "background"):
        assert float(part.nodes[name]["log_prob_sum"]) == pytest.approx(
            3 * float(whole.nodes[name]["log_prob_sum"])
        )


def copy_of(model):
    copy = model.spec.build(model.sizes)
    load_tensors(copy, stored_tensors(model))
    return copy


def test_natural_steps_raise_the_held_out_elbo_of_a_blurred_model(state_fit):
    model, features = copy_of(state_fit.model), state_fit.features
    for site in model.slots.sites:
        site.start_at(0.01 * (site.loc.exp() - site.concentration).clamp(min=0))
    before = elbo_terms(model, features.stopping, with_globals=False)["elbo"]
    for _ in range(3):
        model.natural_step(features.training, 1.0)
    assert elbo_terms(model, features.stopping, with_globals=False)["elbo"] > before + 1


def test_plain_pyro_svi_takes_a_step(state_fit, few):
    model = copy_of(state_fit.model)
    before = model.globals()["slot_fills"].loc.detach().clone()
    with seeded(0), pyro.get_param_store().scope():
        loss = SVI(model.model, model.guide, pyro.optim.Adam({"lr": 0.01}), Trace_ELBO()).step(few)
    after = model.globals()["slot_fills"].loc
    assert math.isfinite(loss) and after.isfinite().all() and not after.equal(before)


def value_slots(features, spec):
    model = start_model(spec, features.sizes, features.stored_training())
    return sum(map(len, dsi.Fit.from_model(model, features).schema.kept))


@pytest.mark.usefixtures("without_wording")
def test_the_prior_on_the_number_of_slots_moves_their_number(fewer_spans):
    fewer, usual, more = (value_slots(fewer_spans, dsi.DSIState(slot_log_odds=x)) for x in (-3, 0, 3))
    assert fewer < usual < more


@pytest.mark.usefixtures("without_wording")
def test_the_prior_on_revisions_moves_how_often_slots_are_revised(fewer_spans):
    def revisions(concentration):
        spec = dsi.DSIState(revisions=dsi.priors.Dirichlet(concentration))
        predictions = dsi.fit(fewer_spans, spec, training=dsi.Training(steps=4)).predict()
        pairs = (pair for each in predictions for pair in zip(each.turns, each.turns[1:], strict=False))
        return sum(len(before.state.keys() & after.update.keys()) for before, after in pairs)

    assert revisions((1e6, 1.0)) < 0.8 * revisions((1.0, 1.0))


def test_mentions_go_together_if_most_votes_put_them_so():
    fused, apart, cut = [0] * 8, [0] * 4 + [1] * 4, [1, 1, 1, 2] + [0] * 4
    assert majority(torch.tensor([fused, apart, cut]).T, least=3).tolist() == [1] * 4 + [0] * 4


def test_taken_offers_must_be_said_again_more_often():
    with pytest.raises(dsi.DSIError, match="said_again"):
        dsi.DSIState(said_again=(0.5, 0.5))
