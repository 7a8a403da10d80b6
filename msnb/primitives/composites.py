"""Composites: operations, such as `layer_norm`, that are one node at parse and are written in primitives.

The decomposition is all that defines one. Eager mode runs it, the type rule records it and looks at the
results, and the decompose pass puts its nodes in the graph. That pass comes before gradients, `vmap` and
sharding, so a composite needs no rule for those.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from msnb.core import dispatch, promotion, recording, storage
from msnb.core.modes import Attrs
from msnb.core.parameter import Parameter
from msnb.core.record import Kind, Op, Trait, flops
from msnb.core.tensor import Tensor, Tensors
from msnb.ir.graph import Const, Node, Value, tick
from msnb.ir.scope import Call, Called
from msnb.ir.signatures import Effect
from msnb.ir.types import OBJECT, Type

Decomposition = Callable[..., Tensor | Tensors | None]
"""Takes the operands by position, of which an optional one may be None, and the attributes by keyword."""


class Composite(Op):
    """It may write its first `refs` operands, which are Parameters."""

    def __init__(self, name: str, decomposition: Decomposition, refs: int) -> None:
        self.decomposition = decomposition
        super().__init__(
            name,
            Kind.COMPOSITE,
            functools.lru_cache(maxsize=256, typed=True)(self._result_types),  # equal layers ask the same
            self._kernel,
            effect=Effect.READ | Effect.WRITE if refs else Effect.NONE,
            prepare=promotion.unchanged,
            refs=refs,
            several=True,
            sees_tape=True,
            traits=Trait.MAY_FAIL,
        )

    def _fill_in(self) -> None:
        """Its primitives have the rules."""

    def _problem(self) -> None:
        return None

    def in_full(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        recorder = recording.current()
        if recorder is None:
            results = self._results(operands, attrs)
        elif recorder.keeps_composites() and all(map(dispatch.is_plain, attrs.values())):
            results = dispatch.apply(self, operands, attrs)
        else:  # or a setting is known only when the graph runs, and so can be no attribute
            with recorder.calling(Call(Called.COMPOSITE, self.name, self.name, tick(), recorder.source)):
                results = self._results(operands, attrs)
        return results[0] if len(results) == 1 else results or None

    def record(self, recorder: recording.Recorder, inputs: Sequence[Value], attrs: Attrs) -> list[Value]:
        """Add the decomposition's nodes to a graph, and give its results."""
        with recording.using(recorder):
            operands = [None if value.type is OBJECT else dispatch.wrap(value) for value in inputs]
            return [dispatch.to_value(recorder, each) for each in self._results(operands, attrs)]

    def flops(self, node: Node) -> int:
        scratch = recording.Recorder()
        self.record(scratch, node.inputs, node.attrs)
        return sum(map(flops, scratch.region.nodes))

    def _results(self, operands: Sequence[Any], attrs: Attrs) -> Tensors:
        if self.refs:
            with storage.as_stored():  # `to_float` is not to round what it writes back
                results = self.decomposition(*operands, **attrs)
        else:
            results = self.decomposition(*operands, **attrs)
        return results if isinstance(results, tuple) else () if results is None else (results,)

    def _result_types(self, *types: Any, **attrs: Any) -> tuple[Type, ...]:
        inputs = [Const(each) if isinstance(each, int | float | complex) else Value(each) for each in types]
        return tuple(value.type for value in self.record(recording.Recorder(), inputs, attrs))

    def _kernel(self, *data: Any, **attrs: Any) -> tuple[Any, ...]:
        """For the evaluator, which runs graphs of every stage."""
        operands = [each if isinstance(each, Parameter) else dispatch.wrap_data(each) for each in data]
        return tuple(map(dispatch.to_data, self._results(operands, attrs)))


def composite(name: str, refs: int = 0) -> Callable[[Decomposition], Composite]:
    """Decorates a decomposition. It gives new tensors, never views of its operands."""
    return lambda decomposition: Composite(name, decomposition, refs)
