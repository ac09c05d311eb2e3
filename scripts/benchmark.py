"""Measure speed and memory side by side with their references, and print one table.

    python scripts/benchmark.py data [--model state|hmm] [--only PART...]

It uses MultiWOZ train, and for `scale` a service of SGD train. It needs the `benchmark` extra, and 1 GB in
the temporary folder. Set OMP_NUM_THREADS to choose the threads. docs/scale.md says how long it takes.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import corpora
import pyro
import references
import streaming
import torch

import dsi_pyro as dsi
from dsi_pyro.cli.recipe import MODELS
from dsi_pyro.core.batch import StoredBatch
from dsi_pyro.evaluation import score
from dsi_pyro.features.settings import SAMPLE_TURNS
from dsi_pyro.inference import start_model
from dsi_pyro.inference.batches import mini_batches
from dsi_pyro.inference.step import gradient_step, make_optimizer

USUAL_PARTS = ("fit", "predict", "scale", "tables", "dask", "tracker", "startup", "umap")
"""The others time the encoder's reading of whole messages, and gradient steps. DSI-State has neither."""
COPIES = 10
RARE_SHARE = 0.002
WORKERS_TURNS = 30_000
LEAST_CLUSTER = 100
"""Of HDBSCAN. It leaves a few hundred clusters to name, as our baselines do."""
OTHER_PRIOR = {
    "state": 'revisions = { type = "Dirichlet", concentration = [19.0, 1.0], mode = "variational" }',
    "hmm": 'transitions = { type = "Sticky", stay = 0.8 }',
}
COMMAND = (sys.executable, "-m", "dsi_pyro.cli")
# A child's peak memory starts at its parent's, so a small process stands in between.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+(?: [A-Z][a-z]+)+|\b(?=[A-Z]*\d)[A-Z\d]{6,}\b")


class Row(NamedTuple):
    """A measurement beside its reference."""

    what: str
    ours: float
    against: str
    theirs: float
    unit: str

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        ours, theirs = (f"{x:,.0f}" if x >= 100 else f"{x:#.3g}" for x in (self.ours, self.theirs))
        cells = self.what, f"{ours} {self.unit}", self.against, f"{theirs} {self.unit}", f"{ratio:.3f}"
        return f"| {' | '.join(cells)} |"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def run(*command: Any, cache: Path | None = None) -> tuple[float, float]:
    """Return a command's seconds, and its peak memory in GB."""
    environment = os.environ | ({"DSI_PYRO_CACHE": str(cache)} if cache else {})
    launch = [sys.executable, "-c", MEASURED, *map(str, command)]
    seconds, peak = timed(lambda: subprocess.check_output(launch, env=environment))
    return seconds, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9


def enlarged(corpus: dsi.Corpus, copies: int) -> Iterator[dsi.Dialogue]:
    """Yield unlabelled copies of a corpus. After the first, each dialogue has new names and codes."""
    rng = random.Random(0)

    def invented(found: re.Match[str], own: dict[str, str]) -> str:
        def word(match: re.Match[str]) -> str:
            if not match[0].isalpha():
                return "".join(rng.choices("ABCDEFGHJK0123456789", k=len(match[0])))
            return "".join(rng.choice("bdfglmnprstv") + rng.choice("aeiou") for _ in range(3)).title()

        return own.setdefault(found[0], re.sub(r"\w+", word, found[0], count=1))

    for copy in range(copies):
        for dialogue in corpus:
            rename = partial(invented, own={})
            turns = (
                dsi.Turn(t.speaker, NAME.sub(rename, t.text) if copy else t.text) for t in dialogue.turns
            )
            yield dsi.Dialogue(f"{copy}-{dialogue.id}", tuple(turns))


class Benchmark:
    """Each public method is a part, and yields rows. What parts share is measured once."""

    def __init__(self, data: Path, model: str, folder: Path, every: int) -> None:
        self.data, self.model, self.folder, self.every = data, model, folder, every
        self.task = task = corpora.load(data, "multiwoz", final=False)
        self.exchanges = [exchange for dialogue in task.fitted for exchange in dialogue.exchanges()]

    def startup(self) -> Iterator[Row]:
        """Time new processes."""
        commands = {
            "`import torch`": (sys.executable, "-c", "import torch"),
            "`dsi-pyro --help`": (*COMMAND, "--help"),
            "`import dsi_pyro`": (sys.executable, "-c", "import dsi_pyro"),
        }
        times = {
            name: median(timed(partial(subprocess.check_output, command))[0] for _ in range(5))
            for name, command in commands.items()
        }
        reference, *ours = times
        yield from (Row(name, times[name], reference, times[reference], "s") for name in ours)

    def featurise(self) -> Iterator[Row]:
        """Time featurising the candidates, which includes loading the encoder and learning the phrases."""
        seconds, _ = timed(partial(dsi.featurize, self.task.fitted, cache=False))
        yield Row("featurising", seconds, "a stock pass over the exchanges", self._stock, "s")
        yield Row("featurising", seconds, "a stock pass over the users' turns alone", self._stock_alone, "s")

    def encoder(self) -> Iterator[Row]:
        """Compare the encoder's rate with that of one large matrix product."""
        from torch.utils.flop_counter import FlopCounterMode

        from dsi_pyro.features.embedding import pool_users
        from dsi_pyro.features.passages import analyse_users

        featurizer = self._candidates.featurizer
        passages = analyse_users(self.exchanges[:3000], featurizer.phrasebook, "phrases")
        encode = partial(pool_users, passages, featurizer.encoder)
        with FlopCounterMode(display=False) as counter:
            encode()
        square = torch.randn(2048, 2048)
        peak = 2 * len(square) ** 3 / min(timed(lambda: square @ square)[0] for _ in range(8))
        rate = counter.get_total_flops() / timed(encode)[0]
        yield Row("the encoder", rate / 1e9, "a product of 2,048 × 2,048 matrices", peak / 1e9, "GFLOP/s")

    def fit(self) -> Iterator[Row]:
        """Time the command, from raw text and then with the features cached."""
        first, peak = self._first_fit
        yield Row("`fit`, with an empty cache", first, "the stock pass over the exchanges", self._stock, "s")
        yield Row(
            "`fit`, with an empty cache", first, "that over the users' turns alone", self._stock_alone, "s"
        )
        refit, refit_peak = self._refit
        yield Row("`fit` with another prior", refit, "the stock pass over the exchanges", self._stock, "s")
        yield Row("the first fit's peak memory", peak, "that with another prior", refit_peak, "GB")

    def predict(self) -> Iterator[Row]:
        """Time the command on a copy of the corpus that has new names and codes, with an empty cache."""
        _, folder, dialogues = self._first_fit, self.folder / "new", len(self.task.fitted)
        dsi.write(islice(enlarged(self.task.fitted, 2), dialogues, None), folder / "logs.jsonl")
        files = self.folder / "1" / "run", folder / "logs.jsonl", "--out", folder / "states.jsonl"
        seconds, _ = run(*COMMAND, "predict", *files, cache=folder)
        yield Row("`predict` on new text", seconds, "the stock pass over the exchanges", self._stock, "s")

    def steps(self) -> Iterator[Row]:
        """Time gradient steps on the same batches, in turn."""
        features = self._candidates
        batch = features.select(range(1000)).batch
        # A step's time doesn't depend on the numbers, so the embeddings are doubled to the paper's width.
        wide = replace(batch, embedding=batch.embedding.repeat(1, 2))
        for name, kind in ("DSI-base", dsi.DSIBase), ("DSI-GM", dsi.DSIGM):
            ours, theirs = _step_times(kind(), features.sizes, batch, 32, references.plain_loss, 100)
            yield Row(f"a step of {name}", ours, "plain torch", theirs, "ms")
            sizes = replace(features.sizes, embedding=256)
            ours, theirs = _step_times(kind.paper(), sizes, wide, 28, references.dense_loss, 12)
            yield Row(f"a pooled step of {name}", ours, "dense covariances", theirs, "ms")

    def tracker(self) -> Iterator[Row]:
        """Time each turn of new dialogues, and then the encoder alone on its text."""
        fit = self._fitted
        encoder, ours, theirs = fit.featurizer.encoder, [], []
        fit.tracker()
        for dialogue in self.task.scored[:200]:
            tracker = fit.tracker()
            for system, user in dialogue.exchanges():
                ours.append(timed(partial(tracker.system, system))[0] + timed(partial(tracker.user, user))[0])
                theirs.append(timed(partial(encoder.encode, [user], [[(0, len(user))]]))[0])
        for name, average in ("mean", lambda times: sum(times) / len(times)), ("median", median):
            what = f"a turn through the tracker, {name}"
            yield Row(what, 1000 * average(ours), "the encoder alone", 1000 * average(theirs), "ms")

    def umap(self) -> Iterator[Row]:
        """Time and score the usual alternative, on the candidates of as much text as the fit learns from."""
        text = self.task.fitted.sample(SAMPLE_TURNS) if self.model == "state" else self.task.fitted
        features, naming, scored = dsi.featurize(text), text[: len(self.task.naming)], self.task.scored
        seconds, predict = timed(partial(references.umap_hdbscan, features, LEAST_CLUSTER))
        yield Row("`fit` on cached features", self._refit[0], "UMAP and HDBSCAN", seconds, "s")
        theirs = _marks(scored, predict(features.featurizer.transform(scored)), naming, predict(features))
        ours = _marks_of(self._fitted, scored, naming)
        yield from _f1_rows("on dev", ours, "theirs", theirs)

    def scale(self) -> Iterator[Row]:
        """Time and score a fit of ten copies, among which a few dialogues have topics of their own."""
        count = round(RARE_SHARE * COPIES * len(self.task.fitted))
        rare = {"SGD's homes": corpora.of_one_domain(corpora.sgd_train(self.data), "homes")}
        if (coffee := self.data / "field" / "coffee-a.jsonl.gz").exists():
            rare["`coffee`"] = dsi.read(coffee)
        planted = (dialogue for topic in rare.values() for dialogue in topic[:count])
        bare = (dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in planted)
        dsi.write(chain(enlarged(self.task.fitted, COPIES), bare), self.folder / str(COPIES) / "logs.jsonl")
        (seconds, peak), (usual_seconds, usual_peak) = self._fit_command(COPIES, "run"), self._first_fit
        what, against = (f"{copies * len(self.exchanges):,} turns" for copies in (COPIES, 1))
        yield Row(f"`fit` on {what}", seconds, against, usual_seconds, "s")
        yield Row("its peak memory", peak, against, usual_peak, "GB")
        fit = dsi.load(self.folder / str(COPIES) / "run")
        large, small = (_marks_of(each, self.task.scored, self.task.naming) for each in (fit, self._fitted))
        yield from _f1_rows("on dev", large, against, small)
        for name, topic in rare.items():
            alone = corpora.whole_fit(topic[:count], MODELS[self.model]())
            among, apart = (_marks_of(each, topic[count:], topic[:count]) for each in (fit, alone))
            yield from _f1_rows(f"on {name}", among, f"a fit of those {count} dialogues alone", apart)

    def tables(self) -> Iterator[Row]:
        """Measure `convert` on CSV files of interleaved dialogues. It loads no model to hide growth."""
        costs = []
        for copies in COPIES, 1:
            streaming.write_table(enlarged(self.task.fitted, copies), table := self.folder / "logs.csv")
            costs.append(run(*COMMAND, "convert", table, "--out", self.folder / "table.jsonl", "--overwrite"))
        (seconds, peak), (usual_seconds, usual_peak) = costs
        what, against = (f"{copies * len(self.exchanges):,} turns" for copies in (COPIES, 1))
        yield Row(f"`convert` on a CSV of {what}", seconds, against, usual_seconds, "s")
        yield Row("its peak memory", 1000 * peak, against, 1000 * usual_peak, "MB")

    def dask(self) -> Iterator[Row]:
        """Time `predict` on new text with one worker, and with two. The scheduler shares their cores."""
        fit, logs = self._fitted, self.folder / "new.jsonl"
        dsi.write(enlarged(self.task.fitted.sample(WORKERS_TURNS - 100), 1), logs)
        one, two = (streaming.on_workers(fit, logs, self.task.scored[:30], count) for count in (1, 2))
        yield Row("`predict` on one Dask worker of one thread", one, "two such workers", two, "s")

    @cached_property
    def _stock(self) -> float:
        return references.stock_pass([tuple(exchange) for exchange in self.exchanges], self.every)

    @cached_property
    def _stock_alone(self) -> float:
        return references.stock_pass([exchange.user for exchange in self.exchanges], self.every)

    @cached_property
    def _candidates(self) -> dsi.Features:
        return dsi.featurize(self.task.fitted)

    @cached_property
    def _fitted(self) -> dsi.Fit:
        _ = self._first_fit
        return dsi.load(self.folder / "1" / "run")

    @cached_property
    def _refit(self) -> tuple[float, float]:
        _, priors = self._first_fit, self.folder / "priors.toml"
        priors.write_text(OTHER_PRIOR[self.model])
        return self._fit_command(1, "refit", "--priors", priors)

    @cached_property
    def _first_fit(self) -> tuple[float, float]:
        return self._fit_command(1, "run")

    def _fit_command(self, copies: int, name: str, *options: Any) -> tuple[float, float]:
        folder = self.folder / str(copies)
        if not (logs := folder / "logs.jsonl").exists():
            dsi.write(enlarged(self.task.fitted, copies), logs)
        options = "--model", self.model, "--out", folder / name, *options
        return run(*COMMAND, "fit", logs, *options, cache=folder)


class Marks(NamedTuple):
    """Strict turn F1 by both ways of naming, and the number of induced slots."""

    one_to_one: float
    merged: float
    slots: int


def _marks(scored: dsi.Corpus, states: list[Any], naming: dsi.Corpus, named: list[Any]) -> Marks:
    name_on = naming, named[: len(naming)]
    single, merged = (score(scored, states, name_on, one_to_one=each).summary() for each in (True, False))
    return Marks(single["strict"]["turn_f1"], merged["strict"]["turn_f1"], merged["induced_slots"])


def _marks_of(fit: dsi.Fit, scored: dsi.Corpus, naming: dsi.Corpus) -> Marks:
    return _marks(scored, fit.predict(scored), naming, fit.predict(naming))


def _f1_rows(where: str, ours: Marks, against: str, theirs: Marks) -> Iterator[Row]:
    what = f"its one-to-one F1 {where}, with {ours.slots} slots"
    yield Row(what, ours.one_to_one, f"{against}, with {theirs.slots}", theirs.one_to_one, "%")
    yield Row(f"its merged F1 {where}", ours.merged, against, theirs.merged, "%")


def _step_times(spec: Any, sizes: Any, data: Any, size: int, loss: Any, steps: int) -> tuple[float, float]:
    """Return the median milliseconds of our step and of the reference's."""
    model = start_model(spec, sizes, data).train()
    other, weights = deepcopy(model), model.training_weights()
    optimizers = [make_optimizer(each, momentum=0.9) for each in (model, other)]
    ours, theirs = [], []
    with pyro.get_param_store().scope(), pyro.validation_enabled(False):
        for batch in islice(mini_batches(StoredBatch.of(data), size, seed=0, step=0), steps):
            ours.append(timed(partial(gradient_step, model, optimizers[0], batch, weights))[0])
            theirs.append(timed(partial(references.plain_step, loss, other, optimizers[1], batch))[0])
    return 1000 * median(ours), 1000 * median(theirs)


def main() -> None:
    """Print a Markdown table, a row at a time."""
    parts = [name for name in vars(Benchmark) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz and sgd")
    parser.add_argument(
        "--only", nargs="+", choices=parts, default=USUAL_PARTS, metavar="PART", help=", ".join(parts)
    )
    parser.add_argument("--model", choices=OTHER_PRIOR, default="state", help="the one to fit (state)")
    parser.add_argument("--every", type=int, default=20, metavar="N", help="time one stock batch in N (20)")
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the references run on the CPU
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DSI_PYRO_CACHE"] = scratch
        benchmark = Benchmark(arguments.folder, arguments.model, Path(scratch), arguments.every)
        print(f"{benchmark.task.fitted}, on {torch.get_num_threads()} of {os.cpu_count()} threads\n")
        print("| what | measured | against | measured | ratio |\n" + "|---" * 5 + "|")
        for part in arguments.only:
            for row in getattr(benchmark, part)():
                print(row, flush=True)


if __name__ == "__main__":
    main()
