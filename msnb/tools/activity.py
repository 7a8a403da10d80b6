"""What flows through each layer in one run: shapes, FLOPs, statistics, and dead or saturated units."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.backends.describing import numbers_in
from msnb.backends.statistics import Statistics
from msnb.core import dispatch
from msnb.core.data import Array
from msnb.core.record import Kind, Trait, has_trait, kind_of_node
from msnb.ir import dtypes
from msnb.ir.graph import GradientBy, Mark, Node, Value
from msnb.ir.scope import Output
from msnb.primitives import OPS
from msnb.tools.layer_tree import LayerCall
from msnb.tools.replay import MarkWatcher, Replay

FLAT = 0.04
"""Of an activation's steepest slope. A sigmoid is this flat below 0.01 and above 0.99, a tanh beyond 0.98."""


@dataclass
class Units:
    """Of a layer's activation functions."""

    fired: dict[tuple[object, int], Array] = field(default_factory=dict)  # for each, the units ever not 0
    examples: int = 0  # how many chances each unit had
    flat: int = 0  # elements on a flat part,
    curved: int = 0  # of all that went through an activation which has some

    def rectified(self, key: object, array: Array) -> None:
        """A unit is a channel of an image, and otherwise a place on the last axis."""
        if array.ndim and array.size:
            axis = 1 if array.ndim > 3 else array.ndim - 1
            fired = (array != 0).any(tuple(other for other in range(array.ndim) if other != axis))
            self.fired[key, fired.size] = fired | self.fired.get((key, fired.size), False)
            self.examples += array.size // fired.size

    @property
    def dead(self) -> float | None:
        return float(1 - np.concatenate([*self.fired.values()]).mean()) if self.fired else None

    @property
    def saturated(self) -> float | None:
        return self.flat / self.curved if self.curved else None


def _slope(node: Node, x: Array) -> Array:
    """By the operation's own gradient rule."""
    op, operand = OPS[node.op], dispatch.wrap_data(x)
    ones = dispatch.wrap_data(np.ones_like(x))
    [slope] = op.backward([0], ones, op(operand), [operand], node.attrs)
    return np.asarray(abs(slope.asnumpy()))


def _is_product(node: Node) -> bool:
    """A matrix product or a convolution, which are all that papers and other counters count."""
    return OPS[node.op].linear_in_each > 1 and kind_of_node(node) is not Kind.ELEMENTWISE


class Activity(MarkWatcher):
    """Making one runs the call."""

    def __init__(self, replay: Replay) -> None:
        super().__init__(replay.as_written)
        self.tree = replay.tree
        self.shapes = defaultdict[LayerCall, dict[int, tuple[int, ...]]](dict)  # by position
        self.outputs, self.gradients = (defaultdict[LayerCall, Statistics](Statistics) for _ in range(2))
        self.whole_gradients = defaultdict[Value, Statistics](Statistics)  # by an input or a Parameter
        self.units = defaultdict[LayerCall, Units](Units)
        self.products, self.other_flops = Counter[Node](), Counter[Node]()
        self._uses = Counter(v for node in self.graph.nodes() if node.forward is None for v in node.inputs)
        self._counted_for = functools.cache(self._owner_of_activation)
        replay.run(self)

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        results = super().apply(node, operands)
        if results and (cost := OPS[node.op].cost):  # by the real shapes, since a type may leave a size open
            shapes = [getattr(data, "shape", ()) for data in (results[0], *operands)]
            (self.products if _is_product(node) else self.other_flops)[node] += cost(*shapes, **node.attrs)
        if has_trait(node, Trait.RECTIFIES | Trait.SATURATES) and (layer := self._counted_for(node)):
            units, x = self.units[layer], np.asarray(operands[0])
            if has_trait(node, Trait.RECTIFIES):
                units.rectified(node, np.asarray(results[0]))
            else:
                units.flat += int((_slope(node, x) < FLAT * _slope(node, np.zeros((), x.dtype))).sum())
                units.curved += x.size
        return results

    def _owner_of_activation(self, node: Node) -> LayerCall | None:
        """In `ops.relu(self.fc(x))` the units are those of `fc`. The sigmoid inside a SiLU has none."""
        layer, [x] = self.tree.around(node.scope), node.inputs
        is_leaf = layer is not None and not layer.children
        if node.forward is not None:
            return None
        if is_leaf and layer in self._givers(node.outputs[0]):
            return layer
        if has_trait(node, Trait.SATURATES) and (self._uses[x] > 1 or is_leaf and layer and not layer.refs()):
            return None
        siblings = [each for each in self._givers(x) if each.parent is layer]
        return siblings[-1] if siblings else layer

    def _givers(self, value: Value) -> list[LayerCall]:
        layers = (self.tree.giver_of(mark) for mark in value.marks if isinstance(mark, Output))
        return [layer for layer in layers if layer]

    def saw(self, mark: Mark, data: Any) -> None:
        if (array := numbers_in(data)) is None:
            return
        subject = mark.primal if isinstance(mark, GradientBy) else mark
        if isinstance(subject, Value):
            self.whole_gradients[subject].add(array)
        elif (layer := self.tree.giver_of(subject)) is None:
            return
        elif isinstance(mark, GradientBy):
            self.gradients[layer].add(array)
        else:
            self.shapes[layer].setdefault(mark.position, array.shape)
            if dtypes.is_inexact(array.dtype) and mark.position == 0:
                self.outputs[layer].add(array)
                if _clips(layer) and not array.all():
                    self.units[layer].rectified(layer, array)


def _clips(layer: LayerCall) -> bool:
    """Whether it is an activation that is written with comparisons, as ReLU6 is."""
    nodes = [node for node in layer.nodes if node.forward is None]
    if layer.children or not all(kind_of_node(node) is Kind.ELEMENTWISE for node in nodes):
        return False
    return any(OPS[node.op].gradient is None for node in nodes) and not any(
        has_trait(node, Trait.RECTIFIES) for node in nodes
    )
