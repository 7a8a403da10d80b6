"""Parameters on the device. Once a call has written one, its value stays there: see `backends/keeping.py`."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from msnb.backends.keeping import ByParameter, Kept
from msnb.core.parameter import Parameter, array_at_hand, array_of, store
from msnb.core.undo import journal, uninterrupted

lock = threading.RLock()
"""Held while a call has Parameters' buffers, which it may overwrite. Another thread must not read them."""


class OnDevice(Kept):
    def __init__(self, parameter: weakref.ref[Parameter]) -> None:
        super().__init__(parameter)
        self.buffer: Any = None
        self.device: Any = None

    def fetch(self) -> None:
        with lock:
            if not self.is_absent:  # another thread has fetched it meanwhile
                return
            if self.buffer.is_deleted():
                name = getattr(self.parameter(), "name", "")
                raise RuntimeError(
                    f"the value of `{name}` was lost when the device failed in the middle of a step. "
                    "Make the model again, and load a checkpoint"
                )
            self.come_back(np.array(self.buffer))  # a copy: on the CPU, a view would pin the buffer

    def current(self, parameter: Parameter, device: Any) -> Any:
        """The Parameter's value, on that device."""
        if self.device is not device or self.is_changed_here or self.buffer.is_deleted():
            self.come_back(array_of(parameter))
            self.buffer, self.device = jax.device_put(self.known, device), device
        return self.buffer

    def write(self, parameter: Parameter, buffer: Any) -> None:
        if (undos := journal.undos) is not None:
            here = array_at_hand(parameter)
            undos.append((self._hold, self.buffer) if here is None else (store, parameter, here))
        self._hold(buffer)

    def _hold(self, buffer: Any) -> None:
        self.buffer, self.known = buffer, None
        self.leave()


_kept = ByParameter[OnDevice]()


def on_device(parameter: Parameter) -> OnDevice:
    return _kept.of(parameter, OnDevice)


def write_all(parameters: Sequence[Parameter], buffers: Sequence[Any]) -> None:
    """Ctrl-C cannot come between two of them."""
    with uninterrupted() if parameters else contextlib.nullcontext():
        for parameter, buffer in zip(parameters, buffers, strict=True):
            on_device(parameter).write(parameter, buffer)
