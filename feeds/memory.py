"""Hints to glibc's allocator. With another they do nothing."""

import ctypes

import numpy as np


def keep_freed_memory() -> None:
    """Reusing large arrays' memory is far quicker than asking the kernel anew.

    It keeps freed blocks up to the size of the largest that it has seen freed, to 32 MiB.
    """
    np.empty(2**25 - 2**16, np.uint8)


def return_freed_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
