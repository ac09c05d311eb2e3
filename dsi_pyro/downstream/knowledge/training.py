"""Training the knowledge model, by the summed likelihoods of the extended state and the reply."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.acts.data import with_states
from dsi_pyro.downstream.common.copying import SPECIAL, Vocabulary
from dsi_pyro.downstream.knowledge import data
from dsi_pyro.downstream.knowledge.database import Database
from dsi_pyro.downstream.knowledge.documents import Document, read_documents, topics_of
from dsi_pyro.downstream.knowledge.entities import Entities
from dsi_pyro.downstream.knowledge.knowledge_base import KnowledgeBase, named_in
from dsi_pyro.downstream.knowledge.labelling import given_labels, matched_labels
from dsi_pyro.downstream.knowledge.model import KnowledgeModel
from dsi_pyro.downstream.knowledge.network import KnowledgeNetwork, KnowledgeSettings
from dsi_pyro.downstream.knowledge.offers import count_offers
from dsi_pyro.downstream.knowledge.retrieval import unit_vectors
from dsi_pyro.downstream.knowledge.tables import Tables, link_slots, read_tables, tidy_tables
from dsi_pyro.downstream.knowledge.times import Side, likeliest_side
from dsi_pyro.downstream.knowledge.words import usual_forms, words_of
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.fitting.featurizing import featurize
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.fitting.procedure import fit
from dsi_pyro.models import DSIState
from dsi_pyro.text.encoder import Encoder, load_encoder
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.languages.identification import identify_language
from dsi_pyro.training import Schedule, epoch_of, train
from dsi_pyro.training.muon import Muon

ENCODER_LAYERS = 6
MAX_STEPS, MAX_EPOCHS = 2000, 20
MIN_BATCH, MIN_BATCHES = 16, 60
"""A small corpus gets small batches, so that an epoch has about this many steps."""
DOCUMENT_SHARE = 0.2
"""Turns that need a document are repeated until they are about this share of an epoch."""

_log = logging.getLogger("dsi_pyro")


def train_knowledge(
    corpus: Corpus,
    documents: Sequence[Document] | PathLike,
    database: Tables | PathLike | None = None,
    *,
    states: Fit | Literal["gold"] | None = None,
    language: str | None = None,
    encoder: PathLike | None = None,
    seed: int = 0,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> KnowledgeModel:
    """Train a model that tracks a dialogue, looks it up in tables and an FAQ, and replies.

    If no agent's turn has a document's id as its ``knowledge``, the replies are matched to the answers.

    Parameters
    ----------
    corpus : Corpus
    documents : sequence of Document, or path-like
        The FAQ, or a file for `read_documents`.
    database : mapping or path-like, optional
        Each domain's rows, or a file or folder for `read_tables`.
    states : Fit or "gold", optional
        By default the dialogues' own, and one without any is left out. If none has any, those of a new fit.
    language : str, optional
        It picks the stop words and the default encoder. By default the fit's, or else identified.
    encoder : str or path-like, optional
        A sentence encoder with at least six layers, which compares questions with documents.
    seed, device, checkpoints, progress
        As for `train_acts`.
    **settings
        Such as ``decoders=1`` or ``steps=500``. ``docs/knowledge.md`` lists them.

    Raises
    ------
    DSIError
        If a sheet can't be read, no user turn has a reply, or a label names no document.
    """
    chosen, place = KnowledgeSettings(**settings), choose_device(device)
    if isinstance(documents, str | os.PathLike):
        documents = read_documents(documents)
    tables = read_tables(database) if isinstance(database, str | os.PathLike) else tidy_tables(database or {})
    if not documents:
        raise DSIError("there are no documents to answer from")
    if not any(reply for dialogue in corpus for reply in dialogue.replies()):
        raise DSIError("the training dialogues have no replies: no agent's turn follows a user's")
    language = language or (
        states.featurizer.settings.language if isinstance(states, Fit) else identify_language(corpus)
    )
    name = FeatureSettings(language=language, encoder=os.fspath(encoder) if encoder else None).encoder
    frozen = load_encoder(str(name), ENCODER_LAYERS, place)
    learned = signatures(corpus)
    if states is None and not any(map(Dialogue.has_states, corpus)):
        _log.info("The dialogues have no states, so they are induced first.")
        states = fit(
            featurize(corpus, DSIState(), language=language, device=device), seed=seed, device=device
        )
    corpus = with_states(corpus, states or "gold")
    base = _knowledge_base(corpus, documents, tables, language, frozen)

    turns = _turns(corpus, base)
    replies = [*(turn.reply for turn in turns), *(document.answer for document in documents)]
    turns += data.rehearsed_turns(turns, base, seed) if chosen.rehearse else []
    examples = [data.example_of(turn, base, chosen) for turn in turns]
    vocabulary = data.vocabulary_of(examples, data.public_words(corpus), base)
    rows, forms = data.Rows(examples, vocabulary), usual_forms(replies)
    asking = torch.tensor([turn.document is not None for turn in turns])
    del turns, examples

    with seeded(seed):
        network = KnowledgeNetwork(len(vocabulary), chosen)
        _start_embeddings(network, vocabulary, frozen)
        _optimize(network.to(place), rows, asking, chosen, checkpoints, progress)
    forms = {word: forms[word] for word in vocabulary.words if forms.get(word, f" {word}") != f" {word}"}
    return KnowledgeModel(network, vocabulary, forms, base, chosen, language, learned)


def _knowledge_base(
    corpus: Corpus, documents: Sequence[Document], tables: Tables, language: str, encoder: Encoder
) -> KnowledgeBase:
    messages = ([words_of(turn.text) for turn in dialogue.turns] for dialogue in corpus)
    short_names = Entities(named_in(documents, tables), {}).short_names_in(messages)
    topics = topics_of(documents, load_language(language).is_content)
    return KnowledgeBase(documents, topics, _database(corpus, tables), short_names, encoder)


def _database(corpus: Corpus, tables: Tables) -> Database:
    """Link the slots to columns, learn which side of an asked time is wanted, and report both."""
    links = link_slots(tables, data.slot_values(corpus))
    offers, sides = count_offers(corpus, Database(tables, links, {})), dict[str, dict[str, Side]]()
    for domain in tables:
        if own := [f"{c} by {slot}" for slot, pairs in links.items() for d, c in pairs if d == domain]:
            _log.info("The table %s is searched in %s.", domain, ", ".join(own))
        else:
            _log.warning("No slot searches the table %s: name slots after it, as %s-COLUMN.", domain, domain)
        for column, counts in ((c, counts) for (d, c), counts in offers.items() if d == domain):
            side = sides.setdefault(domain, {})[column] = likeliest_side(*counts)
            _log.info(
                "Its %s %s the asked time: agents offered a later one in %d dialogues, and an earlier in %d.",
                column,
                "may be on either side of" if side == "near" else f"must be at or {side}",
                *counts,
            )
    return Database(tables, links, sides)


def _turns(corpus: Corpus, base: KnowledgeBase) -> list[data.LoggedTurn]:
    if (labels := given_labels(corpus, base.index)) is None:
        labels = matched_labels(corpus, base.index)
        if found := [document for own in labels for document in own if document]:
            counts = len(found), len(set(found)), len(base.index.documents)
            _log.info("Matched %d replies to %d of the %d documents.", *counts)
        else:
            _log.warning("No reply matches a document, so the FAQ is learned from its own questions alone.")
    return [turn for pair in zip(corpus, labels, strict=True) for turn in data.logged_turns(*pair, base)]


@torch.no_grad()
def _start_embeddings(network: KnowledgeNetwork, vocabulary: Vocabulary, encoder: Encoder) -> None:
    """Start the words at the leading components of the encoder's vectors, so that synonyms start close."""
    vectors = torch.from_numpy(unit_vectors(encoder, [*SPECIAL, *vocabulary.words]))
    components = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False).U
    for embedding in (module for module in network.modules() if isinstance(module, nn.Embedding)):
        leading = components[:, : embedding.embedding_dim]
        embedding.weight.mul_(0.1)[:, : leading.shape[1]] += 0.3 * leading / leading.std()


def _optimize(
    network: KnowledgeNetwork,
    rows: data.Rows,
    asking: Tensor,
    settings: KnowledgeSettings,
    checkpoints: PathLike | None,
    progress: bool | None,
) -> None:
    """Train on all T turns. `asking` tells those that need a document, shape (T,)."""
    odds = DOCUMENT_SHARE / (1 - DOCUMENT_SHARE)
    repeats = max(1, round(odds * int((~asking).sum()) / max(1, int(asking.sum()))))
    turns = torch.arange(len(rows)).repeat_interleave(torch.where(asking, repeats, 1))
    size = min(settings.batch, max(MIN_BATCH, len(turns) // MIN_BATCHES))
    steps = settings.steps or min(MAX_STEPS, MAX_EPOCHS * math.ceil(len(turns) / size))

    def loss(chosen: Tensor) -> Tensor:
        tracking, replying = network(rows.batch(chosen))
        return -(tracking + settings.reply_weight * replying) / size

    # The topic decoder has no gradient in a batch without questions, which only AdamW can skip.
    matrices = {
        weight: None
        for name, weight in network.named_parameters()
        if weight.squeeze().dim() == 2 and "embedding" not in name and "topic" not in name
    }
    others = [weight for weight in network.parameters() if weight not in matrices]
    rate, decay = settings.learning_rate, settings.weight_decay
    optimizers = [
        torch.optim.AdamW(others, rate, weight_decay=decay, fused=True),
        Muon(matrices, rate, decay),
    ]
    train(
        network,
        loss,
        partial(epoch_of, turns, size),
        optimizers,
        Schedule(steps, warmup=0.05, decay=0.7),
        inputs=[rows.words, rows.lengths, turns, settings],
        max_norm=5.0,
        checkpoints=checkpoints,
        progress=progress,
    )
