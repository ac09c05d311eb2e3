"""Training a tone control, by the likelihood of each reply given its label."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any

from torch import Tensor

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.common.reply_training import train_on_turns
from dsi_pyro.downstream.responses.model import ResponseGenerator
from dsi_pyro.downstream.tone.data import balanced, labels_of, numbered, tones_of
from dsi_pyro.downstream.tone.language_model import load_language_model
from dsi_pyro.downstream.tone.model import ToneControl, sites_of
from dsi_pyro.downstream.tone.network import Modulation
from dsi_pyro.downstream.tone.settings import FOR_GENERATOR, FOR_LANGUAGE_MODEL


def train_tone(
    corpus: Corpus,
    label: str,
    generator: ResponseGenerator | None = None,
    *,
    seed: int = 0,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> ToneControl:
    """Learn to reply in each of the tones that a label of the agent's turns has.

    Parameters
    ----------
    corpus : Corpus
    label : str
        A key or column of the agent's turns, or of whole dialogues. Replies without it are left out.
    generator : ResponseGenerator, optional
        What to modulate, for which the replies need acts and spans. By default DistilGPT2. Neither changes.
    seed, device, checkpoints, progress
        As for `train_acts`.
    **settings
        Fields of `ToneSettings`, such as ``epochs``.

    Raises
    ------
    DSIError
        If the replies lack the label, or it has too few or too many values.
    """
    chosen = replace(FOR_GENERATOR if generator else FOR_LANGUAGE_MODEL, **settings)
    if generator and chosen.label_enters == "prefix":
        raise DSIError("the prefix baseline is for DistilGPT2 only")
    place, labels = choose_device(device), labels_of(corpus, label)
    if generator:
        generator = replace(generator, network=deepcopy(generator.network).to(place).requires_grad_(False))
    speaker = generator or load_language_model(place)
    examples, sites = speaker.examples(corpus), sites_of(speaker)
    usable = set(examples.turns.tolist())
    labels = [name if t in usable else None for t, name in enumerate(labels)]
    names = tones_of(corpus, labels, label)
    tones = numbered(labels, names)
    turns = (tones >= 0).nonzero()[:, 0]
    with seeded(seed):
        network = Modulation(len(names), sites, chosen).to(place)

        def loss(batch: Tensor) -> Tensor:
            with network.applied(sites, tones[batch]):
                return examples.loss(batch) / len(batch)

        train_on_turns(
            network,
            loss,
            balanced(turns, tones[turns], chosen.epochs, chosen.epoch_replies),
            replace(chosen, epochs=1),  # the sample already holds all the epochs
            inputs=[*examples.inputs, tones, *(generator.network.parameters() if generator else ())],
            lengths=examples.lengths,
            max_norm=10.0,
            mixed_precision=generator is None,
            checkpoints=checkpoints,
            progress=progress,
        )
    learned = signatures(corpus)
    if generator:
        generator.network.requires_grad_(True)  # a run stores no frozen weights
        learned |= generator.learned
    return ToneControl(network, speaker, label, names, chosen, learned)
