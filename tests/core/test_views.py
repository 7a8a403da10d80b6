"""Views and writes. The expected values are NumPy's, which runs the same function on arrays."""

import gc
import random
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.core import storage


@pytest.fixture(params=["eager", "O0", "O1"])
def run(request):
    return (lambda f: f) if request.param == "eager" else lambda f: ms.jit(f, jit_level=request.param)


def grid(*shape):
    return np.arange(1.0, 1 + np.prod(shape)).reshape(shape) / 4


def a_view_sees_later_writes(x, c):
    row, column = x[1], x.T[2]
    x[1, 2] = 7
    before = row * column.sum()
    column[:] = -1
    return before + row


def a_write_on_one_path(x, c):
    row = x[0]
    if c > 0:
        row[1] = c
    else:
        x[:, 0] = c
    return row * 2


def a_view_chosen_by_a_tensor(x, c):
    row = x[0] if c > 0 else x[2]
    row[1] = 9
    x[:, 0] = 3
    return row + 0


def a_view_of_what_the_path_made(x, c):
    if c > 0:
        y = x * 2
        row = y[0]
    else:
        y = x * 3
        row = y[1]
    row[:] = c
    return y


def overlapping_views_outlive_their_base(x, c):
    def parts(y):
        return y[0], y.T[1]

    row, column = parts(x * 2) if c > 0 else parts(x * 3)
    row[1] = 0
    return column


def separate_views_are_separate(x, c):
    a, b = (x * 2)[0], x[1] * 1
    while a.sum() < 10 * c:
        y = x * a
        a, b = y[2] + 1, y[1]
        b[0] = 0
    return a + b


def a_loop_reads_what_its_last_pass_wrote(x, c):
    row, total = x[0], x[1] * 0
    while total.sum() < 20 * c:
        total = total + row
        x[0, 1] = x[0, 1] + 1
    return total + row


def a_view_is_carried_by_a_loop(x, c):
    row, i = x[0], 0
    while row.sum() < 2 * c and i < 2:
        i += 1
        x[i][0] = row[1]
        row = x[i]
    row[2] = -5
    return x * 1


def a_long_loop_over_rows(x, c):
    y = x.reshape(9, 1)[[*range(9)] * 3] * x[0]
    for i, row in enumerate(y):
        row[1] = row[0] * i + c
    return y


def a_function_returns_a_view(x, c):
    def pick():
        if c > 0:
            return x[1:][0]
        return x[1:][1]

    pick()[::2] = c
    return x.T * 1


def recursion_reads_a_view(x, c):
    row = x[0]

    def down(n):
        return row * 1 if n <= 0 else down(n - 1) + row

    x[0, 0] = 5
    return down(c)


def elements_swap(x, c):
    row = x[0]
    row[0], row[2] = row[2], row[0]
    largest = row[0]
    for i in range(3):
        if x[1, i] * c > largest:
            largest = x[1, i]
    x[1] = 0
    return row * largest


def indices_and_masks_copy(x, c):
    rows = x[[0, 1]]
    rows[0] = c
    return x + rows[0]


def an_overlapping_shift(x, c):
    x[1:] = x[:-1]
    x[...] = x.T
    return x * c


def a_view_of_either_base(x, c):
    y = x * 2
    row = x[0] if c > 0 else y.T[1]
    row[0] = 5
    x[:, 1] = y[0]
    return x + y + row


def a_state_starts_as_a_row(x, c):
    h, i = x[0], 0
    while i < c - 0.5:
        x[i] = h[::-1] * 2
        h, i = h * 0.5, i + 1
    x[0, 0] = 3
    return h * 1


def buffers_take_turns(x, c):
    a, b, d, i = x, x * 2, x * 3, 0
    while i < c + 2:
        d[i % 3] = (a[0] + b[1]) / 4
        if d[0, 0] > 1:
            a, b = b, a
        a, b, d, i = b, d, a, i + 1
    return a + 2 * b + 3 * d


def the_best_row_so_far(x, c):
    best = x[0] * 0
    for i in range(3):
        if x[i].sum() * c > best.sum():
            best = x[i]
    x[2, 1] = 0
    return best * 1


def an_argument_or_its_double(x, c):
    y = x
    if c < 0:
        y = y * 2
    y[0] = 1
    return y * x


def recursion_returns_either(x, c):
    def swap(a, b, n):
        return a if n <= 0 else swap(b, a, n - 1)

    y = x * 2
    swap(x, y, c)[0] = 7
    return x + y


PROGRAMS = [
    a_view_of_either_base, a_state_starts_as_a_row, buffers_take_turns, the_best_row_so_far,
    an_argument_or_its_double, recursion_returns_either,
    a_view_sees_later_writes, a_write_on_one_path, a_view_chosen_by_a_tensor, a_view_of_what_the_path_made,
    overlapping_views_outlive_their_base, separate_views_are_separate, a_loop_reads_what_its_last_pass_wrote,
    a_view_is_carried_by_a_loop, a_long_loop_over_rows, a_function_returns_a_view, recursion_reads_a_view,
    elements_swap, indices_and_masks_copy, an_overlapping_shift,
]  # fmt: skip


def slopes(f, x, h=1e-6):
    steps = np.eye(x.size).reshape(-1, *x.shape) * h
    return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in steps]).reshape(x.shape)


@pytest.mark.parametrize("kind", [Tensor, Parameter])
@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_writes_are_numpys(run, program, kind):
    compiled = run(program)
    for c in 2.1, -1.1:
        array, x = grid(3, 3), kind(grid(3, 3))
        assert_allclose(compiled(x, Tensor(c, ms.float64)).asnumpy(), program(array, np.float64(c)))
        assert_allclose(x.asnumpy(), array)


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients_are_the_slopes_of_numpys(run, program):
    def loss(x, c):
        y = x * x
        return (program(y, c) ** 2).sum() + (y * x).sum()

    compiled, x = run(ms.grad(loss)), grid(3, 3) / 1.1 + 0.3
    for c in 2.1, -1.1:
        expected = slopes(lambda x, c=c: loss(x, np.float64(c)), x)
        assert_allclose(compiled(Tensor(x), Tensor(c, ms.float64)).asnumpy(), expected, rtol=1e-5, atol=1e-4)


def test_a_second_derivative_through_writes(run):
    def power(x):
        out = ops.ones((4, 2), ms.float64)
        for i in range(1, 4):
            out[i][0] = out[i - 1][0] * x
        return out[3].sum()

    assert float(run(ms.grad(ms.grad(power)))(Tensor(2.0, ms.float64))) == 12


def random_program(seed):
    """Source that NumPy and msnb can both run. All its views have three elements."""
    r = random.Random(seed)

    def place():
        i = r.choice(["0", "1", "2", "k"])
        return r.choice(["x", "y"]) + r.choice([f"[{i}]", f".T[{i}]", f"[:, {i}]", f"[::-1][{i}]"])

    def block(depth):
        for _ in range(r.randint(2, 4)):
            name, kind = r.choice("ab"), r.random()
            value = f"{r.choice(['a', 'b', place()])} * 0.5 + {r.choice(['c', 'a[1]', place()])}"
            if kind < 0.2:
                yield f"{name} = {'x' if name == 'a' else 'y.T'}[{r.choice('012k')}]"
            elif kind < 0.75 or not depth:
                yield f"{r.choice([name, place()])}{r.choice(['[:]', '[...]'])} = {value}"
            else:
                heads = (
                    [f"if {name}.sum() > 3 * c:", "else:"] if kind < 0.9 else [f"for n{depth} in range(n):"]
                )
                for head in heads:
                    yield head
                    yield from (
                        f"    {line}" for line in [f"k = (k + {r.randint(0, 2)}) % 3", *block(depth - 1)]
                    )

    lines = ["y, k = x * x, 0", "a, b = x[0], y.T[1]", *block(2), "return (a * b).sum() + (x * y).sum()"]
    return "def f(x, c, n):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_numpy(seed, tmp_path):
    path, names = tmp_path / "program.py", {"__name__": "program"}
    path.write_text(random_program(seed))
    exec(compile(path.read_text(), str(path), "exec"), names)
    f, start = names["f"], np.random.default_rng(seed).uniform(0.2, 1, (3, 3))
    for each in ms.value_and_grad(f), ms.jit(ms.value_and_grad(f)):
        for c, n in (0.3, 2), (0.9, 0):
            x, array = Tensor(start), start.copy()
            value, gradient = each(x, Tensor(c, ms.float64), Tensor(n))
            assert_allclose(value.asnumpy(), f(array, c, n))
            assert_allclose(x.asnumpy(), array)
            assert_allclose(
                gradient.asnumpy(), slopes(lambda x, c=c, n=n: f(x, c, n), start), rtol=1e-4, atol=1e-5
            )


# Across a compiled call


def test_a_view_as_an_argument_is_written(run):
    def clear(row):
        row[1:] = 0

    x, clear = Tensor(grid(3, 2)), run(clear)
    for i in range(2):
        clear(x[i])
    assert x.tolist() == [[0.25, 0], [0.75, 0], [1.25, 1.5]]


def test_slices_of_one_tensor_share_a_graph():
    f, data = ms.jit(lambda a, b: (a * b).sum()), Tensor(grid(8))
    assert [float(f(data[i : i + 2], data[:2])) for i in (0, 6)] == [0.3125, 1.4375]
    assert ms.cache_info(f).compilations == 1


@pytest.mark.parametrize("kind", [Tensor, Parameter])
def test_arguments_that_share_storage(run, kind):
    def f(whole, row, again):
        row[0] = 10
        first = whole.sum()
        again[:, 1] = 100
        return first + row.sum()

    compiled, x, array = run(f), kind(grid(3, 2)), grid(3, 2)
    for i in [0, 1, 2] * 3:
        assert float(compiled(x, x[i], x)) == f(array, array[i], array)
        assert_array_equal(x.asnumpy(), array)
    other = Tensor(grid(3, 2))
    assert float(compiled(x, other[0], other)) == array.sum() + 110


def test_a_returned_view_is_still_one(run):
    x, w = Tensor(grid(2, 2)), Parameter(grid(2, 2))

    def f(x, i):
        y = x * 2
        return x[i], w.T, y, y[0], x

    row, turned, y, part, same = run(f)(x, Tensor(1))
    row[0], turned[0, 1], part[1], same[0, 0] = -1, -2, -3, -4
    assert (x.tolist(), w[1, 0].item(), y[0, 1].item()) == ([[-4, 0.5], [-1, 1]], -2, -3)
    x[1, 1] = 6
    assert row.tolist() == [-1, 6]


def test_a_view_from_outside_follows_its_base(run):
    x = Tensor(grid(2, 2))
    row = x[0]

    def f(v):
        before = row.sum()
        x[0, 0] = v
        return before + row.sum()

    f = run(f)
    assert [float(f(Tensor(v))) for v in (1.0, 2.0)] == [2.25, 4]
    x[0, 1] = 10
    assert float(f(Tensor(0.0))) == 22


def test_a_write_that_may_or_may_not_reach_a_tensor_is_refused():
    def f(x, c):
        rest = x[0]
        while rest.sum() > c:
            rest = rest[1:]
        x[0, 1] = 5
        return rest

    with pytest.raises(ms.CompileError, match="only some paths"):
        ms.jit(f)(Tensor(grid(2, 2)), Tensor(1.0))

    def g(x, c):
        element = x[0, 0] if c > 0 else x[1, 1]
        element.add_(1)
        return x * 1

    with pytest.raises(ms.CompileError, match="only some paths"):
        ms.jit(g)(Tensor(grid(2, 2)), Tensor(1.0))
    with pytest.raises(ms.CompileError, match="only some paths"):
        ms.jit(f)(Parameter(grid(2, 2)), Tensor(1.0))


def test_a_recursive_call_may_hand_back_the_tensor_that_it_was_given():
    def down(a, n):
        if n <= 0:
            return a
        doubled = a * 2
        result = down(doubled, n - 1)
        doubled[0] = 5
        return result * 1

    with pytest.raises(ms.CompileError, match="only some paths"):
        ms.jit(down)(Tensor(grid(2)), Tensor(1))


def test_a_recursion_writes_a_parameter_through_a_chosen_view(run):
    p = Parameter(Tensor([1.0, 2.0]))

    def down(x, n):
        if n > 0:
            x = down(x + 1, n - 1)
        part = p[::-1] if n % 2 else x * 1
        part[0] = x.sum()
        return x + part

    assert run(down)(Tensor([0.0, 1.0]), Tensor(1)).tolist() == [4 + 8, 4 + 1]
    assert p.tolist() == [1, 8]


def test_only_a_program_that_needs_ties_has_their_flags():
    def f(x, n):
        h = x[0]
        while n > 0:
            h, n = h * 2, n - 1
            x[1] = h
        return x * 1

    [loop] = (
        n for n in ms.explain(f, Tensor(grid(2, 2)), Tensor(1)).stages["parse"].nodes() if n.op == "loop"
    )
    assert len(loop.outputs) == 3


def test_in_place_methods_reach_the_base(run):
    def f(x, i):
        x[0].mul_(4)
        x.view(-1)[i].add_(10)
        x.T[0].copy_(x[1])
        return x[1, 1].add_(1)

    x = Tensor(grid(2, 2))
    assert float(run(f)(x, Tensor(1))) == 2
    assert x.tolist() == [[0.75, 12], [1, 2]]


def test_vmap_writes_each_example(run):
    def f(row):
        row[0] = row[1] * 2
        return row.sum()

    x = Tensor(grid(2, 2))
    assert run(ms.vmap(f))(x).tolist() == [1.5, 3]
    assert x.tolist() == [[1, 0.5], [2, 1]]


def test_copies_are_not_reached(run):
    def f(x):
        copies = Tensor(x[0]), x[0].copy(), x.reshape(-1), x[0] + 0
        row = x[0]
        row += 1  # this rebinds
        x[0] = 0
        return sum(each.sum() for each in copies) + row.sum()

    assert float(run(f)(Tensor(grid(1, 2)))) == 4 * 0.75 + 2.75


# Parameters


def test_a_view_of_a_parameter_is_read_at_each_use(run):
    class Tied(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = Parameter(grid(2, 2))
            self.back = self.w.T[0]

        def construct(self, n):
            total = self.back.sum()
            while n > 0:
                total, n = total + self.back.sum(), n - 1
                self.w *= 2
            return total

    net = Tied()
    value, gradient = run(ms.value_and_grad(net, None, net.w))(Tensor(2))
    assert float(value) == 1 + 1 + 2 and gradient.tolist() == [[3, 0], [3, 0]]
    assert net.back.tolist() == [1, 3]


def test_the_gradient_of_a_weight_passes_through_an_argument_that_is_a_view_of_it(run):
    w = Parameter(grid(3, 2))
    f = run(ms.grad(lambda row: (row * row).sum(), None, w))
    for i in range(3):
        assert_array_equal(f(w[i]).asnumpy(), 2 * grid(3, 2) * (np.arange(3) == i)[:, None])


def test_writing_part_of_a_weight_does_not_round_the_rest():
    class Half(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = Parameter(Tensor([[1.0001, 1.0], [2.0001, 2.0]]))

        def construct(self):
            self.w[0][1] = 3
            self.w[1, 1] = 4
            return self.w.T * 1

    net = Half().to_float(ms.float16)
    assert net().dtype == ms.float16
    assert_array_equal(net.w.asnumpy(), np.float32([[1.0001, 3], [2.0001, 4]]))


# What a write costs


def fill(x, rows):
    out = ops.zeros((rows, 64))
    for i in range(rows):
        out[i] = x
    return out.sum()


def recur(x, rows):
    out, total = ops.zeros((rows, 64)), 0
    for i in range(1, rows):
        out[i] = ops.tanh(out[i - 1] * x) + x
        out[i][0] += 1
        total = total + out[i].sum()
    return total


@pytest.mark.parametrize("loop", [fill, recur])
def test_filling_rows_under_grad_copies_no_whole_tensor_for_each_row(loop, monkeypatch):
    wholes, copy = [], np.array

    def counting(array, *args, **kwargs):
        wholes.append(np.shape(array) == (200, 64))
        return copy(array, *args, **kwargs)

    monkeypatch.setattr(np, "array", counting)
    gc.collect()
    tracemalloc.start()
    ms.grad(loop)(Tensor(np.full(64, 0.1, np.float32)), 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(wholes) < 8 and peak < 200 * (200 * 64 * 4) / 2


def test_a_write_in_place_harms_nothing_that_holds_the_old_value():
    x = Tensor(grid(4, 2))
    x[0] = 1
    array_id = id(storage.snapshot(x))
    x[1] = 2
    assert id(storage.snapshot(x)) == array_id
    copy, (_, pullback) = Tensor(x), ms.vjp(lambda v: v * x, ops.ones_like(x))
    expected = x.asnumpy()
    x[2] = 3
    assert_array_equal(copy.asnumpy(), expected)
    assert_array_equal(pullback(ops.ones_like(x))[0].asnumpy(), expected)


def test_a_row_of_a_parameter_is_written_in_place():
    p = Parameter(grid(3, 2))
    p[0] = 1
    array_id = id(storage.snapshot(p))
    p[1] = 2
    assert id(storage.snapshot(p)) == array_id
    earlier, row = p.value(), p[2]
    p[2] = 3
    assert (earlier[2].tolist(), row.tolist()) == ([1.25, 1.5], [3, 3])


def test_a_failed_write_changes_nothing():
    x = Tensor(grid(2, 2))
    x[0, 0] = 0.25
    with pytest.raises(IndexError):
        x[Tensor([0, 5])] = 9
    assert_array_equal(x.asnumpy(), grid(2, 2))


# What a call hands back


def test_a_write_through_a_returned_element_reaches_its_base(run):
    x, p = Tensor(grid(2, 2)), Parameter(grid(2))
    fixed, chosen, weight, own, first = run(lambda x, i: (x[0, 1], x.T[i, 1], p[1], y := x * 2, y[0, 0]))(
        x, Tensor(0)
    )
    for element in fixed, chosen, weight, first:
        element.add_(10)
    assert_array_equal(x.asnumpy(), grid(2, 2) + [[0, 10], [10, 0]])
    assert_array_equal(own.asnumpy(), grid(2, 2) * 2 + [[10, 0], [0, 0]])
    assert_array_equal(p.asnumpy(), grid(2) + [0, 10])
    x[0, 1] = 0
    assert float(fixed) == grid(2, 2)[0, 1] + 10


def either_argument(x, y, c):
    return [x if c > 0 else y]


def a_row_of_either(x, y, c):
    return [(x[0] if c > 0 else y.T[c + 1])[::-1]]


def a_row_or_something_new(x, y, c):
    h = x[1]
    for _ in range(c):
        h = h * 2
    return [h, h[:1]]


def either_of_two_results(x, y, c):
    a, b = x * 2, y * 3
    chosen = a if c > 0 else b
    return [chosen[0], chosen, a, b]


@pytest.mark.parametrize(
    "f", [either_argument, a_row_of_either, a_row_or_something_new, either_of_two_results]
)
def test_a_returned_choice_shares_the_storage_that_the_run_chose(run, f):
    def after_writes(f, make, c):
        x, y = make(grid(2, 2)), make(grid(2, 2) + 5)
        results = f(x, y, c)
        for step, each in enumerate([*results, x, y]):
            each[-1] = each[-1] * 2 + step
        return [each.tolist() for each in (*results, x, y)]

    compiled = run(f)
    for c in 0, 1:
        assert after_writes(compiled, Tensor, Tensor(c)) == after_writes(f, np.array, c)


@pytest.mark.parametrize("start", [[1.0, 2.0], [100.0, 2.0], 1.0, 100.0])
def test_a_result_is_its_argument_on_the_runs_where_python_says_so(start):
    def grown(x):
        y = x
        while y.sum() < 100:
            y = y * 3
        return y

    def written_after(function):
        x = Tensor(start)
        y = function(x)
        y.add_(1)
        x.mul_(2)
        return x.tolist(), y.tolist()

    assert written_after(ms.jit(grown)) == written_after(grown)


@pytest.mark.parametrize("written", [0, 1])
def test_a_write_is_refused_if_no_flag_can_tell_what_it_should_reach(written):
    @ms.jit
    def tail(x, n):
        while n > 0:
            x, n = x[1:], n - 1
        return x

    x = ops.arange(8)
    pair = x, tail(x, Tensor(6))
    with pytest.raises(ValueError, match="may share its storage"):
        pair[written].add_(1)
    assert [each.tolist() for each in pair] == [[*range(8)], [6, 7]]
    del pair
    assert x.add_(1).tolist() == [*range(1, 9)]
