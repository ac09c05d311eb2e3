"""What the text around their mentions adds to slots, for every model: such as names and questions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dsi_pyro.core.forking import side_by_side
from dsi_pyro.states.grammar import grammar_of
from dsi_pyro.states.names import suggest_names
from dsi_pyro.states.questions import asking_for, candidate_questions, usual_question
from dsi_pyro.states.schema import Slot
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.synonyms import infer_synonyms, synonym_odds
from dsi_pyro.states.transactions import transacted_shares
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.private import Masker


def with_wording(
    slots: Sequence[Slot], domains: Sequence[str], usage: Usage, masker: Masker, readout: ReadOut
) -> list[Slot]:
    """Return the slots, which come the likeliest first, with all that the text around them says."""
    language = load_language(masker.language.code, True)
    questions = defaultdict(list, candidate_questions(usage, language))
    # The likeliest question helps to name a slot, and the name then tells which questions are about it.
    slots = [replace(slot, question=usual_question(questions[slot.id], masker)) for slot in slots]
    names, odds = side_by_side(
        partial(suggest_names, slots, domains, usage, masker),
        partial(synonym_odds, slots, usage, masker.language.knowledge),
    )
    slots = [replace(slot, suggestion=names.get(slot.id, "")) for slot in slots]
    topics = domains if len(domains) > 1 else [""]
    own = [asking_for(slot, topics[slot.domain], questions[slot.id], language) for slot in slots]
    slots = [replace(s, question=usual_question(asked, masker)) for s, asked in zip(slots, own, strict=True)]
    synonyms = infer_synonyms(slots, usage, odds)
    transacted = transacted_shares(usage, grammar_of(language))
    return [
        replace(
            slot,
            synonyms=synonyms[slot.id].sure if readout.synonyms else {},
            possible_synonyms=synonyms[slot.id].possible,
            transacted=transacted.get(slot.id, 0.0),
        )
        for slot in slots
    ]
