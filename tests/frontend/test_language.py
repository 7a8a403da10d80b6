"""Each program must give, compiled, just what CPython gives. They all take one float32 vector."""

import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import json
import math
import operator
import types
import typing

import numpy as np
import pytest
from helpers import assert_compiles_like_python, ops_of

import msnb as ms
from msnb import Tensor, nn, ops

PROGRAMS = []
program = lambda function: PROGRAMS.append(function) or function  # noqa: E731

# Functions


def scaled(x, factor=2, *rest, shift=0, **named):
    return x * factor + sum(rest) + shift + len(named)


def doubling(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubling
def magnitude(x):
    return x if x.sum() > 0 else -x


@program
def argument_forms(x):
    options = {"shift": 3, "other": None}
    return scaled(x), scaled(x, 3, 4, 5), scaled(*(x, 1), **options), scaled(factor=5, x=x)


@program
def decorators_outside_and_inside(x):
    @doubling
    def inner(v, /, by=x):
        return v + by

    return magnitude(x), inner(x), inner.__name__


@program
def closures_share_variables(x):
    total = x * 0

    def add(v):
        nonlocal total
        if v.sum() > 0:
            total = total + v

    add(x)
    add(-x * 3)
    return total


@program
def closures_bind_late(x):
    late = [lambda v: v + i for i in range(3)]  # noqa: B023
    early = [lambda v, i=i: v + i for i in range(3)]
    return [f(x) for f in late + early]


@program
def higher_order(x):
    twice = lambda f: lambda v: f(f(v))  # noqa: E731
    shifted = functools.partial(scaled, shift=1)
    folded = functools.reduce(lambda a, b: a if a.sum() > b.sum() else b, [x, -x, x * 0.5])
    return twice(shifted)(x), folded, list(map(magnitude, [x, x + 1])), list(filter(None, [0, 2]))


@program
def choosing_a_function(x):
    def make(k):
        return lambda v: v * k

    f = ops.sin if x[0] > 0 else (lambda v: v + x)
    g = make(x + 1) if x[1] > 0 else make(x - 1)
    if x.sum() > 100:
        f = ops.cos
    return f(x), g(x)


@program
def a_function_chosen_in_a_loop(x):
    f = ops.sin
    while x.abs().sum() < 50:
        x = x * 2 + f(x)
        f = ops.cos if x[0] > 4 else ops.tanh
    return f(x)


@program
def closure_returned_early(x):
    def make():
        y = x * 2
        if y[0] > 0:
            return lambda: y + 1
        return lambda: y - 1

    return make()()


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@program
def static_recursion(x):
    def nested_sum(tree):
        return sum(map(nested_sum, tree)) if isinstance(tree, list) else magnitude(tree)

    return nested_sum([x, [x, [-x]]]), fibonacci(60)


# Classes


class Shape:
    sides = 0

    def __init__(self, size):
        self.__size = size

    @property
    def size(self):
        return self.__size

    @size.setter
    def size(self, value):
        self.__size = value if value.sum() > 0 else -value

    def area(self):
        return self.size * self.size

    @classmethod
    def unit(cls, like):
        return cls(like * 0 + 1)

    @staticmethod
    def twice(v):
        return 2 * v


class Square(Shape):
    sides = 4

    def __init__(self, size):
        super().__init__(size + 1)

    def area(self):
        return super().area() * self.sides + super().size


class Vector:
    __slots__ = ("items",)

    def __init__(self, *items):
        self.items = list(items)

    def __add__(self, other):
        return Vector(*(a + b for a, b in zip(self, other)))

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __neg__(self):
        return Vector(*[-item for item in self.items])

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]

    def __call__(self, v):
        return self[0] if v.sum() > 0 else self[1]

    def __contains__(self, item):
        return item == "yes"

    def __str__(self):
        return f"<{len(self)} items>"


@dataclasses.dataclass
class State:
    position: Tensor
    steps: int = 0
    history: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.doubled = self.position * 2


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float = 0.5


Pair = collections.namedtuple("Pair", "left right")


class Point(typing.NamedTuple):
    x: Tensor
    y: float = 1.0

    def norm(self):
        return self.x * self.x + self.y


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@program
def inheritance_and_properties(x):
    square = Square(x)
    square.size = x - 1
    return square.area(), Square.unit(x).area(), square.twice(x), Shape.sides, isinstance(square, Shape)


@program
def operators_of_a_users_class(x):
    v = Vector(x, x * 2)
    w = sum([v, -v, v])
    return w(x), len(w), list(w), "yes" in w, bool(Vector()), str(v), f"{v}"


@program
def an_object_changed_in_a_branch_and_a_loop(x):
    state = State(x)
    while state.position.abs().sum() < 40:
        state.position = state.position * 2
        if state.position[0] > 0:
            state.steps += 1
    return state.position, state.steps, state.doubled


@program
def records_through_branches(x):
    pair = Pair(x, 1) if x[0] > 0 else Pair(-x, 2)
    state = State(x, 1) if x[1] > 0 else dataclasses.replace(State(x), steps=5)
    return pair._replace(right=pair.right + 1), state.steps, Point(x).norm(), Settings().rate, Colour(2).name


@program
def a_class_defined_inside(x):
    class Counter(Shape):
        start = 2

        def __init__(self):
            super().__init__(x)
            self.count = self.start

        def bump(self):
            self.count += 1
            return self.area() * self.count

    return Counter().bump()


@program
def reflection(x):
    box = Square(x)
    setattr(box, "ex" + "tra", 3)
    names = hasattr(box, "extra"), hasattr(box, "nothing"), getattr(box, "nothing", 7), getattr(x, "shape", 0)
    del box.extra
    return names, hasattr(box, "extra"), type(box).__name__, callable(box)


@program
def cells_made_and_chosen_inside(x):
    class Scale(nn.Cell):
        def __init__(self, by):
            super().__init__()
            self.by = by

        def construct(self, v):
            return v * self.by

    return (Scale(2) if x[0] > 0 else Scale(3))(x)


# Containers


@program
def list_methods(x):
    items = [x]
    items.append(x + 1)
    items.extend((x + 2, 5))
    items.insert(0, -1)
    items += [7]
    last = items.pop()
    items.reverse()
    del items[0]
    items[1:2] = [x * 9, 0]
    return items, last, items[::-2], items * 2, [3, 1, 2].index(1), sorted([3, 1, 2], key=lambda n: -n)


@program
def dict_methods(x):
    table = {"a": x, **{"b": x + 1}}
    table.setdefault("c", 3)
    table.update(d=x * 2)
    counts = collections.defaultdict(list)
    counts["k"].append(table.pop("b"))
    return table, table.get("z", 0), list(table), "a" in table, dict(counts), {v for v in (1, 2)} | {3}


@program
def containers_changed_in_branches(x):
    items, table = [x], {"a": x}
    alias = items
    if x[0] > 0:
        items.append(x * 2)
        table["a"] = -x
    else:
        alias.append(x * 3)
    return items, alias is items, table


@program
def a_list_changed_in_a_loop(x):
    window = [x, x + 1]
    while window[1].abs().sum() < 100:
        window.append(window.pop(0) + 2 * window[0])
    return window


@program
def comprehensions(x):
    i = "untouched"
    grid = [x * i + j for i in range(3) if i != 1 for j in range(i + 1)]
    return grid, {k: magnitude(x * k) for k in (1, -1)}, sum(v for v in grid), i


@program
def generator_expressions_are_lazy(x):
    lazy = (print("made", i) or x * i for i in range(3))
    print("before")
    return next(lazy), print("between"), next(lazy)


@program
def unpacking(x):
    (a, b), *rest, [c, (d, *e)] = x[:2], 1, 2, [3, (4, 5, 6)]
    first, second, third = x
    return a, b, rest, c, d, e, [*rest, *x], first + second + third


@program
def iteration_tools(x):
    pairs = [a * b for a, b in itertools.product([x, -x], reversed(range(2)))]
    return (
        pairs,
        [i * row for i, row in enumerate(x, 1)],
        dict(zip("ab", x)),
        list(itertools.accumulate([x, x])),
    )


@program
def indexing_a_list_by_a_tensor(x):
    index = x.argmax()
    items = [x, x * 2, x * 3]
    items[-1 - index] = x * 10
    return (
        items[index],
        [ops.sin, ops.cos, ops.tanh][index](x),
        (10, 20, 30)[index],
        {0: 5, 1: 6, 2: 7}[int(index)],
    )


# Expressions


@program
def boolean_operators(x):
    a, b = x[0], x[1]
    return (
        a and b,
        (a * 0) or b,
        not a,
        a > 0 and b > 0,
        0 < a < 2,
        None or x,
        a > 0 or b > 0,
        not (a > 0 and b),
    )


@program
def short_circuits(x):
    def noisy(v):
        print("asked")
        return v > 0

    return 1 if x[0] > 0 and noisy(x[1]) or noisy(x[2]) else 2


@program
def walrus(x):
    while (size := x.abs().sum()) < 30:
        x = x * 2
    return size, [y := x + 1, y * 2]


@program
def builtins_on_tensors(x):
    reductions = len(x), sum(x), min(x), max(x), max(x[0], x[1]), any(x > 2), all(x > -5), min(x, key=abs)
    return reductions, abs(x), round(x * 1.3), int(x[0]), float(x[1]), bool(x[2]), divmod(x, 2), pow(x, 2)


@program
def numbers_that_a_tensor_decides(x):
    n = int(x.abs().sum())
    arithmetic = n + 1, n / 2, n // 2, -n % 3, n**30, 2**n, n**-1, n << 2, abs(-n), round(n / 3), math.sqrt(n)
    return arithmetic, isinstance(n, int), type(n) is int, max(n, 5), n in (5, 6), n == "6", x * n, str(n)


@program
def membership(x):
    return 2 in x, x[0] in [1, 5], x[0] not in (x[1], x[2]), x is None, x is not x, operator.mul(x, 2)


@program
def strings(x):
    return f"{x} and {x[0]:.2f} {{braces}} {'a'!r:>5}", "%s!" % x.shape, "-".join(["a", "b"]).upper(), str(x)  # noqa: UP031


@program
def numpy_at_compile_time_and_at_run_time(x):
    table = np.zeros(3, np.float32)
    table[1] = 2
    on_every_run = np.sort(x.asnumpy()) * 2
    return x + table, table * x, x * np.float32(2), Tensor(on_every_run) + x, on_every_run.max().item(), table


@program
def an_array_from_a_tensor_changed_and_unpacked(x):
    array = x.asnumpy()
    array[0] = 7
    first, *_ = array
    return Tensor(array), float(first), x, -x if array.sum() > 9 else x


@program
def item_assignment_has_no_views(x):
    y = x * 1
    alias, part = y, y[:2]
    y[0] = 9
    y[y > 2.5] += 1
    if x[0] > 0:
        alias[2] = -1
    return y, alias, part


@program
def changes_its_argument(x):
    x[0] = x[1] * 2
    x += 1
    return x


# Statements


@program
def loop_else(x):
    for i in range(3):
        if x[i] < 0:
            break
    else:
        i = 10
    n = 0
    while n < 3:
        n += 1
        if x[0] * n > 2:
            break
    else:
        n = -1
    return i, n


@program
def ranges_that_a_tensor_decides(x):
    n, total = x.abs().sum().astype(ms.int32), 0
    for i in range(n):
        total += i
    for i in range(n, -n, -2 - x.argmax()):
        x = x + i
    for i in reversed(range(1, n, 2)):
        x = x * 2 + i
    return total, x, sum(range(n)), len(range(n, 6, 2))


@program
def zip_and_enumerate_of_unknown_length(x):
    total = x[0] * 0
    for i, (positive, j, name) in enumerate(zip(x[x > 0], range(int(x[0].abs()), 9), [5, 6, 7]), 1):
        total = total + i * positive + j * name
    for i in itertools.count(2, 3):
        if (total := total + i) > 200:
            break
    return total, i


@program
def long_loops_that_must_be_unrolled(x):
    for i in range(30):
        x = x + 2**-i
    for i in range(30):
        try:
            x = x + 1 / (i - 5)
        except ZeroDivisionError:
            x = x * 2
    return x


@program
def long_loops_that_only_counting_can_leave(x):
    def weight(i):
        return 1.0 if i < 25 else x

    found = None
    for i in range(20):
        x = x + (weight(i) * x[0]).sum() * 0.01
    for i in range(20):
        x = x + 1
        if i == 18:
            found = x
            break
    return found


@program
def a_while_on_constant_tensors_may_grow_a_list(x):
    i, rows = Tensor(0), []
    while i < 3:
        rows.append(x * i)
        i += 1
    return rows


@program
def arrays_that_differ_by_path(x):
    array, either = np.array([1, 2, 3]), np.zeros(3, np.float32)
    if x[0] > 0:
        array, either = array + 1, x
    while x.abs().sum() < 20:
        x, array = x * 2, array * 2
    return Tensor(array), x + either


@program
def objects_and_functions_made_anew_in_a_loop(x):
    op, f, box = ops.Mul(), abs, Shape(x)
    while box.size.abs().sum() < 30:
        op, f = ops.Add(), (lambda by: lambda v: v + by)(box.size)
        box = Shape(op(box.size, box.size))
    return op(x, 3), f(x), box.area()


@program
def an_error_on_a_path_that_is_not_taken(x):
    empty = []
    return empty[0] if x[0] > 100 else x


@program
def a_dict_read_in_a_branch_while_it_is_iterated(x):
    table, total = {"gone": 0, "a": x, "b": x, "c": x}, x * 0
    del table["gone"]
    for key in table:
        if x[0] > 0:
            total = total + table.get(key)
    return total


@program
def a_chosen_function_is_still_itself(x):
    f = ops.sin if x[0] > 0 else ops.cos
    return f == ops.sin, f in (ops.cos, ops.tanh), {ops.sin: 1, ops.cos: 2}.get(f), f is ops.cos, f


@program
def python_that_wants_real_numbers_and_strings(x):
    array = x.asnumpy()
    if x[0] > 0:
        array = array + 1
    texts = "step %d" % int(x[0]), ",".join(str(int(v)) for v in x), json.dumps({"a": float(x[0])})  # noqa: UP031
    return texts, Tensor(array[array > 2.2]), ops.ones(array.shape), x * array.astype(float).mean()


@program
def long_loops_mean_the_same(x):
    total, count, rows = 0, 0, []
    for i in range(40):
        step = x * i
        total = total + step
    for _ in range(40):
        count += 1
        x = x + 1
    for j in range(20):
        rows.append(x * math.cos(j))
    return total, step, [0] * i, [0] * count, len(rows)


@program
def while_true_with_a_late_variable(x):
    while True:
        y = x * 2
        if y.abs().sum() > 50:
            break
        x = y + 1
    return y


@program
def a_flag_that_becomes_a_tensor(x):
    done = False
    while not done:
        x = x * 2
        done = x.abs().sum() > 100
    return x


@program
def a_static_while_that_needs_its_counter(x):
    i, parts = 0, ("a", "bb", "ccc")
    while i < 3:
        x = x + len(parts[i])
        if x.sum() > 12:
            break
        i += 1
    return x


@program
def sizes_that_differ_by_path(x):
    y = x[:2] if x[0] > 0 else x
    while y.abs().sum() < 30:
        y = ops.concat([y, y])
    return y, y.shape, y.mean(), len(y)


@program
def returns_from_nested_loops(x):
    for i in range(3):
        while x.abs().sum() < 20 * (i + 1):
            x = x * 2
            if x[2] > 20:
                return x, i
    return -x, -1


@program
def try_on_static_values(x):
    log = []
    try:
        try:
            {}["missing"]
        except KeyError as error:
            log.append(error.args)
            raise ValueError("again") from error
        finally:
            log.append("inner")
    except (TypeError, ValueError):
        x = x + 1
    else:
        x = x - 1
    try:
        x = x + x[:2]
    except ValueError:
        log.append("shapes")
    return x, log


@program
def finally_runs_on_every_exit(x):
    for i in range(3):
        try:
            if x[i] < 0:
                return x
            if x[i] > 2:
                continue
            x = x + 1
        finally:
            print("leaving", i)
    return -x


class Announce:
    def __enter__(self):
        print("in")
        return 5

    def __exit__(self, kind, error, traceback):
        print("out", kind)
        return kind is KeyError


@program
def with_statements(x):
    with Announce(), contextlib.suppress(IndexError):
        [][0]
    with Announce():
        raise KeyError
    with Announce() as five:
        if x[0] > 0:
            return x * five
    return x


@program
def match_statements(x):
    def describe(subject):
        match subject:
            case [first, *rest] if len(rest) > 1:
                return first + len(rest)
            case {"key": value, **others}:
                return value + len(others)
            case Pair(left, right=2) | Point(left):
                return left * 2
            case int(n) | float(n):
                return n
            case None | "nothing":
                return -1
            case _:
                return -2

    match int(x.argmax()):
        case 0:
            x = x * 5
        case n if x[n] > 2:
            x = x * 7
    return [
        describe(each) for each in ([x, 1, 2], {"key": x, 0: 0}, Pair(x, 2), Point(x), 3, "nothing", "else")
    ]


@program
def prints_in_program_order(x):
    print("start", x, [x[0]], 1.5, None, sep="|", end="{}\n")
    while x.abs().sum() < 20:
        print(f"size {x.abs().sum()}")
        x = x * 2
    print()


@program
def a_number_of_the_run_is_a_scalar(x):
    return np.isscalar(x[0].item()), np.isscalar(x), np.isscalar(x.asnumpy().sum())


@program
def items_are_taken_one_by_one(x):
    def noisy(word, value):
        print(word, value)
        return value

    p = x * 1

    def changing(i):
        p[0] = i
        return p

    largest = max((noisy("item", v) for v in x), key=lambda v: noisy("key", v))
    return largest, sum(changing(i) for i in range(3)), sum(0.1 for _ in range(10))


@program
def windows_see_what_a_branch_changes(x):
    table, thing = {"a": x}, types.SimpleNamespace(a=x)
    values, attributes = table.values(), vars(thing)
    if x[0] > 0:
        table["a"], thing.a = x * 2, x * 3
    return list(values), attributes["a"]


@program
def numpy_views_are_returned_as_views(x):
    whole = np.arange(6.0).reshape(2, 3)
    return whole[:, ::-2], np.asfortranarray(whole)[1:, 1:], whole.T[1], np.arange(4, dtype="i2").view("i4")


LAYERS = nn.CellList([nn.Tanh(), nn.ReLU()])


@program
def a_container_of_cells_inside_a_loop(x):
    while x.abs().sum() < 20:
        for layer in LAYERS:
            x = x * 2 + layer(x)
        for index, layer in enumerate(LAYERS):
            x = x + layer(x) * index
    return functools.reduce(lambda y, layer: layer(y), LAYERS, x), list(map(lambda f: f(x), LAYERS))


@program
def imports_and_deletes(x):
    import math as m
    from operator import neg

    y: Tensor = neg(x) * m.pi
    del x
    return y


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_compiles_like_python(function):
    vectors = [1.0, 2.0, 3.0], [-1.0, 2.5, -3.0], [4.0, -1.0, 0.5]
    assert_compiles_like_python(function, *map(Tensor, vectors))


def test_a_returned_view_shares_the_memory_of_its_array():
    outside = np.zeros((2, 3))
    row = outside[1]

    @ms.jit
    def views():
        made = np.zeros(4).reshape(2, 2)
        return outside[0, 1:], row[::2], made, made[1]

    for call in (1, 2):
        first, second, made, part = views()
        assert not made.any()
        first[:], second[:], part[:] = call, -call, 7
        assert outside.tolist() == [[0, call, call], [-call, 0, -call]] and made.tolist() == [[0, 0], [7, 7]]


def test_a_long_loop_that_reports_its_index_stays_a_loop():
    def train(x):
        for i in range(40):
            x = x * 0.9
            assert x > 0, f"negative in step {i}"
            if i % 10 == 0:
                print(f"step {i}", "%03d" % i, "{}".format(i))  # noqa: UP031, UP032
            if x > 100:
                raise ValueError(f"too large in step {i}")
        return x

    assert ops_of(ms.explain(train, Tensor(1.0)).stages["parse"]).count("mul") <= 2
    assert_compiles_like_python(train, Tensor(1.0))
