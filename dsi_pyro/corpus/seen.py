"""Which dialogues a model has learned from, so that it is never scored on them.

A hash of a dialogue's text or id would give away a phone number in it to anyone who tries them all. So a
dialogue is recorded by its *outline*, a hash of its words' lengths, and by one byte of a hash of its id.
Different dialogues can share either, so `find_seen` asks for more matches than chance explains.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Dialogue

ID_BYTES = 256
"""The number of values that an id's byte can take."""
SAME_ID_LEVEL, OTHER_ID_LEVEL = 0.01, 0.001
"""The significance levels for matches under their own ids, and for those under any."""

_VERSION_1 = "text-"


def signatures(dialogues: Iterable[Dialogue]) -> frozenset[str]:
    """Return what a model stores of the dialogues that it learns from: ``OUTLINE:BYTE`` for each."""
    return frozenset(f"{_outline(dialogue)}:{_id_byte(dialogue)}" for dialogue in dialogues)


def signatures_from_version_1(hashes: Collection[str]) -> list[str]:
    """Convert a version 1 run's record, which has 12 hex digits of a hash of each text, and 12 of its id.

    The outlines can't be recovered, so the hashes of text are cut until any text at all has a chance of
    between 1 in 256 and 1 in 4,096 to match one.
    """
    digits = 2 + math.ceil(math.log(max(1, len(hashes)), 16))
    return sorted({f"{_VERSION_1}{both[:digits]}:{both[12:14]}" for both in hashes})


def find_seen(learned: Collection[str], dialogues: Sequence[Dialogue]) -> list[str]:
    """Return the ids of the dialogues that are among these `signatures`, the longest dialogue's first.

    There are none if chance explains the matches, as when a few short dialogues recur.
    """
    id_bytes: defaultdict[str, set[str]] = defaultdict(set)
    for signature in learned:
        outline, _, byte = signature.partition(":")
        id_bytes[outline].add(byte)
    matches = sorted(_matches(id_bytes, dialogues), key=lambda match: -match.characters)
    pairs = sum(len(known) == 2 for known in id_bytes.values())
    if _too_many_outlines(matches, len(dialogues), len(learned), pairs):
        return [match.id for match in matches]
    # The longest is also tested alone, or the short ones that match by chance would hide a single copy.
    if _too_many_ids(matches, len(learned)) or _too_many_ids(matches[:1], len(learned)):
        return [match.id for match in matches if match.same_id]
    return []


def require_unseen(learned: Collection[str], scored: Sequence[Dialogue]) -> None:
    """Refuse to score dialogues that are among these `signatures`."""
    if seen := find_seen(learned, scored):
        raise DSIError(
            f"{len(seen):,} of the scored dialogues, such as {seen[0]!r:.80}, are also training dialogues: "
            "score others"
        )


class _Match(NamedTuple):
    """A dialogue whose outline was learned, under so many different `id_bytes`."""

    id: str
    characters: int
    outline: str
    id_bytes: int
    same_id: bool


def _matches(id_bytes: Mapping[str, set[str]], dialogues: Iterable[Dialogue]) -> Iterator[_Match]:
    cuts = {len(outline) for outline in id_bytes if outline.startswith(_VERSION_1)}
    for dialogue in dialogues:
        texts = [turn.text for turn in dialogue.turns]
        for outline in (_outline(dialogue), *((_VERSION_1 + _hash(texts))[:cut] for cut in sorted(cuts))):
            if known := id_bytes.get(outline):
                same_id = _id_byte(dialogue) in known
                yield _Match(dialogue.id, sum(map(len, texts)), outline, len(known), same_id)
                break


def _too_many_ids(matches: Sequence[_Match], learned: int) -> bool:
    """Test the number of matches that also agree in their id's byte, which under chance is about Poisson."""
    from scipy.special import pdtrc

    # A byte can agree by luck, or because both corpora number their dialogues from the start.
    expected = sum(match.id_bytes / ID_BYTES + (match.id_bytes - 1) / learned for match in matches)
    found = sum(match.same_id for match in matches)
    return found > 0 and pdtrc(found - 1, expected) < SAME_ID_LEVEL


def _too_many_outlines(matches: Sequence[_Match], scored: int, learned: int, pairs: int) -> bool:
    """Test the number of matches with outlines that were learned only once, which finds renumbered copies.

    By Good-Turing, a new dialogue has such an outline with probability ``2 * pairs / learned``, where `pairs`
    counts the outlines that were learned twice. Given the sum of the two counts, the first is binomial.
    """
    from scipy.special import bdtrc

    found = len({match.outline for match in matches if match.id_bytes == 1})
    return found > 0 and (
        found > scored / 2
        or bdtrc(found - 1, found + pairs, 2 * scored / (2 * scored + learned)) < OTHER_ID_LEVEL
    )


def _outline(dialogue: Dialogue) -> str:
    return _hash([[len(word) for word in turn.text.split()] for turn in dialogue.turns])[:12]


def _id_byte(dialogue: Dialogue) -> str:
    return _hash(dialogue.id)[:2]


def _hash(data: object) -> str:
    return hashlib.sha256(ascii(data).encode()).hexdigest()
