"""Training a schema-guided tracker, by the sum of its heads' cross-entropies."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.core.devices import Device, choose_device, gpu_failures_named
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import draw_seed, seeded
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.common import inference_pairs
from dsi_pyro.downstream.schema_guided.data import UNKNOWN, Example, Sampler, Targets, learnable_turns
from dsi_pyro.downstream.schema_guided.encoders import ARCHITECTURES
from dsi_pyro.downstream.schema_guided.inputs import Pair, Reader
from dsi_pyro.downstream.schema_guided.labels import (
    Labelled,
    labelled,
    require_learnable,
    with_induced_states,
)
from dsi_pyro.downstream.schema_guided.model import SchemaTracker
from dsi_pyro.downstream.schema_guided.network import Logits, SchemaNetwork
from dsi_pyro.downstream.schema_guided.rewording import reworded
from dsi_pyro.downstream.schema_guided.schema import SchemaLike, Services, read_schema
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.states.sgd import sgd_services
from dsi_pyro.text.languages.identification import identify_language
from dsi_pyro.text.pretrained import load_pretrained
from dsi_pyro.training import Schedule, epoch_of, train
from dsi_pyro.training.optimizers import two_rate_adamw

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

T = TypeVar("T")

PAIRS_PER_BATCH = 32
MOST_STEPS, MOST_SUPPLEMENTARY_STEPS = 2000, 300
MOST_TURNS, DIALOGUES_PER_EPOCH = 50_000, 1500
"""Bounds on what is held in memory. Both are more than `MOST_STEPS` can use."""
ENCODER_RATE, HEAD_RATE, WEIGHT_DECAY = 3e-4, 1e-3, 0.01
MISTAKEN_INTENT = 0.1
"""The weight of the intent's loss under the wrong last intent, which teaches it to recover from a mistake."""


def train_schema(
    dialogues: Corpus,
    schema: SchemaLike | None = None,
    *,
    architecture: str | None = None,
    states_from: Fit | None = None,
    start: SchemaTracker | None = None,
    nli: PathLike | None = None,
    reword: bool = True,
    steps: int | None = None,
    seed: int = 0,
    language: str | None = None,
    encoder: str | None = None,
    layers: int | None = None,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
) -> SchemaTracker:
    """Train a tracker that finds slots and intents by their descriptions.

    Parameters
    ----------
    dialogues : Corpus
        With gold states, unless `states_from` is given. ``intents`` and ``requests`` are learned if the user
        turns have them.
    schema : path-like or sequence, optional
        As for `read_schema`. By default, that of `states_from`, or else that of `start`.
    architecture : {"cross", "fusion", "dual"}, optional
        The default is ``cross``, the most accurate and the slowest.
    states_from : Fit, optional
        Train on what this reviewed fit predicts, and ignore gold labels.
    start : SchemaTracker, optional
        Carry on from this tracker's weights, with its architecture, encoder and device. It isn't changed.
    nli : path-like, optional
        Supplementary training: first tune the encoder on this file's pairs of premise and hypothesis.
    reword : bool
        Also learn from other wordings of the descriptions, and not only their own style. A fit's schema
        is never reworded, since its names may be mere ids.
    steps : int, optional
        By default, `default_steps` for the number of labelled dialogues.
    seed : int
        One seed gives one result.
    language : str, optional
        Picks the default encoder, as in `featurize`. By default it is identified from the users' text.
    encoder : str, optional
        The name or folder of a model like BERT.
    layers : int, optional
        How many of its layers to tune. The default is the lower half.
    device : str or torch.device, optional
        By default, a GPU if there is one.
    checkpoints : path-like, optional
        A folder for checkpoints, from which the same call carries on if it is stopped.
    progress : bool, optional
        Whether to show bars. By default they appear in a terminal or a notebook.

    Raises
    ------
    DSIError
        Before any training, if a setting is wrong, no turn sets a slot, or a label is not in the schema.
    """
    check(Natural | None, steps=steps, layers=layers)
    if architecture not in (None, *ARCHITECTURES):
        raise DSIError(f"unknown architecture {architecture!r}: choose one of {', '.join(ARCHITECTURES)}")
    if start and (language or encoder or layers or device or architecture not in (None, start.architecture)):
        raise DSIError("a tracker to start from brings its own architecture, encoder, layers and device")
    place, services = choose_device(device), _schema_to_learn(schema, states_from, start)
    inferences = None if nli is None else inference_pairs.read_pairs(nli)
    if states_from is None:
        chosen = Corpus(each for each in dialogues if each.has_states()).sample(MOST_TURNS)
    else:
        chosen = with_induced_states(states_from, dialogues.sample(MOST_TURNS), services)
    labels = _checked_labels(chosen, services, induced=states_from is not None)

    if start is None:
        settings = FeatureSettings(
            language or ("en" if encoder else identify_language(chosen)), encoder=encoder
        )
        tracker = _untrained(architecture or "cross", str(settings.encoder), layers, services, place, seed)
    else:
        tracker = replace(start, network=deepcopy(start.network), schema=services)
    if reword and states_from is None:
        labels = reworded(labels, services, random.Random(seed))
    sampler, steps = Sampler(tracker.reader, labels), steps or default_steps(len(labels))
    with seeded(seed):
        if inferences:
            _learn_inference(tracker, inferences, steps, checkpoints=checkpoints, progress=progress)
        _learn_tracking(tracker, sampler, labels, steps, checkpoints=checkpoints, progress=progress)
    turns = [turn for dialogue in labels for turn in dialogue.turns if turn]
    return replace(
        tracker,
        seen=tracker.seen | sampler.services,
        learned=tracker.learned | signatures(chosen if states_from is None else dialogues),
        knows_intents=tracker.knows_intents or any(turn.intents for turn in turns),
        knows_requests=tracker.knows_requests or any(turn.requests for turn in turns),
    )


def default_steps(dialogues: int) -> int:
    """Return the budget for so many dialogues: about five passes over 50, and no more than `MOST_STEPS`."""
    return min(MOST_STEPS, math.ceil(50 * dialogues**0.5))


def tracking_loss(logits: Logits, targets: Tensor) -> Tensor:
    """Return the mean over B pairs of their heads' cross-entropies. `targets` has a row of `Targets` each."""
    intent, was_active, request, status, phase, was_filled, value, start, end = targets.unbind(1)
    rows = torch.arange(len(targets), device=targets.device)

    def binary(logit: Tensor, target: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(logit, target.clamp(0).float(), reduction="none")
        return (losses * (target != UNKNOWN)).sum()

    def categorical(logit: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logit, target, ignore_index=UNKNOWN, reduction="sum")

    return (
        binary(logits.intent[rows, was_active], intent)
        + MISTAKEN_INTENT * binary(logits.intent[rows, 1 - was_active], intent)
        + binary(logits.request, request)
        + categorical(logits.status[rows, phase, was_filled], status)
        + binary(logits.value, value)
        + (categorical(logits.start, start) + categorical(logits.end, end)) / 2
    ) / len(targets)


def _schema_to_learn(schema: SchemaLike | None, fit: Fit | None, start: SchemaTracker | None) -> Services:
    if schema is not None:
        return read_schema(schema)
    if fit is not None:
        return read_schema(sgd_services(fit.schema))
    if start is None:
        raise DSIError("give the schema that describes the dialogues' slots, with --schema (schema=)")
    return start.schema


def _checked_labels(dialogues: Sequence[Dialogue], schema: Services, induced: bool) -> list[Labelled]:
    labels = [labelled(dialogue, schema) for dialogue in dialogues]
    for dialogue, own in zip(dialogues, labels, strict=True):
        require_learnable(dialogue, own)
    labels = [own for own in labels if any(turn.service for _, _, turn in learnable_turns(own))]
    if any(turn.updated for own in labels for _, _, turn in learnable_turns(own)):
        return labels
    if induced:
        raise DSIError("the fit finds no value of the schema's slots in these dialogues")
    raise DSIError(
        'no user turn sets a slot in its gold "state", after a turn that has one too: give dialogues that '
        "are labelled throughout, or take the states from a fit with --states-from (states_from=)"
    )


def _untrained(
    architecture: str, name: str, layers: int | None, schema: Services, device: torch.device, seed: int
) -> SchemaTracker:
    tokenizer, pretrained, _, fingerprint = load_pretrained(name, layers)
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
        raise DSIError(f"the encoder {name!r} has no tokens to start and separate texts: use one like BERT")
    with seeded(seed), gpu_failures_named():
        network = SchemaNetwork(architecture, pretrained).to(device)
    encoder = {"name": name, "layers": pretrained.config.num_hidden_layers, "fingerprint": fingerprint}
    return SchemaTracker(network, Reader(tokenizer), architecture, encoder, schema)


def _learn_tracking(
    tracker: SchemaTracker, sampler: Sampler, labels: list[Labelled], steps: int, **options: Any
) -> None:
    network = tracker.network

    def epoch() -> list[list[Example]]:
        rng = random.Random(draw_seed())
        chosen = rng.sample(labels, min(len(labels), DIALOGUES_PER_EPOCH, steps))
        examples = [example for dialogue in chosen for example in sampler.examples(dialogue, rng)]
        return _batches(examples, [example.pair for example in examples])

    def loss(examples: list[Example]) -> Tensor:
        logits = network(tracker.reader.batch([example.pair for example in examples], network.device))
        targets: list[Targets] = [example.targets for example in examples]
        return tracking_loss(logits, torch.tensor(targets).to(network.device))

    services = dict.fromkeys(service for own in labels for service in own.services)
    inputs = [list(services), [repr(([s.name for s in own.services], *own[1:])) for own in labels]]
    _descend(tracker, network, loss, epoch, steps, inputs, **options)


def _learn_inference(
    tracker: SchemaTracker, items: Sequence[inference_pairs.Pair], steps: int, **options: Any
) -> None:
    """Tune the encoder for at most one pass, with each hypothesis as the description of its premise."""
    reader, encoder, device = tracker.reader, tracker.network.encoder, tracker.network.device
    steps = min(steps, MOST_SUPPLEMENTARY_STEPS, math.ceil(len(items) / PAIRS_PER_BATCH))
    items = random.Random(draw_seed()).sample(list(items), min(len(items), steps * PAIRS_PER_BATCH))
    premises = (reader.transcript([Exchange("", item.premise)]).passages[0][-1] for item in items)
    pairs = list(map(Pair, (reader.description(item.hypothesis) for item in items), premises))
    labels = torch.tensor([inference_pairs.LABELS.index(item.label) for item in items])
    head = nn.Linear(encoder.width, len(inference_pairs.LABELS)).to(device)

    def loss(rows: list[int]) -> Tensor:
        summary = encoder(reader.batch([pairs[row] for row in rows], device)).summary
        return functional.cross_entropy(head(summary), labels[rows].to(device))

    network = nn.ModuleList([encoder, head])
    _descend(tracker, network, loss, lambda: _batches(range(len(pairs)), pairs), steps, items, **options)


def _batches(items: Sequence[T], pairs: Sequence[Pair]) -> list[list[T]]:
    lengths = torch.tensor([pair.length for pair in pairs])
    batches = epoch_of(torch.arange(len(items)), PAIRS_PER_BATCH, lengths)
    return [[items[row] for row in rows.tolist()] for rows in batches]


def _descend(
    tracker: SchemaTracker,
    network: nn.Module,
    loss: Callable[[T], Tensor],
    epoch: Callable[[], Sequence[T]],
    steps: int,
    inputs: Sequence[object],
    **options: Any,
) -> None:
    """Train a network that holds the tracker's encoder, whose pretrained layers get a lower rate."""
    tuned = tracker.network.encoder.tuned.parameters()
    optimizer = two_rate_adamw(network, tuned, ENCODER_RATE, HEAD_RATE, WEIGHT_DECAY)
    schedule, inputs = Schedule(steps, warmup=0.06, decay=0.7), [tracker.encoder["fingerprint"], *inputs]
    train(network, loss, epoch, [optimizer], schedule, inputs=inputs, max_norm=1.0, **options)
