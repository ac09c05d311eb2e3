"""The facts that a reply must keep to: a persona, a list of policies, or the state put into sentences."""

from __future__ import annotations

import re
from ast import literal_eval
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, GoldState, Turn
from dsi_pyro.corpus.options import fold
from dsi_pyro.downstream.acts.data import StateSource, with_states
from dsi_pyro.downstream.common.records import read_texts

MAX_SLOTS = 10
"""Of a larger state, the slots that were set last become facts."""
PARAGRAPH_CHARACTERS = 300
"""A longer line is split into sentences, so that the relevant ones can be chosen."""

_COLUMNS = {"fact": ["facts", "policy", "policies", "persona", "text"]}
_BULLET = re.compile(r"^([-*•–]|\d{1,3}[.)])\s+")


class Example(NamedTuple):
    """The facts at a user turn, the user's message, and the logged reply, which is empty if there is none."""

    facts: tuple[str, ...]
    query: str
    reply: str = ""


def examples_of(
    corpus: Corpus, facts: Iterable[str] | None = None, states: StateSource = None, cache: bool = True
) -> list[list[Example]]:
    """Return, for each dialogue, an example for each user turn. No fact comes from a later turn.

    Parameters
    ----------
    corpus : Corpus
    facts : iterable of str, optional
        They hold in every dialogue, in place of its own ``persona``.
    states : Fit, "gold" or None
        Where the state comes from, whose sentences are added to those.
    cache : bool
        Whether a fit keeps these dialogues' features on disk.

    Raises
    ------
    DSIError
        If no turn has any fact.
    """
    examples, given = [], stated_facts(corpus, facts)
    tracked = corpus if states == "gold" else with_states(corpus, states, cache)
    for dialogue, stated in zip(tracked, given, strict=True):
        turns = zip(_state_facts(dialogue), _queries(dialogue), dialogue.replies(), strict=True)
        examples.append([Example((*stated, *held), query, reply) for held, query, reply in turns])
    if not any(example.facts for own in examples for example in own):
        lacking = "" if states is None else ", and no state has a value"
        raise DSIError(
            f'there are no facts: no dialogue has a "persona"{lacking}. Give --facts FILE (facts=)'
        )
    return examples


def stated_facts(corpus: Corpus, facts: Iterable[str] | None = None) -> list[tuple[str, ...]]:
    """Return each dialogue's facts but for its states: `facts`, or else its own ``persona``."""
    return list(map(_persona, corpus)) if facts is None else [as_facts(facts, "facts")] * len(corpus)


def read_facts(path: PathLike, encoding: str = "utf-8") -> tuple[str, ...]:
    """Read facts from a text file with one on each line, a JSON list of texts, or a table's column ``fact``.

    Raises
    ------
    DSIError
        If the file can't be read, or has no facts.
    """
    if not (facts := as_facts(read_texts(path, _COLUMNS, encoding), str(path))):
        raise DSIError(f"{path} has no facts")
    return facts


def as_facts(given: object, what: str) -> tuple[str, ...]:
    """Return the facts in a text with one on each line, or in a list of such texts."""
    texts: list[Any] = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, str | dict) else [given]
    )
    if not all(isinstance(text, str) for text in texts):
        raise DSIError(f"{what} must be text or a list of texts, not {given!r:.60}")
    facts: list[str] = []
    for line in "\n".join(texts).splitlines():
        line = _BULLET.sub("", " ".join(line.split()))
        facts += re.split(r"(?<=[.!?]) ", line) if len(line) > PARAGRAPH_CHARACTERS else [line]
    return tuple(dict.fromkeys(fact for fact in facts if any(map(str.isalnum, fact))))


def state_sentence(slot: str, values: Sequence[str]) -> str:
    """Say what a slot holds, as in "The ferry day is Monday.". A service's number is left out."""
    words = re.sub(r"_\d+-|[-_]|(?<=[a-z])(?=[A-Z])", " ", slot).lower()
    return f"Any {words} will do." if values[0] == "dontcare" else f"The {words} is {values[0]}."


def _persona(dialogue: Dialogue) -> tuple[str, ...]:
    """Return a dialogue's persona, or else its agent's: a table may give the user's rows another."""
    owners: list[Dialogue | Turn] = [dialogue, *(turn for turn in dialogue.turns if turn.speaker == "system")]
    found = (x for owner in owners for key, x in owner.metadata.items() if fold(key) == "persona" and x)
    persona = next(found, "")
    if isinstance(persona, str) and persona.lstrip().startswith(('["', "['")):  # a list in a table's cell
        with suppress(SyntaxError, ValueError):
            persona = literal_eval(persona)
    return as_facts(persona, f"the persona of dialogue {dialogue.id!r:.80}")


def _queries(dialogue: Dialogue) -> Iterator[str]:
    """Yield, at each user turn, all that the user has said since the agent last spoke."""
    said: list[str] = []
    for turn in dialogue.turns:
        said = [*said, turn.text] if turn.speaker == "user" else []
        if said:
            yield " ".join(said)


def _state_facts(dialogue: Dialogue) -> Iterator[list[str]]:
    """Yield each user turn's state as sentences, the oldest first. A turn with no state keeps the last."""
    held: GoldState = {}
    for turn in dialogue.user_turns:
        if turn.state is not None:
            kept = {slot: values for slot, values in held.items() if values[0] in turn.state.get(slot, ())}
            held = kept | {slot: values for slot, values in turn.state.items() if slot not in kept}
        yield [state_sentence(slot, values) for slot, values in held.items()][-MAX_SLOTS:]
