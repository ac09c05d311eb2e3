"""The values that a label could give a name in a turn, and the features by which it chooses among them.

A choice is one of the user's spans, or a *route* that needs none: an offer of the system, another name's
value, a constant, or nothing, which clears the name. Keeping its value is the choice that they compete with.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dsi_pyro.core.batch import members
from dsi_pyro.core.lattice import ECHOED, Lattice, Meaning, Response, Rows, Words
from dsi_pyro.models.state.background import (
    LEVELS,
    MARKS,
    content_share,
    marks_of,
    tally,
    words_around,
)
from dsi_pyro.models.state.labels import NO_NAME, constant_key
from dsi_pyro.models.state.reading import Reading
from dsi_pyro.models.state.statistics import find_rows
from dsi_pyro.models.state.updates import Source

LEAST_TOPIC = 0.01
"""A name is considered in a turn if its topics have this probability, there or in the turn before."""
KINDS = 2**32
"""A word's number is its kind times this, plus its index."""


@dataclass(frozen=True)
class Choices(Rows):
    """R choices. All have shape (R,).

    Attributes
    ----------
    name, source, which : Tensor
        As in an `Event`, but that a value is carried from a name.
    key : Tensor
        The value, unless it is carried.
    """

    name: Tensor
    source: Tensor
    which: Tensor
    key: Tensor


class Design(NamedTuple):
    """The features of R choices. Each pairs one of I items, spans or turns, with a column, a name or a route.

    Attributes
    ----------
    item, column : Tensor, shape (R,)
    signs : Tensor, shape (R, F)
        What the guide says of the pair. The first is 1, and the second whether it made that very choice.
    words : (Tensor, Tensor, Tensor)
        The items' words, marks and the like, as (item, number, weight).
    vectors : Tensor, shape (I, E′)
    """

    item: Tensor
    column: Tensor
    signs: Tensor
    words: tuple[Tensor, Tensor, Tensor]
    vectors: Tensor


class Routes(NamedTuple):
    """J routes, each of shape (J,). `which` is the slot of the offer, the other name, or the constant."""

    name: Tensor
    source: Tensor
    which: Tensor


def span_choices(reading: Reading, name_topics: Tensor) -> tuple[Choices, Design]:
    """Pair the user's spans with the names of their topics. `name_topics` has shape (N, D)."""
    turns, user, found = reading.turns, reading.turns.user, reading.mentions
    spans, (first, last), said = user.spans, user.edges(), reading.by_span
    topical = reading.topics @ name_topics.T
    near = torch.maximum(topical, reading.earlier_topics @ name_topics.T) > LEAST_TOPIC
    span, name = (near[spans.turn] & (spans.meaning <= Meaning.YES_OR_NO)[:, None]).nonzero().T
    turn, (row, inside) = spans.turn[span], user.inside()
    covered = torch.zeros(len(user.words), said.shape[1]).index_add(0, row, said[inside])
    within = user.sums(covered) / spans.length[:, None]
    beside = [_neighbours(user.words, covered, step)[edge] for step, edge in ((-1, first), (1, last))]
    # Of several values in a turn, the guide's choice is the last.
    its_turn, slot, _, which = reading.event_table[:, reading.event_table[2] == Source.USER].flip(1)
    event = find_rows((its_turn, reading.evidence.inventory.slot_name[slot] + 1), (turn, name + 1))
    chosen = pad(which, (0, 1), value=-1)[event] == span
    probability, typical = said[span, name], reading.names.strings[spans.string]
    signs = [
        torch.ones(len(span)),
        chosen.float(),
        probability,
        (probability.logit(1e-4) / 9.2 + 1),
        *(x[span, name] for x in (within, covered[first], covered[last], *beside)),
        within[span, :-1].sum(1) - within[span, name],
        within[span, -1],
        topical[turn, name] - 1,
        *(x[span, name].clamp(max=1) for x in _rivals(user, said)),
        (typical @ reading.names.affinity)[span, name],
        typical[span, name],
        *_terms(reading, span, name).T,
    ]
    each, word_class = torch.arange(len(spans)), reading.evidence.background.word_class
    own = user.words.word
    marks = marks_of(spans) + LEVELS * torch.arange(MARKS)
    share = content_share(user, reading.evidence.background.is_content, turns.batch.turns)
    asked, asking = members(turns.question.turn, spans.turn)
    typed = typical.nonzero().T
    words = _numbered(
        *(_columns(x) for x in words_around(user).values()),
        *(_columns(x) for x in (own[first], own[last], word_class[own[first]], word_class[own[last]])),
        *(_columns(x) for x in (spans.string, spans.length.clamp(max=6), spans.meaning, spans.chunk)),
        _columns(marks[:, torch.arange(MARKS) != ECHOED]),
        (each, 0 * each, share),
        (inside, own[row], spans.length[inside] ** -0.5),
        (asking, turns.question.word[asked], (share[asking] / asking.bincount()[asking]).sqrt()),
        (found.span, found.slot, found.probability),
        (found.span, found.style, found.probability),
        (typed[0], typed[1], typical[typical > 0]),
    )
    vector = user.words.vector.float()
    around = [_neighbours(user.words, vector, step)[edge] for step, edge in ((-1, first), (1, last))]
    messages = [_mean_vector(side, turns.batch.turns)[spans.turn] for side in (user, turns.system)]
    vectors = torch.cat([normalize(user.sums(vector)), *around, *messages], 1)
    choices = Choices(turn, name, torch.full_like(span, Source.USER), span, spans.key[span].long())
    return choices, Design(span, name, torch.stack(signs, 1), words, vectors)


def route_choices(reading: Reading, name_topics: Tensor, routes: Routes) -> tuple[Choices, Design]:
    """Pair the turns with the routes of their topics' names."""
    turns, names, offers, count = reading.turns, reading.names, reading.offers, reading.turns.batch.turns
    user, found = turns.user, reading.mentions
    topical, earlier = (topics @ name_topics.T for topics in (reading.topics, reading.earlier_topics))
    offering = routes.source == Source.OFFER
    possible = (torch.maximum(topical, earlier) > LEAST_TOPIC)[:, routes.name]
    turn, route = (possible & (~offering | (offers.key[:, routes.which * offering] > 0))).nonzero().T
    name, source, which = (column[route] for column in routes)
    is_offer, is_copy = offering[route], source == Source.SLOT
    slot, other = which * is_offer, which * is_copy
    key = torch.where(source == Source.CONSTANT, constant_key(which), offers.key[turn, slot] * is_offer)
    said, denied = (
        torch.zeros(count, len(names.home)).index_add(0, user.spans.turn, reading.by_span[:, :-1] * x)
        for x in (1, user.spans.denied[:, None])
    )
    named, asked = (_greatest(names.cues, bag.turn, bag.word, count) for bag in (user.words, turns.question))
    meant = tally(user.spans.turn, user.spans.meaning.long(), torch.ones(len(user.spans)), (count, 4)).sign()
    age, best = offers.age[turn, slot], _greatest(names.topic_words, user.words.turn, user.words.word, count)
    echoes = find_rows((user.spans.turn, user.spans.key.long()), (turn, key.clamp(min=0))) >= 0
    in_topic = said @ (name_topics @ name_topics.T).sign()
    signs = [
        torch.ones(len(turn)),
        _foreseen(reading, turn, name, source, which, key).float(),
        *(x[turn, name] for x in (topical - 1, earlier, said.clamp(max=1), denied.clamp(max=1))),
        *(x[turn, name].asinh() for x in (named, asked, in_topic)),
        *(
            x[turn, name].asinh() * meant[turn, m]
            for x in (named, asked)
            for m in (Meaning.ANY, Meaning.SAME)
        ),
        asked[turn, name].asinh() * (turns.response[turn] == Response.ASSENT),
        *(is_offer * x for x in (age == 0, age == 1, -age.log1p(), offers.rivals[turn, slot], echoes)),
        *(is_copy * x[name, other] for x in (names.affinity, names.same_name)),
        *(is_copy * x[turn, other] for x in (best, earlier, named.asinh())),
        is_copy * _stands_for(reading)[turn, name, other],
    ]
    bags = [(bag.turn, bag.word) for bag in (user.words, turns.system.words, turns.question)]
    words = _numbered(
        *((own, word, 2 * own.bincount()[own] ** -0.5) for own, word in bags),
        _columns(turns.response),
        (user.spans.turn, user.spans.meaning, (user.spans.meaning > 0).float()),
        (found.turn, found.slot * 2 + user.spans.denied[found.span], found.probability),
        _columns(reading.offered[1], turns.system.spans.turn[reading.offered[0]]),
    )
    vectors = torch.cat([_mean_vector(side, count) for side in (user, turns.system)], 1)
    choices = Choices(turn, name, source, torch.where(is_offer, key, which), key)
    return choices, Design(turn, route, torch.stack([x.float() for x in signs], 1), words, vectors)


def _stands_for(reading: Reading) -> Tensor:
    """Return how surely a turn gives a name a word for another's topic ("from the lodge"): (T, N, N)."""
    user, found, names = reading.turns.user, reading.mentions, len(reading.names.home)
    name, word = (
        reading.evidence.inventory.slot_name[found.slot],
        user.words.word[user.edges()[1][found.span]],
    )
    weight = reading.names.topic_words[word] * (found.probability * (name != NO_NAME))[:, None]
    table = torch.zeros(reading.turns.batch.turns * names, names)
    return table.index_add(0, found.turn * names + name % names, weight).view(-1, names, names)


def _foreseen(
    reading: Reading, turn: Tensor, name: Tensor, source: Tensor, which: Tensor, key: Tensor
) -> Tensor:
    """Tell whether the guide's own events make each of R choices of a route."""
    its_turn, slot, its_source, its_which = reading.event_table
    slot_name = reading.evidence.inventory.slot_name + 1
    carried = its_source == Source.SLOT
    its_which = torch.where(carried, slot_name[its_which * carried], its_which)
    its_source = its_source.masked_fill(its_source == Source.ANY, Source.CONSTANT)
    which = torch.where(source == Source.OFFER, key, which + (source == Source.SLOT))
    return find_rows((its_turn, slot_name[slot], its_source, its_which), (turn, name + 1, source, which)) >= 0


def _terms(reading: Reading, span: Tensor, name: Tensor) -> Tensor:
    """Return R pairs' log odds and their three terms, in the name's best slot and compressed: (R, 4)."""
    evidence, turns, membership = reading.evidence, reading.turns, reading.names.membership
    terms = torch.zeros(len(span), 4).index_fill(1, torch.tensor(0), -torch.inf)
    likely = turns.user.spans.chunk.index_fill(0, reading.mentions.span, True)[span, None]
    for own in evidence.topics:
        row, slot = (membership[own.slots].T[name] * likely).nonzero().T
        if len(row):
            spans, place = span[row].unique(return_inverse=True)
            found = own.user(turns, turns.user.take(spans), hindsight=False)
            parts = [x[place, slot] for x in (found.value + found.displaced, found.context, found.marks)]
            new = torch.stack([sum(parts, evidence.law.fill[own.slots][slot].log()), *parts], 1)
            best = terms[:, 0].scatter_reduce(0, row, new[:, 0], "amax")
            terms[row[new[:, 0] == best[row]]] = new[new[:, 0] == best[row]]
    return (terms.clamp(-50, 50) / 2).asinh()


def _rivals(user: Lattice, said: Tensor) -> tuple[Tensor, Tensor]:
    """Sum each name's mentions, shape (C, n), that come before each span in its message, and after it."""
    (first, last), turn = user.edges(), user.words.turn
    start, end = (torch.searchsorted(turn, user.spans.turn, right=side) for side in (False, True))
    ended, begun = (
        said.new_zeros(len(turn) + 1, said.shape[1]).double().index_add(0, edge + 1, said.double()).cumsum(0)
        for edge in (last, first)
    )
    return (ended[first] - ended[start]).float(), (begun[end] - begun[last + 1]).float()


def _neighbours(words: Words, rows: Tensor, step: int) -> Tensor:
    """Return for each word the row, of shape (W, n), of the word so far on in its message, or zeros."""
    inside = pad(words.turn, (1, 1), value=-1)[1 + step : 1 + step + len(words)] == words.turn
    return rows.roll(-step, 0) * inside[:, None]


def _mean_vector(side: Lattice, turns: int) -> Tensor:
    vector = side.words.vector.float()
    return normalize(torch.zeros(turns, vector.shape[1]).index_add(0, side.words.turn, vector))


def _greatest(table: Tensor, turn: Tensor, word: Tensor, turns: int) -> Tensor:
    """Return the largest entry of a table, shape (V, N), among each turn's words, shape (T, N)."""
    rows = table[word[listed := word < len(table)]]
    return torch.zeros(turns, table.shape[1]).scatter_reduce(
        0, turn[listed, None].expand_as(rows), rows, "amax"
    )


def _columns(table: Tensor, item: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Make a bag of a table with a row for each item, shape (I,) or (I, n)."""
    table = table if table.dim() == 2 else table[:, None]
    item = (torch.arange(len(table)) if item is None else item).repeat_interleave(table.shape[1])
    return item, table.flatten(), torch.full(item.shape, table.shape[1] ** -0.5)


def _numbered(*bags: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Join bags, each of which is a kind of its own."""
    parts = [(item, kind * KINDS + word.long(), weight) for kind, (item, word, weight) in enumerate(bags)]
    item, word, weight = map(torch.cat, zip(*parts, strict=True))
    return item, word, weight
