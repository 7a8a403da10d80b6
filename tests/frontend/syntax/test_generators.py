"""Generator functions give, compiled, what CPython gives, with their effects in the same order."""

import contextlib
import gc
import inspect
import itertools

import pytest
from helpers import assert_compiles_like_python, ops_of

import msnb as ms
from msnb import Parameter, Tensor, nn

PROGRAMS = []
program = lambda function: PROGRAMS.append(function) or function  # noqa: E731


def powers(x):
    y = x
    while True:
        print("making", y)
        yield y
        y = y * x if y[0] > 0 else y - x


@program
def items_are_made_as_they_are_asked_for(x):
    items = powers(x)
    print("nothing yet")
    first = next(items)
    for index, y in zip(range(2), items):
        print("using", index)
        first = first + y
    return first, list(itertools.islice(items, 2)), sum(itertools.islice(powers(x), 3))


@program
def loops_with_exits_and_else(x):
    def items(n):
        for i in range(n):
            if i == 1:
                continue
            if i == 4:
                break
            yield x * i
        else:
            yield
            return
        yield -x

    a, b, *rest = items(3)
    return a, b, rest, [*items(9)], tuple(items(0))


def leaves(tree):
    if isinstance(tree, list):
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


@program
def recursion_and_yield_from(x):
    def counted():
        yield from [x, x]
        return 2

    def outer():
        count = yield from counted()
        yield count

    return list(leaves([x, [[x + 1], 3], []])), list(outer()), max(leaves([x[0], [x[1], x[2]]]))


@program
def sending_and_throwing(x):
    def total():
        so_far = 0
        while so_far is not None:
            try:
                more = yield so_far
            except KeyError:
                so_far = None
            else:
                so_far = so_far + more
        yield "reset"

    running = total()
    return next(running), running.send(x), running.send(x * 2), running.throw(KeyError()), next(running, 7)


@program
def tensors_decide_between_the_yields(x):
    def items(y):
        for _ in range(2):
            while y.abs().sum() < 30:
                y = y * 2
                if y[0] > 7:
                    break
            yield y
            y = y / 8

    total = x * 0
    while total.abs().sum() < 100:
        for y in items(x):
            total = total + y.abs()
    return total


@program
def a_tensor_ends_the_loop_that_uses_the_items(x):
    for y in itertools.islice(powers(x), 4):
        if y.sum() > 10:
            return y
    return x


@program
def a_long_loop_takes_from_an_older_generator(x):
    items, numbers = leaves([x] * 20), iter(range(20))
    for _ in range(20):
        x = x + next(items) * next(numbers)
    return x


@program
def it_passes_for_a_generator(x):
    return inspect.isgenerator(leaves(x)), type(leaves(x)).__name__, x[1] in leaves([x[0], 2.0 + x[0] * 0])


class Batches:
    def __init__(self, data):
        self.data = data

    def __iter__(self):
        for start in range(0, len(self.data), 2):
            yield self.data[start : start + 2]


@program
def iter_as_a_generator(x):
    return [(index, batch.sum()) for index, batch in enumerate(Batches(x))]


@contextlib.contextmanager
def scaled(settings, by):
    print("in")
    before, settings["scale"] = settings["scale"], by
    try:
        yield before
    except KeyError as error:
        print("swallowed", error.args[0])
    finally:
        settings["scale"] = before
        print("out")


@program
def context_managers(x):
    @contextlib.contextmanager
    def twice():
        with scaled(settings, 2), scaled(settings, 4) as before:
            yield before
        print("after")

    def returning():
        with twice() as before:
            return x * settings["scale"] + before

    settings = {"scale": 1}
    with scaled(settings, 3):
        y = x * settings["scale"] if x[0] > 0 else x
        settings["absent"]
    try:
        with scaled(settings, 5):
            raise ValueError("passes through")
    except ValueError as error:
        print(error.args[0])
    return y, returning(), settings


@program
def an_error_in_a_generator_reaches_its_user(x):
    def failing():
        yield x
        raise IndexError("no more")

    found = []
    try:
        for y in failing():
            found.append(y)
    except IndexError:
        found.append(None)
    return found


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_compiles_like_python(function):
    assert_compiles_like_python(function, Tensor([1.0, 2.0, 3.0]), Tensor([-1.0, 2.5, -3.0]))


def test_gradients_and_parameters_go_through_a_generator(mode):
    p = Parameter(Tensor(2.0))

    def terms(x):
        for _ in range(3):
            yield p * x
            p.set_data(p * 10)

    assert ms.grad(lambda x: sum(terms(x)))(Tensor(1.0)) == 222 and p == 2000


def test_what_a_generator_reads_is_guarded():
    net, scale = nn.Dropout(p=0.5).set_train(), 2

    @contextlib.contextmanager
    def evaluating():
        net.set_train(False)
        yield scale
        net.set_train(True)

    @ms.jit
    def f(x):
        with evaluating() as by:
            return net(x) * by

    assert f(Tensor([1.0, 1.0])).tolist() == [2, 2] and net.training
    scale = 3
    assert f(Tensor([1.0, 1.0])).tolist() == [3, 3]


def test_a_tensor_can_decide_that_a_generator_raises():
    def checked(x):
        assert x > 0, "not positive"
        yield x

    f = ms.jit(lambda x: next(checked(x)))
    assert f(Tensor(1.0)) == 1
    with pytest.raises(AssertionError, match="not positive"):
        f(Tensor(-1.0))


def test_a_long_loop_that_makes_generators_stays_a_loop():
    def f(x):
        for _ in range(100):
            x = sum(leaves([x, [x]])) / 3
        return x

    assert ops_of(ms.explain(f, Tensor(1.0)).stages["parse"]).count("div") <= 2


def test_a_paused_generator_is_collected_quietly(monkeypatch):
    complaints = []
    monkeypatch.setattr("sys.unraisablehook", complaints.append)
    assert ms.jit(lambda x: next(leaves([[x], x])))(Tensor(3.0)) == 3
    gc.collect()
    assert not complaints
