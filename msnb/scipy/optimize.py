"""`mindspore.scipy.optimize`: quasi-Newton methods, their line search, and the assignment problem.

The methods are those of chapters 3, 6 and 7 of Nocedal and Wright's "Numerical Optimization". They are plain
loops on tensors, so under `jit` a whole search is one graph.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.recording import branches_on_tensors, guards_its_own_reads
from msnb.core.tensor import Integer, Numeric, TensorLike
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, as_number, choice, require_rank, smaller
from msnb.ops.declaring import scipy_function
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.matrices import ASSIGNMENT

__all__ = ["line_search", "linear_sum_assignment", "minimize"]

CONVERGED, OUT_OF_STEPS, NO_STEP_FOUND, NOT_FINITE = 0, 1, 3, -1

Function = Callable[..., Any]


class LineSearchResults(NamedTuple):
    failed: bool
    nit: int
    nfev: int
    ngev: int
    k: int
    a_k: Tensor  # the length of the step
    f_k: Tensor  # the value there
    g_k: Tensor  # the gradient there
    status: int


class OptimizeResults(NamedTuple):
    x: Tensor
    success: bool
    status: int  # 0: converged; 1: out of iterations; 3: the line search found no step; -1: not finite
    fun: Tensor
    jac: Tensor
    hess_inv: Tensor | None
    nfev: int
    njev: int
    nit: int


@branches_on_tensors
def _evaluated(f: Function, jac: Function | None, x: Tensor, args: Sequence[Any]) -> tuple[Tensor, Tensor]:
    value, slope = ops.value_and_grad(f)(x, *args) if jac is None else (f(x, *args), jac(x, *args))
    return Tensor(value, x.dtype).reshape(()), Tensor(slope, x.dtype)


def _between(low: Tensor, high: Tensor, f_low: Tensor, f_high: Tensor, slope: Tensor) -> Tensor:
    """The bottom of the parabola with these values and this slope at `low`, but not too near either end."""
    fall = -slope * (high - low)
    bend = f_high - f_low + fall
    share = WHERE(bend > 0, fall / WHERE(bend > 0, 2 * bend, 1), 0.5)
    return low + ops.clamp(share, 0.1, 0.9) * (high - low)


@branches_on_tensors
def _wolfe_step(
    f: Function, jac: Function | None, args: Sequence[Any], x: Tensor, direction: Tensor, value: Tensor,
    gradient: Tensor, step: Tensor, c1: float, c2: float, maxiter: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, int]:  # fmt: skip
    """Whether a step was found; the best one, with its value and gradient; and how many were tried.

    The step doubles until it has passed a good one. From then on, a good one lies between `low` and `high`.
    """
    first_slope = gradient @ direction
    noise = 4 * float(dtypes.finfo(x.dtype.dtype).eps) * abs(value)  # near the bottom, only slopes can tell
    low = high = ops.zeros_like(value)
    f_low, f_high, g_low, tried = value, value, gradient, 0
    is_found = is_bracketed = Tensor(False)
    while tried < maxiter and not is_found:
        found, g = _evaluated(f, jac, x + step * direction, args)
        slope, tried = g @ direction, tried + 1
        if found <= ops.minimum(value + c1 * step * first_slope, f_low) + noise and ops.isfinite(slope):
            if WHERE(is_bracketed, high - low, 1) * slope >= 0:
                high, f_high, is_bracketed = low, f_low, Tensor(True)
            low, f_low, g_low, is_found = step, found, g, abs(slope) <= c2 * abs(first_slope)
        else:
            high, f_high, is_bracketed = step, found, Tensor(True)
        step = WHERE(is_bracketed, _between(low, high, f_low, f_high, g_low @ direction), 2 * step)
    return is_found, low, f_low, g_low, tried


@scipy_function("optimize")
@guards_its_own_reads
@branches_on_tensors
def line_search(
    f: Function, xk: TensorLike, pk: TensorLike, jac: Function | None = None, gfk: TensorLike | None = None,
    old_fval: Numeric | None = None, old_old_fval: Numeric | None = None, c1: float = 1e-4, c2: float = 0.9,
    maxiter: int = 20,
) -> LineSearchResults:  # fmt: skip
    """A step `a_k` from `xk` along `pk` that meets Wolfe's strong conditions, with the constants c1 and c2.

    `old_fval` and `gfk` are the value and the gradient at `xk`, if they are known. As in MindSpore, the first
    try is a step of 1, whatever `old_old_fval` is.
    """
    x = as_float(require_rank("line_search", xk, 1))
    if old_fval is None or gfk is None:
        (value, gradient), before = _evaluated(f, jac, x, ()), 1
    else:
        value, gradient, before = Tensor(old_fval, x.dtype), Tensor(gfk, x.dtype), 0
    direction, one = Tensor(pk, x.dtype), Tensor(1, x.dtype)
    is_found, step, value, gradient, tried = _wolfe_step(
        f, jac, (), x, direction, value, gradient, one, c1, c2, maxiter
    )
    failed, count = (~is_found).item(), tried + before
    return LineSearchResults(
        failed, tried, count, count, tried + 1, step, value, gradient, failed * NO_STEP_FOUND
    )


# Each method keeps something from which it estimates the inverse Hessian. `s` is a step, `y` is the change in
# the gradient over it, and `rho` is 1 / (s @ y), or 0 for a pair that is to be left out.


def _bfgs_update(inverse: Tensor, s: Tensor, y: Tensor, rho: Tensor) -> Tensor:
    moved, scaled = inverse @ y, rho * s
    along = (1 + rho * (y @ moved)) * ops.outer(scaled, s)
    return inverse + along - ops.outer(scaled, moved) - ops.outer(moved, scaled)


def _with_newest(history: Sequence[Tensor], *newest: Tensor) -> list[Tensor]:
    return [ops.cat([rows[1:], row[None]]) for rows, row in zip(history, newest)]


def _by_history(history: Sequence[Tensor], gradient: Tensor) -> Tensor:
    """The estimate times the gradient, by going through the pairs and back."""
    pairs, shares = [*zip(*history)], []
    for s, y, rho in reversed(pairs):
        shares.append(rho * (s @ gradient))
        gradient = gradient - shares[-1] * y
    curvature = pairs[-1][2] * (pairs[-1][1] @ pairs[-1][1])
    product = gradient / WHERE(curvature > 0, curvature, 1)
    for s, y, rho in pairs:
        product = product + (shares.pop() - rho * (y @ product)) * s
    return product


def _settings(x: Tensor, tol: float | None, options: Mapping[str, Any] | None) -> dict[str, Any]:
    settings = {"maxiter": 200 * x.size, "norm": math.inf, "line_search_maxiter": 20, "history_size": 20}
    settings["gtol"] = 1e-5 if tol is None else tol
    if unknown := (options or {}).keys() - settings.keys():
        raise ValueError(f"`minimize` has no option {min(unknown)!r}. It has {', '.join(settings)}")
    return settings | {name: value for name, value in (options or {}).items() if value is not None}


@scipy_function("optimize")
@guards_its_own_reads
@branches_on_tensors
def minimize(
    func: Function, x0: TensorLike, args: Sequence[Any] = (), method: str | None = None,
    jac: Function | None = None, hess: Function | None = None, hessp: Function | None = None,
    bounds: Sequence[Any] | None = None, constraints: Sequence[Any] = (), tol: float | None = None,
    callback: Function | None = None, options: Mapping[str, Any] | None = None,
) -> OptimizeResults:  # fmt: skip
    """A minimum of `func(x, *args)` near the vector `x0`, by the `method` "BFGS" or "LBFGS".

    Without `jac`, the gradient is found for you. It stops when the gradient's `norm`, by default its largest
    element, is at most `tol` or the option `gtol`. The other options are `maxiter`, `line_search_maxiter` and
    `history_size`. `callback(x)` follows each step. Neither method takes a Hessian, bounds or constraints.
    """
    is_limited = choice("method", method, "BFGS", "LBFGS", "bfgs", "lbfgs").upper() == "LBFGS"
    if hess is not None or hessp is not None or bounds is not None or constraints:
        raise ValueError(f"the method {method!r} takes no Hessian, bounds or constraints")
    x = as_float(require_rank("minimize", x0, 1))
    settings = _settings(x, tol, options)
    rows = settings["history_size"]
    shapes = [(rows, x.size), (rows, x.size), (rows,)]
    kept = [full(shape, 0, x.dtype) for shape in shapes] if is_limited else [ops.eye(x.size, dtype=x.dtype)]
    value, gradient = _evaluated(func, jac, x, args)
    steps, calls, is_moving = 0, 1, Tensor(True)
    while (
        steps < settings["maxiter"]
        and is_moving
        and ops.vector_norm(gradient, settings["norm"]) > settings["gtol"]
    ):
        direction = -(_by_history(kept, gradient) if is_limited else kept[0] @ gradient)
        first_try = WHERE(Tensor(steps == 0), 1 / ops.maximum(ops.vector_norm(gradient), 1), 1)
        _, step, value, new_gradient, tried = _wolfe_step(
            func, jac, args, x, direction, value, gradient, first_try,
            c1=1e-4, c2=0.9, maxiter=settings["line_search_maxiter"],
        )  # fmt: skip
        s, y = step * direction, new_gradient - gradient
        rho = WHERE(s @ y > 0, 1 / WHERE(s @ y > 0, s @ y, 1), 0)
        kept = _with_newest(kept, s, y, rho) if is_limited else [_bfgs_update(kept[0], s, y, rho)]
        x, gradient, is_moving = x + s, new_gradient, (x + s != x).any()
        steps, calls = steps + 1, calls + tried
        if callback is not None:
            callback(x)
    size = ops.vector_norm(gradient, settings["norm"])
    code = WHERE(size <= settings["gtol"], CONVERGED, WHERE(is_moving, OUT_OF_STEPS, NO_STEP_FOUND))
    status = WHERE(ops.isfinite(value) & ops.isfinite(size), code, NOT_FINITE).item()
    inverse = None if is_limited else kept[0]
    return OptimizeResults(x, status == CONVERGED, status, value, gradient, inverse, calls, calls, steps)


@scipy_function("optimize")
def linear_sum_assignment(
    cost_matrix: TensorLike, maximize: bool = False, dimension_limit: Integer | None = None
) -> tuple[Tensor, Tensor]:
    """The rows, in order, and a column for each, whose costs have the least sum, or the greatest.

    Only the first `dimension_limit` columns are used. If that leaves fewer pairs, both results end in -1.
    """
    costs = Tensor(require_rank("linear_sum_assignment", cost_matrix, 2), dtypes.float64)
    count, usable = smaller(*costs.shape), costs[:, : as_number(dimension_limit)]
    rows, columns = ASSIGNMENT(-usable if maximize else usable)
    filling = full((count,), -1, dtypes.int64)
    return ops.cat([rows, filling])[:count], ops.cat([columns, filling])[:count]
