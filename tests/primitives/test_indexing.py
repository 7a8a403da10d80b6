"""Reading and assigning by any subscript gives what NumPy gives, or fails where NumPy fails."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import msnb as ms
from msnb import Tensor


@st.composite
def items(draw, sizes):
    """One item of a subscript, for the first of these axes; and how many axes it takes."""
    size = sizes[0] if sizes else 1
    index = st.integers(-size, size - 1) if size and draw(st.integers(0, 19)) else st.integers(-4, 4)
    bound = st.none() | st.integers(-5, 5)
    kind = draw(
        st.sampled_from(
            "int slice slice array array list mask None ... bool".split() if sizes else ["None", "int"]
        )
    )
    if kind == "mask":
        count = draw(st.integers(1, min(2, len(sizes))))
        return draw(arrays.arrays(bool, sizes[:count], elements=st.booleans())), count
    strategy = {
        "int": index,
        "slice": st.builds(slice, bound, bound, st.sampled_from([None, 1, 2, -1, -2])),
        "array": arrays.arrays(np.int64, st.sampled_from([(), (1,), (2,), (2, 1), (0,)]), elements=index),
        "list": st.lists(index, max_size=2),
        "None": st.none(),
        "...": st.just(...),
        "bool": st.booleans(),
    }[kind]
    return draw(strategy), draw(st.integers(0, len(sizes))) if kind == "..." else kind not in ("None", "bool")


@st.composite
def problems(draw):
    shape = draw(
        arrays.array_shapes(min_dims=0, max_dims=4, min_side=draw(st.sampled_from([0, 1, 2, 2])), max_side=3)
    )
    subscript, axis = [], 0
    for _ in range(draw(st.integers(0, len(shape) + 1))):
        item, count = draw(items(shape[axis:]))
        subscript.append(item)
        axis += count
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape), tuple(subscript)


def read(x, subscript):
    return x[subscript]


def assign(x, subscript, value):
    x[subscript] = value
    return x


def weighted_sum(x, subscript, weights):
    return (x[subscript] * weights).sum()


def versions(function, x):
    """Eager; compiled; and compiled to generated code for an `x` whose sizes are not known."""

    def with_unknown_sizes(x, shape, *rest):
        return function(x.reshape(shape), *rest)

    hidden, shape = ms.jit(with_unknown_sizes, jit_level="O1"), Tensor(x.shape, ms.int64)
    return function, ms.jit(function, jit_level="O0"), lambda x, *rest: hidden(x, shape, *rest)


def with_tensors(subscript):
    return tuple(Tensor(item) if isinstance(item, np.ndarray) else item for item in subscript)


def assert_same(tensor, expected):
    np.testing.assert_array_equal(tensor.asnumpy(), expected, strict=True)


@pytest.mark.filterwarnings("ignore::msnb.RecompileWarning")
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(problems(), st.data())
def test_indexing_is_numpys(problem, data):
    x, subscript = problem
    ours = with_tensors(subscript)
    try:
        selected = np.asarray(x[subscript])
    except IndexError:
        for version in versions(read, x):
            with pytest.raises(IndexError):
                version(Tensor(x), ours)
        return
    for version in versions(read, x):
        assert_same(version(Tensor(x), ours), selected)

    shape = data.draw(st.sampled_from([selected.shape[start:] for start in range(selected.ndim + 1)]))
    value, expected = -1 - np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape), x.copy()
    expected[subscript] = value
    for version in versions(assign, x):
        assert_same(version(Tensor(x), ours, Tensor(value)), expected)

    gradient = np.zeros_like(x)
    np.add.at(gradient, subscript, value)
    for version in versions(weighted_sum, x)[:2]:
        assert_same(ms.grad(version)(Tensor(x), ours, Tensor(value)), gradient)


def test_a_value_may_have_spare_leading_axes():
    assert_same(ms.jit(assign)(Tensor([0, 0, 0]), slice(1, None), Tensor([[[4, 5]]])), np.array([0, 4, 5]))
