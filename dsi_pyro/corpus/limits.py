"""Limits on input, set well above real use."""

import re

from dsi_pyro.core.errors import DSIError

MESSAGE_CHARACTERS = 100_000
DIALOGUE_TURNS = 10_000
JSON_DEPTH = 100
UNPACKED_BYTES = 4 * 2**30
# Logs shrink about 20 times when packed. Small files may shrink by any ratio.
UNPACKED_RATIO = 200
UNPACKED_FREELY = 64 * 2**20

_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def check_message(text: str, place: str) -> None:
    """Refuse a message that is too long."""
    if len(text) > MESSAGE_CHARACTERS:
        raise DSIError(
            f"{place}: a message of {len(text):,} characters is over the limit of {MESSAGE_CHARACTERS:,}"
        )


def check_turns(turns: int, place: str) -> None:
    """Refuse a dialogue that is too long."""
    if turns > DIALOGUE_TURNS:
        raise DSIError(f"{place}: one dialogue is over the limit of {DIALOGUE_TURNS:,} turns")


def unpacked_limit(packed: int) -> int:
    """Return how many bytes a compressed file of `packed` bytes may unpack to."""
    return min(UNPACKED_BYTES, max(UNPACKED_FREELY, UNPACKED_RATIO * packed))


def check_unpacked(size: int, limit: int, place: str) -> None:
    """Refuse a compressed file that unpacks to more than its limit."""
    if size > limit:
        raise DSIError(f"{place}: unpacks to more than the limit of {limit // 2**20:,} MiB for its size")


def too_deep(json_text: str) -> bool:
    """Tell whether valid JSON is nested beyond the limit, many times faster than walking its values."""
    if json_text.count("[") + json_text.count("{") <= JSON_DEPTH:
        return False
    unescaped = json_text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"', b"", structure)
    for _ in range(JSON_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # Peels off one level of leaves.
        if not brackets:
            return False
    return True
