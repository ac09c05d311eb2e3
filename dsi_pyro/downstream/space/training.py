"""Pre-training SPACE on a corpus, and fine-tuning it for replies."""

from __future__ import annotations

import logging
import math
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.core.settings import Natural, Positive, Spec, must_be
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.space.backbone import Backbone
from dsi_pyro.downstream.space.data import (
    Example,
    context_of,
    examples_of,
    public_words,
    vocabulary,
    with_induced_labels,
)
from dsi_pyro.downstream.space.losses import LOSSES, OF_REPLIES, Loss, Losses
from dsi_pyro.downstream.space.model import Space
from dsi_pyro.downstream.space.network import SpaceNetwork
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.text.languages.identification import identify_language
from dsi_pyro.text.pretrained import load_pretrained
from dsi_pyro.training import Schedule, epoch_of, train
from dsi_pyro.training.optimizers import two_rate_adamw

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

NEW_RATE = 2e-3
"""The peak rate of the weights that aren't pretrained."""
PRETRAINING_STEPS, REPLY_STEPS, MOST_EPOCHS = 250, 500, 10
USUAL_LENGTH = 140
"""The most pieces of context and of two readings of the reply that a whole batch may have in each row."""

_log = logging.getLogger("dsi_pyro")


@dataclass(frozen=True, kw_only=True)
class Settings(Spec):
    """How SPACE is trained.

    Attributes
    ----------
    steps : int, optional
        By default 250 to pre-train and 500 for replies, or 10 passes over the turns if that is fewer.
    batch : int
        User turns in a step.
    learning_rate : float
        AdamW's peak rate for the pretrained layers.
    context : int
        The pieces of context. The last message is read even if it has more.
    prompt : int
        The vectors in each prompt. A model to start from brings its own.
    layers : int, optional
        How many of the encoder's layers to keep. By default, all.
    losses : tuple of str
        Any of ``spans``, ``contrast``, ``bag``, ``policy``, ``ranking`` and ``generation``.
    """

    steps: Natural | None = None
    batch: Annotated[int, Field(ge=2), must_be("a whole number from 2")] = 32
    learning_rate: Positive = 2e-4
    context: Annotated[int, Field(ge=8, le=384), must_be("a whole number from 8 to 384")] = 48
    prompt: Annotated[int, Field(ge=0, le=16), must_be("a whole number from 0 to 16")] = 5
    layers: Natural | None = None
    losses: Annotated[tuple[Loss, ...], Field(min_length=1), must_be(f"some of {LOSSES}")] = LOSSES


def pretrain(
    dialogues: Corpus,
    *,
    states_from: Fit | None = None,
    seed: int = 0,
    encoder: str | None = None,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Space:
    """Adapt a pretrained encoder to dialogues, whether all, some or none of them have labels.

    Parameters
    ----------
    dialogues : Corpus
        Gold acts, states, requests and spans give the trees and the values to mask.
    states_from : Fit, optional
        Its predictions stand in for them in the dialogues that have no labels.
    seed : int
        On the CPU, one seed gives one result.
    encoder : str, optional
        The name or folder of a model of BERT's architecture. By default, MiniLM for the users' language.
    device : str or torch.device, optional
        By default, a GPU if there is one.
    checkpoints : path-like, optional
        A folder for checkpoints, from which the same call carries on if it is stopped.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    **settings
        The fields of `dsi_pyro.downstream.space.training.Settings`, such as ``steps``.

    Raises
    ------
    DSIError
        If there are too few dialogues to learn any word from, or a setting is wrong.
    """
    chosen = Settings(**settings)
    sample = _sample(dialogues, max(chosen.steps or 0, PRETRAINING_STEPS) * chosen.batch)
    sample = sample if states_from is None else with_induced_labels(sample, states_from)
    with seeded(seed):
        backbone = plain_backbone(sample, encoder, chosen.layers, chosen.prompt)
        return _learn(backbone, None, sample, chosen, PRETRAINING_STEPS, device, checkpoints, progress)


def train_replies(
    dialogues: Corpus,
    *,
    start: Space | None = None,
    seed: int = 0,
    encoder: str | None = None,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Space:
    """Fine-tune SPACE to rank and to write the system's replies. It needs no labels.

    `start` is a model from `pretrain`, which isn't changed. Without it, the start is the plain encoder. The
    other arguments are those of `pretrain`.
    """
    context = start.context if start else Settings.context
    chosen = replace(Settings(losses=("ranking", "generation"), context=context), **settings)
    sample = _sample(dialogues, max(chosen.steps or 0, REPLY_STEPS) * chosen.batch)
    with seeded(seed):
        backbone = starting_backbone(start, sample, encoder, chosen.layers, chosen.prompt)
        return _learn(backbone, start, sample, chosen, REPLY_STEPS, device, checkpoints, progress)


def plain_backbone(dialogues: Corpus, encoder: str | None, layers: int | None, prompt: int) -> Backbone:
    """Return a backbone that has learned nothing yet: of this encoder, or of the default for the language."""
    name = FeatureSettings("en" if encoder else identify_language(dialogues), encoder=encoder).encoder
    tokenizer, bert, *_ = load_pretrained(str(name), layers or "all")
    return Backbone(tokenizer, bert, prompt)


def starting_backbone(
    start: Space | None, dialogues: Corpus, encoder: str | None, layers: int | None, prompt: int
) -> Backbone:
    """Return a copy of a model's backbone, or else a `plain_backbone`."""
    if start is None:
        return plain_backbone(dialogues, encoder, layers, prompt)
    if encoder or layers:
        raise DSIError("a model to start from brings its own encoder and layers")
    return deepcopy(start.network.backbone)


def optimizer_for(network: nn.Module, backbone: Backbone, rate: float) -> torch.optim.Optimizer:
    """Return AdamW with this rate for the pretrained layers, and `NEW_RATE` for the rest of the network."""
    return two_rate_adamw(network, backbone.bert.parameters(), rate, NEW_RATE, weight_decay=0.01)


def _learn(
    backbone: Backbone,
    start: Space | None,
    corpus: Corpus,
    settings: Settings,
    most_steps: int,
    device: Device,
    checkpoints: PathLike | None,
    progress: bool | None,
) -> Space:
    examples = _usable(examples_of(backbone.tokenizer, corpus, public_words(corpus)), settings)
    network = SpaceNetwork(backbone, vocabulary(backbone.tokenizer, examples))
    if start is not None:  # the biases are those of the new vocabulary
        for layer in ("words.transform", "bag.transform", "projection"):
            network.get_submodule(layer).load_state_dict(start.network.get_submodule(layer).state_dict())
    network.to(choose_device(device))
    lengths = [
        len(context_of(backbone.tokenizer, history, settings.context))
        + 2 * len(reply.pieces if reply else ())
        for history, reply in examples
    ]

    def loss(rows: Tensor) -> Tensor:
        batch = [examples[row] for row in rows.tolist()]
        return Losses(network, batch, settings.context).total(settings.losses)

    train(
        network,
        loss,
        partial(_epoch, torch.tensor(lengths), settings.batch),
        [optimizer_for(network, backbone, settings.learning_rate)],
        Schedule(settings.steps or min(most_steps, MOST_EPOCHS * math.ceil(len(examples) / settings.batch))),
        inputs=[*((history[-2:], len(history), reply) for history, reply in examples), settings],
        max_norm=1.0,
        mixed_precision=True,
        checkpoints=checkpoints,
        progress=progress,
    )
    learned = signatures(corpus) | (start.learned if start else frozenset())
    knows_replies = not set(settings.losses).isdisjoint(OF_REPLIES) and any(reply for _, reply in examples)
    return Space(network, settings.context, learned, knows_replies)


def _epoch(lengths: Tensor, size: int) -> list[Tensor]:
    """Draw batches of examples of like length. One of long examples is split, to bound the memory."""
    batches = epoch_of(torch.arange(len(lengths)), size, lengths)
    return [part for rows in batches for part in rows.chunk(math.ceil(lengths[rows].max() / USUAL_LENGTH))]


def _sample(dialogues: Corpus, turns: int) -> Corpus:
    """Bound the memory. Twice the turns that training gets through are kept, for more varied batches."""
    if len(sample := dialogues.sample(2 * turns)) < len(dialogues):
        counts = (f"{n:,}" for n in (len(sample), len(dialogues)))
        _log.info("Training draws on %s of the %s dialogues. With more --steps it reads more.", *counts)
    return sample


def _usable(examples: list[Example], settings: Settings) -> list[Example]:
    if set(settings.losses) <= set(OF_REPLIES) and not (examples := [x for x in examples if x.reply]):
        raise DSIError("the system never replies to a user turn in these dialogues")
    if not any(piece.public for history, _ in examples for piece in history[-1].pieces):
        raise DSIError("too few dialogues: only words that at least three of them use are learned")
    if "contrast" in settings.losses:
        labelled = sum(bool(history[-1].tree) for history, _ in examples)
        _log.info("%s of %s user turns have a tree.", f"{labelled:,}", f"{len(examples):,}")
    return examples
