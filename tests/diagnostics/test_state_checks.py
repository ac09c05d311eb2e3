"""The checks, on fits of DSI-State."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import beta, norm

import dsi_pyro as dsi
from dsi_pyro import priors
from dsi_pyro.diagnostics import Stability, health
from dsi_pyro.diagnostics.rate_doubt import variance_ratio
from dsi_pyro.diagnostics.summaries import summarize
from dsi_pyro.inference import elbo_terms
from dsi_pyro.models import seeded
from dsi_pyro.models.state.simulation import Script, TrueMentions
from dsi_pyro.models.state.slots import Role


@pytest.fixture(scope="module")
def loaded(state_fit, tmp_path_factory):
    state_fit.save(folder := tmp_path_factory.mktemp("run"))
    return dsi.load(folder)


def respecified(fit, **changes):
    model = replace(fit.model.spec, **changes).build(fit.model.sizes)
    model.initialize_from(fit.model, None)
    return replace(fit, model=model)


def kinds(fit, data=None):
    """Return the kinds of fault but misfit, which has tests of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(health, "SIMULATIONS", 2)
        return {finding.kind for finding in dsi.diagnose(fit, data).findings} - {"misfit"}


def test_the_default_fit_is_healthy_and_its_models_limits_are_told(loaded, spans):
    diagnosis = dsi.diagnose(loaded, spans)
    assert diagnosis.healthy and len(diagnosis.passed) == 4
    assert "of 12 statistics" in diagnosis.limits[0]
    assert "one rate at every word" in diagnosis.limits[1] and "turns with no value" in diagnosis.limits[1]
    assert "No fault found" not in str(diagnosis)
    assert len(dsi.diagnose(loaded).skipped) == 1


def test_a_rate_that_is_far_from_the_data_is_a_misfit_and_its_prior_is_named(with_rates, spans, monkeypatch):
    monkeypatch.setattr(health, "SIMULATIONS", 5)
    fit = replace(with_rates(repeats=0.02), features=None)
    (finding,) = dsi.diagnose(fit, spans).findings
    assert finding.kind == "misfit"
    assert "repeats of a filled slot" in finding.message and "`repeats`" in finding.advice


def test_each_fault_is_found(loaded, with_rates, spans):
    slot, history = loaded.schema.slots[0], loaded.history
    (finding,) = dsi.diagnose(with_rates(slot.clusters[0][1], revisions=0.8)).findings[:1]
    assert finding.kind == "revisions"
    assert finding.message.endswith(f": {slot.id} (80%).")
    topics = len(loaded.schema.domains)
    assert kinds(respecified(loaded, topics=priors.Count(1, topics))) == {"truncation"}
    assert not kinds(respecified(loaded, topics=priors.Count(topics, topics)))
    for made in history.moves[:1], history.moves[:-1]:
        assert kinds(replace(loaded, history=replace(history, moves=made))) == {"convergence"}
    rising = replace(history, held_out={"elbo": list(map(float, history.steps))}, stopped="budget")
    assert kinds(replace(loaded, history=rising)) == {"convergence"}
    ferry = dsi.Corpus([dsi.Dialogue("d", (dsi.Turn("user", "A ferry crossing for 3 passengers"),))])
    assert kinds(loaded, ferry) == {"dead", "dominant"}
    assert all("topics=Count" in found.advice for found in dsi.diagnose(loaded, ferry).findings[:2])


def test_the_likelihood_is_just_above_the_elbo_and_adds_over_dialogues(state_fit, spans, with_rates):
    model, batch = state_fit.model, spans.batch
    scores = model.log_likelihood(batch)
    gap = float(scores.sum()) / batch.turns - elbo_terms(model, batch, with_globals=False)["elbo"]
    assert -0.05 < gap < 0.3
    some = torch.tensor([7, 3])
    torch.testing.assert_close(model.log_likelihood(batch.select(some)), scores[some], rtol=1e-5, atol=0)
    assert with_rates(revisions=1.0).model.log_likelihood(batch).sum() < scores.sum()


def test_only_what_is_comparable_is_compared(state_fit, loaded, with_rates, base_fit):
    result = dsi.compare({"revising": with_rates(revisions=1.0), "fitted": loaded})
    assert list(result.table.index) == ["fitted", "revising"]
    assert result.dialogues == state_fit.features.reserved.dialogues
    assert str(result).startswith("Composite log likelihood")
    with pytest.raises(dsi.DSIError, match=r"DSI-State has a composite likelihood .* than DSI-base's"):
        dsi.compare([base_fit, state_fit])
    other = respecified(state_fit, powers=replace(state_fit.model.spec.powers, nearby=0.123))
    with pytest.raises(dsi.DSIError, match=r"different powers \(nearby\)"):
        dsi.compare([state_fit, other])


def test_mentions_are_paired_by_their_places():
    first = {(0, 0, 0, 4): "a", (0, 1, 0, 4): "a", (1, 0, 2, 9): "b", (1, 0, 10, 12): "b"}
    second = {(1, 0, 10, 12): "y", (1, 0, 5, 9): "y", (0, 1, 0, 4): "x", (0, 0, 0, 4): "x"}
    found = Stability.paired([first, second])
    assert found.pairs.loc[0, ["candidates", "shared", "shared_ari"]].tolist() == [5, 3, 1]
    assert found.agreement == pytest.approx((1 - 0.4) / (2 - 0.4))
    assert found.slots.jaccard.to_dict() == pytest.approx({"a": 1, "b": 1 / 3})


@pytest.mark.usefixtures("without_wording")
def test_stability_between_seeds_and_between_models(state_fit, loaded, base_fit):
    other = dsi.fit(state_fit.features, seed=1)
    same, seeds, models = dsi.stability([loaded, state_fit, other, base_fit], dialogues=60).pairs.ari[:3]
    assert same == 1
    assert 0.1 < models < seeds < 1
    assert seeds > 0.75


def test_refitting_calibrates_other_dialogues(state_fit):
    naming, scored = (state_fit.features.select(range(first, first + 120)) for first in (0, 120))
    raw = state_fit.with_readout(temperature=8.0, ceiling=0.6, threshold=0.1)
    before, after = (
        dsi.calibration(f, name_on=naming, score=scored).ece for f in (raw, dsi.calibrate(raw, naming))
    )
    assert after < 0.06 < 0.2 < before


def test_statistics_of_a_script_counted_by_hand(state_fit):
    role = state_fit.model.slots.inventory.slot_role
    (a, b, *_), (request, *_) = ((role == own).nonzero()[:, 0].tolist() for own in (Role.VALUE, Role.REQUEST))
    rows = [(0, a, 5, 1), (0, b, 0, 2), (1, a, 5, 1), (1, a, 0, 2), (2, request, 7, 3), (3, a, 5, 1)]
    turn, slot, string, key = torch.tensor(rows).T
    batch = dsi.models.Batch(2, 2, torch.tensor([0, 0, 0, 1]), turn[:0])
    with seeded(0):
        script = Script.of(state_fit.model.simulate(state_fit.features.select([0]).batch).batch)
    mentions = TrueMentions(turn, slot, slot, string, key, slot.bool())
    script = script._replace(topic=torch.tensor([0, 0, 1, 0]), mentions=mentions)
    assert summarize(state_fit.model, script.into(batch)).statistics == pytest.approx(
        {
            "slots filled in a dialogue": 3 / 2,
            "revisions of a filled slot": 1 / 3,
            "repeats of a filled slot": 1 / 3,
            "share of turns with no value": 1 / 4,
            "share of values in a dialogue's first turn": 3 / 5,
            "share of values that another slot had first": 1 / 5,
            "share of values that don't recur": 2 / 5,
            "distinct values": 2,
            "share of the 10 commonest values": 1,
            "distinct pairs of slots in a turn": 2,
            "share of a turn's pairs in one slot": 1 / 2,
            "share of turns that change domain": 1 / 2,
        }
    )


def test_a_predictive_check_shows_a_wrong_rate(state_fit, loaded, with_rates, spans):
    revisions, fills = "revisions of a filled slot", "slots filled in a dialogue"
    check = dsi.predictive_check(loaded, spans, draws=10)
    wrong = dsi.predictive_check(with_rates(revisions=0.9), spans, draws=10).table()
    assert wrong.low[revisions] > 2 * wrong.observed[revisions]
    assert check.table()["median"][revisions] == pytest.approx(check.observed[revisions], rel=0.75)
    a, b = (slot.id for slot in loaded.schema.slots[:2])
    merged = dsi.predictive_check(loaded.reviewed({a: "thing", b: "thing"}), spans, draws=1).by_slot.observed
    assert len(merged) == len(check.by_slot) - 1
    assert merged["thing"] >= check.by_slot.observed[[a, b]].max()
    assert set(check.by_slot.index) == {slot.id for slots in loaded.schema.kept for slot in slots}
    prior = dsi.predictive_check(loaded, spans, kind="prior", draws=3)
    assert prior.replicated[fills].max() < check.replicated[fills].min()
    with pytest.raises(dsi.DSIError, match="finds no value"):
        dsi.predictive_check(loaded, dsi.Corpus([dsi.Dialogue("d", (dsi.Turn("user", "It is."),))]), draws=1)


def test_intervals_of_rates_and_values(loaded, base_fit):
    slot, sites = loaded.schema.slots[0], loaded.model.globals()
    k = slot.clusters[0][1]
    rates = dsi.rate_intervals(loaded, slots=[slot.id], level=0.5).set_index("rate")
    no, yes = sites["slot_revisions"].posterior().base_dist.concentration[k].tolist()
    keep, revise = loaded.model.spec.revisions.concentration
    assert rates.loc["revision", "probability":"prior_high"].tolist() == pytest.approx(
        [x for a, b in ((yes, no), (revise, keep)) for x in (a / (a + b), *beta.ppf([0.25, 0.75], a, b))],
        rel=1e-4,
    )
    point = respecified(loaded, revisions=priors.Dirichlet((9.0, 1.0)))
    assert dsi.rate_intervals(point).query("rate == 'revision'").low.isna().all()
    assert "Revisions" in dsi.diagnose(point).skipped[0]
    with pytest.raises(dsi.DSIError, match="DSI-base has no rates"):
        dsi.rate_intervals(base_fit)

    counted = dsi.value_intervals(loaded, slots=[slot.id], top=1).iloc[0]
    assert (counted.value, counted.source) == (next(iter(slot.values)), "counts")
    with pytest.raises(dsi.DSIError, match="strings=Centred"):
        dsi.value_intervals(loaded, source="guide")
    variational = respecified(loaded, strings=priors.Centred(mode="variational"))
    guided = dsi.value_intervals(variational, slots=[slot.id], top=30).set_index("value")
    assert guided.source[counted.value] == "guide"
    assert guided.low[counted.value] < counted.probability < guided.high[counted.value]
    assert guided.probability["(a new value)"] == pytest.approx(
        sites["slot_strings"].value[k, 0].item(), rel=1e-3
    )


def test_the_export_is_labelled_and_survives_netcdf(loaded, spans, tmp_path):
    few = spans.select(range(8))
    exported = dsi.to_arviz(loaded, few, draws=2, limit=7, path=tmp_path / "fit.nc")
    stored = az.from_netcdf(tmp_path / "fit.nc")
    predictive = "prior_predictive", "posterior_predictive", "observed_data"
    for group in ("prior", "posterior", *predictive, "log_likelihood"):
        assert stored[group].equals(exported[group])
        assert not any("_dim_" in axis for axis in stored[group].dims)
        assert all(index.is_unique for index in stored[group].indexes.values())
    posterior = stored["posterior"]
    assert set(loaded.model.globals()) | {"slot_share", "domain_share"} == set(posterior.data_vars)
    numbers = [
        loaded.schema.by_id[slot.split()[-1].strip("()")].clusters[0][1] for slot in posterior.slot.values
    ]
    columns = [loaded.featurizer.vocabulary.values.index(entry) for entry in posterior.entry.values]
    whole = loaded.model.globals()["slot_strings"].value.detach().numpy()
    np.testing.assert_array_equal(posterior["slot_strings"][0, 0], whole[numbers][:, columns])
    assert (posterior["slot_fills"].sel(outcome="yes").std("draw") > 0).all()
    density = stored["log_likelihood"]["log_density"]
    np.testing.assert_allclose(density[0, 0], loaded.model.log_likelihood(few.batch), rtol=0.05)


def test_a_fit_with_no_slot_is_checked_like_any_other(state_fit, tmp_path):
    spec, few = state_fit.model.spec, state_fit.features.select(range(10))
    spec = replace(spec, slot_log_odds=-100.0, search=replace(spec.search, moves=""))
    empty = dsi.fit(state_fit.features, spec, training=dsi.Training(steps=1))
    assert not empty.schema.slots
    assert "no slots" in kinds(empty, few)
    assert not any(turn.state for dialogue in dsi.simulate(empty, few) for turn in dialogue.user_turns)
    assert dsi.to_arviz(empty, few, draws=1)["posterior"].sizes["slot"] == 0
    assert len(dsi.compare([empty, state_fit]).table) == 2
    assert "Not shown: there are no slots" in dsi.write_report(empty, tmp_path / "a.html", few).read_text()


def test_rates_under_a_prior_that_is_no_dirichlet(loaded):
    fit = respecified(loaded, revisions=priors.Distribution("SoftmaxNormal", loc=(2.0, 0.0), scale=0.5))
    site, (a, b) = fit.model.globals()["slot_revisions"], loaded.schema.slots[:2]
    counts = torch.zeros_like(site.loc)
    counts[a.clusters[0][1]] = torch.tensor([200.0, 800.0])
    site.start_at(counts)
    rates = dsi.rate_intervals(fit, slots=[a.id, b.id]).query("rate == 'revision'")
    learned, untouched = rates.itertuples()
    assert learned.low < 0.79 < learned.high < 0.83
    assert learned.prior_weight < 0.05 and untouched.prior_weight == 1
    ends = expit(norm.ppf([0.05, 0.95], -2, 0.5 * 2**0.5))
    assert [untouched.prior_low, untouched.prior_high] == pytest.approx(ends, rel=0.1)
    assert "revisions" in kinds(fit)


def test_dialogues_widen_the_rates_that_rest_on_doubtful_mentions(loaded, spans):
    known, doubted = (dsi.rate_intervals(loaded, data) for data in (None, spans))
    growth = (doubted.high - doubted.low) / (known.high - known.low)
    assert doubted.probability.equals(known.probability)
    assert growth.min() > 0.999 and growth[known.rate == "fill"].max() > 1.1
    assert (growth[known.rate == "uptake"] == 1).all()


def test_a_shared_departure_grows_with_the_corpus_and_noise_does_not():
    counts = torch.tensor([[900.0, 100.0]] * 2)
    events = torch.tensor([[3.0, 3.0], [3.0, -3.0]])  # the first slot's is shared, and the second's is noise
    departures = torch.stack([-events, events], -1)
    for times in 1, 10:
        ratios = variance_ratio(times * counts, counts, departures)
        assert ratios.tolist() == pytest.approx([1 + times * 9 / 90, 1 + 18 / 90])
