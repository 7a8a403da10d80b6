"""The values that branches and loops hand on to one another, and that must therefore be held alike."""

from __future__ import annotations

from collections.abc import Iterable

from msnb.ir.graph import Const, Node, Value


class Families:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._elder: dict[Value, Value] = {}
        for node in (each for outer in nodes for each in outer.walk()):
            for index, result in enumerate(node.outputs if node.regions else ()):
                variables = [region.params[index] for region in node.regions] if node.repeats else []
                for value in (*node.sources(index), *variables):
                    self.join(result, value)
            for pair in zip(node.outputs, node.inputs) if node.op == "Depend" else ():
                self.join(*pair)

    def of(self, value: Value) -> Value:
        """The one member that stands for its family."""
        while value in self._elder:
            value = self._elder[value]
        return value

    def join(self, a: Value, b: Value) -> bool:
        """Whether they were apart. A constant may serve many families, and joins none."""
        a, b = self.of(a), self.of(b)
        if a is b or isinstance(a, Const) or isinstance(b, Const):
            return False
        self._elder[b] = a
        return True
