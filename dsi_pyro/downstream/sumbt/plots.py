"""The tracker's attention, and the curve of accuracy against labels."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Dialogue, Exchange
from dsi_pyro.corpus.report import listing
from dsi_pyro.diagnostics.plots.style import (
    BLACK,
    BLUE,
    GREY,
    MARKERS,
    canvas,
    finish,
    heat_map,
    legend,
    look,
    tall_canvas,
)
from dsi_pyro.diagnostics.plots.text import shorten, shorten_name
from dsi_pyro.downstream.sumbt.curve import LABELS_ALONE, LINES, mean_accuracy
from dsi_pyro.downstream.sumbt.model import BeliefTracker
from dsi_pyro.downstream.sumbt.network import COPYING_HEADS, HEADS
from dsi_pyro.text.private import without_identifiers

SHOWN_SLOTS, SHOWN_TOKENS = 4, 60


def plot_attention(
    tracker: BeliefTracker,
    dialogue: Dialogue,
    turn: int | None = None,
    slots: Sequence[str] | str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot each head's attention over one exchange, for some slots. The user's tokens are in blue.

    Of a long exchange, the 60 tokens with the most weight are shown. Private text is masked.

    Parameters
    ----------
    tracker : BeliefTracker
    dialogue : Dialogue
    turn : int, optional
        The user turn, from 0. By default, the one that changes the most slots.
    slots : sequence of str, optional
        By default, up to four that the turn changes, or else that the state holds.
    ax : Axes, optional
    """
    turns = tracker.predict([dialogue])[0].turns
    if turn is None:
        turn = max(range(len(turns)), key=lambda number: len(turns[number].update), default=0)
    if turn not in range(len(turns)):
        raise DSIError(f"dialogue {dialogue.id!r} has {len(turns)} user turns, and so no turn {turn}")
    update, state = turns[turn].update, turns[turn].state
    slots = (
        [slots]
        if isinstance(slots, str)
        else list(slots or list(update or state or tracker.ontology)[:SHOWN_SLOTS])
    )
    if unknown := [slot for slot in slots if slot not in tracker.ontology]:
        raise DSIError(f"the tracker has no slot {unknown[0]!r}: it has {listing(list(tracker.ontology))}")
    exchange = dialogue.exchanges()[turn]
    masker = tracker.masker
    masked = Exchange(*map(masker.message if masker else without_identifiers, exchange))
    shown = masker.value if masker else without_identifiers
    table = tracker.attention(exchange, labels=masked).loc[slots]
    table = table.iloc[:, sorted(table.to_numpy().max(0).argsort()[-SHOWN_TOKENS:])]
    speakers, tokens = zip(*table.columns, strict=True)
    rows = []
    for slot, head in table.index:
        value = shorten(shown(state[slot]), 20) if slot in state else "(unset)"
        title = "" if head else f"{shorten_name(slot, 26)} = {value}    "
        rows.append(f"{title}{'copy' if head < COPYING_HEADS else 'read'} {head}")
    ax = tall_canvas(ax, len(table), width=4 + 0.26 * len(tokens), margin=1.5)
    heat_map(ax, pd.DataFrame(table.to_numpy(), rows, [shorten(token, 16) or "[mark]" for token in tokens]))
    for label, speaker in zip(ax.get_xticklabels(), speakers, strict=True):
        label.set_color(BLUE if speaker == "user" else GREY)
    for row in range(HEADS, len(table), HEADS):
        ax.axhline(row - 0.5, color=BLACK, linewidth=0.8)
    xlabel = "the system's tokens in grey, and the user's in blue"
    return finish(ax, f"Attention in user turn {turn} of {shorten(dialogue.id)}", xlabel)


def plot_label_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the result of `label_curve`: the mean over seeds, and a band that spans their 95% intervals.

    The lines of labels alone are dashed.

    Parameters
    ----------
    curve : DataFrame
    ax : Axes, optional
    """
    ax, means = canvas(ax, 6.4, 4.0), mean_accuracy(curve)
    for line in means:
        points = curve[curve.line == line].groupby("labelled")
        ends = points.low.min().drop(0), points.high.max().drop(0)
        alone = line in LABELS_ALONE
        style = look(list(LINES.values()).index(line))
        style.update(marker=MARKERS[alone], markersize=5)
        ax.fill_between(ends[0].index, *ends, color=style["color"], alpha=0.15, linewidth=0)
        ax.plot(means[line].iloc[:2], linestyle=":", **style)
        ax.plot(means[line].iloc[1:], label=line, linestyle="--" if alone else "-", **style)
    ax.set_xscale("symlog", linthresh=means.index[1], linscale=0.45)
    ticks = [f"{count:,}" for count in means.index]
    ax.set_xticks(means.index, [*ticks[:-1], f"all\n({ticks[-1]})"])
    ax.minorticks_off()
    ax.set_ylim(bottom=0)
    legend(ax, loc="lower right")
    return finish(ax, "What labels buy", "labelled dialogues (log scale)", "joint accuracy, %", grid="y")
