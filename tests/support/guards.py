"""Memory between two pages that fault when touched."""

import ctypes
import mmap

import numpy as np


def fenced(size, at_end):
    """`size` zero bytes that touch the page after them, or the page before."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, -(-size // page) * page + 2 * page), np.uint8)
    for guard in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    return memory[-page - size : -page] if at_end else memory[page : page + size]


def fenced_copy(array, at_end):
    copy = fenced(array.nbytes, at_end).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
