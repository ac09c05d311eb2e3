import pytest

import dsi_pyro as dsi
from dsi_pyro.core import forking
from dsi_pyro.features import dataset


@pytest.fixture
def small_shards(monkeypatch, tmp_path):
    """Cut corpora into shards of 60 turns, which this process makes for an empty cache."""
    monkeypatch.setattr(dataset, "SHARD_TURNS", 60)
    monkeypatch.setattr(forking, "MOST_PROCESSES", 1)
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    return tmp_path / "features"


@pytest.fixture(scope="session")
def logs():
    return dsi.sample(48, seed=3)
