"""`for`, and what `while` shares: a loop is unrolled while Python can decide it, or else is the graph's."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.growing import growing_in
from msnb.core.interop.arrays import is_numbers
from msnb.core.interop.proxies import ArrayProxy
from msnb.core.operands import Opaque
from msnb.core.tensor import Tensor
from msnb.frontend.calls import calls, protocols
from msnb.frontend.objects import prelude
from msnb.frontend.objects.places import MISSING, Entry, Place, is_unset, same
from msnb.frontend.objects.prelude import DynamicRange, Zipped, item_at
from msnb.frontend.objects.scopes import Names, Scope, bound_names, own_nodes
from msnb.frontend.paths import control
from msnb.frontend.paths.control import CannotStayLoop, Target
from msnb.frontend.paths.graph_loops import GraphLoop, Round
from msnb.frontend.paths.host import defer
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.lists import Grown, length_of
from msnb.frontend.paths.slots import Pending, is_exact
from msnb.frontend.paths.templates import Broken, Slot
from msnb.frontend.paths.trace import UNROLLED_FOR_NUMPY, Frame, Trace
from msnb.frontend.syntax import expressions, statements
from msnb.frontend.syntax.loop_targets import SetIfItRan, targets_used_later
from msnb.ir.errors import CompileError
from msnb.ir.graph import Const, Region
from msnb.ir.source import Span
from msnb.ir.types import NumberType, TensorType, fits
from msnb.primitives import OPS, Kind

_COUNTER = "index"

MAX_UNROLLED = 100_000

ALWAYS_UNROLLED = 16
"""A `for` over a range or a tensor with more passes than this stays a loop, if that means the same."""

UNROLLED_FOR_NUMBERS = 1_000
"""Up to this many passes, a `for` that changes a Python number is unrolled, so the number stays known."""

UNROLLED_FOR_LISTS = 64
"""A `for` that appends no more items than this is unrolled, so that native code can take the whole of it."""

MOST_NODES_UNROLLED = 5_000
"""Beyond this, unrolling takes seconds, and a `for` stays a loop even if it changes numbers or sizes."""


def one_pass(frame: Frame, node: ast.While | ast.For, breaks: Target, again: Target | None = None) -> None:
    if again is None and _has_continue(node):
        control.run_to_target(frame.trace, lambda target: one_pass(frame, node, breaks, target))
        return
    frame.loops.append((breaks, again))
    try:
        statements.execute_all(frame, node.body)
    finally:
        frame.loops.pop()


@functools.lru_cache(maxsize=256)
def _has_continue(node: ast.While | ast.For) -> bool:
    return any(isinstance(inner, ast.Continue) for inner in own_nodes(node.body))


def check_passes(frame: Frame, node: ast.stmt, passes: int) -> None:
    if passes >= MAX_UNROLLED:
        frame.at(node)
        advice = "No tensor decides when it ends, so it runs at compile time. Is it endless?"
        raise frame.trace.limit(f"this loop has been unrolled {MAX_UNROLLED:,} times", advice)


def failure_of(trace: Trace, action: Callable[[], Any]) -> Exception | None:
    """Run the action; or, if it fails, take it back and return why."""
    with trace.attempt() as attempt:
        try:
            action()
        except Exception as error:
            if error in trace.limits_met:
                raise
            attempt.is_discarded = True
            return error
    return None


@dataclass
class _Counted:
    """An iterable whose items a loop of the graph can find by counting."""

    start: Any
    stop: Any
    step: Any
    item: Callable[[Any], Any]
    lengths: Callable[[], list[Any]] = list  # of the lists that it goes over, which the loop may change

    @property
    def indices(self) -> range | None:
        is_static = all(isinstance(bound, int) for bound in (self.start, self.stop, self.step))
        return range(self.start, self.stop, self.step) if is_static else None

    def has(self, index: Any) -> Any:
        if self.stop is None:
            return True
        if self.indices is None and (lengths := self.lengths()):
            return functools.reduce(operator.and_, [index < length for length in lengths])
        if isinstance(self.step, int):
            return index < self.stop if self.step > 0 else index > self.stop
        return (self.stop - index) * self.step > 0


def _itself(index: Any) -> Any:
    return index


def listed(iterable: Any) -> Any:
    """Of what exists only when the graph runs, such as the axes that `plt.subplots(2)` gives."""
    if isinstance(iterable, tuple | list | np.ndarray | np.flatiter):
        return iterable
    if isinstance(iterable, Iterable) and not isinstance(iterable, Sized):  # it may be lazy, or endless
        kind = type(iterable).__name__
        raise TypeError(f"compiled code cannot loop over a {kind} that is made as it runs. Make it a list")
    return list(iterable)


def _counted(trace: Trace, iterable: Any) -> _Counted | None:
    if isinstance(iterable, range | DynamicRange):
        return _Counted(iterable.start, iterable.stop, iterable.step, _itself)
    if isinstance(iterable, Zipped) or growing_in(iterable):
        limits = _limits_of(iterable) if any(type(each) is list for each in _limits_of(iterable)) else []
        return _Counted(
            0,
            trace.invoke(len, (iterable,), {}),
            1,
            lambda position: trace.invoke(item_at, (iterable, position), {}),
            lambda: [trace.invoke(len, (each,), {}) for each in limits],
        )
    if isinstance(iterable, Tensor) and iterable.ndim:
        return _Counted(0, iterable.shape[0], 1, functools.partial(operator.getitem, iterable))
    if isinstance(iterable, Opaque) and not iterable.examples:
        items = defer(trace, listed, (iterable,), {})
        count = defer(trace, len, (items,), {}, example=0)
        return _Counted(0, count, 1, lambda position: defer(trace, operator.getitem, (items, position), {}))
    if _is_long(iterable):
        return _Counted(0, len(iterable), 1, lambda position: trace.invoke(item_at, (iterable, position), {}))
    return None


def _limits_of(iterable: Any) -> list[Any]:
    """The sequences whose ends end it."""
    if not isinstance(iterable, Zipped) or not iterable.limits:
        return [iterable]
    return [each for limit in iterable.limits for each in _limits_of(limit)]


def for_statement(frame: Frame, node: ast.For) -> None:
    loop_over(frame, node, _iterable_of(frame, node.iter))


def _iterable_of(frame: Frame, node: ast.expr) -> Any:
    """`zip` or `enumerate` of long arrays, written in the `for` itself, can be counted as the arrays can."""
    if not isinstance(node, ast.Call) or getattr(node.func, "id", "") not in ("zip", "enumerate"):
        return expressions.evaluate(frame, node)
    function = expressions.evaluate(frame, node.func)
    args, kwargs = expressions.arguments(frame, node.args, node.keywords)
    frame.at(node)
    sources = args[:1] if function is enumerate else args
    if function in (zip, enumerate) and sources and all(map(_is_long, sources)) and "strict" not in kwargs:
        function = prelude.zip_ if function is zip else prelude.enumerate_
    return frame.trace.heap.notice(calls.call(frame.trace, function, args, kwargs))


def _is_long(iterable: Any) -> bool:
    is_array = type(iterable) is np.ndarray and is_numbers(iterable) or type(iterable) is ArrayProxy
    return (
        is_array
        and iterable.ndim > 0
        and isinstance(length := iterable.shape[0], int)
        and length > UNROLLED_FOR_NUMPY
    )


def loop_over(frame: Frame, node: ast.For, iterable: Any, keeps_targets: bool = True) -> None:
    frame.at(node.iter)
    counted = _counted(frame.trace, iterable)
    is_counted_by_the_run = counted and counted.indices is None
    lasting = targets_used_later(frame, node) if is_counted_by_the_run and keeps_targets else []
    lengths = counted.lengths() if counted and not is_counted_by_the_run else []
    has_items = counted and lasting and counted.has(counted.start)

    def run(breaks: Target) -> None:
        frame.at(node.iter)
        if isinstance(iterable, itertools.count) and isinstance(node.iter, ast.Call):
            _count_without_end(frame, node, breaks, iterable)
        elif counted is None:
            _unroll(frame, node, breaks, protocols.iterate(frame.trace, iterable))
        elif counted.indices is None:
            _CountedLoop(frame, node, breaks, counted, counted.start, lasting).compile()
        else:
            _static_for(frame, node, breaks, counted, counted.indices)
        statements.execute_all(frame, node.orelse)

    frame.at(node)
    control.run_to_target(frame.trace, run)
    if counted and lengths and not same(tuple(lengths), tuple(counted.lengths())):
        frame.at(node)
        raise frame.trace.error(
            "this loop changes the length of the list that it goes over", "Go over a copy."
        )
    for place in lasting:
        if not is_unset(value := place.get()):
            frame.trace.heap.write(place, SetIfItRan(frame, node, place.name, value, has_items))


def _unroll(frame: Frame, node: ast.For, breaks: Target, items: Iterable[Any], done: int = 0) -> int:
    """`done` passes came before these. Returns how many there have been after them."""
    for item in items:
        check_passes(frame, node, done)
        statements.assign(frame, node.target, item)
        with frame.in_pass(node, done := done + 1, node.target):
            one_pass(frame, node, breaks)
        frame.at(node.iter)
    return done


def _count_without_end(frame: Frame, node: ast.For, breaks: Target, counter: Iterator[Any]) -> None:
    """Like `while True`: unrolled until a tensor can end it, and a loop of the graph from then on."""
    trace, exits = frame.trace, frame.trace.exits_so_far()
    items = protocols.iterate(trace, counter)
    until_an_exit = (next(items) for _ in iter(lambda: trace.exits_so_far() == exits, False))
    done = _unroll(frame, node, breaks, until_an_exit)
    start, following = next(items), next(items)
    with frame.in_pass(node, done + 1, is_rest=True):
        _CountedLoop(frame, node, breaks, _Counted(start, None, following - start, _itself), start).compile()


def _static_for(frame: Frame, node: ast.For, breaks: Target, counted: _Counted, indices: range) -> None:
    """The first pass is often unlike the others, as when a sum starts at 0. So try once more after it."""
    trace, loop = frame.trace, frame.code.span(node)
    cause, done = "it is short", 0
    for _ in range(2):
        if indices[ALWAYS_UNROLLED:] and node not in trace.unrolled:
            with trace.counting("may_unroll"), frame.in_pass(node, done + 1, is_rest=True):
                failure = failure_of(trace, _OptionalLoop(frame, node, breaks, counted, indices).compile)
            if failure is None:
                return
            cause = _cause_of(failure, trace.as_compile_error(failure).source, loop)
        done = _unroll(frame, node, breaks, map(counted.item, indices[:1]), done)
        indices = indices[1:]
    if indices[ALWAYS_UNROLLED:]:
        trace.unrolled.setdefault(node, cause)
    reason = f"The loop at line {loop.line} is being unrolled, since {trace.unrolled.get(node, cause)}."
    trace.unrolling.append((len(indices), f"{reason}\nRun that loop in plain Python, and compile its body."))
    try:
        _unroll(frame, node, breaks, map(counted.item, indices), done)
    finally:
        trace.unrolling.pop()


def _cause_of(failure: Exception, failed_at: Span, loop: Span) -> str:
    if isinstance(failure, CompileError):
        return f"otherwise {failure.headline}"
    if (failed_at.file, failed_at.line) != (loop.file, loop.line):
        return f"`{failed_at.text}` at line {failed_at.line} must be worked out for each pass"
    return "it changes a container, a shape or a Python number, or is left by its index"


class _CountedLoop(GraphLoop):
    def __init__(
        self,
        frame: Frame,
        node: ast.For,
        breaks: Target,
        counted: _Counted,
        first: Any,
        lasting: Sequence[Place] = (),
    ) -> None:
        trace, self.lasting = frame.trace, lasting
        self.counter = Entry(trace.heap.notice(Scope(Names({}))), _COUNTER)
        self.counter.set(first)

        def body(again: Target) -> None:
            index = self.counter.get()
            frame.at(node.iter)
            trace.heap.write(self.counter, index + counted.step)
            statements.assign(frame, node.target, counted.item(index))
            one_pass(frame, node, breaks, again)

        frame.at(node)

        def variables(name: str) -> Place:
            return self.counter if name == _COUNTER else frame.scope.place_of(name)

        super().__init__(
            trace, lambda: counted.has(self.counter.get()), body, breaks, bool(node.orelse), variables
        )

    def review(self, latest: Round) -> None:
        """Before the first pass, the variables that outlive the loop need no value."""
        for place in self.lasting if latest.continues else ():
            self.need_not_be_set(place, latest)


class _OptionalLoop(_CountedLoop):
    """A loop that could be unrolled. It stays a loop only if nothing that follows can tell the difference."""

    def __init__(
        self, frame: Frame, node: ast.For, breaks: Target, counted: _Counted, indices: range
    ) -> None:
        super().__init__(frame, node, breaks, counted, indices[0])
        self.indices = indices
        self.first: Round | None = None
        self.maybe_unset: set[Place] = set()
        names = bound_names([node.target])[0] if indices[UNROLLED_FOR_NUMPY:] else ()
        self.targets = [*map(frame.scope.place_of, names)]  # such as the count of a long `enumerate`
        is_plain_index = isinstance(node.target, ast.Name) and counted.item is _itself
        name = node.target.id if isinstance(node.target, ast.Name) else ""
        self.variable = (
            frame.scope.place_of(name) if is_plain_index and name not in bound_names(node.body)[0] else None
        )

    def compile(self) -> bool:
        self.entry.region = self.trace.region
        outer, self.trace.optional_since = self.trace.optional_since, self.start
        passes = self.trace.optional_passes
        self.trace.optional_passes *= len(self.indices[:MAX_UNROLLED])
        try:
            has_breaks = super().compile()
        finally:
            self.trace.optional_since, self.trace.optional_passes = outer, passes
        if self.variable is not None and not has_breaks:
            self.trace.heap.write(self.variable, self.indices[-1])
        return has_breaks

    def review(self, latest: Round) -> None:
        """The first round is the first pass, which surely runs: what it sets need not be set before."""
        if self.first is not None:
            return
        self.first, ends = latest, [*latest.continues, *latest.breaks]
        for place in {place for path in latest.continues for place in path.changes}:
            if isinstance(place, Entry) and (is_unset(place.get()) or place == self.variable):
                if any(is_unset(path.changes.get(place, MISSING)) for path in ends):
                    self.maybe_unset.add(place)
                else:
                    self.need_not_be_set(place, latest)

    def accept(self, latest: Round, head: Join) -> None:
        if not _works_on_tensors(latest.body) or not (head.is_exact or _only_forgets_sizes(head)):
            raise CannotStayLoop
        if not head.is_exact:
            self.unroll_unless_heavy(latest)
        if _counting_can_leave(latest.body, {target.label for target in self.trace.targets}):
            raise CannotStayLoop  # unrolled, Python would know which way it goes, and merge nothing
        if head.growing_lists():
            self.accept_lists(latest, head)
        for place, template in head.writes.items():
            if isinstance(template, Broken) and place not in self.maybe_unset:
                raise CannotStayLoop
            is_number = isinstance(template, Slot) and isinstance(template.type, NumberType)
            if (
                is_number
                and place not in (self.counter, self.variable, *self.targets)
                and not self.indices[UNROLLED_FOR_NUMBERS:]
            ):
                assert self.first is not None
                if all(
                    isinstance(head.read(path, place), int | float | complex) for path in self.first.continues
                ):
                    self.unroll_unless_heavy(latest)

    def unroll_unless_heavy(self, latest: Round) -> None:
        """If what follows turns out to need what unrolling would tell, the compilation starts again."""
        nodes = len(self.indices) * sum(1 for _ in latest.body.walk())
        if nodes <= MOST_NODES_UNROLLED or not self.trace.keeps_long_loops:
            raise CannotStayLoop
        self.trace.has_kept_a_long_loop = True

    def accept_lists(self, latest: Round, head: Join) -> None:
        """A list that gains as many items on each pass has a known length afterwards."""
        assert self.first is not None
        at_first = self.join([self.entry, *self.first.continues]).growing_lists()
        if not _works_on_tensors(self.first.body) and not any(each.has_operands for each in at_first):
            raise CannotStayLoop  # it may well be pure Python
        for each in head.growing_lists():
            if len(each.sides) < len(head.paths):  # each pass makes it anew
                continue
            before, at_head, *after = map(length_of, each.sides)
            gains = {end.known - at_head.known if end.unknown is at_head.unknown else None for end in after}
            gain = gains.pop() if len(gains) == 1 and not latest.breaks else None
            if gain is not None:
                each.length_after = before + gain * len(self.indices)
            if not isinstance(each.sides[0], Grown):
                has_tensors = any(isinstance(column.type, TensorType) for column in each.layout.columns)
                most = UNROLLED_FOR_LISTS if has_tensors else UNROLLED_FOR_NUMBERS
                if not self.trace.keeps_long_loops or abs(gain or 1) * len(self.indices) <= most:
                    raise CannotStayLoop
                if any(node.op == "list_get" for node in latest.body.walk()):  # which native code lacks
                    self.unroll_unless_heavy(latest)
                self.trace.has_kept_a_long_loop = True


def _only_forgets_sizes(head: Join) -> bool:
    """Whether all goes round the loop as it is, but for tensors whose sizes change."""
    given = ((value, model.type) for model, values in head.slots for value in values)
    return all(
        type(value) is Tensor
        and fits(value._type, type_)
        or not isinstance(value, Pending)
        and is_exact(value, type_)
        for value, type_ in given
    )


def _works_on_tensors(body: Region) -> bool:
    ops = {node.op for node in body.walk()}
    return any(op == "call" or op in OPS and OPS[op].kind is not Kind.SCALAR for op in ops)


def _counting_can_leave(body: Region, labels: set[int]) -> bool:
    """Whether an exit to one of these labels is under an `if` that the loop's own numbers decide."""
    counted = {param for param in body.params if isinstance(param.type, NumberType)}
    for node in body.walk():
        if node.inputs and all(value in counted or isinstance(value, Const) for value in node.inputs):
            if node.op.startswith("scalar_") or node.op == "to_number":
                counted.update(node.outputs)
            elif node.is_branch:
                if any(inner.attrs.get("label") in labels for arm in node.regions for inner in arm.walk()):
                    return True
                counted.update(value for value in node.outputs if isinstance(value.type, NumberType))
    return False
