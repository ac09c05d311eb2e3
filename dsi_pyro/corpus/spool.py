"""A list that overflows into a file, so that a corpus can be larger than memory."""

import mmap
import pickle
import tempfile
import weakref
from array import array
from functools import cached_property
from typing import IO, Any

from dsi_pyro.core.files import writing


class Spool:
    """Records in a temporary file. It has no name, so no other user can open it, and none is left behind."""

    def __init__(self) -> None:
        self._offsets = array("q", [0])

    @cached_property
    def _place(self) -> str:
        return f"a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.raw.close)
        return file

    def append(self, record: Any) -> None:
        """Add a record at the end."""
        self.append_pickled(pickle.dumps(record))

    def append_pickled(self, record: bytes) -> None:
        """Add a record that is pickled already."""
        with writing(self._place):
            self._file.write(record)
            self._file.flush()
        self._offsets.append(self._offsets[-1] + len(record))

    def __getitem__(self, index: int) -> Any:
        # A mapping has no position, which threads and forked processes would share.
        start, end = self._offsets[index : index + 2]
        page = start - start % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(self._file.fileno(), end - page, access=mmap.ACCESS_READ, offset=page) as mapped:
            return pickle.loads(mapped[start - page :])

    def __len__(self) -> int:
        return len(self._offsets) - 1
