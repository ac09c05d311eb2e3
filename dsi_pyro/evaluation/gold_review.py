"""Reviewing a fit's slots automatically, from dialogues with gold states."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.evaluation.alignment import require_gold
from dsi_pyro.evaluation.naming import LEAST_VOTES, name_slots
from dsi_pyro.states.schema import Decision

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit


def name_from_gold(fit: Fit, gold: Corpus) -> Fit:
    """Return the fit with each slot given a gold name or dropped, as `name_slots` decides.

    This takes the place of any earlier review. Where one turn sets two slots that have one name, the one
    that was more often right in the gold dialogues wins.

    Parameters
    ----------
    fit : Fit
    gold : Corpus
        Dialogues with gold states.

    Raises
    ------
    DSIError
        If they have no gold states, or too few to name any slot.
    """
    require_gold(gold, "naming")
    names = name_slots(gold, fit.unreviewed().predict(gold))
    if not names:
        raise DSIError(
            f"no slot could be named: a name needs {LEAST_VOTES} turns in which a slot's value is the gold "
            "one, so give more labelled dialogues"
        )
    decisions = {slot.id: Decision(keep=False) for slot in fit.schema.slots}
    for slot, name in names.items():
        decisions[slot] = Decision(name.slot, True, name.constant, priority=name.precision)
    return fit.reviewed(decisions)


def only_labelled_slots(fit: Fit, labelled: Corpus) -> Fit:
    """Return a fit that was given these labels, with the slots that they don't name dropped."""
    names = {slot for dialogue in labelled for turn in dialogue.user_turns for slot in turn.state or ()}
    return fit.reviewed({slot.id: False for slot in fit.schema.slots if fit.schema.key(slot) not in names})
