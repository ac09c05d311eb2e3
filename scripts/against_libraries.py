"""Compare the package's own BERT forward pass and Muon with the libraries' equivalents, in CPU time."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import corpora
import torch

import dsi_pyro as dsi
from dsi_pyro.downstream.sumbt import training
from dsi_pyro.downstream.sumbt.data import gold_labels
from dsi_pyro.downstream.sumbt.token_space import TokenSpace
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.text import encoder, layers
from dsi_pyro.training import Muon, muon

CPU = torch.device("cpu")
ENCODED_DIALOGUES, REPEATS = 300, 3
ADAMW_RATES = (2e-3, 6e-3)
EQUAL_TIME = 1.5
"""AdamW takes about this many steps in the time of one of our Muon's."""


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return a function's result, and the CPU seconds that it took."""
    start = time.process_time()
    return work(), time.process_time() - start


def compare_encoders(folder: Path) -> None:
    """Repeat the encoder's work in featurising some of MultiWOZ, with our layers and with `transformers`."""
    dialogues = corpora.load(folder, "multiwoz", final=False).scored[:ENCODED_DIALOGUES]
    with patch.object(encoder.Encoder, "encode", autospec=True, side_effect=encoder.Encoder.encode) as encode:
        _, seconds = timed(lambda: dsi.featurize(dialogues, language="en", cache=False))
    calls = [call.args[1:] for call in encode.call_args_list]
    print(f"Featurising {dialogues} took {seconds:.1f} s, with loading.", flush=True)
    ours = encoder.Encoder(ENGLISH_ENCODER, None, CPU)
    with patch.object(encoder, "runner", lambda network: partial(layers.run_by_length, network)):
        library = encoder.Encoder(ENGLISH_ENCODER, None, CPU)
    for _ in range(REPEATS):
        for name, chosen in {"PackedBert": ours, "transformers, unpadded": library}.items():
            seconds = sum(timed(partial(chosen.encode, *call))[1] for call in calls)
            print(f"{name}: {seconds:.2f} s", flush=True)


def compare_optimizers(folder: Path, seeds: int, torch_steps: int) -> None:
    """Train SUMBT on WOZ with each optimiser for its matrices, and score it on the development set."""
    task = corpora.load(folder, "woz-en", final=False)
    labelled = gold_labels(task.fitted)
    exchanges = [exchange for dialogue in labelled for exchange in dialogue.exchanges]
    space = TokenSpace.learn(encoder.load_encoder(ENGLISH_ENCODER, None, CPU), exchanges)
    space.cache([*exchanges, *(exchange for dialogue in task.scored for exchange in dialogue.exchanges())])

    def measure(name: str, optimizer: Callable[..., Any], rate: float, steps: int, seed: int) -> None:
        start = training.untrained(space, seed)
        with patch.object(training, "Muon", lambda x, _, decay: optimizer(x, lr=rate, weight_decay=decay)):
            tracker, seconds = timed(lambda: training.learn(start, labelled, steps, seed, progress=False))
        accuracy = tracker.evaluate(task.scored).summary()["strict"]["joint_accuracy"]
        pace = f"{1000 * seconds / steps:.0f} ms a step"
        print(f"{name}, rate {rate}, seed {seed}, {steps} steps: {accuracy:.1f}%, {pace}", flush=True)

    same_settings: dict[str, Any] = {"momentum": muon.MOMENTUM, "ns_steps": muon.ITERATIONS}
    torch_muon = partial(torch.optim.Muon, adjust_lr_fn="match_rms_adamw", **same_settings)
    adamw = partial(torch.optim.AdamW, betas=(0.9, 0.98), fused=True)
    steps = training.default_steps(len(labelled))
    measure("torch.optim.Muon", torch_muon, training.MATRIX_RATE, torch_steps, 0)
    for seed in range(seeds):
        measure("our Muon", Muon, training.MATRIX_RATE, steps, seed)
        for rate in ADAMW_RATES:
            measure("AdamW", adamw, rate, steps, seed)
        measure("AdamW", adamw, ADAMW_RATES[0], round(EQUAL_TIME * steps), seed)


def main() -> None:
    """Print one comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["bert", "muon"])
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz and woz")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--torch-steps", type=int, default=20, help="steps to time torch.optim.Muon over")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.part == "bert":
        compare_encoders(arguments.folder)
    else:
        compare_optimizers(arguments.folder, arguments.seeds, arguments.torch_steps)


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
