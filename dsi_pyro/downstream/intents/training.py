"""Fine-tuning an encoder on a few examples of each intent, and choosing the threshold for none."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.core.settings import Natural, Positive, Share, Spec
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.intents.data import examples_in, labelled_turns, words_of
from dsi_pyro.downstream.intents.model import HeldOut, IntentClassifier
from dsi_pyro.downstream.intents.network import IntentNetwork
from dsi_pyro.downstream.intents.sheets import Source, read_intents
from dsi_pyro.downstream.space.backbone import Backbone
from dsi_pyro.downstream.space.data import Message, context_of, context_segment, message_of
from dsi_pyro.downstream.space.model import Space
from dsi_pyro.downstream.space.training import optimizer_for, starting_backbone
from dsi_pyro.training import Schedule, epoch_of, train

SCALE = 16.0
"""Logits are cosines times this. It is low enough that the encoder stops moving once intents are apart."""
DROPPED_PIECES = 0.1
FOLDS, ENOUGH_HELD_OUT = 5, 100
MOST_STEPS = 600

_log = logging.getLogger("dsi_pyro")


@dataclass(frozen=True, kw_only=True)
class Settings(Spec):
    """How an intent classifier is trained.

    Attributes
    ----------
    epochs : int
        Passes over the examples, up to 600 steps in all.
    batch : int
    learning_rate : float
        AdamW's peak rate for the encoder.
    reject : float
        The share of texts with a known intent that may be said to have none. The higher it is, the more texts
        that really have none are caught. With 0, every text gets its nearest intent.
    layers : int, optional
        How many of the encoder's layers to keep. By default, all.
    """

    epochs: Natural = 10
    batch: Natural = 64
    learning_rate: Positive = 1e-4
    reject: Share = 0.05
    layers: Natural | None = None


def train_intents(
    examples: Source,
    *,
    start: Space | None = None,
    seed: int = 0,
    encoder: str | None = None,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> IntentClassifier:
    """Learn intents from about ten examples of each.

    Parameters
    ----------
    examples : Corpus, DataFrame, mapping or path-like
        What `read_intents` returns, or one of its inputs, such as ``{"refund": ["I want my money back"]}``.
    start : Space, optional
        A model from `pretrain`, which isn't changed. Without it, the start is the plain encoder.
    seed, encoder, device, checkpoints, progress
        As for `pretrain`.
    **settings
        The fields of `dsi_pyro.downstream.intents.training.Settings`, such as ``reject``.

    Raises
    ------
    DSIError
        If there are too few intents or examples, or a setting is wrong.
    """
    chosen, place = Settings(**settings), choose_device(device)
    corpus = read_intents(examples)
    intents, texts, numbers = examples_in(corpus)
    with seeded(seed):
        backbone = starting_backbone(start, corpus, encoder, chosen.layers, prompt=0).to(place)
        # An intent's name is one more example of it.
        messages = [message_of(backbone.tokenizer, text, False) for text in [*texts, *map(words_of, intents)]]
        labels = torch.tensor([*numbers, *range(len(intents))])

        def learn(rows: Tensor) -> IntentNetwork:
            own = [messages[row] for row in rows.tolist()]
            return _fine_tuned(backbone, own, labels[rows], chosen, checkpoints, progress)

        threshold, held_out = -1.0, None
        if chosen.reject:
            cosines, truth = _cross_validated(learn, messages, labels, len(texts))
            if chosen.reject * (len(truth) + 1) < 1:
                share = f"1 in {len(truth) + 1}"
                _log.warning("With so few examples, about %s texts with a known intent will get none.", share)
            threshold = conformal_threshold(cosines.amax(1), chosen.reject)
            held_out = HeldOut(int((cosines.argmax(1) == truth).sum()), len(truth))
        network = learn(torch.arange(len(labels)))
    learned = signatures(d for d in corpus if any(intent for _, intent in labelled_turns([d])))
    return IntentClassifier(network, tuple(intents), threshold, held_out, learned)


def conformal_threshold(scores: Tensor, share: float) -> float:
    """Return the score that this share of new texts fall below, given those of N held-out ones, shape (N,).

    A new score is below the k-th lowest with probability k / (N + 1). With few, the lowest is returned.
    """
    return scores.kthvalue(max(1, math.floor(share * (len(scores) + 1)))).values.item()


def _cross_validated(
    learn: Callable[[Tensor], IntentNetwork], messages: Sequence[Message], labels: Tensor, examples: int
) -> tuple[Tensor, Tensor]:
    """Return the cosines and the labels of enough examples, each from a network that didn't learn from it.

    Fine-tuning draws its own examples to their centroids, so they say nothing of where new texts fall.
    """
    shuffled = torch.randperm(examples)
    by_intent = shuffled[labels[shuffled].argsort(stable=True)]
    cosines, held = [], []
    for fold in range(min(FOLDS, examples)):
        rows = by_intent[fold::FOLDS]
        others = torch.ones(len(labels), dtype=torch.bool).index_fill(0, rows, False).nonzero()[:, 0]
        cosines.append(learn(others).cosines([messages[row] for row in rows.tolist()]))
        held += rows.tolist()
        if len(held) >= ENOUGH_HELD_OUT:
            break
    return torch.cat(cosines), labels[held]


def _fine_tuned(
    start: Backbone,
    messages: Sequence[Message],
    labels: Tensor,
    settings: Settings,
    checkpoints: PathLike | None,
    progress: bool | None,
) -> IntentNetwork:
    network = IntentNetwork(deepcopy(start), int(labels.max()) + 1).to(start.device).eval()
    network.set_centroids(messages, labels)
    contexts = [context_of(start.tokenizer, [message], 0) for message in messages]

    def loss(rows: Tensor) -> Tensor:
        texts = context_segment([contexts[row] for row in rows.tolist()], start.device)
        kept = (torch.rand(texts.ids.shape) > DROPPED_PIECES).index_fill(1, torch.tensor(0), True)
        cosines = network(texts._replace(real=texts.real & kept.to(start.device)))
        return functional.cross_entropy(SCALE * cosines, labels[rows].to(start.device))

    train(
        network,
        loss,
        partial(epoch_of, torch.arange(len(labels)), settings.batch, torch.tensor([*map(len, contexts)])),
        [optimizer_for(network, network.backbone, settings.learning_rate)],
        Schedule(min(MOST_STEPS, settings.epochs * math.ceil(len(labels) / settings.batch))),
        inputs=[contexts, labels, settings],
        max_norm=1.0,
        mixed_precision=True,
        checkpoints=checkpoints,
        progress=progress,
    )
    network.set_centroids(messages, labels)
    return network
