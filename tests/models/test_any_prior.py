"""Any torch or Pyro distribution as the prior of a global."""

import json
import tomllib

import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive, Trace_ELBO

import dsi_pyro as dsi
from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference import Training, start_model, train
from dsi_pyro.models import DSIGM, DSIHMM, DSIBase, DSIState, from_dict, priors, to_dict
from dsi_pyro.models.priors import Distribution, SoftmaxNormal
from dsi_pyro.models.priors.choices import on_probabilities
from dsi_pyro.models.state.topics import TopicPriors
from dsi_pyro.models.weights import load_tensors, stored_tensors

SMALL = {"slots": 3, "latent": 2, "hidden": 4}
STUDENT = Distribution("StudentT", df=4, loc=0, scale=dist.HalfNormal(1.0))
HORSESHOE = Distribution(
    "Normal", loc=0, scale=Distribution("HalfCauchy", scale=dist.HalfCauchy(1.0), per="entry")
)


class Mine(Distribution):
    families = {  # noqa: RUF012
        "LogT": lambda scale: dist.TransformedDistribution(
            dist.StudentT(4.0, 0.0, scale), dist.transforms.ExpTransform()
        )
    }


CHOICES = {
    "student": {
        "means": STUDENT,
        "scales": dist.Gamma(2.0, 4.0),
        "values": SoftmaxNormal(torch.zeros(4), 1.0),
    },
    "horseshoe": {"means": HORSESHOE, "values": dist.LogisticNormal(torch.zeros(3), torch.ones(3))},
    "bounded": {
        "means": dist.Uniform(-2.0, 2.0),
        "scales": Distribution("Uniform", low=0, high=1, mode="point"),
    },
    "vectors": {
        "means": Distribution(
            "MultivariateStudentT", df=dist.Gamma(9.0, 1.0), loc=0, scale_tril=torch.eye(2)
        ),
        "values": Distribution(
            "Dirichlet", concentration=Distribution("Gamma", concentration=2, rate=2, per="row")
        ),
    },
    "wrapped": {
        "means": dist.MixtureSameFamily(
            dist.Categorical(torch.ones(2)), dist.Normal(torch.zeros(2), torch.tensor([0.1, 2.0]))
        ),
        "scales": Distribution("FoldedDistribution", base_dist=STUDENT),
    },
    "own": {"scales": Mine("LogT", scale=priors.LogNormal(mode="variational"))},
    "sticks": {
        "prior": priors.StickBreaking(
            3, sticks=Distribution("Beta", concentration1=1, concentration0=dist.Gamma(2.0, 1.0))
        )
    },
    "mixture": {
        "prior": priors.Mixture(
            3,
            weights=Distribution("LogisticNormal", loc=0, scale=dist.HalfNormal(1.0)),
            means=dist.MultivariateNormal(torch.zeros(2), torch.eye(2)),
            scales=dist.InverseGamma(3.0, 2.0),
        )
    },
}


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr("dsi_pyro.models.amortized.start.PRETRAINING_STEPS", 3)
    monkeypatch.setattr("dsi_pyro.models.priors.automatic.STEPS", 3)


@pytest.mark.parametrize("name", CHOICES)
@pytest.mark.usefixtures("hurried")
def test_it_trains_simulates_and_comes_back_from_plain_data(tiny, name):
    batch, sizes = tiny
    spec = DSIGM(**{"prior": priors.Mixture(2)} | SMALL | CHOICES[name])
    model = start_model(spec, sizes, batch)
    history = train(model, batch, settings=Training(steps=3))
    assert history.training.keys() == {"elbo", "z", "value", "embedding"} | model.globals().keys()

    again = from_dict(json.loads(json.dumps(to_dict(spec))), classes=[Mine])
    assert (again, hash(again)) == (spec, hash(spec))
    assert eval(repr(spec), {"DSIGM": DSIGM, "Mine": Mine, **vars(priors)}) == spec
    loaded = again.build(sizes)
    load_tensors(loaded, stored_tensors(model))
    for site, other in zip(model.all_globals().values(), loaded.all_globals().values(), strict=True):
        assert site.value.equal(other.value)

    drawn = Predictive(model.model, num_samples=7, parallel=True)(batch.unobserved())
    assert drawn["embedding"].shape == (7, 5, 2)
    assert model.all_globals().keys() <= drawn.keys()
    assert torch.tensor(
        Trace_ELBO(2, vectorize_particles=True).loss(model.model, model.guide, batch)
    ).isfinite()


def test_the_models_density_is_that_of_the_hierarchy_as_written(tiny):
    batch, sizes = tiny
    model = DSIBase(means=HORSESHOE, **SMALL).build(sizes)
    trace = poutine.trace(model.model).get_trace(batch)
    trace.compute_log_prob()
    mean, local, shared = (trace.nodes["slot_mean" + "_scale" * depth] for depth in range(3))
    assert (local["value"].shape, shared["value"].shape) == ((3, 2), (1, 1))
    written = dist.Normal(0, local["value"]), dist.HalfCauchy(shared["value"]), dist.HalfCauchy(1.0)
    for node, expected in zip((mean, local, shared), written, strict=True):
        torch.testing.assert_close(node["log_prob_sum"], expected.log_prob(node["value"]).sum())


def test_a_softmax_normal_of_two_is_a_logit_normal():
    ours = SoftmaxNormal(torch.tensor([0.5, -1.0]), torch.tensor([0.6, 0.8]))
    logit = dist.TransformedDistribution(dist.Normal(-1.5, 1.0), dist.transforms.SigmoidTransform())
    drawn = ours.sample((5,))
    torch.testing.assert_close(ours.log_prob(drawn), logit.log_prob(drawn[:, 1]))


@pytest.mark.parametrize("mode", ["variational", "point"])
def test_the_general_step_finds_a_posterior_that_is_known_exactly(mode):
    counts = torch.tensor([[0.0, 0.0], [30.0, 10.0], [50_000.0, 500.0]])
    site = on_probabilities(Distribution.of(dist.Beta(4.0, 6.0), mode=mode), "rate").site("rate", (3, 2))
    site.start_at(2 * counts)
    site.step_towards(0 * counts, 0.5)
    exact = dist.Beta(4 + counts[:, 1], 6 + counts[:, 0])
    assert ((site.value[:, 1] - exact.mean).abs() < 0.15 * exact.stddev).all()
    if mode == "variational":
        ratio = site.posterior().sample((4000,))[..., 1].std(0) / exact.stddev
        assert ratio.tolist() == pytest.approx([1, 1, 1], abs=0.12)


def test_the_general_step_reaches_a_prior_far_narrower_than_its_start():
    site = Distribution("SoftmaxNormal", loc=0, scale=0.002).site("rate", (3, 2))
    site.start_at(torch.tensor([[0.0, 0.0], [5.0, 0.0], [30.0, 1.0]]))
    logit = site.posterior().sample((4000,))[..., 1].logit()
    assert logit.std(0).tolist() == pytest.approx([0.002 * 2**0.5] * 3, rel=0.1)
    assert logit.mean(0).abs().max() < 0.002


@pytest.mark.parametrize("scale", [0.2, 5.0])
def test_a_hierarchical_scale_is_learned_and_rows_without_data_take_it(scale):
    site = Distribution("StudentT", df=8, loc=0, scale=dist.HalfCauchy(1.0)).site("x", (41, 10))
    precision = torch.full((41, 1), 100 / scale**2).index_fill(0, torch.tensor(0), 0)
    site.start_at(dist.StudentT(8.0, 0.0, scale).sample((41, 10)), precision)
    learned = site.parents[0].posterior().sample((2000,))
    assert learned.mean().item() == pytest.approx(scale, rel=0.12)
    assert learned.log().std().item() == pytest.approx(
        (2 * 400 * 8 / 11) ** -0.5, rel=0.25
    )  # by Fisher's information
    spread = site.posterior().sample((2000,)).std(0)
    assert spread[0].mean().item() == pytest.approx(1.1 * scale, rel=0.2)
    assert spread[1:].mean().item() == pytest.approx(0.1 * scale, rel=0.1)


def test_a_horseshoe_shrinks_noise_and_spares_signals():
    seen = torch.randn(1, 200) + 10 * (torch.arange(200) < 10)
    errors = []
    for prior in HORSESHOE, Distribution("Normal", loc=0, scale=dist.HalfCauchy(1.0)):
        site = prior.site("x", (1, 200))
        site.start_at(seen, torch.ones(()))
        errors.append(
            torch.stack([site.value[0, 10:].square().mean(), (site.value - seen)[0, :10].square().mean()])
        )
    assert (errors[0] < errors[1] / 2).all()


def test_a_prior_is_worth_the_counts_of_its_own_dirichlet():
    assert on_probabilities(Distribution.of(dist.Beta(1.0, 9.0)), "rate").worth(2) == pytest.approx(
        [9, 1], rel=0.05
    )
    assert DSIState(revisions=dist.Beta(1.0, 9.0)) == DSIState()


def test_a_strong_prior_moves_the_slots_means(planted):
    drawn, sizes = planted(domains=False, dialogues=20)
    weak, strong = (
        start_model(DSIBase(slots=12, latent=4, means=dist.Laplace(1.0, scale)), sizes, drawn.batch)
        for scale in (10.0, 1e-4)
    )
    for model in weak, strong:
        train(model, drawn.batch, settings=Training(steps=10))
    assert abs(weak.globals()["slot_mean"].value.median()) < 0.2
    assert strong.globals()["slot_mean"].value.median().item() == pytest.approx(1, abs=0.05)


@pytest.mark.usefixtures("without_wording")
def test_a_strong_prior_moves_the_state_models_rates_and_is_saved(state_fit, fewer_spans, tmp_path):
    spec = DSIState(
        revisions=Distribution("SoftmaxNormal", loc=(0.0, 0.0), scale=0.02),
        uptake=Distribution("Kumaraswamy", concentration1=dist.Gamma(4.0, 2.0), concentration0=3),
    )
    fit = dsi.fit(fewer_spans, spec, training=Training(steps=2))
    assert state_fit.model.globals()["slot_revisions"].value[:, 1].median() < 0.2
    assert fit.model.globals()["slot_revisions"].value[:, 1].median().item() == pytest.approx(0.5, abs=0.03)
    fit.save(tmp_path / "run")
    loaded = dsi.load(tmp_path / "run")
    assert loaded.model.spec == spec
    for name in "slot_revisions", "offer_uptake_concentration1":
        assert loaded.model.all_globals()[name].value.equal(fit.model.all_globals()[name].value)
    rates = dsi.rate_intervals(loaded).query("rate == 'revision'")
    assert rates.prior_high.tolist() == pytest.approx([0.5116] * len(rates), abs=0.002)
    assert (rates.high - rates.low).median() == pytest.approx(0.0233, rel=0.2)


@pytest.mark.usefixtures("hurried", "without_wording")
@pytest.mark.parametrize("kind", ["hmm", "state"])
def test_every_table_of_a_chain_model_takes_one(kind, tmp_path):
    free, centred = (
        Distribution("LogisticNormal", loc=0, scale=2),
        Distribution(SoftmaxNormal, loc="log_base", scale=1),
    )
    chain = {"transitions": centred, "weights": free, "words": free}
    if kind == "hmm":
        seeds = [priors.Seed("day", ["monday"])]
        spec = DSIHMM(values=free, means=STUDENT, scales=dist.HalfNormal(1.0), seeds=seeds, **chain)
    else:
        spec = DSIState(contexts=centred, spelling=centred, fills=free, topic_priors=TopicPriors(**chain))
    corpus = dsi.sample(30)
    fit = dsi.fit(corpus, spec, training=Training(steps=2))
    fit.save(tmp_path / "run")
    loaded = dsi.load(tmp_path / "run")
    assert loaded.model.spec == spec
    assert loaded.predict(corpus) == fit.predict(corpus)


def test_a_hierarchy_is_read_from_toml():
    written = """
    type = "DSIHMM"
    [means]
    type = "Distribution"
    family = "StudentT"
    parameters.df = 4
    parameters.loc = 0
    parameters.scale = { type = "Distribution", family = "HalfNormal", parameters.scale = 1 }
    """
    assert from_dict(tomllib.loads(written)) == DSIHMM(means=STUDENT)


class Unknown(dist.Normal):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: DSIHMM(scales=dist.Normal(0.0, 1.0)),
            "scales needs a prior on positive numbers, and .* real",
        ),
        (lambda: DSIHMM(means=dist.Gamma(1.0, 1.0)), "means needs a prior on numbers of either sign"),
        (lambda: DSIState(fills=dist.Normal(0.0, 1.0)), "fills needs a prior on rows of probabilities"),
        (lambda: DSIState(fills=dist.Uniform(0.0, 0.5)), "gives numbers from 0 to 0.5"),
        (lambda: DSIHMM(scales=dist.Poisson(1.0)), "continuous numbers or probabilities"),
        (lambda: DSIHMM(means=dist.LKJCholesky(3, torch.ones(()))), "LKJCholesky"),
        (lambda: DSIHMM(acts=dist.Normal(0.0, 1.0)), "acts must be a whole number"),
        (lambda: DSIHMM(means=Unknown(0.0, 1.0)), "holds no code"),
        (lambda: Distribution("Studentt", df=1), "did you mean 'StudentT'"),
        (lambda: Distribution("torch.load"), "no distribution"),
        (lambda: Distribution(["Normal"]), "family must be"),
        (lambda: Distribution("Normal", 0), "by name"),
        (lambda: Distribution("Normal", loc=0), "missing .* 'scale'"),
        (lambda: Distribution("Normal", loc=0, scale=-1), "cannot make .* scale"),
        (lambda: Distribution("Normal", loc=float("nan"), scale=1), "loc must be a finite number"),
        (lambda: Distribution("Normal", loc="zero", scale=1), "loc must be a finite number"),
        (
            lambda: Distribution("Normal", loc=0, scale=dist.Normal(0.0, 1.0)),
            "scale needs a prior on positive",
        ),
        (lambda: Distribution("Uniform", low=0, high=dist.Gamma(1.0, 1.0)), "bounds the support"),
        (lambda: Distribution("Normal", loc=0, scale=dist.Gamma(1.0, 1.0), mode="point"), "joint mode"),
        (lambda: Distribution("Normal", loc=0, scale=1, mode="fixed"), "has no prior"),
        (lambda: Distribution("Normal", loc=0, scale=1, per="slot"), "per must be"),
        (lambda: Distribution("Normal", loc=(0, 1, 2), scale=1).site("x", (3, 2)), r"x has shape \(3, 2\)"),
        (
            lambda: Distribution("LogisticNormal", loc=(0, 1), scale=1).site("x", (2,)),
            r"x has shape \(2,\)",
        ),
        (lambda: Distribution("SoftmaxNormal", loc="log_base", scale=1).site("x", (2,)), "has no log_base"),
        (
            lambda: DSIGM(prior=priors.Mixture(3, weights=dist.Kumaraswamy(1.0, 2.0))),
            "domain_weights has shape",
        ),
        (lambda: from_dict(to_dict(Mine("LogT", scale=1))), "Mine is a class of your own"),
    ],
)
def test_a_wrong_prior_is_refused(make, message):
    with pytest.raises(DSIError, match=message):
        make()


def test_a_torch_distribution_keeps_its_numbers_as_they_were_written():
    assert Distribution.of(dist.Gamma(2.0, 0.2)) == Distribution("Gamma", concentration=2.0, rate=0.2)
    assert DSIState(revisions=dist.Dirichlet(torch.tensor([9.9, 0.1]))).revisions.concentration == (9.9, 0.1)
