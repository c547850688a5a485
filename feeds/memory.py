"""Keeping a process small. The hints to glibc's allocator do nothing with another."""

import ctypes
import sys

import numpy as np


def keep_freed_memory() -> None:
    """Reusing large arrays' memory is far quicker than asking the kernel anew.

    It keeps freed blocks up to the size of the largest that it has seen freed, to 32 MiB.
    """
    np.empty(2**25 - 2**16, np.uint8)


def return_freed_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def do_without_pandas() -> None:
    """pyarrow loads it wherever it is installed, at a cost of 50 MB."""
    sys.meta_path.insert(0, _NoPandas())
