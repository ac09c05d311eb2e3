"""Training the act predictor, by the cross-entropy of each node of the act graph."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.acts.data import StateSource, slots_of, state_vectors, with_states
from dsi_pyro.downstream.acts.model import ActPredictor
from dsi_pyro.downstream.acts.network import ActNetwork
from dsi_pyro.downstream.common.act_graph import Acts
from dsi_pyro.downstream.common.bags import common_terms
from dsi_pyro.downstream.common.replies import gold_replies, require_acts
from dsi_pyro.downstream.common.reply_training import Settings, train_on_turns

DEFAULTS = Settings(epochs=14, batch=128, learning_rate=0.012, weight_decay=0.1, width=192, dropout=0.5)


def train_acts(
    corpus: Corpus,
    states: StateSource = None,
    *,
    seed: int = 0,
    device: Device = None,
    checkpoints: PathLike | None = None,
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
    checkpoints : path-like, optional
        A folder for checkpoints, from which the same call carries on if it is stopped.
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
        inputs = [bags.indices, bags.indptr, vectors, targets]
        train_on_turns(
            network, loss, labelled, chosen, inputs=inputs, checkpoints=checkpoints, progress=progress
        )
    return ActPredictor(network, graph, states, slots, chosen, signatures(corpus))
