"""`ActPredictor`: a trained network with the source of its states, and its run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import torch

from dsi_pyro.core.devices import Device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.acts.data import (
    StateSource,
    slots_of,
    state_vectors,
    with_states,
)
from dsi_pyro.downstream.acts.network import ActNetwork
from dsi_pyro.downstream.acts.run_format import ACT_PREDICTOR
from dsi_pyro.downstream.common.act_graph import Acts
from dsi_pyro.downstream.common.replies import Reply, by_dialogue
from dsi_pyro.downstream.common.reply_training import Settings
from dsi_pyro.downstream.common.storage import restore_network, stored_data, system_run
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run

THRESHOLD = 0.4
"""For calibrated probabilities the best threshold is half the best F1, so this suits an F1 near 0.8."""
CHUNK_DIALOGUES = 256


@dataclass(frozen=True, repr=False, eq=False)
class ActPredictor:
    """What `train_acts` returns.

    Attributes
    ----------
    network : ActNetwork
    graph : Acts
        The nodes that it can predict.
    states : Fit, "gold" or None
        Where its states come from.
    slots : list of str
        Those of the state vector.
    settings : Settings
    learned : frozenset of str
        The `signatures` of the dialogues that it was trained on.
    """

    network: ActNetwork
    graph: Acts
    states: StateSource
    slots: list[str]
    settings: Settings
    learned: frozenset[str]

    @torch.no_grad()
    def predict(self, corpus: Corpus, *, cache: bool = True) -> list[list[Reply]]:
        """Return, for each dialogue, the acts of a reply to each user turn. No later turn is used.

        A node is on if its probability passes `THRESHOLD`, or is the highest of its level. With `cache`,
        a fit keeps these dialogues' features on disk. With gold states, a dialogue without any gets no acts.
        """
        stated, network = with_states(corpus, self.states, cache), self.network
        given = slots_of(stated) if self.states == "gold" else []
        if given and self.slots and set(given).isdisjoint(self.slots):
            raise DSIError(
                f"the act predictor knows none of these states' slots, such as {given[0]!r:.60}: "
                f"it was trained on slots such as {self.slots[0]!r:.60}"
            )
        acts = []
        for start in range(0, len(stated), CHUNK_DIALOGUES):
            part = stated[start : start + CHUNK_DIALOGUES]
            if not len(vectors := state_vectors(part, self.slots)):
                continue
            exchanges = network.exchange(network.exchange.bags(part), torch.arange(len(vectors)))
            levels = network(exchanges, vectors).sigmoid().split(self.graph.sizes, 1)
            on = [(p > THRESHOLD).scatter(1, p.argmax(1, keepdim=True), True) for p in levels]
            acts += self.graph.switched_on(torch.cat(on, 1))
        replies = iter(by_dialogue(stated, map(Reply, acts)))
        return [
            next(replies) if self.states != "gold" or d.has_states() else [Reply()] * len(d.user_turns)
            for d in corpus
        ]

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run, as `Fit.save` does. It holds a copy of the fit, which no later review can change."""
        fit = self.states if isinstance(self.states, Fit) else None
        data = {
            "graph": self.graph,
            "terms": self.network.exchange.terms,
            "states": "fit" if fit else self.states,
            "slots": self.slots,
            "settings": asdict(self.settings),
            "learned": sorted(self.learned),
        }
        nested = {"states": fit.to_run()} if fit else {}
        write_run(
            system_run(ACT_PREDICTOR, data, nested, model=self.network.stored_weights()), path, overwrite
        )

    def __repr__(self) -> str:
        domains, acts, slots = self.graph.sizes
        return f"ActPredictor({domains} domains, {acts} acts, {slots} slots; states: {self.states})"


def load_act_predictor(
    path: PathLike, *, device: Device = None, classes: Iterable[type] = (), encoder: PathLike | None = None
) -> ActPredictor:
    """Read what `ActPredictor.save` wrote. `classes` and `encoder` are for its fit, as in `dsi_pyro.load`."""
    return from_run(read_run(path, ACT_PREDICTOR), device=device, classes=classes, encoder=encoder)


def from_run(
    run: Run, *, device: Device = None, classes: Iterable[type] = (), encoder: PathLike | None = None
) -> ActPredictor:
    """Build the act predictor that a run holds. The options are those of `load_act_predictor`."""
    data = stored_data(run)
    graph, settings = Acts(*map(tuple, data["graph"])), Settings(**data["settings"])
    network = restore_network(
        run, lambda: ActNetwork(graph, data["terms"], len(data["slots"]), settings), device
    )
    fit = run.nested.get("states")
    states = load_run(fit, classes=classes, encoder=encoder, device=device) if fit else data["states"]
    return ActPredictor(network, graph, states, data["slots"], settings, frozenset(data["learned"]))
