"""Training the response generator, by the likelihood of each token given those before it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.common.act_graph import Acts
from dsi_pyro.downstream.common.bags import common_terms
from dsi_pyro.downstream.common.identifiers import with_identifier_spans
from dsi_pyro.downstream.common.replies import by_dialogue, gold_replies, require_spans
from dsi_pyro.downstream.common.reply_training import Settings, train_on_turns
from dsi_pyro.downstream.responses.data import numbered, vocabulary_of
from dsi_pyro.downstream.responses.model import ResponseGenerator
from dsi_pyro.downstream.responses.network import END, ResponseNetwork

DEFAULTS = Settings(epochs=10, batch=64, learning_rate=0.006, weight_decay=0.1, width=128, dropout=0.1)
_PADDING = -100


def train_responses(
    corpus: Corpus,
    *,
    seed: int = 0,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> ResponseGenerator:
    """Train a response generator on the replies that have acts and spans. It reads no state.

    An identifier that no span covers is learned as the placeholder ``[identifier]``.

    Parameters
    ----------
    corpus : Corpus
    seed, device, checkpoints, progress, **settings
        As for `train_acts`.

    Raises
    ------
    DSIError
        If the corpus has no acts or no spans.
    """
    chosen, place = replace(DEFAULTS, **settings), choose_device(device)
    require_spans(gold_replies(corpus), "training")
    replies = gold_replies(with_identifier_spans(corpus))
    labelled = [t for t, reply in enumerate(replies) if reply.acts is not None and reply.tokens]
    acts = [reply.acts or Acts() for reply in replies]
    graph, vocabulary = Acts.union(acts), vocabulary_of(by_dialogue(corpus, replies))
    switches, targets = graph.switches(acts), numbered(replies, vocabulary)
    lengths = torch.tensor([len(target) for target in targets])
    with seeded(seed):
        network = ResponseNetwork(graph, common_terms(corpus), len(vocabulary), chosen).to(place)
        bags = network.exchange.bags(corpus)

        def loss(turns: Tensor) -> Tensor:
            wanted = pad_sequence([targets[t] for t in turns.tolist()], True, _PADDING).to(place)
            given = functional.pad(wanted[:, :-1].clamp(min=END), (1, 0), value=END)
            context = network.context(network.exchange(bags, turns))
            logits = network.decoder(given, switches[turns].to(place), context).flatten(0, 1)
            # Not the mean over tokens, which would give those of short responses more weight.
            total = functional.cross_entropy(logits, wanted.flatten(), ignore_index=_PADDING, reduction="sum")
            return total / len(turns)

        train_on_turns(
            network,
            loss,
            torch.tensor(labelled),
            chosen,
            inputs=[bags.indices, bags.indptr, switches, targets],
            lengths=lengths,
            checkpoints=checkpoints,
            progress=progress,
        )
    return ResponseGenerator(network, graph, vocabulary, chosen, signatures(corpus))
