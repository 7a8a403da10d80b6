"""`msnb.scipy.optimize` on problems whose answers are known."""

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor
from msnb.scipy.optimize import line_search, minimize

METHODS = pytest.mark.parametrize("method", ["BFGS", "LBFGS"])


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@METHODS
@pytest.mark.parametrize("dtype, tol", [(ms.float32, 1e-3), (ms.float64, 1e-9)])
def test_it_finds_the_end_of_rosenbrocks_valley_in_one_graph(method, dtype, tol):
    def solve(start):
        return minimize(rosenbrock, start, method=method, tol=tol, options={"history_size": 5})

    start = Tensor([-1.2, 1, 0.5], dtype)
    for found in solve(start), ms.jit(solve)(start):
        assert (found.success, found.status) == (True, 0) and found.nit < found.nfev < 100
        np.testing.assert_allclose(found.x, 1, tol * 5)


def test_a_step_to_where_the_function_is_undefined_is_taken_back():
    found = minimize(lambda x: (20 * x - x.log()).sum(), Tensor([0.5], ms.float64), method="BFGS")
    np.testing.assert_allclose(found.x, 0.05, 1e-5)


def test_it_says_why_it_stopped():
    start, seen = Tensor([-1.2, 1]), []
    tired = minimize(rosenbrock, start, method="BFGS", options={"maxiter": 2}, callback=seen.append)
    misled = minimize(rosenbrock, start, method="BFGS", jac=lambda x: -ms.grad(rosenbrock)(x))
    lost = minimize(lambda x: x.sqrt().sum(), start, method="BFGS")
    assert [(each.success, each.status) for each in (tired, misled, lost)] == [
        (False, 1),
        (False, 3),
        (False, -1),
    ]
    assert len(seen) == tired.nit == 2
    assert line_search(rosenbrock, start, ms.grad(rosenbrock)(start)).failed


@pytest.mark.parametrize(
    "given",
    [{"method": "CG"}, {"method": "BFGS", "bounds": [(0, 1)]}, {"method": "BFGS", "options": {"x": 1}}],
)
def test_what_it_cannot_do_is_refused(given):
    with pytest.raises(ValueError, match="method|option"):
        minimize(rosenbrock, Tensor([0.0, 0.0]), **given)


def test_a_compiled_search_sees_what_its_function_reads():
    settings = {"centre": 1.0}

    def bowl(x):
        return ((x - settings["centre"]) ** 2).sum()

    solve = ms.jit(lambda x: minimize(bowl, x, method="BFGS").x)
    for settings["centre"] in 1.0, 3.0:
        np.testing.assert_allclose(solve(Tensor([0.0])), settings["centre"], 1e-5)
