"""The limit on what is saved for a backward pass. With none, an endless loop would fill all memory.

The tape and the stacks each keep a running total, which costs little and counts an array again each time that
it is saved. Only when that passes the limit do they count properly, each array once.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from msnb.core.data import Rows, unboxed
from msnb.ir.types import TensorType

MOST_BY_DEFAULT = 16 * 2**30

SMALL = 1024
"""Bytes. A smaller array is counted each time that it is saved: remembering it would take as much."""


def _memory_sizes() -> Iterator[int]:
    """The machine's, and those that a container or a shell has given this process."""
    with contextlib.suppress(AttributeError, ValueError, OSError):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(ValueError, OSError):
            yield int(Path("/sys/fs/cgroup", name).read_text())
    with contextlib.suppress(ImportError, AttributeError):  # JupyterLite's is an empty stand-in
        import resource

        yield from (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))


limit = types.SimpleNamespace(
    max_saved_bytes=min([MOST_BY_DEFAULT, *(size // 2 for size in _memory_sizes() if size > 0)])
)
"""`set_context` sets it."""


def over_the_limit() -> MemoryError:
    most = limit.max_saved_bytes / 2**20
    return MemoryError(
        f"the values saved for the backward pass have passed the limit of {most:,.0f} MiB. "
        "Does this loop end? If it does, raise the limit with `set_context(max_saved_bytes=...)`"
    )


def arrays_in(data: Any) -> tuple[Any, ...]:
    data = unboxed(data)
    return (data,) if isinstance(data, np.ndarray) else data[:2] if isinstance(data, Rows) else ()


def bytes_in(data: Any) -> int:
    """Of the elements of an array, or of rows. Any other data has none."""
    if type(data) is np.ndarray:
        return data.nbytes
    return 0 if type(data) is TensorType else sum(each.nbytes for each in arrays_in(data))


def memory_of(data: Iterable[Any]) -> dict[int, int]:
    """The bytes that these keep alive, by the identity of each array that owns some."""
    arrays = (array for each in data for array in arrays_in(each))
    owners = (array.base if isinstance(array.base, np.ndarray) else array for array in arrays)
    return {id(owner): owner.nbytes for owner in owners}


class Count:
    """The bytes of some data, with each large array counted once."""

    def __init__(self) -> None:
        self.bytes = 0
        self._seen: set[int] = set()

    def add(self, data: Any) -> None:
        if (size := bytes_in(data)) < SMALL:
            self.bytes += size
            return
        for key, size in memory_of([data]).items():
            self.bytes += size * (key not in self._seen)
            self._seen.add(key)

    def as_running_total(self) -> int:
        """To go on from. It leaves some room, so that a total near the limit is not counted at every step."""
        if self.bytes > limit.max_saved_bytes:
            raise over_the_limit()
        return min(self.bytes, int(limit.max_saved_bytes * 7 / 8))


def give_memory_back() -> None:
    """glibc keeps freed blocks for later, so a process that has let go of gigabytes would still hold them."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
