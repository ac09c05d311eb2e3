"""From the synthetic sample's raw logs to a bot in the terminal. docs/bot.md explains each step."""

import argparse
import logging
from pathlib import Path

import pandas as pd

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.cli import app

SMALL = {"width": 64, "embedding": 48, "batch": 32, "learning_rate": 0.015}
"""A network that is enough for text from templates."""


def write_sample(folder: Path, dialogues: int) -> None:
    """Write what a help desk would have: logs with no labels, an FAQ sheet, and a table for each service."""
    if any(folder.glob("*")):
        raise dsi.DSIError(f"{folder} has other files, which might be overwritten: name a new folder")
    corpus, documents, tables = downstream.knowledge_sample(dialogues)
    (folder / "tables").mkdir(parents=True)
    messages = [(dialogue.id, turn.speaker, turn.text) for dialogue in corpus for turn in dialogue.turns]
    pd.DataFrame(messages, columns=["conversation", "speaker", "text"]).to_csv(
        folder / "logs.csv", index=False
    )
    pd.DataFrame(documents).to_csv(folder / "faq.csv", index=False)
    for domain, rows in tables.items():
        pd.DataFrame(rows).to_csv(folder / "tables" / f"{domain}.csv", index=False)


def main() -> None:
    """Make what the folder lacks, and then talk."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/bot"))
    parser.add_argument("--dialogues", type=int, default=400)
    parser.add_argument("--steps", type=int, default=700)
    arguments = parser.parse_args()
    folder = arguments.folder
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dsi_pyro").setLevel(logging.INFO)

    if not (folder / "logs.csv").exists():
        write_sample(folder, arguments.dialogues)
    if not (folder / "fit").exists():
        fit = dsi.fit(dsi.read(folder / "logs.csv"))
        # A few labelled dialogues stand in for the person who names the slots in a spreadsheet.
        dsi.name_from_gold(fit, downstream.knowledge_sample(50, seed=1).corpus).save(folder / "fit")
    if not (folder / "bot").exists():
        logs, fit = dsi.read(folder / "logs.csv"), dsi.load(folder / "fit")
        faq, tables = folder / "faq.csv", folder / "tables"
        bot = downstream.train_knowledge(logs, faq, tables, states=fit, steps=arguments.steps, **SMALL)
        bot.save(folder / "bot")
    logging.getLogger().handlers.clear()  # the command shows the log itself
    print('Ask for a ferry, courier, vet or bicycle: "I need a ferry from Ashmere to Saltby on Friday".')
    app(["chat", str(folder / "bot"), "--details"], prog_name="dsi-pyro")


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
