"""Loops that stay loops in the graph.

Which variables a loop carries, and their types, is found by trying. The body is compiled from the state
before the loop; what it changes joins that state; and the body is compiled again, until nothing new joins.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core import dispatch
from msnb.core.registry import OPS
from msnb.frontend.objects.places import MISSING, Place, is_unset
from msnb.frontend.paths import control, host
from msnb.frontend.paths.control import Jump, Left, Target
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.slots import ABSENT
from msnb.frontend.paths.trace import Trace
from msnb.frontend.paths.unify import Path
from msnb.ir.graph import FALSE, TRUE, Region, Value, tick

MAX_ROUNDS = 100


class TestChangesState(BaseException):
    """A loop's test assigns, as `while (n := f()) > 0` does, so it has to move into the body."""


@dataclass
class Round:
    """One try at compiling the loop."""

    test: Region
    body: Region
    at_head: Path  # the state that the body started from
    continues: list[Path]
    breaks: list[Path]


class GraphLoop:
    def __init__(
        self,
        trace: Trace,
        test: Callable[[], Any],
        body: Callable[[Target], None],
        breaks: Target,
        has_else: bool,
        variables: Callable[[str], Place],
    ) -> None:
        self.place_named = variables
        self.trace, self.test, self.body, self.breaks, self.has_else = trace, test, body, breaks, has_else
        self.source, self.start = trace.source, tick()
        self.entry = Path(trace.region, source=trace.source)

    def compile(self) -> bool:
        """Add the loop to the graph. Returns whether any path breaks out of it."""
        with self.trace.loop_memory.inside(self):
            return self._settle()

    def _settle(self) -> bool:
        head = self.join([self.entry])
        if guess := self.trace.loop_memory.guess(self):
            head = self.join([self.entry, guess])
        for _ in range(MAX_ROUNDS):
            with self.trace.attempt() as attempt:
                attempt.is_discarded = True
                latest = self._guessed_round(head) if guess else self.one_round(head)
                if latest is None:
                    self.entry.changes.clear()
                    guess, head = None, self.join([self.entry])
                    continue
                guess = None
                self.review(latest)
                paths = [self.entry, latest.at_head, *latest.continues]
                previous, head = head, self.join(paths)
                attempt.is_discarded = not head.has_shape_of(previous)
            if not attempt.is_discarded:
                self.accept(latest, head)
                self.trace.loop_memory.keep(self, head)
                self.emit(latest, head)
                return bool(latest.breaks)
        unsettled = [place.name for place in head.writes if head.writes[place] != previous.writes.get(place)]
        what = f"`{unsettled[0]}`" if unsettled and unsettled[0] else "a variable"
        raise self.trace.error(f"the type of {what} keeps changing from one pass of this loop to the next")

    def _guessed_round(self, head: Join) -> Round | None:
        """None if the guess made a variable vary, or its type wider, that the body alone does not."""
        try:
            latest = self.one_round(
                head, unset=[place for place in self.entry.changes if is_unset(place.get())]
            )
        except Exception as error:
            if error in self.trace.limits_met:
                raise
            return None
        installed = latest.at_head.changes
        changed = {
            p for path in latest.continues for p, v in path.changes.items() if v is not installed.get(p)
        }
        by_body = self.join([self.entry, *latest.continues])
        guessed = {place for place in head.writes if not is_unset(place.get())}
        return latest if changed >= guessed and _kinds(by_body) == _kinds(head) else None

    def review(self, latest: Round) -> None:
        """Called after each round."""

    def accept(self, latest: Round, head: Join) -> None:
        """Called when the loop has settled, before it is added to the graph."""

    def need_not_be_set(self, place: Place, latest: Round) -> None:
        """The loop carries it, though it has no value before the first pass."""
        self.entry.changes[place] = ABSENT
        latest.at_head.changes.setdefault(place, ABSENT)

    def join(self, paths: Sequence[Path]) -> Join:
        return Join(self.trace, paths, self.start)

    def one_round(self, head: Join, unset: Sequence[Place] = ()) -> Round:
        """The loop carries the places in `unset`, but its first pass finds nothing in them."""
        trace, earlier_breaks = self.trace, len(self.breaks.paths)
        trace.source = self.source
        trace.loop_memory.new_round()
        with control.deeper(trace):
            trace.forget_reads()
            test = self.compile_test(head)
            trace.forget_reads()
            with control.new_target(trace) as again, trace.inside(Region(head.new_values())) as body:
                try:
                    head.install(body.params)
                    at_head = Path(Region(), None, trace.heap.changes(again.level), self.source)
                    for place in unset:
                        trace.heap.write(place, MISSING)
                    try:
                        self.body(again)
                        raise Jump(again, None, self.source)
                    except BaseException as reason:
                        control.end_region(trace, reason)
                finally:
                    trace.heap.undo()
        trace.source = self.source
        return Round(test, body, at_head, again.paths, self.breaks.paths[earlier_breaks:])

    def compile_test(self, head: Join) -> Region:
        trace = self.trace
        with trace.inside(Region(head.new_values())) as region:
            trace.heap.open()
            try:
                head.install(region.params)
                with trace.attempt() as attempt:
                    holds = self.test()
                    if trace.heap.has_changed_older(attempt.level, attempt.start):
                        raise TestChangesState
                condition = (
                    (TRUE if holds else FALSE) if isinstance(holds, bool) else dispatch.to_value(trace, holds)
                )
                region.exit = trace.exit("yield", [condition, *region.params])
            except Left:
                raise TestChangesState from None
            finally:
                trace.heap.undo()
        return region

    def emit(self, latest: Round, head: Join) -> None:
        trace, label = self.trace, tick()
        is_endless = latest.test.exit.inputs[0] is TRUE
        if _is_stuck(latest):
            _refuse_to_spin(trace, latest)
        _aim(head, latest.continues, "continue", label)
        if latest.breaks and not is_endless and not self.has_else:
            # If the breaks bring nothing that the loop does not carry anyway, it needs no block around it.
            with_breaks = self.join([*head.paths, *latest.breaks])
            if with_breaks.has_shape_of(head):
                _aim(with_breaks, latest.breaks, "break", label)
                del self.breaks.paths[-len(latest.breaks) :]
                head = with_breaks
        initial: Sequence[Value] = head.operands(self.entry)
        regions = latest.test, latest.body
        results = trace.add(trace.node("loop", initial, head.new_values(), {"label": label}, regions))
        if is_endless:
            raise Left
        head.install(results)


def _is_stuck(latest: Round) -> bool:
    """Whether a loop that is entered can never end: nothing in it can leave, or change what the test sees."""
    test, body = latest.test, latest.body
    if not set(test.params).isdisjoint(
        [test.exit.inputs[0], *(v for node in test.nodes for v in node.uses())]
    ):
        return False
    own_exits = {path.exit for path in latest.continues}
    labels = {node.attrs["label"] for node in body.walk() if node.regions and "label" in node.attrs}
    for node in (*test.walk(), *body.walk()):
        leaves = node.is_exit and node not in own_exits and node.attrs.get("label") not in labels
        acts = OPS[node.op].effect.is_visible if node.op in OPS else "graph" in node.attrs
        if acts or leaves and node.op != "yield":
            return False
    return True


def _refuse_to_spin(trace: Trace, latest: Round) -> None:
    names = [f"`{value.name}`" for value in latest.test.free_values() if value.name]
    what = " or ".join(dict.fromkeys(names)) or "anything that its condition reads"
    with trace.inside(Region(latest.body.params)) as body:
        host.raise_when_run(trace, RuntimeError(f"this loop can never end: its body does not change {what}"))
        latest.body.nodes[:0] = body.nodes


def _kinds(join: Join) -> dict[Place, object]:
    writes = [(place, template) for place, template in join.writes.items() if not is_unset(place.get())]
    return {place: getattr(template, "type", type(template)) for place, template in writes}


def _aim(join: Join, paths: Sequence[Path], op: str, label: int) -> None:
    control.carry(join, paths)
    for path in paths:
        assert path.exit is not None
        path.exit.op, path.exit.attrs = op, {"label": label}
