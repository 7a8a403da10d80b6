"""Whole programs on the native tier: loops, Parameters, stacks, and updates in place."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.tiers import NATIVE_AFTER
from msnb.ops.sparse.lookups import lookup_rows


def natively(function, *args):
    return ms.jit(function, jit_level="O1")(*args)


def test_a_graph_goes_native_by_count(outcomes):
    f, x = ms.jit(lambda x: ops.tanh(x * 2).sum()), Tensor(np.ones(50, np.float32))
    counts = [(f(x), len(outcomes))[1] for _ in range(NATIVE_AFTER + 2)]
    assert counts == [0] * NATIVE_AFTER + [1, 2]


def first_native_call(outcomes, function, *args):
    f = ms.jit(function)
    return next(call for call in range(1, 20) if (f(*args), outcomes)[1])


@pytest.mark.parametrize(("passes", "call"), [(2, NATIVE_AFTER + 1), (20_000, 3)])
def test_a_heavy_graph_goes_native_sooner(outcomes, passes, call):
    def f(x, n):
        while n > 0:
            x, n = x * 0.5 + 1, n - 1
        return x

    assert first_native_call(outcomes, f, Tensor(np.ones(3, np.float32)), Tensor(passes)) == call


@pytest.mark.parametrize(("passes", "call"), [(10_000, 6), (150_000, 3)])
def test_long_compiling_is_shared_among_calls_unless_they_are_far_longer(outcomes, monkeypatch, passes, call):
    def f(x, n):
        while n > 0:
            x, n = x * 0.5 + 1, n - 1
        return x

    monkeypatch.setattr("msnb.backends.tiers.LONG_PAUSE", 0)
    assert first_native_call(outcomes, f, Tensor(np.ones(3, np.float32)), Tensor(passes)) == call


def test_a_branch_that_is_not_taken_is_no_work(outcomes):
    def f(x):
        return ops.exp(x[:, None] * x).sum() if x[0] < 0 else x.sum()

    assert first_native_call(outcomes, f, Tensor(np.ones(10_000, np.float32))) == NATIVE_AFTER + 1


def test_variables_that_swap_and_lie_in_each_other(outcomes):
    def f(a, b, n):
        while n > 0:
            a, b, n = b.T, a[::-1] + b, n - 1
        return a, b

    a, b = np.arange(9.0).reshape(3, 3), np.eye(3)
    actual = natively(f, Tensor(a), Tensor(b), Tensor(5))
    np.testing.assert_array_equal([each.asnumpy() for each in actual], f(a, b, 5))
    assert outcomes == [True]


def test_an_update_in_place_spares_what_is_still_needed(outcomes):
    def f(x, n):
        kept, total = x * 1.5, x * 0
        y = kept + 0 * total
        for i in range(n):
            before = y + 0
            y[i] = y[i - 1] * 2 + kept[i]
            if y[i] > 8:
                y[0] += 1
            total = total + before * y
        return y, kept, total

    x = np.arange(6.0)
    actual = natively(f, given := Tensor(x), ms.mutable(6))
    np.testing.assert_array_equal([each.asnumpy() for each in actual], f(x.copy(), 6))
    assert given.tolist() == x.tolist() and outcomes == [True]


def test_parameters_are_written_in_loops_and_branches(outcomes):
    p, q = Parameter(np.ones(4)), Parameter(np.zeros(4))

    def f(n):
        first = p * 1.0
        while n > 0:
            if n % 2 == 0:
                q.set_data(q + p)
            else:
                p.set_data(p * 3 + q)
            n = n - 1
        return first

    assert natively(f, Tensor(4)).tolist() == [1] * 4  # q = 1, p = 4, q = 5, p = 17
    assert (p.tolist(), q.tolist(), outcomes) == ([17] * 4, [5] * 4, [True])


def test_a_call_that_gives_up_leaves_numpy_to_do_each_write_once(outcomes):
    count = Parameter(np.zeros(3))

    def f(x, i):
        count.set_data(count + 1)
        assert i >= 0, "negative"
        return x[i] * 2

    x = Tensor([1.0, 2.0])
    assert natively(f, x, Tensor(1)).item() == 4
    with pytest.raises(AssertionError, match="negative"):
        natively(f, x, Tensor(-1))
    with pytest.raises(IndexError, match=r"return x\[i\] \* 2"):
        natively(f, x, Tensor(2))
    assert count.tolist() == [3] * 3 and outcomes == [True, False, False]


def test_a_python_int_that_outgrows_64_bits_is_still_exact(outcomes):
    def power(n):
        total = 1
        for _ in range(n):
            total *= 3
        return total

    assert [natively(power, ms.mutable(n)) for n in (30, 50)] == [3**30, 3**50]
    assert outcomes == [True, False]


@pytest.mark.parametrize("steps", [0, 3, 3000])
def test_nested_loops_keep_their_stacks_however_deep(steps, outcomes):
    w = Parameter(np.full(200, 1.0001))

    def f(x, n):
        for i in range(n):
            for _ in range(i % 3):
                x = x * w if x[0] > 0 else -x
        return x.sum()

    by_x, (by_w,) = natively(ms.grad(f, 0, (w,)), Tensor(np.ones(200)), ms.mutable(steps))
    np.testing.assert_allclose(by_x.asnumpy(), 1.0001**steps)
    np.testing.assert_allclose(by_w.asnumpy(), steps * 1.0001 ** (steps - 1))
    assert outcomes == [True]


@pytest.mark.parametrize("sign", [1, -1])
def test_both_arms_of_a_branch_can_save_values(sign, outcomes):
    def f(x):
        return (ops.exp(x * x) if x[0] > 0 else ops.exp(2 * x)[::-1] * ops.exp(x)[::-1]).sum()

    x = sign * np.linspace(0.5, 1, 9)
    expected = 2 * x * np.exp(x * x) if sign > 0 else 3 * np.exp(3 * x)
    np.testing.assert_allclose(natively(ms.grad(f), Tensor(x)).asnumpy(), expected)
    assert outcomes == [True]


def test_what_has_no_native_code_runs_between_native_calls(outcomes, capsys):
    def f(x):
        y = ops.sort(x * x + 1)[0]
        print(y.sum().item())
        return y * 2 - x

    assert natively(f, Tensor([3.0, 1.0, 2.0])).tolist() == [1, 9, 18]
    assert capsys.readouterr().out == "17.0\n" and len(outcomes) > 1 and all(outcomes)


def test_a_result_never_changes_though_its_memory_is_recycled():
    p = Parameter(np.zeros(50_000, np.float32))

    def step():
        p.set_data(p + 1)
        return p * 2

    kept = []
    for _ in range(5):
        kept += [natively(step), p.value(), p[::2].copy()]
    assert [each[0].item() for each in kept] == [x for n in range(1, 6) for x in (2 * n, n, n)]


def test_rows_are_written_in_place_unless_someone_holds_the_table(outcomes):
    ms.set_context(mode=ms.GRAPH_MODE, jit_level="O1")
    lookup = nn.EmbeddingLookup(6, 2, param_init="ones", sparse=True)
    net = nn.WithLossCell(lookup, lambda rows, _: rows.sum())
    step, ids = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.25)), Tensor([4, 1, 4])
    held = lookup.embedding_table.value()
    step(ids, ids)
    address = lookup.embedding_table._data.ctypes.data
    step(ids, ids)
    assert lookup.embedding_table[:, 0].tolist() == [1, 0.5, 1, 1, 0, 1] and held.tolist() == [[1, 1]] * 6
    assert lookup.embedding_table._data.ctypes.data == address and outcomes == [True, True]


def test_the_code_can_be_read():
    c = ms.explain(lambda x: ops.exp(x * 2).sum(), Tensor(np.ones(100, np.float32)))
    assert "native_1(x)" in c.code and "np.exp" in c.code
    assert "@native_1" in c.native_code() and "fmul" in c.native_code()
    assert "native_1:" in c.native_code(assembly=True)


def test_a_view_is_copied_for_native_code_only_if_that_pays(outcomes):
    small, large = (Tensor(np.arange(n * n, dtype=float).reshape(n, n)) for n in (3, 700))
    for matrix in small, large:
        np.testing.assert_array_equal(natively(lambda x: x + 1, matrix.T).asnumpy(), matrix.asnumpy().T + 1)
    assert outcomes == [True, False]


def test_a_large_parameter_can_be_the_only_thing_that_changes(outcomes):
    p = Parameter(np.ones(50_000, np.float32))

    def f(x):
        ops.assign(p, p * x + 1)

    natively(f, Tensor(2.0))
    assert set(p.tolist()) == {3} and outcomes == [True]


def test_a_write_to_an_empty_slice_changes_nothing(outcomes):
    def f(x, i):
        y = x * 2
        y[5:], y[i, 4:] = 0, 1
        return y

    assert natively(f, Tensor([[1, 2]]), Tensor([0])).tolist() == [[2, 4]] and outcomes == [True]


def test_a_variable_that_a_branch_leaves_alone_is_not_copied():
    def f(x, n):
        for i in range(n):
            if i == 2:
                x = x[::-1] * 2
        return x

    x, n = Tensor(np.arange(1000.0)), ms.mutable(4)
    assert natively(f, x, n).tolist() == [2.0 * i for i in reversed(range(1000))]
    assert ms.explain(f, x, n).native_code().count("i64 8000, i1") == 2  # into the loop, and in that one arm


def test_rows_are_those_of_the_table_when_they_were_read(outcomes):
    table = Parameter(np.arange(6.0).reshape(3, 2))

    def f(ids, n):
        total = Tensor(0.0, ms.float64)
        while n > 0:
            rows = lookup_rows(table, ids)
            table.set_data(table * 10)
            total, n = total + (rows * rows + 1).sum(), n - 1
        return total

    assert natively(f, Tensor([2, 0]), Tensor(2)).item() == (42 + 4) + (4200 + 4) and outcomes == [True]


@pytest.mark.parametrize("shape", [(512, 768), (515, 600), (67, 20_001), (9001, 70)])
def test_a_large_matrix_times_a_vector(shape, outcomes):
    random = np.random.default_rng(0)
    w, x = (random.integers(-3, 4, size).astype(np.float32) for size in (shape, shape[1:]))
    actual = natively(lambda w, x: ((w @ (x + 1)) * 2, x[None] @ w[::-1].T), Tensor(w), Tensor(x))
    np.testing.assert_array_equal(actual[0].asnumpy(), (w @ (x + 1)) * 2)
    np.testing.assert_array_equal(actual[1].asnumpy(), x[None] @ w[::-1].T)
    y = random.integers(-3, 4, shape[0]).astype(np.float32)
    np.testing.assert_array_equal(
        natively(lambda w, y: (y + 1) @ w * 2, Tensor(w), Tensor(y)), (y + 1) @ w * 2
    )
    assert outcomes == [True, True]
