"""Each gradient rule against the slope of its own operation, at the values that it had in the run.

In the whole gradient a small term hides behind a large one, and two wrong rules can cancel. Here neither can.
"""

from __future__ import annotations

import contextlib
import functools
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from msnb.backends.describing import describe
from msnb.core import dispatch
from msnb.core.data import Array
from msnb.core.gradients import dense
from msnb.core.record import Kind, Trait, has_trait
from msnb.core.rules.forward import UsersRule
from msnb.frontend.interpreter import Interpreter
from msnb.frontend.objects import source
from msnb.frontend.program import compiling
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.passes.autodiff import differentiate
from msnb.primitives import OPS
from msnb.tools.checker.differences import (
    BANDS,
    Comparison,
    Function,
    Verdict,
    Weights,
    random_weights,
    unit_weights,
)
from msnb.tools.checker.nudging import Nudger, Sample, is_mark
from msnb.tools.checker.outcomes import LISTED
from msnb.tools.checker.rounding import SHAKES, as_reals, epsilon, is_float, run_wide, shake_own, widened
from msnb.tools.checker.subject import run_graph

USERS_SAMPLES, OWN_SAMPLES = 4, 2
"""How many runs are checked of each rule on a line of the user's, and of each of msnb's own operations."""

LINES_SHOWN = 12


def name_of(node: Node) -> str:
    host = node.attrs.get("call", node.attrs.get("rule"))
    return str(getattr(host, "label", node.op))


def wrong_rules(nudger: Nudger, active: Collection[Value], is_thorough: bool) -> dict[str, str]:
    """By name, what is wrong with each. Unless `is_thorough`, it takes a few runs of each, and no hooks."""
    found, checked = dict[str, str](), Counter[object]()
    for node, samples in nudger.samples.items():
        is_users = has_trait(node, Trait.USERS_GRADIENT)
        wanted = [i for i in _operands_of(node, samples[0]) if node.operands[i] in active]
        if not wanted or not is_thorough and _is_hook(node, nudger):
            continue
        key = (name_of(node), node.source, node.scope) if is_users else (node.op, *wanted)
        for sample in [*samples[:1], *samples[:0:-1]]:
            checked[key] += 1
            is_due = is_thorough or checked[key] <= (USERS_SAMPLES if is_users else OWN_SAMPLES)
            if is_due and name_of(node) not in found and (fault := _Trial(nudger, sample, wanted).fault()):
                found[name_of(node)] = fault
    return found


def untried_rules(nudger: Nudger) -> dict[str, str]:
    """The user's rules under `vmap`, which cannot be tried alone."""
    marks = (mark for mark, entries in nudger.marks.items() if min(entries, default=0) < 0)
    return {name_of(mark): _about(mark, "may be at fault") for mark in marks}


def _about(node: Node, verdict: str) -> str:
    lines = [f"The rule of `{name_of(node)}` {verdict}. It is used here:", node.source.excerpt()]
    return "\n".join([*lines, *_source_of(node.attrs.get("rule"))])


def _operands_of(node: Node, sample: Sample) -> list[int]:
    if is_mark(node):
        return sorted(index for index in sample.entries if index >= 0 and is_float(sample.operands[index]))
    if OPS[node.op].kind in (Kind.STACK, Kind.LIST, Kind.STATE):
        return []
    return [index for index, each in enumerate(sample.operands) if is_float(each)]


def _is_hook(node: Node, nudger: Nudger) -> bool:
    """It hands its inputs on, and may do what it likes with gradients other than those of the run."""
    inputs = {stop.outputs[0] for stop in nudger.marks.get(node, {}).values()}
    return is_mark(node) and inputs.issuperset(node.inputs[node.attrs["inputs"] :])


class _Trial:
    """One rule, on one run of its node."""

    def __init__(self, nudger: Nudger, sample: Sample, wanted: list[int]) -> None:
        self.nudger, self.sample, self.wanted = nudger, sample, wanted
        self.node, self.operands = sample.visit[0], sample.operands
        self.op = OPS[self.node.op]
        results = self.op.run(*self.operands, **self.node.attrs)
        self.results = results if self.op.several else (results,)

    def fault(self) -> str | None:
        random = np.random.default_rng(0)
        weights = {
            i: _with_both_signs(random_weights(x, random)) for i, x in enumerate(self.results) if is_float(x)
        }
        if not weights or not (fault := self._fault_with(weights)):
            return None
        # Ones make plainer numbers, if they too show the fault.
        if plain := self._fault_with(unit_weights(weights)):
            fault, incoming = plain, "an incoming gradient of ones"
        else:
            [first, *others] = weights.values()
            is_short = first.size <= LISTED and not others
            incoming = (
                f"the incoming gradient {describe(first)}" if is_short else "a random incoming gradient"
            )
            incoming += " (with ones it is right)"
        argument, numbers = fault
        return f"{_about(self.node, 'is wrong')}\nWith {incoming}, for {argument} {numbers}."

    def _fault_with(self, weights: Weights) -> tuple[str, str] | None:
        gradients = self._gradients(self.operands, self.results, weights)
        is_users = has_trait(self.node, Trait.USERS_GRADIENT)
        for index, gradient in gradients.items():
            function = Function(functools.partial(self._nudged, index), self.operands[index], weights)
            name = self.node.operands[index].name
            argument = f"its input {index + 1}" + (f" (`{name}`)" if name else "")
            for bad in np.flatnonzero(~np.isfinite(as_reals(gradient)))[: LISTED if is_users else 0]:
                if function.is_smooth(bad):
                    at, gives = (describe(each.flat[bad]) for each in (function.point, as_reals(gradient)))
                    return argument, f"where that is {at}, it gives {gives}, and the slope is finite"
            spreads = functools.partial(self._spreads, index, gradient, weights)
            comparison = Comparison(function, gradient, spreads, BANDS if is_users else 0)
            if comparison.verdict is Verdict.WRONG:
                return argument, "{}, it gives {}, and the slope is {}".format(*comparison.in_words())
        return None

    def _nudged(self, index: int, nudge: Any, seed: int) -> Sequence[Any]:
        if is_mark(self.node):
            return self.nudger.nudging_inside(self.sample, index, nudge, seed)
        moved = [*self.operands]
        moved[index] = np.asarray(widened(moved[index]) + nudge)
        return run_wide(self.node, moved, seed)

    def _gradients(
        self, operands: Sequence[Any], results: Sequence[Any], weights: Weights
    ) -> dict[int, Array]:
        """Nothing, if the rule raises. Whether the gradient needs it, and so raises too, is checked apart."""
        for apply in (self._apply_eagerly, self._apply_compiled):
            with contextlib.suppress(Exception):
                parts = apply(operands, results, weights)
                break
        else:
            return {}
        return {
            index: np.zeros_like(operands[index]) if part is None else dense(part).asnumpy()
            for index, part in zip(self.wanted, parts)
        }

    def _apply_eagerly(self, operands: Sequence[Any], results: Sequence[Any], weights: Weights) -> list[Any]:
        op, out = self.op, tuple(map(dispatch.wrap_data, results))
        g = tuple(dispatch.wrap_data(weights[i]) if i in weights else None for i in range(len(out)))
        incoming, result = (g, out) if op.several else (g[0], out[0])
        return op.backward(
            self.wanted, incoming, result, [*map(dispatch.wrap_data, operands)], self.node.attrs
        )

    def _apply_compiled(self, operands: Sequence[Any], _: Sequence[Any], weights: Weights) -> list[Any]:
        """The only way for a rule that was defined inside compiled code."""
        params, outputs = tuple(Value(each.type) for each in self.node.inputs), self.node.outputs
        body = Region(params, [self.node.but(inputs=params)], Node("return", outputs))
        alone = Graph("rule", body, tuple(each.type for each in outputs))
        with compiling(trace := Interpreter()):
            seeds = [Value(outputs[index].type) for index in weights]
            graph = differentiate(alone, [params[index] for index in self.wanted], seeds, [*weights])
        parameters = {ref: parameter for parameter, ref in trace.refs.items()}
        args = [*operands, *weights.values()]
        read_by_rule = [parameters[ref] for ref in graph.params[len(args) :]]
        return run_graph(graph, [*args, *read_by_rule])[len(outputs) :]

    def _spreads(self, index: int, gradient: Array, weights: Weights) -> Iterator[Array]:
        """A rule's own rounding shows in float64, and that of what it is given when this is shaken."""
        spread = epsilon(gradient.dtype) * np.nan_to_num(np.abs(widened(gradient)), posinf=0)
        for seed in range(SHAKES // 2):
            change: Any = functools.partial(shake_own, seed=seed) if seed else widened
            results = [*map(change, self.results)]
            if not seed:  # the rounding of its own result, which the rule may use
                with contextlib.suppress(Exception):
                    results = [*map(widened, self._nudged(index, 0, 0))]
            moved = {i: change(each) for i, each in weights.items()}
            other = self._gradients([*map(change, self.operands)], results, moved).get(index, gradient)
            spread = np.maximum(spread, np.nan_to_num(np.abs(widened(other) - widened(gradient)), posinf=0))
            yield spread


def _with_both_signs(weights: Array) -> Array:
    """The whole gradient starts from positive ones, which a rule that loses the sign would pass."""
    signs = np.where(np.arange(weights.size) % 3 == 0, -1, 1).reshape(weights.shape)
    return np.asarray(weights * signs, weights.dtype)


def _source_of(rule: Any) -> list[str]:
    try:
        function: Any = rule.written() if isinstance(rule, UsersRule) else None
        listing, node, _ = source.find(getattr(function, "__func__", function))
    except (AttributeError, source.NoSourceError):
        return []
    span = listing.span(node, "")
    lines = span.file.lines[span.line - 1 : span.end_line]
    text = textwrap.dedent("\n".join(lines[:LINES_SHOWN])) + "\n..." * (len(lines) > LINES_SHOWN)
    return ["and written here:", f"  {span}", textwrap.indent(text, "    ")]
