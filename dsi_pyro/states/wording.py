"""What the text around their mentions adds to slots, for every model: names, questions and synonyms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dsi_pyro.states.names import suggest_names
from dsi_pyro.states.questions import usual_questions
from dsi_pyro.states.schema import Slot
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.synonyms import infer_synonyms
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.private import Masker


def with_wording(
    slots: Sequence[Slot], domains: Sequence[str], usage: Usage, masker: Masker, readout: ReadOut
) -> list[Slot]:
    """Return the slots, which come the likeliest first, with their suggestions, questions and synonyms."""
    questions = usual_questions(usage, masker)
    slots = [replace(slot, question=questions.get(slot.id, "")) for slot in slots]
    names = suggest_names(slots, domains, usage, masker)
    synonyms = infer_synonyms(slots, usage, masker.language.knowledge)
    return [
        replace(
            slot,
            suggestion=names.get(slot.id, ""),
            synonyms=synonyms[slot.id].sure if readout.synonyms else {},
            possible_synonyms=synonyms[slot.id].possible,
        )
        for slot in slots
    ]
