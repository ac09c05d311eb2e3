"""Time each job on the CPU and on a GPU of one machine, compare their results, and print one table.

    python scripts/devices.py data [--only PART...] [--dialogues N] [--steps N]

It fits the start of MultiWOZ train and scores dev. Set OMP_NUM_THREADS to choose the CPU's threads.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import torch
from benchmark import timed

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.cli.recipe import MODELS
from dsi_pyro.core.devices import choose_device
from dsi_pyro.evaluation import score

TRACKED_DIALOGUES = 100


def row(what: str, unit: str, cpu: float, gpu: float) -> str:
    """Return a line of the table."""
    return f"| {what} | {cpu:.1f} {unit} | {gpu:.1f} {unit} |"


def agreement(what: str, ours: Sequence[Any], theirs: Sequence[Any]) -> str:
    """Return a line with the number of turns on which one run's outputs on the two devices are equal."""
    same = sum(a == b for a, b in zip(ours, theirs, strict=True))
    return f"| {what}: turns that equal the CPU's | {len(ours):,} | {same:,} |"


class Comparison:
    """Each public method is a part, and yields lines. A pair holds the CPU's result, and then the GPU's."""

    def __init__(self, task: corpora.Task, folder: Path, options: argparse.Namespace) -> None:
        self.fitted, self.scored = task.fitted[: options.dialogues], task.scored[: options.dialogues]
        self.naming, self.folder = self.fitted[: corpora.NAMING_DIALOGUES], folder
        self.devices, self.steps, self.encoder = ("cpu", options.device), options.steps, options.encoder
        self._features: dict[bool, list[dsi.Features]] = {}

    def state(self) -> Iterator[str]:
        """Compare DSI-State."""
        return self._induction("state")

    def hmm(self) -> Iterator[str]:
        """Compare DSI-HMM."""
        return self._induction("hmm")

    def gm(self) -> Iterator[str]:
        """Compare DSI-GM."""
        return self._induction("gm")

    def base(self) -> Iterator[str]:
        """Compare DSI-base."""
        return self._induction("base")

    def sumbt(self) -> Iterator[str]:
        """Train SUMBT on gold states, and predict."""
        train = partial(downstream.train_tracker, self.fitted, steps=self.steps, encoder=self.encoder)
        seconds, trackers = self._on_both(lambda device: train(device=device))
        yield row("SUMBT: training", "s", *seconds)
        marks = (tracker.evaluate(self.scored).summary()["strict"] for tracker in trackers)
        yield row("SUMBT: joint accuracy", "%", *(each["joint_accuracy"] for each in marks))
        loaded = self._reloaded(trackers[1], downstream.load_tracker)
        seconds, found = self._on_both(lambda device: loaded[device].predict(self.scored))
        yield row("SUMBT: predicting", "s", *seconds)
        yield agreement("SUMBT", *map(_states, found))

    def replies(self) -> Iterator[str]:
        """Train the act predictor and the generator on four fifths of dev, since train may have no acts."""
        cut = len(self.scored) * 4 // 5
        taught, scored = self.scored[:cut], self.scored[cut:]
        settings = {"epochs": 1} if self.steps else {}
        seconds, acts = self._on_both(lambda on: downstream.train_acts(taught, "gold", device=on, **settings))
        yield row("the act predictor: training", "s", *seconds)
        seconds, words = self._on_both(lambda on: downstream.train_responses(taught, device=on, **settings))
        yield row("the generator: training", "s", *seconds)
        replies = (w.respond(scored, a.predict(scored)) for a, w in zip(acts, words, strict=True))
        marks = [downstream.score_replies(scored, each) for each in replies]
        for name in "act F1", "BLEU":
            yield row(f"their {name}", "%", *(each.estimate[name] for each in marks))
        predictor = self._reloaded(acts[1], downstream.load_act_predictor)
        generator = self._reloaded(words[1], downstream.load_response_generator)
        seconds, found = self._on_both(
            lambda on: generator[on].respond(scored, predictor[on].predict(scored))
        )
        yield row("both: replying", "s", *seconds)
        yield agreement("both", *([reply for own in each for reply in own] for each in found))

    def _induction(self, model: str) -> Iterator[str]:
        spec = MODELS[model]()
        name, is_state = spec.display_name, model == "state"
        if is_state not in self._features:  # the other models share theirs
            featurize = partial(dsi.featurize, self.fitted, spec, cache=False, encoder=self.encoder)
            seconds, self._features[is_state] = self._on_both(lambda device: featurize(device=device))
            yield row(f"{name}: featurising", "s", *seconds)
        fit = partial(corpora.whole_fit, model=spec, training=dsi.Training(steps=self.steps))
        seconds, fits = zip(*(timed(partial(fit, each)) for each in self._features[is_state]), strict=True)
        yield row(f"{name}: fitting", "s", *seconds)
        yield row(f"{name}: merged turn F1", "%", *map(self._f1, fits))
        loaded = self._reloaded(fits[1], dsi.load)
        seconds, found = self._on_both(lambda device: loaded[device].predict(self.scored, cache=False))
        yield row(f"{name}: predicting from text", "s", *seconds)
        yield agreement(name, *map(_states, found))
        seconds, found = self._on_both(lambda device: self._track(loaded[device]))
        yield row(f"{name}: a turn through the tracker", "ms", *(1000 * x / len(found[0]) for x in seconds))
        yield agreement(f"{name}'s tracker", *found)

    def _on_both(self, work: Callable[[str], Any]) -> tuple[list[float], list[Any]]:
        seconds, results = [], []
        for device in self.devices:
            taken, result = timed(partial(_finished, work, device))
            seconds.append(taken)
            results.append(result)
        return seconds, results

    def _reloaded(self, trained: Any, load: Callable[..., Any]) -> dict[str, Any]:
        """Save what was trained on the GPU, and load it on each device."""
        trained.save(run := self.folder / type(trained).__name__, overwrite=True)
        return {device: load(run, device=device) for device in self.devices}

    def _track(self, fit: dsi.Fit) -> list[dict[str, str]]:
        states = []
        for dialogue in self.scored[:TRACKED_DIALOGUES]:
            tracker = fit.tracker()
            for system, user in dialogue.exchanges():
                tracker.system(system)
                states.append(tracker.user(user).state)
        return states

    def _f1(self, fit: dsi.Fit) -> float:
        named = fit.predict(fit.features.select(range(len(self.naming))))
        marks = score(self.scored, fit.predict(self.scored), name_on=(self.naming, named))
        return marks.summary()["strict"]["turn_f1"]


def _finished(work: Callable[[str], Any], device: str) -> Any:
    """Wait for the GPU too, which works behind Python's back."""
    result = work(device)
    if device != "cpu":
        torch.cuda.synchronize(device)
    return result


def _states(predictions: Sequence[Any]) -> list[dict[str, str]]:
    return [turn.state for dialogue in predictions for turn in dialogue.turns]


def main() -> None:
    """Print a Markdown table, a row at a time."""
    parts = [name for name in vars(Comparison) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz")
    parser.add_argument(
        "--only", nargs="+", choices=parts, default=parts, metavar="PART", help=", ".join(parts)
    )
    parser.add_argument("--device", default="cuda", help="the GPU (cuda)")
    parser.add_argument("--dialogues", type=int, default=2000, metavar="N", help="how many to fit (2000)")
    parser.add_argument("--steps", type=int, metavar="N", help="train only briefly, for a trial")
    parser.add_argument("--encoder", metavar="NAME", help="another than the default")
    options = parser.parse_args()
    try:
        device = choose_device(options.device)
    except dsi.DSIError as error:
        parser.error(str(error))
    task = corpora.load(options.folder, "multiwoz", final=False)
    for place in "cpu", device:  # or the first job would pay for the imports, and for starting CUDA
        features = dsi.featurize(task.fitted[-100:], cache=False, device=place, encoder=options.encoder)
        dsi.fit(features, dsi.DSIHMM(), training=dsi.Training(steps=1))
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"| what | {torch.get_num_threads()} of {os.cpu_count()} threads | {name} |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DSI_PYRO_CACHE"] = scratch
        comparison = Comparison(task, Path(scratch), options)
        for part in options.only:
            for line in getattr(comparison, part)():
                print(line, flush=True)


if __name__ == "__main__":
    main()
