"""The step for everything but products: one pass over a shape.

It loads its inputs, applies a body to them in registers, and stores or reduces each result. A fused group,
a copy, a gather, a softmax and a pooling are all this, with other bodies and strides. sweep.py writes it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from numpy.typing import DTypeLike

from msnb.backends.llvm.kernels.sweep import LEAST_REDUCED, Sweep, Target, Total, views_of
from msnb.backends.llvm.kernels.terms import Formula, Source, Term, sources_in, substituted
from msnb.backends.llvm.plans.steps import Draft, Move, Plan
from msnb.backends.llvm.plans.views import Picked, View, common_order, constant_view, new_view
from msnb.backends.llvm.registers.elements import REDUCERS
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import Vars
from msnb.backends.lowering import Sizes


@dataclass(eq=False, kw_only=True)
class Loop(Draft):
    """At each place in its shape, each output takes one of the results."""

    results: Sequence[Formula]
    outputs: Sequence[Target]
    reduced: Collection[int] = ()
    serial: Collection[int] = ()  # one task walks these axes, in order
    where: View | None = None  # if it writes two or more picked rows: for each, whether to do it at all

    def __post_init__(self) -> None:
        self.inputs = sources_in(self.results)
        self.reads = [view for each in self.inputs for view in views_of(each)]
        self.reads += [self.where] if self.where else []
        self.writes = [view for each in self.outputs for view in views_of(each)]
        self.is_picked = any(isinstance(each, Picked) for each in (*self.inputs, *self.outputs))

    @property
    def leader(self) -> View:
        return max((*self.writes, *self.reads), key=lambda view: view.stored_bytes // view.dtype.itemsize)

    def write(self, plan: Plan) -> None:
        sweep = Sweep(plan, self.shape, self.results, self.outputs, self.reduced, self.serial, self.where)
        combine(plan, sweep.launch())

    def can_be_cut_to(self, shape: Sizes) -> bool:
        if self.is_picked or any(shape[axis] != self.shape[axis] for axis in self.serial):
            return False
        has_totals = any(isinstance(each, Total) for each in self.outputs)
        before, after = (math.prod(sizes[axis] for axis in self.reduced) for sizes in (self.shape, shape))
        return not has_totals or after >= min(before, LEAST_REDUCED)

    def on(self, shape: Sizes, reads: Sequence[View], writes: Sequence[View]) -> Loop:
        results = substituted(self.results, dict(zip(self.reads, reads)))
        outputs = [
            Total(view, old.reducer) if isinstance(old, Total) else view
            for old, view in zip(self.outputs, writes)
        ]
        return replace(self, shape=shape, results=results, outputs=outputs)


def add_loop(
    plan: Plan,
    shape: Sizes,
    results: Sequence[Formula],
    outputs: Sequence[Target],
    reduced: Collection[int] = (),
    serial: Collection[int] = (),
) -> None:
    if math.prod(shape):  # no tensor here is empty, but the part that a subscript writes can be
        plan.add(
            Loop(
                shape=shape, node=plan.node, results=results, outputs=outputs, reduced=reduced, serial=serial
            )
        )


def run_loop(
    plan: Plan,
    shape: Sizes,
    body: Callable[..., Vars],
    inputs: Sequence[Source],
    outputs: Sequence[Target],
    reduced: Collection[int] = (),
    serial: Collection[int] = (),
) -> None:
    """`outputs = body(*inputs)` at each place in `shape`."""
    whole = Term(body, inputs)
    add_loop(plan, shape, [whole[index] for index in range(len(outputs))], outputs, reduced, serial)


def combine(plan: Plan, partials: Sequence[tuple[View, Total]]) -> None:
    """Each total is made of partial ones, which are taken in order along their first axis."""
    for shape in dict.fromkeys(partial.shape for partial, _ in partials):
        views, totals = zip(*(pair for pair in partials if pair[0].shape == shape))
        add_loop(plan, shape, views, totals, reduced=[0])


def mapped(plan: Plan, function: Callable[..., Var], dtype: DTypeLike, shape: Sizes, *inputs: View) -> View:
    result = new_view(dtype, shape, common_order(shape, inputs))
    run_loop(plan, shape, lambda *values: [function(*values)], inputs, [result])
    return result


def new_total(name: str, dtype: DTypeLike, shape: Sizes, axes: Collection[int], order: Sizes) -> Total:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return Total(new_view(dtype, kept, order), REDUCERS[name])


def reduce(
    plan: Plan,
    name: str,
    axes: Collection[int],
    function: Callable[..., Var],
    dtype: DTypeLike,
    *inputs: View,
) -> View:
    """The sum, max, ... of `function(*inputs)` over some axes of the first input, which stay with size 1."""
    shape = inputs[0].shape
    total = new_total(name, dtype, shape, axes, common_order(shape, inputs))
    run_loop(plan, shape, lambda *values: [function(*values)], inputs, [total], axes)
    return total.view


def copy(plan: Plan, target: View, source: View) -> None:
    source = source.stretched(target.shape)
    if source == target or not target.size:
        return
    if source.strides == target.strides and source.is_dense and source.literal is None:
        plan.add(Move([source], [target]))
    else:
        add_loop(plan, target.shape, [source], [target])


def copied(plan: Plan, source: View, order: Sequence[int] = ()) -> View:
    """A copy that nothing else uses: in C's order, unless another is given."""
    result = new_view(source.dtype, source.shape, order)
    copy(plan, result, source)
    return result


def filled(plan: Plan, number: float, dtype: DTypeLike, shape: Sizes, order: Sequence[int] = ()) -> View:
    return copied(plan, constant_view(number, dtype).stretched(shape), order)


def reshape(plan: Plan, view: View, *shape: int) -> View:
    try:
        return view.reshaped(*shape)
    except ValueError:
        return plan.once(("in order", view), lambda: copied(plan, view)).reshaped(*shape)
