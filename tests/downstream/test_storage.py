from pathlib import Path

import pytest
import torch
from torch import nn

from dsi_pyro import downstream
from dsi_pyro.downstream.common.storage import StoredNetwork, stored_data
from dsi_pyro.downstream.sumbt.model import from_run
from dsi_pyro.runs.kinds import migrate
from dsi_pyro.runs.layout import from_files

TRACKER = Path(__file__).parents[1] / "fixtures" / "v1" / "tracker"


class Line(StoredNetwork):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 1))
        self.register_buffer("shift", torch.zeros(1))

    def parts(self):
        return {"line": self.layers[0], "offset": self.shift}


def test_stored_names_are_those_of_the_parts_and_none_may_be_left_out():
    network = Line()
    assert list(network.stored_weights()) == ["line.weight", "line.bias", "offset"]
    network.scale = nn.Parameter(torch.ones(1))
    with pytest.raises(TypeError, match="gives no name to scale"):
        network.stored_weights()


def test_a_tuned_encoder_is_read_from_version_1():
    run = from_files({file.name: file.read_bytes() for file in TRACKER.iterdir()}, "tracker")
    layers = downstream.load_tracker(TRACKER).space.encoder.tunable()
    trained = {name: x.detach() + 1 for name, x in layers.named_parameters() if x.requires_grad}
    arrays = {**run.tensors["model"], **{f"tuned.{name}": x.numpy() for name, x in trained.items()}}
    run = run.with_tensors(model=arrays).with_documents(model={"data": stored_data(run) | {"tuned": True}})
    loaded = from_run(migrate(run)).tuned.state_dict()
    assert trained and all(torch.equal(loaded[name], x) for name, x in trained.items())
