"""A model with features and a reader of its own: numbers are rows of a table, and fill one of two slots."""

import re
from collections import Counter
from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.features import dataset
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.shards import Shard
from dsi_pyro.models import Batch, ModelSpec, SlotModel, Table, priors
from dsi_pyro.states.predictions import TurnPrediction, accumulate
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.registry import featurizer_for, reader_for
from dsi_pyro.states.schema import Schema, Slot
from dsi_pyro.states.tracker import Tracker

IDS = ("small", "large")


def dialogue(name, *said):
    turns = [dsi.Turn(who, text) for user in said for who, text in (("user", user), ("system", "Noted."))]
    return dsi.Dialogue(name, turns)


LOGS = dsi.Corpus(
    dialogue(str(i), f"I would like a table for {2 + i % 4} people", f"My booking number is {900 + i}")
    for i in range(60)
)
NEW = dsi.Corpus([dialogue("new", "Tables for 2 and 5 please", "Thank you", "It is booking 950")])


def numbers(texts):
    found = torch.tensor([(t, int(n)) for t, text in enumerate(texts) for n in re.findall(r"\d+", text)])
    turn, number = found.long().view(-1, 2).T.contiguous()
    return {"numbers": Table(turn, {"number": number})}


class NumberFeaturizer(Featurizer):
    def encode(self, dialogues):
        texts = [exchange.user for each in dialogues for exchange in each.exchanges()]
        return Shard.of_tables(dialogues.lengths, numbers(texts)).to_entry()


@dataclass(frozen=True)
class Magnitudes(ModelSpec):
    def build(self, sizes):
        return MagnitudeModel(self, sizes)


class MagnitudeModel(SlotModel):
    def __init__(self, spec, sizes):
        super().__init__(spec, sizes)
        self.mean = priors.Normal(0.0, 10.0).site("mean", (2,))

    def model(self, batch):
        self.register()
        mixture = dist.MixtureSameFamily(dist.Categorical(torch.ones(2)), dist.Normal(self.mean(), 1.0))
        rows = batch.tables["numbers"]
        with pyro.poutine.scale(scale=batch.scale), pyro.plate("numbers", len(rows)):
            pyro.sample("magnitude", mixture, obs=rows["number"].log())

    def guide(self, batch):
        self.register()
        self.guide_globals()

    def initialize(self, training):
        self.mean.start_at(torch.stack(training.tables["numbers"]["number"].log().aminmax()))

    def posterior(self, batch, draw=False):
        return (batch.tables["numbers"]["number"].log()[:, None] - self.mean.value).abs().argmin(1)


def said_by_turn(model, batch):
    rows, said = batch.tables["numbers"], [{} for _ in range(batch.turns)]
    for turn, number, k in zip(rows.turn, rows["number"].tolist(), model.posterior(batch), strict=True):
        said[turn].setdefault(IDS[k], []).append(str(number))
    return said


class MagnitudeReader(Reader):
    @staticmethod
    def induce(model, features, readout):
        said = said_by_turn(model, features.batch)
        counts = {slot: Counter(value for turn in said for value in turn.get(slot, ())) for slot in IDS}
        slots = [Slot(slot, 0, [], [], "slot", 1.0, n.total(), dict(n), "") for slot, n in counts.items()]
        return Schema(slots, ["numbers"], [{}])

    def states(self, dialogues, shard, draw):
        said = iter(said_by_turn(self.model, shard.batch))
        return [[step(next(said)) for _ in range(n)] for n in dialogues.lengths for step in [self._steps()]]

    def trackers(self):
        def batch(exchange):
            return Shard.of_tables([1], numbers([exchange.user])).batch

        def new():
            step = self._steps()
            return Tracker(lambda exchange: step(said_by_turn(self.model, batch(exchange))[0]))

        return new

    def _steps(self):
        state = {}

        def step(said):
            nonlocal state
            named = {self.schema.key(self.schema.by_id[slot]): values for slot, values in said.items()}
            update = {key: values[-1] for key, values in named.items()}
            state = accumulate(state, update)
            return TurnPrediction(update, state, lists={k: v for k, v in named.items() if len(v) > 1})

        return step


featurizer_for.register(Magnitudes, lambda spec: NumberFeaturizer)
reader_for.register(MagnitudeModel, lambda model: MagnitudeReader)


@pytest.fixture(scope="module")
def fit():
    """Fitted from the usual features, in several shards, of which only some turns are held in memory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "SHARD_TURNS", 30)
        patch.setattr(dataset, "HELD_TURNS", 40)
        features = dsi.featurize(LOGS, dimensions=8)
        return dsi.fit(features, Magnitudes(), training=dsi.Training(steps=10, batch_size=8))


def test_it_is_fitted_on_its_own_features_with_the_settings_that_were_given(fit):
    assert type(fit.featurizer) is NumberFeaturizer and fit.featurizer.settings.dimensions == 8
    assert len(fit.features.parts) > 2 and not fit.features.batch.candidates
    assert fit.slots().set_index("slot")["count"].to_dict() == {"small": 60, "large": 60}
    assert fit.schema.by_id["small"].values == dict.fromkeys("2345", 15)


def test_features_that_were_not_cached_are_not_cached_when_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    for cache in (False, True):
        features = dsi.featurize(LOGS, dimensions=8, cache=cache)
        before = set(tmp_path.rglob("*"))
        dsi.fit(features, Magnitudes(), training=dsi.Training(steps=1))
        assert (set(tmp_path.rglob("*")) != before) == cache


def test_its_states_outlast_a_review_and_a_run_and_equal_the_trackers(fit, tmp_path):
    fit.reviewed({"small": "people"}).save(tmp_path / "run")
    loaded = dsi.load(tmp_path / "run", classes=[Magnitudes])
    (prediction,) = loaded.predict(NEW)
    assert [turn.update for turn in prediction.turns] == [{"people": "5"}, {}, {"large": "950"}]
    assert [turn.get("lists") for turn in prediction.to_json()["turns"]] == [
        {"people": ["2", "5"]},
        None,
        None,
    ]
    tracker = loaded.tracker()
    assert [tracker.user(turn.text) for turn in NEW[0].user_turns] == prediction.turns


def test_checks_leave_out_what_it_cannot_do(fit, tmp_path):
    assert "The domains, for this model has none." in dsi.diagnose(fit).skipped
    assert list(dsi.to_arviz(fit, NEW, draws=2).posterior.data_vars) == ["mean"]
    page = dsi.write_report(fit, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Magnitudes" in page and "Predictive checks" not in page


def test_a_tables_rows_move_with_their_turns():
    batch = Shard.of_tables([2, 1, 2], numbers(["1 2", "", "3", "4", "5 6"])).batch
    moved = Batch.concatenate([batch.select(torch.tensor([2])), batch.select(torch.tensor([1, 0]))])
    rows = Batch.from_tensors(3, moved.tensors()).tables["numbers"]
    assert rows["number"].tolist() == [4, 5, 6, 3, 1, 2] and rows.turn.tolist() == [0, 1, 1, 2, 3, 3]
