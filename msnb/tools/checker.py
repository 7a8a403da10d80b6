"""`%graph_check`: the graph against eager mode, and its gradient against autograd and finite differences."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.nan_check import describe, numbers_in
from msnb.backends.stages import Role, Step, last_step, run_passes
from msnb.compiler.compilation import Compilation
from msnb.compiler.jit import arguments_as_compiled, without_jit
from msnb.compiler.notebook_cell import tensor_results
from msnb.compiler.own_passes import GENERATED_CODE
from msnb.compiler.pipeline import GRAD, PIPELINE, OwnPass, with_added
from msnb.compiler.transforms.reverse import value_and_pullback
from msnb.core import dispatch, trees
from msnb.core.gradients import dense
from msnb.core.parameter import array_of
from msnb.frontend.interpreter import Interpreter
from msnb.frontend.paths.templates import Parts
from msnb.frontend.program import compiling
from msnb.ir import dtypes
from msnb.ir.errors import CompileError, RunError
from msnb.ir.graph import Graph, Node, Value
from msnb.ir.types import TensorType
from msnb.passes.autodiff import differentiate, with_gradients_kept
from msnb.primitives import Parameter, RowTensor, Tensor
from msnb.tools.calls import Call
from msnb.tools.cuts import Cut, cuts_in, cuts_of_gradients
from msnb.tools.differences import Nudger, is_float, matches_slope, weighted_sum
from msnb.tools.sandbox import eagerly, leaving_no_trace

REWRITES_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    title: str
    ok: bool | None  # None: it could not be checked
    detail: str = ""
    culprit: str | None = None  # the pass, or the operation whose rule is wrong, or what cuts a gradient

    @property
    def mark(self) -> str:
        return {True: "ok", False: "FAILED", None: "skipped"}[self.ok]

    def __str__(self) -> str:
        return "\n".join(
            [f"{self.mark:8}{self.title}", *(f"{'':8}{line}" for line in self.detail.splitlines())]
        )


class CutFinding(Finding):
    @property
    def mark(self) -> str:
        return "CUT"


@dataclass(frozen=True, repr=False)
class Report:
    findings: list[Finding]
    cuts: Sequence[Finding] = ()

    @property
    def ok(self) -> bool:
        return all(finding.ok is not False for finding in (*self.findings, *self.cuts))

    def __repr__(self) -> str:
        return "\n".join(map(str, (*self.findings, *self.cuts)))


Outcome = dict[str, Any]
"""All that can be seen of a run, each part under the words that a message uses for it."""


def _plain(leaf: Any) -> Any:
    leaf = dispatch.wrap_data(leaf)
    if isinstance(leaf, Tensor | RowTensor):
        return dense(leaf).asnumpy()
    return leaf if isinstance(leaf, int | float | str | None) else f"a {type(leaf).__name__}"


def _same(a: Any, b: Any) -> bool:
    if not isinstance(a, np.ndarray | float) or not isinstance(b, np.ndarray | float):
        return type(a) is type(b) and bool(a == b)
    a, b = np.asarray(a), np.asarray(b)
    if (a.dtype, a.shape) != (b.dtype, b.shape) or not is_float(a):
        return a.dtype == b.dtype and np.array_equal(a, b)
    rounding = float(np.finfo(a.dtype).eps) ** 0.5
    largest = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    return bool(np.allclose(a, b, rounding, rounding * largest / 10, equal_nan=True))


def _difference(expected: Outcome, actual: Outcome) -> str | None:
    for what, before in expected.items():
        if not _same(before, now := actual.get(what)):
            texts = [repr(x) if numbers_in(x) is None else describe(x) for x in (now, before)]
            return f"{what} is {texts[0]}, and should be {texts[1]}"
    return None


def _blaming(title: str, step: Step | None, difference: str) -> Finding:
    """With no step, the generated code is to blame. A user's pass rewrites few nodes, so they are shown."""
    name = step.name if step else GENERATED_CODE
    lines = [f"After the `{name}` stage, {difference}."]
    if step and step.before and isinstance(step.stage, OwnPass):
        kept = {node.uid for node in step.graph.nodes()}
        gone = [*{node.source: node for node in step.before.nodes() if node.uid not in kept}.values()]
        lines += [f"It rewrote this `{node.op}`:\n{node.source.excerpt()}" for node in gone[:REWRITES_SHOWN]]
        lines += [f"... and {len(gone) - REWRITES_SHOWN} more."] * (len(gone) > REWRITES_SHOWN)
    return Finding(title, False, "\n".join(lines), name)


def _reporting(cut: Cut) -> Finding:
    """It fails the check if the gradient lacks a part that the user may not have meant to leave out."""
    title = f"`{cut.name}` cuts the gradient at line {cut.node.source.line}"
    if not cut.feeds_a_result:
        meaning = "No float result is computed from its value."
    elif cut.is_asked_for:
        meaning = "The gradient treats its value as a constant, as asked."
    else:
        meaning = (
            "The result is computed from its value, which the gradient treats as a constant.\n"
            "Stay in tensors, or say that this is meant, with `ops.stop_gradient` before it."
        )
    ok = False if cut.feeds_a_result and not cut.is_asked_for else None
    return CutFinding(title, ok, f"{cut.node.source.excerpt()}\n{meaning}", cut.name)


def _rule_of(node: Node) -> str:
    host = node.attrs.get("call", node.attrs.get("rule"))
    return str(getattr(host, "label", node.op))


class _Checker:
    def __init__(self, call: Call) -> None:
        self.call, self.compilation, self.inputs = call, call.compile(), call.inputs()
        self.program = self.compilation.program
        self.args = [*self.inputs, *self.program.parameters]
        self.is_cell = isinstance(call.function, Compilation)
        self.objects = (
            [] if self.is_cell else arguments_as_compiled(call.function, call.args, call.kwargs).objects
        )

    @contextlib.contextmanager
    def quietly(self) -> Iterator[io.StringIO]:
        with leaving_no_trace(self.program, self.objects), np.errstate(all="ignore"):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                yield printed

    def outcome(self, run: Callable[[], Any], labels: Sequence[str] = ()) -> Outcome:
        with self.quietly() as printed:
            try:
                leaves, error = [*trees.leaves(run())], None
            except Exception as failure:
                leaves = []
                error = next(cls.__name__ for cls in type(failure).__mro__ if cls.__module__ == "builtins")
            labels = labels or [f"result {number}" for number in range(1, len(leaves) + 1)]
            names = [value.name for value in self.program.graph.params[len(self.inputs) :]]
            state = {
                f"Parameter {n} (`{name}`)": each.asnumpy()
                for n, (name, each) in enumerate(zip(names, self.program.parameters), 1)
            }
            results = dict(zip(labels, map(_plain, leaves)))
            return {"the error": error, **results, **state, "what it prints": printed.getvalue()}

    # Values

    def run_graph(self, graph: Graph, args: Sequence[Any]) -> list[Any]:
        return [*map(dispatch.wrap_data, Evaluator(graph).run(args), graph.result_types)]

    def run_compiled(self, jit_level: str) -> list[Any]:
        results = self.compilation.run(self.inputs, jit_level)
        return [*map(dispatch.wrap_data, results, self.compilation.whole_graph.result_types)]

    def against_eager(self) -> Finding:
        title, call = "The graph does what eager mode does", self.call
        if self.is_cell:
            return Finding(title, None, "A cell's set-up cannot be run again. Check a call instead.")
        with eagerly(), without_jit():
            eager = self.outcome(lambda: call.function(*call.args, **call.kwargs))
        parsed = self.outcome(
            lambda: self.program.result.build(Parts(self.run_graph(self.program.graph, self.args)))
        )
        if difference := _difference(eager, parsed):
            return _blaming(title, self.compilation.steps[0], difference)
        return Finding(title, True)

    def runs_of_stages(self) -> Iterator[tuple[Step | None, Callable[[], Any]]]:
        for step in self.compilation.steps:
            if step.role is Role.SHARD:  # one device cannot run this, nor any that follows
                yield step, functools.partial(self.run_compiled, "O0")
                break
            if step.changed and not step.is_callee:
                yield step, functools.partial(self.run_graph, step.graph, self.args)
        yield None, functools.partial(self.run_compiled, "O1")

    def through_passes(self) -> Finding:
        title, before = "Every pass, and the generated code, keeps the answer", Outcome()
        for step, run in self.runs_of_stages():
            now = self.outcome(run)
            if difference := _difference(before, now):
                return _blaming(title, step, difference)
            before = now
        return Finding(title, True)

    # Gradients

    def gradients(self) -> tuple[list[Finding], list[Finding]]:
        """The checks of the gradient, and its cuts."""
        forward = last_step(self.compilation.steps, Role.LOWER).graph
        wrt = [
            index
            for index, arg in enumerate(self.args)
            if (
                arg.requires_grad and is_float(array_of(arg)) if isinstance(arg, Parameter) else is_float(arg)
            )
        ]
        types = {index: forward.result_types[index] for index in tensor_results(self.program)}
        of = [
            i for i, type_ in types.items() if isinstance(type_, TensorType) and dtypes.is_float(type_.dtype)
        ]
        cuts = [*cuts_in(forward, [forward.params[i] for i in wrt], of)] if of else []
        cuts += [] if self.is_cell else cuts_of_gradients(self.compilation.steps)
        # An unrolled loop has a node for each pass. One that feeds a result speaks for them all.
        by_place = {(cut.name, cut.node.source): cut for cut in sorted(cuts, key=lambda c: c.feeds_a_result)}
        findings = self.gradient_checks(forward, wrt, of)
        if any(cut.feeds_a_result for cut in cuts):
            findings = [
                replace(each, title=f"{each.title}, apart from the cuts") if each.ok else each
                for each in findings
            ]
        return findings, [*map(_reporting, by_place.values())]

    def gradient_checks(self, forward: Graph, wrt: list[int], of: list[int]) -> list[Finding]:
        title = "The gradient"
        if not wrt or not of:
            return [
                Finding(title, None, "It takes a float tensor as the result, and one to differentiate by.")
            ]
        if self.outcome(lambda: self.run_graph(forward, self.args))["the error"]:
            return [Finding(title, None, "The call raises an error.")]
        with compiling(self.trace_for(forward)):
            forward, _ = with_gradients_kept(forward, [forward.params[i] for i in wrt], cuts_floats=True)
        try:
            with self.quietly():
                nudger = Nudger(forward, self.args)
        except RunError as error:  # Python would lose the gradient. Whether that matters, the cuts say
            return [Finding(title, None, str(error))]
        # Results are weighted at random: with all ones, a rule that forgets its incoming gradient would pass.
        random, results = np.random.default_rng(0), nudger.results
        weights = {i: np.asarray(random.uniform(0.5, 1.5, results[i].shape), results[i].dtype) for i in of}
        try:
            finding, found = self.against_autograd(forward, wrt, weights)
        except CompileError as error:
            return [Finding(title, None, str(error))]
        with self.quietly():
            return [finding, *([self.against_differences(nudger, found, weights)] if found else [])]

    def trace_for(self, forward: Graph) -> Interpreter:
        trace = Interpreter()
        trace.refs.update(zip(self.program.parameters, forward.params[len(self.inputs) :]))
        return trace

    def against_autograd(
        self, forward: Graph, wrt: list[int], weights: dict[int, Any]
    ) -> tuple[Finding, dict[int, Any]]:
        """Also returns the gradient graph's gradients, by the position of their argument."""
        title = "The gradient graph agrees with autograd"
        labels = [f"the gradient by input {i + 1} (`{forward.params[i].name}`)" for i in wrt]
        seeds = [Value(forward.result_types[index]) for index in weights]
        with compiling(trace := self.trace_for(forward)):
            gradient = differentiate(forward, [forward.params[i] for i in wrt], seeds, [*weights])
        read_by_rules = {ref: parameter for parameter, ref in trace.refs.items()}
        args = [*self.args, *weights.values()]
        args += [read_by_rules[ref] for ref in gradient.params[len(args) :]]

        def run_on_tape(primals: list[Any]) -> list[Any]:
            boxed = {
                i: dispatch.to_data(each) for i, each in zip(wrt, primals) if not isinstance(each, Parameter)
            }
            results = self.run_graph(forward, [boxed.get(i, arg) for i, arg in enumerate(self.args)])
            return [results[index] for index in weights]

        def by_autograd() -> list[Any]:
            primals = [dispatch.wrap_data(self.args[index]) for index in wrt]
            _, pullback = value_and_pullback("", run_on_tape, primals, lambda results: results)
            return pullback([*map(dispatch.wrap_data, weights.values())])

        def by_graph(graph: Graph) -> list[Any]:
            return self.run_graph(graph, args)[-len(wrt) :]

        expected = now = self.outcome(by_autograd, labels)
        finding = Finding(title, True)
        later = run_passes(gradient, with_added(PIPELINE))
        for step in [Step(GRAD, gradient), *(step for step in later if step.changed)]:
            now = self.outcome(functools.partial(by_graph, step.graph), labels)
            if finding.ok and (difference := _difference(expected, now)):
                finding = _blaming(title, step, difference)
        return finding, {index: now[label] for index, label in zip(wrt, labels) if label in now}

    def against_differences(self, nudger: Nudger, found: dict[int, Any], weights: dict[int, Any]) -> Finding:
        title, random, corners = "The gradient agrees with finite differences", np.random.default_rng(1), []
        for index, gradient in found.items():
            name = f"`{nudger.graph.params[index].name}`"
            if not np.isfinite(gradient).all():
                detail = (
                    f"The gradient by {name} is not finite. `%graph_debug --grad` shows where that starts."
                )
                return Finding(title, False, detail)

            def nudged(nudge: Any, index: int = index) -> float:
                return weighted_sum(nudger.nudging(index, nudge), weights)

            verdict = matches_slope(nudged, gradient, random)
            if verdict is False:
                return self.blaming_a_rule(title, name, nudger)
            corners += [name] * (verdict is None)
        if corners:
            return Finding(title, None, f"The function has a corner or a jump at this {', '.join(corners)}.")
        return Finding(title, True)

    def blaming_a_rule(self, title: str, name: str, nudger: Nudger) -> Finding:
        wrong = nudger.wrong_rule()
        suspects = {_rule_of(node): node for node in ([wrong] if wrong else nudger.own_rules)}
        verdict = "is wrong" if len(suspects) == 1 else "may be at fault"
        lines = [f"The gradient by {name} is not the slope of the function."]
        lines += [
            f"The rule of `{rule}` {verdict}:\n{node.source.excerpt()}" for rule, node in suspects.items()
        ]
        return Finding(title, False, "\n".join(lines), " or ".join(suspects) or None)


def graph_check(function: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Check the call `function(*args, **kwargs)` and its gradient. It changes nothing."""
    checker = _Checker(Call.of(function, *args, **kwargs))
    values = [checker.against_eager(), checker.through_passes()]
    gradients, cuts = checker.gradients()
    return Report([*values, *gradients], cuts)
