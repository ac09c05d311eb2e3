"""Dialogues as word pieces: each user turn with its context and its reply, and their trees and values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import torch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.content import cell_text, plain
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.downstream.common.pieces import masked
from dsi_pyro.downstream.space.backbone import (
    EARLIER_SYSTEM,
    EARLIER_USER,
    LAST_SYSTEM,
    LAST_USER,
    WRITTEN,
    Segment,
)
from dsi_pyro.downstream.space.trees import Tree, tree_of
from dsi_pyro.text.identifiers import UNSPACED, Span, combining_marks, overlaps_any
from dsi_pyro.text.private import widely_used

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit
    from dsi_pyro.states.predictions import DialoguePrediction

LONGEST = 64
"""The pieces of a message that are read. A longer one keeps its first and its last half of these."""
EARLIER_MESSAGES = 64

# Without its vowel signs a Hindi word falls into single letters, all of which are widely used.
_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[\w{combining_marks(0x300)}])+|\S")


class Piece(NamedTuple):
    """A word piece.

    Attributes
    ----------
    id : int
    public : bool
        Whether it may be predicted: its word is widely used, and is no part of an identifier.
    value : int
        The number, from 1, of the slot's value that it is part of within its message. Otherwise 0.
    role : int
    """

    id: int
    public: bool = False
    value: int = 0
    role: int = LAST_USER


class Message(NamedTuple):
    """A user turn, or all that the system says between two."""

    pieces: list[Piece]
    by_system: bool
    tree: Tree = ()


class Example(NamedTuple):
    """A user turn after the messages before it, and the system's reply if there is one."""

    history: Sequence[Message]
    reply: Message | None


def examples_of(tokenizer: Any, corpus: Iterable[Dialogue], public: Collection[str] = ()) -> list[Example]:
    """Return an example for each user turn. Only pieces of the words in `public` may be predicted."""
    examples = []
    for dialogue in corpus:
        messages = list(_messages(tokenizer, dialogue, public))
        for place, message in enumerate(messages):
            if not message.by_system:
                reply = next((after for after in messages[place + 1 : place + 2] if after.by_system), None)
                examples.append(Example(messages[max(0, place - EARLIER_MESSAGES) : place + 1], reply))
    return examples


def message_of(tokenizer: Any, text: str, by_system: bool) -> Message:
    """Return a text that has no labels as a message."""
    return Message(_pieces(tokenizer, text, (), []), by_system)


def tidy_texts(texts: Iterable[Any]) -> list[str]:
    """Return a user's texts as `read` would give them. A missing one is empty, and half an emoji a ``?``."""
    if isinstance(texts, pd.DataFrame):
        raise DSIError("give one column of texts, not a whole DataFrame")
    cells = pd.Series(list(texts), dtype=object).fillna("")
    return [plain(cell_text(cell)).encode(errors="replace").decode() for cell in cells]


def public_words(corpus: Corpus) -> frozenset[str]:
    """Return the lower-case words and marks that enough dialogues use outside identifiers."""
    texts = (" ".join(masked(turn.text) for turn in dialogue.turns) for dialogue in corpus)
    return widely_used(_WORD.findall(text.lower()) for text in texts)


def vocabulary(tokenizer: Any, examples: Iterable[Example]) -> dict[int, int]:
    """Count the pieces that can be predicted, with the end of a reply and the blank."""
    counts = Counter({tokenizer.sep_token_id: 0, tokenizer.unk_token_id: 0})
    for history, reply in examples:
        counts.update(piece.id for piece in history[-1].pieces if piece.public)
        if reply:
            counts.update(written(tokenizer, reply)[1:])
            counts.update({piece.id: 0 for piece in reply.pieces if piece.public})  # for the other losses
    return dict(sorted(counts.items()))


def context_of(tokenizer: Any, history: Sequence[Message], limit: int) -> list[Piece]:
    """Return ``[CLS]`` and the last message, with as much before it as makes `limit` pieces in all."""
    pieces: list[Piece] = []
    for message in reversed(history):
        roles = (EARLIER_USER, EARLIER_SYSTEM) if pieces else (LAST_USER, LAST_SYSTEM)
        own = [*message.pieces, Piece(tokenizer.sep_token_id)]
        if pieces and (room := limit - 1 - len(pieces)) < len(own):
            own = own[len(own) - room :] if room > 1 else []
        if not own:
            break
        pieces[:0] = [Piece(*piece[:3], roles[message.by_system]) for piece in own]
    return [Piece(tokenizer.cls_token_id), *pieces]


def written(tokenizer: Any, reply: Message) -> list[int]:
    """Return a reply as it is learned: between ``[CLS]`` and ``[SEP]``, with a blank for what is private.

    One that has lost its middle stops there, with no ``[SEP]``. A public word with no piece is left out.
    """
    ids, blank, whole = [tokenizer.cls_token_id], tokenizer.unk_token_id, len(reply.pieces) < LONGEST
    for public, pieces in groupby(reply.pieces[: None if whole else LONGEST // 2], lambda x: x.public):
        ids += [piece.id for piece in pieces if piece.id != blank] if public else [blank]
    return [*ids, tokenizer.sep_token_id] if whole else ids


def context_segment(contexts: Sequence[Sequence[Piece]], device: torch.device) -> Segment:
    """Pad what `context_of` gave."""
    ids = [[piece.id for piece in context] for context in contexts]
    return Segment.of(ids, [[piece.role for piece in context] for context in contexts], device)


def reply_segment(replies: Sequence[Sequence[int]], device: torch.device) -> Segment:
    """Pad what `written` gave."""
    return Segment.of(replies, [[WRITTEN] * len(reply) for reply in replies], device)


def with_induced_labels(corpus: Corpus, fit: Fit) -> Corpus:
    """Give each dialogue that has no gold labels the states, requests and spans that a fit predicts."""
    unlabelled = Corpus(dialogue for dialogue in corpus if not _has_labels(dialogue))
    if not unlabelled:
        return corpus
    topics = {fit.schema.key(slot): slot.domain for slot in fit.schema.rows}
    predicted = fit.stream(unlabelled)
    return Corpus(d if _has_labels(d) else _labelled(d, next(predicted), topics) for d in corpus)


def _has_labels(dialogue: Dialogue) -> bool:
    return any(turn.state is not None or turn.acts for turn in dialogue.turns)


def _labelled(dialogue: Dialogue, prediction: DialoguePrediction, topics: Mapping[str, int]) -> Dialogue:
    def name(slot: str) -> str:
        return slot if "-" in slot else f"{topics.get(slot, '')}-{slot}"

    turns, guesses = [], iter(prediction.turns)
    for turn in dialogue.turns:
        if turn.speaker == "user":
            guess = next(guesses)
            turn = replace(
                turn,
                state={name(slot): (value,) for slot, value in guess.state.items()},
                requests=tuple(map(name, guess.requests)),
                spans=tuple((m.start, m.end, name(s)) for s in guess.update for m in guess.givers(s)),
            )
        turns.append(turn)
    return replace(dialogue, turns=tuple(turns))


def _messages(tokenizer: Any, dialogue: Dialogue, public: Collection[str]) -> Iterator[Message]:
    state: Mapping[str, tuple[str, ...]] = {}
    for speaker, run in groupby(dialogue.turns, lambda turn: turn.speaker):
        for turns in [list(run)] if speaker == "system" else [[turn] for turn in run]:
            before, state = state, state if turns[0].state is None else turns[0].state
            update = {
                slot: said[0] for slot, said in state.items() if {*said}.isdisjoint(before.get(slot, ()))
            }
            pieces = [
                piece
                for turn in turns
                for piece in _pieces(tokenizer, turn.text, public, _value_spans(turn, update.values()))
            ]
            yield Message(_shortened(pieces), speaker == "system", tree_of(turns, update))


def _value_spans(turn: Turn, values: Iterable[str]) -> list[Span]:
    found = (re.search(rf"(?<!\w){re.escape(value)}(?!\w)", turn.text, re.IGNORECASE) for value in values)
    return [span[:2] for span in turn.spans or ()] + [match.span() for match in found if match]


def _pieces(tokenizer: Any, text: str, public: Collection[str], values: Sequence[Span]) -> list[Piece]:
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    encoded = tokenizer(text, return_offsets_mapping=True, **options)
    private = [(0, len(text))]
    if public:
        private = [word.span() for word in _WORD.finditer(text) if word[0].lower() not in public]
        private += identifier_spans(text)
    return [
        Piece(
            piece,
            not overlaps_any(start, end, private),
            next((number for number, span in enumerate(values, 1) if overlaps_any(start, end, [span])), 0),
        )
        for piece, (start, end) in _shortened([*zip(encoded.input_ids, encoded.offset_mapping, strict=True)])
    ]


def _shortened(pieces: list[Any]) -> list[Any]:
    return pieces if len(pieces) <= LONGEST else pieces[: LONGEST // 2] + pieces[-LONGEST // 2 :]
