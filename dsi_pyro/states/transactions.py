"""Whether the agent acts on what users give it, or only looks things up."""

from __future__ import annotations

from dsi_pyro.states.grammar import Grammar
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.clauses import in_question
from dsi_pyro.text.languages import tidy


def transacted_shares(usage: Usage, grammar: Grammar) -> dict[str, float]:
    """Return `Slot.transacted` by id."""
    replies = usage.turns.reply
    reports = replies.map({text: _reports_action(text, grammar) for text in replies.unique()})
    turns = usage.turns.assign(
        done=reports.groupby([usage.turns.dialogue, usage.turns.domain]).transform("any")
    )
    given = turns.loc[usage.mentions.turn].assign(slot=usage.mentions.slot.to_numpy())
    return given.drop_duplicates(["slot", "dialogue"]).groupby("slot").done.mean().round(3).to_dict()


def _reports_action(reply: str, grammar: Grammar) -> bool:
    text = tidy(reply)
    return any(not in_question(text, found.start()) for found in grammar.done.finditer(text))
