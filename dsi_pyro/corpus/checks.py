"""The last checks of a dialogue that was read."""

import dataclasses
import multiprocessing
import re
from collections.abc import Iterable

from dsi_pyro.corpus import limits
from dsi_pyro.corpus.dialogue import Dialogue, Pickled

_HALF_EMOJI = re.compile("[\ud800-\udfff]")


def checked(dialogue: Dialogue, place: str) -> Dialogue:
    """Apply the limits, and mend emoji that an export cut in half, which no tokenizer accepts."""
    if _is_sound(dialogue):
        return dialogue
    place = f"{place}, dialogue {dialogue.id!r:.80}"
    limits.check_turns(len(dialogue.turns), place)
    turns = []
    for turn in dialogue.turns:
        limits.check_message(turn.text, place)
        text, mended = _HALF_EMOJI.subn("\ufffd", turn.text)
        turns.append(dataclasses.replace(turn, text=text) if mended else turn)
    return Dialogue(_HALF_EMOJI.sub("\ufffd", dialogue.id), tuple(turns), dialogue.metadata)


def for_parent(dialogues: Iterable[Dialogue]) -> list[Dialogue | Pickled]:
    """List dialogues. In a forked process, pickle those that need no further look from its parent."""
    is_copy = multiprocessing.parent_process() is not None
    return [Pickled.of(each) if is_copy and _is_sound(each) else each for each in dialogues]


def _is_sound(dialogue: Dialogue) -> bool:
    texts = "".join([dialogue.id, *[turn.text for turn in dialogue.turns]])
    small = len(dialogue.turns) <= limits.DIALOGUE_TURNS and len(texts) <= limits.MESSAGE_CHARACTERS
    return small and (texts.isascii() or not _HALF_EMOJI.search(texts))
