import pytest

import dsi_pyro as dsi
from dsi_pyro.features import dataset


@pytest.fixture
def small_shards(monkeypatch, tmp_path):
    """Cut corpora into shards of 60 turns, which go to an empty cache."""
    monkeypatch.setattr(dataset, "SHARD_TURNS", 60)
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    return tmp_path / "features"


@pytest.fixture(scope="session")
def logs():
    return dsi.sample(48, seed=3)
