"""Each kind of operation, under any split, gives eager mode's values and gradients."""

import numpy as np
import pytest
from sharding.support import assert_any_split_works, assert_same, eagerly, kinds, on, outcome, real

import msnb as ms
from msnb import Tensor, ops

IDS = Tensor(np.random.default_rng(1).integers(0, 12, (6, 4)))
BY_ROW = Tensor(np.random.default_rng(2).integers(-12, 12, 12))

CASES = {
    "broadcasting": (lambda x, y, z: ops.where(x > 0, x * y, z - 2), (12, 6, 4), (6, 1), ()),
    "sum": (lambda x: (x.sum((0, -1)), x.sum(1, keepdims=True), x.sum()), (12, 6, 4)),
    "extremes": (lambda x: (ops.amax(x, -1), ops.amin(x, (0, 1), True), ops.ReduceMax()(x)), (12, 6, 4)),
    "prod": (lambda x: ops.prod(x + 2, 0), (6, 4)),
    "all and any": (lambda x: ops.all(x > -0.9, 0) * x + ops.any(x > 0.9, 1, True), (12, 6)),
    "mean and variance": (lambda x: ops.var_mean(x, 0), (12, 6)),
    "max with index": (lambda x: (*ops.max(x.round(), 1), *ops.min(x.round(), 0, True)), (12, 12)),
    "flat argmax": (lambda x: x * ops.argmax(x.round()), (12, 6)),
    "softmax": (lambda x: (ops.softmax(x, 0), ops.log_softmax(x * 800)), (12, 12)),
    "scans": (lambda x: (x.cumsum(0), ops.cumprod(x, 1), *ops.sort(x), *ops.topk(x, 2)), (12, 6)),
    "matmul": (lambda a, b: a @ b, (12, 6), (6, 4)),
    "square": (lambda a: a @ a @ a.T, (12, 12)),
    "vectors": (lambda a, v: (a @ v, v @ a, v @ v), (12, 12), (12,)),
    "batch matmul": (lambda a, b, w: a @ b @ w, (6, 1, 4, 6), (4, 6, 2), (2, 12)),
    "transpose": (lambda x: x.transpose(2, 0, 1) * 2, (12, 6, 4)),
    "reshape": (
        lambda x: (x.reshape(-1, 4) ** 2, x.reshape(2, 6, 1, 24).sin(), x.reshape(8, 36).cos()),
        (12, 6, 4),
    ),
    "tile and concat": (lambda x, y: ops.concat([ops.tile(x, (2, 1)), y], 1), (6, 4), (12, 6)),
    "slices": (lambda x: (x[1:, :, ::2], x[3], x[..., None, 0], x[:, 0:6], x[::-1]), (12, 6, 4)),
    "gather rows": (lambda x: ops.gather(x, IDS, 0), (12, 6)),
    "gather columns": (lambda x: x[:, BY_ROW], (6, 12, 4)),
    "gather apart": (lambda x: x[BY_ROW, :, BY_ROW], (12, 4, 12)),
    "gather by element": (lambda x: (ops.gather_elements(x, 1, IDS), x[ops.arange(6), IDS[:, 0]]), (6, 12)),
    "diagonal": (lambda x: x[ops.arange(12), ops.arange(12)], (12, 12)),
    "sparse gather": (lambda x: ops.SparseGatherV2()(x, IDS, 0), (12, 6)),
    "mask": (lambda x: x[x[:, 0] > 0].sum(0), (12, 6)),
    "scatter": (
        lambda x, v: (
            ops.tensor_scatter_add(x, IDS[..., None], v),
            ops.tensor_scatter_update(x, IDS[..., None], v),
        ),
        (12, 6),
        (6, 4, 6),
    ),
    "convolution": (
        lambda x, w: ops.max_pool2d(ops.conv2d(x, w, pad_mode="same"), 2),
        (6, 4, 4, 4),
        (12, 4, 3, 3),
    ),
    "grouped convolution": (lambda x, w: ops.conv2d(x, w, groups=2), (6, 4, 3, 3), (4, 2, 2, 2)),
    "cross entropy": (lambda x: ops.cross_entropy(x, IDS[:, 0]), (6, 12)),
    "batches of matrices": (
        lambda x, y: (ops.inverse(x + 5 * ops.eye(3)) @ y, ops.det(x), ops.cholesky(x @ x.mT + ops.eye(3))),
        (12, 3, 3),
        (2, 1, 3, 2),
    ),
    "no rule": (lambda x: ops.inverse(x + 5 * ops.eye(6)) * 2, (6, 6)),
    "empty": (lambda x: (x.sum(0), x.reshape(0, 4), x.T @ x), (0, 12)),
}


@pytest.mark.parametrize("name", CASES)
def test_any_split_gives_the_same_values_and_gradients(name):
    function, *shapes = CASES[name]

    def loss(*args):
        results = function(*args)
        results = results if isinstance(results, tuple) else (results,)
        return sum((each * 1.5).sin().sum() for each in results if each.dtype == ms.float64), results

    both = ms.value_and_grad(loss, tuple(range(len(shapes))), has_aux=True)
    args = [real(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    plans = assert_any_split_works(both, args, devices=(4, 12), seeds=2)
    assert any(plan.collectives for plan in plans)


@pytest.mark.parametrize(
    "operator, first", [(ops.ArgMaxWithValue, np.argmax), (ops.ArgMinWithValue, np.argmin)]
)
@pytest.mark.parametrize("keep_dims", [False, True])
def test_an_extreme_along_a_split_axis_has_one_devices_index(operator, first, keep_dims):
    x = np.random.default_rng(0).integers(0, 3, (6, 16)).astype(np.float32)  # full of ties
    x[0], x[1], x[2, [9, 14]], x[3, 13], x[4, 12] = 1, -np.inf, np.nan, np.inf, -np.inf
    on(8)
    find = operator(1, keep_dims).shard(((2, 4),))
    index, value = ms.jit(lambda x: find(x))(Tensor(x))
    expected = first(x, 1, keepdims=True)
    assert index.asnumpy().ravel().tolist() == expected.ravel().tolist()
    np.testing.assert_array_equal(value.asnumpy().ravel(), np.take_along_axis(x, expected, 1).ravel())
    assert set(kinds(ms.explain(lambda x: find(x), Tensor(x)).plan)) == {"AllReduce"}  # x is never gathered


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.bool_, np.float16])
def test_other_dtypes_combine_as_on_one_device(dtype):
    x = Tensor(np.random.default_rng(0).integers(0, 100, (12, 12)).astype(dtype))

    def reductions(x):
        return ops.ReduceSum()(x, 0), ops.amax(x, 1), ops.argmin(x, 0), x[BY_ROW]

    assert_any_split_works(reductions, [x], devices=[12])


@pytest.mark.parametrize("index", [12, -13])
def test_an_index_out_of_range_fails_on_a_split_table_too(index):
    on(4)
    gather = ops.Gather().shard(((4, 1), (1,)))
    look_up = ms.jit(lambda table, ids: gather(table, ids, 0))
    args = real(12, 3), Tensor([0, 11, -1, -12])
    assert_same(outcome(look_up, args), ([args[0].asnumpy()[[0, 11, -1, -12]]], ""))
    assert kinds(ms.explain(look_up, *args).plan) == ["AllReduce"]
    with pytest.raises(IndexError, match=str(index)):
        look_up(args[0], Tensor([0, 1, index, 2]))


def test_a_convolution_by_input_channel_is_reduced_once():
    on(4)
    conv = ops.Conv2D(4, 3).shard(((2, 2, 1, 1), (1, 2, 1, 1)))
    args = real(2, 6, 5, 5), real(4, 6, 3, 3)
    assert_same(outcome(ms.jit(lambda x, w: conv(x, w)), args), eagerly(conv, args))
    [collective] = ms.explain(lambda x, w: conv(x, w), *args).plan.collectives
    assert (collective.kind, collective.groups) == ("AllReduce", ((0, 1), (2, 3)))
    assert collective.bytes == 2 * 2 * (1 * 4 * 3 * 3 * 8)  # in each group, a shard there and back


def test_a_convolution_keeps_its_strategy_under_vmap():
    on(4)
    conv = ops.Conv2D(4, 3).shard(((2, 2, 1, 1), (1, 2, 1, 1)))
    mapped, args = ms.vmap(lambda x, w: conv(x, w), (0, None)), (real(3, 2, 6, 5, 5), real(4, 6, 3, 3))
    assert_same(outcome(ms.jit(mapped), args), eagerly(mapped, args))
    [node] = [node for node in ms.explain(mapped, *args).plan.graph.nodes() if node.op == "conv2d"]
    assert node.inputs[0].type.shape == (3, 3, 5, 5)
