"""Finite differences, which check gradients by a way that uses no gradient rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.nodes import writes
from msnb.core import dispatch
from msnb.core.data import Rows
from msnb.core.gradients import dense
from msnb.core.parameter import array_of, store
from msnb.core.record import Trait
from msnb.ir import dtypes
from msnb.ir.graph import Graph, Node
from msnb.primitives import OPS, Kind, Parameter

STEPS = (1e-7, 1e-5, 1e-3, 1e-2)
"""The small ones suit float64. The large ones suit a user's kernel that rounds to float32."""

TOLERANCE = 2e-3
SAMPLES = 3  # runs of each node that are kept, to check its rule on


def is_float(data: Any) -> bool:
    return isinstance(data, np.ndarray | np.generic) and dtypes.is_float(data.dtype)


def widened(thing: Any) -> Any:
    """An operand or an attribute, with float64 in place of any narrower float."""
    if isinstance(thing, np.dtype | str) and str(thing) in ("bfloat16", "float16", "float32"):
        return "float64" if isinstance(thing, str) else np.dtype(np.float64)
    return np.asarray(thing, np.float64) if is_float(thing) else thing


def run_wide(node: Node, operands: Sequence[Any]) -> Sequence[Any]:
    op, given = OPS[node.op], [*map(widened, operands)]
    if "call" in node.attrs:  # a user's kernel is held to the types that it was compiled for
        types: list[Any] = [value.type for value in node.operands]
        given = [np.asarray(x, type_.dtype) if is_float(x) else x for x, type_ in zip(operands, types)]
    results = op.run(*given, **{name: widened(each) for name, each in node.attrs.items()})
    return results if op.several else (results,)


def weighted_sum(results: Sequence[Any], weights: Mapping[int, Any]) -> float:
    arrays = {i: results[i].values if isinstance(results[i], Rows) else results[i] for i in weights}
    return float(sum(np.sum(widened(arrays[index]) * weight) for index, weight in weights.items()))


def matches_slope(function: Callable[[Any], float], gradient: Any, random: Any) -> bool | None:
    """Whether `function(nudge)` changes as `gradient` says. None if it has a corner here.

    Errors can cancel in one direction. So it tries straight uphill, and then two directions at random.
    """
    signs = [np.where(gradient < 0, -1, 1), *(random.choice([-1, 1], gradient.shape) for _ in range(2))]
    verdicts = {_matches_along(function, gradient, s * random.uniform(0.5, 1.5, np.shape(s))) for s in signs}
    return False if False in verdicts else None if None in verdicts else True


def _matches_along(function: Callable[[Any], float], gradient: Any, direction: Any) -> bool | None:
    terms = widened(gradient) * direction
    claimed, middle = float(np.sum(terms)), function(0 * direction)
    tolerance = max(TOLERANCE, 10 * float(np.finfo(gradient.dtype).eps))
    allowed = tolerance * float(np.linalg.norm(terms.ravel())) + 1e-7 * (abs(middle) + 1)
    is_smooth = False
    for step in STEPS:
        right = (function(step * direction) - middle) / step
        left = (middle - function(-step * direction)) / step
        if abs((left + right) / 2 - claimed) <= allowed:
            return True
        is_smooth |= abs(left - right) <= abs((left + right) / 2 - claimed) / 2
    return False if is_smooth else None


def _is_users_mark(node: Node) -> bool:
    """Whether it has a user's rule and no kernel to check that against: other nodes compute its results."""
    return (op := OPS.get(node.op)) is not None and Trait.IDENTITY | Trait.USERS_GRADIENT in op.traits


class Nudger(Evaluator):
    """Runs a graph in float64, with one argument nudged.

    What cuts a gradient by design (a comparison, `stop_gradient`, a write, a Python node) is held at the
    value that it had in a first, plain run. So the slope is the one that the gradient should have.
    """

    def __init__(self, graph: Graph, args: Sequence[Any]) -> None:
        super().__init__(graph)
        self.args, self.held = args, list[Any]()
        self.samples: dict[Node, list[list[Any]]] = {}
        self.replay: Iterator[Any] | None = None
        self.nudged: tuple[Any, Any] = None, None
        # A `bprop`'s forward code sits behind `stop_gradient`, and its true slope is what we are after.
        self.own_rules = [node for node in graph.nodes() if _is_users_mark(node)]
        self.behind_rules = {v for node in self.own_rules for v in node.inputs[: node.attrs["inputs"]]}
        self.results = self.run(self._fresh_args())

    def _fresh_args(self) -> list[Any]:
        return [Parameter(each) if isinstance(each, Parameter) else each for each in self.args]

    def nudging(self, position: int, nudge: Any) -> list[Any]:
        args = self._fresh_args()
        self.replay, self.nudged = iter(self.held), (args[position], nudge)
        if isinstance(args[position], Parameter):
            store(args[position], np.asarray(array_of(args[position]) + nudge))
        else:
            args[position] = np.asarray(args[position] + nudge)
        return self.run(args)

    def _cuts_gradient(self, node: Node) -> bool:
        if node.op == "stop_gradient":
            return node.inputs[0] not in self.behind_rules
        has_floats = any(
            dtypes.is_float(getattr(value.type, "dtype", dtypes.float64)) for value in node.outputs
        )
        is_smooth = OPS[node.op].gradient is not None and has_floats and not writes(node, Trait.WHOLE)
        return not is_smooth and OPS[node.op].kind is not Kind.STACK

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        if self.replay is None:
            results = super().apply(node, operands)
            if self._cuts_gradient(node):
                self.held.append(results)
            elif len(kept := self.samples.setdefault(node, [])) < SAMPLES:
                kept.append(operands)
            return results
        if not self._cuts_gradient(node):
            return run_wide(node, operands)
        results = next(self.replay)
        if writes(node, Trait.WHOLE):  # a Parameter's gradient sums all its reads, later ones too
            target, nudge = self.nudged
            return super().apply(node, [operands[0], results[0] + (nudge if operands[0] is target else 0)])
        return list(results)

    def wrong_rule(self) -> Node | None:
        """The first node whose rule does not fit its own kernel, at the values that it had in the run."""
        for node, samples in self.samples.items():
            is_plain = OPS[node.op].kind not in (Kind.STACK, Kind.STATE) and not _is_users_mark(node)
            if is_plain and OPS[node.op].gradient and not all(_rule_fits(node, each) for each in samples):
                return node
        return None


def _rule_fits(node: Node, operands: list[Any]) -> bool:
    op, random = OPS[node.op], np.random.default_rng(0)
    raw = op.run(*operands, **node.attrs)
    results = raw if op.several else (raw,)
    weights = {i: random.uniform(0.5, 1.5, x.shape) for i, x in enumerate(results) if is_float(x)}
    wanted = [index for index, each in enumerate(operands) if is_float(each)]
    if not weights or not wanted:
        return True
    out = tuple(map(dispatch.wrap_data, results))
    g = tuple(
        dispatch.wrap_data(np.asarray(weights[i], x.dtype)) if i in weights else None
        for i, x in enumerate(results)
    )
    given = [*map(dispatch.wrap_data, operands)]
    parts = op.backward(wanted, g if op.several else g[0], out if op.several else out[0], given, node.attrs)
    for index, part in zip(wanted, parts):

        def nudged(nudge: Any, index: int = index) -> float:
            moved = [*operands[:index], np.asarray(operands[index] + nudge), *operands[index + 1 :]]
            return weighted_sum(run_wide(node, moved), weights)

        gradient = np.zeros_like(operands[index]) if part is None else dense(part).asnumpy()
        if matches_slope(nudged, gradient, random) is False:
            return False
    return True
