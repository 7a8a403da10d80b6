"""Merged tensors that are a Parameter or a NumPy array on some path.

After `y = a if c else t`, the graph has one Tensor for `y`. But `y += 1` writes a Parameter where it would
rebind a Tensor, and an array's `y.mean()` or `y.max(0)` is not a Tensor's. The Heap notes what else such a
tensor may be, and `calls/guises.py` looks at each use of it.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from msnb.core import storage
from msnb.core.interop.proxies import FloatProxy, Proxy
from msnb.core.parameter import Assignable, Parameter
from msnb.core.tensor import Tensor

Guise = type[Parameter] | type[np.ndarray]


class Guises:
    def __init__(self) -> None:
        self._by_id: dict[int, tuple[Tensor, frozenset[Guise]]] = {}  # the tensor keeps its id in use

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def note(self, tensor: Tensor, guises: Iterable[Guise]) -> None:
        self._by_id[id(tensor)] = tensor, self._of(tensor).union(guises)

    def _of(self, thing: object) -> frozenset[Guise]:
        return self._by_id[id(thing)][1] if id(thing) in self._by_id else frozenset()

    def may_be_a_parameter(self, thing: object) -> bool:
        return Parameter in self._of(thing)

    def may_be_an_array(self, thing: object) -> bool:
        """The rows and elements of an array are NumPy's too."""
        if type(thing) is not Tensor:
            return False
        wholes = thing, storage.base_of(thing), storage.picked_from(thing)
        return any(np.ndarray in self._of(each) for each in wholes)

    def among(self, sources: Iterable[object]) -> frozenset[Guise]:
        """Those of the Tensor that stands for what each path has."""
        found: set[Guise] = set()
        for source in sources:
            if isinstance(source, Assignable) or self.may_be_a_parameter(source):
                found.add(Parameter)
            is_numpys = isinstance(source, np.ndarray | Proxy) and not isinstance(source, FloatProxy)
            if is_numpys or self.may_be_an_array(source):
                found.add(np.ndarray)
        return frozenset(found)
