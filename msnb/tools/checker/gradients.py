"""The gradient graph against autograd's tape, and against the slope that finite differences find."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.stages import Step, run_passes
from msnb.compiler.notebook_cell import tensor_results
from msnb.compiler.pipeline import GRAD, PIPELINE, with_added
from msnb.compiler.transforms.reverse import value_and_pullback
from msnb.core import dispatch
from msnb.core.parameter import array_of, store
from msnb.frontend.interpreter import Interpreter
from msnb.frontend.program import compiling
from msnb.ir import dtypes
from msnb.ir.errors import CompileError, RunError
from msnb.ir.graph import Graph, Value
from msnb.ir.types import TensorType
from msnb.passes.autodiff import differentiate, with_gradients_kept
from msnb.passes.autodiff.leaving import differentiated_values
from msnb.primitives import Parameter
from msnb.tools.checker.differences import (
    Comparison,
    Function,
    Verdict,
    Weights,
    random_weights,
    unit_weights,
)
from msnb.tools.checker.findings import Finding, blaming, reporting
from msnb.tools.checker.nudging import Nudger
from msnb.tools.checker.outcomes import ERROR, LISTED, Outcome, Rounding
from msnb.tools.checker.rounding import Runner, as_kind_of, as_reals, epsilon, is_float
from msnb.tools.checker.rules import untried_rules, wrong_rules
from msnb.tools.checker.subject import Subject, run_graph
from msnb.tools.cuts import cuts_in, cuts_of_gradients

AUTOGRAD = "The gradient graph agrees with autograd"
DIFFERENCES = "The gradient agrees with finite differences"
COMPUTED = "The gradient can be computed"

NEARBY = 1e-3
"""How far the arguments are moved to get off a corner, as a share of their size."""


def _data(arg: Any) -> Any:
    return array_of(arg) if isinstance(arg, Parameter) else arg


def check_gradients(subject: Subject) -> tuple[list[Finding], list[Finding]]:
    """The checks of the gradient, and its cuts."""
    forward = subject.lowered
    wrt = [
        i
        for i, arg in enumerate(subject.args)
        if is_float(_data(arg)) and getattr(arg, "requires_grad", True)
    ]
    types = {index: forward.result_types[index] for index in tensor_results(subject.program)}
    of = [i for i, type_ in types.items() if isinstance(type_, TensorType) and dtypes.is_inexact(type_.dtype)]
    cuts = [*cuts_in(forward, [forward.params[i] for i in wrt], of)] if of else []
    cuts += [] if subject.is_cell else cuts_of_gradients(subject.compilation.steps)
    # An unrolled loop has a node for each pass. One that feeds a result speaks for them all.
    by_place = {(cut.name, cut.node.source): cut for cut in sorted(cuts, key=lambda c: c.feeds_a_result)}
    if subject.outcome(lambda: run_graph(forward, subject.args))[ERROR]:
        findings = [Finding("The call runs", False, f"It raises {subject.failure}")]
    else:
        with subject.quietly():
            findings = _findings(subject, wrt, of)
    if any(cut.feeds_a_result for cut in cuts):
        findings = [
            replace(each, title=f"{each.title}, apart from the cuts") if each.ok else each
            for each in findings
        ]
    return findings, [*map(reporting, by_place.values())]


def _findings(subject: Subject, wrt: list[int], of: list[int]) -> list[Finding]:
    weights = [index for index in wrt if index >= len(subject.inputs)]
    try:
        return _Gradient(subject, wrt, of).findings()
    except RunError as error:  # Python would lose the gradient. Whether that matters, the cuts say
        return [Finding("The gradient", None, str(error))]
    except CompileError as error:
        if not isinstance(error, NotImplementedError) or weights in ([], wrt):
            return [Finding(COMPUTED, False, str(error))]
        # An operation with no gradient does a model no harm if only the data goes through it.
        *others, last = _findings(subject, weights, of)
        remark = f"Only the Parameters' gradients were checked, since {error.headline.partition('.')[0]}."
        return [*others, replace(last, detail=f"{last.detail}\n{remark}".strip()) if last.ok else last]


class _Gradient:
    """That of the results at the positions `of`, by the arguments at the positions `wrt`."""

    def __init__(self, subject: Subject, wrt: list[int], of: list[int]) -> None:
        self.subject, self.wrt, self.of, self.args = subject, wrt, of, list(subject.args)
        self.labels = [f"the gradient by {subject.name_of(index)}" for index in wrt]
        self.is_model = any(isinstance(self.args[index], Parameter) for index in wrt)
        lowered = subject.lowered
        with compiling(self._trace()):
            self.forward, _ = with_gradients_kept(lowered, [lowered.params[i] for i in wrt], cuts_floats=True)
        self.nudger = Nudger(self.forward, self.args, of, subject.quietly)
        self.active = differentiated_values(self.forward, [self.forward.params[i] for i in wrt])
        random = np.random.default_rng(0)
        self.weights = {index: random_weights(self.nudger.results[index], random) for index in of}
        self.is_scalar = sum(as_reals(each).size for each in self.weights.values()) == 1
        if self.is_scalar:
            self.weights = unit_weights(self.weights)

    def _trace(self) -> Interpreter:
        trace, subject = Interpreter(), self.subject
        trace.refs.update(zip(subject.program.parameters, subject.lowered.params[len(subject.inputs) :]))
        return trace

    def findings(self) -> list[Finding]:
        if not self.wrt or not self.of:  # a step of training may return nothing, and still use rules
            needs = "It takes a float tensor as the result, and one to differentiate by."
            return [self._blaming_rules([]) or Finding("The gradient", None, needs)]
        self._differentiate()
        if self._by_graph(self.steps[0].graph, self.weights)[ERROR]:
            return [Finding(COMPUTED, False, f"It raises {self.subject.failure}")]
        autograd = self._against_autograd()
        slopes = self._against_slopes()
        if slopes.ok is False and not slopes.culprit:  # a pass has spoilt what the rules gave
            slopes = replace(slopes, culprit=autograd.culprit)
        return [autograd, slopes]

    def _differentiate(self) -> None:
        forward = self.forward
        seeds = [Value(forward.result_types[index]) for index in self.of]
        with compiling(trace := self._trace()):
            gradient = differentiate(forward, [forward.params[i] for i in self.wrt], seeds, self.of)
        parameters = {ref: parameter for parameter, ref in trace.refs.items()}
        self.read_by_rules = [parameters[ref] for ref in gradient.params[len(self.args) + len(seeds) :]]
        later = run_passes(gradient, with_added(PIPELINE))
        self.steps = [Step(GRAD, gradient), *(step for step in later if step.changed)]

    def _by_graph(self, graph: Graph, weights: Weights, runner: Runner = Evaluator) -> Outcome:
        args = [*self.args, *weights.values(), *self.read_by_rules]
        return self.subject.outcome(lambda: run_graph(graph, args, runner)[-len(self.wrt) :], self.labels)

    def _rounding(self, weights: Weights) -> Rounding:
        return Rounding(functools.partial(self._by_graph, self.steps[0].graph, weights))

    def _of_what(self, weights: Weights) -> str:
        if self.is_scalar:
            return ""
        if weights is self.weights:
            return (
                "These are gradients of the sum of the result's elements, each with a random weight near 1."
            )
        return "These are gradients of the sum of the result's elements."

    # Autograd

    def _by_autograd(self, weights: Weights) -> list[Any]:
        def run_on_tape(primals: list[Any]) -> list[Any]:
            tensors = (pair for pair in zip(self.wrt, primals) if not isinstance(pair[1], Parameter))
            boxed = {index: dispatch.to_data(each) for index, each in tensors}
            results = run_graph(self.forward, [boxed.get(i, arg) for i, arg in enumerate(self.args)])
            return [results[index] for index in self.of]

        primals = [dispatch.wrap_data(self.args[index]) for index in self.wrt]
        _, pullback = value_and_pullback("", run_on_tape, primals, lambda results: results)
        return pullback.pull([*map(dispatch.wrap_data, weights.values())])

    def _first_to_differ(self, weights: Weights) -> Finding | None:
        expected = self.subject.outcome(lambda: self._by_autograd(weights), self.labels)
        if expected[ERROR]:
            # A rule that was defined inside compiled code is one that only the compiler can call.
            ok = None if "defined inside compiled code" in self.subject.failure else False
            return Finding(AUTOGRAD, ok, f"On autograd's tape, the gradient raises {self.subject.failure}")
        rounding = self._rounding(weights)
        for step in self.steps:
            if difference := rounding.difference(expected, self._by_graph(step.graph, weights)):
                finding = blaming(AUTOGRAD, step, difference)
                return replace(finding, detail=f"{finding.detail}\n{self._of_what(weights)}".strip())
        return None

    def _against_autograd(self) -> Finding:
        if (fault := self._first_to_differ(self.weights)) is None:
            return Finding(AUTOGRAD, True)
        # Ones make plainer numbers, if they too show the fault.
        return fault if self.is_scalar else self._first_to_differ(unit_weights(self.weights)) or fault

    # Finite differences

    def _function(self, index: int, weights: Weights) -> Function:
        return Function(functools.partial(self.nudger.nudging, index), _data(self.args[index]), weights)

    def _compare(self, weights: Weights, wrt: Sequence[int]) -> dict[int, Comparison]:
        """It stops at the first that is wrong."""
        found, rounding = self._by_graph(self.steps[-1].graph, weights), self._rounding(weights)
        comparisons = {}
        for index, label in zip(self.wrt, self.labels):
            if index in wrt and label in found:
                spreads = functools.partial(rounding.spreads, label)
                comparisons[index] = Comparison(self._function(index, weights), found[label], spreads)
                if comparisons[index].verdict is Verdict.WRONG:
                    break
        return comparisons

    def _against_slopes(self) -> Finding:
        if any(np.isnan(self.nudger.results[index]).any() for index in self.of):
            return Finding(
                DIFFERENCES, False, "The result has a NaN. `%graph_debug` shows where that starts."
            )
        faults, remarks = self._not_finite()
        comparisons = {} if faults else self._compare(self.weights, self.wrt)
        faults += self._wrong_slopes(comparisons)
        if finding := self._blaming_rules(faults):
            return finding
        if corners := _with(comparisons, Verdict.CORNER, Verdict.UNKNOWN):
            nearby = self._compare_nearby(corners)
            if faults := self._wrong_slopes(nearby):
                where = f"There is a corner by {self._names(corners)}, so it was checked at a point nearby."
                return self._blaming_rules([where, *faults]) or Finding(DIFFERENCES, False, where)
            left = [i for i in corners if i not in _with(nearby, Verdict.RIGHT, Verdict.ROUNDED)]
            if left:
                return Finding(
                    DIFFERENCES, None, f"The function has no clear slope by {self._names(left)} here."
                )
            remarks.append(
                f"It has a corner or a jump by {self._names(corners)}, so that was checked nearby."
            )
        if rounded := _with(comparisons, Verdict.ROUNDED):
            remarks.append(
                f"The gradient by {self._names(rounded)} is over 1% off, but rounding explains that."
            )
        return Finding(DIFFERENCES, True, "\n".join(remarks))

    def _names(self, positions: Sequence[int]) -> str:
        more = f" and {len(positions) - 1} more" if len(positions) > 1 else ""
        return self.subject.name_of(positions[0]) + more

    def _not_finite(self) -> tuple[list[str], list[str]]:
        """The faults, and the remarks. Training does not differentiate a model by its data."""
        found, faults, remarks = self._by_graph(self.steps[-1].graph, self.weights), [], []
        for index, label in zip(self.wrt, self.labels):
            if not (bad := np.flatnonzero(~np.isfinite(as_reals(found.get(label, 0))))).size:
                continue
            what = "NaN" if np.isnan(found[label]).any() else "infinite"
            name, size = self.subject.name_of(index), as_reals(found[label]).size
            text = (
                f"The gradient by {name} is {what}" + f" in {bad.size} of {size} elements" * (size > 1) + "."
            )
            is_input = index < len(self.subject.inputs)
            if is_input and self.is_model:
                remarks.append(f"{text} Training the Parameters does not use that gradient.")
            elif is_input and all(map(self._function(index, self.weights).is_steep, bad[:LISTED])):
                remarks.append(f"{text} The function has no finite slope there.")
            else:
                faults.append(f"{text} `%graph_debug --grad` shows where that starts.")
        return faults[:1], remarks

    def _wrong_slopes(self, comparisons: Mapping[int, Comparison]) -> list[str]:
        for index in _with(comparisons, Verdict.WRONG):
            wrong, weights = comparisons[index], self.weights
            if not self.is_scalar:
                plain = self._compare(ones := unit_weights(weights), [index])[index]
                wrong, weights = (plain, ones) if plain.verdict is Verdict.WRONG else (wrong, weights)
            place, gradient, slope = wrong.in_words()
            name = self.subject.name_of(index)
            text = f"By {name} {place}, the gradient is {gradient}, and the slope is {slope}."
            return [text, *filter(None, [self._of_what(weights)])]
        return []

    def _blaming_rules(self, faults: Sequence[str]) -> Finding | None:
        rules = wrong_rules(self.nudger, self.active, is_thorough=False)
        if faults and not rules:
            rules = wrong_rules(self.nudger, self.active, is_thorough=True) or untried_rules(self.nudger)
        if not faults and not rules:
            return None
        return Finding(DIFFERENCES, False, "\n".join([*faults, *rules.values()]), " and ".join(rules) or None)

    def _compare_nearby(self, corners: Sequence[int]) -> dict[int, Comparison]:
        """At a corner a rule may take either side. The sandbox puts the Parameters back."""
        random = np.random.default_rng(2)
        for index in corners:
            data = _data(self.args[index])
            share = max(NEARBY, 16 * epsilon(data.dtype)) * random.uniform(0.5, 1.5, as_reals(data).shape)
            nudge = as_kind_of(data, share * self._function(index, self.weights).even_size)
            moved = np.asarray(data + nudge, data.dtype)
            if isinstance(self.args[index], Parameter):
                store(self.args[index], moved)
            else:
                self.args[index] = moved
        try:
            self.nudger = Nudger(self.forward, self.args, self.of, self.subject.quietly)
        except RunError:  # the point is outside the function's domain
            return {}
        is_alike = all(np.shape(self.nudger.results[i]) == each.shape for i, each in self.weights.items())
        return self._compare(self.weights, corners) if is_alike else {}


def _with(comparisons: Mapping[int, Comparison], *verdicts: Verdict) -> list[int]:
    return [index for index, each in comparisons.items() if each.verdict in verdicts]
