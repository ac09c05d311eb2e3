"""The labelled examples of a corpus, checked and numbered."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.report import listing
from dsi_pyro.states.cells import tidy_text
from dsi_pyro.states.sheet import heading, tidy_name

MISSING = ("", "na", "n/a", "nan", "null", "?")
"""The `words_of` what R, pandas and people write in a cell that has no label, such as ``NA`` or ``-``."""

_log = logging.getLogger("dsi_pyro")


class Examples(NamedTuple):
    """The intents' names, N texts, and the number of each text's intent."""

    intents: list[str]
    texts: list[str]
    labels: list[int]


def words_of(intent: str) -> str:
    """Return an intent's name as plain words. Names with the same words are one intent."""
    return tidy_name(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", intent).rstrip("."))


def labelled_turns(corpus: Iterable[Dialogue]) -> Iterator[tuple[str, str]]:
    """Yield each user turn's text and its intent, which is empty if it has none."""
    for dialogue in corpus:
        for turn in dialogue.user_turns:
            if isinstance(intent := turn.metadata.get("intent"), list | tuple | dict):
                raise DSIError(
                    f"dialogue {dialogue.id!r:.80}: an intent must be one name, not {intent!r:.60}"
                )
            name = tidy_text(cell_text(intent)) or ""
            yield turn.text, "" if words_of(name) in MISSING else name


def require_intents(corpus: Corpus) -> None:
    """Refuse a corpus in which no user turn has an intent."""
    if any(intent for _, intent in labelled_turns(corpus)):
        return
    if any("intent" in map(heading, dialogue.metadata) for dialogue in corpus):
        raise DSIError(
            "no text has an intent: that of a whole dialogue doesn't say which of its turns states it. "
            "Put it on those user turns alone"
        )
    raise DSIError(
        'no text has an intent: give a sheet with the columns "text" and "intent", or user turns with an '
        '"intent". train-intents takes another name as --intent-column'
    )


def examples_in(corpus: Corpus) -> Examples:
    """Return a corpus's distinct examples.

    Raises
    ------
    DSIError
        If there are fewer than two intents, or none has two examples.
    """
    require_intents(corpus)
    names, pairs = dict[str, str](), dict[tuple[str, str], str]()
    for text, intent in labelled_turns(corpus):
        if intent and text.strip():
            names.setdefault(words_of(intent), intent)
            pairs.setdefault((tidy_name(text), words_of(intent)), text)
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
    _log.info(
        "Learning from %s distinct examples, of %s texts.", f"{len(pairs):,}", f"{sum(corpus.lengths):,}"
    )
    return Examples(list(names.values()), list(pairs.values()), [numbers[key] for _, key in pairs])
