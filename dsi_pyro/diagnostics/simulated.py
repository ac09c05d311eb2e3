"""DSI-State's simulations, written out as dialogues with their true states."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from random import Random
from typing import cast

import pandas as pd

from dsi_pyro.core.lattice import Form
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.diagnostics.inputs import is_prior, some_dialogues
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import Batch, seeded
from dsi_pyro.models.abilities import Simulates, TracksStates, require
from dsi_pyro.models.state.simulation import NO_MENTION, Script, Text

_PATTERNS = {
    Form.RARE: "CVCVCV",
    Form.SHORT_NUMBER: "##",
    Form.THREE_DIGITS: "###",
    Form.FOUR_DIGITS: "####",
    Form.UP_TO_7_DIGITS: "######",
    Form.UP_TO_11_DIGITS: "##########",
    Form.LONG_NUMBER: "##############",
    Form.AMOUNT: "$##",
    Form.TIME: "1#:3#",
    Form.DATE: "20##-0#-1#",
    Form.CODE: "CC##CV##",
    Form.ADDRESS: "CVCVCV@example.org",
}
_CHARACTERS = {"#": "123456789", "C": "bdfgklmnprstvz", "V": "aeiou"}


def simulate(
    fit: Fit,
    data: Features | Corpus | None = None,
    *,
    kind: str = "posterior",
    dialogues: int = 1000,
    seed: int = 0,
) -> Corpus:
    """Draw dialogues from a fit of DSI-State, as text that can be fitted again. It has no grammar.

    Parameters
    ----------
    fit : Fit
    data : Corpus or Features, optional
        Dialogues that give the numbers of turns and words. By default, the fitted ones.
    kind : {"posterior", "prior"}
        Where the one draw of the global parameters comes from.
    dialogues : int
        At most this many are drawn, one for each of a random choice from `data`.
    seed : int

    Returns
    -------
    Corpus
        Each user turn's gold state is the true one, for the slots that the fit keeps, by their names or ids.
    """
    from_prior, refusal = is_prior(kind), "draws no words, so its simulations can't be written as text"
    require(fit.model, TracksStates, refusal)
    simulator, counts = require(fit.model, Simulates, refusal), some_dialogues(fit, data, dialogues).batch
    with seeded(seed), fit.model.drawn_globals():
        batch = simulator.simulate(counts, from_prior=from_prior).batch
    return Corpus(_Writer(fit, batch, seed).dialogues())


class _Writer:
    """Spells a script. A rare word, a code and the like are made up, and a value keeps its first spelling."""

    def __init__(self, fit: Fit, batch: Batch, seed: int) -> None:
        featurizer, schema = cast(SpanFeaturizer, fit.featurizer), fit.schema
        self._batch, self._script, self._random = batch, cast(Script, Script.of(batch)), Random(seed)
        self._entries = [*featurizer.words, *featurizer.vocabulary.values]
        self._first_word = featurizer.vectors.first_word
        # The system's other words are a bag, in which a value's words would stand apart. "<code>" is no word.
        in_values = {
            word for slots in schema.kept for slot in slots for value in slot.values for word in value.split()
        }
        self._terms = [
            term * (term not in in_values and term[0] != "<") for term in featurizer.vocabulary.words
        ]
        self._names = {
            k: schema.key(slot) for slots in schema.kept for slot in slots for _, k in slot.clusters
        }
        mentions = self._script.mentions
        self._slot, self._key, self._capitals = (
            column.tolist() for column in (mentions.slot, mentions.key, mentions.capitals)
        )
        self._values: dict[int, str] = {}

    def dialogues(self) -> Iterator[Dialogue]:
        """Yield each dialogue that has a turn. The system replies, and then asks its next question."""
        script, reply = self._script, self._batch.reply
        assert reply is not None and reply.word is not None and reply.word_turn is not None
        user, echo = self._phrases(script.user), self._phrases(script.echo)
        questions = _by_turn(
            script.question.turn.tolist(), list(map(self._word, script.question.word.tolist()))
        )
        chatter = _by_turn(reply.word_turn.tolist(), [self._terms[term] for term in reply.word.tolist()])
        for number, own in groupby(range(self._batch.turns), self._batch.turn_dialogue.tolist().__getitem__):
            turns, state, said = list[Turn](), dict[str, tuple[str, ...]](), ""
            for turn in own:
                said += _sentence(questions.get(turn, []), "?")
                turns += [Turn("system", said.strip())] if said else []
                pieces = user.get(turn, [])
                for text, mention in pieces:
                    if mention != NO_MENTION and (name := self._names.get(self._slot[mention])):
                        state = state | {name: (text.lower(),)}
                turns.append(Turn("user", " ".join(text for text, _ in pieces), state))
                said = _sentence([text for text, _ in echo.get(turn, [])], ".")
                said += _sentence(chatter.get(turn, []), ".")
            turns += [Turn("system", said.strip())] if said else []
            yield Dialogue(f"simulated-{number}", tuple(turns))

    def _phrases(self, text: Text) -> dict[int, list[tuple[str, int]]]:
        """Return each turn's values and other words, each with its mention."""
        found: dict[int, list[tuple[str, int]]] = {}
        rows = zip(text.turn.tolist(), text.mention.tolist(), text.entry.tolist(), strict=True)
        for (turn, mention), run in groupby(rows, lambda row: row[:2]):
            written = " ".join(self._word(entry) for *_, entry in run)
            if mention != NO_MENTION:
                written = self._values.setdefault(self._key[mention], written)
                written = (
                    " ".join(map(str.capitalize, written.split())) if self._capitals[mention] else written
                )
            found.setdefault(turn, []).append((written, mention))
        return found

    def _word(self, entry: int) -> str:
        if entry >= self._first_word:
            return self._entries[entry]
        pattern = _PATTERNS[Form(entry) if entry < len(Form) else Form.RARE]
        return "".join(self._random.choice(_CHARACTERS.get(c, c)) for c in pattern)


def _by_turn(turns: list[int], words: list[str]) -> dict[int, list[str]]:
    return pd.Series(words, dtype=object).groupby(turns).agg(list).to_dict() if words else {}


def _sentence(words: list[str], end: str) -> str:
    return f"{text}{end} " if (text := " ".join(filter(None, words))) else ""
