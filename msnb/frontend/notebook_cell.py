"""Compiles a notebook cell: its set-up runs as plain Python, in order, and the rest becomes one graph."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from msnb.core import dispatch, modes, recording, storage, tape, trees
from msnb.core.errors import NeedsValueError
from msnb.core.growing import Growing
from msnb.core.operands import Operand, kind_of, value_in
from msnb.core.parameter import Parameter, ParameterInGraphError, array_of, store
from msnb.core.record import Op, effect_of
from msnb.core.tensor import Tensor
from msnb.frontend.calls import lists
from msnb.frontend.calls.arrays import replaced
from msnb.frontend.interpreter import Interpreter
from msnb.frontend.notebook_inputs import ArraysAsTensors, Inputs, held_by
from msnb.frontend.objects.functions import Code
from msnb.frontend.objects.places import Conflict, Entry, Place
from msnb.frontend.objects.scopes import Names, Scope, bound_names, own_nodes
from msnb.frontend.objects.source import Listing
from msnb.frontend.paths.trace import Frame
from msnb.frontend.program import Program, record
from msnb.frontend.syntax import expressions, statements
from msnb.ir.errors import CompileError
from msnb.ir.graph import Const, Node, Value
from msnb.ir.signatures import Effect
from msnb.ir.source import Span
from msnb.ir.types import NumberType, RefType

_ALWAYS_PLAIN = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BUILDS_A_TENSOR = ("Tensor", "tensor", "from_numpy")
_OWN_CELL = "Cells, Parameters and definitions are set up before the graph runs. Use a cell of their own."
_MAGICS_OWN_CELL = (
    "A magic runs as plain Python, before the graph does. Use a cell of its own, "
    "or put `%%time` above `%%graph_mode`."
)


@dataclass(frozen=True)
class LeftOut:
    """A variable that cannot go back to the notebook, because paths disagree about it."""

    name: str
    conflict: Conflict
    is_loop_temporary: bool  # only loops assign it

    def __str__(self) -> str:
        reason = self.conflict.headline.replace(f"`{self.name}`", "it").replace(" that lead here", "")
        return f"`{self.name}` does not go back to the notebook: {reason}."


@dataclass
class CellProgram:
    program: Program
    trace: CellTrace
    left_out: list[LeftOut]


class _PlainPythonFailed(BaseException):
    """Carries an error of the cell's plain Python past the front end, with its traceback as it is."""


class _WritesAnArray(BaseException):
    """The statement has to be compiled again, with a proxy for one of the notebook's arrays."""


class _Withholding(modes.Mode):
    """Refuses to read the Parameters that the cell's graph writes, since that has yet to run."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        super().__init__()
        self.withheld = set(map(id, parameters))

    def compute(self, op: Op, data: Sequence[Any], attrs: modes.Attrs) -> Any:
        if op.effect & Effect.READ and id(data[0]) in self.withheld:
            raise NeedsValueError("a Parameter")
        return super().compute(op, data, attrs)

    def known(self, operand: Operand) -> Any:
        if id(storage.base_of(operand) if isinstance(operand, Tensor) else operand) in self.withheld:
            raise NeedsValueError("a Parameter")
        return super().known(operand)


def record_cell(
    listing: Listing,
    filename: str,
    namespace: dict[str, Any],
    varying: Collection[str] = (),
    grad: Collection[str] = (),
) -> CellProgram:
    """`filename` is what the cell's functions are compiled under.

    `varying` names variables that must be inputs, and `grad` what the result will be differentiated by.
    """
    _check_syntax(listing, filename)
    trace = CellTrace(listing, filename, namespace, varying, grad)
    try:
        program = record(trace, "cell", trace.inputs.data, trace.run_cell)
        return CellProgram(program, trace, trace.left_out)
    except _PlainPythonFailed as failed:
        [error] = failed.args
    except KeyboardInterrupt as interrupt:
        if not trace.is_in_plain_python:  # whose line the traceback has
            interrupt.add_note(f"Interrupted while compiling:\n{trace.source.excerpt()}")
        raise
    finally:
        trace.arrays.put_back()
    raise error  # outside the handler, so that it keeps its own cause


def _check_syntax(listing: Listing, filename: str) -> None:
    try:
        compile(listing.text, filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        line, column = (error.lineno or 1) + listing.line_offset, max((error.offset or 1) - 1, 0)
        end = (error.end_offset or 1) - 1 if error.end_lineno == error.lineno else column
        where = Span(listing.file, line, column, line, max(end, column + 1))
        advice = "A graph cannot wait. Do this in another cell, such as a `%%pynative_mode` one."
        is_async = "outside" in error.msg and ("await" in error.msg or "async" in error.msg)
        raise CompileError.at(where, error.msg, advice * is_async, SyntaxError) from None


def named_by(path: str, namespace: dict[str, Any]) -> Any:
    """What a name such as `net.fc1.weight` stands for, or None."""
    first, *attributes = path.split(".")
    thing = namespace.get(first)
    for attribute in attributes:
        thing = getattr(thing, attribute, None)
    return thing


def _names_read(statement: ast.AST) -> set[str]:
    nodes = list(own_nodes([statement]))
    read = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    read += [n.target for n in nodes if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)]
    return {node.id for node in read}


def is_of_matplotlib(thing: Any) -> bool:
    """Whether it is one of Matplotlib's modules, functions or objects."""
    owner = thing if isinstance(thing, FunctionType) else type(thing)
    module = thing.__name__ if isinstance(thing, ModuleType) else owner.__module__
    return str(module).partition(".")[0] == "matplotlib"


def _has_magic(node: ast.AST) -> bool:
    """IPython writes `%time y = x` as calls, which reach the notebook unseen by the front end."""
    return "get_ipython" in _names_read(node)


def _unnamed_builders(body: Sequence[ast.stmt]) -> set[ast.AST]:
    """What is called for the arguments of a call, as `Tensor` is in `f(Tensor(1.))`, or in the result."""
    calls = [node for node in own_nodes(body) if isinstance(node, ast.Call)]
    given = [arg for call in calls if isinstance(call.func, ast.Name | ast.Call) for arg in call.args]
    result = own_nodes([last for last in body[-1:] if isinstance(last, ast.Expr)])
    return {node.func for node in (*given, *result) if isinstance(node, ast.Call)}


class CellTrace(Interpreter):
    can_set_up = True

    def __init__(
        self,
        listing: Listing,
        filename: str,
        namespace: dict[str, Any],
        varying: Collection[str],
        grad: Collection[str],
    ) -> None:
        super().__init__()
        self.frame = Frame(self, Code(listing, ""), Scope(Names(namespace)))
        self.body, self.filename, self.namespace, self.grad = listing.tree.body, filename, namespace, grad
        self.eigenvalues.needs_gradient = bool(grad)
        self.inputs, self.builders = Inputs(), _unnamed_builders(self.body)
        self.varied: dict[str, Value] = {}
        self.varied_tensors: dict[str, Tensor] = {}  # what their names held, before the inputs took over
        self.vary_from = {name: self._first_statement_with(name) for name in varying}
        self.left_out: list[LeftOut] = []
        self.written: set[Value] = set()  # the refs that the graph has written so far
        self.is_using_graph = self.has_output = self.is_building_tensor = self.is_in_plain_python = False
        self.arrays = ArraysAsTensors(namespace, grad)
        self.statement_start = 0
        self.is_trying = 0  # a statement, which can be taken back
        self.has_read_a_list = False  # in this statement, one whose items the graph holds
        self.plain_runs = 0
        self.plain_statements: list[Span] = []
        self.set_up = 0  # how many statements at the cell's start have run as plain Python

    def run_cell(self) -> Any:
        result = None
        self.left_out.clear()  # it may be recorded a second time, with Ties
        for base in self._bases_followed():
            self.inputs.set_apart(base)  # which makes the graph take its views again
        for name, value in self.varied.items():  # since the set-up, which is not run again
            self.heap.write(Entry(self.namespace, name), dispatch.wrap(value))
        for index, statement in [*enumerate(self.body)][self.set_up :]:
            self.arrays.replace_named()
            self.vary(index)
            self.frame.at(statement)
            self.has_read_a_list = False
            if statement is self.body[-1] and isinstance(statement, ast.Expr):
                if _has_magic(statement):
                    self.watcher.admit(result := self.run_plainly(statement.value), "the result")
                else:
                    result = self.callee(self.frame, statement.value, expressions.evaluate)
                result = trees.map_leaves(self._as_result, result) if self.grad else result
            elif (
                isinstance(statement, _ALWAYS_PLAIN)
                or _has_magic(statement)
                or not self.try_in_graph(statement)
            ):
                self.run_plainly(statement)
                self.set_up += index == self.set_up
                if not isinstance(statement, _ALWAYS_PLAIN):
                    self.plain_statements.append(self.frame.code.span(statement))
        if self.body:
            self.returned_at = self.frame.code.span(self.body[-1])
        return result

    def start_again(self, has_failed: bool) -> bool:
        """Plain Python must not run twice, so only what follows all of it can be compiled again."""
        self.has_output = False
        if self.varied and (not has_failed or self._sets_a_slider_again()):
            return False  # a cell with sliders gets flags only if it would be refused without them
        starts = self.plain_runs == self.set_up and super().start_again(has_failed)
        if starts:
            self.varied = {name: v for name, v in self.varied.items() if self.vary_from[name] < self.set_up}
            self.inputs.keep_first(len({*self.varied.values()}))
        return starts

    def _sets_a_slider_again(self) -> bool:
        """Whether the set-up has assigned a variable that had begun to vary."""
        starts = self.vary_from.items()
        return any(name in bound_names(self.body[start : self.set_up])[0] for name, start in starts)

    def _as_result(self, leaf: Any) -> Any:
        """An input or a Parameter that is the result itself has a gradient too."""
        if isinstance(leaf, Tensor):
            return Tensor._of(self.value_of(leaf._read()))
        if isinstance(leaf, Growing):
            headline = "`--grad` cannot differentiate a list whose length a tensor decides"
            raise self.error(headline, "End the cell with a tensor, such as `ops.stack(xs)` or `sum(xs)`.")
        return leaf

    # Inputs

    def _bases_followed(self) -> list[Tensor]:
        """The Tensors that `--grad` or a slider names. What the graph does with one reaches its views."""
        paths = dict.fromkeys([*self.grad, *self.vary_from])
        named = (self.varied_tensors.get(path, named_by(path, self.namespace)) for path in paths)
        tensors = (each for each in named if isinstance(each, Tensor) and not isinstance(each, Parameter))
        return [
            each for each in tensors if not storage.is_view(each) and isinstance(held_by(each), np.ndarray)
        ]

    def _array_came_in(self, array: Any, label: str) -> None:
        """A view is an input of its own, unless its base is differentiated or has a slider."""
        bases = self._bases_followed() if storage.is_view(array) else ()
        if not any(storage.base_of(array) is base for base in bases):
            super()._array_came_in(array, label)

    def met_array(self, array: Any, label: str) -> None:
        self.inputs.offer(array, label)

    def input_for(self, array: Any) -> Value | None:
        if self.is_building_tensor and self.inputs.owner_of(array) is array:
            return None  # in `x = Tensor(data)`, the input is `x`
        value = self.inputs.take(array)
        self.is_using_graph |= value is not None
        return value

    def value_of(self, operand: Operand) -> Value:
        if self.watcher.is_outside(self.checked(operand)):  # plain Python may have given it other data
            self.inputs.offer(operand, self.watcher.label(operand))
        value = self.input_for(held_by(operand)) or super().value_of(operand)
        self.is_using_graph |= not isinstance(value, Const) and value.id < self.statement_start
        return value

    def checked(self, value: Any) -> Any:
        if self.heap.has_growing_lists and lists.growing_lists_in(value):
            self.is_using_graph = self.has_read_a_list = True
        return super().checked(value)

    def ref_of(self, parameter: Parameter) -> Value:
        self.is_using_graph = True
        return super().ref_of(parameter)

    def _first_statement_with(self, name: str) -> int:
        """A variable that the cell sets before it reads it starts to vary only then."""
        for index, statement in enumerate(self.body):
            if name in _names_read(statement) and not isinstance(statement, _ALWAYS_PLAIN):
                break
            if name in bound_names([statement])[0]:
                return index + 1
        return 0

    def vary(self, index: int) -> None:
        for name in (name for name, start in self.vary_from.items() if start == index):
            thing = self.namespace.get(name)
            if isinstance(thing, int | float | np.integer | np.floating):
                number = thing.item() if isinstance(thing, np.generic) else thing
                self.varied[name] = self.inputs.add(NumberType(kind_of(number)), name, number)
            elif isinstance(thing, Tensor) and not isinstance(thing, Parameter):  # which varies anyway
                self.watcher.admit(thing, name)
                if value := self.inputs.take(held_by(thing)):
                    self.varied[name], self.varied_tensors[name] = value, thing
            if name in self.varied:
                self.heap.write(Entry(self.namespace, name), dispatch.wrap(self.varied[name]))

    # Statements

    def before_writing_outside(self, array: Any) -> None:
        if self.is_trying:
            raise _WritesAnArray(array, replaced(self))

    def try_in_graph(self, statement: ast.stmt) -> bool:
        """Try it as part of the graph. If it has nothing to do with the graph, take that back."""
        inputs_before, refs_before = len(self.inputs.data), len(self.refs)
        while True:
            try:
                with self.counting("is_trying"):
                    if self._stays_in_graph(statement):
                        return True
                array = None
            except _WritesAnArray as writes:
                array, conflict = writes.args
            self.inputs.keep_first(inputs_before)
            self.refs = dict([*self.refs.items()][:refs_before])
            if array is None:
                return False
            proxy = self.arrays.replace(array)
            self.watcher.admit(
                proxy, next((n for n, held in self.namespace.items() if held is proxy), "array")
            )
            self.heap.successor(array).set(proxy)  # these two are outside the journal, and never undone
            self.heap.spoilage(array).set(conflict)

    def _stays_in_graph(self, statement: ast.stmt) -> bool:
        with self.attempt() as attempt:
            self.statement_start, attempt.is_discarded = attempt.start, True
            if self._executes(statement):
                self._follow_tensors(attempt.level)
                has_output = any(effect_of(node) & Effect.OUTPUT for node in attempt.region.walk())
                # Once the graph prints, a later print has to wait its turn there.
                must_wait = has_output and (self.has_output or self._draws_each_run(statement))
                attempt.is_discarded = not (self.is_using_graph or must_wait)
        if attempt.is_discarded:
            return False
        self.has_output |= has_output
        self._note_writes([*attempt.region.walk(), *(n for g in self.graphs.values() for n in g.nodes())])
        return True

    def _draws_each_run(self, statement: ast.stmt) -> bool:
        """A cell with sliders is run again, and each run needs its own figure, made as the first was."""
        things = (self.namespace.get(name) for name in _names_read(statement))
        return bool(self.vary_from) and any(map(is_of_matplotlib, things))

    def _executes(self, statement: ast.stmt) -> bool:
        """An error is the statement's own if it works on tensors. Any other statement is left to Python."""
        names = _names_read(statement)
        self.is_using_graph = any(
            Entry(self.namespace, n) in layer for n in names for layer in self.heap.layers
        )
        callee = getattr(getattr(statement, "value", None), "func", None)
        self.is_building_tensor = getattr(callee, "id", getattr(callee, "attr", "")) in _BUILDS_A_TENSOR
        try:
            statements.execute_all(self.frame, [statement])
        except ParameterInGraphError:
            return False
        except Exception as error:
            headlines = (conflict.headline for conflict in self.heap.spoiled.values())
            if isinstance(error, CompileError) and error.headline in headlines:
                raise  # plain Python would see an object as it was before the graph changed it
            if self.is_using_graph or any(isinstance(self.namespace.get(name), Tensor) for name in names):
                raise
            return False
        finally:
            self.is_building_tensor = False
        return True

    def _follow_tensors(self, level: int) -> None:
        """With no operation at all, a statement can pass on a value of the graph's: `b = Tensor(a)`."""
        for leaf in trees.leaves([*self.heap.changes(level).values()]):
            if isinstance(leaf, Operand) and not isinstance(leaf, Parameter):
                if value := value_in(leaf):
                    self.is_using_graph |= value.id < self.statement_start
                elif (owner := self.inputs.owner_of(held_by(leaf))) is not None and owner is not leaf:
                    assert isinstance(leaf, Tensor)
                    storage.restore(leaf, self.value_of(leaf))

    def _note_writes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if effect_of(node) & Effect.WRITE:
                refs, known = {v for v in node.inputs if isinstance(v.type, RefType)}, {*self.refs.values()}
                self.written |= refs if refs <= known else known  # a tensor chose which one

    def callee(self, frame: Frame, node: Any, evaluate: Callable[[Frame, Any], Any]) -> Any:
        """In `Net()(x)`, the Cell is built as plain Python and called in the graph."""
        if frame is self.frame and isinstance(node, ast.Call) and not self.depth:
            with self.attempt() as attempt:
                try:
                    return evaluate(frame, node)
                except ParameterInGraphError:
                    attempt.is_discarded = True
            built = self.run_plainly(node)
            self.watcher.admit(built, "self")
            return built
        function = evaluate(frame, node)
        return self._tensor_as_input if function is Tensor and node in self.builders else function

    def _tensor_as_input(self, *args: Any, **kwargs: Any) -> Tensor:
        made = Tensor(*args, **kwargs)
        if not made.const_arg and isinstance(data := held_by(made), np.ndarray):
            self.is_using_graph = True
            return Tensor._of(self.inputs.add(made._type, None, data))
        return made

    # Plain Python

    def run_plainly(self, node: ast.stmt | ast.expr) -> Any:
        tree: Any = ast.Expression(node) if isinstance(node, ast.expr) else ast.Module([node], [])
        code = compile(
            tree, self.filename, "eval" if isinstance(node, ast.expr) else "exec", dont_inherit=True
        )
        before = dict(self.namespace)
        self.frame.at(node)
        if self.heap.has_growing_lists and not isinstance(node, ast.FunctionDef):
            names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
            if self.has_read_a_list or lists.growing_lists_in([self.namespace.get(name) for name in names]):
                headline = "this set-up needs a list that the cell's graph has yet to fill"
                raise self.error(headline, _MAGICS_OWN_CELL if _has_magic(node) else _OWN_CELL)
        self.plain_runs += 1
        with recording.using(None), self._guarding_parameters(), self._watching_gradients() as depends:
            try:
                self.is_in_plain_python = True
                result = eval(code, self.namespace)
                self.is_in_plain_python = False
            except NeedsValueError:
                headline = "this set-up needs a value that the cell's graph has yet to compute"
                raise self.error(headline, _MAGICS_OWN_CELL if _has_magic(node) else _OWN_CELL) from None
            except Exception as error:
                raise _PlainPythonFailed(error) from None
            changed = {name: new for name, new in self.namespace.items() if new is not before.get(name)}
            self.heap.lines |= {
                (Entry(self.namespace, n), id(new)): self.source for n, new in changed.items()
            }
            if depends([result, *changed.values()]):
                headline = "this statement runs as plain Python, so no gradient can flow through it"
                advice = "Do the setting up in one statement, and the computing in another."
                raise self.error(headline, _MAGICS_OWN_CELL if _has_magic(node) else advice)
        return result

    @contextlib.contextmanager
    def _guarding_parameters(self) -> Iterator[None]:
        """The graph runs later. So set-up may not read what the graph writes, or write what it reads."""
        before = [(each, array_of(each)) for each in self.refs]
        with modes.entered(_Withholding([each for each, ref in self.refs.items() if ref in self.written])):
            yield
        if changed := [(each, data) for each, data in before if array_of(each) is not data]:
            for parameter, data in changed:
                store(parameter, data)
            raise self.error("this set-up writes a Parameter that the cell's graph has yet to use", _OWN_CELL)

    @contextlib.contextmanager
    def _watching_gradients(self) -> Iterator[Callable[[Any], bool]]:
        """Gives a test of whether something was computed, meanwhile, from what `--grad` names."""
        named = [named_by(path, self.namespace) for path in self.grad]
        recorded, watched = tape.Tape(), {}
        for thing in named:
            for each in thing.get_parameters() if hasattr(type(thing), "get_parameters") else [thing]:
                if isinstance(each, Parameter):
                    recorded.watch_parameter(each)
                elif isinstance(each, Tensor) and isinstance(held_by(each), np.ndarray):
                    watched[id(each)] = each

        def depends(things: Any) -> bool:
            tensors = (leaf for leaf in trees.leaves(things) if isinstance(leaf, Tensor))
            return any(id(each) not in watched and recorded.node_of(each) for each in tensors)

        with recorded.watching_in_place([*watched.values()]) if named else contextlib.nullcontext():
            yield depends if named else lambda things: False

    def cannot_write_back(self, place: Place, conflict: Conflict) -> None:
        if place.owner is not self.namespace:
            super().cannot_write_back(place, conflict)
        loops = [node for node in own_nodes(self.body) if isinstance(node, ast.For | ast.While)]
        in_loops = set(own_nodes(loops))
        mentions = (node for node in own_nodes(self.body) if getattr(node, "id", None) == place.name)
        self.left_out.append(LeftOut(place.name, conflict, all(node in in_loops for node in mentions)))
