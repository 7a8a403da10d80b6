"""`vmap` against its meaning: a loop over the examples, in plain NumPy where that can say the same."""

import numpy as np
import pytest
from helpers import ops_of
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Parameter, Tensor, nn, ops

N = 5
random = np.random.default_rng(0)
I, J = np.array([2, 0, 2]), np.array([[1], [0]])  # noqa: E741


def batches(*shapes):
    return [random.normal(size=(N, *shape)) for shape in shapes]


def assert_maps_like_numpy(function, *arrays, loops=False):
    """With every choice of which arguments are mapped."""
    for choice in range(1, 2 ** len(arrays)):
        axes = tuple(0 if choice >> i & 1 else None for i in range(len(arrays)))
        examples = [[a[0 if axis is None else i].copy() for a, axis in zip(arrays, axes)] for i in range(N)]
        expected = np.stack([function(*example) for example in examples])
        given = [Tensor(a[0] if axis is None else a) for a, axis in zip(arrays, axes)]
        mapped = ms.vmap(function, axes)
        for actual in (mapped(*given), ms.jit(mapped)(*given)):
            assert actual.shape == expected.shape
            assert_allclose(actual.asnumpy(), expected, atol=1e-12)
        assert loops or "loop" not in ops_of(ms.explain(mapped, *given).graph)


@pytest.mark.parametrize("shapes", [((), ()), ((3,), ()), ((N,), (2, N)), ((2, 1, 3), (4, 1))])
def test_broadcasting(shapes):
    assert_maps_like_numpy(lambda x, y: x * y - abs(y), *batches(*shapes))


@pytest.mark.parametrize("left", [(3,), (2, 3), (4, 2, 3)])
@pytest.mark.parametrize("right", [(3,), (3, 2), (4, 3, 2)])
def test_matmul(left, right):
    assert_maps_like_numpy(lambda a, b: a @ b, *batches(left, right))


def test_reductions_and_shapes():
    def f(x):
        return x.sum(0).reshape(-1, 2).T * x.max() + x.mean((1, 2)).argmax()

    assert_maps_like_numpy(f, *batches((2, 3, 4)))


KEYS = [
    lambda i: (i,),
    lambda i: (slice(None), i),
    lambda i: (..., i, None),
    lambda i: (None, slice(1, None), i, 1),
    lambda i: (i, slice(None), 0),
    lambda i: (1, ..., i),
    lambda i: (slice(None), i, J),
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("shape", [(), (3,)])
def test_indexing(key, shape):
    def write(x, i, v):
        y = x * 1
        y[key(i)] = y[key(i)] * v + 1
        return y

    x, v = batches((3, 4, 3), ())
    i = random.integers(0, 3, (N, *shape))
    assert_maps_like_numpy(lambda x, i: x[key(i)], x, i)
    assert_maps_like_numpy(write, x, i, v)


def collatz_like(x, y):
    steps = 0
    while abs(x).sum() < 20:
        x = x * 2 if x[0] > y else x * -3
        steps += 1
    return x * steps


def power(x, n):
    return x * 0 + 1 if n <= 0 else x * power(x, n - 1)


def test_control_flow_recursion_and_masks_go_through_a_loop():
    x, y = batches((2,), ())
    assert_maps_like_numpy(collatz_like, x, y, loops=True)
    assert_maps_like_numpy(power, x, np.arange(N), loops=True)
    assert_maps_like_numpy(lambda x, y: x[x > y].sum() + y, x, y, loops=True)


def shared_control(x, y, n):
    a, b, c = n * 1.0, n * 2.0, n * 1.0
    while n > 0:
        a, b, c = b, x * a, c + 1  # `a` varies from the second pass on, and `c` never does
        b = b + y if n % 2 == 0 else n * 0.5
        n = n - 1
    return a + b * c


def test_control_flow_that_all_examples_share_is_batched_inside():
    x, y = batches((), ())
    mapped = ms.jit(ms.vmap(shared_control, (0, 0, None)))
    for n in (0.0, 1.0, 4.0):
        expected = [shared_control(a, b, n) for a, b in zip(x, y)]
        assert_allclose(mapped(Tensor(x), Tensor(y), Tensor(n, ms.float64)), expected)
    given = Tensor(x), Tensor(y), Tensor(4, ms.float64)
    assert ops_of(ms.explain(mapped, *given).graph).count("loop") == 1
    slopes = [(shared_control(a + 1e-6, b, 4) - shared_control(a - 1e-6, b, 4)) / 2e-6 for a, b in zip(x, y)]
    assert_allclose(ms.grad(mapped)(*given), slopes, rtol=1e-6)
    assert_allclose(ms.jit(ms.vmap(ms.grad(shared_control), (0, 0, None)))(*given), slopes, rtol=1e-6)
    assert_maps_like_numpy(shared_control, x, y, np.arange(N) + 3.0, loops=True)


def test_results_of_unknown_size_must_agree(mode):
    positive = ms.vmap(lambda x: x[x > 0])
    assert positive(Tensor([[1, -1, 2], [-3, 4, 5]])).tolist() == [[1, 2], [4, 5]]
    with pytest.raises(ValueError):
        positive(Tensor([[1, -1, -2], [-3, 4, 5]]))


def test_axes_containers_and_nesting(mode):
    x, y = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)

    def f(pair, table, scale):
        return {"outer": pair[0][:, None] * pair[1] * scale, "rest": (table["k"] * 2, 7, None)}

    out_axes = {"outer": -1, "rest": (None, 0, 0)}
    out = ms.vmap(f, ((1, 0), None, None), out_axes)((Tensor(x), Tensor(y)), {"k": Tensor(1.5)}, 2)
    assert_allclose(out["outer"], 2 * np.einsum("ib,bj->ijb", x, y))
    assert [out["rest"][0].tolist(), out["rest"][1].tolist(), out["rest"][2]] == [3, [7, 7, 7], None]
    product = ms.vmap(ms.vmap(lambda a, b: (a * b).sum(), (None, 1)), (0, None))
    assert_allclose(product(Tensor(x), Tensor(y)), x @ y)
    larger = ms.vmap(ms.vmap(lambda a, b: a if a > b else b, (None, 0)), (0, None))
    assert_allclose(larger(Tensor(x[1]), Tensor(y[1])), np.maximum(x[1, :, None], y[1]))


def test_effects_happen_for_each_example_in_order(mode, capsys):
    total = Parameter(Tensor(0.0))

    def f(x):
        print("before", total * 1)
        ops.assign_add(total, x)
        print("after")
        return total * 2

    assert ms.vmap(f)(Tensor([1.0, 2.0])).tolist() == [2, 6]
    assert total.item() == 3
    assert capsys.readouterr().out == "before 0.0\nafter\nbefore 1.0\nafter\n"


def test_a_mapped_parameter_is_written_row_by_row(mode):
    p = Parameter(Tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))

    def f(column, x):
        if x > 0:
            column += x
        return ops.assign_sub(column, 1.0).sum()

    assert ms.vmap(f, (1, 0))(p, Tensor([10.0, -1.0, 20.0])).tolist() == [23, 5, 47]
    assert p.tolist() == [[10, 1, 22], [13, 4, 25]]


def test_an_optimizer_step_for_each_row(mode):
    var, accum = Parameter(np.ones((2, 1))), Parameter(np.full((2, 1), 3.0))
    ms.vmap(ops.ApplyAdagrad())(var, accum, Tensor([0.5, 1.0]), Tensor(np.ones((2, 1))))
    assert (var.tolist(), accum.tolist()) == ([[0.75], [0.5]], [[4], [4]])


def test_a_pullback_made_outside_compiled_code(mode):
    _, pullback = ms.vjp(lambda x: x * x, Tensor([1.0, 2.0]))
    assert ms.vmap(pullback)(Tensor(np.eye(2)))[0].tolist() == [[2, 0], [0, 4]]


def test_gradients_inside_and_outside(mode):
    w = Parameter(Tensor(np.array([1.0, -2.0])))
    [x] = batches((2,))

    def loss(x):
        y = x @ w
        return y**3 if y > 0 else y * y

    y = x @ w.asnumpy()
    slope = np.where(y > 0, 3 * y**2, 2 * y)[:, None]
    assert_allclose(ms.vmap(ms.grad(loss, None, w))(Tensor(x)), slope * x)
    by_x, by_w = ms.grad(ms.vmap(loss), 0, w)(Tensor(x))
    assert_allclose(by_x, slope * w.asnumpy())
    assert_allclose(by_w, (slope * x).sum(0))
    assert_allclose(ms.vmap(ms.grad(power))(Tensor(x[:, 0]), Tensor(np.arange(N) + 1)),
                    (np.arange(N) + 1) * x[:, 0] ** np.arange(N))  # fmt: skip


def test_a_cell_list_gives_each_example_its_cell(mode):
    class Scale(nn.Cell):
        def __init__(self, factor):
            super().__init__()
            self.factor = Parameter(Tensor(factor))

        def construct(self, x):
            return x * self.factor

    cells = nn.CellList([Scale(2.0), Scale(3.0)])
    assert ms.vmap(cells, None)(Tensor([1.0, 10.0])).tolist() == [[2, 20], [3, 30]]
    assert ms.vmap(cells)(Tensor([1.0, 10.0])).tolist() == [2, 30]


def test_the_graph_does_not_grow_with_the_batch():
    def size(n):
        x = Tensor(np.ones((n, 2)))
        return len(ms.explain(ms.vmap(collatz_like), x, x[:, 0]).graph.nodes())

    assert size(3) == size(3000)


def test_a_batch_of_unknown_size():
    unknown = Tensor(shape=(None, 2), dtype=ms.float64)
    f = ms.jit(ms.vmap(lambda x, y: collatz_like(x, y[0]) + y), input_signature=(unknown, unknown))
    x, y = batches((2,), (2,))
    for n in (2, N):
        assert_allclose(
            f(Tensor(x[:n]), Tensor(y[:n])), [collatz_like(a, b[0]) + b for a, b in zip(x[:n], y)]
        )
    assert ms.cache_info(f).compilations == 1
    with pytest.raises(ValueError):
        f(Tensor(x), Tensor(y[:1]))


@pytest.mark.parametrize(
    ("in_axes", "out_axes", "message"),
    [
        ((0, 1), 0, "one size"),
        ((0,), 0, "1 axes, for 2"),
        (None, 0, "nothing to map"),
        (2, 0, "not an axis"),
        (0, 3, "not an axis"),
        (0, None, "can differ"),
    ],
)
def test_bad_axes(mode, in_axes, out_axes, message):
    x = Tensor(np.arange(6.0).reshape(2, 3))
    with pytest.raises(ValueError, match=message):
        ms.vmap(lambda a, b: a + b, in_axes, out_axes)(x, x)


def test_compiled_code_cannot_change_an_outside_list():
    def f(x):
        seen = []
        ms.vmap(lambda row: seen.append(row))(x)
        return len(seen)

    with pytest.raises(ms.CompileError, match="changes a Python object"):
        ms.jit(f)(Tensor([1.0, 2.0]))


def test_a_sparse_lookup_for_each_example(mode):
    table, ids = random.normal(size=(6, 2)), np.array([[0, 5], [5, 5], [2, 0]])
    layer = nn.EmbeddingLookup(6, 2, Tensor(table), sparse=True)
    [weights] = layer.trainable_params()
    table = weights.asnumpy()
    assert_allclose(ms.jit(ms.vmap(layer))(Tensor(ids)), table[ids])
    gradient = ms.jit(ms.grad(ms.vmap(layer), None, weights))(Tensor(ids))
    assert gradient.to_dense().asnumpy()[:, 0].tolist() == np.bincount(ids.ravel()).tolist()
    each = ms.vmap(ms.grad(layer, None, weights))(Tensor(ids))
    assert each.asnumpy()[:, :, 0].tolist() == [np.bincount(row, minlength=6).tolist() for row in ids]


def test_every_filter_on_every_batch_of_images(mode):
    images, filters = random.normal(size=(3, 2, 2, 4, 4)), random.normal(size=(N, 4, 2, 2, 2))
    windows = np.lib.stride_tricks.sliding_window_view(images, (2, 2), (-2, -1))
    mapped = ms.vmap(ms.vmap(ops.conv2d, (None, 0)), (0, None))
    expected = np.einsum("anchwij,bocij->abnohw", windows, filters)
    assert_allclose(mapped(Tensor(images), Tensor(filters)), expected, atol=1e-12)
    assert "loop" not in ops_of(ms.explain(mapped, Tensor(images), Tensor(filters)).graph)
