"""A list that overflows into a file, so that a corpus can be larger than memory."""

import mmap
import pickle
import tempfile
import weakref
from array import array
from typing import Any

from dsi_pyro.core.files import writing


class Spool:
    """Records in a temporary file. It has no name, so no other user can open it, and none is left behind."""

    def __init__(self) -> None:
        self._place = f"a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"
        with writing(self._place):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._offsets = array("q", [0])

    def append(self, record: Any) -> None:
        """Add a record at the end."""
        with writing(self._place):
            pickle.dump(record, self._file)
            self._file.flush()
            self._offsets.append(self._file.tell())

    def __getitem__(self, index: int) -> Any:
        # A mapping has no position, which threads and forked processes would share.
        start, end = self._offsets[index : index + 2]
        page = start - start % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(self._file.fileno(), end - page, access=mmap.ACCESS_READ, offset=page) as mapped:
            return pickle.loads(mapped[start - page :])
