"""Max pooling and its gradients, as loops over a view that has an axis for each direction in a window."""

from __future__ import annotations

import math

from msnb.backends.llvm.kernels.loops import copy, reduce, run_loop
from msnb.backends.llvm.lowerings.reductions import counting, first_place
from msnb.backends.llvm.lowerings.table import gives_floats, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import NotNativeError, View, common_order, constant_view, new_view
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.lowering import Form, Sizes


def _window_axes(windows: View) -> Sizes:
    return len(windows.shape) - 2, len(windows.shape) - 1


def _winners(plan: Plan, x: View, maxima: View, **window: Sizes) -> tuple[View, View]:
    """The place in each window of its first maximum, and the number of each place."""
    windows = x.windows(**window)
    if windows.shape[:-2] != maxima.shape:
        raise NotNativeError
    axes = _window_axes(windows)
    return first_place(plan, windows, maxima[..., None, None], axes), counting(windows.shape, axes)


def _if_it_won(value: Var, winner: Var, place: Var) -> Var:
    return winner.eq(place).select(value, 0)


@lowers("max_pool")
def _max_pool(plan: Plan, out: Form, x: View, **window: Sizes) -> View:
    windows = x.windows(**window)
    return reduce(plan, "max", _window_axes(windows), lambda value: value, out.dtype, windows)[..., 0, 0]


@lowers("pick_at_maxima", when=gives_floats)
def _pick(plan: Plan, out: Form, values: View, x: View, maxima: View, **window: Sizes) -> View:
    windows, winners = values.stretched(x.shape).windows(**window), _winners(plan, x, maxima, **window)
    return reduce(plan, "sum", _window_axes(windows), _if_it_won, out.dtype, windows, *winners)[..., 0, 0]


@lowers("spread_to_maxima", when=gives_floats)
def _spread(plan: Plan, out: Form, values: View, x: View, maxima: View, **window: Sizes) -> View:
    inputs = [values[..., None, None], *_winners(plan, x, maxima, **window)]
    result = new_view(*out, common_order(x.shape, [x]))
    windows = result.windows(**window)
    is_tiled = window["kernel"] == window["stride"] and math.prod(window["dilation"]) == 1
    if is_tiled and windows.size == result.size:  # each element is in exactly one window
        run_loop(plan, windows.shape, lambda *each: [_if_it_won(*each)], inputs, [windows])
        return result
    copy(plan, result, constant_view(0, out.dtype))
    image_axes = range(len(x.shape) - 2, len(windows.shape))
    run_loop(
        plan,
        windows.shape,
        lambda old, *each: [old + _if_it_won(*each)],
        [windows, *inputs],
        [windows],
        serial=image_axes,
    )
    return result
