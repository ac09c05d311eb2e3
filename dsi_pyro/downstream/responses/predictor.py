"""The act predictor: from the last exchange and a state vector to the nodes of the reply's act graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.responses.acts import Acts
from dsi_pyro.downstream.responses.exchanges import ExchangeEncoder, common_terms
from dsi_pyro.downstream.responses.replies import Reply, by_dialogue, gold_replies, require_acts
from dsi_pyro.downstream.responses.state_vectors import (
    BLOCKS,
    StateSource,
    slots_of,
    state_vectors,
    with_states,
)
from dsi_pyro.downstream.responses.training import Settings, restored, train
from dsi_pyro.downstream.seen import signatures
from dsi_pyro.downstream.storage import ACT_PREDICTOR, model_parts, model_run
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import seeded
from dsi_pyro.runs.kinds import load_run
from dsi_pyro.runs.run import Run
from dsi_pyro.runs.store import read_run, write_run

DEFAULTS = Settings(epochs=14, batch=128, learning_rate=0.012, weight_decay=0.1, width=192, dropout=0.5)
THRESHOLD = 0.4
"""For calibrated probabilities the best threshold is half the best F1, so this suits an F1 near 0.8."""
CHUNK_DIALOGUES = 256


class ActNetwork(nn.Module):
    """Two hidden layers, then a head for each level of the graph, which also reads the levels above it."""

    def __init__(self, graph: Acts, terms: Sequence[str], slots: int, settings: Settings) -> None:
        super().__init__()
        width, sizes = settings.width, graph.sizes
        self.exchange = ExchangeEncoder(terms, width, settings.dropout)
        self.state = nn.Parameter(0.1 * torch.randn(BLOCKS * slots, width))
        self.text = nn.Linear(width, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.mix = nn.Linear(width, width)
        self.levels = nn.ModuleList(nn.Linear(width + sum(sizes[:i]), n) for i, n in enumerate(sizes))

    def forward(self, exchanges: Tensor, states: Tensor) -> Tensor:
        """Take encoded exchanges (B, W) and state vectors (B, 3 K), and return the nodes' logits (B, N)."""
        hidden = functional.gelu(self.text(exchanges) + states.to(exchanges.device) @ self.state)
        hidden = hidden + functional.gelu(self.mix(self.dropout(hidden)))
        hidden, logits = self.dropout(hidden), []
        for level in self.levels:
            logits.append(level(hidden))
            hidden = torch.cat([hidden, logits[-1].sigmoid()], 1)
        return torch.cat(logits, 1)


def train_acts(
    corpus: Corpus,
    states: StateSource = None,
    *,
    seed: int = 0,
    device: Device = None,
    progress: bool | None = None,
    **settings: Any,
) -> ActPredictor:
    """Train an act predictor on the replies that have acts.

    Parameters
    ----------
    corpus : Corpus
    states : Fit, "gold" or None
        Where its states come from, now and when it predicts: a fit, the dialogues themselves, or nowhere.
    seed : int
        On the CPU, one seed gives one result.
    device : str, optional
        Such as ``cpu`` or ``cuda``. By default, a GPU if there is one.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    **settings
        Fields of `Settings`, such as ``epochs``.

    Raises
    ------
    DSIError
        If the corpus has no acts, or lacks the gold states that were asked for.
    """
    chosen, place = replace(DEFAULTS, **settings), choose_device(device)
    require_acts(gold_replies(corpus), "training")  # before a fit's encoder runs, which can take minutes
    corpus = with_states(corpus, states)
    require_acts(replies := gold_replies(corpus), "labelled")
    acts = [reply.acts or Acts() for reply in replies]
    graph, slots = Acts.union(acts), slots_of(corpus)
    vectors, targets = state_vectors(corpus, slots), graph.switches(acts)
    with seeded(seed):
        network = ActNetwork(graph, common_terms(corpus), len(slots), chosen).to(place)
        bags = network.exchange.bags(corpus)

        def loss(turns: Tensor) -> Tensor:
            logits = network(network.exchange(bags, turns), vectors[turns])
            total = functional.binary_cross_entropy_with_logits(
                logits, targets[turns].to(logits), reduction="sum"
            )
            return total / len(turns)

        labelled = torch.tensor([t for t, reply in enumerate(replies) if reply.acts is not None])
        train(network, loss, labelled, chosen, progress=progress)
    return ActPredictor(network, graph, states, slots, chosen, signatures(corpus))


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
        A hash of each dialogue that it was trained on.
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
        write_run(model_run(ACT_PREDICTOR, data, self.network.state_dict(), **nested), path, overwrite)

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
    data, tensors = model_parts(run)
    graph, settings = Acts(*map(tuple, data["graph"])), Settings(**data["settings"])
    network = restored(
        lambda: ActNetwork(graph, data["terms"], len(data["slots"]), settings), tensors, device
    )
    fit = run.nested.get("states")
    states = load_run(fit, classes=classes, encoder=encoder, device=device) if fit else data["states"]
    return ActPredictor(network, graph, states, data["slots"], settings, frozenset(data["learned"]))
