"""States as vectors. Induced and gold ones are treated alike: a vector holds no slot's name or value."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, repeat
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, GoldState
from dsi_pyro.fitting.fit import Fit

StateSource = Fit | Literal["gold"] | None
"""Where states come from: a fit induces them, the dialogues have them, or there are none."""

FADING = 0.7
NUMBERS_PER_SLOT = 3

_log = logging.getLogger("dsi_pyro")


def with_states(corpus: Corpus, source: StateSource, cache: bool = True) -> Corpus:
    """Return the corpus with the source's states on its user turns, in place of any that it had.

    Unlabelled is not empty, so with gold states a dialogue that has none is left out.
    """
    if source is None:
        return Corpus(_replace_states(dialogue, repeat({})) for dialogue in corpus)
    if isinstance(source, Fit):
        predictions = source.stream(corpus, cache=cache)
        return Corpus(
            _replace_states(
                dialogue, ({slot: (value,) for slot, value in t.state.items()} for t in tracked.turns)
            )
            for dialogue, tracked in zip(corpus, predictions, strict=True)
        )
    if source != "gold":
        raise DSIError(f'states must be a fit, "gold" or None, not {source!r:.60}')
    stated = Corpus(filter(Dialogue.has_states, corpus))
    if corpus and not stated:
        raise DSIError('gold states are needed, but no user turn of these dialogues has a "state"')
    if left_out := len(corpus) - len(stated):
        _log.warning("Left out the dialogues that have no gold states: %d of %d.", left_out, len(corpus))
    return stated


def with_typed_states(corpus: Corpus) -> Corpus:
    """Keep only the gold values that users have typed word for word, each from the turn that has it."""
    return Corpus(_replace_states(dialogue, _typed(dialogue)) for dialogue in corpus)


def slots_of(corpus: Corpus) -> list[str]:
    """Return the slots that a corpus's states ever fill."""
    return sorted({slot for dialogue in corpus for turn in dialogue.user_turns for slot in turn.state or ()})


def state_vectors(corpus: Corpus, slots: Sequence[str]) -> Tensor:
    """Describe the state after each of T user turns, from that turn and those before it.

    Returns
    -------
    Tensor, shape (T, 3 K)
        For each of K slots: whether it is filled, whether this turn set it, and `FADING` to the power of the
        turns since it was set. A turn with no state keeps the last one.
    """
    column = {slot: k for k, slot in enumerate(slots)}
    vectors = np.zeros((sum(len(d.user_turns) for d in corpus), NUMBERS_PER_SLOT, len(slots)), np.float32)
    for vector, ages in zip(vectors, (ages for d in corpus for ages in _ages(d)), strict=True):
        for slot in ages.keys() & column.keys():
            vector[:, column[slot]] = 1, ages[slot] == 0, FADING ** ages[slot]
    return torch.from_numpy(vectors).flatten(1)


def _states(dialogue: Dialogue) -> Iterator[GoldState]:
    """Yield each user turn's state. A turn with none keeps the last."""
    state: GoldState = {}
    for turn in dialogue.user_turns:
        state = state if turn.state is None else turn.state
        yield state


def _ages(dialogue: Dialogue) -> Iterator[dict[str, int]]:
    """Yield, for each user turn, how many turns ago each filled slot took its value."""
    ages: dict[str, int] = {}
    for held, state in pairwise([{}, *_states(dialogue)]):
        ages = {
            slot: 0 if set(spellings).isdisjoint(held.get(slot, ())) else ages[slot] + 1
            for slot, spellings in state.items()
        }
        yield ages


def _typed(dialogue: Dialogue) -> Iterator[GoldState]:
    typed: GoldState = {}
    for turn, state in zip(dialogue.user_turns, _states(dialogue), strict=True):
        said = _words(turn.text)
        typed = {slot: spellings for slot, spellings in typed.items() if slot in state} | {
            slot: spellings for slot, spellings in state.items() if any(_words(s) in said for s in spellings)
        }
        yield typed


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.lower()), ""])


def _replace_states(dialogue: Dialogue, states: Iterator[GoldState]) -> Dialogue:
    turns = (replace(turn, state=next(states)) if turn.speaker == "user" else turn for turn in dialogue.turns)
    return replace(dialogue, turns=tuple(turns))
