"""The parts of `benchmark.py` on long tables and on Dask."""

import csv
import random
import tempfile
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import dsi_pyro as dsi
from dsi_pyro.core.forking import batched
from dsi_pyro.corpus.blocks import Sorter

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def write_table(dialogues: Iterable[dsi.Dialogue], path: Path) -> None:
    """Write a row for each message, with invented times within a year, in the order of those times."""
    rng, rows, start = random.Random(0), Sorter(), datetime(2024, 1, 1)
    for batch in batched(dialogues, 5000):
        rows.add(
            (
                str(start + timedelta(seconds=opened + 30 * number)),
                dialogue.id,
                turn.speaker,
                turn.text,
                "web",
            )
            for dialogue, opened in ((each, rng.randrange(365 * 86400)) for each in batch)
            for number, turn in enumerate(dialogue.turns)
        )
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "conversation", "speaker", "text", "channel"])
        writer.writerows(rows)


def on_workers(fit: dsi.Fit, logs: Path, warm_up: dsi.Corpus, workers: int) -> float:
    """Return the seconds to read, predict and write new text, on started workers with an empty cache."""
    from distributed import Client, LocalCluster

    with tempfile.TemporaryDirectory() as scratch, patch.dict("os.environ", DSI_PYRO_CACHE=scratch):
        options = {
            "local_directory": scratch,
            "memory_limit": 0,
            "env": {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
        }
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, **options, **LOOPBACK) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            with patch("dsi_pyro.features.dataset.SHARD_TURNS", 20):  # so that each worker loads all it needs
                fit.predict(warm_up, cache=False, scheduler=client)
            fit.featurizer.check_language(dsi.read(logs))  # or only the first timing would fill its caches
            start = time.perf_counter()
            dsi.write_states(fit.stream(dsi.read(logs), scheduler=client), Path(scratch, "states.jsonl"))
            return time.perf_counter() - start
