"""What only a whole table shows: its events, its repeated rows, its order and its dialogues' metadata."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.blocks import Blocks
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import SAID
from dsi_pyro.corpus.dialogue import NO_METADATA
from dsi_pyro.corpus.grouping import Block, Conversations
from dsi_pyro.corpus.messages import Conversation
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.order import Moves, Timing, find_order, timings
from dsi_pyro.corpus.repeats import without_repeats
from dsi_pyro.corpus.report import ReadReport, listing

Result = TypeVar("Result")

_UNSURE_IDS = ("id", "uuid", "sid", "eventid")


class Origin(Protocol):
    """The part of a `MessageTable` that says where its rows came from."""

    place: str
    options: ReadOptions
    report: ReadReport

    def where(self, row: int) -> str:
        """Return a message's place, for an error."""


@dataclass
class WholeTable:
    """A file's conversations, with the headers of its messages, and a count of each `Message.doubt`."""

    conversations: Conversations
    headers: list[Columns]
    doubts: Counter[tuple[str, str]]
    origin: Origin

    def drop_unsaid(self) -> Counter[str]:
        """Drop the events and the repeated rows, and return the count of each speaker's other messages."""
        skipped, speakers, sizes = self.origin.report.skipped, Counter[str](), Counter[int]()
        names = {name for _, name in self.doubts}
        telling = set[str]().union(*self.conversations.each(partial(_telling, names)) if names else ())
        for (what, name), count in self.doubts.items():
            if name in telling:
                skipped[what] += count
        ids = {columns.keys[columns.id] for columns in self.headers if columns.id is not None}
        drop = partial(_drop, telling, ids.isdisjoint(_UNSURE_IDS))
        for loose_sizes, repeats, spoke in self.conversations.prune(drop):
            sizes.update(loose_sizes)
            speakers.update(spoke)
            if repeats:
                skipped["repeated messages"] += repeats
        if sizes[1] == sizes.total() > 1 and any(columns.bare_id for columns in self.headers):
            raise DSIError(
                f"{self.origin.place}: each row has its own id, so it may number messages, not "
                "conversations: name the right column with --conversation-column"
            )
        return speakers

    def in_order(self, finish: Callable[[Block], Result]) -> Iterator[Result]:
        """Yield `finish` of each block, once its conversations are in order and have their metadata."""
        options, report = self.origin.options, self.origin.report
        names = {name for columns in self.headers for _, name in columns.others}
        names -= {name for columns in self.headers for name in columns.timing}
        names -= {c.header[c.id] for c in self.headers if c.id is not None}
        loose, listed, varying, has_rows = Blocks[list[Timing]](), Blocks[list[Timing]](), set[str](), False

        def survey(block: Block) -> tuple[list[Timing], list[Timing], set[str], bool]:
            rows = [talk for talk in block if talk.shape == "rows"]
            return *timings(block, options), _varying(rows, names), bool(rows)

        for own_loose, own_listed, own_varying, own_rows in self.conversations.each(survey):
            loose.append(own_loose)
            listed.append(own_listed)
            varying |= own_varying
            has_rows |= own_rows
        timed = [columns for columns in self.headers if columns.time]
        if has_rows and not timed and options.time_column != "none":
            report.note("With no --time-column found, messages keep the order of the rows.")
        by_turn = any(columns.counts_turns for columns in timed)
        moves = find_order(loose, listed, by_turn, options, self.origin.where, report)
        if moves:
            columns = dict.fromkeys(name for c in timed for name in c.header if name in c.timing)
            report.note(f"Messages were put in the order of {listing(columns) or 'their times'}.")
        shared = names - varying

        def finished(block: Block, *own_moves: Moves) -> Result:
            for place, order in (move for each in own_moves for move in each.items()):
                block[place].messages = list(map(block[place].messages.__getitem__, order))
            for talk in block if shared else ():
                if talk.shape == "rows":
                    _share_metadata(talk, shared)
            return finish(block)

        return self.conversations.each(finished, *moves)


def _telling(names: set[str], block: Block) -> set[str]:
    """Return those of the columns that mark rows as unsaid which tell a conversation's rows apart at all."""
    mixed = [talk.messages for talk in block if any([message.doubt for message in talk.messages])]
    others = [message for messages in mixed for message in messages if not message.doubt]
    return {
        name
        for name in names
        if any(SAID.search(str(message.metadata.get(name, "text"))) for message in others)
    }


def _drop(telling: set[str], sure_ids: bool, block: Block) -> tuple[Counter[int], int, Counter[str]]:
    """Drop events, and then repeats. Count the sizes of loose conversations, the repeats and the speakers."""
    for talk in block if telling else ():
        talk.messages = [m for m in talk.messages if not (m.doubt and m.doubt[1] in telling)]
    sizes, repeats = Counter(len(talk.messages) for talk in block if talk.shape == "rows"), 0
    for talk in block:
        if talk.shape != "dialogue":
            kept = without_repeats(talk.messages, sure_ids)
            repeats += len(talk.messages) - len(kept)
            talk.messages = kept
    return sizes, repeats, Counter([message.speaker for talk in block for message in talk.messages])


def _varying(conversations: list[Conversation], names: set[str]) -> set[str]:
    """Return those of these columns that have two values in one conversation."""
    steady = set(names)
    for talk in conversations:
        for name in list(steady):
            values = [message.metadata[name] for message in talk.messages if name in message.metadata]
            if values and values.count(values[0]) < len(values):
                steady.remove(name)
    return names - steady


def _share_metadata(talk: Conversation, names: set[str]) -> None:
    """Give a dialogue its values in these columns. A value that only some rows have stays on those too."""
    values: dict[str, Any] = {}
    everywhere = set(names)
    for message in talk.messages:
        everywhere.intersection_update(message.metadata)
        if len(values) < len(names):
            values |= {k: v for k, v in message.metadata.items() if k in names and k not in values}
    talk.metadata = {**talk.metadata, **values} or NO_METADATA
    for message in talk.messages if everywhere else ():
        rest = {name: value for name, value in message.metadata.items() if name not in everywhere}
        message.metadata = rest or NO_METADATA
