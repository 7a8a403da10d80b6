"""The inputs of a cell's graph: the tensors and arrays that it reads, and the numbers that sliders set."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from msnb.core import recording, storage
from msnb.core.data import type_of, unboxed
from msnb.core.interop.proxies import ArrayProxy
from msnb.core.operands import Operand
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Value
from msnb.ir.types import Type


def held_by(operand: Operand) -> Any:
    """An operand's data, or None for a view that would have to be read again."""
    return None if storage.is_view(operand) and not storage.is_current(operand) else operand._contents()


class Inputs:
    """What the notebook holds is offered as it is met, and becomes an input once an operation uses it.

    They go by the identity of their data, which `Tensor(x)` and other operations that do nothing pass on.
    """

    def __init__(self) -> None:
        self.data: dict[Value, Any] = {}
        self._offered: dict[int, tuple[Any, Any, str]] = {}  # the data, the object that has it, and its name
        self._taken: dict[int, Value] = {}

    def add(self, type_: Type, name: str | None, data: Any) -> Value:
        value = Value(type_, name)
        self.data[value] = data
        return value

    def offer(self, thing: Any, name: str) -> None:
        if isinstance(thing, np.ndarray) and dtypes.is_supported(thing.dtype):
            self._offered.setdefault(id(thing), (thing, thing, name))
        elif isinstance(thing, Tensor) and not isinstance(thing, Parameter) and not thing.const_arg:
            if isinstance(unboxed(data := held_by(thing)), np.ndarray):
                if self._offered.get(id(data), (None, thing))[1] is not thing:
                    storage.set_apart(thing)  # a copy is another input, with its own gradient
                    data = held_by(thing)
                self._offered.setdefault(id(data), (data, thing, name))

    def set_apart(self, tensor: Tensor) -> None:
        """Give it new data, as the input that it already is, if any."""
        old = held_by(tensor)
        storage.set_apart(tensor)
        if self.owner_of(old) is tensor:
            self.offer(tensor, self._offered[id(old)][2])
            if id(old) in self._taken:
                self._taken[id(held_by(tensor))] = self._taken[id(old)]

    def owner_of(self, data: Any) -> Any:
        return self._offered[id(data)][1] if id(data) in self._offered else None

    def take(self, data: Any) -> Value | None:
        if id(data) not in self._offered:
            return None
        _, owner, name = self._offered[id(data)]
        now = unboxed(data)
        value = self._taken.get(id(data))
        if owner is data:  # an array, which the cell may have changed in place since
            now = np.array(now, dtypes.to_numpy(now.dtype))
            value = value if value in self.data and np.array_equal(now, self.data[value], True) else None
        if value not in self.data:
            value = self._taken[id(data)] = self.add(type_of(now), name, now)
        return value

    def taken_for(self, tensor: Tensor) -> Value | None:
        """The input that a Tensor of the notebook's became, even if the cell then changed it in place."""
        found = (self._taken.get(key) for key, (_, owner, _) in self._offered.items() if owner is tensor)
        return next((value for value in found if value in self.data), None)

    def keep_first(self, count: int) -> None:
        while len(self.data) > count:
            self.data.popitem()


def _is_float_array(thing: object) -> bool:
    return type(thing) is np.ndarray and dtypes.is_supported(thing.dtype) and dtypes.is_inexact(thing.dtype)


class ArraysAsTensors:
    """While a cell compiles, a proxy takes the place of each float array that `--grad` names.

    Otherwise `(a * a).sum()` would be NumPy's own work, done at compile time, and its gradient would be lost.
    So it does for an array that the cell writes a tensor into.
    """

    def __init__(self, namespace: dict[str, Any], names: Collection[str]) -> None:
        self.namespace, self.names = namespace, names
        self.tensors: dict[str, Tensor] = {}  # the latest proxy under each name
        self._originals: list[tuple[Tensor, Any]] = []

    def replace_named(self) -> None:
        for name in self.names:
            if _is_float_array(array := self.namespace.get(name)):
                self.replace(array)
            if any(self.namespace.get(name) is tensor for tensor, _ in self._originals):
                self.tensors[name] = self.namespace[name]

    def replace(self, array: Any) -> Tensor:
        with recording.using(None):
            self._originals.append((ArrayProxy.of(Tensor(array)), array))
        proxy = self._originals[-1][0]
        self._replace(array, proxy)
        return proxy

    def put_back(self) -> None:
        for tensor, array in self._originals:
            self._replace(tensor, array)

    def _replace(self, old: object, new: object) -> None:
        """Under each of its names."""
        self.namespace.update({name: new for name, held in self.namespace.items() if held is old})

    def write_back(self, written: Collection[Any]) -> None:
        """After a run: what the graph wrote in place reaches the arrays."""
        for tensor, array in self._originals:
            if any(each is tensor for each in written):
                array[...] = tensor.asnumpy()
        self.put_back()
