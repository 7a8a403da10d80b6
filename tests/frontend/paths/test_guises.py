"""A variable that is a Tensor on one path, and a Parameter or a NumPy array on another. Python decides."""

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor


def chosen(p, x, n):
    return p if n > 0 else x


def after_a_loop(p, x, n):
    while n < 1:
        p, n = p * x, n + 1
    return p


def chosen_twice(p, x, n):
    return chosen(p, x, n) if n < 2 else x * 2


@pytest.mark.parametrize("meet", [chosen, after_a_loop, chosen_twice])
@pytest.mark.parametrize("n", [-1, 1, 2])
def test_an_augmented_assignment_writes_the_parameter_only_on_its_path(meet, n):
    def outcome(mode):
        p, x = ms.Parameter([1.0, 2.0]), Tensor([3.0, 5.0])

        def update(x, n):
            q = meet(p, x, n)
            q += x
            q *= 2
            return (q * x).sum()

        value, slope = mode(ms.value_and_grad(update))(x, Tensor(n))
        return [each.tolist() for each in (value, slope, p, x)]

    assert outcome(ms.jit) == outcome(lambda f: f)


def test_a_clone_is_updated_in_place_as_a_parameter_is():
    p = ms.Parameter(1.0)

    def update(x):
        clone = other_name = p.clone()
        clone += x
        return other_name * x

    for run in ms.value_and_grad(update), ms.jit(ms.value_and_grad(update)):
        assert [each.item() for each in run(Tensor(2.0))] == [6, 3]  # the write cuts the gradient


@pytest.mark.parametrize(
    "use",
    [
        lambda b: b.mean(),
        lambda b: b.max(0),
        lambda b: (2 * b - 1).T[:, 1:].mean(),
        lambda b: np.abs(b).max(0),
        lambda b: [row.mean() for row in b],
        lambda b: b.sort(),
        lambda b: b[0].repeat(2),
        lambda b: b.transpose(0, 1),
        lambda b: isinstance(b, np.ndarray),
    ],
)
@pytest.mark.parametrize("meet", [chosen, after_a_loop, chosen_twice])
def test_a_use_that_would_differ_for_an_array_is_refused(use, meet):
    a = np.array([[2, 1], [4, 4]])
    with pytest.raises(ms.CompileError, match="a NumPy array on one path and a Tensor on another"):
        ms.jit(lambda a, x, n: use(meet(a, x, n)))(a, Tensor(a), Tensor(1))


@pytest.mark.parametrize("passes", [0, 3])
def test_other_uses_of_what_may_be_an_array_give_what_python_does(passes):
    def walk(step, passes):
        x = np.array([1.0, 2.0])
        while passes > 0:
            x, passes = x + np.sin(x[::-1]) * x.sum() * step, passes - 1
        x += 1
        return x.mean() + x.argmax() + abs(-x)[0] + (x * step).max(0)[0] + x.shape[0]

    args = Tensor([0.1, 0.2], ms.float64), Tensor(passes)
    np.testing.assert_allclose(ms.jit(walk)(*args), walk(*args), 1e-12)


def test_an_array_that_an_augmented_assignment_may_have_changed_is_refused():
    def update(a, x, n):
        b = chosen(a, x, n)
        b += 1
        return a

    with pytest.raises(ms.CompileError, match="changed on only some paths"):
        ms.jit(update)(np.ones(2), Tensor(np.ones(2)), Tensor(1))


def test_an_array_can_start_a_loop_of_tensors():
    def f(x):
        h = np.zeros(2, "f4")
        while h.sum() < 5:
            h = h + x
        h /= 2
        return h.max(), h.mean()

    assert [each.item() for each in ms.jit(f)(Tensor([1.0, 2.0]))] == [2, 1.5]
