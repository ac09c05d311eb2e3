"""Where the fitted dialogues use each slot, in one form for every model."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from dsi_pyro.corpus.dialogue import Corpus


class Usage(NamedTuple):
    """The text from which slots get their questions, names and synonyms. It is not masked.

    Attributes
    ----------
    turns : DataFrame
        For each user turn: its ``dialogue``, its number there (``turn``), its ``domain``, and three texts:
        what the ``system`` said before it, the ``user``'s message, and the system's ``reply``.
    mentions : DataFrame
        For each mention: its ``slot``'s id, its ``turn``, its ``value``, whether it is ``by_user`` or an
        offer, and its ``start`` and ``end`` in the message ``text``. Its ``kind`` is "word", "number",
        "amount", "time", "date", "code" or "address". One that the text doesn't spell has an empty span.
    """

    turns: pd.DataFrame
    mentions: pd.DataFrame


def turn_table(corpus: Corpus, domains: list[int]) -> pd.DataFrame:
    """Return `Usage.turns`, given each user turn's domain."""
    rows = [
        (position, number, *exchange, reply)
        for position, dialogue in enumerate(corpus)
        for number, (exchange, reply) in enumerate(zip(dialogue.exchanges(), dialogue.replies(), strict=True))
    ]
    return pd.DataFrame(rows, columns=["dialogue", "turn", "system", "user", "reply"]).assign(domain=domains)
