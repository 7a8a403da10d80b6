"""How far rounding alone can move a program's results. It is measured, since no one tolerance could serve.

A mean that cancels, a long loop and Adam's division of noise by noise each magnify rounding in their own way.
So the graph is run in float64, and then again and again with every inexact result moved by about as much as
another order of the same arithmetic might move it. This is known as Monte Carlo arithmetic.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.core.data import Array
from msnb.core.record import Kind, Trait, flops
from msnb.ir import dtypes
from msnb.ir.graph import Graph, Node
from msnb.ir.types import TensorType
from msnb.primitives import OPS

SHAKES = 16
"""The most runs that are made to explain one difference."""

MARGIN = 4
"""A difference is put down to rounding if it is within this many times the largest that was measured."""

Runner = Callable[[Graph], Evaluator]

_EXACT = Kind.SHAPE, Kind.SCALAR, Kind.STATE, Kind.STACK, Kind.LIST, Kind.HOST
_ARRAYS, _NAMES_A_DTYPE = (np.ndarray, np.generic), (np.dtype, str)
_WIDE = dtypes.float64.dtype
_FLOAT_NAMES = {each.name for each in dtypes.FLOATS | dtypes.COMPLEX}
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio


def is_float(data: object) -> bool:
    return isinstance(data, _ARRAYS) and dtypes.is_inexact(data.dtype)


@functools.cache
def epsilon(dtype: dtypes.NumpyDtype) -> float:
    """The gap between 1 and the next float."""
    one = np.ones((), dtypes.real_of(dtype))
    return float(np.nextafter(one, one + one)) - 1


def widened(thing: Any) -> Any:
    """An operand or an attribute, with float64 in place of any narrower float, or part."""
    if is_float(thing):
        return np.asarray(thing, _wider(thing.dtype))
    if isinstance(thing, _NAMES_A_DTYPE) and str(thing) in _FLOAT_NAMES:
        return _wider(thing).name if isinstance(thing, str) else _wider(thing)
    return thing


def _wider(dtype: Any) -> Any:
    return dtypes.complex_of(_WIDE) if dtypes.is_complex(np.dtype(dtype)) else _WIDE


def as_reals(data: Any) -> Any:
    """Complex numbers as pairs, along one more axis. Finite differences move each part by itself."""
    return np.stack([data.real, data.imag], -1) if np.iscomplexobj(data) else data


def as_kind_of(like: Any, reals: Any) -> Any:
    """Undoes `as_reals`, if `like` is complex."""
    return reals[..., 0] + 1j * reals[..., 1] if np.iscomplexobj(like) else reals


def shaken(data: Any, amount: float, seed: int) -> Any:
    """In float64, off by up to `amount` of itself. As with real rounding, equal numbers stay equal."""
    if not is_float(data):
        return data
    if np.iscomplexobj(data):
        return np.asarray(as_kind_of(data, shaken(as_reals(data), amount, seed)))
    wide = widened(data)
    bits = np.abs(wide).reshape(-1).view(np.uint64) + np.uint64(seed)
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(31)) * _MIXER
    return np.asarray(wide * (1 + amount * (bits / 2.0**63 - 1).reshape(wide.shape)))


def as_compiled(node: Node, operands: Sequence[Any]) -> list[Any]:
    """The operands in the dtypes that the node was compiled for."""
    types = (value.type for value in node.operands)
    return [
        np.asarray(x, type_.dtype) if is_float(x) and isinstance(type_, TensorType) else x
        for x, type_ in zip(operands, types)
    ]


def run_wide(node: Node, operands: Sequence[Any], seed: int = 0) -> Sequence[Any]:
    """In float64, but for the user's Python, which is held to its types. A seed shakes it, at that width."""
    op, attrs = OPS[node.op], node.attrs
    is_python = Trait.RUNS_PYTHON in op.traits
    has_floats = any(map(is_float, operands))
    is_shaken = seed and (
        is_python or has_floats and op.kind not in _EXACT and Trait.IDENTITY not in op.traits
    )
    if is_python:
        given = as_compiled(node, operands)
        if is_shaken:
            given = as_compiled(node, [shake_own(each, seed) for each in given])
    else:
        given = [*map(widened, operands)]
        if Trait.SYMMETRIC in op.traits:  # a nudge to one triangle is shared with the other
            given[0] = (given[0] + np.swapaxes(given[0], -1, -2).conj()) / 2
        if has_floats:  # a random number must stay the one that it was
            attrs = {name: widened(each) for name, each in attrs.items()}
    results = op.run(*given, **attrs)
    results = results if op.several else (results,)
    return [shake_own(each, seed) for each in results] if is_shaken else results


def shake_own(data: Any, seed: int) -> Any:
    """By the rounding of its own dtype, which it keeps."""
    return np.asarray(shaken(data, 2 * epsilon(data.dtype), seed), data.dtype) if is_float(data) else data


def _error_of(node: Node, result: Array) -> float:
    """The last rounding, and that of the terms, which are added in at least float32 and in any order."""
    terms = flops(node) / max(result.size, 1)
    inner = min(epsilon(result.dtype), epsilon(dtypes.float32.dtype))
    return epsilon(result.dtype) + inner * (1 + math.sqrt(terms) / 4)


def _is_exact(result: Any, wide: Any, operands: Sequence[Any]) -> Any:
    """For each element. Whole numbers and maxima must stay as they are, or a comparison would go wrong."""
    if np.iscomplexobj(result):
        return _is_exact(as_reals(result), as_reals(wide), [*map(as_reals, operands)]).all(-1)
    if result.dtype != _WIDE:
        return widened(result) == wide
    # There is nothing wider to ask. Rounding fills the low bits, and makes a number that is not an operand's.
    exact = np.asarray(result).reshape(-1).view(np.uint64).reshape(result.shape) & np.uint64(2**20 - 1) == 0
    for each in filter(is_float, operands):
        exact |= np.isin(np.abs(result), np.abs(each))
    return exact


class Shaker(Evaluator):
    """With no seed it runs as usual, with 0 in float64, and with any other seed shaken.

    It notes the truths that decide its path. Given those of another run, it takes that run's path.
    """

    def __init__(self, graph: Graph, seed: int | None = None, path: Sequence[Any] | None = None) -> None:
        super().__init__(graph)
        self.seed, self.path = seed, list[Any]()
        self._forced: Iterator[Any] = iter(path or ())

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        op = OPS[node.op]
        if self.seed == 0 and op.kind is not Kind.STATE:
            results = run_wide(node, operands)
        elif self.seed and op.kind not in _EXACT and any(map(is_float, operands)):
            results = self._shaken(node, operands, self.seed)
        else:
            results = super().apply(node, operands)
        if len(results) == 1 and _is_one_truth(node):
            self.path.append(next(self._forced, results[0]))
            return self.path[-1:]
        return results

    def _shaken(self, node: Node, operands: list[Any], seed: int) -> Sequence[Any]:
        results, op = super().apply(node, operands), OPS[node.op]
        if Trait.RUNS_PYTHON in op.traits:
            return [shake_own(each, seed) for each in results]
        wide = run_wide(node, operands)
        pairs = [(i, x) for i, x in enumerate(results) if is_float(x) and np.shape(x) == np.shape(wide[i])]
        exact = {i: _is_exact(x, wide[i], operands) for i, x in pairs}
        if op.kind is not Kind.ELEMENTWISE and not all(each.all() for each in exact.values()):
            # Terms may cancel, and then the error is in proportion to them, and not to the result.
            wide = run_wide(node, [shake_own(each, seed) for each in operands])
            exact = dict.fromkeys(exact, False)
        moved = {i: np.where(exact[i], x, shaken(wide[i], _error_of(node, x), seed)) for i, x in pairs}
        return [np.asarray(moved[i], x.dtype) if i in moved else x for i, x in enumerate(results)]


def _is_one_truth(node: Node) -> bool:
    type_: Any = node.outputs[0].type
    if isinstance(type_, TensorType):
        return dtypes.is_bool(type_.dtype) and type_.size == 1
    return getattr(type_, "kind", None) is bool
