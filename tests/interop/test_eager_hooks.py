"""Under an eager transform the user's functions run with hooks. Nothing else about them may change."""

import bisect
import collections
import copy
import dataclasses
import heapq
import itertools
import math
import operator
import statistics
import threading
import traceback
import types

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn

X = np.array([0.5, 1.5])
WORK = np.zeros(2)


def filled(x):
    a = np.zeros(2)
    a[0], a[1] = math.sin(x[0]), x[0] * x[1]
    return a


def test_every_transform_follows_the_function():
    jacobian = [[math.cos(0.5), 0], [1.5, 0.5]]
    np.testing.assert_allclose(ms.jacrev(filled)(X), jacobian)
    np.testing.assert_allclose(ms.jacfwd(filled)(X), jacobian)
    np.testing.assert_allclose(ms.jvp(filled, X, np.array([1.0, 0]))[1], [math.cos(0.5), 1.5])
    np.testing.assert_allclose(ms.vjp(filled, X)[1](np.array([0, 1.0]))[0], [1.5, 0.5])
    np.testing.assert_allclose(ms.hessian(lambda x: filled(x).sum())(X), [[-math.sin(0.5), 1], [1, 0]])
    np.testing.assert_allclose(ms.grad(lambda x: ms.recompute(filled, x))(X), np.sum(jacobian, 0))


def test_a_numpy_scalar_is_differentiated_as_one():
    slope = ms.grad(lambda x: math.exp(x) * x.astype(int))(np.float64(2.5))
    assert (slope.dtype, slope.item()) == (ms.float64, pytest.approx(2 * math.exp(2.5), 1e-14))


def test_an_array_argument_answers_as_an_array():
    def f(x):
        assert isinstance(x, np.ndarray) and isinstance(x[0], float) and np.isscalar(x[0])
        assert type(x) is np.ndarray and x.dtype == np.float64 and x.dtype.kind == "f"
        return x.item(0) * x.tolist()[1]

    assert ms.grad(f)(X).tolist() == ms.jit(ms.grad(f))(X).tolist() == [1.5, 0.5]


def test_a_function_has_its_own_code_back_even_after_an_error():
    def f(x):
        filled(x)
        return math.log(-x[0])

    codes = f.__code__, filled.__code__
    with pytest.raises(ValueError, match="math domain error|positive") as caught:
        ms.grad(f)(X)
    assert (f.__code__, filled.__code__) == codes
    assert ("f", "return math.log(-x[0])") in [(e.name, e.line) for e in traceback.extract_tb(caught.tb)]


def test_effects_happen_once_and_in_pythons_order():
    log = []

    def note(value):
        log.append(value)
        return value

    class Base:
        def weight(self):
            return 2

    class Model(Base):
        __total = 1

        def __call__(self, x):
            table = {"a": 1}
            note(table)[note("a")] += note(2)
            self.__total *= table["a"]
            match [n := 2, *(i for i in range(n))]:
                case [int(first), *_]:
                    return super().weight() * x[0] * self.__total * first, locals()["n"]

    assert ms.grad(Model(), has_aux=True)(X)[0].tolist() == [12, 0]
    assert log == [{"a": 3}, "a", 2]


def test_what_is_made_inside_keeps_its_name_and_works_afterwards():
    made = []

    def f(x):
        def inner(y):
            return np.array([y, 1.0]).sum() * y

        made.append(inner)
        return inner(x[0])

    f(X), ms.grad(f)(X)
    assert made[0].__qualname__ == made[1].__qualname__ and made[1](2.0) == 6
    assert ms.grad(made[1])(2.0).item() == ms.jit(ms.grad(made[1]))(2.0).item() == 5


def test_an_array_from_outside_ends_up_with_its_values():
    def f(x):
        global WORK
        WORK[:] = 1
        WORK += x
        return WORK @ WORK

    before = WORK
    for _ in range(2):
        assert ms.grad(f)(X).tolist() == [3, 5]
        assert WORK is before and WORK.tolist() == [1.5, 2.5]


def test_an_array_that_gets_no_gradient_stays_an_array():
    kept = []

    def f(x):
        kept.append(np.array([1.0, 2.0]))
        kept[0][0] = x.asnumpy()[0]
        return (x * kept[0]).sum()

    assert ms.grad(f)(Tensor(X)).tolist() == [0.5, 2] and type(kept[0]) is np.ndarray


class Gate(nn.Cell):
    def construct(self, x):
        if self.scale[0] > 0:
            self.scale[1] = 2
        return x * self.scale


@pytest.mark.parametrize("wrapped", [lambda net: net, nn.SequentialCell])
def test_a_cell_that_can_reach_a_written_array_is_followed(wrapped):
    def f(x):
        gate.scale[0] = x[0]
        return net(x)

    net = wrapped(gate := Gate())
    gate.scale = np.ones(2, "f4")
    assert ms.grad(f)(Tensor([3.0, 4.0])).tolist() == [6, 2]
    assert gate.scale.tolist() == [3, 2]


def in_a_thread(question):
    answers = []
    thread = threading.Thread(target=lambda: answers.append(question()))
    thread.start()
    thread.join()
    return answers[0]


@pytest.mark.parametrize(
    "ask",
    [
        lambda flat, matrix: (matrix > 0).all(),
        lambda flat, matrix: eval("lambda: WORK[0] > 0")(),
        lambda flat, matrix: in_a_thread(lambda: WORK[0] > 0),
        lambda flat, matrix: ms.jit(lambda: WORK[0] > 0)(),
        lambda flat, matrix: copy.deepcopy(types.SimpleNamespace(work=WORK)).work.min() > 0,
    ],
)
def test_comparing_an_array_out_of_sight_is_an_error(ask):
    def f(x):
        earlier = WORK.flat, WORK.view(np.recarray)
        WORK[:] = x
        return x[0] if ask(*earlier) else x[1]

    with pytest.raises(TypeError, match="cannot follow"):
        ms.grad(f)(X)
    assert WORK.tolist() == X.tolist()
    WORK[:] = 0


@dataclasses.dataclass(order=True)
class Ranked:
    score: np.ndarray


def asking(question):
    """A function that holds two arrays in many ways, then writes 1.5 and 0.5 into them, and then asks."""

    def f(x, answers):
        a, b = np.zeros(1), np.zeros(1)
        held = types.SimpleNamespace(
            a=[a], b=[b], rows=[a, b], nested=[[a], [b]], pairs=[(a, "a"), (b, "b")], table={"a": a, "b": b},
            queue=collections.deque([a, b]), ranked=[Ranked(a), Ranked(b)], flat=a.flat, memory=a.data,
            exceeds=a.__gt__, lazy=itertools.accumulate([a, b]),
        )  # fmt: skip
        held.objects = np.fromiter([a, b], object)
        a[0], b[0] = x[1], x[0]
        answers.append(question(held))
        return (a * b).sum()

    return f


def sorted_in_place(held):
    held.pairs.sort()
    return held.pairs[0][1]


def from_a_heap(held):
    heapq.heapify(held.pairs)
    return heapq.heappop(held.pairs)[1]


def written_to_a_tensor(held):
    t = ms.ops.zeros((2, 1))
    t[:] = held.rows
    return int(t.argmin())


def added_in_place(held):
    total = np.zeros((2, 1))
    total += held.rows
    return int(total.argmin())


def by_pattern(held):
    match held.rows:
        case [1.5, _]:
            return True
    return False


@pytest.mark.parametrize(
    "question",
    [
        lambda held: held.a > held.b,
        lambda held: held.ranked[0] > held.ranked[1],
        lambda held: (1.5 in held.rows, 0.5 not in held.queue, held.table == {"a": 1.5, "b": 0.5}),
        lambda held: (operator.gt(held.a, held.b), held.a.__gt__(held.b), bool(held.exceeds(1))),
        lambda held: (held.rows.index(0.5), held.queue.count(1.5), bisect.bisect(held.rows[::-1], 1)),
        lambda held: (heapq.nsmallest(1, held.pairs)[0][1], min(held.pairs)[1]),
        lambda held: bool(sum(held.table.values()) > 1 and math.prod(held.queue) > 0.5),
        lambda held: bool(max(itertools.chain.from_iterable(held.rows)) > 1),
        lambda held: [bool(total > 1.7) for total in held.lazy],
        lambda held: [bool(each) for each in itertools.starmap(operator.gt, [held.rows])],
        lambda held: len([*itertools.groupby([*held.nested, [1.5 / 3]])]),
        lambda held: int((ms.ops.ones((2, 1)) * held.rows).argmin()),
        lambda held: int(operator.add(ms.ops.ones((2, 1)), held.rows).argmin()),
        lambda held: int(ms.ops.stack(tensors=held.rows).argmin()),
        lambda held: bool(held.flat[:] > 1),
        lambda held: (str(held.queue), f"{held.table}", "%s" % held.rows, "{}".format(held.a)),  # noqa: UP031, UP032
        lambda held: (held.objects > 1).tolist(),
        sorted_in_place,
        from_a_heap,
        written_to_a_tensor,
        added_in_place,
    ],
)
def test_python_sees_the_true_values_of_written_arrays_in_containers(question):
    answers = []
    asking(question)(X, answers)
    assert ms.grad(asking(question))(X, answers).tolist() == [1.5, 0.5]
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    "question",
    [
        lambda held: held.b < held.a < held.rows,
        lambda held: np.argmin(held.queue),
        lambda held: np.argmin(np.ones(1) * held.rows),
        lambda held: np.argmin(np.ones(1) + held.nested),
        lambda held: statistics.median(held.table.values()) > 0,
        lambda held: dataclasses.astuple(held.ranked[0])[0] > 0,
        lambda held: held.memory[0] > 0,
        lambda held: np.argmax(-held.objects),
        by_pattern,
    ],
)
def test_a_container_that_cannot_be_followed_is_an_error(question):
    with pytest.raises(TypeError, match="cannot follow|cannot see"):
        ms.grad(asking(question))(X, [])


def test_what_python_computes_from_written_arrays_in_containers_has_its_gradient():
    def f(x):
        table = {"a": np.zeros(1), "b": np.zeros(1)}
        rows = [*table.values()]
        table["a"][0], table["b"][0] = x
        return (math.prod(table.values()) + (ms.ops.ones((2, 1)) * rows).sum()).sum()

    assert ms.grad(f)(X).tolist() == [2.5, 1.5]


def test_a_generator_from_before_the_transform_cannot_read_a_written_array():
    def signs(array):
        while True:
            yield array[0] > 0

    def f(x):
        for _, is_positive in zip(range(2), stream):
            work[0] = x[0]
            if is_positive:
                return x[0]
        return x[1]

    stream = signs(work := np.zeros(1))
    with pytest.raises(TypeError, match="cannot follow"):
        ms.grad(f)(X)


def test_builtins_give_the_users_own_items_though_those_hold_written_arrays():
    def f(x):
        parts = [{"v": np.zeros(1), "n": 1}, {"v": np.zeros(1), "n": 2}]
        parts[0]["v"][0] = x[0]
        max(parts, key=lambda part: part["v"][0])["n"] *= 3
        sorted(parts, key=operator.itemgetter("v"))[-1]["n"] *= 5
        list(map(lambda part: part.update(n=part["n"] * 7), parts))
        rows = [np.zeros(2)]
        rows[0][:] = x
        return parts[0]["n"] * parts[0]["v"][0] + x[1] * sum(v > 0 and 1 for v in itertools.chain(*rows))

    assert ms.grad(f)(X).tolist() == [105, 2]


def test_formatting_in_place_loses_no_gradient():
    def f(x):
        text = "%.1f"
        text %= x
        return x * len(text)

    assert ms.grad(f)(Tensor(2.0)) == 3


def test_a_function_without_source_runs_as_it_is():
    assert ms.grad(eval("lambda x: np.sum(x * x)"))(X).tolist() == [1, 3]
    with pytest.raises(TypeError, match="without source"):
        ms.grad(eval("lambda x: math.sin(x[0])"))(X)


def test_hooks_make_nothing_compile_again():
    def helper(x):
        return x * 2

    compiled = ms.jit(lambda x: helper(x))
    for _ in range(2):
        ms.grad(lambda x: helper(x) + compiled(x))(Tensor(1.0)), compiled(Tensor(1.0))
    assert ms.cache_info(compiled).compilations == 1


def test_threads_can_differentiate_one_function():
    inside, done, found = threading.Event(), threading.Event(), []

    def f(x, wait):
        wait()
        return filled(x)

    code = f.__code__
    wait = lambda: (inside.set(), done.wait(30))  # noqa: E731
    other = threading.Thread(target=lambda: found.append(ms.grad(f)(X, wait).tolist()))
    other.start()
    inside.wait(30)
    found.append(ms.grad(f)(X, int).tolist())
    done.set(), other.join()
    assert found == [[math.cos(0.5) + 1.5, 0.5]] * 2 and f.__code__ is code
