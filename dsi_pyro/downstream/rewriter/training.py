"""Training the query rewriter, by the rewrites' likelihood and the entity loss."""

from __future__ import annotations

import logging
import random
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.acts.data import StateSource
from dsi_pyro.downstream.common.copying import PAD
from dsi_pyro.downstream.common.reply_training import train_on_turns
from dsi_pyro.downstream.rewriter.data import (
    MAX_WORDS,
    Batch,
    RewritePair,
    Source,
    has_rewrites,
    labelled_pairs,
    made_pairs,
    numbered_rewrites,
    replaceable_words,
    vocabulary_of,
    with_values,
)
from dsi_pyro.downstream.rewriter.model import QueryRewriter
from dsi_pyro.downstream.rewriter.network import RewriterNetwork
from dsi_pyro.downstream.rewriter.placeholders import words_of
from dsi_pyro.downstream.rewriter.settings import DEFAULTS

MAX_LABELLED_TURNS, MAX_UNLABELLED_TURNS = 20_000, 3_000
"""It learns from samples of at most these sizes, so that a large log fits in memory and drowns no labels."""
MAX_PAIRS_SEEN = 200_000
"""Unless the epochs are given, a large corpus gets only as many as add up to this."""

_log = logging.getLogger("dsi_pyro")


def train_rewriter(
    corpus: Corpus,
    states: StateSource = "gold",
    *,
    seed: int = 0,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> QueryRewriter:
    """Train a query rewriter.

    It learns from each user turn that has a ``rewrite``. From the dialogues that have none it makes pairs, by
    dropping a value that the user repeats, or putting a pronoun in its place.

    Parameters
    ----------
    corpus : Corpus
    states : Fit, "gold" or None
        Where the placeholders' values come from, now and when it rewrites: a fit, whatever states the
        dialogues have, or nowhere. With the first two, the agent's spans count too.
    seed, device, checkpoints, progress
        As for `train_acts`.
    **settings
        Fields of `RewriterSettings`, such as ``epochs``.

    Raises
    ------
    DSIError
        If no rewrite differs from its turn, and no user repeats a known value.
    """
    chosen, place = replace(DEFAULTS, **settings), choose_device(device)
    labelled = Corpus(d for d in corpus if has_rewrites(d)).sample(MAX_LABELLED_TURNS)
    unlabelled = Corpus(d for d in corpus if not has_rewrites(d)).sample(MAX_UNLABELLED_TURNS)
    generator = random.Random(seed)
    given = [_short(labelled_pairs(d, chosen.history)) for d in with_values(labelled, states)]
    made = [_short(made_pairs(d, chosen.history, generator)) for d in with_values(unlabelled, states)]
    _require_changes(given, made)
    count = sum(map(len, (*given, *made)))
    if "epochs" not in settings:
        chosen = replace(chosen, epochs=min(chosen.epochs, max(1, MAX_PAIRS_SEEN // count)))

    # Half of the time a pair has no placeholders, so the rewriter also serves dialogues that have no states.
    examples = [
        [(Source(form), rewrite) for query, rewrite in own for form in (query, replace(query, values={}))]
        for own in (*given, *made)
    ]
    vocabulary, flat = vocabulary_of(examples), [example for own in examples for example in own]
    sources = Batch.of([source for source, _ in flat], vocabulary)
    targets = numbered_rewrites(flat, vocabulary)
    lengths, target_lengths = (sources.tokens != PAD).sum(1), (targets != PAD).sum(1)
    with seeded(seed):
        network = RewriterNetwork(len(vocabulary), chosen).to(place)

        def loss(pairs: Tensor) -> Tensor:
            rows = 2 * pairs + torch.randint(2, pairs.shape)
            batch = Batch(*(x[rows, : lengths[rows].max()].to(place) for x in sources))
            wanted = targets[rows, : target_lengths[rows].max()].to(place)
            rewrite_loss, entity_loss = network.losses(*network.with_words_hidden(batch, wanted))
            return rewrite_loss + chosen.entity_weight * entity_loss

        train_on_turns(
            network,
            loss,
            torch.arange(count),
            chosen,
            inputs=[*sources, targets],
            lengths=lengths[1::2],
            max_norm=5.0,
            checkpoints=checkpoints,
            progress=progress,
        )
    learned = signatures([*labelled, *unlabelled])
    return QueryRewriter(network, vocabulary, replaceable_words(examples), states, chosen, learned)


def _short(pairs: Iterable[RewritePair]) -> list[RewritePair]:
    """Leave out the pairs whose turn or rewrite is longer than the network reads."""
    return [p for p in pairs if max(len(words_of(p.query.turn.text)), len(words_of(p.rewrite))) <= MAX_WORDS]


def _require_changes(given: list[list[RewritePair]], made: list[list[RewritePair]]) -> None:
    changes = [
        sum(p.query.turn.text.strip() != p.rewrite.strip() for own in x for p in own) for x in (given, made)
    ]
    if not any(changes):
        raise DSIError(
            'nothing to learn from: no user turn has a "rewrite" that differs from it, and none repeats a '
            "value of a state. Add rewrites, or take the states from a fit (--states RUN)"
        )
    _log.info("Learning from %d labelled changes, and %d that were made from repeated values.", *changes)
