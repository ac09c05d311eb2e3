"""Training BoB: both decoders by the replies' likelihood, and the second also on inference pairs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.seen import signatures
from dsi_pyro.downstream.acts.data import StateSource
from dsi_pyro.downstream.common.inference_pairs import Pair
from dsi_pyro.downstream.common.pieces import count_pieces, masked
from dsi_pyro.downstream.persona.data import Encoded, Reader
from dsi_pyro.downstream.persona.facts import Example, as_facts, examples_of, stated_facts
from dsi_pyro.downstream.persona.flags import KindOfFacts
from dsi_pyro.downstream.persona.model import PersonaGenerator
from dsi_pyro.downstream.persona.network import BoB
from dsi_pyro.downstream.persona.settings import PersonaSettings
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.languages.identification import check_language
from dsi_pyro.text.pretrained import load_pretrained
from dsi_pyro.text.private import MIN_DIALOGUES
from dsi_pyro.training import Schedule, epoch_of, train
from dsi_pyro.training.optimizers import two_rate_adamw

EPOCHS, MAX_STEPS = 6, 1000
HELD_OUT_SHARE, HELD_OUT_TURNS = 0.1, 500
"""Of the turns, this share, and at most about this many, show what conflict is usual in an unseen reply."""
NEW_LAYERS_RATE, WEIGHT_DECAY = 3, 0.01


def train_persona(
    corpus: Corpus,
    pairs: Iterable[Pair],
    *,
    facts: Iterable[str] | None = None,
    states: StateSource = None,
    encoder: str | None = None,
    seed: int = 0,
    device: Device = None,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> PersonaGenerator:
    """Train a generator of replies that keep to facts. It learns identifiers only as their shapes.

    Parameters
    ----------
    corpus : Corpus
        Each dialogue's ``persona`` lists the facts about its agent.
    pairs : iterable of Pair
        Inference pairs, as from `read_pairs`. Neutral ones are not used.
    facts : iterable of str, optional
        Facts for every dialogue, in place of its ``persona``. They are not stored.
    states : Fit, "gold" or None
        Add each turn's state to its facts, now and when the generator is used.
    encoder : str, optional
        The name or folder of a BERT model. The default is MiniLM, which reads English.
    seed, device, checkpoints, progress
        As for `train_acts`.
    **settings
        Fields of `PersonaSettings`, such as ``steps``.

    Raises
    ------
    DSIError
        If there are no facts, too few replies or no pairs of one of the two labels, or if MiniLM can't read
        the language.
    """
    chosen, place = PersonaSettings(**settings), choose_device(device)
    entailed, contradicting = _hypotheses(list(pairs))
    if states == "gold" and not any(map(Dialogue.has_states, corpus)):
        raise DSIError('gold states are needed, but no user turn of these dialogues has a "state"')
    if encoder is None:
        _require_english(corpus)
    facts = None if facts is None else as_facts(facts, "facts")
    learned, held_out = _divided(corpus, examples_of(corpus, facts, states))
    name = str(FeatureSettings("en", encoder=encoder).encoder)
    pretrained = load_pretrained(name, 2 * chosen.layers)
    reader = Reader(pretrained.tokenizer, name, 2 * chosen.layers, place)
    written = [[example.reply for example in own] for own in learned]
    counts = count_pieces(reader.tokenizer, written + [[e.reply] for e in entailed + contradicting])
    data = [reader.encode(each) for each in ([e for own in learned for e in own], entailed, contradicting)]
    with seeded(seed):
        network = BoB(pretrained.network, counts, chosen.copying).to(place)
        _learn(network, reader, data, chosen, checkpoints, progress)
    stated = [tuple(map(masked, own)) for own in dict.fromkeys(stated_facts(corpus, facts)) if own]
    kind = KindOfFacts.learn(reader, stated, [pair.facts for pair in entailed]) if stated else None
    generator = PersonaGenerator(
        network, reader, pretrained.fingerprint, list(counts), states, chosen, (), kind, signatures(corpus)
    )
    return replace(generator, usual_conflicts=tuple(sorted(generator.score(held_out).conflict)))


def unlikelihood(log_probs: Tensor) -> Tensor:
    """Return -log(1 - p) from log p. A certain piece costs about 12, and not infinity."""
    return -(-log_probs.clamp(max=-1e-5).expm1()).log()


def _learn(
    network: BoB,
    reader: Reader,
    data: Sequence[list[Encoded]],
    settings: PersonaSettings,
    checkpoints: PathLike | None,
    progress: bool | None,
) -> None:
    """Train on the replies, the entailed hypotheses and the contradicting ones, which `data` lists."""
    replies, entailed, contradicting = data
    pairs = entailed + contradicting
    costs = [torch.tensor([example.cost for example in own]) for own in (replies, pairs)]

    def epoch() -> list[tuple[Tensor, Tensor]]:
        of_replies, of_pairs = (epoch_of(torch.arange(len(own)), settings.batch, own) for own in costs)
        return list(zip(of_replies, cycle(of_pairs)))

    def sometimes_without_facts(example: Encoded) -> Encoded:
        return example._replace(facts={}) if torch.rand(()) < settings.fact_dropout else example

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        turns, rows = (indices.tolist() for indices in batch)
        examples = [sometimes_without_facts(replies[turn]) for turn in turns]
        pieces, real = reader.replies(examples)
        draft, revision = network(reader.source(examples), pieces).values()
        of_replies = -((draft + revision) * real).sum()

        holds = [row < len(entailed) for row in rows]
        examples = [sometimes_without_facts(pairs[r]) if r < len(entailed) else pairs[r] for r in rows]
        examples = [_with_query(example, replies, settings.pair_queries) for example in examples]
        pieces, real = reader.replies(examples)
        log_probs = network.second_only(reader.source(examples), pieces)
        of_pairs = torch.where(
            torch.tensor(holds).to(reader.device)[:, None],
            settings.entailment * -log_probs,
            settings.unlikelihood * unlikelihood(log_probs),
        )
        # Not means over pieces, which would give those of short texts more weight.
        return (of_replies + (of_pairs * real).sum()) / settings.batch

    steps = settings.steps or min(MAX_STEPS, EPOCHS * math.ceil(len(replies) / settings.batch))
    train(
        network,
        loss,
        epoch,
        [_optimizer(network, settings.learning_rate)],
        Schedule(steps),
        inputs=[repr(data), settings],
        max_norm=10.0,
        mixed_precision=True,
        checkpoints=checkpoints,
        progress=progress,
    )


def _with_query(pair: Encoded, replies: Sequence[Encoded], chance: float) -> Encoded:
    """Perhaps give a pair a random user's message, so that the lack of one doesn't tell it from a reply."""
    query = replies[int(torch.randint(len(replies), ()))].query
    return pair._replace(query=query) if torch.rand(()) < chance else pair


def _optimizer(network: BoB, rate: float) -> torch.optim.Optimizer:
    pretrained = set(network.parameters()) - set(network.outputs.parameters())
    return two_rate_adamw(network, pretrained, rate, NEW_LAYERS_RATE * rate, WEIGHT_DECAY)


def _require_english(corpus: Corpus) -> None:
    try:
        check_language(corpus, load_language("en"))
    except DSIError:
        raise DSIError(
            "the users' text is not English: give a BERT and pairs of its language (--encoder, --nli)"
        ) from None


def _hypotheses(pairs: Sequence[Pair]) -> tuple[list[Example], list[Example]]:
    """Return the entailed pairs and the contradicting ones, each with its premise as the only fact."""

    def labelled(label: str) -> list[Example]:
        found = [Example((masked(p.premise),), "", masked(p.hypothesis)) for p in pairs if p.label == label]
        if not found:
            raise DSIError(f"no inference pair is labelled {label}: both it and its opposite are needed")
        return found

    return labelled("entailment"), labelled("contradiction")


def _divided(corpus: Corpus, examples: list[list[Example]]) -> tuple[list[list[Example]], list[Example]]:
    """Return the replies to learn from, masked and by dialogue, and those of the dialogues to hold out."""
    replied = [[example for example in own if example.reply.strip()] for own in examples]
    places = [place for place, own in enumerate(replied) if own]
    if len(places) <= MIN_DIALOGUES:
        raise DSIError(f"training needs more than {MIN_DIALOGUES} dialogues with a reply, not {len(places)}")
    turns = min(HELD_OUT_TURNS, round(HELD_OUT_SHARE * sum(map(len, replied))))
    held_out, mask = set(corpus.choose(turns, places)[: len(places) - MIN_DIALOGUES]), cache(masked)
    learned = [
        [Example(tuple(map(mask, e.facts)), mask(e.query), mask(e.reply)) for e in replied[place]]
        for place in places
        if place not in held_out
    ]
    return learned, [example for place in sorted(held_out) for example in replied[place] if example.facts]
