"""The views that NumPy makes between native calls, and how each lies, so that a call can take it as it is."""

from __future__ import annotations

from collections.abc import Iterable

from msnb.backends.interface import Support
from msnb.backends.llvm.lowerings.support import support_for
from msnb.backends.llvm.lowerings.table import form_of
from msnb.backends.llvm.lowerings.translator import Translator
from msnb.backends.llvm.plans.views import View, new_view
from msnb.core.record import Trait, has_trait, is_view
from msnb.ir.graph import Const, Node, Value


class SharedViews:
    """It supposes that the tensor behind a view is in C's order. Each call checks that."""

    def __init__(self) -> None:
        self.makers: dict[Value, Node] = {}
        self.pushes: dict[int | None, Node] = {}  # by uid
        self.pushed_as: dict[Value, Value] = {}

    def add(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if is_view(node) and all(isinstance(each, Const) for each in node.inputs[1:]):
                if support_for(node) is not Support.NONE:
                    self.makers[node.outputs[0]] = node
            elif has_trait(node, Trait.PUSHES):
                self.pushes[node.uid] = node
            elif has_trait(node, Trait.POPS) and (push := self.pushes.get(node.forward)):
                pairs = zip(node.outputs[1:], push.inputs[1:])
                self.pushed_as.update((popped, given) for popped, given in pairs if popped.type == given.type)

    def forget(self, nodes: Iterable[Node]) -> None:
        """Native code makes these, and what it hands over is in C's order."""
        for value in (value for node in nodes for value in node.outputs):
            self.makers.pop(value, None)

    def maker_of(self, value: Value) -> Node | None:
        return self.makers.get(value) if self.view_of(value) else None

    def view_of(self, value: Value) -> View | None:
        """None if it is no view, as after a `reshape` that has to copy."""
        chain: list[Node] = []
        while node := self.makers.get(self.pushed_as.get(value, value)):
            chain.append(node)
            value = node.inputs[0]
        view = None
        for node in reversed(chain):
            plan = Translator(vector_bytes=32, declarations=set())  # the lowerings know the strides
            source = plan.values[node.inputs[0]] = view or new_view(*form_of(node.inputs[0].type))
            [result] = plan.results_of(node)
            view = result if result.buffer is source.buffer else None
        return view
