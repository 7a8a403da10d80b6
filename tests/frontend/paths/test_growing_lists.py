"""Lists whose length a tensor decides. Eager mode, where they are Python's own lists, says what is right."""

import collections
import contextlib
import copy
import dataclasses
import linecache
import math
import random

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.ir import parse, verify
from msnb.notebook import graph_mode

PROGRAMS = []
program = lambda function: PROGRAMS.append(function) or function  # noqa: E731
Point = collections.namedtuple("Point", "t y")


def path(x, w):
    xs = [x]
    while xs[-1].sum() < 20:
        xs.append(xs[-1] * w + 0.25)
    return xs


def steps(x, w):
    t, history = 0.0, []
    while x.sum() < 20:
        history.append((t, x))
        t, x = t + 0.5, x * w
    return history


def record(xs, x):
    if x[0] > 2:
        xs.append(ops.sin(x))


program(path), program(steps)
for expression in """
    ops.stack(xs)
    ops.stack(tuple(xs), -1)
    ops.concat(xs)
    ops.Concat(0)([x * x] + xs)
    ops.vstack(xs), ops.hstack(xs), ops.column_stack(xs)
    Tensor(xs) * len(xs)
    x * xs
    sum(xs)
    sum(y * y for y in xs if y[0] > 2) + x
    max(xs, key=lambda y: ops.sin(y[0])), min(y[1] for y in xs)
    any(y[0] > 3 for y in xs), all(y[0] > 1 for y in xs), xs == [], bool(xs)
    xs[0], xs[-1], xs[len(xs) // 2], xs[Tensor(len(xs)) * -1]
    xs[1:], xs[::-2], xs[-2:], xs[:100], xs[len(xs) // 2 :]
    [b - a for a, b in zip(xs, xs[1:])]
    [y * i for i, y in enumerate(xs, 1)]
    [y * y for y in reversed(xs)], list(map(ops.cos, xs))
    [a * b for a in xs for b in xs]
    [x, *xs, x * w], {"all": copy.copy(xs), "n": len(xs)}
    [math.sin(y[0]) for y in xs][-1] * x
    ops.concat([y[: i + 1] for i, y in enumerate(xs)]) ** 2
    ops.stack([y[0] for y in xs]).mean(), sum(map(len, [xs, xs]))
""".strip().splitlines():
    PROGRAMS.append(expression.strip())


@program
def unzipped(x, w):
    history = steps(x * 0.1, w)
    ts, ys = zip(*history)
    return ops.stack(ys) * Tensor(ts)[:, None], history[-1][0]


@program
def under_an_if_in_a_call(x, w):
    xs, same = [], None
    same = xs
    for _ in range(3):
        record(same, x)
        x = x * w
    return xs, xs is same, xs[-1] if xs else x


@program
def nested(x, w):
    rows, counts = [], []
    while x.sum() < 30:
        row, y = [], x
        while y.sum() < 40:
            y = y * w
            row += [y]
        rows.append(ops.stack(row).sum(0))
        counts.extend([len(row), 0])
        x = x * 2
    return rows, counts


@program
def left_by_break(x, w):
    xs = []
    while True:
        x = x * w
        if x.sum() > 25:
            xs.append(-x)
            break
        if x[0] < 2:
            continue
        xs.append(x)
    return ops.stack(xs)


@program
def popped(x, w):
    xs = path(x * 0.2, w)
    last = xs.pop()
    xs.append(xs.pop() * last)
    xs[0] = xs[0] * w
    xs.insert(1, x)
    del xs[-2]
    xs.reverse()
    total = xs.pop(0)
    while xs:
        total = total * 0.5 + xs.pop()
    return total


@program
def work_list(x, w):
    todo = path(x, w)
    for y in todo:
        if y.sum() > 10:
            todo.append(y / 3)
    return todo


@program
def numbers_meet_tensors(x, w):
    t, ts, points = 0, [0.1], []
    while x.sum() < 20:
        points.append(Point(t, {"x": x, "tag": "step"}))
        t, x = t + w, x * w
        ts.append(t)
    return ts, points, ops.stack(ts), ts[-1] * x


@dataclasses.dataclass
class State:
    step: int
    y: Tensor


@program
def records(x, w):
    states = [State(0, x)]
    while states[-1].y.sum() < 20:
        states.append(State(states[-1].step + 1, states[-1].y * w))
    return [each.y * each.step for each in states]


@program
def rebound(x, w):
    xs = []
    while x.sum() < 20:
        xs, x = xs + [x], x * w
    return xs


@program
def unused_item_with_infinite_slope(x, w):
    xs = []
    while x.sum() < 20 or not xs:
        x = x * w
        xs += [ops.sqrt(x - x), x]
    return xs[-1]


@program
def long_for(x, w):
    xs = [x]
    for _ in range(70):
        xs.append(ops.sin(xs[-1] * w))
    assert len(xs) == 71
    first, *_, last = xs[::10]
    return ops.stack(xs).reshape(142), first * last, sum(xs)


def function_for(case, tmp_path):
    if callable(case):
        return case
    (file := tmp_path / "case.py").write_text(f"def f(x, w):\n    xs = path(x, w)\n    return {case}\n")
    exec(compile(file.read_text(), str(file), "exec"), names := {**globals(), "copy": copy, "math": math})
    return names["f"]


def leaves(tree):
    if isinstance(tree, dict):
        return leaves(list(tree.items()))
    if isinstance(tree, list | tuple):
        return [type(tree), len(tree), *(leaf for part in tree for leaf in leaves(part))]
    return [tree]


def assert_same(found, expected):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        assert type(a) is type(b)
        if isinstance(b, Tensor | np.ndarray | np.generic | float):
            a, b = (each.asnumpy() if isinstance(each, Tensor) else np.asarray(each) for each in (a, b))
            np.testing.assert_allclose(a, b, rtol=2e-4, atol=1e-5, strict=True)
        else:
            assert a == b


def arguments(size=1.0):
    return Tensor([size, size * 1.5]), Tensor(1.6)


def name_of(case):
    return getattr(case, "__name__", case)


@pytest.mark.parametrize("case", PROGRAMS, ids=name_of)
def test_values_and_gradients_are_eager_modes(case, tmp_path):
    f = function_for(case, tmp_path)
    compiled, gradient = ms.jit(f), ms.jit(ms.grad(f, (0, 1)))
    for args in arguments(), arguments(9.0):
        assert_same(compiled(*args), f(*args))
        if "math" not in str(case):
            assert_same(gradient(*args), ms.grad(f, (0, 1))(*args))
    assert ms.cache_info(compiled).compilations == 1


def loss(x, w):
    xs = path(x, w)
    ragged = ops.concat([y[: i + 1] for i, y in enumerate(xs)])
    return ops.sin(ops.stack(xs)).sum() + (ragged**2).sum() + (xs.pop() * xs[-1]).sum()


def last_only(x, w):
    return unused_item_with_infinite_slope(x, w).sum() ** 2


def of_jvp(f):
    return lambda x, w: ms.jvp(f, (x, w), (ops.ones_like(x), w))


TRANSFORMS = {
    "third derivative": lambda f: ms.grad(ms.grad(ms.grad(f, 1), 1), 1),
    "jvp": of_jvp,
    "jvp of grad": lambda f: of_jvp(ms.grad(f, 1)),
    "grad of jvp": lambda f: ms.grad(lambda x, w: of_jvp(f)(x, w)[1], 1),
    "jacfwd": ms.jacfwd,
    "jacrev": ms.jacrev,
    "hessian": ms.hessian,
    "taylor": lambda f: lambda x, w: ops.derivative(lambda w: f(x, w), w, 3),
    "recompute": lambda f: ms.grad(lambda x, w: ms.recompute(f, x, w), (0, 1)),
    "vmap": lambda f: lambda x, w: ms.vmap(f, (0, None))(ops.stack([x, x * 1.7]), w),
}


@pytest.mark.parametrize("f", [loss, last_only])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, f):
    transformed = TRANSFORMS[name](f)
    assert_same(ms.jit(transformed)(*arguments(3.0)), transformed(*arguments(3.0)))


@pytest.mark.parametrize("f", [loss, path, last_only])
def test_eager_derivatives_go_through_a_compiled_call(f):
    compiled = ms.jit(f)
    for transform in TRANSFORMS["third derivative"], of_jvp:
        assert_same(transform(lambda x, w: compiled(x, w))(*arguments(3.0)), transform(f)(*arguments(3.0)))


def test_the_gradient_of_a_float_passes_through_a_list():
    def f(x, w):
        return sum([math.sin(y[0]) for y in path(x, w)[:2]]) * w

    expected = math.sin(1) + math.sin(1.85) + 1.6 * math.cos(1.85)
    assert ms.jit(ms.grad(f, 1))(*arguments()).item() == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_every_tier_and_the_text(level, always_native):
    f = ms.value_and_grad(ms.grad(loss, 1), 1)
    assert_same(ms.jit(f, jit_level=level)(*arguments()), f(*arguments()))
    for graph in ms.explain(f, *arguments()).stages.values():
        verify(parse(str(graph)))
    assert_same([*ms.from_ir(str(graph))(*arguments())], [*f(*arguments())])


def euler(y, dt):
    t, ts, ys, history, events = 0.0, [0], [y], [], []
    while np.abs(y).max() > 0.2:
        y, t = y - dt[0] * y, t + dt[0]
        ts.append(t), ys.append(y), history.append((t, y[0]))
        if y[0] > 100:
            events.append(t)
    joined = np.stack(ys, axis=1), np.concatenate(ys), np.vstack(ys), np.hstack(ts), np.column_stack(ys)
    arrays = np.array(ts), np.asarray(ys, np.float32), np.array(history), np.array([ts, ts]), np.array(events)
    return (
        ys,
        history,
        joined,
        arrays,
        np.mean(ys, axis=0),
        np.diff(ts),
        dt * ts,
        sorted(ts),
        f"{len(ys)} {ts}",
    )


def test_numpy():
    args = np.array([1.0, -2.0]), np.array([0.4])
    assert_same(ms.jit(euler)(*args), euler(*args))
    gradient = ms.jit(ms.grad(lambda y: np.mean(euler(y, args[1])[0]) * 6))(args[0])
    np.testing.assert_allclose(np.asarray(gradient), [sum(0.6**k for k in range(6)) / 2] * 2)


def test_a_long_for_stays_a_loop_and_its_list_has_a_known_length():
    def f(x, count):
        xs, ts = [], [0.0]
        for i in range(count):
            x = ops.cos(x)
            xs.append(x), ts.append(i * 0.1)
        return ops.stack(xs), ops.zeros(len(ts)), [y * 2 for y in xs][-1], Tensor(ts)

    x = arguments()[0]
    graph = ms.explain(f, x, 2000).graph
    assert len(graph.nodes()) < 60 and [t.shape for t in graph.result_types[:2]] == [(2000, 2), (2001,)]
    assert_same(ms.jit(f)(x, 1001), f(x, 1001))


def test_a_long_for_is_unrolled_after_all_if_what_follows_needs_that():
    def f(x, w):
        xs = []
        for _ in range(70):
            xs.append(x := ops.cos(x))
        x[0] = 5
        return xs[-2:], ops.addn(xs)

    assert_same(ms.jit(f)(*arguments()), f(*arguments()))


def test_lists_from_outside():
    def f(x, log):
        while x.sum() < 20:
            log.append(x := x * 2)
        print(log[-2:], len(log))

    log = [first := Tensor([0.0, 0.0])]
    ms.jit(f)(arguments(2.0)[0], log)
    assert log[0] is first and [each.tolist() for each in log] == [[0, 0], [4, 6], [8, 12]]


def test_a_cell_can_collect_and_stack():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w, self.stack = ms.Parameter(Tensor(1.6)), ops.Stack(1)

        def construct(self, x):
            return self.stack(path(x, self.w))

    net, x = Net(), arguments()[0]
    gradient = ms.grad(net, None, net.trainable_params())
    assert_same(ms.jit(gradient)(x), gradient(x))


ERRORS = []


def fails(kind, text):
    return lambda function: ERRORS.append(pytest.param(function, kind, text, id=function.__name__))


@fails(ValueError, "need at least one tensor to stack")
def empty(x, w):
    return ops.stack(path(x, w)[100:])  # here


@fails(IndexError, "list index out of range")
def past_the_end(x, w):
    xs = path(x, w)
    xs[len(xs)]  # here


@fails(IndexError, "list index out of range")
def before_the_start(x, w):
    return path(x, w)[Tensor(-100)]  # here


@fails(IndexError, "pop from empty list")
def pop_from_nothing(x, w):
    return path(x, w)[100:].pop()  # here


@fails(TypeError, "list indices must be integers")
def float_index(x, w):
    return path(x, w)[w]  # here


@fails(TypeError, r"how long `xs` is.* one has float32\[2\] where another has float32\[\]")
def unlike(x, w):
    xs = path(x, w)
    xs.append(w)  # here


@fails(TypeError, "changes in place what may be an item")
def written_after_it_was_appended(x, w):
    xs = []
    while x.sum() < 20:
        x[0] += 5
        xs.append(x)  # here
    return xs


@fails(TypeError, "changes in place what may be an item")
def the_last_is_written(x, w):
    xs = []
    while x.sum() < 20:
        xs.append(x := x * w)
    x.mul_(2)
    return xs  # here


@fails(TypeError, "is changed on only some paths")
def an_item_is_written(x, w):
    xs = []
    while x.sum() < 20:
        xs.append(x := x * w)
    xs[-1][0] = 0  # here
    return x


@fails(TypeError, "changes in place what may be an item")
def a_record_is_changed(x, w):
    states = []
    while x.sum() < 20:
        states.append(state := State(0, x))  # here
        state.y = x = x * w
    return states


@fails(TypeError, "`shuffle` cannot take")
def shuffled(x, w):
    random.shuffle(path(x, w))  # here


@fails(TypeError, "`addn` cannot take a list whose length a tensor decides")
def library_code_that_counts(x, w):
    return ops.addn(path(x, w))  # here


@fails(TypeError, "Make one tensor of it first")
def mapped(x, w):
    return ms.vmap(path, (0, None))(x[None], w)  # here


@fails(TypeError, "Make one tensor of it first")
def differentiated_by(x, w):
    return ms.grad(lambda xs: xs[0])(path(x, w))  # here


@fails(TypeError, "only a `for` statement or a list comprehension")
def unpacked(x, w):
    first, second = path(x, w)  # here


@fails(TypeError, "`sort` cannot take")
def sorted_in_place(x, w):
    [y[0] for y in path(x, w)].sort()  # here


@pytest.mark.parametrize("function, kind, text", ERRORS)
def test_errors_are_at_the_users_line(function, kind, text):
    with pytest.raises(kind, match=text) as caught:
        ms.jit(function)(*arguments())
    assert linecache.getline(__file__, caught.value.source.line).endswith("# here\n")


def test_vmap_batches_the_items_of_a_list():
    def f(w, x):
        xs = [x]
        while len(xs) < x.sum():
            xs.append(ops.sin(xs[-1] * w))
        return ops.stack(xs, 1), ops.concat(xs[1:])

    def of_tangents(w, x):
        return ms.jvp(lambda w: f(w, x), w, w)

    def one_by_one(w, x):
        xs = [x * w]
        while len(xs) < x.sum():
            xs.append(xs[-1] * w)
        return xs[(w > 1).astype(ms.int32)]

    args = Tensor([0.5, 1.5, 2.0]), Tensor([1.0, 3.0])
    for function in f, of_tangents, one_by_one:
        mapped = ms.vmap(function, (0, None))
        assert_same(ms.jit(mapped)(*args), mapped(*args))
        assert ("example" in str(ms.explain(mapped, *args).graph)) == (function is one_by_one)


def test_a_returned_list_holds_the_objects_that_it_would_in_python():
    def f(x, w, copies):
        xs, y = [x], x
        while y.sum() < 20:
            y = y * w
            xs.append(y.copy() if copies else y)
        return xs, y, [w[None] for _ in xs]

    x, w = arguments()
    for copies in False, True:
        xs, y, views = ms.jit(f)(x, w, copies)
        y[0] = -1
        assert (xs[-1][0].item() == -1) == (not copies)
    with pytest.raises(ValueError, match="may share its storage"):
        views[-1][0] = 5
    xs[0][0] = 7
    assert x[0] == 7


@pytest.mark.parametrize("kind", [Tensor, np.array])
def test_a_write_to_a_returned_item_that_may_be_another_is_refused(kind):
    def twice(x):
        xs = []
        while x.sum() < 20:
            x = x * 2
            xs += [x, x]
        return xs

    def then_copied(x):
        xs = []
        while len(xs) < x.sum() - 3:
            x = x * 1.01
            xs.append(x)
            if len(xs) > 1:
                x = x.copy()
        return xs, x

    xs = ms.jit(twice)(kind([1.0, 4.0]))
    with pytest.raises(ValueError, match="may share its storage|read-only"):
        xs[0][0] = 0
    xs, x = ms.jit(then_copied)(kind([1.0, 4.0]))
    with pytest.raises(ValueError, match="may share its storage|read-only"):
        x[0] = 0
    assert xs[-1][0] > 1


@pytest.mark.parametrize("like", [lambda x: x * 1, ops.stop_gradient, Tensor.copy, lambda x: ops.neg(-x)])
def test_a_write_never_reaches_a_tensor_that_only_equals_an_item(like):
    def of_an_input(x):
        xs = [x] if x.sum() > 100 else []
        if x.sum() > 0:
            xs.append(like(x))
        return xs, x

    def of_a_result(x):
        xs, y = [], x + 2
        while len(xs) < x.sum() - 2:
            xs.append(y)
            y = like(y)
        return xs, y

    def computed_twice(x):
        xs, a, b = [], ops.exp(x * 2), ops.exp(2 * x)
        xs += [a] if x.sum() > 100 else [b, x + 3]
        return xs, a

    for f in of_an_input, of_a_result, computed_twice:
        xs, other = ms.jit(f)(Tensor([1.0, 2.0]))
        with contextlib.suppress(ValueError):
            xs[0][0] = 99
        assert other[0] != 99


def test_a_write_never_reaches_a_tensor_that_a_pass_or_a_branch_has_made_one_with_an_item():
    def simplified_alike(x):
        xs, a, b = [], x * x, x**2
        xs += [a] if x.sum() > 100 else [b, x + 3]
        return xs, a

    def copy_of_a_choice(x):
        xs, a = [], ops.exp(x)
        chosen = a if x.sum() > 0 else x + 1
        xs += [a] if x.sum() > 100 else [chosen.copy(), x + 3]
        return xs, a

    def made_on_each_pass(like):
        def f(x):
            xs, y, w = [], x + 1, ops.exp(x)
            while len(xs) < x.sum() - 1:
                xs.append(y)
                y = like(w)
            return xs[::-1], y

        return f

    likes = Tensor.copy, lambda w: w * 1, lambda w: Tensor([1.0, 2.0])
    for f in simplified_alike, copy_of_a_choice, *map(made_on_each_pass, likes):
        xs, other = ms.jit(f)(Tensor([1.0, 2.0]))
        with contextlib.suppress(ValueError):
            xs[0][0] = 99
        assert other[0] != 99


def test_a_returned_list_never_has_a_parameters_value_in_its_place():
    p = ms.Parameter(Tensor(1.0))

    def f(x, count):
        xs = []
        for _ in range(count):
            x = x * 2
            xs.append(p)
        return xs, x

    assert ms.jit(f)(Tensor(1.0), 70)[0][-1] is p
    with pytest.raises(ms.CompileError, match="with a Parameter in it"):
        ms.jit(f)(Tensor(1.0), Tensor(3))


def test_one_graph_serves_every_length_with_dynamic_len():
    @ms.jit
    def weighted(xs, weights):
        found = ms.mutable([], dynamic_len=True)
        for x, weight in zip(xs, weights):
            found.append(x * weight)
        return ops.stack(found).sum(0) / len(xs)

    for count in 1, 2, 5:
        xs = ms.mutable([Tensor([1.0, k]) for k in range(count)], dynamic_len=True)
        found = weighted(xs, ms.mutable((0.5,) * count, dynamic_len=True))
        assert found.tolist() == [0.5, (count - 1) / 4]
    assert ms.cache_info(weighted).compilations == 1


def write_the_last(xs):
    xs[-1][0] = 5
    return xs[0] * 2


@pytest.mark.parametrize(
    "f", [write_the_last, lambda xs: xs[-1], ms.grad(lambda xs: xs[0] * xs[-1]), lambda xs: xs.append(-xs[0])]
)
def test_dynamic_len_has_a_graph_for_each_length_if_the_items_are_needed_as_objects(f):
    compiled = ms.jit(f)
    for count in 1, 3, 3:
        mine, eager = (ms.mutable([Tensor([k + 1.0]) for k in range(count)], True) for _ in range(2))
        results = compiled(mine), f(eager)
        for result in results:
            if isinstance(result, Tensor):
                result.add_(1)
        assert [*map(str, leaves(results[0])[-1:])] == [*map(str, leaves(results[1])[-1:])]
        assert_same(mine, eager)


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_a_small_list_of_known_length_becomes_a_tensor_that_is_filled(level):
    def f(x):
        xs, ys = [x], []
        for _ in range(70):
            x = ops.cos(x)
            xs.append(x if x[0, 0] > 0.7 else -x)
            ys += [x, x * x]
        joined = ops.stack(xs, -1), ops.concat(ys, 1), ops.concat(ys)
        xs.append(x)
        return joined

    x = ops.arange(6.0).reshape(2, 3)
    assert_same(ms.jit(f, jit_level=level)(x), f(x))
    assert "list" not in str(ms.explain(f, x).graph) and "list" in str(
        ms.explain(f, ops.ones((99, 99))).graph
    )


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_the_gradient_of_a_small_list_is_a_tensor_too(level):
    def f(x):
        xs, ys = [x], []
        for _ in range(70):
            x = ops.cos(x) + x / 2
            xs.append(x)
            ys += [x, x * x]
        xs[3] = x * 3
        ys.append(ops.sqrt(x * 0))
        del ys[-1]
        joined = ops.stack(xs, 1), ops.concat(ys, 1), ops.concat(xs)
        return sum((each * ops.arange(each.size).reshape(each.shape)).mean() for each in joined)

    def plain(x):
        xs = []
        for _ in range(70):
            xs.append(x := ops.cos(x) + x / 2)
        return (ops.stack(xs, -1) * ops.arange(70)).sum() + (ops.concat(xs, 1) ** 2).sum()

    x = ops.arange(6.0).reshape(2, 3)
    assert_same(ms.jit(ms.grad(f), jit_level=level)(x), ms.grad(f)(x))
    assert_same(ms.jit(ms.grad(plain), jit_level=level)(x), ms.grad(plain)(x))
    assert "list" not in str(ms.explain(ms.grad(plain), x).graph)


@pytest.mark.parametrize("passes, is_a_loop", [(100, False), (5000, True)])
def test_a_for_that_reads_its_list_is_unrolled_unless_that_is_heavy(passes, is_a_loop):
    def f(x):
        xs = [x]
        for _ in range(passes):
            xs.append(ops.cos(xs[-1]))
        return xs[-1]

    assert ("loop" in {node.op for node in ms.explain(f, Tensor(1.0)).graph.nodes()}) == is_a_loop


def test_an_array_that_a_loop_starts_from_is_its_result_only_if_it_makes_no_pass():
    def f(a):
        y = first = a * 1
        ys = [y]
        while y.sum() < 20:
            ys.append(y := y * 2)
        return first, y, ys

    for a in np.array([1.0, 2.0]), np.array([30.0, 2.0]):
        first, y, ys = found = ms.jit(f)(a)
        assert_same(found, f(a))
        assert y is ys[-1] and first is ys[0]


def test_a_cell_leaves_real_lists_in_the_notebook():
    names = dict(zip("xw", arguments()), ops=ops)
    source = "xs = [x]\nwhile xs[-1].sum() < 20:\n    xs.append(xs[-1] * w + 0.25)\nsame, n = xs, len(xs)\n"
    result = graph_mode(source + "ops.stack(xs).sum()", names, grad=["w"]).run()
    assert_same(names["xs"], path(*arguments()))
    assert names["same"] is names["xs"] and names["xs"][0] is names["x"] and names["n"] == len(names["xs"])
    assert_same(result.grads["w"], ms.grad(path, 1)(*arguments()))
    with pytest.raises(ms.CompileError, match="needs a list that the cell's graph has yet to fill"):
        graph_mode(source + "class Sized:\n    size = len(xs)", names)
