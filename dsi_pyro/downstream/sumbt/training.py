"""Training SUMBT, by maximum likelihood of each slot's value after each labelled turn."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.downstream.seen import signatures
from dsi_pyro.downstream.sumbt.encoder import Encoder
from dsi_pyro.downstream.sumbt.labels import (
    Labelled,
    Ontology,
    gold_labels,
    induced_labels,
    values_in,
)
from dsi_pyro.downstream.sumbt.network import SUMBT
from dsi_pyro.downstream.sumbt.tracker import BeliefTracker
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.models import seeded
from dsi_pyro.training.muon import Muon

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

DIALOGUES_PER_BATCH = 8
UNUSED_SLOTS = 3
"""The fewest slots that a dialogue is asked about and never sets."""
MATRIX_RATE, OTHER_RATE, ENCODER_RATE = 6e-3, 4e-3, 1e-4
WEIGHT_DECAY, DROPOUT = 0.05, 0.15
UNLABELLED = -100

_log = logging.getLogger("dsi_pyro")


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
    progress: bool | None = None,
) -> BeliefTracker:
    """Train SUMBT. Its ontology is the slots and values of the states that it is trained on.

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
        Picks the default encoder, as in `featurize`.
    encoder : str, optional
        The name or folder of a `transformers` model. With `states_from`, the default is that fit's.
    layers : int, optional
        How many of its layers to run. The default is the lower half.
    tune_encoder : bool
        Also train a copy of those layers to read the turns, which can then not be encoded once for all.
    device : str or torch.device, optional
        By default, a GPU if there is one.
    progress : bool, optional
        Whether to show bars. By default they appear in a terminal or a notebook.

    Raises
    ------
    DSIError
        If no state has a value, or a setting is wrong.
    """
    for name, count in {"steps": steps, "layers": layers}.items():
        check(Natural | None, **{name: count})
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
        labelled, learned = _reviewed_states(states_from, dialogues), frozenset()
        if language is None:
            encoder = encoder or states_from.featurizer.settings.encoder
    exchanges = [exchange for dialogue in labelled for exchange in dialogue.exchanges]
    if start is None:
        name = str(FeatureSettings(language or "en", encoder=encoder).encoder)
        start = untrained(whitened_encoder(name, layers, exchanges, place), seed)
    if tune_encoder and start.tuned is None:
        start = replace(start, tuned=start.encoder.tunable())
    try:
        if start.tuned is None:
            start.encoder.keep(exchanges, progress)
        tracker = learn(start, labelled, steps, seed, progress)
    finally:
        start.encoder.forget()
    return replace(tracker, learned=tracker.learned | learned)


def default_steps(dialogues: int) -> int:
    """Return the budget for so many dialogues: about 30 passes over 50 of them, and 3 over 8,000."""
    return math.ceil(30 * dialogues**0.5)


def whitened_encoder(
    name: str, layers: int | None, exchanges: Sequence[Exchange], device: torch.device
) -> Encoder:
    """Return an encoder that is whitened on this text."""
    encoder = Encoder(name, layers, device)
    encoder.whiten(exchanges)
    return encoder


def untrained(encoder: Encoder, seed: int) -> BeliefTracker:
    """Return a tracker with random weights and no slots."""
    with seeded(seed):
        return BeliefTracker(encoder, SUMBT(encoder.axes.shape[1]).to(encoder.device))


def learn(
    start: BeliefTracker, labelled: Sequence[Labelled], steps: int | None, seed: int, progress: bool | None
) -> BeliefTracker:
    """Return a copy of a tracker that has these states' values too, and is trained on them."""
    tracker = replace(start, network=deepcopy(start.network), tuned=deepcopy(start.tuned))
    tracker = tracker.with_values(values_in(labelled))
    targets, steps = _targets(labelled, tracker.ontology), steps or default_steps(len(labelled))
    optimizers = _optimizers(tracker)
    # The rates rise over the first 5% of the steps, and fall to 0 over the last 70%.
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            one, lambda t: min((t + 1) / (0.05 * steps), 1, (1 - t / steps) / 0.7)
        )
        for one in optimizers
    ]
    parts, hidden = tracker.trained_parts(), None if progress is None else not progress
    with seeded(seed), torch.enable_grad():
        batches = _batches([len(target) for target in targets])
        for step in tqdm(range(steps), desc="Training", disable=hidden, leave=False):
            rows = next(batches)
            loss = batch_loss(
                tracker, [labelled[row].exchanges for row in rows], [targets[row] for row in rows]
            )
            if not loss.isfinite():
                raise DSIError(f"the tracker's loss is not finite (step {step}): try another seed or encoder")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parts.parameters(), 1.0)
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                schedule.step()
            parts.zero_grad()
    return tracker


def batch_loss(tracker: BeliefTracker, dialogues: list[list[Exchange]], targets: list[Tensor]) -> Tensor:
    """Return an unbiased estimate of the mean cross-entropy over all slots and the batch's labelled turns.

    Each of `targets` has shape (T, S), and holds 0 for an unset slot and ``1 + i`` for its value i.
    """
    device = tracker.encoder.device
    truth = pad_sequence(targets, batch_first=True, padding_value=UNLABELLED).transpose(1, 2)
    slots, weights = sample_slots((truth > 0).any(2))
    batch = tracker.encoder.batch(dialogues, tracker.tuned)
    # One mask for each exchange costs far less to draw than one for each token.
    noise = functional.dropout(torch.ones(len(batch.lengths), batch.vectors.shape[1]), DROPOUT).to(device)
    outputs = tracker.network(
        batch, tracker.name_vectors[slots], noise.repeat_interleave(batch.lengths, dim=0)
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


def _reviewed_states(fit: Fit, dialogues: Corpus) -> list[Labelled]:
    names = [fit.schema.decision(slot).name for slot in fit.schema.slots if fit.schema.keeps(slot)]
    if not any(names):
        raise DSIError(
            "SUMBT finds a slot by its name, and the fit's slots have none: review it first, "
            "if only with: dsi-pyro review RUN --suggested"
        )
    if unnamed := sum(not name for name in names):
        _log.info("%d of the fit's kept slots have no name, and are left out.", unnamed)
    labelled = induced_labels(dialogues, fit.stream(dialogues), set(filter(None, names)))
    if not values_in(labelled):
        raise DSIError("the fit finds no value of a named slot in these dialogues")
    return labelled


def _targets(labelled: Sequence[Labelled], ontology: Ontology) -> list[Tensor]:
    numbers = {slot: {value: 1 + i for i, value in enumerate(values)} for slot, values in ontology.items()}

    def row(state: dict[str, str] | None) -> list[int]:
        if state is None:
            return [UNLABELLED] * len(numbers)
        return [number[state[slot]] if slot in state else 0 for slot, number in numbers.items()]

    return [torch.tensor([row(state) for state in dialogue.states]) for dialogue in labelled]


def _batches(turns: list[int]) -> Iterator[list[int]]:
    """Yield batches of dialogues of about one length, in a new order at each pass."""
    while True:
        batches = (torch.tensor(turns) + 1.5 * torch.rand(len(turns))).argsort().split(DIALOGUES_PER_BATCH)
        yield from (batches[number].tolist() for number in torch.randperm(len(batches)))


def _optimizers(tracker: BeliefTracker) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for weights in tracker.network.parameters():
        # The gates' few rows are unrelated, so there is nothing to even out between them.
        (matrices if weights.ndim == 2 and min(weights.shape) >= 32 else others).append(weights)
    groups: list[dict[str, object]] = [{"params": others}]
    if tracker.tuned is not None:
        groups.append({"params": list(tracker.tuned.parameters()), "lr": ENCODER_RATE})
    adam = torch.optim.AdamW(groups, OTHER_RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
    return [Muon(matrices, MATRIX_RATE, WEIGHT_DECAY), adam]
