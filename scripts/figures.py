"""Draw the README's picture from a run of DSI-State, a run of DSI-GM, and dialogues with gold states."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import dsi_pyro as dsi

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "overview.png"


def draw(state: dsi.Fit, gm: dsi.Fit, data: dsi.Corpus, out: Path) -> None:
    """Draw some slots, a map of z, and the domains along the first dialogue."""
    figure = plt.figure(figsize=(10.4, 5.7), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[4, 6.4])
    upper, lower = right.subfigures(2, 1, height_ratios=[5, 5])
    kept = [slot.id for slot in state.schema.slots if state.schema.keeps(slot)]
    panels = {
        "Slots found by DSI-State": dsi.plots.values(state, kept[:6], top=3, ax=left.subplots()),
        "Turns in DSI-GM's latent space": dsi.plots.latent(gm, data, color="gold", ax=upper.subplots()),
        "DSI-State's topic posterior": dsi.plots.domain_path(state, 0, data, ax=lower.subplots()),
    }
    for title, ax in panels.items():
        ax.set_title(title, loc="left", size=10, weight="bold")
    figure.savefig(out, dpi=130)
    Image.open(out).convert("RGB").quantize(256).save(out, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", help="the folder of a DSI-State run")
    parser.add_argument("gm", help="the folder of a DSI-GM run")
    parser.add_argument("dialogues", help="such as data/multiwoz:dev")
    parser.add_argument("--out", type=Path, default=PICTURE)
    given = parser.parse_args()
    draw(dsi.load(given.state), dsi.load(given.gm), dsi.read(given.dialogues), given.out)
