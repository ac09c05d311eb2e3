"""The labelled examples of a corpus, checked and numbered."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing

_log = logging.getLogger("dsi_pyro")


class Examples(NamedTuple):
    """The intents' names, N texts, the number of each text's intent, and the texts that have none."""

    intents: list[str]
    texts: list[str]
    labels: list[int]
    unlabelled: list[str]


def words_of(intent: str) -> str:
    """Return an intent's name as plain words. Names with the same words are one intent."""
    return fold(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", intent).rstrip("."))


def labelled_turns(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Yield each user turn's text and its intent, which is empty if it has none."""
    for dialogue in corpus:
        for turn in dialogue.user_turns:
            if isinstance(intent := turn.metadata.get("intent"), list | tuple | dict):
                raise DSIError(
                    f"dialogue {dialogue.id!r:.80}: an intent must be one name, not {intent!r:.60}"
                )
            yield turn.text, cell_text(intent).strip()


def require_intents(corpus: Corpus) -> None:
    """Refuse a corpus in which no user turn has an intent."""
    if not any(intent for _, intent in labelled_turns(corpus)):
        raise DSIError(
            'no text has an intent: give a sheet with the columns "text" and "intent", or user turns with an '
            '"intent"'
        )


def examples_in(corpus: Corpus) -> Examples:
    """Return a corpus's distinct examples.

    Raises
    ------
    DSIError
        If there are fewer than two intents, or none has two examples.
    """
    require_intents(corpus)
    names, pairs, unlabelled = dict[str, str](), dict[tuple[str, str], str](), dict[str, str]()
    for text, intent in labelled_turns(corpus):
        if intent and text.strip():
            names.setdefault(words_of(intent), intent)
            pairs.setdefault((fold(text), words_of(intent)), text)
        elif text.strip():
            unlabelled.setdefault(fold(text), text)
    counts, texts = Counter(key for _, key in pairs), Counter(text for text, _ in pairs)
    if len(names) < 2:
        raise DSIError(f"there is only the intent {listing(names.values())}: give examples of two or more")
    if max(counts.values()) < 2:
        raise DSIError(
            "every intent has only one example: give about ten of each, with the intent on each of their rows"
        )
    if few := [names[key] for key, count in counts.items() if count < 3]:
        _log.warning("These intents have under three examples, or are misspelt: %s.", listing(few))
    if twice := [key for text, key in pairs if texts[text] > 1]:
        _log.warning(
            "These intents share an example with another: %s.",
            listing(names[x] for x in dict.fromkeys(twice)),
        )
    numbers = {key: number for number, key in enumerate(names)}
    rest = [text for key, text in unlabelled.items() if key not in texts]
    return Examples(list(names.values()), list(pairs.values()), [numbers[key] for _, key in pairs], rest)
