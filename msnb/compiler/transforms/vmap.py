"""`vmap`: a function for one example, applied to a batch.

What it means is a loop over the examples whose results are stacked, and that is how it runs eagerly.
When compiling, the batching pass makes one graph that gives the same.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.compiler.jit import Wrapper, name_of
from msnb.compiler.transforms.reverse import OnTape
from msnb.core import dispatch, recording, storage, trees
from msnb.core.gradients import dense
from msnb.core.growing import NOT_A_TREE, Growing
from msnb.core.interop.proxies import ArrayProxy, ScalarProxy
from msnb.core.operands import Number, Opaque
from msnb.core.parameter import Assignable, Parameter
from msnb.core.recording import guards_its_own_reads, invoke
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.batching import moved
from msnb.core.tensor import Tensor
from msnb.ir.graph import Value
from msnb.ir.types import TensorType
from msnb.primitives.shapes import BROADCAST_TO, CONCAT

if TYPE_CHECKING:
    from msnb.frontend.paths.trace import Trace

Run = Callable[[list[Any]], Any]
"""From one example of each mapped input to the result for it, whose numbers are Tensors."""


class Mapped(Wrapper):
    prefix = "vmap_"
    options: tuple[Any, Any]

    def __init__(self, function: Any, in_axes: Any, out_axes: Any) -> None:
        super().__init__(function, (_frozen("in_axes", in_axes), _frozen("out_axes", out_axes)))

    @property
    def compiles(self) -> bool:
        """A pullback that was made outside compiled code holds a tape, which only eager code can use."""
        return super().compiles and not isinstance(self.function, OnTape)

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise TypeError("a function that `vmap` made takes its arguments by position, as `in_axes` does")
        in_axes, out_axes = self.options
        given, refill = trees.select(args, lambda leaf: True)
        axes = {at: axis for at, axis in enumerate(_spread("in_axes", in_axes, args)) if axis is not None}
        inputs = [_batch_first(given[at], axis) for at, axis in axes.items()]
        cells = list(self.function) if hasattr(self.function, "__iter__") else []  # a CellList: one for each
        size = _batch_size([each.shape[0] for each in inputs] + [len(cells)] * bool(cells))

        def run(examples: list[Any], function: Any = self.function) -> Any:
            rows = {at: _row_of(given[at], example) for at, example in zip(axes, examples)}
            if trace:
                trace.heap.notice(rows)
            before = {at: storage.snapshot(row) for at, row in rows.items()}
            result = invoke(function, *refill([rows.get(at, leaf) for at, leaf in enumerate(given)]))
            changed.update(at for at, row in rows.items() if storage.snapshot(row) is not before[at])
            # Run one by one, a later example may write what an earlier one did not.
            kept = {at: row for at, row in rows.items() if at in changed or not trace or cells}
            return trees.map_leaves(_as_result, (result, kept))

        trace, changed = recording.front_end(), set[int]()
        if trace and not cells:
            result, written = _compiled(trace, name_of(self.function), run, inputs)
        else:
            functions = cells or [self.function] * size
            runs = [run([x[i] for x in inputs], f) for i, f in enumerate(functions)]
            result, written = _stacked([(value, {at: rows[at] for at in changed}) for value, rows in runs])
        for at in changed:
            given[at][...] = written[at].along(axes[at], size)
        stacks, refill_result = trees.select(result, lambda leaf: True)
        return refill_result(
            [
                stack.along(axis, size) if isinstance(stack, _Stack) else stack
                for stack, axis in zip(stacks, _spread("out_axes", out_axes, result))
            ]
        )


def _row_of(batch: Any, example: Tensor) -> Tensor:
    """What is written to one example's part of a mapped Parameter goes back to the Parameter."""
    cls: type[Tensor] = Assignable if isinstance(batch, Parameter) else Tensor
    if isinstance(batch, np.ndarray | ArrayProxy):
        cls = ArrayProxy if example.ndim else ScalarProxy
    return cls._of(example._contents())


class _Stack:
    """One result for all the examples: with the batch as its first axis, or else the same for each."""

    def __init__(self, tensor: Any, is_batched: bool) -> None:
        self.tensor, self.is_batched = tensor, is_batched

    def along(self, axis: int | None, size: Any) -> Any:
        tensor = self.tensor
        if axis is not None:
            tensor = tensor if self.is_batched else BROADCAST_TO(tensor, size, *tensor.shape)
            return moved(tensor, 0, _checked_axis("out_axes", axis, tensor))
        if not self.is_batched:
            return tensor
        if recording.current() is not None or not np.array_equal(tensor[1:], tensor[:-1], equal_nan=True):
            raise ValueError("`out_axes` is None for a result that can differ from example to example")
        return tensor[0]


def _stacked(results: list[Any]) -> Any:
    if len({str(trees.map_leaves(dispatch.describe, result)) for result in results}) > 1:
        raise ValueError("the function's results must have the same structure and types for every example")
    columns = zip(*map(trees.leaves, results))
    return trees.select(results[0], lambda leaf: True)[1](
        [
            _Stack(CONCAT(*(each[None] for each in column), axis=0), True)
            if isinstance(column[0], Tensor)
            else column[0]
            for column in columns
        ]
    )


def _compiled(trace: Trace, name: str, run: Run, inputs: list[Any]) -> Any:
    from msnb.backends.stages import Role, Stage
    from msnb.compiler.transforms.callee import Callee
    from msnb.frontend.paths.heap import PROGRESS
    from msnb.passes.batch import batching

    size = next((each.shape[0] for each in inputs if isinstance(each.shape[0], int)), None)
    passed = {}
    for each in inputs:
        value = dispatch.to_value(trace, _with_length(each, inputs[0], size))
        passed[Value(TensorType(each.dtype.dtype, each._tensor_type.shape[1:]), value.name)] = value
    results: list[Any] = []

    def action() -> Any:
        results.append(trace.heap.notice(run([*map(dispatch.wrap, passed)])))
        return results[0]

    callee = Callee(trace, name, passed, action, "mapped over a batch")
    if any(place.name != PROGRESS for place in callee.join.writes):
        raise trace.error(
            "a function under `vmap` changes a Python object or variable from outside it",
            "It is compiled once for all the examples. Return the value, or keep it in a Parameter.",
        )
    graph = batching.batch(callee.graph, list(passed), size)
    callee.show(Stage("vmap", Role.BATCH, batching.SUMMARY), graph)
    outputs = callee.call(graph, callee.inputs)

    def stack(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        output = dispatch.wrap(outputs[callee.join.slot_of(leaf)])
        return _Stack(output, output.ndim > leaf.ndim)

    return trees.map_leaves(stack, results[0])


def _with_length(x: Any, first: Any, size: int | None) -> Any:
    """A length that is known only when the graph runs is checked then, by a reshape."""
    if x._tensor_type.shape[0] is not None or x is first and size is None:
        return x
    return x.reshape(first.shape[0] if size is None else size, *x.shape[1:])


def _as_result(leaf: Any) -> Any:
    if isinstance(leaf, Growing):
        raise TypeError(NOT_A_TREE)
    if isinstance(
        leaf, Tensor | RowTensor | Number | Opaque | np.ndarray | np.generic | int | float | complex
    ):
        return Tensor(dense(leaf))
    return leaf


def _batch_first(leaf: Any, axis: int) -> Any:
    if not isinstance(leaf, Tensor | np.ndarray):
        raise ValueError(f"`vmap` maps over tensors, not {dispatch.describe(leaf)}. Give None as its axis")
    tensor = Tensor(leaf)
    return moved(tensor, _checked_axis("in_axes", axis, tensor), 0)


def _checked_axis(what: str, axis: int, tensor: Tensor) -> int:
    if not -tensor.ndim <= axis < tensor.ndim:
        raise ValueError(f"`{what}` has {axis}, which is not an axis of {dispatch.describe(tensor)}")
    return axis % tensor.ndim


def _batch_size(sizes: Sequence[Any]) -> Any:
    known = [size for size in sizes if isinstance(size, int)]
    if not sizes:
        raise ValueError("`vmap` has nothing to map over: `in_axes` names no axis of any argument")
    if len(set(known)) > 1:
        raise ValueError(f"the axes that `vmap` maps over must have one size, and have {known}")
    if 0 in known:
        raise ValueError("`vmap` needs at least one example, and the axis that it maps over is empty")
    return (known or sizes)[0]


def _frozen(what: str, axes: Any) -> Any:
    """The axes as nested tuples, which can be a cache's key. A dict becomes a set of its items."""
    if isinstance(axes, tuple | list):
        return tuple(_frozen(what, each) for each in axes)
    if isinstance(axes, dict):
        return frozenset((key, _frozen(what, each)) for key, each in axes.items())
    if axes is not None and type(axes) is not int:
        raise TypeError(f"`{what}` must be an int, None, or a tuple or list of them, not {axes!r}")
    return axes


def _spread(what: str, axes: Any, tree: Any) -> list[int | None]:
    """An axis for each leaf. One axis given for a container serves all that is in it."""
    if axes is None or isinstance(axes, int):
        return [axes for _ in trees.leaves(tree)]
    parts = trees.children(tree) if trees.split(tree) else [tree]
    if isinstance(axes, frozenset):
        if not isinstance(tree, dict) or dict(axes).keys() != tree.keys():
            raise ValueError(f"`{what}` has the keys {sorted(dict(axes))}, where the value is no such dict")
        axes = [dict(axes)[key] for key in tree]
    if len(axes) != len(parts):
        raise ValueError(f"`{what}` has {len(axes)} axes, for {len(parts)} values")
    return [axis for pair in zip(axes, parts) for axis in _spread(what, *pair)]


@guards_its_own_reads
def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Mapped:
    """A function that applies `fn` to each example of a batch, and stacks the results.

    `in_axes` says which axis of each argument counts the examples, or None for an argument that they share.
    `out_axes` says where that axis goes in each result. For a CellList, each example gets its own Cell.
    """
    return Mapped(fn, in_axes, out_axes)
