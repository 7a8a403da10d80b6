"""Programs in plain NumPy, compiled. Plain Python gives the values, and finite differences the slopes."""

import math
import types

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor
from msnb.notebook import graph_mode

random = np.random.default_rng(0)
X, LABELS, SEEN = random.normal(size=(6, 4)), np.array([0, 1, 1, 0, 1, 0]), random.normal(size=3)
START = np.array([0.5, 0.8, 0.3, 1.1])


def rosenbrock(x):
    return sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def logistic_regression(w):
    p = 1 / (1 + np.exp(-X.dot(w)))
    return 0.1 * np.linalg.norm(w) - np.mean(LABELS * np.log(p) + (1 - LABELS) * np.log(1 - p))


def kalman_filter(t):
    step, look = np.array([[1, t[0]], [0, 1]]), np.array([[1.0, 0]])
    x, spread, misfit = np.zeros(2), np.eye(2), 0
    for z in SEEN:
        x, spread = step @ x, step @ spread @ step.T + np.eye(2) * t[1]
        surprise, s = z - look @ x, look @ spread @ look.T + t[2]
        gain = spread @ look.T @ np.linalg.inv(s)
        x, spread = x + gain @ surprise, (np.eye(2) - gain @ look) @ spread
        misfit += surprise @ np.linalg.solve(s, surprise) + np.log(np.linalg.det(s))
    return misfit


def gaussian_process(t):
    kernel = t[0] * np.exp(-(np.subtract.outer(SEEN, SEEN) ** 2) / t[1])
    kernel[np.diag_indices_from(kernel)] += t[2]
    return np.log(np.diag(np.linalg.cholesky(kernel))).sum() + np.linalg.eigvalsh(kernel)[0]


def rates(y, p):
    d = np.zeros(2)
    d[0] = p[0] * y[0] - p[1] * y[0] * y[1]
    d[1] = p[2] * math.sin(y[0]) - p[3] * y[1]
    return d


def predators_and_prey(p):
    y = np.ones(2)
    while y[0] < 1.1:
        y += 0.1 * rates(y, p)
    return float(y.sum())


def heat(p):
    u, history = np.linspace(0, 1, 6), np.empty((20, 6))
    for i in range(20):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) + p
        history[i] = u
    return history.std()


def option_price(t):
    price, strike, rate, spread = t
    d = (math.log(price / strike) + rate) / spread
    return price * (1 + math.erf(d / math.sqrt(2))) / 2 - (math.exp(-rate) * np.ones(2)).sum()


def fill(out, t):
    out[0] = t[0] * t[1]


def filled_by_a_callee(t):
    state = types.SimpleNamespace()
    state.array = array = np.ones(3)
    fill(array, t)
    if t[0] > 1:
        array[1] = t[2]
    return (state.array * array).sum()


def filled_on_one_path(t):
    counts = np.zeros(3, int)
    for each in t:
        if each > 0.4:
            counts[np.argmax(t[:3] * each)] += 1
    return counts.mean() * np.c_[t, t**2].sum()


def written_by_numpy(t):
    a, b, c, d = np.ones(4), np.zeros(2), np.eye(2), np.empty(2)
    np.add(a, t, out=a)
    np.add.at(b, [0, 0, 1], t[:3])
    np.fill_diagonal(c, t[3])
    d.fill(t[0])
    return a.prod() * (b @ c @ d)


def through_a_row(t):
    a = np.zeros((2, 2))
    a[0][1] = t[0]
    a.T[0] += t[1:3]
    return (a * a).sum() + a[1, 0]


def with_earlier_views(t):
    a = np.arange(6.0).reshape(2, 3).copy(order="F")
    row, backwards, dot = a[0], a[::-1, ::-2], a[1].copy().dot
    a[0, 2] = t[0]
    backwards[0] *= t[1]
    return row @ t[1:] + backwards[1, 0] ** 2 + a[1, 0] + dot(t[:3])


def held_in_containers(t):
    a = np.zeros(2)
    held = [a, {"same": a}, (a[1:],)]
    if t[0] > 0:
        a[1] = t[0]
    held[0][0] += t[1]
    return np.array([held[0], t[:2]]).prod() + np.concatenate(held[2]).sum() + held[1]["same"][0] ** 2


def written_while_gone_over(t):
    a = np.ones(4)
    for i, x in enumerate(a):
        a[(i + 1) % 4] += x * t[i]
    return a.sum()


def written_in_a_graphs_loop(t):
    rows, total = [np.zeros(2), np.ones(2)], 0.0
    while total < 3:
        rows[0][0] += t[0] ** 2 + 1
        total = rows[0] @ rows[1]
    return total + sum(rows)[0] * t[1]


def written_through_a_chosen_row(t):
    a = np.ones((4, 2))
    a[np.argmax(t)][0] = 5
    row = a[np.argmin(t)]
    row *= t[:2]
    return t @ a.sum(1)


def written_by_its_components(t):
    z = np.ones(2, complex)
    imaginary = z.imag
    z.real = t[:2]
    imaginary[1] = t[2]
    z.imag += t[3]
    return abs(z).sum() + imaginary[0]


def of_a_size_that_it_computes(t):
    a = np.zeros(int(abs(t[0]) * 3) + 2)
    a[1:] = t[1]
    return a @ np.arange(len(a))


def random_and_then_written(t):
    a = same = np.random.default_rng(0).random((2, 4))
    a += t
    a[0, 1] = t[0] ** 2
    return (same**2).sum()


def unpacked_from_a_list(t):
    rows = [np.zeros(2), np.ones(2)]
    for row in rows:
        row += t[:2]
    return sum(i * x * y for i, (x, y) in enumerate(rows)) + sum(x * y for x, y in rows)


PROGRAMS = [
    rosenbrock, logistic_regression, kalman_filter, gaussian_process, predators_and_prey, heat, option_price,
    filled_by_a_callee, filled_on_one_path, written_by_numpy, through_a_row, with_earlier_views,
    held_in_containers, written_while_gone_over, written_in_a_graphs_loop, written_through_a_chosen_row,
    written_by_its_components, of_a_size_that_it_computes, random_and_then_written, unpacked_from_a_list,
]  # fmt: skip


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.parametrize("make", [np.copy, Tensor])
def test_a_program_has_its_value_and_its_slopes(f, make):
    slopes = [(f(START + step) - f(START - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert float(ms.jit(f)(make(START))) == pytest.approx(f(START), 1e-12)
    np.testing.assert_allclose(ms.jit(ms.grad(f))(make(START)), slopes, 1e-6, 1e-7)
    np.testing.assert_allclose(ms.grad(f)(make(START)), slopes, 1e-6, 1e-7)


def test_a_write_that_may_reach_an_array_is_not_lost():
    def f(t):
        a = np.zeros(4)
        either = a if t[0] > 0 else t * 2
        either[0] = 5
        return a.sum()

    with pytest.raises(ms.CompileError, match="only some paths"):
        ms.jit(f)(START)


def run_cell(source, grad=(), **given):
    names = {"np": np, "math": math, "x": Tensor([1.0, 2.0]), **given}
    return graph_mode(source, names, grad=grad).run(), names


def test_a_differentiated_array_is_an_array_in_a_cell():
    source = "b = a.repeat(2)\nc = a.astype(int).mean()\nb.max() * c * math.exp(a[1])"
    result, names = run_cell(source, ["a"], a=np.array([2.0, 1.0]))
    assert (type(names["b"]), names["b"].tolist(), names["c"]) == (np.ndarray, [2, 2, 1, 1], 1.5)
    np.testing.assert_allclose(result.grads["a"], [1.5 * math.e, 3 * math.e])


def test_a_cell_writes_tensors_into_the_notebooks_arrays():
    earlier = np.ones(2)
    source = "a = np.zeros(2)\nfor i in range(2):\n    a[i] = x[i] ** 2\n    b += x\na @ b"
    result, names = run_cell(source, ["x"], b=earlier)
    assert (type(names["a"]), names["a"].tolist()) == (np.ndarray, [1, 4])
    assert names["b"] is earlier and earlier.tolist() == [3, 5]
    assert (result.value.item(), result.grads["x"].tolist()) == (23, [8, 28])


@pytest.mark.parametrize("use", ["(held[0] * x).sum()", "row[0] * x[0] + a[1] * x[1]", "b.data @ x"])
def test_a_cell_finds_a_written_array_however_it_is_reached(use):
    array = np.zeros(2)
    box = types.SimpleNamespace(data=array)
    result, _ = run_cell(f"b.data += x\n{use}", ["x"], a=array, held=[array], row=array[:1], b=box)
    assert (result.value.item(), result.grads["x"].tolist()) == (5, [2, 4])
    assert box.data is array and array.tolist() == [1, 2]


def test_a_cell_can_end_in_a_float():
    result, _ = run_cell("float(x[0]) * math.sin(x[1])", ["x"])
    assert type(result.value) is float and result.value == pytest.approx(math.sin(2))
    np.testing.assert_allclose(result.grads["x"], [math.sin(2), math.cos(2)], 1e-6)
    with pytest.raises(ms.CompileError, match="no result to differentiate"):
        run_cell("x[0].item()", ["x"])


def set_in_a_while(t):
    x = t[0]
    while x < 2:
        before = x
        x = x * 2
    return before * x


def set_on_some_passes(t):
    x = t[0]
    while x < 2:
        x = x * 2
        if x > 1:
            large = x
    return large


def test_a_while_can_be_the_first_to_set_a_variable():
    slope = ms.jit(ms.grad(set_in_a_while))
    assert slope(np.array([0.75])).tolist() == [2 * 4 * 2 * 0.75]
    with pytest.raises(UnboundLocalError, match="`before` is not set, since its loop had no passes"):
        slope(np.array([3.0]))
    with pytest.raises(ms.CompileError, match="`large` is set on only some"):
        ms.jit(set_on_some_passes)(np.array([0.75]))
