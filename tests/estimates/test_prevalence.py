"""`dsi.prevalence` and `dsi.schema_size` on fits of the synthetic sample."""

from collections import Counter
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import dsi_pyro as dsi
from dsi_pyro.estimates.figures import plot_shares
from dsi_pyro.estimates.sizes import size_intervals


@pytest.fixture(scope="module")
def corpus(state_fit):
    return state_fit.features.corpus


def found(fit):
    return Counter(slot for d in fit.predict() for slot in {slot for turn in d.turns for slot in turn.state})


def kept(fit):
    return [slot for slot in fit.schema.slots if fit.schema.keeps(slot)]


def gold_shares(corpus):
    return pd.DataFrame([dict.fromkeys(d.user_turns[-1].state, 1) for d in corpus]).fillna(0).mean()


@pytest.mark.parametrize("name", ["state_fit", "hmm_fit", "gm_fit", "base_fit"])
def test_without_labels_a_share_is_that_of_the_predictions(name, request):
    fit = request.getfixturevalue(name)
    result = dsi.prevalence(fit, state_draws=1)
    table, counts = result.table, found(fit)
    assert set(table.slot) == {slot.id for slot in kept(fit)}
    assert table.share.tolist() == [counts[slot] / 400 for slot in table.slot]
    assert ((table.low <= table.share) & (table.share < table.high)).all() and not table.corrected.any()
    assert "what the model finds" in str(result) and "or the seed" in result.meaning


def test_the_review_names_merges_and_drops(state_fit):
    first, second, third = (slot.id for slot in kept(state_fit)[:3])
    fit = state_fit.reviewed({first: "both", second: "both", third: False})
    table = dsi.prevalence(fit, state_draws=0).table.set_index("slot")
    assert table.found["both"] == found(fit)["both"] and not {first, second, third} & set(table.index)


def test_labels_name_the_slots_and_bring_the_shares_to_the_gold_ones(state_fit, corpus):
    truth = gold_shares(corpus)
    table = dsi.prevalence(state_fit, labelled=corpus[:100], state_draws=0).table.set_index("slot")
    assert set(table.index[table.corrected]) == set(truth.index)
    table = table.loc[truth.index]
    assert ((table.low <= truth) & (truth <= table.high)).mean() >= 0.8
    assert (table.share - truth).abs().mean() < 0.8 * (gold_shares(corpus[:100]) - truth).abs().mean()


def test_values_go_by_the_labels_spellings(state_fit, corpus):
    result = dsi.prevalence(state_fit, values=True, labelled=corpus, slots="ferry-day", state_draws=0)
    truth = Counter(v for d in corpus for v in {t.state.get("ferry-day", ("",))[0] for t in d.user_turns})
    rows = result.table[result.table.value.isin(truth)]
    assert len(rows) >= 5
    assert rows.share.tolist() == pytest.approx([truth[value] / 400 for value in rows.value], abs=0.003)


def test_a_fit_that_disagrees_widens_that_slots_interval_and_a_repeat_counts_once(state_fit, caplog):
    lost = kept(state_fit)[0].id
    other = replace(state_fit.reviewed({lost: False, kept(state_fit)[1].id: "renamed"}), seed=1)
    alone, both = (dsi.prevalence(state_fit, also=also, state_draws=0) for also in ((), [other, state_fit]))
    assert (both.fits, "given twice" in caplog.text) == (2, True)
    ratio = ((both.table.high - both.table.low) / (alone.table.high - alone.table.low)).set_axis(
        both.table.slot
    )
    assert ratio[lost] > 3 and ratio.drop(lost).max() < 1.2
    assert both.table.share.equals(alone.table.share)


@pytest.fixture(scope="module")
def by_ferry(state_fit, corpus):
    def group(dialogue):
        return "=1+1 $a$" if "ferry-day" in dialogue.user_turns[-1].state else "_other"

    return dsi.prevalence(state_fit, by=group, labelled=corpus[:100], state_draws=0)


def test_contrasts_find_a_difference_that_is_there(by_ferry):
    contrasts = by_ferry.contrasts("_other").set_index("slot")
    assert contrasts.differs["ferry-day"] and contrasts.low["ferry-day"] > 0.8
    # With two groups, a group's difference from the rest is their contrast.
    own = by_ferry.table[by_ferry.table.group != "_other"]
    assert own.difference_low.tolist() == pytest.approx(contrasts.low.tolist(), abs=1e-5)
    assert by_ferry.contrasts().difference.tolist() == pytest.approx((-contrasts.difference).tolist())


def test_users_text_stays_text_and_the_draws_reach_arviz(by_ferry, tmp_path):
    by_ferry.write(tmp_path / "shares.csv")
    written = pd.read_csv(tmp_path / "shares.csv")
    assert set(written.group) == {"'=1+1 $a$", "_other"}
    assert written.difference.tolist() == pytest.approx(by_ferry.table.difference.tolist(), abs=1e-6)
    texts = {text.get_text(): text for text in by_ferry.plot().figure.findobj(Text)}
    assert "_other" in texts and not texts["=1+1 $a$"].get_parse_math()
    by_ferry.to_arviz(tmp_path / "draws.nc")
    share = az.from_netcdf(tmp_path / "draws.nc").posterior["share"].sel(slot="ferry-day", group="_other")
    row = by_ferry.table.query("slot == 'ferry-day' and group == '_other'")
    assert float(share.quantile(0.95)) == pytest.approx(row.high.item())


def test_a_rare_slot_is_not_plotted_before_one_whose_groups_differ_more():
    gaps = {"rare": (0.001, 0.005), "doubtful": (0.07, 0.08), "clear": (0.03, 0.01)}
    table = pd.DataFrame(
        [
            (slot, group, sign * gap, sign * gap - half_width, sign * gap + half_width)
            for slot, (gap, half_width) in gaps.items()
            for group, sign in (("a", 1), ("b", -1))
        ],
        columns=["slot", "group", "difference", "difference_low", "difference_high"],
    ).assign(share=0.2, low=0.1, high=0.3, corrected=False, suggestion="")
    ax = plot_shares(table, 0.9, "channel", None, None, None)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["clear", "doubtful", "rare"]


def test_a_topic_that_starts_in_july_is_pointed_out(state_fit, corpus, rng):
    def time(dialogue):
        has_vet = any(slot.startswith("vet") for slot in dialogue.user_turns[-1].state)
        return f"2024-{rng.integers(7 if has_vet else 1, 13):02}-15 10:00"

    result = dsi.prevalence(state_fit, by=time, period="quarter", labelled=corpus[:100], state_draws=0)
    new = result.new[result.new.slot.isin(result.rows.slot[result.rows.corrected])]
    assert len(new) and new.slot.str.startswith("vet").all() and set(new.since) == {"2024Q3"}
    assert "appear over time" in str(result)
    assert any("vet" in text.get_text() for text in result.plot().get_legend().get_texts())


def test_dialogues_in_which_nothing_is_found_give_shares_of_zero(state_fit):
    quiet = dsi.Corpus(
        dsi.Dialogue(str(i), (dsi.Turn("system", "Hello"),), {"week": i % 2}) for i in range(6)
    )
    assert not dsi.prevalence(state_fit, quiet).table.share.any()
    assert dsi.prevalence(state_fit, quiet, values=True, by="week").table.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 90}, "level"),
        ({"draws": 0}, "draws"),
        ({"state_draws": -1}, "state_draws"),
        ({"also": ["run"]}, "expected fits"),
        ({"slots": ["absent"], "state_draws": 0}, "no slot 'absent'"),
        ({"data": dsi.Corpus([])}, "no dialogues"),
        ({"labelled": dsi.Corpus([dsi.Dialogue("a", (dsi.Turn("user", "Hi"),))])}, "no gold states"),
        ({"labelled": [dsi.Dialogue("a", (dsi.Turn("user", "Hi", {}), dsi.Turn("user", "Bye")))]}, "whole"),
    ],
)
def test_bad_arguments_are_refused(state_fit, options, message):
    with pytest.raises(dsi.DSIError, match=message):
        dsi.prevalence(state_fit, **options)


def test_one_fits_number_of_slots_is_poisson_binomial(rng):
    table = size_intervals([np.r_[np.ones(10), np.full(16, 0.5)]], [4], 0.9, rng)
    assert table.loc["slots"].tolist() == [18, 15, 21]
    assert table.loc["topics"].isna().tolist() == [False, True, True]


def test_several_fits_give_students_predictive_interval(rng):
    table = size_intervals([np.ones(n) for n in (20, 30, 40)], [4, 5, 6], 0.8, rng)
    assert table.loc["slots"].tolist() == pytest.approx([30, 8.2, 51.8], abs=1.3)
    assert table.loc["topics"].tolist() == [5, 3, 7]


def test_a_review_settles_the_number_of_slots(state_fit, hmm_fit):
    names = {slot.id: f"name {n % 3}" for n, slot in enumerate(state_fit.schema.slots)}
    assert dsi.schema_size(state_fit.reviewed(names)).table.expected.tolist() == [
        3,
        len(state_fit.schema.domains),
    ]
    assert dsi.schema_size(hmm_fit).table.expected["slots"] == len(kept(hmm_fit))
    assert "no interval" in str(dsi.schema_size(hmm_fit)) and "which slots give" in str(
        dsi.schema_size(state_fit)
    )
