import pytest

import dsi_pyro as dsi
from dsi_pyro.diagnostics import Calibration
from dsi_pyro.evaluation import SlotName
from dsi_pyro.states.predictions import DialoguePrediction, Mention, TurnPrediction


def test_which_candidates_count_and_which_are_right():
    state = {"day": ("friday",), "parking": ("yes",)}
    turns = [
        (state, [("s0", "friday", 1.0), ("s1", "garage", 0.9), ("s0", "monday", 0.1), ("junk", "hi", 1.0)]),
        (None, [("s0", "friday", 0.5)]),
        (state, [("s0", "friday", 0.95)]),
    ]
    gold = dsi.Corpus([dsi.Dialogue("d", tuple(dsi.Turn("user", "", state) for state, _ in turns))])
    predicted = [TurnPrediction({}, {}, [Mention(v, 0, 0, s, p, v) for s, v, p in said]) for _, said in turns]
    names = {"s0": SlotName("day", None, 1), "s1": SlotName("parking", "yes", 1)}
    found = Calibration.of(gold, [DialoguePrediction("d", predicted)], names)
    assert found.candidates == 5
    assert found.mentions.right.tolist() == [True, True, False, False]
    assert found.mentions.in_state.tolist() == [True, True, False, True]
    assert found.curve["count"].to_dict() == {1: 1, 9: 3}
    assert found.curve.loc[1, ["low", "high"]].tolist() == pytest.approx([0, 0.975])
    assert found.ece == pytest.approx((0.1 + 3 * (0.95 - 2 / 3)) / 4)
    assert found.brier == pytest.approx((0.1**2 + 0.1**2 + 0.95**2) / 4)
    assert "4 of 5 candidates" in str(found)
    with pytest.raises(dsi.DSIError, match="gold name"):
        Calibration.of(gold, [DialoguePrediction("d", predicted)], {})


def test_refitting_calibrates_other_dialogues(features, base_fit):
    naming, scored = features.select(range(150)), features.select(range(150, 300))
    raw = base_fit.with_readout(temperature=1.0, ceiling=1.0, threshold=0.5)
    refitted = dsi.calibrate(raw, naming)
    before, after = (dsi.calibration(fit, name_on=naming, score=scored).ece for fit in (raw, refitted))
    assert after < 0.1 < before
    assert refitted.readout.threshold == pytest.approx(refitted.readout.ceiling / 2, abs=0.001)
    with pytest.raises(dsi.DSIError, match="also naming dialogues"):
        dsi.calibration(raw, name_on=naming, score=naming)
