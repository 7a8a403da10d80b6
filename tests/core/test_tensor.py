"""Tensor as a Python object, and how it meets NumPy."""

import copy
import pickle

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, ms.float32),
        ([1, 2], ms.int64),
        ([[True]], ms.bool_),
        (np.float64(1), ms.float64),
        (np.ones(2, ">f4"), ms.float32),
        ([Tensor(1.0), 2], ms.float32),
    ],
)
def test_the_dtype_follows_mindspore(data, dtype):
    assert Tensor(data).dtype is dtype


@pytest.mark.parametrize("data", ["text", [None], {"a": 1}])
def test_what_is_no_number_is_refused(data):
    with pytest.raises(TypeError, match="booleans, integers, floats or complex"):
        Tensor(data)


def test_numpy_reads_and_is_read():
    tensor = Tensor([[1.0, 2.0], [3.0, 4.0]]).T
    for array in (np.asarray(tensor), np.from_dlpack(tensor), Tensor.from_dlpack(tensor.asnumpy()).asnumpy()):
        assert (array.tolist(), array.dtype) == ([[1, 3], [2, 4]], np.float32)
    np.asarray(tensor)[0] = 0
    assert tensor[0].tolist() == [1, 3]


def test_arrays_and_numpy_scalars_go_wherever_a_tensor_does(mode):
    class Net(nn.Cell):
        def construct(self, x, y, n):
            return y * x + np.ones(2, np.float32) * x - np.float32(1) * x * n

    result = Net()(Tensor([1.0, 2.0]), np.array([2, 3], np.int32), np.int64(2))
    assert (result.tolist(), result.dtype) == ([1, 4], ms.float32)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_a_copy_is_independent(duplicate):
    for original in (Tensor([1, 2], ms.int8, const_arg=True), Parameter(Tensor([1, 2], ms.int8), name="p")):
        twin = duplicate(original)
        twin[0] = 9
        assert (type(twin), twin.dtype, twin.const_arg) == (type(original), ms.int8, original.const_arg)
        assert (twin.tolist(), original.tolist()) == ([9, 2], [1, 2])


@pytest.mark.parametrize("run", [lambda f: f, ms.jit])
def test_shifts_are_numpys(run):
    a, p = np.array([-9, 5], np.int32), ms.Parameter(ms.Tensor([1, 3]))

    def f(x, p):
        p <<= 3
        p >>= 1
        return x >> 1, x << 2, 64 >> abs(x), x << abs(x)

    for found, expected in zip(run(f)(ms.Tensor(a), p), (a >> 1, a << 2, 64 >> abs(a), a << abs(a))):
        assert found.tolist() == expected.tolist() and found.dtype == ms.int32
    assert p.tolist() == [4, 12]
