"""The operations that write Parameters, against MindSpore 2.10's values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Parameter, Tensor, nn, ops


class Apply(nn.Cell):
    def construct(self, operation, *operands):
        return operation(*operands)


# The operation, its settings, its operands, and what the Parameters hold after two steps.
# "P" is a Parameter, "G" the gradient, and "R" and "I" are a row of a gradient and its index.
STEPS = [
    ("ApplyGradientDescent", (), "P .1 G", [0.88, -1.76]),
    ("ApplyMomentum", (), "P P .1 G .9", [0.7405, -1.69475, 1.545, -2.0775]),
    ("SGD", (0.2, 0.1), "P G .1 P .9 P", [0.81156, -1.62312, 1.1844, -2.3688, 0.0, 0.0]),
    ("SGD", (0.0, 0.1, True), "P G .1 P .9 P", [0.67983, -1.35965, 1.3167, -2.6334, 0.0, 0.0]),
    ("SGD", (0.2,), "P G .1 P 0 P", [0.88, -1.76, 0.5, 0.25, 0.75, 1.5]),
    ("ApplyAdagrad", (), "P P .1 G", [0.88098, -1.83986, 1.22, 3.13]),
    ("ApplyAdagradV2", (1e-06,), "P P .1 G", [0.88098, -1.83986, 1.22, 3.13]),
    ("SparseApplyAdagradV2", (0.1, 1e-06), "P P R I", [1.0, -1.83986, 0.5, 3.13]),
    ("ApplyProximalGradientDescent", (), "P .3 .8 .2 G", [0.11997, -0.67996]),
    ("ApplyProximalAdagrad", (), "P P .3 .8 .2 G", [0.12672, -1.09433, 1.22, 3.13]),
    ("ApplyFtrl", (), "P P P G .3 .8 .2 -.5", [-0.10187, -0.83057, 1.22, 3.13, 1.21582, 6.03031]),
    ("SparseApplyFtrl", (0.3, 0.8, 0.2, -0.5), "P P P R I", [1.0, -0.83057, 0.5, 3.13, 0.75, 6.03031]),
    ("ApplyAdadelta", (), "P P P .1 .9 .01 G", [0.85149, -1.52114, 0.4734, 0.4761, 0.71227, 2.30418]),
    ("ApplyRMSProp", (), "P P P .1 G .9 .5 .01", [0.22341, -2.6605, 0.4734, 0.4761, 0.31639, 0.10542]),
    (
        "ApplyCenteredRMSProp",
        (),
        "P P P P G .1 .9 .5 .01",
        [-0.72553, -1.82964, 0.519, -0.0255, 0.6759, 1.4886, 0.63716, -0.12215],
    ),
    ("ApplyAddSign", (), "P P .1 1.5 .7 .9 G", [0.736, -1.64, 0.519, -0.0255]),
    ("ApplyPowerSign", (), "P P .1 1.5 .7 .9 G", [0.65708, -1.61509, 0.519, -0.0255]),
    ("Adam", (), "P P P .8 .9 .1 .9 .95 .01 G", [0.81063, -2.01019, 0.519, -0.0255, 0.71197, 1.49415]),
    (
        "Adam",
        (False, True),
        "P P P .8 .9 .1 .9 .95 .01 G",
        [0.80748, -1.97839, 0.519, -0.0255, 0.71197, 1.49415],
    ),
    ("AdamWeightDecay", (), "P P P .1 .9 .95 .01 .3 G", [0.8229, -1.88799, 0.519, -0.0255, 0.71197, 1.49415]),
    (
        "ApplyAdamWithAmsgrad",
        (),
        "P P P P .8 .9 .1 G",
        [0.88495, -2.01026, 0.519, -0.0255, 0.74922, 1.49988, 2.0, 1.49994],
    ),
    ("ApplyAdaMax", (), "P P P .8 .1 .9 .95 .01 G", [0.26926, -2.02724, 0.519, -0.0255, 0.67687, 1.35375]),
    # On the CPU MindSpore lacks these, or ignores the setting. The values come from its documented formulas.
    ("ApplyMomentum", (True,), "P P .1 G .9", [0.64645, -1.485275, 1.545, -2.0775]),
    ("ApplyKerasMomentum", (False, True), "P P .1 G .9", [1.4929, -1.06205, 0.291, 0.4305]),
    ("ApplyAdagrad", (False,), "P P .1 G", [0.83029, -1.52, 0.5, 0.25]),
    ("SparseApplyProximalAdagrad", (), "P P .3 .8 .2 R I", [1.0, -1.09433, 0.5, 3.13]),
]


@pytest.mark.parametrize(("name", "settings", "spec", "expected"), STEPS)
def test_optimizer_steps(mode, name, settings, spec, expected):
    starts = iter([[[1.0], [-2.0]], [[0.5], [0.25]], [[0.75], [1.5]], [[2.0], [0.1]]])
    tensors = {"G": Tensor([[0.6], [-1.2]]), "R": Tensor([[-1.2]]), "I": Tensor([1], ms.int32)}
    operands = [
        Parameter(Tensor(next(starts)), f"p{i}")
        if word == "P"
        else tensors[word]
        if word in tensors
        else float(word)
        for i, word in enumerate(spec.split())
    ]
    step, net = getattr(ops, name)(*settings), Apply()
    net(step, *operands)
    result = net(step, *operands)
    parameters = [each.asnumpy() for each in operands if isinstance(each, Parameter)]
    assert_allclose(np.ravel(parameters), expected, atol=2e-5)
    assert_allclose(result[0] if isinstance(result, tuple) else result, parameters[0])


@pytest.mark.parametrize(
    ("way", "row"),
    [("Update", [3, -1]), ("Add", [17, -6]), ("Sub", [7, -8]), ("Mul", [72, 14]),
     ("Div", [2, 3]), ("Max", [12, 2]), ("Min", [2, -7])],
)  # fmt: skip
@pytest.mark.parametrize("make", [Parameter, Tensor])
def test_scattering_takes_in_each_of_a_repeated_index(mode, make, way, row):
    updates = Tensor([[2, 2], [3, -1]])
    for name, indices, given in [
        (f"Scatter{way}", [0, 0], updates),
        (f"ScatterNd{way}", [[0], [0]], updates),
        (f"ScatterNd{way}", [[[0, 0], [0, 1]]] * 2, updates),
    ]:
        target = make([[12, -7], [5, 6]])
        result = Apply()(getattr(ops, name)(use_locking=True), target, Tensor(indices), given)
        assert result.tolist() == target.tolist() == [row, [5, 6]]


def test_a_refused_scatter_writes_nothing(mode):
    p = Parameter([1.0, 2.0])
    for operation in (ops.scatter_add, ops.scatter_max):
        with pytest.raises(IndexError):
            Apply()(operation, p, Tensor([0, 2]), Tensor([5.0, 5.0]))
    with pytest.raises(ValueError, match=r"need updates of shape \[2\], not \[1\]"):
        Apply()(ops.scatter_add, p, Tensor([0, 1]), Tensor([5.0]))
    with pytest.raises(TypeError, match="must be integers"):
        Apply()(ops.scatter_add, p, Tensor([True, False]), Tensor([5.0, 5.0]))
    assert p.tolist() == [1, 2]


def test_assigning_a_tensor_changes_that_object_alone(mode):
    def f(x):
        y = x * 2
        copy = Tensor(y)
        ops.AssignAdd()(y, x * x)
        return y, copy

    assert [each.tolist() for each in Apply()(f, Tensor([3.0]))] == [[15], [6]]
    assert ms.grad(lambda x: f(x)[0])(Tensor([3.0])).tolist() == [8]


def test_the_operators_make_no_nan_where_the_optimizers_make_none():
    var, zeros = Parameter([1.0, 2.0]), lambda: Parameter([0.0, 0.0])
    ops.ApplyAdagrad()(var, zeros(), 0.5, Tensor([0.0, 3.0]))
    assert var.tolist() == [1.0, 1.5]
    # The mean square starts just below the squared mean, as rounding can leave it.
    mean, square = Parameter([1.0, 1.0]), Parameter([0.9999, 0.9999])
    ops.ApplyCenteredRMSProp()(var, mean, square, zeros(), Tensor([1.0, 1.0]), 1e-4, 0.9, 0.0, 1e-8)
    assert_allclose(var.asnumpy(), [0.0, 0.5], atol=1e-5)


def test_a_step_does_not_change_the_shape_of_a_tensor():
    var, accum = ops.ones(2), ops.ones(2)
    with pytest.raises(ValueError, match="cannot assign"):
        ops.ApplyAdagrad()(var, accum, 0.1, ops.ones((3, 2)))
    assert var.shape == accum.shape == (2,)
