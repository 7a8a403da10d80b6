"""Compiling and running the source of a notebook cell. This knows nothing of IPython."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.backends.stages import Derivative
from msnb.compiler.compilation import Compilation
from msnb.compiler.pipeline import GRAD, PIPELINE, with_transform
from msnb.compiler.transforms.hooks import after_hooks
from msnb.core import dispatch, storage, trees
from msnb.core.operands import Number, Opaque, value_in
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.notebook_cell import named_by, record_cell
from msnb.frontend.objects.source import Listing
from msnb.frontend.paths.templates import Parts
from msnb.frontend.program import Program, compiling
from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph, Value
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import NumberType, TensorType
from msnb.passes.autodiff import differentiate
from msnb.passes.autodiff.leaving import differentiated_values, require_results_of_the_graph
from msnb.passes.lower.exits import lower_exits


@dataclasses.dataclass
class CellResult:
    value: Any  # of the last expression, or None
    grads: dict[str, Any]
    removed: list[str]  # names that the cell assigns but cannot give back, whose old values were taken away


class CellCompilation(Compilation):
    """A cell is its own call, so its Compilation knows what to run on."""

    inputs: Sequence[Any] = ()  # the data of its latest run
    set_up: Sequence[Span] = ()  # the statements that ran as plain Python, other than imports and definitions
    derivative: Derivative | None = None  # what `--grad` asked for


class CompiledCell:
    """Making one runs the cell's plain Python. `run` runs its graph, and sets the names that it assigns.

    `grad` names the inputs, Parameters or Cells to differentiate the last expression by.
    `varying` names numbers, Tensors or Parameters, so that `run` can be given other values for them.
    Errors in those two point to `options`.
    """

    def __init__(
        self,
        listing: Listing,
        filename: str,
        namespace: dict[str, Any],
        grad: Sequence[str] = (),
        varying: Collection[str] = (),
        options: Span = NOWHERE,
    ) -> None:
        self.namespace, self._options = namespace, options
        self.cell = record_cell(listing, filename, namespace, varying, grad)
        named = {name: self.named(name) for name in varying if name not in self.cell.trace.varied}
        self._varied_parameters = {name: each for name, each in named.items() if isinstance(each, Parameter)}
        self.program, self._trace = self.cell.program, self.cell.trace
        for name in varying:
            self._check_varies(name)
        self._named: dict[str, Tensor] = {}  # those of `wrt` that may have hooks
        self.wrt = dict(pair for name in grad for pair in self._resolve(name))
        self._positions = self._result_positions() if grad else []
        passes = with_transform(GRAD, self._differentiate) if grad else PIPELINE
        self.compilation = CellCompilation(self.program, passes)
        self.compilation.inputs = list(self._trace.inputs.data.values())
        self.compilation.set_up = self._trace.plain_statements
        if grad:
            without_exits = [step.graph for step in self.compilation.steps if step.stage is PIPELINE[0]][-1]
            wrt = list(dict.fromkeys(self.wrt.values()))
            self.compilation.derivative = Derivative(GRAD.role, without_exits, wrt, self._positions)
        self.before_run: list[Callable[[Sequence[Any], Sequence[Parameter]], None]] = []

    @property
    def inputs(self) -> dict[str, Any]:
        """The data of the graph's inputs, by the names that they have in the notebook."""
        data = self._trace.inputs.data
        varied = {name: data[v] for name, v in self._trace.varied.items()}
        varied |= {name: each.asnumpy() for name, each in self._varied_parameters.items()}
        return {str(v.name): data[v] for v in data} | varied

    def named(self, path: str) -> Any:
        """What a name such as `net.w` now stands for in the notebook, or None."""
        return named_by(path, self.namespace)

    def run(self, changes: Mapping[str, Any] | None = None) -> CellResult:
        """`changes` gives other values for some of `varying`. A number fills a tensor."""
        data, varied = dict(self._trace.inputs.data), self._trace.varied
        for name, given in (changes or {}).items():
            if (parameter := self._varied_parameters.get(name)) is not None:
                parameter.set_data(Tensor(_as_data(given, Value(parameter._tensor_type))))
            elif name in varied:
                data[varied[name]] = _as_data(given, varied[name])
            else:
                raise ValueError(f"`{name}` cannot change: the cell was not compiled with it among `varying`")
        self.compilation.inputs = list(data.values())
        for listener in self.before_run:
            listener(self.compilation.inputs, self.program.parameters)
        results = self.compilation.run(self.compilation.inputs)
        gradients = map(dispatch.wrap_data, results[len(self.program.graph.result_types) :])
        value = self.program.finish(results)
        self._trace.arrays.write_back([place.owner for place, _, _ in self.program.writes])
        removed = [each.name for each in self.cell.left_out if each.name in self.namespace]
        for name in removed:  # what they held before the cell would now be stale
            del self.namespace[name]
        grads = {name: after_hooks(each, self._named.get(name)) for name, each in zip(self.wrt, gradients)}
        return CellResult(value, grads, removed)

    def _refusal(self, headline: str, detail: str, kind: type[Exception]) -> CompileError:
        return CompileError.at(self._options, headline, detail, kind)

    def _is_assigned(self, name: str) -> bool:
        places = (place for place, _, _ in self.program.writes if place.owner is self.namespace)
        return name in (*(place.name for place in places), *(each.name for each in self.cell.left_out))

    def _check_varies(self, name: str) -> None:
        graph, value = self.program.graph, self._trace.varied.get(name)
        if name in self._varied_parameters:
            if self._varied_parameters[name] in self._trace.refs:
                return
            raise self._refusal(f"cannot vary `{name}`, which the cell's graph does not use", "", ValueError)
        if "." in name:
            advice = "Only a Parameter can be named by a path. Give any other value a name of its own."
            raise self._refusal(f"cannot vary `{name}`, which is not a Parameter", advice, ValueError)
        if value is None:
            what = (
                "is not an input" if name in self.namespace or self._is_assigned(name) else "is not defined"
            )
            advice = (
                "A slider sets a number, a Tensor or a Parameter: from the notebook, or the cell's start."
            )
            raise self._refusal(f"cannot vary `{name}`, which {what}", advice, ValueError)
        uses = [node for node in graph.nodes() if value in node.inputs and node is not graph.body.exit]
        if not uses and not any(value_in(leaf) is value for leaf in self._result(graph)):
            raise self._refusal(f"cannot vary `{name}`, which the cell's graph does not use", "", ValueError)

    def _result(self, graph: Graph) -> list[Any]:
        """The leaves of the last expression, standing for the values that the graph returns."""
        slots = [dispatch.wrap(value) for value in graph.body.exit.inputs]
        return list(trees.leaves(self.program.result.build(Parts(slots)))) if slots else []

    def _resolve(self, name: str) -> list[tuple[str, Value]]:
        """A value that the graph does not use is still differentiated by: its gradient is zero."""
        thing, inputs = named_by(name, self.namespace), self._trace.inputs
        if isinstance(thing, np.ndarray):
            if name not in self._trace.arrays.tensors:
                advice = "An array needs floats, and a plain name of its own, such as `a = a.astype(float)`."
                raise self._refusal(f"cannot differentiate by the array `{name}`", advice, TypeError)
            thing = self._trace.arrays.tensors[name]
        if isinstance(thing, Tensor) and (value := inputs.taken_for(thing)):
            if sum(each.name == name for each in inputs.data) > 1:
                advice = "It stands for two inputs in turn. Give each its own name."
                raise self._refusal(f"cannot tell which `{name}` to differentiate by", advice, ValueError)
            return [(name, value)]
        if self._is_assigned(name.partition(".")[0]) and not isinstance(thing, Parameter):
            if not isinstance(thing, int | float) or name not in self._trace.varied:
                advice = (
                    "The cell computes it. Compute it in an earlier cell, or name what it is computed from."
                )
                headline = f"cannot differentiate by `{name}`, which is not an input"
                raise self._refusal(headline, advice, ValueError)
        if hasattr(type(thing), "parameters_and_names"):
            named = [(path, each) for path, each in thing.parameters_and_names() if each.requires_grad]
            if not named:
                raise self._refusal(
                    f"`{name}` has no trainable Parameter to differentiate by", "", ValueError
                )
            self._named |= {f"{name}.{path}": each for path, each in named}
            return [(f"{name}.{path}", self._ref_of(each)) for path, each in named]
        if not isinstance(thing, Tensor) or thing.const_arg:
            what = "is not defined" if thing is None else "is a constant"
            advice = "Only a Tensor, a float array, a Parameter or a Cell has a gradient."
            kind = NameError if thing is None else TypeError
            raise self._refusal(f"cannot differentiate by `{name}`, which {what}", advice, kind)
        if storage.is_view(thing) and self._reads(storage.base_of(thing)):
            headline = f"cannot differentiate by `{name}`, a view of what the cell's graph reads or writes"
            raise self._refusal(
                headline, f"Make it a tensor of its own: `{name} = {name}.copy()`.", ValueError
            )
        self._named[name] = thing
        return [(name, self._ref_of(thing))]

    def _reads(self, tensor: Tensor) -> bool:
        is_written = any(place.owner is tensor for place, _, _ in self.program.writes)
        return is_written or tensor in self._trace.refs or self._trace.inputs.taken_for(tensor) is not None

    def _ref_of(self, tensor: Any) -> Value:
        is_used = isinstance(tensor, Parameter) and tensor in self._trace.refs
        return self._trace.refs[tensor] if is_used else Value(tensor._type)

    def _result_positions(self) -> list[int]:
        require_results_of_the_graph(self.program.graph.nodes(), self._result(self.program.graph))
        if positions := sorted({*tensor_results(self.program), *self._floats_with_gradients()}):
            return positions
        advice = "End the cell with an expression whose value is a tensor, such as `y.sum()`."
        where = self.program.graph.body.exit.source
        raise CompileError.at(where, "`--grad` has no result to differentiate", advice, TypeError)

    def _floats_with_gradients(self) -> list[int]:
        """The positions of results such as `float(y)` or `math.sqrt(y)`."""
        graph = self.program.graph
        floats = {value_in(leaf) for leaf in self._result(graph) if isinstance(leaf, Number)}
        if not floats:
            return []
        lowered = lower_exits(graph)
        active, ends = differentiated_values(lowered, self.wrt.values()), lowered.body.exit.inputs
        return [
            at for at, value in enumerate(graph.body.exit.inputs) if value in floats and ends[at] in active
        ]

    def _differentiate(self, graph: Graph) -> Graph:
        trace, wrt = self._trace, list(dict.fromkeys(self.wrt.values()))
        with compiling(trace):  # a user's `bprop` is compiled now, and may read Parameters of its own
            gradient = differentiate(graph, wrt, [None] * len(self._positions), self._positions)
        params = (*trace.inputs.data, *trace.refs.values())
        gradient.body.params = self.program.graph.body.params = graph.body.params = params
        self.program.parameters = list(trace.refs)
        # Two names may stand for one tensor, and then share its gradient.
        count, exit = len(graph.result_types), gradient.body.exit
        order = [*range(count), *(count + wrt.index(value) for value in self.wrt.values())]
        exit.inputs = tuple(exit.inputs[index] for index in order)
        gradient.result_types = tuple(gradient.result_types[index] for index in order)
        return lower_exits(gradient)


def tensor_results(program: Program) -> list[int]:
    """The positions of the results that make up its value's tensors. None, if a Python node has a part."""
    slots = [dispatch.wrap(Value(type_)) for type_ in program.graph.result_types]
    leaves = list(trees.leaves(program.result.build(Parts(slots))))
    if any(isinstance(leaf, Opaque) for leaf in leaves):
        return []
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    return [index for leaf in tensors for index, slot in enumerate(slots) if slot is leaf]


def _as_data(given: Any, value: Value) -> Any:
    if isinstance(value.type, NumberType):
        return value.type.kind(given)
    assert isinstance(value.type, TensorType)
    shape: Any = value.type.shape
    return np.array(np.broadcast_to(Tensor(given, value.type.dtype).asnumpy(), shape))
