"""Uses of a Tensor that is a Parameter or a NumPy array on some path (see `paths/guises.py`)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import recording, trees
from msnb.core.interop.arrays import is_numerical
from msnb.core.interop.proxies import ArrayProxy, Proxy, ScalarProxy
from msnb.core.parameter import Assignable, Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.calls import attributes, calls, protocols
from msnb.frontend.objects.origins import CONTAINERS
from msnb.frontend.objects.places import MISSING, Conflict
from msnb.frontend.paths import control
from msnb.frontend.paths.heap import MayBeChanged
from msnb.frontend.paths.ties import Tie
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes
from msnb.ir.graph import Value

_DIFFERS = "this would differ for a value that is a NumPy array on one path and a Tensor on another"
_ADVICE = "Make it a Tensor on every path, with `Tensor(...)`."
_AS_PARAMETER = "this would differ for a value that is a Parameter on one path and a Tensor on another"
_READ_IT = "Make it a Tensor on every path, with `p.value()`."
_TELL_ARRAYS_APART = abs, max, min, pow, sum


def operate(trace: Trace, function: Callable[..., Any], *operands: Any) -> Any:
    """One of Python's operators."""
    protocol = protocols.unary if len(operands) == 1 else protocols.binary
    # `xs += [y]` does nothing with `y`.
    if not trace.heap.guises or any(isinstance(each, CONTAINERS) for each in operands):
        return protocol(trace, function, *operands)
    return _alike_for_arrays(trace, functools.partial(protocol, trace, function), *operands)


def part_of(trace: Trace, read: Callable[[Trace, Any, Any], Any], owner: Any, key: Any) -> Any:
    """An attribute or an item."""
    if type(owner) is Tensor and isinstance(key, str) and key == "__class__":
        return asked(trace, lambda each: read(trace, each, key), owner)
    if not trace.heap.guises.may_be_an_array(owner):
        return read(trace, owner, key)
    return _alike_for_arrays(trace, lambda each: read(trace, each, key), owner)


def call_method(trace: Trace, owner: Tensor, name: str, args: calls.Arguments, kwargs: calls.Keywords) -> Any:
    if name == "repeat" or name == "transpose" and args == (0, 1):  # the types can agree, and the values not
        raise trace.error(_DIFFERS, _ADVICE)

    def use(owner: Tensor, args: calls.Arguments, kwargs: calls.Keywords) -> Any:
        return calls.call(trace, attributes.method_of(trace, owner, name), args, kwargs)

    return _alike_for_arrays(trace, use, owner, args, kwargs)


def call(trace: Trace, function: Any, args: calls.Arguments, kwargs: calls.Keywords) -> Any:
    """msnb's functions give Tensors for arrays too, and the user's are looked at line by line."""
    if trace.heap.guises and (is_numerical(function) or any(function is f for f in _TELL_ARRAYS_APART)):
        return _alike_for_arrays(trace, functools.partial(calls.call, trace, function), args, kwargs)
    return calls.call(trace, function, args, kwargs)


def asked(trace: Trace, ask: Callable[[Any], Any], value: Any) -> Any:
    """The answer to a question about the value's class. It must be the same on every path."""
    guises, answer = trace.heap.guises, ask(value)
    if guises.may_be_an_array(value) and ask(_as_array(value)) != answer:
        raise trace.error(_DIFFERS, _ADVICE)
    if guises.may_be_a_parameter(value):
        with recording.using(None):
            example = Parameter(0.0)
        if ask(example) != answer:
            raise trace.error(_AS_PARAMETER, _READ_IT)
    return answer


def require_no_other_reads(trace: Trace, primals: Sequence[Any], used: Sequence[Value]) -> None:
    """A derivative by a Parameter counts its reads under every name, and one by a Tensor does not.

    `used` has what the differentiated function takes from outside, and what it is differentiated by.
    """
    taken = set(used)
    for primal in filter(trace.heap.guises.may_be_a_parameter, primals):
        sources = trace.heap.sources_of(trace.heap.tied_to(primal))
        refs = {trace.ref_of(each) for each in sources if isinstance(each, Parameter)}
        if refs & taken:
            detail = "A derivative by a Parameter counts all its reads, and this function has others."
            raise trace.error(_AS_PARAMETER, f"{detail}\n{_READ_IT}")
        taken |= refs


def _as_array(tensor: Tensor) -> Proxy:
    return (ArrayProxy if tensor.ndim else ScalarProxy).of(Tensor(tensor))


def _alike_for_arrays(trace: Trace, use: Callable[..., Any], *operands: Any) -> Any:
    """`use(*operands)`, with a Tensor's meaning. That is refused if an array would give something else."""
    guises = trace.heap.guises
    if not guises or not any(map(guises.may_be_an_array, trees.leaves(operands))):
        return use(*operands)
    as_arrays, result = _tried_on_arrays(trace, use, operands), use(*operands)
    if as_arrays is MISSING:
        return result
    ours, numpys = [*trees.leaves(result)], [*trees.leaves(as_arrays)]
    if [*map(_sort_of, ours)] != [*map(_sort_of, numpys)]:
        raise trace.error(_DIFFERS, _ADVICE)
    for tensor, other in zip(ours, numpys):
        if type(tensor) is Tensor and isinstance(other, Proxy):
            guises.note(tensor, [np.ndarray])
    return result


def _tried_on_arrays(trace: Trace, use: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """MISSING if an array has no such use, as with `asnumpy`."""

    def as_array(leaf: Any) -> Any:
        return _as_array(leaf) if trace.heap.guises.may_be_an_array(leaf) else leaf

    with trace.attempt() as attempt:
        attempt.is_discarded = True
        try:
            return use(*trees.map_leaves(as_array, operands))
        except (AttributeError, TypeError, ValueError):
            return MISSING


def _sort_of(leaf: object) -> object:
    """What a program could tell of a result, beyond rounding. NumPy's floats and indices are only wider."""
    if not isinstance(leaf, Tensor):
        return leaf if isinstance(leaf, bool | None) else None
    dtype, shape = leaf._tensor_type.dtype, leaf._tensor_type.shape
    return dtypes.dtype_to_pytype(dtype), dtypes.is_integer(dtype) and dtype.itemsize < 4, shape


def updated(trace: Trace, update: Callable[[Any], Any], left: Any) -> Any:
    """The result of `left += ...`, which rebinds a Tensor, but writes a Parameter or an array."""
    heap = trace.heap
    if heap.guises.may_be_an_array(left):
        headline = f"the array used here is changed on only some paths, by line {trace.source.line}"
        for each in heap.sources_of(heap.tied_to(left)):
            if isinstance(each, np.ndarray | ArrayProxy):
                heap.write(heap.spoilage(each), Conflict(headline, _ADVICE))
    if not heap.guises.may_be_a_parameter(left):
        return update(left)
    sharing = heap.sharing.get(id(left))
    if sharing is None or any(isinstance(e, Assignable) for e in heap.sources_of(sharing.untracked)):
        headline = "this writes a Parameter on one path, and makes a new Tensor on another"
        trace.checked(MayBeChanged(headline, "Write `x = x + y`, or assign the Parameter by its own name."))
    assert sharing is not None
    wholes = (tie for tie in sharing.ties.values() if not tie.way)
    ties = [tie for tie in wholes if Parameter in heap.guises.among([tie.base])]
    return _by_ties(trace, update, left, ties)


def _by_ties(trace: Trace, update: Callable[[Any], Any], left: Tensor, ties: Sequence[Tie]) -> Any:
    """On a run where one of them holds, `left` is its base."""
    if not ties:
        return update(left)
    holds, base = ties[0].holds, ties[0].base
    return control.branch(
        trace, holds, lambda: updated(trace, update, base), lambda: _by_ties(trace, update, left, ties[1:])
    )
