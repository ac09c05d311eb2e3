from dataclasses import dataclass, field, replace

import pandas as pd
import pyro.distributions as dist
import pytest

import dsi_pyro as dsi
from dsi_pyro import priors
from dsi_pyro.core.settings import Spec
from dsi_pyro.estimates import find_priors
from dsi_pyro.estimates.alternatives import alternatives_to
from dsi_pyro.estimates.refitting import SEED, Sensitivity, beyond_seeds


@dataclass(frozen=True)
class Part(Spec):
    rates: priors.Dirichlet = field(default=priors.Dirichlet((9.0, 1.0)))
    width: int = 3


@dataclass(frozen=True)
class Own(Spec):
    part: Part = field(default=Part())
    means: priors.Normal = field(default=priors.Normal(1.0, 3.0))
    pinned: priors.Normal = field(default=priors.Normal(mode="fixed"))
    extra_log_odds: float = 0.5
    seeds: tuple = (priors.Seed("day", ("monday",)),)


def test_a_users_own_priors_are_found_and_each_is_changed_alone():
    made, unvaried = alternatives_to(Own(), None)
    assert [each.spec for each in made] == [
        Own(part=Part(priors.Dirichlet((0.9, 0.1)))),
        Own(part=Part(priors.Dirichlet((90.0, 10.0)))),
        Own(means=priors.Normal(1.0, 1.0)),
        Own(means=priors.Normal(1.0, 9.0)),
        Own(extra_log_odds=-0.5),
        Own(extra_log_odds=1.5),
        Own(seeds=()),
    ]
    assert unvaried == ["pinned"] and made[0][:2] == ("part.rates", "concentration ÷ 10")


def test_any_distribution_is_rescaled_through_the_prior_on_its_scale():
    def means(scale):
        return priors.Distribution("StudentT", df=4, scale=priors.Distribution("HalfNormal", scale=scale))

    made, _ = alternatives_to(dsi.DSIHMM(means=means(3.0)), "means")
    assert [(each.change, each.spec.means) for each in made] == [
        ("scale ÷ 3", means(1.0)),
        ("scale × 3", means(9.0)),
    ]


@pytest.mark.parametrize(
    ("spec", "some"),
    [
        (dsi.DSIState(), {"revisions", "contexts", "slot_log_odds", "topic_priors.transitions"}),
        (dsi.DSIHMM(), {"transitions", "values", "means"}),
        (dsi.DSIGM(prior=priors.StickBreaking()), {"prior", "prior.means", "values"}),
        (dsi.DSIBase(), {"prior", "scales"}),
    ],
)
def test_every_model_has_usual_alternatives(spec, some):
    made, _ = alternatives_to(spec, None)
    assert some <= {each.prior for each in made} <= find_priors(spec).keys()
    assert all(each.spec != spec for each in made)


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (["absent"], "no prior 'absent'"),
        ({"part.absent": [1]}, "Part has no setting 'absent'"),
        ("pinned", "no usual alternatives"),
    ],
)
def test_bad_alternatives_are_refused(wanted, message):
    with pytest.raises(dsi.DSIError, match=message):
        alternatives_to(Own(), wanted)


@pytest.mark.usefixtures("without_wording")
def test_a_change_that_matters_stands_out_and_no_change_moves_nothing(hmm_fit):
    spec = hmm_fit.model.spec
    alternatives = {"same": spec, "slots": [priors.Count(2, 2)]}
    loaded, part = replace(hmm_fit, features=None), dsi.sample(100)

    def by(dialogue):
        return "pet" if "vet-animal" in dialogue.user_turns[-1].state else "other"

    result = dsi.sensitivity(
        loaded, part, alternatives=alternatives, by=by, seeds=1, training=dsi.Training(steps=2)
    )
    _, seed, same, few = result.table.itertuples()
    assert (same.agreement, same.largest_shift, same.beyond_seeds) == (1, 0, False)
    assert few.agreement < seed.agreement < 1 and few.mean_shift > seed.mean_shift and few.beyond_seeds
    assert "more than every seed: slots." in " ".join(str(result).split()) and "values" in result.unvaried
    rows = [label.get_text() for label in result.plot().get_yticklabels()]
    assert rows == ["other seeds", "slots: Count(least=2, most=2)", "same"]
    assert "share of dialogues" in result.plot(result.shares.columns[0]).get_xlabel()

    with_pet, without = (result.differences.xs(group, axis=1, level="group") for group in ("pet", "other"))
    pets = with_pet.iloc[0].idxmax()
    assert with_pet[pets].iloc[0] > 0.8 and with_pet.to_numpy() == pytest.approx(-without.to_numpy())
    assert same.difference_shift == 0 and few.difference_shift > seed.difference_shift
    assert result.plot(pets, "pet").lines[0].get_xdata()[0] == with_pet[pets].iloc[0]
    with pytest.raises(dsi.DSIError, match="one of the groups"):
        result.plot(pets, "nobody")
    with pytest.raises(dsi.DSIError, match="all have the same 'group'"):
        dsi.sensitivity(loaded, part, alternatives=alternatives, by=lambda _: "all")


@pytest.mark.parametrize(
    ("seed", "change", "stands_out"),
    [
        ((1.0, 0.0), (0.99, 0.002), False),  # seeds that agree don't make a trivial shift stand out
        ((0.7, 0.04), (0.62, 0.055), False),  # nor does just passing them
        ((0.7, 0.04), (0.5, 0.04), True),
        ((1.0, 0.0), (1.0, 0.02), True),
    ],
)
def test_only_a_clear_excess_is_beyond_the_seeds(seed, change, stands_out):
    index = pd.MultiIndex.from_tuples([(SEED, "1"), ("prior", "")])
    table = pd.DataFrame([seed, change], index, ["agreement", "mean_shift"])
    assert beyond_seeds(table).tolist() == [False, stands_out]


def test_torch_distributions_are_named_with_their_parameters():
    made, _ = alternatives_to(dsi.DSIState(), {"revisions": [dist.Beta(0.1, 9.0), dist.Beta(50.0, 50.0)]})
    assert [each.change for each in made] == ["Beta(0.1, 9.0)", "Beta(50.0, 50.0)"]


def test_long_changes_that_begin_alike_are_told_apart_in_the_plot():
    pooled = [
        priors.Distribution("Beta", concentration1=1, concentration0=dist.Gamma(2.0, rate))
        for rate in (0.2, 5.0)
    ]
    made, _ = alternatives_to(dsi.DSIState(), {"revisions": pooled})
    rows = [("(unchanged)", ""), (SEED, "1"), *(each[:2] for each in made)]
    index = pd.MultiIndex.from_tuples(rows, names=["prior", "change"])
    result = Sensitivity(pd.DataFrame({"agreement": [1, 0.9, 0.7, 0.8]}, index), pd.DataFrame(), [])
    assert [label.get_text() for label in result.plot().get_yticklabels()][1:] == [
        "revisions: …rate=0.2), concentration1=1)",
        "revisions: …rate=5.0), concentration1=1)",
    ]
