"""Checkpoints: a loop inside `recompute` becomes a loop over segments, around a loop over one's passes.

The forward pass then saves only the variables at the start of each segment. The backward pass runs a segment
again, saving as usual, and goes back over it, from the last segment to the first.

Nobody need know how many passes there will be: each segment is longer than the one before by the same `step`.
After n passes there are about sqrt(2 n / step) of them, and the longest has about sqrt(2 n step) passes. With
a step of a checkpoint's bytes over those of a pass, the two take the same memory.
"""

from __future__ import annotations

from collections.abc import Iterable

from msnb.core.record import Trait, has_trait
from msnb.ir.builder import Builder, substitute
from msnb.ir.graph import FALSE, Const, Node, Region, Value, tick
from msnb.ir.source import NOWHERE
from msnb.ir.types import BOOL, INT, TensorType
from msnb.passes.branches import Branch
from msnb.primitives.containers.stacks import ITEM_BYTES

GUESSED_SIZE = 32
"""Of an axis whose size is known only when the graph runs."""


class Segments(Builder):
    """`outer` gives what `loop` does. Its body runs `inner`, whose last variable counts the passes."""

    def __init__(self, loop: Node) -> None:
        super().__init__()
        self.stand_in_for(loop)
        self.source = NOWHERE  # the counting is in no line of the user's
        self.step, label = Value(INT, "step"), tick()
        outputs = (*loop.outputs, Value(INT, "length"), Value(BOOL, "unfinished"))
        with self.inside(Region(tuple(map(Value.fresh, outputs)))) as test:
            test.exit = self.exit("yield", [test.params[-1], *test.params])
        with self.inside(Region(tuple(map(Value.fresh, outputs)))) as body:
            *variables, length, _ = body.params
            self.inner = self._segment(loop, variables, length)
            *variables, self.passes = self.add(self.inner)
            longer = self.apply("scalar_add", length, self.step)
            is_full = self.apply("scalar_eq", self.passes, length)
            longer.name, is_full.name = (value.name for value in outputs[-2:])
            body.exit = self.exit("continue", [*variables, longer, is_full], label)
        inputs = (*loop.inputs, self.step, Const(True))
        self.outer = loop.but(inputs=inputs, outputs=outputs, attrs={"label": label}, regions=(test, body))

    def _segment(self, loop: Node, variables: list[Value], length: Value) -> Node:
        """The loop's test may have effects, so it runs only where the segment has room for another pass."""
        old_test, old_body = loop.regions
        with self.inside(Region((*old_test.params, count := Value(INT, "passes")))) as test:
            branch = Branch(self, self.apply("scalar_lt", count, length))
            branch.condition.name = "has_room"
            condition, *tested = old_test.exit.inputs
            branch.arms[0].nodes += old_test.nodes
            stop = Const(False) if condition.type == BOOL else FALSE
            results = [*map(branch.result, [condition, *tested], [stop, *old_test.params])]
            self.add(branch.node())
            test.exit = self.exit("yield", [*results, count])
        with self.inside(Region((*old_body.params, count := count.fresh()), [*old_body.nodes])) as body:
            body.exit = old_body.exit.but(
                inputs=(*old_body.exit.inputs, self.apply("scalar_add", count, Const(1)))
            )
        outputs = map(Value.fresh, (*loop.outputs, count))
        return self.node("loop", [*variables, Const(0)], outputs, loop.attrs, (test, body)).but(
            source=loop.source
        )

    def with_passes_known(self, copy: Node) -> Node:
        """The second run makes as many passes as the first. Rounding could make the test say otherwise."""
        old, body = copy.regions
        self.stand_in_for(copy)
        self.source = NOWHERE
        with self.inside(Region(old.params, [*old.nodes])) as test:
            more = self.apply("scalar_lt", old.params[len(self.inner.outputs) - 1], self.passes)
        test.exit = old.exit.but(inputs=(more, *old.exit.inputs[1:]))
        return copy.but(regions=(test, body))

    def with_step_chosen(self, forward: Node, backward: Iterable[Node]) -> Node:
        """Once `outer` has been reversed, the pushes show what a checkpoint and a pass take."""
        copies = [each for node in backward for each in node.walk() if each.copy_of == self.inner.uid]
        checkpoint = _bytes_pushed(forward.regions[1].nodes, set(forward.regions[1].params))
        one_pass = sum(
            _bytes_pushed(each.walk(), each.defined_values()) for n in copies for each in n.regions
        )
        step = Const(max(1, round((checkpoint + ITEM_BYTES) / (one_pass + ITEM_BYTES))))
        return substitute(Region((), [forward]), {self.step: step}).nodes[0]


def _bytes_pushed(nodes: Iterable[Node], own: set[Value]) -> int:
    """Of the values that are new each time. A weight is only pointed to."""
    pushed = [
        value for node in nodes if has_trait(node, Trait.PUSHES) for value in node.inputs if value in own
    ]
    return sum(ITEM_BYTES + _bytes_of(value) for value in pushed)


def _bytes_of(value: Value) -> int:
    if not isinstance(value.type, TensorType):
        return 0
    known = TensorType(
        value.type.dtype, tuple(GUESSED_SIZE if size is None else size for size in value.type.shape)
    )
    return (known.size or 0) * known.dtype.itemsize
