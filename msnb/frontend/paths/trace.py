"""The state of one compilation, and of one function call within it."""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from msnb.core import recording, storage, trees
from msnb.core.data import unboxed
from msnb.core.dispatch import describe
from msnb.core.errors import NeedsValueError, OperandError
from msnb.core.modes import live
from msnb.core.operands import Number, Operand, value_in
from msnb.core.parameter import UNNAMED, Parameter
from msnb.core.record import Op
from msnb.core.recording import Recorder
from msnb.core.registry import OPS
from msnb.core.rules.folding import constant_results
from msnb.frontend.guards.guards import Watcher
from msnb.frontend.objects.eigenvalues import Eigenvalues
from msnb.frontend.objects.functions import Code, Function
from msnb.frontend.objects.origins import CONTAINERS, viewed_by
from msnb.frontend.objects.places import MISSING, Attribute, Conflict, Contents, Place
from msnb.frontend.objects.scopes import Scope, mangled
from msnb.frontend.paths.heap import Heap, MayBeChanged
from msnb.frontend.paths.loop_memory import LoopMemory
from msnb.frontend.paths.mixed import Mixtures
from msnb.ir.errors import CompileError
from msnb.ir.graph import Const, Graph, Node, Region, Value, tick
from msnb.ir.scope import Iteration, Output
from msnb.ir.signatures import Effect
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.frontend.paths.control import Target
    from msnb.frontend.paths.join import Join
    from msnb.frontend.paths.unify import Path

MAX_NODES = 100_000
MAX_STATEMENTS = 1_000_000
MAX_CALL_DEPTH = 100 if sys.platform == "emscripten" else 1000  # a browser has a small stack

UNROLLED_FOR_NUMPY = 100
"""Up to this many passes, a `for` is unrolled so that NumPy and `math` can work on its index now."""

OUTPUT_DEPTH, MOST_OUTPUTS = 2, 16
"""How far to look for a call's tensors in its result, which may be huge, or hold itself."""

Cleanup = Callable[[Exception | None], None]
"""What an exit of the graph must do as it leaves a `try` or a `with`. It is given the exception, if any."""


class Paused(Protocol):
    """A generator that compiled code has started."""

    def require_finished(self) -> None: ...


class RecursiveGraph(Protocol):
    """The graph that a function becomes if a tensor decides how deep it recurses."""

    signature: Join

    def call(self, signature: Join, path: Path) -> Any: ...


@dataclass(eq=False)
class Activation:
    """A call that is being compiled."""

    function: Function
    arguments: dict[str, Any]
    call_site: Span
    depth: int  # of tensor conditions, when it began
    targets: int
    start: int = field(default_factory=tick)
    graph: RecursiveGraph | None = None
    stays_inline: bool = False

    @classmethod
    def of(cls, trace: Trace, function: Function, arguments: dict[str, Any]) -> Activation:
        if len(trace.activations) >= MAX_CALL_DEPTH:
            advice = "No tensor decides when the recursion ends, so it runs at compile time. "
            headline = f"calls are nested more than {MAX_CALL_DEPTH:,} deep"
            raise trace.limit(headline, advice + "Is a base case missing?", RecursionError)
        return cls(function, arguments, trace.source, trace.depth, len(trace.targets))


class Trace(Recorder):
    is_front_end = True

    def __init__(self) -> None:
        super().__init__()
        self.start = tick()
        self.watcher = Watcher(self._array_came_in)
        self.heap = Heap(self.watcher)
        self.mixtures = Mixtures(self)
        self.loop_memory = LoopMemory()
        self.eigenvalues = Eigenvalues()
        self.refs: dict[Parameter, Value] = {}  # a dict compares identities first, and hashes are distinct
        self.arguments: dict[int, int] = {}  # by the id of what stands for a caller's object, its number
        self.graphs: dict[str, Graph] = {}  # those that `call` nodes name
        self.side_stages: list[Any] = []  # the back ends' `Step`s, by which gradients were taken on the way
        self.functions: dict[int, tuple[Any, Function]] = {}
        self.activations: list[Activation] = []
        self.targets: list[Target] = []  # the places that an early exit could go to
        self.cleanups: list[Cleanup] = []  # the open `try` and `with` statements
        self.has_cleanups = False  # there has been one
        self.needs_sizes = False  # it may catch an error about them, or has assumed something of them
        self.generators: list[Paused] = []
        self.depth = 0  # of branches and loops that tensors decide
        self.passing_on = 0  # a write is being passed on along Ties
        self.needs_ties = False  # to tell which tensors a write reaches, or which one is handed back
        self.repeating = 0  # `while` loops and recursions in progress
        self.may_unroll = 0  # `for` loops being tried as graph loops, which can be unrolled if that fails
        self.optional_passes = 1  # how many passes unrolling all of those would make
        self.optional_since = 0  # when the innermost of those began
        self.unrolled: dict[object, str] = {}  # those for which that has failed, each with the reason
        self.unrolling: list[tuple[int, str]] = []  # for each being unrolled, its passes and the reason
        self.keeps_long_loops = True  # a long `for` may stay a loop, though it appends or changes sizes
        self.has_kept_a_long_loop = False
        self.lists_joined = 0  # how often library code has made one tensor of a list that grows
        self.messages: set[Span] = set()  # the expressions whose text is only printed or raised
        self.container_names: dict[int, str] = {}  # by id, for messages
        self.statements = self.nodes = 0
        self.limits_met: list[Exception] = []
        self.returned_at = NOWHERE  # the `return` of the function that finished last
        self._state = tick()
        self._graph_names = Counter[str]()
        self._known: dict[Value, Any] = {}
        self._failures: dict[int, tuple[Exception, Span, list[Span], bool]] = {}

    # What primitives and library code ask of a Recorder

    def value_of(self, operand: Operand) -> Value:
        data = self.checked(operand)._contents()
        if isinstance(data, Value):
            return data
        if live(data) is not unboxed(data):
            raise self.error(
                "compiled code uses a tensor from outside that is being differentiated",
                "Pass it as an argument, so that its gradient can flow.",
            )
        name = self.watcher.label(operand).removeprefix("self.") if self.watcher.is_outside(operand) else None
        return Const(unboxed(data), operand._type, name)

    def ref_of(self, parameter: Parameter) -> Value:
        if chosen := value_in(parameter):
            return chosen
        if parameter not in self.refs:
            name = self.watcher.label(parameter) if parameter.name == UNNAMED else parameter.name
            self.refs[parameter] = Value(parameter._type, name)
        return self.refs[parameter]

    def known(self, operand: Operand) -> Any:
        value = self.value_of(operand)
        if isinstance(value, Const) or value in self._known:
            return value.data if isinstance(value, Const) else self._known[value]
        raise NeedsValueError("a number that a tensor decides" if isinstance(operand, Number) else "a tensor")

    def data_of(self, value: Value) -> Any:
        """If it is computed from constants alone. Else None."""
        return value.data if isinstance(value, Const) else self._known.get(value)

    @property
    def may_unroll_cheaply(self) -> bool:
        return bool(self.may_unroll) and self.optional_passes <= UNROLLED_FOR_NUMPY

    def keeps_composites(self) -> bool:
        """A gradient rule is recorded after the decompose pass, and a strategy is about primitives."""
        return not self.is_in_a_rule and not self.is_in_sharded_operator

    @property
    def is_in_a_rule(self) -> bool:
        return self.forward is not None or self.tangent_of is not None

    def special_case(self, op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
        mixtures = self.mixtures
        if not mixtures.of or mixtures.is_busy or self.is_in_a_rule:  # a gradient rule sees tensors
            return None
        has_stand_ins = any(value_in(each) in mixtures.of for each in operands)
        return mixtures.apply(op, operands, attrs) if has_stand_ins else None

    def state_stamp(self) -> object:
        return self._state

    def forget_reads(self) -> None:
        """What follows may run after a Parameter has been written, so views of Parameters read them again."""
        self._state = tick()

    def add(self, node: Node) -> tuple[Value, ...]:
        if node.op not in OPS or OPS[node.op].effect.is_visible:
            self.forget_reads()
        return super().add(node)

    def recorded(self, node: Node) -> None:
        if OPS[node.op].effect & Effect.WRITE:
            written = {ref for ref in node.inputs[: OPS[node.op].refs or 1] if not isinstance(ref, Const)}
            is_chosen = not written.issubset(self.refs.values())
            for parameter in [each for each, ref in self.refs.items() if is_chosen or ref in written]:
                self.heap.spoil_aliases(parameter, self.source)
                self.after_write(parameter)
        self.nodes += 1
        if self.nodes > MAX_NODES:
            advice = max(self.unrolling, default=(0, "Is a long loop being unrolled?"))[1]
            raise self.limit(f"the graph has grown past {MAX_NODES:,} nodes", advice)
        if all(isinstance(value, Const) or value in self._known for value in node.inputs):
            operands = [
                value.data if isinstance(value, Const) else self._known[value] for value in node.inputs
            ]
            self._known.update(zip(node.outputs, constant_results(node, operands) or ()))

    def run_body(self, function: Function, arguments: dict[str, Any]) -> Any:
        """Compile one call of a function in place. `interpreter.py` knows the syntax for this."""
        raise NotImplementedError

    def start_generator(self, function: Function, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def run_rule(self, rule: Callable[[], Any], label: str) -> Any:
        with self.attempt() as attempt:
            result = rule()
            if self.heap.has_changed_older(attempt.level, attempt.start):
                advice = "In compiled code a gradient rule can keep state only in a Parameter."
                raise self.error(f"{label} changes a Python object", advice)
        return result

    def came_in(self, thing: Any, label: str) -> None:
        """An object has reached the front end by a way that it did not see. Unless new, it is outside."""
        if not self.heap.born(thing):
            self.watcher.admit(thing, label)

    def before_change(self, target: Any, attribute: str | None = None) -> None:
        if self.watcher.is_outside(target) and (whole := storage.picked_from(target)) is not None:
            self.watcher.admit(whole, f"{self.watcher.label(target)}.base")
        if attribute is None and getattr(target, "const_arg", False):
            raise self.error(
                "a `const_arg` tensor is a constant of the graph, and cannot be changed in place"
            )
        self.heap.touch(Contents(target) if attribute is None else Attribute(target, attribute))
        self.heap.spoil_aliases(target, self.source)

    def _array_came_in(self, array: Any, label: str) -> None:
        if storage.is_view(array) and value_in(storage.base_of(array)) is None:
            with recording.using(None):  # so that it can be a constant or an input in its own right
                storage.current(array)
        self.heap.outside_bases.update(map(id, viewed_by(array)))
        self.met_array(array, label)

    def met_array(self, array: Any, label: str) -> None:
        """A Tensor or an array has come in from outside. Unless this is a cell, it is a constant."""

    def callee(self, frame: Frame, node: Any, evaluate: Callable[[Frame, Any], Any]) -> Any:
        """Evaluate what is about to be called."""
        return evaluate(frame, node)

    def hold_as(self, value: Any, name: str | None) -> None:
        """A variable is being given an object. A graph's value is named after the first that holds it."""
        self.heap.notice(value)
        if name is not None and isinstance(value, CONTAINERS):
            self.container_names.setdefault(id(value), name)
        if type(held := value_in(value)) is Value and held.name is None:
            held.name = name

    def describe_container(self, container: Any) -> str:
        is_outside = self.watcher.is_outside(container)
        label = self.watcher.label(container) if is_outside else self.container_names.get(id(container))
        return f"`{label}`" if label else f"this {type(container).__name__}"

    def mark_outputs(self, result: Any) -> None:
        parts = [result]
        for _ in range(OUTPUT_DEPTH):
            parts = [inner for part in parts for inner in trees.children(part)[:MOST_OUTPUTS] or [part]]
        values = (value for value in map(value_in, parts) if value and isinstance(value.type, TensorType))
        for position, value in enumerate(values):
            value.mark(Output(self.scope, position))

    def new_graph_name(self, hint: str) -> str:
        self._graph_names[hint] += 1
        return hint if self._graph_names[hint] == 1 else f"{hint}.{self._graph_names[hint]}"

    # Errors

    def before_writing_outside(self, array: Any) -> None:
        """The code is about to be refused, for writing a tensor into an array from outside."""

    def cannot_write_back(self, place: Place, conflict: Conflict) -> None:
        """The code changes something outside in a way that differs from path to path."""
        self.source = self.returned_at
        self.needs_ties |= isinstance(conflict, MayBeChanged)
        headline = conflict.headline.replace("used here", "that the caller holds").replace(
            " that lead here", ""
        )
        raise self.error(headline, conflict.detail, conflict.kind)

    def checked(self, value: Any) -> Any:
        """The value, unless paths have disagreed about it."""
        if (conflict := value if isinstance(value, Conflict) else self.heap.conflict_in(value)) is not None:
            self.needs_ties |= isinstance(conflict, MayBeChanged)
            raise self.error(conflict.headline, conflict.detail, conflict.kind)
        return value

    def error(self, headline: str, detail: str = "", kind: type[Exception] = TypeError) -> CompileError:
        """A refusal to compile. The user's `try` statements never catch one."""
        return CompileError.at(self.source, headline, detail, kind, self._callers())

    def limit(self, headline: str, detail: str, kind: type[Exception] = RuntimeError) -> CompileError:
        """An error that trying another way to compile the same code would only meet again."""
        error = self.error(headline, detail, kind)
        self.limits_met.append(error)
        return error

    def count_statement(self) -> None:
        self.statements += 1
        if self.statements > MAX_STATEMENTS:
            advice = "Python that needs no tensor runs at compile time. Move long computations outside."
            raise self.limit(f"compiling has run more than {MAX_STATEMENTS:,} statements", advice)

    def _callers(self) -> list[Span]:
        sites = dict.fromkeys(activation.call_site for activation in reversed(self.activations))
        return [site for site in sites if site.line and site != self.source]

    def note_failure(self, error: Exception, is_raised_by_user: bool = False) -> None:
        """Remember where an exception began, in case nothing catches it."""
        if id(error) not in self._failures:
            self._failures[id(error)] = error, self.source, self._callers(), is_raised_by_user

    def raised_when_run_at(self, error: BaseException) -> Span | None:
        """Where an exception began, if it is one that a path should raise only if it is taken.

        Those are the user's own, and those about values. A wrong name, type or shape is wrong on any path.
        """
        _, source, _, is_raised_by_user = self._failures.get(id(error), (None, NOWHERE, None, False))
        is_about_values = type(error) in (ZeroDivisionError, IndexError, KeyError) and source is not NOWHERE
        return source if is_raised_by_user or is_about_values else None

    def as_compile_error(self, error: Exception) -> CompileError:
        if isinstance(error, CompileError):
            return error
        self.note_failure(error)
        _, source, callers, _ = self._failures[id(error)]
        if isinstance(error, OperandError):
            headline, detail = error.messages(error.names or [None] * len(error.operands))
            kind = next(
                cls for cls in type(error).__mro__ if cls.__module__ == "builtins" and cls is not Exception
            )
        else:
            error.args = tuple(describe(each) if isinstance(each, Operand) else each for each in error.args)
            is_ours = type(error).__module__.startswith("msnb")
            headline, detail, kind = (
                str(error) if is_ours else f"{type(error).__name__}: {error}",
                "",
                type(error),
            )
        located = CompileError.at(source, headline.removesuffix(": "), detail, kind, callers)
        return located.with_traceback(error.__traceback__)

    # Trying something out

    def start_again(self, has_failed: bool) -> bool:
        """Get ready to compile once more, if Ties, unrolling or other dtypes may help. Says if they may."""
        if self.needs_ties and not self.heap.makes_ties:
            self.heap.makes_ties = True
        elif has_failed and self.has_kept_a_long_loop and self.keeps_long_loops:
            self.keeps_long_loops = False  # what follows such a loop may need its items, numbers or sizes
        elif not self.eigenvalues.try_another_way(has_failed):
            return False
        self.heap.start_again()
        self.statements = self.nodes = 0
        for record in self.unrolled, self.generators, self.side_stages, self.graphs, self._graph_names:
            record.clear()
        return True

    def attempt(self) -> Attempt:
        return Attempt(self)

    def exits_so_far(self) -> list[int]:
        return [len(target.paths) for target in self.targets]

    @contextlib.contextmanager
    def counting(self, counter: str) -> Iterator[None]:
        setattr(self, counter, getattr(self, counter) + 1)
        try:
            yield
        finally:
            setattr(self, counter, getattr(self, counter) - 1)


class Attempt:
    """A `with` block whose nodes, changes and exits are all taken back if it sets `is_discarded`."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.outer, self.region = trace, trace.region, Region()
        self.start, self.exits = tick(), trace.exits_so_far()
        self.stages, self.generators = len(trace.side_stages), len(trace.generators)
        self.is_discarded = False

    def __enter__(self) -> Attempt:
        self.level, self.trace.region = self.trace.heap.open(), self.region
        return self

    def __exit__(self, *_: object) -> None:
        trace = self.trace
        trace.region = self.outer
        if self.is_discarded:
            trace.heap.undo()
            del trace.side_stages[self.stages :], trace.generators[self.generators :]
            for target, count in zip(trace.targets, self.exits):
                del target.paths[count:]
        else:
            trace.heap.commit()
            self.outer.nodes += self.region.nodes


@functools.lru_cache(maxsize=256)
def _names_in(target: ast.expr | None) -> list[str]:
    return [each.id for each in ast.walk(target) if isinstance(each, ast.Name)] if target else []


@dataclass(eq=False)
class Frame:
    trace: Trace
    code: Code
    scope: Scope
    returns: Target | None = None
    first_argument: Any = MISSING  # for `super()`
    loops: list[tuple[Target, Target | None]] = field(default_factory=list)  # where `break` and `continue` go
    handling: list[Exception] = field(default_factory=list)  # for a bare `raise`

    def at(self, node: ast.AST) -> None:
        """What happens next, be it a node or an error, belongs to this piece of syntax."""
        if not self.code.is_library:
            self.trace.source = self.code.span(node)

    def in_pass(
        self, loop: Any, number: int, target: Any = None, is_rest: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        """The nodes made meanwhile remember this pass of the user's loop. `target` is what it assigns."""
        if self.code.is_library:  # its loop is at the user's line, and shows only if the graph has it
            rest = Iteration(self.trace.source, number, is_rest=True)
            return self.trace.calling(rest) if is_rest else contextlib.nullcontext()
        held = [(name, self.scope.place_of(name).get()) for name in _names_in(target)]
        numbers = tuple([(name, value) for name, value in held if type(value) in (int, float)])
        return self.trace.calling(Iteration(self.code.span(loop), number, numbers, is_rest))

    def within(self, scope: Scope) -> Frame:
        return Frame(self.trace, self.code, scope, self.returns, self.first_argument, [], self.handling)

    def mangled(self, attribute: str) -> str:
        return mangled(attribute, self.code.class_name)
