"""Training the response generator, by the likelihood of each token given those before it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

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
from dsi_pyro.downstream.responses.data import vocabulary_of
from dsi_pyro.downstream.responses.model import ResponseGenerator
from dsi_pyro.downstream.responses.network import ResponseNetwork

DEFAULTS = Settings(epochs=10, batch=64, learning_rate=0.006, weight_decay=0.1, width=128, dropout=0.1)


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
    graph = Acts.union(reply.acts or Acts() for reply in replies)
    vocabulary = vocabulary_of(by_dialogue(corpus, replies))
    with seeded(seed):
        network = ResponseNetwork(graph, common_terms(corpus), len(vocabulary), chosen).to(place)
        generator = ResponseGenerator(network, graph, vocabulary, chosen, signatures(corpus))
        examples = generator.examples(corpus)
        train_on_turns(
            network,
            # Not the mean over tokens, which would give those of short responses more weight.
            lambda turns: examples.loss(turns) / len(turns),
            examples.turns,
            chosen,
            inputs=examples.inputs,
            lengths=examples.lengths,
            checkpoints=checkpoints,
            progress=progress,
        )
    return generator
