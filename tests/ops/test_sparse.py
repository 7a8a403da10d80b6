"""Row gradients, and row writes: the one place where an array changes in place."""

import copy
import tracemalloc

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops
from msnb.core.gradients import dense
from msnb.ops.sparse.lookups import lookup_rows
from msnb.primitives import OPS

TABLE = np.arange(1, 9, dtype="f").reshape(4, 2)


@pytest.fixture(params=["eager", "O0", "O1"])
def run(request):
    return lambda f: f if request.param == "eager" else ms.jit(f, jit_level=request.param)


def zero_row(table, row=1):
    OPS["AssignRows"](table, Tensor([row]), ops.zeros((1, 2)))


def owned_table():
    """Its next row write is in place, unless something else has come to hold its array."""
    table = Parameter(TABLE)
    OPS["AssignRows"](table, Tensor([0]), Tensor(TABLE[:1]))
    return table


@pytest.mark.parametrize(
    "keep",
    [
        lambda p: p.value(), Tensor, lambda p: p[:].copy(), lambda p: p.T.T.copy(),
        lambda p: p.reshape(8).reshape(4, 2),
        lambda p: ops.assign(p, p + 0), lambda p: p + 0, ops.stop_gradient,
        lambda p: lookup_rows(p, ops.arange(4)),
    ],
)  # fmt: skip
def test_a_row_write_changes_nothing_that_was_read(run, keep):
    def read_then_write():
        kept = keep(inside)
        zero_row(inside)
        return kept, inside.value()

    inside, outside = owned_table(), owned_table()
    before, after = run(read_then_write)()
    earlier = run(lambda: keep(outside))()
    run(lambda: zero_row(outside))()
    assert before.tolist() == earlier.tolist() == TABLE.tolist()
    assert after.tolist() == outside.tolist() == (TABLE * [[1], [0], [1], [1]]).tolist()


def test_a_row_write_spares_sources_and_copies(run):
    source, constant = Tensor(TABLE), Tensor(TABLE)
    made, assigned, original, filled = Parameter(source), owned_table(), owned_table(), owned_table()
    copies = [Parameter(original), original.clone(), copy.deepcopy(original), original.asnumpy()]
    filled.set_data(7.0)  # a broadcast of one element

    def write():
        assigned.set_data(constant)
        for table in (made, assigned, original, filled):
            zero_row(table)

    write = run(write)
    write()
    write()
    assert [each.tolist() for each in (source, constant, *copies)] == [TABLE.tolist()] * 6
    assert filled[:, 0].tolist() == [7, 0, 7, 7]


def test_a_row_write_spares_what_the_backward_pass_saved(run):
    table = owned_table()

    def f(x, n):
        total, i = Tensor(0.0), Tensor(0)
        while i < n:
            total = total + (table * x).sum()
            OPS["AssignRows"](table, i[None], ops.zeros((1, 2)))
            i = i + 1
        return total

    assert ms.grad(run(f))(Tensor(1.0), Tensor(3)).item() == 36 + 33 + 26


def test_each_row_read_counts_at_the_value_that_it_had(run):
    table = owned_table()

    def f(ids):
        first = (lookup_rows(table, ids) ** 2).sum()
        OPS["AssignRows"](table, ids, 10 * lookup_rows(table, ids))
        return first + (lookup_rows(table, ids) ** 2).sum()

    assert ms.grad(run(f), None, table)(Tensor([0])).to_dense()[0].tolist() == [22, 44]


@pytest.mark.parametrize("level", ["O0", "O1"])
@pytest.mark.parametrize("optimizer", [nn.LazyAdam, nn.SGD, nn.Adagrad])
def test_a_step_allocates_nothing_like_the_table(mode, level, optimizer):
    ms.set_context(jit_level=level)
    net = nn.EmbeddingLookup(200_000, 8, param_init="ones")
    step = nn.TrainOneStepCell(net, optimizer(net.trainable_params(), weight_decay=0.1))
    results = [step(Tensor([[1, 5, 1]]))]
    tracemalloc.start()
    results += [step(Tensor([[i, 5, 1]])) for i in range(3)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 8 * 4 / 10


@pytest.mark.parametrize("make", [Tensor, Parameter])
def test_lookups_give_row_gradients(run, make):
    def f(table, ids):
        return (ops.SparseGatherV2()(table, ids, 0) ** 2).sum() + ops.EmbeddingLookup()(table, ids, -2).sum()

    value, gradient = ms.value_and_grad(run(f))(make(TABLE), Tensor([[2, 1], [2, 0]]))
    assert value.item() == 2 * 61 + 25 + 5 + 15 + 11
    assert gradient.coalesce().indices.tolist() == [0, 1, 2, 3]
    assert gradient.to_dense().tolist() == [[2, 4], [6, 8], [21, 25], [1, 1]]


def test_rows_stay_rows_through_loops_and_branches(run):
    def f(table, ids, n):
        total, i = Tensor(0.0), Tensor(0)
        while i < n:
            if i != 1:
                total = total + lookup_rows(table, ids[i]).sum()
            i = i + 1
        return total

    gradient = ms.grad(run(f))(Tensor(TABLE), Tensor([3, 1, 3, 0]), Tensor(4)).coalesce()
    assert (gradient.indices.tolist(), gradient.values.tolist()) == ([0, 3], [[1, 1], [2, 2]])


def test_rows_stay_rows_through_recursion(run):
    table = Parameter(TABLE)

    def down(row):
        return (lookup_rows(table, row) ** 2).sum() + across(row - 1)

    def across(row):
        return down(row) if row >= 0 else Tensor(0.0)

    def rows_then_all(row):
        return table.sum() if row < 0 else lookup_rows(table, row).sum() + rows_then_all(row - 1)

    def gradient(function, row):
        return ms.grad(function, None, table)(row)

    for function in (down, across):
        found = run(gradient)(function, Tensor([2]))
        assert isinstance(found, RowTensor) and sorted(found.indices.tolist()) == [0, 1, 2]
        assert found.to_dense().tolist() == [[2, 4], [6, 8], [10, 12], [0, 0]]
    assert dense(run(gradient)(rows_then_all, Tensor([1]))).tolist() == [[2, 2], [2, 2], [1, 1], [1, 1]]
    second = run(gradient)(lambda row: gradient(down, row).values.sum(), Tensor([1]))
    assert second.to_dense().tolist() == [[2, 2], [2, 2], [0, 0], [0, 0]]


def test_rows_stay_rows_through_vjp(run):
    def pulled_back(table):
        return ms.vjp(lambda t: lookup_rows(t, Tensor([3])), table)[1](Tensor([[5.0, 6.0]]))[0]

    found = run(pulled_back)(Tensor(TABLE))
    assert (found.indices.tolist(), found.values.tolist()) == ([3], [[5, 6]])


def test_second_derivatives_pass_through_merged_rows(run):
    def slope_squared(table):
        rows = ms.grad(lambda t: (lookup_rows(t, Tensor([1, 0, 1])) ** 2).sum())(table)
        return (rows.coalesce().values ** 2).sum()  # (2 t0) ** 2 + (4 t1) ** 2

    assert (
        ms.grad(run(slope_squared))(Tensor(TABLE)).to_dense().tolist()
        == (TABLE * [[8], [32], [0], [0]]).tolist()
    )


def test_arithmetic_and_a_loop_that_grows_rows(run):
    def f(values, n):
        rows = total = RowTensor(Tensor([2]), values, (3, 2))
        while n > 0:
            total, n = total + 2 * rows / Tensor(4.0), n - 1
        return (-total).astype(ms.float16), ops.ones((3, 2)) - rows

    rows, dense = run(f)(Tensor([[2.0, 4.0]]), Tensor(3))
    assert rows.dtype == ms.float16 and rows.to_dense().tolist() == [[0, 0], [0, 0], [-5, -10]]
    assert dense.tolist() == [[1, 1], [1, 1], [-1, -3]]


@pytest.mark.parametrize("row", [-1, 4])
def test_a_row_out_of_range_is_an_error(run, row):
    table = owned_table()
    for action in (
        lambda ids: lookup_rows(table, ids),
        lambda ids: RowTensor(ids, ops.ones((2, 2)), (4, 2)),
        lambda ids: OPS["AssignRows"](table, ids, ops.ones((2, 2))),
    ):
        with pytest.raises(IndexError, match=f"row {row} is out of range"):
            run(action)(Tensor([0, row]))
    assert table.tolist() == TABLE.tolist()


def test_a_factor_that_differs_by_row_is_refused():
    with pytest.raises(TypeError, match="to_dense"):
        RowTensor(Tensor([1, 0]), ops.ones((2, 2)), (2, 2)) * Tensor([[1.0], [2.0]])


def test_a_number_fills_a_parameter_exactly_or_is_refused():
    assert Parameter(np.zeros(1)).set_data(0.31).tolist() == [0.31]
    assert Parameter(np.zeros(1, "int8")).set_data(3).tolist() == [3]
    with pytest.raises(TypeError, match="Digits would be lost"):
        Parameter(np.zeros(1, "int8")).set_data(0.5)


def test_the_moments_of_rows_decay_to_zero_and_not_to_a_subnormal_number():
    table = ms.Parameter(np.ones((3, 2), np.float32), "table")
    optimizer = ms.nn.LazyAdam([table], beta1=0.01)
    for size in [1.0] + [0.0] * 20:  # 0.01 ** 20 is subnormal
        optimizer((ms.RowTensor(ms.Tensor([1]), ms.Tensor([[size, -size]]), (3, 2)),))
    assert optimizer.moment1[0].tolist() == [[0, 0]] * 3
