"""Everyday Python that has to work in compiled code. Eager mode gives the expected values."""

import contextlib
import copy
import cProfile
import functools
import pickle
import random
import signal
import urllib.parse
from fractions import Fraction

import numpy as np
import pytest
from helpers import assert_compiles_like_python

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.frontend.calls import callbacks
from msnb.frontend.interpreter import Interpreter

X = Tensor([1.0, 2.0, 3.0])


def test_numpys_subscript_helpers():
    assert_compiles_like_python(lambda x: x[np.s_[::-1]] + x[np.r_[0, 2, 1]], X)


@pytest.mark.parametrize("source", [random, np.random])
@pytest.mark.parametrize("items", [lambda x: [0.5, 1.5, 2.5], lambda x: [x[0], x[1], x[2]]])
def test_a_shuffle_is_drawn_on_each_call(source, items):
    def f(x):
        order = items(x)
        source.shuffle(order)
        return x * Tensor(order)

    def draws(function):
        source.seed(3)
        return [function(X).tolist() for _ in range(5)]

    assert draws(ms.jit(f)) == draws(f)


def doubles(x):
    for each in x:
        yield each * 2


@pytest.mark.parametrize(
    "f",
    [
        doubles, enumerate, lambda x: map(ops.exp, x), lambda x: zip(x, range(3)),
        lambda x: (y + 1 for y in x),
        lambda x: filter(None, [1, 0, 2]),
    ],
)  # fmt: skip
def test_an_iterator_can_be_returned(f):
    compiled = ms.jit(lambda x: f(x))
    for _ in range(2):
        result = compiled(X)
        assert iter(result) is result and str(list(result)) == str(list(f(X)))


def test_one_whose_items_depend_on_when_they_are_asked_for_is_refused():
    p = Parameter(X)
    with pytest.raises(ms.CompileError, match="Turn it into a list"):
        ms.jit(lambda x: (p * each for each in x))(X)


def test_a_clone_of_a_parameter():
    p = Parameter(X)

    def f():
        old = p.clone()
        p.data -= 1
        return old - p + p.clone("ones")

    assert ms.jit(f)().tolist() == [2, 2, 2] and p.tolist() == [0, 1, 2]


def test_changes_to_a_class_are_noticed():
    class Plain:
        factor = 2

    class Other:
        factor = 5

    thing = Plain()
    f = ms.jit(lambda x: x * thing.factor if thing else x)
    assert [float(f(Tensor(1.0))) for _ in range(8)] == [2] * 8
    thing.__class__ = Other
    assert [float(f(Tensor(1.0))) for _ in range(8)] == [5] * 8
    Other.__bool__ = lambda self: False
    assert float(f(Tensor(1.0))) == 1


@ms.jit
def decorated(x):
    return x * 2


def scaled(x, w):
    return x * w * w


class Holder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(2.0))
        self.slope = ms.jit(ms.grad(scaled, None, self.w))
        self.double = decorated

    def construct(self, x):
        return self.double(x) * self.w


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_made_after_a_compiled_call_uses_its_own_weights(clone):
    ms.set_context(mode=ms.GRAPH_MODE)
    net, one = Holder(), Tensor(1.0)
    assert (float(net(one)), float(net.slope(one, net.w))) == (4, 4)
    twin = clone(net)
    twin.w.set_data(5.0)
    assert [float(each) for each in (twin(one), twin.slope(one, twin.w), twin.slope(one, net.w))] == [
        10,
        10,
        0,
    ]
    assert float(net(one)) == 4


def has_item(x, i):
    try:
        x[i]
    except IndexError:
        return False
    return True


def divides(x, i):
    with contextlib.suppress(ZeroDivisionError):
        _ = 10 // (i - 5)
        return True
    return False


@pytest.mark.parametrize("f", [has_item, divides])
def test_an_error_that_would_be_caught_is_not_optimized_away(f):
    assert ms.jit(f)(X, Tensor(1)) is True and f(X, Tensor(5)) is False
    with pytest.raises(ms.RunError):
        ms.jit(f)(X, Tensor(5))


def test_code_compiles_under_a_profiler():
    def f(x):
        return x * sorted([Fraction(1, 2), Fraction(1, 4)])[0].denominator

    assert cProfile.Profile().runcall(ms.jit(f), Tensor(2.0)).item() == 8


def test_a_called_function_may_return_early_and_then_rebind_its_argument():
    def stepped(x):
        for i in range(2):
            if x[i] < 0:
                return x
            if x[i] > 2:
                continue
            x = x + 1
        return -x

    doubled = ms.jit(lambda x: stepped(x) * 2)
    assert [doubled(Tensor(x)).tolist() for x in ([-1, 0], [0, -2], [1, 2])] == [[-2, 0], [2, -2], [-4, -6]]


def test_a_signal_that_arrives_while_compiling_is_no_callback():
    seen = []

    def note():
        seen.append(random.random())

    interrupted = functools.partial(next, map(signal.raise_signal, [signal.SIGINT]))
    before = signal.signal(signal.SIGINT, lambda *_: note())
    try:
        with callbacks.watching(Interpreter(), "sorted"):
            interrupted()
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(seen) == 1


def test_a_loop_goes_over_any_collection_that_the_run_makes():
    def f(x):
        for _ in urllib.parse.parse_qs("a=1&bcd=2"):
            x = x + 1
        return x

    assert ms.jit(f)(ms.Tensor(1.0)) == 3


@pytest.mark.parametrize("changes_the_argument", [True, False])
def test_a_returned_iterator_refuses_items_that_python_would_now_compute_otherwise(changes_the_argument):
    x, scale = ms.Tensor([1.0, 2.0]), 2
    items = ms.jit(lambda x: (x * scale * i for i in (1, 2)))(x)
    assert next(items).tolist() == [2, 4]
    if changes_the_argument:
        x[0] = 100
    else:
        scale = 3
    with pytest.raises(RuntimeError, match="since then .*(an argument|scale)"):
        next(items)


def test_a_failed_run_says_what_eager_code_would_have_done_by_then():
    def pick(x, i, log):
        log.append(1)
        try:
            return x[i]
        finally:
            x[0] = 5

    with pytest.raises(IndexError, match="(?s)have not been made.*`finally`"):
        ms.jit(pick)(ms.Tensor([1.0]), ms.Tensor(7), [])
