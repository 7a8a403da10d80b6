"""Building an `if` from two finished arms, one result at a time."""

from __future__ import annotations

from msnb.ir.builder import Builder
from msnb.ir.graph import FALSE, TRUE, Node, Region, Unset, Value
from msnb.ir.types import common_type
from msnb.passes import flags


class Branch:
    def __init__(self, builder: Builder, condition: Value) -> None:
        self.builder, self.condition = builder, condition
        self.arms = Region(), Region()
        self._results: dict[tuple[Value, Value], Value] = {}
        self._known_flags: dict[bool, Value] = {}

    def result(self, then: Value | None, otherwise: Value | None, name: str | None = None) -> Value:
        """The value that is `then` or `otherwise` after the `if`. None is for an arm that has none."""
        present = then or otherwise
        assert present is not None
        if then is otherwise:
            return present
        then, otherwise = then or Unset(present.type), otherwise or Unset(present.type)
        type_ = common_type(then.type, otherwise.type)
        assert type_ is not None
        return self._results.setdefault((then, otherwise), Value(type_, name or then.name or otherwise.name))

    def flag(self, then: Value, otherwise: Value, name: str | None = None) -> Value:
        """Like `result`. A flag that only tells which arm ran is the condition itself."""
        if {then, otherwise} != {TRUE, FALSE}:
            return self.result(then, otherwise, name)
        if (then is TRUE) not in self._known_flags:
            holds = flags.as_flag(self.builder, self.condition)
            self._known_flags[then is TRUE] = holds if then is TRUE else flags.negation(self.builder, holds)
        return self._known_flags[then is TRUE]

    def node(self) -> Node:
        for side, arm in enumerate(self.arms):
            arm.exit = self.builder.exit("yield", [pair[side] for pair in self._results])
        return self.builder.node("if", [self.condition], self._results.values(), regions=self.arms)
