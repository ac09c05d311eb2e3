"""Which labelled dialogues a model has learned from, so that it is never scored on them."""

import hashlib
from collections.abc import Collection, Iterable

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue

_DIGITS = 12


def signatures(dialogues: Iterable[Dialogue]) -> frozenset[str]:
    """Return a hash of each dialogue's text, followed by one of its id."""
    return frozenset(map(_signature, dialogues))


def require_unseen(learned: Collection[str], scored: Corpus) -> None:
    """Refuse to score a dialogue that has one of these `signatures`, or a renumbered copy of them.

    Logs do repeat a short dialogue now and then, so text alone counts only if most of the dialogues match.
    """
    texts, own = {signature[:_DIGITS] for signature in learned}, [(d.id, _signature(d)) for d in scored]
    seen = [id_ for id_, signature in own if signature[:_DIGITS] in texts]
    if 2 * len(seen) <= len(own):
        seen = [id_ for id_, signature in own if signature in learned]
    if seen:
        raise DSIError(
            f"{len(seen):,} of the scored dialogues, such as {seen[0]!r:.80}, are also training dialogues: "
            "score others"
        )


def _signature(dialogue: Dialogue) -> str:
    parts = [turn.text for turn in dialogue.turns], dialogue.id
    return "".join(hashlib.sha256(ascii(part).encode()).hexdigest()[:_DIGITS] for part in parts)
