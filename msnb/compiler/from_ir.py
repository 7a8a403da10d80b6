"""A graph that was typed as text, as a function like any other: to call, compile and transform."""

from __future__ import annotations

import functools
import inspect
import keyword
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.core import dispatch, recording
from msnb.core.operands import Operand, kind_of
from msnb.core.parameter import Parameter
from msnb.frontend.paths.trace import Trace
from msnb.ir.builder import Rewriter, substitute
from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.parser import parse
from msnb.ir.types import NumberType, RefType, fits, is_token
from msnb.primitives import OPS


def from_ir(text: str) -> Callable[..., Any]:
    """The function that the first graph in `text` describes. It takes the graph's inputs, less its tokens.

    Tokens in the text are checked, and then dropped: effects happen in the order of the lines.
    """
    return as_function(functools.partial(parse, text))


def as_function(read: Callable[[], Graph]) -> Callable[..., Any]:
    """`read()` parses the text. Each use in a compilation reads it again, and so has values of its own."""
    graph = _AsParsed().run(read())
    for node in graph.nodes():
        _check_against_kernel(node)

    def function(*args: Any) -> Any:
        operands = _operands(graph, args)
        if (recorder := recording.current()) is None:
            data = Evaluator(graph).run([*map(dispatch.to_data, operands)])
            results = [*map(dispatch.wrap_data, data, graph.result_types)]
        else:
            inputs = [dispatch.to_value(recorder, operand) for operand in operands]
            results = [*map(dispatch.wrap, _record(recorder, _AsParsed().run(read()), inputs))]
        return results[0] if len(results) == 1 else tuple(results) or None

    function.__name__ = function.__qualname__ = graph.name
    function.__doc__ = str(graph)
    names = [param.name or "" for param in graph.params]
    if all(map(is_variable_name, names)):
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        vars(function)["__signature__"] = inspect.Signature(parameters)
    return function


def _check_against_kernel(node: Node) -> None:
    """A type rule may pass over an extra operand, which NumPy would take for a place to write to."""
    if node.op not in OPS:
        return
    kernel = OPS[node.op].kernel
    try:
        if not isinstance(kernel, np.ufunc):
            inspect.signature(kernel).bind(*node.inputs, **node.attrs)
        elif node.attrs or len(node.inputs) != kernel.nin:
            raise TypeError(f"it takes {kernel.nin}, and no attribute")
    except ValueError:  # a few built-in kernels do not say what they take, and their type rules do
        return
    except TypeError as error:
        headline = f"invalid IR: `{node.op}` has the wrong operands: {error}"
        raise CompileError.at(node.source, headline, kind=ValueError) from None


def is_variable_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _operands(graph: Graph, args: Sequence[Any]) -> list[Any]:
    if len(args) != len(graph.params):
        wanted = ", ".join(map(repr, graph.params))
        raise TypeError(f"the graph `{graph.name}` takes ({wanted}), and was given {len(args)} arguments")
    operands = []
    for param, arg in zip(graph.params, args):
        if isinstance(arg, Parameter) and not isinstance(param.type, RefType):
            arg = arg._read()
        if isinstance(arg, int | float | complex):
            arg = kind_of(arg)(arg)
        if not fits(arg._type if isinstance(arg, Operand) else NumberType(type(arg)), param.type):
            given = arg._type if isinstance(arg, Operand) else type(arg).__name__
            raise TypeError(f"the graph `{graph.name}` takes `{param!r}`, and was given {given}")
        operands.append(arg)
    return operands


def _record(recorder: recording.Recorder, graph: Graph, inputs: Sequence[Value]) -> Sequence[Value]:
    """Its nodes go in as they were typed. Only if it can return early does it have to be called."""
    exits = [node for node in graph.body.walk() if node.op == "return"]
    is_straight = exits == [graph.body.exit]
    if graph.functions or not is_straight:
        if not isinstance(recorder, Trace):
            raise TypeError(f"the graph `{graph.name}` has calls or early returns, and cannot be used here")
        names = {name: recorder.new_graph_name(name) for name in graph.functions}
        graph = _Renamer(names).run(graph)
        recorder.graphs.update(graph.functions)
        if not is_straight:
            name = recorder.new_graph_name(graph.name)
            recorder.graphs[name] = Graph(name, graph.body, graph.result_types)
            return recorder.emit("call", inputs, graph.result_types, {"graph": name})
    body = substitute(graph.body, dict(zip(graph.params, inputs)))
    recorder.region.nodes += body.nodes
    return body.exit.inputs


def _data(values: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(value for value in values if not is_token(value.type))


class _AsParsed(Rewriter):
    """Takes out what late stages add and early ones do not expect, so that text of any stage can be used."""

    def rewrite_graph(self, graph: Graph) -> Graph:
        results = tuple(type_ for type_ in graph.result_types if not is_token(type_))
        return Graph(graph.name, super().rewrite_graph(graph).body, results)

    def rewrite_region(self, region: Region) -> Region:
        new = super().rewrite_region(region)
        return Region(_data(new.params), new.nodes, new.exit.but(inputs=new.exit.operands))

    def visit(self, node: Node) -> None:
        match node.op:
            case "Depend":
                self.replace(node.outputs, node.operands)
            case "fused":
                self.splice(node.regions[0], node.outputs)
            case "UpdateState":
                pass
            case _:
                self.keep(node.but(inputs=node.operands, outputs=_data(node.outputs)))


class _Renamer(Rewriter):
    """Named graphs get names that the compilation does not have yet."""

    def __init__(self, names: dict[str, str]) -> None:
        super().__init__()
        self.names = names

    def rewrite_graph(self, graph: Graph) -> Graph:
        new = super().rewrite_graph(graph)
        return Graph(self.names.get(graph.name, graph.name), new.body, new.result_types)

    def visit(self, node: Node) -> None:
        self.keep(node.but(attrs={"graph": self.names[node.callee]}) if node.callee else node)
