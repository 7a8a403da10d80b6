"""Sparse updates: repeated rows are summed, and then each row is read, changed and written in one pass."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops
from msnb.backends.llvm import schedule
from msnb.backends.llvm.machine import load
from msnb.backends.llvm.plans.steps import Launch
from msnb.ops.sparse.lookups import lookup_rows
from msnb.primitives import OPS

pytestmark = pytest.mark.usefixtures("nothing_is_small")


def natively(function, *args):
    return ms.jit(function, jit_level="O1")(*map(Tensor, args))


@pytest.fixture
def final_steps(monkeypatch):
    """The kernels that change Parameters in place."""
    made, written = set(), schedule.written

    def watched(plan, steps):
        steps = written(plan, steps)
        made.update(step for step in steps if isinstance(step, Launch) and step.is_final)
        return steps

    monkeypatch.setattr(schedule, "written", watched)
    return made


def sgd(w, state, g, step):
    return w - 0.1 * g, state


def adagrad(w, state, g, step):
    squares = state + g * g
    return w - 0.1 * g / np.sqrt(0.1 + squares[0]), squares


def lazy_adam(w, state, g, step):
    m, v = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
    return w - 0.1 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-8), [m, v]


@pytest.mark.parametrize(
    ("optimizer", "rule", "shape", "count", "vector_bytes"),
    [
        (nn.LazyAdam, lazy_adam, (900, 67), 600, 32),  # several tasks
        (nn.LazyAdam, lazy_adam, (5, 3, 7), 40, 64),
        (nn.LazyAdam, lazy_adam, (3, 9001), 3, 32),  # a row is more than a task
        (nn.LazyAdam, lazy_adam, (1, 4), 3, 32),
        (nn.Adagrad, adagrad, (50,), 37, 64),
        (nn.SGD, sgd, (9, 16), 1, 32),
        (nn.SGD, sgd, (2000, 1), 2, 32),
    ],
)
def test_an_optimizer(optimizer, rule, shape, count, vector_bytes, outcomes, final_steps, monkeypatch):
    monkeypatch.setattr(load(), "vector_bytes", vector_bytes)
    random = np.random.default_rng(0)
    expected, state = random.normal(size=shape), np.zeros((2, *shape))
    table = Parameter(expected.astype(np.float32), name="table")
    update = optimizer([table], learning_rate=0.1)
    one_step = ms.jit(lambda ids, g: update((RowTensor(ids, g, shape),)), jit_level="O1")
    with_repeats = [random.integers(shape[0], size=count) for _ in range(2)]
    with_fewest, all_one = np.arange(count)[::-1] % shape[0], np.full(count, shape[0] - 1)
    for step, ids in enumerate([*with_repeats, with_fewest, all_one], 1):
        g, sums, rows = random.integers(1, 9, (count, *shape[1:])) / 4, np.zeros(shape), np.unique(ids)
        one_step(Tensor(ids), given := Tensor(g, ms.float32))
        np.add.at(sums, ids, g)
        expected[rows], state[:, rows] = rule(expected[rows], state[:, rows], sums[rows], step)
        np.testing.assert_allclose(table.asnumpy(), expected, atol=2e-5)
        np.testing.assert_array_equal(given.asnumpy(), g)
    assert outcomes == [True] * 4
    assert len(final_steps) == 1 or min(count, shape[0]) == 1


def distinct(ids, values, table):
    return OPS["distinct_rows"](RowTensor(ids, values, table.shape))


IDS, ROWS = np.array([3, 1, 3, 0, 1]), [3, 1, 0]
VALUES, TABLE = np.arange(50.0).reshape(5, 10), -np.arange(60.0).reshape(6, 10)
SUMS = np.array([VALUES[0] + VALUES[2], VALUES[1] + VALUES[4], VALUES[3]])


def with_rows(table, rows, values):
    table = table.copy()
    table[rows] = values
    return table


def test_other_rows_and_other_tables_are_read_before_any_is_written(outcomes):
    a, b, c = (Parameter(TABLE * n) for n in (1, 2, 3))

    def f(ids, values):
        (rows, sums), (others, _) = distinct(ids, values, a), distinct(5 - ids, values, c)
        new = lookup_rows(a, (rows + 2) % 4) * 2 + sums, lookup_rows(a, rows) * 3, lookup_rows(b, others) - 1
        OPS["AssignRows"](a, rows, new[0])
        OPS["AssignRows"](b, rows, new[1])
        OPS["AssignRows"](c, others, new[2])

    natively(f, IDS, VALUES)
    np.testing.assert_array_equal(a.asnumpy(), with_rows(TABLE, ROWS, TABLE[[1, 3, 2]] * 2 + SUMS))
    np.testing.assert_array_equal(b.asnumpy(), with_rows(2 * TABLE, ROWS, TABLE[ROWS] * 3))
    np.testing.assert_array_equal(c.asnumpy(), with_rows(3 * TABLE, [2, 4, 5], 2 * TABLE[[2, 4, 5]] - 1))
    assert outcomes == [True]


def test_new_rows_and_the_gradient_can_also_be_results(outcomes):
    table = Parameter(TABLE)

    def f(ids, values):
        rows, sums = distinct(ids, gradient := values * 2, table)
        OPS["AssignRows"](table, rows, new := lookup_rows(table, rows) * 3 + sums)
        return new, gradient

    new, gradient = natively(f, IDS, VALUES)
    np.testing.assert_array_equal(new.asnumpy()[:3], TABLE[ROWS] * 3 + 2 * SUMS)
    np.testing.assert_array_equal(table.asnumpy(), with_rows(TABLE, ROWS, TABLE[ROWS] * 3 + 2 * SUMS))
    np.testing.assert_array_equal(gradient.asnumpy(), VALUES * 2)
    assert outcomes == [True]


@pytest.mark.parametrize("is_distinct", [False, True])
def test_the_last_write_of_a_row_stays(is_distinct, outcomes):
    table = Parameter(TABLE)

    def f(ids, columns):
        rows = distinct(ids, columns.T, table)[0] if is_distinct else ids
        OPS["AssignRows"](table, rows, lookup_rows(table, rows) * 2 + columns.T)

    natively(f, IDS, VALUES.T.copy())
    rows = [*ROWS, 3, 3] if is_distinct else IDS
    np.testing.assert_array_equal(table.asnumpy(), with_rows(TABLE, rows, TABLE[rows] * 2 + VALUES))
    assert outcomes == [True]


def test_a_wrong_row_of_a_later_table_leaves_the_step_undone(outcomes):
    tables = [Parameter(TABLE.astype(np.float32), name=name) for name in "ab"]
    update = nn.LazyAdam(tables, learning_rate=0.1)

    def f(ids, values):
        update(tuple(RowTensor(each, ops.abs(values), TABLE.shape) for each in (ids, ids + 3)))

    with pytest.raises(IndexError, match="6"):
        natively(f, IDS, VALUES.astype(np.float32))
    assert [table.tolist() for table in tables] == [TABLE.tolist()] * 2 and outcomes == [False]
    assert not any(moment.any() for moment in (*update.moment1, *update.moment2))
