"""The model of docs/own-model.md, run from the page's own code."""

import re
import sys
from contextlib import chdir
from pathlib import Path
from types import ModuleType

import pytest

import dsi_pyro as dsi
from dsi_pyro.evaluation import score
from dsi_pyro.inference import policy_for
from dsi_pyro.models import run_forward

PAGE = Path(__file__).parents[2] / "docs" / "own-model.md"
NEW = dsi.sample(40, seed=1)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    module = ModuleType("own_model")
    module.folder = tmp_path_factory.mktemp("own-model")
    with chdir(module.folder), pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            exec(code, vars(module))
        yield module


def test_it_trains_and_finds_the_samples_slots(page):
    assert page.fit.history.steps == [0, 20]
    assert page.fit.history.held_out.keys() == {"elbo", "value", "embedding"}
    assert page.fit.slots().keep.sum() >= 5
    naming, scored = NEW[:20], NEW[20:]
    result = score(scored, page.fit.predict(scored), name_on=(naming, page.fit.predict(naming)))
    assert result.summary()["strict"]["turn_f1"] > 20  # it has no domains, and the gold slots do


def test_it_is_stored_whole_and_opens_only_with_its_class(page):
    assert page.loaded.model.spec == page.SlotMixture()
    assert page.loaded.slots().equals(page.fit.slots())
    assert page.predictions == page.fit.predict(dsi.sample(5, seed=1))
    with pytest.raises(dsi.DSIError, match="SlotMixture is a class of your own"):
        dsi.load(page.folder / "mixture")


def test_its_tracker_equals_predict(page):
    for prediction in page.predictions[:2]:
        tracker, states = page.loaded.tracker(), []
        for turn in prediction.dialogue.turns:
            if turn.speaker == "user":
                states.append(tracker.user(turn.text).state)
            else:
                tracker.system(turn.text)
        assert states == [turn.state for turn in prediction.turns] and states[-1]


def test_checks_use_what_it_can_do_and_name_what_it_cannot(page, monkeypatch):
    diagnosis = dsi.diagnose(page.fit)
    assert diagnosis.healthy and "The ELBO changed" in diagnosis.passed[0]
    assert "slot_values" in dsi.to_arviz(page.fit, NEW[:5], draws=2).posterior
    with pytest.raises(dsi.DSIError, match="SlotMixture can't simulate"):
        dsi.predictive_check(page.fit, draws=2, dialogues=5)
    with pytest.raises(dsi.DSIError, match="SlotMixture has no transition matrix"):
        dsi.plots.transitions(page.fit)
    monkeypatch.setattr(page.SlotMixtureModel, "simulate", run_forward, raising=False)
    assert "prior_predictive" in dsi.to_arviz(page.fit, NEW[:5], draws=2)


def test_its_policy_is_used(page):
    assert policy_for(page.SlotMixture()).settings().steps == 200
