"""`while`: unrolled while Python can decide it, and a loop of the graph when tensors do."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core.record import effect_of
from msnb.frontend.objects.places import MISSING, Place, is_unset
from msnb.frontend.paths import control
from msnb.frontend.paths.control import Jump, Target
from msnb.frontend.paths.graph_loops import GraphLoop, Round, TestChangesState
from msnb.frontend.paths.trace import Frame
from msnb.frontend.syntax import expressions, loops, statements
from msnb.frontend.syntax.loop_targets import SetIfItRan, set_and_used_later

MAX_UNROLLED_AFTER_FAILURE = 1_000


def while_statement(frame: Frame, node: ast.While) -> None:
    def run(breaks: Target) -> None:
        with frame.trace.counting("repeating"):
            _while(frame, node, breaks, lasting=lasting)
        statements.execute_all(frame, node.orelse)

    lasting = _Lasting(set_and_used_later(frame, node))
    control.run_to_target(frame.trace, run)
    for place in lasting.places if not isinstance(lasting.is_entered, bool) else ():
        if not is_unset(value := place.get()):
            frame.trace.heap.write(place, SetIfItRan(frame, node, place.name, value, lasting.is_entered))


@dataclass
class _Lasting:
    """The variables that a `while` is the first to set and that outlive it, and whether it is entered."""

    places: list[Place]
    is_entered: Any = True

    def ask_the_graph(self, frame: Frame, node: ast.While) -> None:
        """The test is made an extra time, unless that could be noticed."""
        with frame.trace.attempt() as attempt:
            holds = expressions.condition(frame, node.test)
            nodes = attempt.region.walk()
            acts = any(each.callee or effect_of(each).is_visible for each in nodes)
            attempt.is_discarded = acts or frame.trace.heap.has_changed_older(attempt.level, attempt.start)
        self.places, self.is_entered = ([], True) if attempt.is_discarded else (self.places, holds)


def _while(
    frame: Frame,
    node: ast.While,
    breaks: Target,
    failure: Exception | None = None,
    done: int = 0,
    lasting: _Lasting | None = None,
) -> None:
    """Unroll while the test is static. Once a tensor has a say, take that pass back and make a loop."""
    trace, passes = frame.trace, 0

    def the_rest() -> None:
        with frame.in_pass(node, done + 1, is_rest=True):
            _graph_while(frame, node, breaks, lasting.places if lasting and not done else [])

    holds, is_clean = _static_test(frame, node)
    if holds is None and lasting and lasting.places:
        lasting.ask_the_graph(frame, node)
    while holds:
        loops.check_passes(frame, node, passes := passes + 1)
        if failure and (passes > MAX_UNROLLED_AFTER_FAILURE or isinstance(node.test, ast.Constant)):
            raise failure
        with trace.attempt() as attempt:
            with frame.in_pass(node, done + 1):
                loops.one_pass(frame, node, breaks)
            after = _static_test(frame, node)
            tensor_decides = after[0] is None or after[0] and trace.exits_so_far() != attempt.exits
            attempt.is_discarded = bool(tensor_decides and is_clean and not failure) and not (
                trace.heap.has_advanced_an_iterator(attempt.level, attempt.start)
            )
        if not attempt.is_discarded:
            (holds, is_clean), done = after, done + 1
        elif (failure := loops.failure_of(trace, the_rest)) is None:
            return
    if holds is None and failure:
        the_rest()
    elif holds is None and (failure := loops.failure_of(trace, the_rest)):
        _unroll_if_constant(frame, node, breaks, failure, done)


def _unroll_if_constant(frame: Frame, node: ast.While, breaks: Target, failure: Exception, done: int) -> None:
    """The test may be on tensors that are constants. Those do not usually unroll a loop, but they can."""
    trace = frame.trace
    repeating, trace.repeating = trace.repeating, 0
    try:
        with trace.attempt() as attempt:
            attempt.is_discarded = True
            if _static_test(frame, node)[0] is None:
                raise failure
        _while(frame, node, breaks, failure, done)
    finally:
        trace.repeating = repeating


def _static_test(frame: Frame, node: ast.While) -> tuple[bool | None, bool]:
    """The test's value, or None if a tensor decides it; and whether running it again would do no harm."""
    trace = frame.trace
    with trace.attempt() as attempt:
        holds = expressions.condition(frame, node.test)
        attempt.is_discarded = not isinstance(holds, bool)
        is_clean = not attempt.region.nodes and not trace.heap.has_changed_older(attempt.level, attempt.start)
    return holds if isinstance(holds, bool) else None, is_clean


def _graph_while(frame: Frame, node: ast.While, breaks: Target, lasting: Sequence[Place]) -> None:
    trace = frame.trace

    def test() -> Any:
        return expressions.condition(frame, node.test)

    def finish() -> None:
        statements.execute_all(frame, node.orelse)
        raise Jump(breaks, None, frame.code.span(node))

    def test_then_body(again: Target) -> None:
        control.branch(trace, test(), lambda: None, finish)
        loops.one_pass(frame, node, breaks, again)

    frame.at(node)
    body, variables = functools.partial(loops.one_pass, frame, node, breaks), frame.scope.place_of
    try:
        loop = _WhileLoop(trace, test, body, breaks, bool(node.orelse), variables)
        loop.lasting = lasting
        loop.compile()
    except TestChangesState:
        frame.at(node)
        GraphLoop(trace, lambda: True, test_then_body, breaks, True, variables).compile()


class _WhileLoop(GraphLoop):
    lasting: Sequence[Place] = ()

    def review(self, latest: Round) -> None:
        """What outlives the loop needs no value before it, if every pass sets it."""
        ends = [*latest.continues, *latest.breaks]
        for place in self.lasting if latest.continues else ():
            if not any(is_unset(path.changes.get(place, MISSING)) for path in ends):
                self.need_not_be_set(place, latest)
        self.lasting = ()
