"""Reproduce the tables of docs/responses.md: acts and responses with no states, induced ones and gold.

Each fit, generator and result is kept in the output folder, so the script can be stopped and run again.
"""

import argparse
import logging
from pathlib import Path

import corpora

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.files import atomic_file

MODELS = {"DSI-GM": dsi.DSIGM(), "DSI-HMM": dsi.DSIHMM(), "DSI-State": dsi.DSIState()}
NAMES = ("sgd", "multiwoz")


def splits(folder: Path, name: str) -> tuple[dsi.Corpus, dsi.Corpus, dsi.Corpus]:
    """Return the dialogues whose text is fitted, those to train on, and those to score."""
    if name == "multiwoz":
        task = corpora.load(folder, name, final=True)
        return task.fitted, task.naming, task.scored
    converted = folder / "sgd/train.jsonl.gz"
    subset = dsi.read(converted if converted.exists() else f"{folder / 'sgd'}:train")[::8]
    training = dsi.Corpus(dialogue for i, dialogue in enumerate(subset) if i % 4 != 3)
    return training, training, subset[3::4]


def measure(folder: Path, name: str, out: Path, seeds: int) -> str:
    """Train whatever `out` lacks for one corpus, and return its tables."""
    fitted, training, scored = splits(folder, name)
    fits = {}
    for kind, model in MODELS.items():
        if not (run := out / f"{name}-{kind}").exists():
            corpora.whole_fit(fitted, model, seed=0).save(run)
        fits[kind] = dsi.load(run)
    if not (run := out / f"{name}-responses").exists():
        downstream.train_responses(training, checkpoints=out / "checkpoints").save(run)
    generator = downstream.load_response_generator(run)
    result = downstream.compare_states(
        training, scored, fits, generator=generator, seeds=seeds, checkpoints=out / "checkpoints"
    )
    return f"{name}: {training} to train on, {scored} to score\n\n{result}\n"


def main() -> None:
    """Run what the output folder lacks, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds sgd and multiwoz")
    parser.add_argument("--out", type=Path, default=Path("runs/responses"))
    parser.add_argument("--corpora", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dsi_pyro").setLevel(logging.INFO)
    for name in arguments.corpora:
        if not (file := arguments.out / f"{name}-{arguments.seeds}-seeds.txt").exists():
            tables = measure(arguments.folder, name, arguments.out, arguments.seeds)
            with atomic_file(file) as partial:
                partial.write_text(tables, encoding="utf-8")
        print(file.read_text(encoding="utf-8"), flush=True)


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
