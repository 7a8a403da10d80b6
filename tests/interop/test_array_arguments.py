"""A NumPy array keeps NumPy's meanings in compiled code. Plain Python on real arrays says what is right."""

import copy
import random

import numpy as np
import pytest
from helpers import ops_of

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.core import trees

A = np.array([[2, 1, 5], [4, 0, 3]], np.int32)
WEIGHT = Parameter(Tensor(2.0))


def in_place(a):
    a += 1
    a[0] *= 2
    a[1, 0] -= 3
    return a


def sorted_and_filled(a):
    a.sort()
    a[:, 0].fill(7)
    a.reshape(-1)[4] = 9
    a.T.ravel()[0] = 50
    a.flatten()[0] = 50


def in_a_loop(a):
    total, best = 0, np.zeros(3)
    while a.sum() < 40:
        a = a * 2
        total = total + a.mean()
        best = np.maximum(best, a[0])
    return a.repeat(2), total, best.mean()


def in_branches(a):
    b = a / 2 if a.sum() > 0 else np.ones((2, 3))
    return b.max(1), [row.mean() for row in b]


def halved(a):
    return a.mean() if a.max() < 2 else halved(a // 2)


def a_scalar_is_not_a_view(a):
    first = second = a[0, 0]
    a[0, 0] = 9
    second += 1
    return first, second


FUNCTIONS = [
    lambda a: (a.mean(), a.repeat(2), a.max(1), a.argmin(), a.std(), a.cumsum(), a.sum(0), a.round(), a.T),
    lambda a: (a / 2, a * 1.5, 7 // a[:1], a**2, -a, ~a, a << 1, a > 1, a @ a.T, divmod(a, 2), a + [1, 2, 3]),
    lambda a: (a + np.float32(1), np.ones(3, "f4") * a, a.astype(float), a.astype("f4") * a.mean(), abs(a)),
    lambda a: (a[0], a[0, 1], a[a > 1], a[..., 0, 0], a[:, [0, 2]], a.item(1), a.tolist(), a.transpose(1, 0)),
    lambda a: (isinstance(a, np.ndarray), isinstance(a, Tensor), type(a), isinstance(a.mean(), float)),
    lambda a: (a.dtype, a.dtype == np.int32, a.shape, len(a), hasattr(a, "asnumpy"), np.isscalar(a.sum())),
    lambda a: (np.asarray(a).mean(), np.array([a[0], a[1] / 2]), np.float32(a[0, 0]), np.array(a, float)),
    lambda a: (sum(a), max(a[0]), float(a.mean()), round(a.mean()), 5 in a, f"{a.mean():.2f} {a!r}"),
    lambda a: ({2: 0.5, 3: 1.5}[a[0, 0]], [1, 2] * a[0, 0], sorted(a[0]), list(a.flat), a.tobytes()),
    lambda a: (np.gradient(a[0]), np.unique(a / 2), a.clip(1, 3), a.dot(a.T), copy.copy(a), a.nonzero()),
    lambda a: (a * Tensor(0.5), Tensor(0.5) * a.mean(), a.mean() * Tensor([0.5]), WEIGHT * a.mean()),
    lambda a: (ops.mean(a), ops.ReLU()(a), Tensor(a).mean(), nn.Flatten()(a), ops.arange(9)[a]),
    lambda a: ms.value_and_grad(lambda x: ((x * a.mean()).sum(), a.max(1)), has_aux=True)(Tensor([1.0])),
    lambda a: ms.value_and_grad(lambda b: (b.repeat(2) * b.max(1)[0]).mean())(a / 2),
    in_place, sorted_and_filled, in_a_loop, in_branches, halved, a_scalar_is_not_a_view,
]  # fmt: skip


def described(value):
    def leaf(each):
        has_dtype = isinstance(each, Tensor | np.ndarray | np.generic)
        return (
            (type(each), str(each.dtype), np.round(np.asarray(each, float), 5).tolist())
            if has_dtype
            else each
        )

    return trees.map_leaves(leaf, value)


@pytest.mark.parametrize("f", FUNCTIONS)
def test_an_array_argument_is_an_array(f):
    compiled = ms.jit(f)
    for array in A, A + np.int32(1):
        ours, theirs = array.copy(), array.copy()
        assert described((compiled(ours), ours)) == described((f(theirs), theirs))
    assert ms.cache_info(compiled).compilations == 1


def test_an_array_and_its_views_are_handed_back_as_themselves():
    array = A.copy()
    same, row = ms.jit(lambda a: (a, a[1]))(array)
    row[0] = 9
    assert same is array and array[1, 0] == 9


def test_an_array_and_a_tensor_do_not_share_a_graph():
    f = ms.jit(lambda a: a.mean())
    assert [f(each).item() for each in (Tensor([2, 1]), np.array([2, 1]), Tensor([2, 1]))] == [1, 1.5, 1]
    assert "an array" in ms.cache_info(f).reasons[-1]


def test_an_array_that_only_meets_tensors_costs_no_node():
    net, x = nn.Dense(3, 2), A.astype("f4")
    graphs = [ms.explain(lambda a: net(a * WEIGHT).sum(), each).graph for each in (x, Tensor(x))]
    assert ops_of(graphs[0]) == ops_of(graphs[1])


def test_the_gradient_by_an_array(mode):
    array = np.array([2.0, 1.0])

    def f(a):
        a *= 3
        return (a.repeat(2) * a.mean()).sum()

    assert ms.grad(f)(array).tolist() == [54, 54] and array.tolist() == [6, 3]


def test_the_other_transforms_keep_an_array_an_array(mode):
    def f(a):
        a *= 2
        return a.astype(int).mean() * a

    array = np.array([1.0, 0.5])
    assert ms.jacrev(f)(array).tolist() == [[3, 0], [0, 3]] and array.tolist() == [2, 1]
    rows = np.array([[1.0, 0.5]])
    assert ms.vmap(f)(rows).tolist() == [[3, 1.5]] and rows.tolist() == [[2, 1]]
    assert ms.vmap(lambda each: each / 2)(np.array([1, 2])).dtype is ms.float64


def test_a_masked_array_keeps_its_mask():
    assert ms.jit(lambda a: a.sum())(np.ma.array([1, 2], mask=[True, False])) == 2


def set_shape(a):
    a.shape = (6,)


@pytest.mark.parametrize(
    "f",
    [set_shape, lambda a: np.multiply.at(a, 0, 2), lambda a: a.view("u4"), lambda a: a.strides],
)
def test_what_cannot_be_right_is_refused_at_its_line(f):
    with pytest.raises((ms.CompileError, ms.RunError), match="test_array_arguments.py"):
        ms.jit(f)(A.copy())


def test_overlapping_arrays_cannot_be_written():
    array = A.copy()
    with pytest.raises(ms.CompileError, match="another name"):
        ms.jit(lambda a, b: (in_place(a), b.sum()))(array, array[0])


@pytest.mark.parametrize("make", [Tensor, Parameter])
def test_a_python_node_cannot_write_a_tensor_in_silence(make):
    for write in (lambda x: random.Random(1).shuffle(x)), (lambda x: np.multiply.at(x, 0, 2)):
        with pytest.raises(ms.RunError, match="cannot write an argument in place"):
            ms.jit(write)(make([1.0, 2.0, 3.0]))
