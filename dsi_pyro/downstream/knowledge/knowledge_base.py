"""Both look-ups, and the placeholders through which a reply takes its facts from them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from dsi_pyro.downstream.knowledge.database import Database
from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.entities import Entities, Entity
from dsi_pyro.downstream.knowledge.retrieval import Index, Match
from dsi_pyro.downstream.knowledge.state import MESSAGE_WORDS, Context, Query, marker
from dsi_pyro.downstream.knowledge.tables import NAME, Tables, entities_of
from dsi_pyro.downstream.knowledge.words import Phrases, Words, key_of, words_of
from dsi_pyro.states.equality import is_constant
from dsi_pyro.text.encoder import Encoder

ANSWER, COUNT = "<answer>", "[count]"
BUCKETS = ("0", "1", "2 or 3", "2 or 3", "4 or more")
"""What the reply decoder is told of each number of matching rows."""


class KnowledgeBase:
    """An FAQ's `Index` and the tables' `Database`, with the `Entities` of both."""

    def __init__(
        self,
        documents: Sequence[Document],
        topics: Sequence[tuple[str, ...]],
        database: Database,
        short_names: Mapping[str, str],
        encoder: Encoder,
    ) -> None:
        self.entities = Entities(named_in(documents, database.tables), short_names)
        self.index = Index(documents, topics, self.entities, encoder)
        self.database = database
        self._cells: defaultdict[str, dict[tuple[str, str], set[int]]] = defaultdict(dict)
        self._columns: dict[str, tuple[str, str]] = {}
        for domain, rows in database.tables.items():
            for number, row in enumerate(rows):
                for column, cell in row.items():
                    self._columns[placeholder(domain, column)] = domain, column
                    if (
                        column not in (NAME, "id")
                        and key_of(cell) != key_of(domain)
                        and not is_constant(cell)
                    ):
                        self._cells[key_of(cell)].setdefault((domain, column), set()).add(number)
        self._phrases = Phrases(self._cells)

    def count(self, context: Context) -> tuple[str, int] | None:
        """Return the table that the state constrained last, and how many of its rows meet the state."""
        domains = self.database.constrained(context.state)
        return (domains[-1], len(self.database.rows(domains[-1], context.state))) if domains else None

    def nearest(self, query: Query, context: Context) -> Match | None:
        """Return a query's best document. If it names no entity, the state may leave only one."""
        if query.entity.lower() in context.state.values() and not self.entities.nearest(query.entity)[0]:
            query = query._replace(entity="")  # with no name to copy, the decoder copies a value
        if not query.entity and query.domain in self.database.constrained(context.state):
            numbers = self.database.rows(query.domain, context.state)
            names = {self.database.tables[query.domain][number].get(NAME, "") for number in numbers}
            query = query._replace(entity=names.pop()) if len(names) == 1 else query
        return self.index.best(query, context.exchange.user)

    def results(self, context: Context, document: Document | None) -> list[str]:
        """Return what the look-ups tell the reply decoder: the bucket of the count, and any answer."""
        domain, count = self.count(context) or ("", None)
        bucket = "no table" if count is None else BUCKETS[min(count, len(BUCKETS) - 1)]
        words = [marker("table", domain), marker("rows", bucket)]
        if document:
            words += [ANSWER, *self._without_names(words_of(document.answer))[:MESSAGE_WORDS]]
        return words

    def delexicalized(self, reply: str, context: Context, from_document: bool) -> list[str]:
        """Return a logged reply's words, with placeholders for names, the count and one row's cells.

        The row is the one that explains most of the reply, among those that meet the state or were mentioned.
        A value that the state has stays as it is, to be copied.
        """
        words = words_of(reply)
        named = [*context.recent, *(entity for _, _, entity in self.entities.find(words))]
        words = self._without_names(words)
        if from_document:
            return words
        held = set(map(key_of, context.state.values()))
        if (count := self.count(context)) and count[1] > 1 and str(count[1]) not in held:
            words = [COUNT if word == str(count[1]) else word for word in words]
        plain = ["" if is_placeholder(word) else word for word in words]
        found = [hit for hit in self._phrases.find(plain) if hit[2] not in held]
        covered: Counter[tuple[str, int]] = Counter()
        constrained = self.database.constrained(context.state)
        for _, _, key in found:
            for (domain, _), numbers in self._cells[key].items():
                possible = {n for e in named if e.domain == domain for n in self.database.rows_named(e)}
                possible.update(self.database.rows(domain, context.state) if domain in constrained else ())
                covered.update(dict.fromkeys(((domain, n) for n in sorted(numbers & possible)), len(key)))
        for (domain, number), _ in covered.most_common(1):
            for start, end, key in reversed(found):
                columns = [c for (d, c), own in self._cells[key].items() if d == domain and number in own]
                if columns:
                    words[start:end] = [placeholder(domain, columns[0])]
        return words

    def filled(self, words: Words, context: Context, document: Document | None) -> list[str]:
        """Return a reply's words with the facts for its placeholders. One that has no fact stays.

        A table's cells come from the entity under discussion if it meets the state, and else from the first
        row that does. A second name in one reply is that of the next row.
        """
        subject = self.index.entity_of(document) if document else None
        rows = {domain: self._rows_to_tell(domain, context) for domain in self.database.tables}
        facts: defaultdict[str, list[str]] = defaultdict(list)
        for entity in context.recent:  # those that no table lists
            facts[placeholder(entity.domain, NAME)] = [] if entity.domain in rows else [entity.name]
        if count := self.count(context):
            facts[COUNT] = [str(count[1])]
        filled, names = list[str](), Counter[str]()
        for word in words:
            fact = next(iter(facts[word]), None)
            if word in self._columns:
                domain, column = self._columns[word]
                if own := rows[domain]:
                    names[domain] += column == NAME
                    fact = own[max(0, names[domain] - 1) % len(own)].get(column)
            if subject and word.endswith(f"-{NAME}]"):
                fact = subject.name
            if fact and filled[-1:] == ["the"] == words_of(fact)[:1]:  # as in "the The Lensfield"
                filled.pop()
            filled.append(fact if fact and key_of(fact) else word)
        return filled

    def _rows_to_tell(self, domain: str, context: Context) -> list[Mapping[str, str]]:
        meeting = self.database.rows(domain, context.state)
        mentioned = [entity for entity in context.mentions if entity.domain == domain]
        discussed = self.database.rows_named(mentioned[-1]) if mentioned else set()
        numbers = sorted(meeting, key=lambda number: number not in discussed)
        if discussed and discussed.isdisjoint(meeting):
            in_time = [n for n in self.database.rows_in_time(domain, context.state) if n in discussed]
            # A name that the user has just said overrides what they asked for before.
            if context.mentions[mentioned[-1]] == "user":
                numbers = in_time or sorted(discussed)
            elif not meeting:
                numbers = in_time
        return [self.database.tables[domain][number] for number in numbers[: len(BUCKETS)]]

    def _without_names(self, words: list[str]) -> list[str]:
        for start, end, entity in reversed(list(self.entities.find(words))):
            words[start:end] = [placeholder(entity.domain, NAME)]
        return words


def named_in(documents: Sequence[Document], tables: Tables) -> list[Entity]:
    """Return the entities of the tables, and then those of the documents."""
    return entities_of(tables) + [Entity(each.domain, each.entity) for each in documents if each.entity]


def placeholder(domain: str, column: str) -> str:
    """Return the word that stands for a cell in a reply."""
    return f"[{domain}-{column}]"


def is_placeholder(word: str) -> bool:
    """Tell a placeholder from text, in which a bracket is a word of its own."""
    return len(word) > 1 and word.startswith("[")
