"""Compiles a notebook cell: its set-up runs as plain Python, in order, and the rest becomes one graph."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.frontend import expressions, statements
from msnb.frontend.functions import Code
from msnb.frontend.places import Conflict, Entry, Place
from msnb.frontend.program import Program, record
from msnb.frontend.scopes import Names, Scope
from msnb.frontend.source import Listing
from msnb.frontend.trace import Frame, Trace
from msnb.ir.graph import Const, Value
from msnb.ir.signatures import SIGNATURES, Effect
from msnb.ir.types import NumberType
from msnb.primitives import dtypes, recording
from msnb.primitives.data import unboxed
from msnb.primitives.errors import NeedsValueError
from msnb.primitives.operands import Number, kind_of
from msnb.primitives.parameter import ParameterInGraphError
from msnb.primitives.tensor import Tensor

_ALWAYS_PLAIN = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass
class CellProgram:
    program: Program
    inputs: dict[Value, Any]  # the graph's inputs, which are named as in the notebook, with their data
    trace: CellTrace
    has_result: bool  # whether the cell ends in an expression
    left_out: list[str]  # variables that cannot go back to the notebook, because paths disagree about them


class _PlainPythonFailed(BaseException):
    """Carries an error of the cell's plain Python past the front end, with its traceback as it is."""


def record_cell(
    listing: Listing, filename: str, namespace: dict[str, Any], varying: Collection[str] = ()
) -> CellProgram:
    """`filename` is what the cell's functions are compiled under. `varying` names numbers that are inputs."""
    trace = CellTrace(listing, filename, namespace, varying)
    body = listing.tree.body
    last = body[-1] if body and isinstance(body[-1], ast.Expr) else None

    def run() -> Any:
        for statement in body[: -1 if last else None]:
            trace.run_statement(statement)
        trace.vary_numbers()
        if last is not None:
            trace.frame.at(last)
        result = expressions.evaluate(trace.frame, last.value) if last else None
        trace.returned_at = trace.frame.code.span(body[-1]) if body else trace.source
        return result

    try:
        compile(listing.tree, filename, "exec", dont_inherit=True)  # finds a `return` or `break` out of place
        program = record(trace, "cell", trace.inputs, run)
    except _PlainPythonFailed as failed:
        raise failed.args[0] from None
    return CellProgram(program, trace.inputs, trace, last is not None, trace.left_out)


class CellTrace(Trace):
    def __init__(
        self, listing: Listing, filename: str, namespace: dict[str, Any], varying: Collection[str]
    ) -> None:
        super().__init__()
        self.frame = Frame(self, Code(listing, ""), Scope(Names(namespace)))
        self.filename, self.namespace, self.varying = filename, namespace, list(varying)
        self.inputs: dict[Value, Any] = {}
        self.left_out: list[str] = []
        self.offered: dict[int, tuple[Any, str]] = {}  # arrays that become inputs if they are used, by id
        self.taken: dict[int, Value] = {}
        self.is_using_graph = self.has_output = False
        self.statement_start = 0

    # Inputs

    def met_array(self, array: Any, label: str) -> None:
        if isinstance(array, Tensor) and not array.const_arg and isinstance(unboxed(array._data), np.ndarray):
            self.offered.setdefault(id(array._data), (array._data, label))
        elif isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
            self.offered.setdefault(id(array), (array, label))

    def input_for(self, array: Any) -> Value | None:
        if id(array) in self.offered and id(array) not in self.taken:
            data = np.array(unboxed(array), dtypes.to_numpy(unboxed(array).dtype))
            self.taken[id(array)] = self.new_input(Tensor._of(data)._type, self.offered[id(array)][1], data)
        self.is_using_graph |= id(array) in self.taken
        return self.taken.get(id(array))

    def new_input(self, type_: Any, name: str, data: Any) -> Value:
        value = Value(type_, name)
        self.inputs[value] = data
        return value

    def value_of(self, operand: Any) -> Value:
        value = self.input_for(operand._data) or super().value_of(operand)
        self.is_using_graph |= not isinstance(value, Const) and value.id < self.statement_start
        return value

    def ref_of(self, parameter: Any) -> Value:
        self.is_using_graph = True
        return super().ref_of(parameter)

    # Statements

    def run_statement(self, statement: ast.stmt) -> None:
        """Try it as part of the graph. If it has nothing to do with the graph, take that back and just run it."""
        self.vary_numbers()
        if not isinstance(statement, _ALWAYS_PLAIN) and self.try_in_graph(statement):
            return
        self.run_plainly(ast.Module([statement], []), "exec")

    def try_in_graph(self, statement: ast.stmt) -> bool:
        with self.attempt() as attempt:
            self.statement_start, self.is_using_graph = attempt.start, self.reads_graphs_variables(statement)
            attempt.is_discarded = True
            try:
                statements.execute_all(self.frame, [statement])
            except Exception as error:
                if self.is_using_graph and not isinstance(error, ParameterInGraphError):
                    raise
                return False
            ops = {node.op for node in attempt.region.walk()} & SIGNATURES.keys()
            has_output = any(SIGNATURES[op].effect & Effect.OUTPUT for op in ops)
            # Once the graph prints, a later print has to wait its turn there.
            attempt.is_discarded = not (self.is_using_graph or has_output and self.has_output)
            self.has_output |= has_output and not attempt.is_discarded
        return not attempt.is_discarded

    def reads_graphs_variables(self, statement: ast.stmt) -> bool:
        names = {
            node.id
            for node in ast.walk(statement)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
        }
        return any(Entry(self.namespace, name) in layer for name in names for layer in self.heap.layers)

    def run_plainly(self, tree: Any, mode: str) -> Any:
        try:
            with recording.using(None):
                return eval(compile(tree, self.filename, mode, dont_inherit=True), self.namespace)
        except NeedsValueError:
            advice = (
                "Cells, Parameters and definitions are set up before the graph runs. Use a cell of their own."
            )
            self.frame.at(tree.body[0] if mode == "exec" else tree.body)
            raise self.error(
                "this set-up needs a value that the cell's graph has yet to compute", advice
            ) from None
        except Exception as error:
            raise _PlainPythonFailed(error) from None

    def callee(self, frame: Frame, node: Any, evaluate: Callable[[Frame, Any], Any]) -> Any:
        """In `Net()(x)`, the Cell is built as plain Python and called in the graph."""
        if frame is self.frame and isinstance(node, ast.Call) and not self.depth:
            with self.attempt() as attempt:
                try:
                    return evaluate(frame, node)
                except ParameterInGraphError:
                    attempt.is_discarded = True
            built = self.run_plainly(ast.Expression(node), "eval")
            self.watcher.admit(built, "self")
            return built
        return evaluate(frame, node)

    def vary_numbers(self) -> None:
        for name in self.varying:
            if isinstance(number := self.namespace.get(name), int | float):
                self.varying = [other for other in self.varying if other != name]
                value = self.new_input(NumberType(kind_of(number)), name, number)
                self.heap.write(Entry(self.namespace, name), Number._of(value))

    def cannot_write_back(self, place: Place, conflict: Conflict) -> None:
        if place.owner is not self.namespace:
            super().cannot_write_back(place, conflict)
        self.left_out.append(place.name)
