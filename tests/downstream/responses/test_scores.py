import numpy as np
import pytest
import sacrebleu

from dsi_pyro import Corpus, Dialogue, Turn
from dsi_pyro.downstream import Acts, Reply, score_replies
from dsi_pyro.downstream.common.replies import tokenize
from dsi_pyro.downstream.responses import state_comparison

ASKED = Turn("user", "Well?")
FARE = Turn(
    "system", "The fare is $12, all told.", acts=("ferry-inform-fare",), spans=((12, 15, "ferry-fare"),)
)
BYE = Turn("system", "Have a very good day!", acts=("general-bye-none",), spans=())


def test_scores_are_those_worked_out_by_hand_and_by_sacrebleu():
    corpus = Corpus([Dialogue("a", (ASKED, FARE, ASKED)), Dialogue("b", (ASKED, BYE))])
    fare = Reply(
        Acts.parse(["ferry-inform-fare", "ferry-inform-pier"]),
        (*tokenize("the fare is"), " [ferry-fare]", " at", " [ferry-pier]"),
    )
    bye = Reply(Acts(("general",), ("more",), ()), tuple(tokenize("Have a very good trip!")))
    table = score_replies(corpus, [[fare, fare], [bye]])  # the turn with no reply isn't scored
    bleu = sacrebleu.corpus_bleu(
        ["the fare is X at Y", "Have a very good trip!"],
        [["The fare is X, all told.", BYE.text]],
        lowercase=True,
    )
    assert table.estimate.tolist() == pytest.approx([400 / 6, 400 / 6, 400 / 6, 200 / 3, bleu.score])
    # A resample of two dialogues has one of them twice in half of all cases.
    assert table.loc["act recall", ["low", "high"]].tolist() == pytest.approx([100 / 3, 100])
    assert table.loc["act precision", ["low", "high"]].tolist() == pytest.approx([50, 75])
    assert "case:lc" in table.attrs["bleu"]


def test_acts_alone_get_no_bleu():
    table = score_replies(Corpus([Dialogue("b", (ASKED, BYE))]), [[Reply(Acts.parse(BYE.acts))]])
    assert table.estimate.to_dict() == {"act precision": 100, "act recall": 100, "act F1": 100}


def test_the_share_is_paired_and_needs_a_gap():
    none = np.random.default_rng(0).normal(60, 5, (200, 1)).repeat(5, 1)
    share = state_comparison._tables({"none": none, "fit": none + 1, "gold": none + 4})["fit"].loc[
        state_comparison.SHARE
    ]
    assert share.tolist() == pytest.approx([25, 25, 25])
    unsure = state_comparison._tables({"none": none, "fit": none + 1, "gold": none[::-1] + 4})["fit"]
    assert unsure.loc[state_comparison.SHARE].isna().all() and unsure.low[
        state_comparison.GAIN
    ] == pytest.approx(1)
