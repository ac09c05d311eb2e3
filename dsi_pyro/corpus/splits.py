"""Choosing among train, dev and test, so that they are never mixed unasked."""

import re
from collections.abc import Sequence

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing

_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(
    ["dev", "val", "valid", "validate", "validation"], "dev"
)


def split_in_path(parts: Sequence[str]) -> str | None:
    """Return the split that a word of the file's name gives, or else the nearest folder named as one."""
    words = re.findall("[a-z]+", parts[-1].lower())
    folders = [folder.lower().removesuffix(".zip") for folder in reversed(parts[:-1])]
    return next((_NAMES[word] for word in words + folders if word in _NAMES), None)


def split_named(name: str) -> str | None:
    """Return the split that a word is the name of, if any."""
    return _NAMES.get(name.lower())


class SplitFilter:
    """The splits asked of one input, and those met in it so far."""

    def __init__(self, asked: str | None, place: str) -> None:
        self.place = place
        self.asked = {_NAMES.get(name, name) for name in map(fold, asked.split(","))} if asked else set()
        self.met: set[str] = set()

    def admits(self, split: str | None) -> bool:
        """Tell whether to read a file or a dialogue of this split."""
        if split:
            self.met.add(split := _NAMES.get(split, split))
        return not self.asked or "all" in self.asked or split in self.asked

    def refuse_mixture(self) -> None:
        """Stop if there are several splits and none was chosen."""
        if not self.asked and len(self.met) > 1:
            raise DSIError(
                f"{self.place} holds the splits {listing(sorted(self.met))}: choose with --split, "
                f"or write {self.place}:{max(self.met)} (or :all to mix them)"
            )

    def refuse_missing(self) -> None:
        """Stop if a chosen split was never met."""
        if missing := self.asked - self.met - {"all"}:
            held = listing(sorted(self.met)) or "none"
            raise DSIError(f"{self.place} has no split {min(missing)!r} (--split); its splits: {held}")
