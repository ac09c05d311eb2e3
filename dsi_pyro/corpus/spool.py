"""A list that overflows into a file, so that a corpus can be larger than memory."""

import pickle
import tempfile
import threading
import weakref
from array import array
from typing import Any

from dsi_pyro.files import writing


class Spool:
    """Records in a temporary file. It has no name, so no other user can open it, and none is left behind."""

    def __init__(self) -> None:
        self._place = f"a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"
        with writing(self._place):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._offsets, self._lock = array("q", [0]), threading.Lock()

    def append(self, record: Any) -> None:
        """Add a record at the end."""
        with writing(self._place), self._lock:
            self._file.seek(self._offsets[-1])
            pickle.dump(record, self._file)
            self._file.flush()
            self._offsets.append(self._file.tell())

    def __getitem__(self, index: int) -> Any:
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.loads(self._file.read(self._offsets[index + 1] - self._offsets[index]))
