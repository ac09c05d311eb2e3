from dataclasses import replace

import pytest
import torch
from scipy.stats import beta, binomtest

import dsi_pyro as dsi
from dsi_pyro.states.schema import Decision


@pytest.fixture
def planted_slot(features, base_fit):
    """Return a maker of fits with one slot, over clusters whose Dirichlet posteriors are known."""
    spec = dsi.DSIBase(slots=2, values=dsi.priors.Dirichlet(1e-4, mode="variational"))
    model, counts = spec.build(features.sizes), torch.zeros(2, features.sizes.values)
    counts[0, 10], counts[0, 11], counts[1, 12] = 30, 10, 1000
    model.globals()["slot_values"].start_at(counts)
    entries = features.featurizer.vocabulary.values[10:13]

    def make(clusters, mentions):
        values = dict(zip(entries, mentions, strict=False))
        slot = replace(base_fit.schema.slots[0], clusters=clusters, values=values, count=sum(mentions))
        return replace(base_fit, model=model, schema=replace(base_fit.schema, slots=[slot]), features=None)

    return make, entries


def test_one_cluster_has_its_beta_marginals(planted_slot):
    make, entries = planted_slot
    fit = make([(0, 0)], [6, 2])
    row = dsi.value_intervals(fit, top=1).iloc[0]
    assert (row.value, row.source) == (entries[0], "guide")
    assert [row.probability, row.low, row.high] == pytest.approx(
        [0.75, *beta.ppf([0.05, 0.95], 30, 10)], abs=0.01
    )
    row = dsi.value_intervals(fit, top=1, source="counts", level=0.5).iloc[0]
    assert [row.probability, row.low, row.high] == pytest.approx([0.75, *binomtest(6, 8).proportion_ci(0.5)])


def test_clusters_are_mixed_by_their_share_of_the_slot_and_not_by_their_size(planted_slot):
    make, entries = planted_slot
    table = dsi.value_intervals(make([(0, 0), (0, 1)], [60, 20, 5]), top=3)
    assert table.value.tolist() == entries
    assert table.probability.tolist() == pytest.approx([60 / 85, 20 / 85, 5 / 85], abs=0.005)


def test_a_point_estimate_has_intervals_from_counts(hmm_fit):
    table = dsi.value_intervals(hmm_fit)
    assert list(table.slot.unique()) == [slot.id for slot in hmm_fit.schema.slots if slot.role == "slot"]
    assert ((table.low < table.probability) & (table.probability <= table.high)).all()
    for arguments, message in [
        ({"source": "guide"}, "variational"),
        ({"slots": ["nothing"]}, "no slot 'nothing'"),
        ({"level": 90}, "between 0 and 1"),
    ]:
        with pytest.raises(dsi.DSIError, match=message):
            dsi.value_intervals(hmm_fit, **arguments)


@pytest.fixture
def areas(hmm_fit):
    """A fit with a slot that is always "centre", and another with the other areas."""
    values = {"centre": 62}, {"north": 30, "south": 8}
    slots = [
        replace(slot, values=own, count=sum(own.values()))
        for slot, own in zip(hmm_fit.schema.slots, values, strict=False)
    ]
    return replace(hmm_fit, schema=replace(hmm_fit.schema, slots=slots)), *(slot.id for slot in slots)


def test_merged_slots_are_one_whichever_way_they_are_asked_for(areas):
    fit, a, b = areas
    merged = fit.reviewed({a: "area", b: "area"})
    table = dsi.value_intervals(merged)
    assert table[["slot", "name", "value", "probability"]].to_numpy().tolist() == [
        [a, "area", "centre", 0.62],
        [a, "area", "north", 0.3],
        [a, "area", "south", 0.08],
    ]
    assert table.low[0] < 0.55 and 0.69 < table.high[0] < 0.75
    for slots in ["area"], [b], [a, b, "area"]:
        assert dsi.value_intervals(merged, slots=slots).equals(table)


def test_a_constant_is_the_value_and_a_dropped_part_is_left_out(areas):
    fit, a, b = areas
    table = dsi.value_intervals(fit.reviewed({a: "area", b: Decision("area", constant="outskirts")}))
    assert dict(zip(table.value, table.probability, strict=True)) == {"centre": 0.62, "outskirts": 0.38}
    table = dsi.value_intervals(fit.reviewed({a: "area", b: Decision("area", keep=False)}), slots=["area"])
    assert table.probability.tolist() == [1]


def test_the_guides_interval_counts_the_doubt_about_merged_slots_shares(planted_slot):
    make, entries = planted_slot
    fit = make([(0, 0)], [28, 10])
    other = replace(fit.schema.slots[0], id="other", clusters=[(0, 1)], values={entries[2]: 62}, count=62)
    fit = replace(fit, schema=replace(fit.schema, slots=[*fit.schema.slots, other]))
    row = dsi.value_intervals(fit.reviewed(dict.fromkeys(fit.schema.by_id, "area")), top=1).iloc[0]
    assert (row.value, row.source) == (entries[2], "guide")
    assert [row.probability, row.low, row.high] == pytest.approx(
        [0.62, *beta.ppf([0.05, 0.95], 62, 38)], abs=0.01
    )


def test_the_guide_of_a_prior_that_is_no_dirichlet(planted_slot, features):
    make, entries = planted_slot
    prior = dsi.priors.Distribution("SoftmaxNormal", loc=0.0, scale=3.0)
    model, counts = (
        dsi.DSIBase(slots=2, values=prior).build(features.sizes),
        torch.zeros(2, features.sizes.values),
    )
    counts[0, 10], counts[0, 11] = 3000, 1000
    model.globals()["slot_values"].start_at(counts)
    row = dsi.value_intervals(replace(make([(0, 0)], [6, 2]), model=model), top=1).iloc[0]
    assert (row.value, row.source) == (entries[0], "guide")
    assert 0.7 < row.low < row.probability < row.high < 0.8
