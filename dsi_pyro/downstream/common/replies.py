"""The system's reply to each user turn: its acts, and its words with placeholders for the values."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Turn
from dsi_pyro.corpus.jsonl import write_lines
from dsi_pyro.downstream.common.act_graph import Acts

T = TypeVar("T")
Tokens = tuple[str, ...]
"""Words, marks and placeholders. Each keeps the space before it, so that joining them gives the text."""

_TOKEN = re.compile(r" ?(?:\w+(?:['’]\w+)*|\S)")


class Reply(NamedTuple):
    """All that the system does between one user turn and the next.

    Attributes
    ----------
    acts : Acts, optional
    tokens : tuple of str, optional
        The delexicalised response. Either is ``None`` where it is unlabelled, or wasn't predicted.
    """

    acts: Acts | None = None
    tokens: Tokens | None = None

    @property
    def text(self) -> str | None:
        """The response, such as ``You board at [ferry-pier].``."""
        return None if self.tokens is None else "".join(self.tokens).strip()

    @property
    def placeholders(self) -> list[str]:
        """The slots whose values the response needs, in order."""
        return [slot for token in self.tokens or () if (slot := slot_of(token)) is not None]


Replies = Sequence[Sequence[Reply]]
"""For each dialogue, a reply to each user turn."""


def tokenize(text: str) -> list[str]:
    """Split a text into words and marks. Any white space becomes one space."""
    return _TOKEN.findall(re.sub(r"\s+", " ", text))


def slot_of(token: str) -> str | None:
    """Return a placeholder's slot. A bracket that was typed is a token on its own, and so is never one."""
    token = token.lstrip()
    return token[1:-1] if token.startswith("[") and token != "[" else None


def delexicalize(turn: Turn) -> Tokens:
    """Return a turn's tokens, with ``[slot]`` for each span. Of spans that overlap, the first stays."""
    tokens, space, done = [], " ", 0
    for start, end, slot in sorted(turn.spans or (), key=lambda span: (span[0], -span[1])):
        if done <= start < end:
            before = space + turn.text[done:start]
            tokens += [*tokenize(before), f"{' ' * before[-1:].isspace()}[{slot}]"]
            space, done = "", end
    return (*tokens, *tokenize(space + turn.text[done:]))


def gold_replies(corpus: Corpus) -> list[Reply]:
    """Return the labelled reply to each of a corpus's T user turns. System turns in a row are one reply."""
    replies: list[Reply] = []
    for dialogue in corpus:
        try:
            replies += map(_reply, dialogue.reply_turns())
        except DSIError as error:
            raise DSIError(f"dialogue {dialogue.id!r:.80}: {error}") from None
    return replies


def require_acts(replies: Sequence[Reply], role: str) -> None:
    """Refuse replies with no acts. `role` is what the error calls their dialogues."""
    if not any(reply.acts and reply.acts.nodes for reply in replies):
        raise DSIError(f'the {role} dialogues have no acts: no reply to a user turn has "acts"')


def require_spans(replies: Sequence[Reply], role: str) -> None:
    """Refuse replies in which no value is marked."""
    require_acts(replies, role)
    if not any(reply.placeholders for reply in replies if reply.acts is not None):
        raise DSIError(f'the {role} dialogues have no spans: no reply with acts has "spans" for its values')


def by_dialogue(corpus: Corpus, items: Iterable[T]) -> list[list[T]]:
    """Group one item for each user turn into a list for each dialogue."""
    rest = iter(items)
    return [list(islice(rest, len(dialogue.user_turns))) for dialogue in corpus]


def by_turn(corpus: Corpus, replies: Replies) -> list[Reply]:
    """Return the replies as one list, after checking that each of the corpus's user turns has one."""
    if [len(own) for own in replies] != [len(dialogue.user_turns) for dialogue in corpus]:
        raise DSIError("these are not replies to this corpus: give one for each user turn of each dialogue")
    return [reply for own in replies for reply in own]


def entries_of(replies: Replies) -> list[list[dict[str, Any]]]:
    """Return each reply as ``respond`` writes it: its acts and its ``response``, where it has them."""
    return [
        [
            (reply.acts._asdict() if reply.acts else {})
            | ({} if reply.text is None else {"response": reply.text})
            for reply in own
        ]
        for own in replies
    ]


def write_entries(corpus: Corpus, entries: Iterable[Sequence[Mapping[str, Any]]], path: PathLike) -> None:
    """Write an entry for each user turn as JSON Lines, one dialogue a line, whole or not at all."""
    lines = ({"id": dialogue.id, "turns": own} for dialogue, own in zip(corpus, entries, strict=True))
    write_lines((json.dumps(line, ensure_ascii=False) for line in lines), path)


def write_replies(corpus: Corpus, replies: Replies, path: PathLike) -> None:
    """Write the replies to a corpus as JSON Lines, one dialogue a line, whole or not at all."""
    write_entries(corpus, entries_of(by_dialogue(corpus, by_turn(corpus, replies))), path)


def _reply(turns: list[Turn]) -> Reply:
    acts = tokens = None
    if turns and all(turn.acts is not None for turn in turns):
        acts = Acts.parse(label for turn in turns for label in turn.acts or ())
    if turns and all(turn.spans is not None for turn in turns):
        tokens = tuple(token for turn in turns for token in delexicalize(turn))
    return Reply(acts, tokens)
