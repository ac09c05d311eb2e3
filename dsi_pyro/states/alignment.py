"""Finding labelled values in their dialogues, so that DSI-State can observe them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple, cast

import torch

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.lattice import Meaning, Spans, Turns
from dsi_pyro.corpus.dialogue import GoldState, Turn
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.features.spans.proposals import ANY
from dsi_pyro.features.spans.values import span_values
from dsi_pyro.models.state.labels import Glossary, Labels
from dsi_pyro.states.equality import is_constant, matches

UNSPELLED = 2**20
"""The keys of values that no span spells begin here."""


class _Span(NamedTuple):
    """A span: its row in the batch, its turn in the dialogue, and its characters in the message."""

    row: int
    turn: int
    key: int
    value: str
    start: int
    end: int
    denied: bool


class _Labelled(NamedTuple):
    """A dialogue's user turns, with each speaker's spans."""

    texts: list[str]
    states: list[GoldState | None]
    user: list[_Span]
    system: list[_Span]


def align(features: Features) -> tuple[Batch, Glossary]:
    """Return the batch of some labelled dialogues with their `Labels` in it, and the words of those."""
    featurizer, turns = cast(SpanFeaturizer, features.featurizer), Turns.of(features.batch)
    exchanges = [exchange for dialogue in features.corpus for exchange in dialogue.exchanges()]
    user = _by_dialogue(turns, turns.user.spans, [exchange.user for exchange in exchanges], featurizer)
    system = _by_dialogue(turns, turns.system.spans, [exchange.system for exchange in exchanges], featurizer)
    dialogues = [
        _Labelled([t.text for t in each.user_turns], list(map(_state, each.user_turns)), user[i], system[i])
        for i, each in enumerate(features.corpus)
    ]
    names = sorted({name for own in dialogues for state in own.states for name in state or ()})
    glossary = Glossary(tuple(names), (ANY, *_constants(dialogues, featurizer)))
    labels = Labels.unknown(turns, len(names))
    labels = Labels(*(column.clone() for column in labels))
    first, implied = 0, _implied(dialogues)
    for dialogue in dialogues:
        rows = slice(first, first := first + len(dialogue.states))
        own = labels._replace(before=labels.before[rows], after=labels.after[rows])
        _fill(own, dialogue, glossary, implied)
    return labels.on(turns), glossary


def _state(turn: Turn) -> GoldState | None:
    """Return a turn's labels. A blank is how many tools write that a slot has no value."""
    if turn.state is None:
        return None
    return {name: tuple(filter(str.strip, spellings)) for name, spellings in turn.state.items()}


def _by_dialogue(
    turns: Turns, spans: Spans, texts: Sequence[str], featurizer: SpanFeaturizer
) -> dict[int, list[_Span]]:
    row = (spans.meaning <= Meaning.YES_OR_NO).nonzero()[:, 0]
    spans, found = spans.take(row), defaultdict(list)
    columns = turns.batch.turn_dialogue[spans.turn], row, turns.batch.positions()[spans.turn], spans.key
    for value, (start, end), denied, dialogue, number, turn, key in zip(
        span_values(spans, texts, featurizer),
        *(column.tolist() for column in (spans.characters, spans.denied, *columns)),
        strict=True,
    ):
        found[dialogue].append(_Span(number, turn, key, value, start, end, denied))
    return found


def _changes(dialogue: _Labelled) -> Iterator[tuple[range, str, tuple[str, ...]]]:
    """Yield each new value with the turns that may have set it: those since the last labelled one."""
    before: GoldState = {}
    since = 0
    for turn, state in enumerate(dialogue.states):
        if state is not None:
            for name, spellings in state.items():
                if spellings and not set(spellings) & set(before.get(name, ())):
                    yield range(since, turn + 1), name, spellings
            before, since = state, turn + 1


def _constants(dialogues: list[_Labelled], featurizer: SpanFeaturizer) -> list[str]:
    """List the values that no span has spelled when they are set. A run stores them, so none is private."""
    found, users = Counter[str](), defaultdict(set)
    for number, dialogue in enumerate(dialogues):
        for turns, _, spellings in _changes(dialogue):
            spans = dialogue.user + dialogue.system
            said = {span.value for span in spans if span.turn <= turns[-1]}
            if is_constant(spellings[0]) or not any(matches(value, spellings) for value in said):
                found[spellings[0]] += 1
                users[spellings[0].lower()].add(number)
    constants, mask = [ANY], featurizer.masker.value
    for value, _ in found.most_common():
        # A labeller's own word, which the logs lack, is common if enough of the labelled dialogues have it.
        public = is_constant(value) or value in (mask(value), mask(value, len(users[value.lower()])))
        if public and not matches(value, constants):
            # Spans are in lower case, and a value must have one spelling in the states.
            constants.append(value.lower())
    return constants[1:]


def _implied(dialogues: list[_Labelled]) -> set[tuple[str, str]]:
    """Return the pairs of a name and a yes or no that is more often set without that word than with it.

    Where the user does say it, as in "Yes, and with heating", it answers something else.
    """
    balance = Counter[tuple[str, str]]()
    for dialogue in dialogues:
        for turns, name, spellings in _changes(dialogue):
            if is_constant(spellings[0]) and not matches(ANY, spellings):
                said = any(span.turn in turns and matches(span.value, spellings) for span in dialogue.user)
                balance[name, spellings[0].lower()] += -1 if said else 1
    return set(+balance)


def _fill(labels: Labels, dialogue: _Labelled, glossary: Glossary, implied: set[tuple[str, str]]) -> None:
    """Write one dialogue's labels. `before` and `after` have its turns alone."""
    values = {span.key: span.value for span in reversed(dialogue.user + dialogue.system)}
    same: dict[int, int] = {}  # spans' keys, to that of the labelled value which they spell
    keys: dict[tuple[str, ...], int] = {}
    unspelled, changes = count(UNSPELLED), {}
    for turns, name, spellings in _changes(dialogue):
        if spellings not in keys:
            spelling = [key for key, value in values.items() if matches(value, spellings)]
            constant = [-1 - i for i, value in enumerate(glossary.constants) if matches(value, spellings)]
            spelling = spelling or ([] if constant else _nearest(dialogue, turns, spellings))
            known = [same[key] for key in spelling if key in same]
            keys[spellings] = [*constant, *known, *spelling, next(unspelled)][0]
            same |= dict.fromkeys(spelling, keys[spellings])
        changes[turns[-1], name] = spellings
    for spans, column in ((dialogue.user, labels.user), (dialogue.system, labels.system)):
        column[[span.row for span in spans]] = torch.tensor([same.get(s.key, s.key) for s in spans]).int()
    held, since, taken = dict.fromkeys(glossary.names, 0), 0, list[_Span]()
    for turn, state in enumerate(dialogue.states):
        if state is None:
            continue
        for number, name in enumerate(glossary.names):
            old, gap = held[name], slice(since, turn + 1)
            spellings = changes.get((turn, name), ())
            new = held[name] = keys[spellings] if spellings else old if state.get(name) else 0
            before, after = labels.before[:, number], labels.after[:, number]
            if new == old:
                before[gap] = after[gap] = old
                continue
            said = [s for s in dialogue.user if since <= s.turn <= turn and same.get(s.key) == new]
            said = [s for s in said if not any(_overlap(s, other) for other in taken)]
            offered = [s.turn for s in dialogue.system if since <= s.turn <= turn and same.get(s.key) == new]
            if said and spellings and (name, spellings[0].lower()) not in implied:
                # Of spans that match alike, the one that is spelled as the label is, and isn't denied.
                span = min(said, key=lambda s: (s.denied, s.turn, s.value not in map(str.lower, spellings)))
                labels.span_name[span.row], setting = number, span.turn
                taken.append(span)
            elif offered or since == turn:
                # If these turns were unknown, only those that take no offer would be left to learn from.
                setting = min(offered, default=turn)
            else:
                continue
            before[gap] = after[gap] = old
            before[setting + 1 : turn + 1] = after[setting : turn + 1] = new
        since = turn + 1


def _nearest(dialogue: _Labelled, turns: range, spellings: tuple[str, ...]) -> list[int]:
    """Return the key of the span that has most of a value which the user typed, if one has over half."""
    best, found = 0.5, []
    for span in dialogue.user:
        for value in spellings if span.turn in turns else ():
            if (start := dialogue.texts[span.turn].lower().find(value.lower())) >= 0:
                end = start + len(value)
                share = (min(end, span.end) - max(start, span.start)) / (
                    max(end, span.end) - min(start, span.start)
                )
                if share > best:
                    best, found = share, [span.key]
    return found


def _overlap(one: _Span, other: _Span) -> bool:
    return one.turn == other.turn and one.start < other.end and other.start < one.end
