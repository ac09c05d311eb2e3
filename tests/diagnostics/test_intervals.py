from dataclasses import replace

import pytest
import torch
from scipy.stats import beta

import dsi_pyro as dsi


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
    assert [row.probability, row.low, row.high] == pytest.approx([0.75, *beta.ppf([0.25, 0.75], 6.5, 2.5)])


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
