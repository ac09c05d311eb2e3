from dataclasses import replace

import pytest

import dsi_pyro as dsi
from dsi_pyro.diagnostics import Stability


def test_labels_and_shared_junk_play_no_part():
    found = Stability.of([[*"aaaabb", "", ""], [*"yyyyxx", "", ""], [*"pppqq", "", "", ""]])
    assert found.pairs.candidates.tolist() == [6, 6, 6]
    # Of 15 pairs of candidates, 7 share a slot in the first fit, 4 in the third, and 3 in both.
    chance = 7 * 4 / 15
    assert found.pairs.ari.tolist() == pytest.approx([1, *[(3 - chance) / (5.5 - chance)] * 2])
    assert found.slots.lowest.to_dict() == pytest.approx({"a": 3 / 4, "b": 1 / 3})
    assert found.slots.jaccard.to_dict() == pytest.approx({"a": 7 / 8, "b": 2 / 3})


def test_a_slot_that_another_fit_calls_junk_scores_nothing():
    assert Stability.of([["a", "a"], ["", ""]]).slots.jaccard.tolist() == [0]
    assert "keeps no slot" in str(Stability.of([["", ""], ["", ""]]))


def test_fits_of_the_sample(features, gm_fit, base_fit):
    first = gm_fit.schema.slots[0].id
    renamed = replace(gm_fit.reviewed({first: "<i>day"}), features=None)
    found = dsi.stability([renamed, gm_fit, base_fit], dialogues=60)
    assert found.pairs.ari[0] == 1
    assert 0.1 < found.pairs.ari[1] < 0.95
    assert found.slots.jaccard["<i>day"] >= 0.5
    assert "<i>" not in replace(found, slots=found.slots.loc[["<i>day"]])._repr_html_()
    with pytest.raises(dsi.DSIError, match="at least 2 fits"):
        dsi.stability([gm_fit])
