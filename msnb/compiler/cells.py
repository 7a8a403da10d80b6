"""Compiling and running the source of a notebook cell. This knows nothing of IPython."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.compiler.compilation import Compilation
from msnb.compiler.pipeline import GRAD_SUMMARY, LOWERING, PIPELINE, Pass
from msnb.frontend.cell import record_cell
from msnb.frontend.program import compiling
from msnb.frontend.source import Listing
from msnb.frontend.templates import Parts
from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph, Value
from msnb.ir.types import NumberType, TensorType
from msnb.passes.exits import lower_exits
from msnb.passes.grad import differentiate
from msnb.primitives import dispatch, trees
from msnb.primitives.operands import Opaque
from msnb.primitives.parameter import Parameter
from msnb.primitives.tensor import Tensor


@dataclasses.dataclass
class CellResult:
    value: Any  # of the last expression, or None
    grads: dict[str, Any]


class CompiledCell:
    """Making one runs the cell's plain Python. `run` runs its graph, and sets the names that it assigns.

    `grad` names the inputs, Parameters or Cells to differentiate the last expression by.
    `varying` names Python numbers that are to be inputs, so that `run` can be given other values for them.
    """

    def __init__(
        self,
        listing: Listing,
        filename: str,
        namespace: dict[str, Any],
        grad: Sequence[str] = (),
        varying: Collection[str] = (),
    ) -> None:
        self.namespace = namespace
        self.cell = record_cell(listing, filename, namespace, varying)
        self.program = self.cell.program
        self.wrt = dict(pair for name in grad for pair in self._resolve(name))
        differentiation = [Pass("grad", self._differentiate, GRAD_SUMMARY)] if grad else []
        self.compilation = Compilation(
            self.program, [*LOWERING, *differentiation, *PIPELINE[len(LOWERING) :]]
        )

    @property
    def inputs(self) -> dict[str, Any]:
        """The data of the graph's inputs, by the names that they have in the notebook."""
        return {str(value.name): data for value, data in self.cell.inputs.items()}

    def run(self, changes: Mapping[str, Any] | None = None) -> CellResult:
        """`changes` gives other values for some inputs. A number fills a tensor."""
        changes = changes or {}
        for name in changes.keys() - self.inputs.keys():
            raise ValueError(f"`{name}` is not an input of this cell's graph. {self._what_the_inputs_are()}")
        data = [
            _as_data(changes[v.name], v) if v.name in changes else old for v, old in self.cell.inputs.items()
        ]
        results = self.compilation.run(data)
        gradients = results[len(self.program.graph.result_types) :]
        return CellResult(
            self.program.finish(results), dict(zip(self.wrt, map(dispatch.wrap_data, gradients)))
        )

    def _what_the_inputs_are(self) -> str:
        return (
            f"Its inputs are {', '.join(f'`{name}`' for name in self.inputs)}."
            if self.inputs
            else "It has none."
        )

    def _refusal(self, headline: str, detail: str, kind: type[Exception]) -> CompileError:
        return CompileError.at(self.program.graph.body.exit.source, headline, detail, kind)

    def _resolve(self, name: str) -> list[tuple[str, Value]]:
        """A value that the graph does not use is still differentiated by: its gradient is zero."""
        for value in self.cell.inputs:
            if value.name == name and isinstance(value.type, TensorType):
                return [(name, value)]
        first, *attributes = name.split(".")
        if any(place.owner is self.namespace and place.name == first for place, _, _ in self.program.writes):
            if not isinstance(self.namespace.get(first), Parameter):
                advice = f"The cell computes it. {self._what_the_inputs_are()}"
                raise self._refusal(
                    f"cannot differentiate by `{name}`, which is not an input", advice, ValueError
                )
        thing = self.namespace.get(first)
        for attribute in attributes:
            thing = getattr(thing, attribute, None)
        if hasattr(thing, "parameters_and_names"):
            named = thing.parameters_and_names()  # type: ignore[union-attr]
            return [(f"{name}.{path}", self._value_of(each)) for path, each in named if each.requires_grad]
        if not isinstance(thing, Tensor) or thing.const_arg:
            what = "is not defined" if thing is None else "is a constant"
            advice = "Only a Tensor, a Parameter or a Cell has a gradient."
            raise self._refusal(
                f"cannot differentiate by `{name}`, which {what}",
                advice,
                NameError if thing is None else TypeError,
            )
        return [(name, self._value_of(thing))]

    def _value_of(self, tensor: Tensor) -> Value:
        refs = self.program.graph.params[len(self.cell.inputs) :]
        found = (ref for ref, parameter in zip(refs, self.program.parameters) if parameter is tensor)
        return self.cell.trace.taken.get(id(tensor._data)) or next(found, Value(tensor._type))

    def _differentiate(self, graph: Graph) -> Graph:
        slots = [dispatch.wrap(Value(type_)) for type_ in graph.result_types]
        leaves = list(trees.leaves(self.program.result.build(Parts(slots))))
        positions = [
            index
            for leaf in leaves
            for index, slot in enumerate(slots)
            if slot is leaf and isinstance(leaf, Tensor)
        ]
        if not positions or any(isinstance(leaf, Opaque) for leaf in leaves):
            advice = "End the cell with an expression whose value is a tensor, such as `y.sum()`."
            raise self._refusal("`--grad` has no result to differentiate", advice, TypeError)
        trace = self.cell.trace
        with compiling(trace):  # a user's `bprop` is compiled now, and may read Parameters of its own
            gradient = differentiate(graph, [*self.wrt.values()], [None] * len(positions), positions)
        gradient.body.params = self.program.graph.body.params = graph.body.params = (
            *trace.inputs,
            *trace.refs.values(),
        )
        self.program.parameters = list(trace.refs)
        return lower_exits(gradient)


def _as_data(given: Any, value: Value) -> Any:
    if isinstance(value.type, NumberType):
        return value.type.kind(given)
    assert isinstance(value.type, TensorType)
    return np.broadcast_to(Tensor(given, value.type.dtype).asnumpy(), value.type.shape)
