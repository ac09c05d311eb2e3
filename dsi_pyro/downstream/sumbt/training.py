"""Training SUMBT, by maximum likelihood of each slot's value after each labelled turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.sumbt.data import (
    UNLABELLED,
    Labelled,
    gold_labels,
    reviewed_labels,
    targets_of,
    values_in,
    widely_used_values,
    without_rare,
)
from dsi_pyro.downstream.sumbt.model import BeliefTracker
from dsi_pyro.downstream.sumbt.network import SUMBT
from dsi_pyro.downstream.sumbt.token_space import TokenSpace
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.text.encoder import load_encoder
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.languages.identification import identify_language
from dsi_pyro.text.private import Masker
from dsi_pyro.training import Muon, Schedule, train

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

DIALOGUES_PER_BATCH = 8
UNUSED_SLOTS = 3
"""The fewest slots that a dialogue is asked about and never sets."""
MATRIX_RATE, OTHER_RATE, ENCODER_RATE = 6e-3, 4e-3, 1e-4
MASKER_TURNS = 10_000
WEIGHT_DECAY, DROPOUT = 0.05, 0.15


def train_tracker(
    dialogues: Corpus,
    *,
    states_from: Fit | None = None,
    start: BeliefTracker | None = None,
    steps: int | None = None,
    seed: int = 0,
    language: str | None = None,
    encoder: str | None = None,
    layers: int | None = None,
    tune_encoder: bool = False,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
) -> BeliefTracker:
    """Train SUMBT. Its ontology is the slots and values of the states that it is trained on.

    It keeps no identifier, and copies those from the dialogue. Nor does it keep an induced value that fewer
    than three dialogues use.

    Parameters
    ----------
    dialogues : Corpus
        With gold states, unless `states_from` is given. A user turn with none is read, but not learned from.
    states_from : Fit, optional
        Train on what this fit predicts for the slots that its review has named, and ignore gold states.
    start : BeliefTracker, optional
        Carry on from this tracker's weights, with its encoder, device and ontology. It isn't changed.
    steps : int, optional
        By default, `default_steps` for the number of labelled dialogues.
    seed : int
        One seed gives one result.
    language : str, optional
        Picks the default encoder, as in `featurize`. By default it is identified from the users' text.
    encoder : str, optional
        The name or folder of a `transformers` model, or a run of `pretrain`. With `states_from`, the default
        is that fit's.
    layers : int, optional
        How many of its layers to run. The default is the lower half.
    tune_encoder : bool
        Also train a copy of those layers. It is slower, since each step encodes its turns again.
    device : str or torch.device, optional
        By default, a GPU if there is one.
    checkpoints : path-like, optional
        A folder for checkpoints, from which the same call carries on if it is stopped.
    progress : bool, optional
        Whether to show bars. By default they appear in a terminal or a notebook.

    Raises
    ------
    DSIError
        If no state has a value, or a setting is wrong.
    """
    check(Natural | None, steps=steps, layers=layers)
    if start is not None and any((language, encoder, layers, device)):
        raise DSIError("a tracker to start from brings its own language, encoder, layers and device")
    place = choose_device(device)
    if states_from is None:
        labelled, learned = gold_labels(dialogues), signatures(filter(Dialogue.has_states, dialogues))
        if not values_in(labelled):
            raise DSIError(
                'no user turn has a gold "state" with a value: give labelled dialogues, or take the states '
                "from a fit with --states-from (states_from=)"
            )
    else:
        labelled, learned = reviewed_labels(states_from, dialogues), signatures(dialogues)
        if language is None:
            encoder = encoder or states_from.featurizer.settings.encoder
    exchanges = [exchange for dialogue in labelled for exchange in dialogue.exchanges]
    if start is None:
        if language is None and encoder is None:
            language = identify_language(dialogues)
        name = str(FeatureSettings(language or "en", encoder=encoder).encoder)
        start = untrained(TokenSpace.learn(load_encoder(name, layers, place), exchanges), seed)
    if tune_encoder and start.tuned is None:
        start = replace(start, tuned=start.space.encoder.tunable())
    try:
        if start.tuned is None:
            start.space.cache(exchanges, progress)
        tracker = learn(start, labelled, steps, seed, progress, checkpoints)
    finally:
        start.space.clear_cache()
    if states_from is None:
        # "xx" is spaCy's tokenizer for any language that has spaces.
        tokenizer = start.masker.language if start.masker else load_language(language or "xx")
        texts = ([turn.text for turn in dialogue.turns] for dialogue in dialogues.sample(MASKER_TURNS))
        masker = Masker.learn(texts, tokenizer)
    else:
        masker = states_from.featurizer.masker
    masker = masker.allowing(widely_used_values(labelled))
    if states_from is not None:
        tracker = replace(tracker, ontology=without_rare(tracker.ontology, masker, start.ontology))
    gold_names = start.gold_names or states_from is None
    return replace(tracker, learned=tracker.learned | learned, gold_names=gold_names, masker=masker)


def default_steps(dialogues: int) -> int:
    """Return the budget for so many dialogues: about 30 passes over 50 of them, and 3 over 8,000."""
    return math.ceil(30 * dialogues**0.5)


def untrained(space: TokenSpace, seed: int) -> BeliefTracker:
    """Return a tracker with random weights and no slots."""
    with seeded(seed):
        return BeliefTracker(space, SUMBT(space.axes.shape[1]).to(space.device))


def learn(
    start: BeliefTracker,
    labelled: Sequence[Labelled],
    steps: int | None,
    seed: int,
    progress: bool | None,
    checkpoints: PathLike | None = None,
) -> BeliefTracker:
    """Return a copy of a tracker that has these states' values too, and is trained on them."""
    tracker = replace(start, network=deepcopy(start.network), tuned=deepcopy(start.tuned))
    tracker.network.memory.lstm.flatten_parameters()  # cuDNN needs one block, and a copy has several
    tracker = tracker.with_values(values_in(labelled))
    space, targets = tracker.space, targets_of(labelled, tracker.ontology)

    def loss(rows: list[int]) -> Tensor:
        return batch_loss(tracker, [labelled[row].exchanges for row in rows], [targets[row] for row in rows])

    # A tuned encoder is outside the network, so it stays in evaluation mode, with its own dropout off.
    with seeded(seed):
        train(
            tracker.network,
            loss,
            partial(_epoch, torch.tensor([len(target) for target in targets])),
            _optimizers(tracker),
            Schedule(steps or default_steps(len(labelled)), warmup=0.05, decay=0.7),
            inputs=[labelled, tracker.ontology, space.encoder.fingerprint, space.mean, space.axes],
            max_norm=1.0,
            checkpoints=checkpoints,
            progress=progress,
        )
    return tracker.without_identifiers()


def batch_loss(tracker: BeliefTracker, dialogues: list[list[Exchange]], targets: list[Tensor]) -> Tensor:
    """Return an unbiased estimate of the mean cross-entropy over all slots and the batch's labelled turns.

    `targets` are from `targets_of`.
    """
    device = tracker.space.device
    truth = pad_sequence(targets, batch_first=True, padding_value=UNLABELLED).transpose(1, 2)
    slots, weights = sample_slots((truth > 0).any(2))
    batch = tracker.space.batch(dialogues, tracker.tuned)
    # One mask for each exchange costs far less to draw than one for each token.
    dropout = functional.dropout(torch.ones(len(batch.lengths), batch.vectors.shape[1]), DROPOUT).to(device)
    outputs = tracker.network(
        batch, tracker.name_vectors[slots], dropout.repeat_interleave(batch.lengths, dim=0)
    )
    asked, order = slots.flatten().sort(stable=True)
    present, counts = (x.tolist() for x in asked.unique_consecutive(return_counts=True))
    wanted = truth.take_along_dim(slots[..., None], dim=1).flatten(0, 1)[order].to(device)
    by_slot = outputs.flatten(0, 1).index_select(0, order.to(device)).split(counts)
    losses = [
        functional.cross_entropy(
            tracker.network.logits(output.flatten(0, 1), tracker.value_vectors[slot]),
            choice.flatten(),
            ignore_index=UNLABELLED,
            reduction="none",
        )
        for slot, output, choice in zip(present, by_slot, wanted.split(counts), strict=True)
    ]
    total = torch.cat(losses).view_as(wanted).sum(1) @ weights.flatten()[order].to(device)
    return total / (truth != UNLABELLED).sum().item()


def sample_slots(used: Tensor) -> tuple[Tensor, Tensor]:
    """Choose each dialogue's used slots and a few others, so that a step's cost doesn't grow with the rest.

    Parameters
    ----------
    used : Tensor, shape (B, S)
        Whether each dialogue ever sets each slot.

    Returns
    -------
    slots, weights : Tensor, shape (B, at most S)
        A weight is the inverse of the chance that the slot had to be chosen.
    """
    counts, every = used.sum(1, keepdim=True), used.shape[1]
    asked = min(every, int(counts.max()) + UNUSED_SLOTS)
    slots = (2 * used + torch.rand(used.shape)).topk(asked).indices
    return slots, torch.where(used.gather(1, slots), 1.0, (every - counts) / (asked - counts))


def _epoch(turns: Tensor) -> list[list[int]]:
    """Draw batches of dialogues of about one length. `turns`, shape (dialogues,), has their lengths."""
    batches = (turns + 1.5 * torch.rand(len(turns))).argsort().split(DIALOGUES_PER_BATCH)
    return [batches[number].tolist() for number in torch.randperm(len(batches))]


def _optimizers(tracker: BeliefTracker) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for weights in tracker.network.parameters():
        # Muon is for the large matrices. The gates' few rows are unrelated, and gain nothing from it.
        (matrices if weights.ndim == 2 and min(weights.shape) >= 32 else others).append(weights)
    groups: list[dict[str, object]] = [{"params": others}]
    if tracker.tuned is not None:
        groups.append({"params": list(tracker.tuned.parameters()), "lr": ENCODER_RATE})
    adam = torch.optim.AdamW(groups, OTHER_RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
    return [Muon(matrices, MATRIX_RATE, WEIGHT_DECAY), adam]
