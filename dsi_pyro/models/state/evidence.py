"""How much likelier a span's words and context are if it mentions a slot than if it is background."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dsi_pyro.core.batch import members
from dsi_pyro.core.lattice import CAPITALS, COHESION, ECHOED, NO_WORD, Form, Lattice, Meaning, Rows, Turns
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.state.background import (
    LEVELS,
    MARKS,
    Background,
    content_share,
    marks_of,
    shares,
    words_around,
)
from dsi_pyro.models.state.labels import Labels
from dsi_pyro.models.state.settings import Powers
from dsi_pyro.models.state.slots import NEW_STRING, Inventory, Law, Tables

LIKELIEST_SLOTS, LEAST_LOG_ODDS = 3, -6.0
"""The guide considers a span's likeliest slots, and only if their log odds pass this."""
SPANS_AT_ONCE = 4000


@dataclass(frozen=True)
class Options(Rows):
    """The R pairs of a span and a slot that the guide considers, ordered by span.

    Attributes
    ----------
    span, slot : Tensor, shape (R,)
    style : Tensor, shape (R,)
        The likeliest of the slot's styles.
    value : Tensor, shape (R,)
        log p(the span's words | a value drawn from the slot).
    rest : Tensor, shape (R,)
        The log ratios of its context and marks, less log p(the span's words | background).
    conjunctions : Tensor, shape (R, 2)
        How many the batch has up to the span's first word, and up to its last.
    """

    span: Tensor
    slot: Tensor
    style: Tensor
    value: Tensor
    rest: Tensor
    conjunctions: Tensor


class Terms(NamedTuple):
    """The log terms of C spans under the k slots of a topic, which have s styles.

    Attributes
    ----------
    value : Tensor, shape (C, k)
        log p(words | slot).
    marks : Tensor, shape (C, k)
    styles : Tensor, shape (C, s)
        p(style | slot) times the ratio of the context under that style.
    context : Tensor, shape (C, k)
        The log of their sum, with a little weight for a style that is the background's own.
    displaced : Tensor, shape (C, 1)
        -log p(words | background).
    """

    value: Tensor
    marks: Tensor
    styles: Tensor
    context: Tensor
    displaced: Tensor


class Evidence:
    """Scores spans at one value of the globals. It keeps each topic's tables, so make one and reuse it."""

    def __init__(self, tables: Tables, inventory: Inventory, background: Background, powers: Powers) -> None:
        self.tables, self.inventory, self.background, self.powers = tables, inventory, background, powers
        self.law, self.within_class = Law.of(tables), background.within_class()
        shared = copy(self)  # it has no topics, so no cycle keeps their tables alive after use
        self.topics = [TopicEvidence(shared, topic) for topic in range(len(background.words))]

    def user(self, turns: Turns, topic: Tensor, hindsight: bool) -> Options:
        """Score the user's spans in their turns' topics, shape (T,).

        `hindsight` admits the system's echo, and any labels in the batch.
        """
        return self._options(turns, turns.user, topic, self.law.fill, hindsight)

    def system(self, turns: Turns, topic: Tensor) -> Options:
        """Score the system's spans, given the topic of each of its messages, shape (T,)."""
        return self._options(turns, turns.system, topic, self.tables["system_mentions"][:, 1], None)

    def _options(
        self, turns: Turns, side: Lattice, topic: Tensor, rate: Tensor, hindsight: bool | None
    ) -> Options:
        """Keep each span's likeliest slots under `rate`, shape (K,). The system's have no `hindsight`."""
        none = torch.zeros(0, dtype=torch.long)
        found = [Options(none, none, none, none, none.float(), none.float(), none.view(0, 2))]
        conjunctions = self.background.is_conjunction[side.words.word].cumsum(0)[torch.stack(side.edges(), 1)]
        labels = Labels.of(turns.batch) if hindsight else None
        span_topic = topic[side.spans.turn].masked_fill(side.spans.meaning > Meaning.YES_OR_NO, -1)
        for number in span_topic.unique().tolist():
            own = self.topics[number]
            if number < 0 or not len(own.slots):
                continue
            for spans in (span_topic == number).nonzero()[:, 0].split(SPANS_AT_ONCE):
                part = side.take(spans)
                terms = own.system(part) if hindsight is None else own.user(turns, part, hindsight)
                rest = terms.marks + terms.context + terms.displaced
                if labels:
                    rest += labels.log_odds(turns, spans, self.inventory.slot_name[own.slots])
                log_odds = terms.value + rest + rate[own.slots].log()
                likely = (log_odds.amax(1) > LEAST_LOG_ODDS).nonzero()[:, 0]
                best = log_odds.index_select(0, likely).topk(min(LIKELIEST_SLOTS, len(own.slots)))
                place, rank = (best.values > LEAST_LOG_ODDS).nonzero().T
                row, slot = likely[place], best.indices[place, rank]
                style = own.likeliest_style(None if hindsight is None else terms.styles, row, slot)
                scores = terms.value[row, slot], rest[row, slot], conjunctions[spans[row]]
                found.append(Options(part.spans.turn[row], spans[row], own.slots[slot], style, *scores))
        options = Options.concatenate(found)
        return options.take(options.span.argsort(stable=True))

    def log_ratios(self, probabilities: Tensor, base: Tensor) -> Tensor:
        """Return the log ratios of words in a context, of which a small share is drawn from the base."""
        return (self.powers.floor + (1 - self.powers.floor) * probabilities / base).log()


class TopicEvidence:
    """The tables of one topic's k slots and s styles, with a row for each outcome.

    Attributes
    ----------
    slots, styles : Tensor, shapes (k,) and (s,)
    membership : Tensor, shape (s, k)
    """

    def __init__(self, evidence: Evidence, topic: int) -> None:
        self._all, self._topic, inventory = evidence, topic, evidence.inventory
        self.slots = (inventory.slot_topic == topic).nonzero()[:, 0]
        self.styles = (inventory.slot_topic[inventory.style_slot] == topic).nonzero()[:, 0]
        self.membership = (inventory.style_slot[self.styles, None] == self.slots).float()

    def user(self, turns: Turns, part: Lattice, hindsight: bool) -> Terms:
        """Score some of the user's spans."""
        background, powers = self._all.background, self._all.powers
        around, question = self._contexts[:-1], self._contexts[-1]
        asking, turn = part.spans.turn.unique(return_inverse=True)
        row, asked = members(turns.question.turn, asking)
        starts = torch.searchsorted(asked, torch.arange(len(asking)))
        by_question = embedding_bag(turns.question.word[row].long(), question, starts)
        # The question is shared among the mentions of a reply, or cutting one in two would count it twice.
        share = content_share(part, background.is_content, turns.batch.turns)
        by_style = self._around(part, around).addcmul(share[:, None], by_question.index_select(0, turn))
        # What is ruled out stands among the words that rule it out, whatever its slot.
        styles = by_style.index_fill_(0, part.spans.denied.nonzero()[:, 0], 0).exp() * self._style_weights
        marks = [mark for mark in range(MARKS) if hindsight or mark != ECHOED]
        first, last = part.edges()
        edges = powers.nearby * (part.words.link[first, 0] + part.words.link[last, 1])
        displaced = -self._spoken(part, self._background_words) - edges
        return Terms(
            self._value(part),
            self._marks(part, self._user_marks, marks),
            styles,
            self._all.log_ratios(styles @ self.membership, torch.ones(())),
            displaced[:, None],
        )

    def system(self, part: Lattice) -> Terms:
        """Score some of the system's spans. It has one style for each slot."""
        context = self._around(part, self._system_contexts)
        displaced = -self._spoken(part, self._all.background.system_words.log())
        marks = self._marks(part, self._system_marks, [CAPITALS, COHESION])
        return Terms(self._value(part), marks, torch.ones(len(context), 1), context, displaced[:, None])

    def likeliest_style(self, styles: Tensor | None, row: Tensor, slot: Tensor) -> Tensor:
        """Return the style of R pairs of a row of ``Terms.styles`` and a slot, or else the slot's first."""
        own = self._own_styles[slot]
        best = torch.zeros_like(row) if styles is None else styles[row[:, None], own].argmax(1)
        return self.styles[own[:, 0] + best]

    @cached_property
    def _own_styles(self) -> Tensor:
        """Each slot's places among the s styles, shape (k, the most of a slot). Its last is repeated."""
        counts = self.membership.sum(0).long()
        last = counts.cumsum(0) - 1
        return ((last - counts + 1)[:, None] + torch.arange(int(counts.max()))).minimum(last[:, None])

    @cached_property
    def cues(self) -> Tensor:
        """How strongly each word names each slot, shape (V′, k).

        A slot's name is in the questions that it answers, and stands beside its values.
        """
        background, tables = self._all.background, self._all.tables
        weights, slots = self.membership * self._style_weights[:, None], self.slots
        by_user = torch.einsum("svw,sk->vwk", tables["style_contexts"][self.styles], weights)
        mentions = self._all.law.fill[slots] * background.words[self._topic].sum()

        def lift(table: Tensor, base: Tensor) -> Tensor:
            """Return log table / base. One count on each side keeps a rare word from looking like a name."""
            return ((mentions * table + 1) / (mentions * base[..., None] + 1)).log()

        left, right, _, after, question = lift(by_user, background.contexts[:, self._topic])
        _, echo_right, _, echo_after = lift(self._columns("system_contexts"), background.system_contexts)
        beside = torch.stack([left, right, after, echo_right, echo_after]).amax(0).clamp(min=0)
        ordinary = background.is_ordinary[: len(question), None]
        return (question + self._all.powers.nearby * beside).masked_fill(~ordinary, -torch.inf)

    def _value(self, part: Lattice) -> Tensor:
        """Return log p(words | slot): as a recurring string, or else spelled from the slot's classes."""
        strings, lengths, (anywhere, at_first, at_last) = self._spelling
        word_class, words = self._all.background.word_class, part.words.word
        (first, last), (row, _), length = part.edges(), part.inside(), part.spans.length.long()
        classes = embedding_bag(word_class[words[row]], anywhere, length.cumsum(0) - length, mode="sum")
        edges = at_first[word_class[words[first]]] + at_last[word_class[words[last]]]
        within = self._spoken(part, self._all.within_class)
        spelled = strings[NEW_STRING] + lengths[length - 1] + classes + edges + within[:, None]
        known = (part.spans.string != NEW_STRING).nonzero()[:, 0]
        listed = strings.index_select(0, part.spans.string[known])
        return spelled.index_copy(0, known, torch.logaddexp(spelled.index_select(0, known), listed))

    @staticmethod
    def _spoken(part: Lattice, log_words: Tensor) -> Tensor:
        """Return each span's log probability under these words, shape (V,), and the corpus's bigrams."""
        (row, span), words = part.inside(), part.words
        terms = log_words[words.word[row]] + words.link[row, 0]
        return terms.new_zeros(len(part.spans)).index_add(0, span, terms) - words.link[part.edges()[0], 0]

    def _around(self, part: Lattice, tables: Tensor) -> Tensor:
        """Add up the log ratios of the words around each span, from tables of shape (4, V′, s)."""
        first, last = (self._all.background.is_ordinary[part.words.word[edge], None] for edge in part.edges())
        rows, weights = [], []
        for view, (words, ordinary) in enumerate(
            zip(words_around(part).values(), (first, last) * 2, strict=True)
        ):
            # Numbers and rare words are no context for each other, or the parts of a code or an address
            # would each vouch for the next, and never be joined.
            counts = ordinary | (words == NO_WORD) | (words >= len(Form))
            counts &= ~self._all.background.is_conjunction[words]  # any slot may have a list
            rows.append(words + view * tables.shape[1])
            weights.append(counts * (self._all.powers.nearby / words.shape[1]))
        return embedding_bag(
            torch.cat(rows, 1), tables.flatten(0, 1), mode="sum", per_sample_weights=torch.cat(weights, 1)
        )

    def _marks(self, part: Lattice, table: Tensor, marks: list[int]) -> Tensor:
        rows = (marks_of(part.spans) + LEVELS * torch.arange(MARKS))[:, marks]
        return self._all.powers.nearby * embedding_bag(rows, table, mode="sum")

    def _columns(self, site: str) -> Tensor:
        """Return this topic's slots of a table, with the slots on the last axis."""
        return self._all.tables[site][self.slots].movedim(0, -1).contiguous()

    @cached_property
    def _spelling(self) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
        anywhere, first, last = self._columns("slot_classes")
        # An edge counts only in how it differs from the slot's other words.
        at_first, at_last = (
            self._all.powers.nearby * self._all.log_ratios(x, anywhere) for x in (first, last)
        )
        classes = logs(anywhere), at_first, at_last
        return logs(self._columns("slot_strings")), logs(self._columns("slot_lengths")), classes

    @cached_property
    def _style_weights(self) -> Tensor:
        return shares(self._columns("slot_styles")[self.styles].T * self.membership.T).sum(0)

    @cached_property
    def _contexts(self) -> Tensor:
        tables = self._all.tables["style_contexts"][self.styles].movedim(0, -1).contiguous()
        return self._all.log_ratios(tables, self._all.background.contexts[:, self._topic, :, None])

    @cached_property
    def _system_contexts(self) -> Tensor:
        base = self._all.background.system_contexts[..., None]
        return self._all.log_ratios(self._columns("system_contexts"), base)

    @cached_property
    def _background_words(self) -> Tensor:
        return logs(self._all.tables["background_words"][self._topic])

    @cached_property
    def _user_marks(self) -> Tensor:
        return logs(self._columns("slot_marks") / self._all.background.marks[..., None]).flatten(0, 1)

    @cached_property
    def _system_marks(self) -> Tensor:
        return logs(self._columns("system_marks") / self._all.background.system_marks[..., None]).flatten(
            0, 1
        )
