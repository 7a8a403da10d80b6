"""An array cannot hold a gradient. Once a differentiated value is written into one, a proxy has its values.

Rewritten code gets the proxy wherever it reads the array, or a view of it. Any other code would read what
is out of date. So until the transform ends, the array itself is full of a NaN that can be told from others.
A NaN shows in a result, but not in a comparison. So the hooks also look at what such code could reach, and
Python's own comparisons, which give nothing that has a gradient, are shown the true values.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from msnb.core import trees
from msnb.core.data import Array
from msnb.core.interop import leaving
from msnb.core.interop.arrays import Arrays, as_array, view_like, whole_of
from msnb.core.tensor import Tensor
from msnb.ir import dtypes

_MARK = 0x7FFA_4000
"""The high half of that NaN's bits, which arithmetic, float32 and float16 all keep."""
_MARKED_NAN = np.uint64(_MARK << 32).view(np.float64)


def out_of_sight() -> TypeError:
    return TypeError(
        "a differentiated value was written into a NumPy array, which is then within reach of code that msnb "
        "cannot follow: a library, a thread, a compiled function, a function that has no source, or an "
        "iterator, a container or a subclass's view from before the write. Pass the array itself to that code"
    )


class OnTape(Arrays):
    def __init__(self) -> None:
        self.proxies: dict[int, tuple[weakref.ref[Array], Any]] = {}  # by id, for as long as the array lives
        self.has_marked = self._is_showing = False

    def varies(self, thing: Any) -> bool:
        if isinstance(thing, Tensor):
            return leaving.is_differentiated(thing)
        return type(thing) in (list, tuple, dict) and any(map(self.varies, trees.children(thing)))

    def proxy_for(self, array: Array) -> Any:
        if not dtypes.is_inexact(array.dtype):  # whole numbers have no gradient to keep
            return array
        whole = whole_of(array)
        if id(whole) not in self.proxies:
            view_like(array, proxy := as_array(whole))  # which may refuse
            self._keep(whole, proxy)
            whole[...], self.has_marked = _MARKED_NAN, True
        return self.latest(array)

    def to_be_written(self, target: Any, given: Any) -> Any:
        if isinstance(target, np.flatiter) and (proxy := self.latest(target.base)) is not target.base:
            return proxy.flat
        return super().to_be_written(target, given)

    def _keep(self, array: Array, proxy: Any) -> None:
        proxies, key = self.proxies, id(array)
        proxies[key] = weakref.ref(array, lambda _: proxies.pop(key, None)), proxy

    def is_out_of_date(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and id(whole_of(value)) in self.proxies

    def latest(self, value: Any) -> Any:
        """The proxy, for an array that has one or is a view of such an array. Anything else stays."""
        if type(value) is not np.ndarray or id(whole_of(value)) not in self.proxies:
            return value
        if id(value) not in self.proxies:
            self._keep(value, view_like(value, self.proxies[id(whole_of(value))][1]))
        return self.proxies[id(value)][1]

    def all_latest(self, things: Any) -> Any:
        """The same inside containers, which are copied only if they have such an array."""
        if self.proxies and any(self.latest(leaf) is not leaf for leaf in trees.leaves(things)):
            return trees.map_leaves(self.latest, things)
        return things

    def checked(self, result: Any) -> Any:
        """The function's result, unless an array was read or written while it was out of date."""
        if self.has_marked:
            self._require_unwritten()
            if any(map(is_marked, trees.leaves(result))):
                raise out_of_sight()
        return result

    def _require_unwritten(self) -> None:
        if not self._is_showing and not all(np.isnan(array).all() for array in self._wholes()):
            raise out_of_sight()

    @contextlib.contextmanager
    def showing_values(self) -> Iterator[None]:
        """Meanwhile the arrays hold their true values. That is for code that only compares or prints."""
        self._require_unwritten()
        was_showing, self._is_showing = self._is_showing, True
        try:
            self._fill()
            yield
        finally:
            self._is_showing = was_showing
            for array in () if was_showing else self._wholes():
                array[...] = _MARKED_NAN

    def _wholes(self) -> list[Array]:
        arrays = (held() for held, _ in [*self.proxies.values()])
        return [array for array in arrays if array is not None and whole_of(array) is array]

    def _fill(self) -> None:
        for array in self._wholes():
            array[...] = self.latest(array).asnumpy()

    def write_back(self) -> None:
        self._fill()
        self.proxies.clear()


def is_marked(leaf: Any) -> bool:
    if not isinstance(leaf, Tensor | np.ndarray | np.number | float | complex):
        return False
    values = leaf.asnumpy() if isinstance(leaf, Tensor) else np.asarray(leaf)
    if not dtypes.is_supported(values.dtype):
        return False
    return bool(np.any((values.real.astype(np.float64).view(np.uint64) >> 32) & 0x7FFF_FFFF == _MARK))
