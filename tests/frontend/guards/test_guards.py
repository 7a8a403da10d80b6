"""Nothing is stale, and nothing impure happens just once."""

import enum
import functools
import gc
import heapq
import pprint
import random
import time
import timeit
import types
import warnings
import weakref

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn
from msnb.compiler import cache

X = Tensor([1.0, 2.0])
RATE = 2.0
CALLS = 0
TABLE = {"scales": [1.0, 2.0]}
OFFSETS = np.array([1.0, 1.0], np.float32)


@pytest.fixture(autouse=True, params=["one by one", "in one function"])
def way_of_checking(request, monkeypatch):
    """A hot graph checks its guards in another way. Here it does so from its second call."""

    def add_as_hot(*args, add=cache.Cache.add):
        entry = add(*args)
        if entry.is_valid():
            assert entry.is_surely_valid()
        return entry

    if request.param == "in one function":
        monkeypatch.setattr(cache, "QUICK_AFTER", 0)
        monkeypatch.setattr(cache.Cache, "add", add_as_hot)


def last_reason(function):
    return ms.cache_info(function).reasons[-1]


class Affine(nn.Cell):
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.bias = 1.0
        self.weight = Parameter(Tensor(3.0))
        self.config = types.SimpleNamespace(inner=types.SimpleNamespace(power=1))

    def construct(self, x):
        return self.shape_it(x * self.weight) * self.gain + self.bias

    def shape_it(self, x):
        return x**self.config.inner.power


def test_the_users_python_does_not_run_again():
    import sys

    entered = []

    @ms.jit
    def double_until(x):
        while x.sum() < 100:
            x = x * 2
        return x

    double_until(X)
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_globals["__name__"]))
    try:
        result = double_until(Tensor([30.0, 30.0]))
    finally:
        sys.setprofile(None)
    assert result.tolist() == [60, 60]
    assert __name__ not in entered[:-1] and "msnb.frontend.syntax.statements" not in entered
    assert ms.cache_info(double_until).compilations == 1


def test_attributes_at_any_depth_methods_and_class_attributes(monkeypatch):
    ms.set_context(mode=ms.GRAPH_MODE)
    net = Affine()
    assert net(X).tolist() == [4, 7]
    net.bias = 20.0
    assert net(X).tolist() == [23, 26]
    assert last_reason(net) == "`self.bias` changed from 1.0 to 20.0"
    net.config.inner.power = 2
    assert net(X).tolist() == [29, 56]
    assert last_reason(net) == "`self.config.inner.power` changed from 1 to 2"
    monkeypatch.setattr(Affine, "gain", 0.0)
    assert net(X).tolist() == [20, 20]
    net.gain = 1.0
    monkeypatch.setattr(Affine, "shape_it", lambda self, x: -x)
    assert net(X).tolist() == [17, 14]
    net.weight = Parameter(Tensor(1.0))
    assert net(X).tolist() == [19, 18]


def test_a_parameters_value_and_unread_attributes_need_no_new_graph():
    ms.set_context(mode=ms.GRAPH_MODE)
    net = Affine()
    net(X)
    net.weight.set_data(Tensor(5.0))
    net.note, net.bias = "unrelated", float("1.0")
    assert net(X).tolist() == [6, 11]
    assert ms.cache_info(net).compilations == 1


def test_library_cells_are_guarded_too():
    ms.set_context(mode=ms.GRAPH_MODE)
    net = nn.Dense(2, 1, Tensor([[1.0, 1.0]]), Tensor([0.0]))
    assert net(X[None]).tolist() == [[3]]
    net.bias = Parameter(Tensor([10.0]))
    assert net(X[None]).tolist() == [[13]]


def test_a_container_of_cells_compiles_once_until_it_changes():
    ms.set_context(mode=ms.GRAPH_MODE)
    net = nn.SequentialCell(nn.ReLU())
    assert [net(-X).tolist() for _ in range(3)] == [[0, 0]] * 3 and ms.cache_info(net).compilations == 1
    net.append(nn.Sigmoid())
    assert net(-X).tolist() == [0.5, 0.5]


def test_containers_arrays_and_tensors_changed_in_place(monkeypatch):
    captured = Tensor([0.0, 0.0])
    monkeypatch.setitem(globals(), "TABLE", {"scales": [1.0, 2.0]})
    monkeypatch.setitem(globals(), "OFFSETS", OFFSETS.copy())

    @ms.jit
    def f(x):
        return x * sum(TABLE["scales"]) + OFFSETS + captured

    assert f(X).tolist() == [4, 7]
    TABLE["scales"].append(7.0)
    assert f(X).tolist() == [11, 21]
    assert last_reason(f) == "the contents of `TABLE['scales']` changed"
    OFFSETS[0] = 0
    assert f(X).tolist() == [10, 21]
    captured[1] = 100
    assert f(X).tolist() == [10, 121]


def test_closures_defaults_and_shadowed_builtins(monkeypatch):
    def shift(x, by=1):
        return x + by

    @ms.jit
    def f(x):
        return shift(x) * scale + len(x)

    scale = 1
    assert f(X).tolist() == [4, 5]
    scale = 2
    assert f(X).tolist() == [6, 8]
    shift.__defaults__ = (0,)
    assert f(X).tolist() == [4, 6]
    monkeypatch.setitem(globals(), "len", lambda x: 0)
    assert f(X).tolist() == [2, 4]


def test_the_context_is_guarded():
    f = ms.jit(lambda x: x + ms.get_context("mode"))
    assert f(X).tolist() == [2, 3]
    ms.set_context(mode=ms.GRAPH_MODE)
    assert f(X).tolist() == [1, 2]


def test_reasons_speak_of_arguments():
    @ms.jit
    def f(x, n, parts=()):
        return x * n

    f(X, 1)
    f(Tensor([1.0, 2.0, 3.0]), 1)
    assert last_reason(f) == "`x` was float32[2], now float32[3]"
    f(Tensor([1.0, 2.0, 3.0]), 2)
    assert last_reason(f) == "`n` was 1, now 2"
    f(X, 1)
    assert ms.cache_info(f).compilations == 3


@pytest.mark.parametrize(("first", "second"), [(1, 1.0), (1, True), (0.0, -0.0)])
def test_equal_numbers_that_behave_differently_are_different_constants(first, second):
    f = ms.jit(lambda n: repr(n))
    assert (f(first), f(second)) == (repr(first), repr(second))


def test_mutable_values_are_inputs():
    @ms.jit
    def f(x, n, options):
        for _ in range(n):
            x = x * options["rate"]
        return x if options["keep"] else -x, n + 1

    for n, rate, keep in [(1, 2.0, True), (3, 0.5, False)]:
        result, next_n = f(X, ms.mutable(n), ms.mutable({"rate": rate, "keep": keep}))
        assert result.tolist() == [(1 if keep else -1) * v * rate**n for v in (1, 2)] and next_n == n + 1
    assert ms.cache_info(f).compilations == 1


def test_a_mutable_integer_that_is_needed_at_compile_time_gets_a_graph_for_each_value():
    f, table = ms.jit(lambda x, axis: x.sum(axis)), Tensor([[1, 2], [3, 4]])
    assert [f(table, ms.mutable(axis)).tolist() for axis in (0, 1, 0)] == [[4, 6], [3, 7], [4, 6]]
    assert ms.cache_info(f).compilations == 2


def test_declared_sizes_share_one_graph(mode):
    f = ms.jit(lambda x: (x.reshape(x.shape[0], -1) ** 2).mean(), input_signature=Tensor(shape=[None, 2]))
    slope = ms.grad(f)
    for rows in (1, 3):
        x = np.arange(rows * 2, dtype=np.float32).reshape(rows, 2)
        np.testing.assert_allclose(slope(Tensor(x)).asnumpy(), 2 * x / x.size, rtol=1e-6)
    assert ms.cache_info(slope).compilations == 1
    with pytest.raises(ValueError, match=r"float32\[2\], but was declared as float32\[\?, 2\]"):
        f(X)


def test_a_function_that_keeps_recompiling_warns_once_and_its_cache_is_bounded():
    f = ms.jit(lambda x, step: x * step)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in range(50):
            f(X, step)
    [warning] = caught
    assert "`step` was 6, now 7" in str(warning.message) and "mutable" in str(warning.message)
    assert warning.filename == __file__
    assert len(ms.cache_info(f).entries) == 32


def test_grad_written_anew_each_time_compiles_once():
    ms.set_context(mode=ms.GRAPH_MODE)
    net = Affine()
    for _ in range(3):
        assert ms.grad(net, None, net.weight)(X).item() == 3
    assert ms.cache_info(ms.grad(net, None, net.weight)).compilations == 1


@pytest.mark.parametrize("use", ["called", "argument", "closure", "differentiated", "method"])
def test_the_cache_does_not_keep_a_deleted_cell_alive(use):
    ms.set_context(mode=ms.GRAPH_MODE)
    net = Affine()
    by_argument, by_closure = ms.jit(lambda cell, x: cell(x)), ms.jit(lambda x: net(x))
    {
        "called": lambda: net(X),
        "argument": lambda: by_argument(net, X),
        "closure": lambda: by_closure(X),
        "differentiated": lambda: ms.grad(net)(X),
        "method": lambda: ms.jit(net.construct)(X),
    }[use]()
    references = weakref.ref(net), weakref.ref(net.weight)
    net = None
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_random_numbers_and_clocks_are_read_on_every_call():
    generator = np.random.default_rng(5)

    def f(x):
        return x + np.random.randn() + random.random() + Tensor(generator.normal(size=2), ms.float32)

    def three_calls(function):
        np.random.seed(1), random.seed(1)
        generator.bit_generator.state = np.random.default_rng(5).bit_generator.state
        return [function(X).tolist() for _ in range(3)]

    assert three_calls(ms.jit(f)) == three_calls(f)
    clock = ms.jit(lambda: time.perf_counter())
    assert clock() < clock()


def test_changes_to_outside_objects_happen_on_every_call(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)
    log, box, batches = [], types.SimpleNamespace(), iter("abc")

    @ms.jit
    def f(x):
        global CALLS
        CALLS += 1
        log.append(x * 2)
        box.last = x + 1 if x[0] > 1 else x
        return next(batches)

    assert [f(X), f(X * 2)] == ["a", "b"]
    assert CALLS == 2 and [each.tolist() for each in log] == [[2, 4], [4, 8]] and box.last.tolist() == [3, 5]


def test_an_attribute_that_is_only_written_causes_no_recompiling():
    class Remembers(nn.Cell):
        def construct(self, x):
            self.last = x * 2
            return self.last + 1

    ms.set_context(mode=ms.GRAPH_MODE)
    net = Remembers()
    assert [net(X).tolist(), net(-X).tolist(), net.last.tolist()] == [[3, 5], [-1, -3], [-2, -4]]
    assert ms.cache_info(net).compilations == 1


def test_explain_and_a_failed_compilation_change_nothing():
    log = []

    def f(x, fail):
        log.append(1)
        x[0] = 5
        return x + (x[:1, 0] if fail else 0)

    x = Tensor([1.0, 2.0])
    ms.explain(f, x, False)
    with pytest.raises(IndexError):
        ms.jit(f)(x, True)
    assert log == [] and x.tolist() == [1, 2]


def test_what_cpython_reads_for_compiled_code_is_guarded(monkeypatch):
    module, table = types.ModuleType("settings"), {"a": 1}
    template = "{.inner.k}"
    get, nested = table.get, types.SimpleNamespace(inner=types.SimpleNamespace(k=1))
    f = ms.jit(
        lambda: (
            getattr(module, "k", 1),
            get("a"),
            template.format(nested),
            heapq.nlargest(1, [1, 2], rated),
        )
    )
    assert f() == (1, 1, "1", [2])
    for change, expected in [
        (lambda: setattr(module, "k", 2), (2, 1, "1", [2])),
        (lambda: table.update(a=2), (2, 2, "1", [2])),
        (lambda: setattr(nested.inner, "k", 2), (2, 2, "2", [2])),
        (lambda: monkeypatch.setitem(globals(), "RATE", -1.0), (2, 2, "2", [1])),
    ]:
        change()
        assert f() == expected


def rated(value):
    return value * RATE


def test_arguments_keep_their_identity_and_two_names_for_one_are_refused():
    inner, captured = [2], Tensor([1.0])
    items = [X, inner]
    ms.jit(lambda given: given.append(1))(items)
    assert items[0] is X and items[1] is inner and items[2] == 1

    @ms.jit
    def f(x):
        captured[0] = 9
        return x * 1

    with pytest.raises(ms.CompileError, match="also has by another name"):
        f(captured)


def test_a_write_through_a_chosen_cell_reaches_that_cell():
    first, second = Affine(), Affine()

    @ms.jit
    def f(x):
        chosen = first if x > 0 else second
        chosen.weight = x * 10

    f(Tensor(-2.0))
    assert (first.weight.item(), second.weight.item()) == (3, -20)


def test_a_python_node_sees_a_list_as_the_call_has_left_it(capsys):
    log = []

    @ms.jit
    def f():
        log.append(len(log))
        pprint.pprint(log)

    f(), f()
    assert capsys.readouterr().out == "[0]\n[0, 1]\n"


def test_a_cell_that_passes_unknown_names_on_does_not_share_graphs():
    class Twice(nn.Cell):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def __getattr__(self, name):
            return (
                getattr(vars(self)["inner"], name)
                if "inner" in vars(self)
                else object.__getattribute__(self, name)
            )

        def construct(self, x):
            return self.inner(x) * 2

    ms.set_context(mode=ms.GRAPH_MODE)
    inner = nn.ReLU()
    assert [inner(Tensor(3.0)).item(), Twice(inner)(Tensor(3.0)).item()] == [3, 6]


def test_a_name_that_a_module_makes_on_first_use_does_not_recompile():
    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = lambda name: (
        vars(lazy).setdefault(name, 3) if name == "three" else getattr(object, name)
    )
    f = ms.jit(lambda x: x * lazy.three)
    assert [f(Tensor(1.0)).item() for _ in range(3)] == [3] * 3 and ms.cache_info(f).compilations == 1


def test_a_value_inside_an_enum_member_is_guarded():
    class Size(enum.Enum):
        SMALL = [1.0]  # noqa: RUF012

        @property
        def scaled(self):
            return RATE * len(self.value)

    by_name, by_search = (
        ms.jit(lambda x: x * Size.SMALL.value[0]),
        ms.jit(lambda x: x * next(iter(Size)).scaled),
    )
    assert (by_name(X).tolist(), by_search(X).tolist()) == ([1, 2], [2, 4])
    Size.SMALL.value[:] = 5.0, 6.0
    assert (by_name(X).tolist(), by_search(X).tolist()) == ([5, 10], [4, 8])


def test_a_callback_may_call_a_cell_and_write_its_parameters():
    net = nn.Dense(2, 1, "ones", "zeros")

    def evaluate():
        net.weight.set_data(net.weight * ms.jit(net)(X[None]))

    @ms.jit
    def f(x):
        before = net(x[None])
        timeit.timeit(evaluate, number=1)
        return before, net(x[None])

    assert [each.item() for each in f(X)] == [3, 9]


def test_a_callback_may_change_only_what_the_graph_has_not_read():
    settings = types.SimpleNamespace(scale=1.0, calls=0)

    def count():
        settings.calls += 1

    def rescale():
        settings.scale *= 2

    @ms.jit
    def f(x, callback):
        timeit.timeit(callback, number=1)
        return x * settings.scale

    assert [f(X, count).tolist() for _ in range(2)] == [[1, 2]] * 2 and settings.calls == 2
    with pytest.raises(ms.RunError, match=r"`settings.scale` changed from 1.0 to 2.0") as caught:
        f(X, rescale)
    assert caught.value.source.text.startswith("timeit.timeit")


def test_a_callback_is_not_left_reading_what_compiled_code_has_changed():
    scale, unrelated = 1, []

    def scaled(row):
        return row * scale

    def changes_another(x):
        unrelated.append(0)
        return np.apply_along_axis(scaled, 0, x.asnumpy())

    def changes_it(x):
        nonlocal scale
        scale = 5
        return np.apply_along_axis(scaled, 0, x.asnumpy())

    assert ms.jit(changes_another)(X).tolist() == [1, 2]
    with pytest.raises(ms.CompileError, match="would not see the change to `scale`"):
        ms.jit(changes_it)(X)
    assert scale == 1


def test_a_cleared_lru_cache_is_noticed():
    rates = {"fast": 2.0}

    @functools.lru_cache
    def rate(name):
        return rates[name]

    f = ms.jit(lambda x: x * rate("fast"))
    rate("fast")
    assert [float(f(Tensor(1.0))) for _ in range(6)] == [2] * 6
    rates["fast"] = 3.0
    assert float(f(Tensor(1.0))) == 2
    rate.cache_clear()
    assert float(f(Tensor(1.0))) == 3
    assert ms.cache_info(f).reasons[-1] == "`rate(...)` changed from 2.0 to 3.0"


def test_a_reason_is_what_differs_from_the_nearest_call():
    step = ms.jit(lambda batch, lr: batch.sum() * lr)
    with pytest.warns(cache.RecompileWarning, match="Pass `lr` as a Tensor"):
        for lr in (8.0, 4.0, 2.0, 1.0, 0.5):
            for size in (4, 4, 3):
                step(Tensor(np.ones(size, np.float32)), lr)
    _, batch, *others = ms.cache_info(step).reasons
    assert batch == "`batch` was float32[4], now float32[3]"
    assert others == [f"`lr` was {2 * lr}, now {lr}" for lr in (4.0, 2.0, 1.0, 0.5) for _ in range(2)]


def test_a_reason_names_all_that_differs(monkeypatch):
    f = ms.jit(lambda xs, k: sum(xs) * k * RATE)
    f([X], 1)
    monkeypatch.setitem(globals(), "RATE", 3.0)
    f([X, X], 2)
    assert last_reason(f).split("; ") == [
        "`xs` was a list of 1, now a list of 2",
        "`k` was 1, now 2",
        "`RATE` changed from 2.0 to 3.0",
    ]


def test_an_attribute_that_its_class_gave_had_that_value():
    class Scale(nn.Cell):
        gain = 1.0

        def construct(self, x):
            return x * self.gain

    for net, name, value, change in [
        (Scale(), "gain", 2.0, "1.0 to 2.0"),
        (nn.Dropout(p=0.5), "training", True, "False to True"),
    ]:
        ms.explain(net, X)
        setattr(net, name, value)
        ms.explain(net, X)
        assert last_reason(net).endswith(f".{name}` changed from {change}"), last_reason(net)
