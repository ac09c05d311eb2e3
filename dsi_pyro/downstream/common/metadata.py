"""Labels that a turn or a dialogue has under a key or column of its own."""

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.corpus.options import fold


def text_under(key: str, owner: Turn | Dialogue, dialogue: Dialogue) -> str | None:
    """Return the text under a key, in any letter case, or None if it is missing or empty.

    The owner is the dialogue, or one of its turns.
    """
    value = next((value for name, value in owner.metadata.items() if fold(name) == fold(key)), None)
    if isinstance(value, list | dict):
        raise DSIError(f"dialogue {dialogue.id!r:.80}: {key!r:.60} must be text, not {value!r:.60}")
    return None if value is None else str(value).strip() or None
