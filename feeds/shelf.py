"""Arrays put by on disk, so that memory does not grow with the days."""

import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feeds.errors import BadInput


class Shelf:
    """A temporary file with no name. It goes with its last ticket, or with the process."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or tempfile.gettempdir()
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.descriptor = file.fileno()
        self._end = 0
        self._lock = threading.Lock()

    def put(self, array: NDArray[Any]) -> Ticket:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        with self._lock:
            offset, self._end = self._end, self._end + len(content)
        try:
            done = 0
            while done < len(content):
                done += os.pwrite(self.descriptor, content[done:].data, offset + done)
        except OSError as error:
            raise BadInput(
                f"{self._folder}: cannot hold the scratch data: {error.strerror}; "
                "make room, or name another folder in TMPDIR"
            ) from error
        return Ticket(self, offset, array.dtype, array.shape)


class Ticket(NamedTuple):
    shelf: Shelf
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def get(self) -> NDArray[Any]:
        self.fill(array := np.empty(self.shape, self.dtype))
        return array

    def part(self, first: int, stop: int) -> Ticket:
        """Of an array of one dimension."""
        offset = self.offset + first * self.dtype.itemsize
        return Ticket(self.shelf, offset, self.dtype, (max(stop - first, 0),))

    def fill(self, array: NDArray[Any]) -> None:
        content, done = array.reshape(-1).view(np.uint8), 0
        while done < len(content):
            done += os.preadv(self.shelf.descriptor, [content[done:].data], self.offset + done)
