"""What cannot compile is refused at the right line. Each function marks that line with `# here`."""

import collections
import contextlib
import importlib.util
import inspect
import itertools
import random
import types

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops

X = Tensor([1.0, 2.0])
CASES = []


def refused(kind, message):
    return lambda function: CASES.append(pytest.param(function, kind, message, id=function.__name__))


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if "# here" in line)


@refused(TypeError, "To keep an integer, divide with `//`")
def halves_an_integer(x):
    n = x.argmax()
    return n / 2 if n % 2 == 0 else 3 * n + 1  # here


@refused(TypeError, "the same number of axes")
def sums_on_one_path(x):
    return x.sum() if x[0] > 0 else x  # here


@refused(RuntimeError, "`yield` is not supported here")
def yield_inside_an_expression(x):
    def items():
        print((yield x))  # here

    return list(items())


@refused(TypeError, "a tensor cannot decide which `yield` comes next")
def a_tensor_decides_a_yield(x):
    def items():
        if x[0] > 0:  # here
            yield x

    return list(items())


@refused(TypeError, "a tensor cannot decide which `yield` comes next")
def a_tensor_ends_a_generator(x):
    def items():
        for i in range(3):
            if x[0] > i:
                break  # here
            yield x

    return list(items())


@refused(TypeError, "a tensor cannot decide which `yield` comes next")
def a_tensor_decides_how_often_to_yield(x):
    def items():
        for _ in range(int(x[0])):  # here
            yield x

    return list(items())


@refused(TypeError, "what `vars` gave cannot leave")
def vars_of_an_object_that_is_rebuilt_where_paths_meet(x):
    def make():
        thing = types.SimpleNamespace(a=x)
        if x[0] > 0:
            return thing, vars(thing)
        return thing, vars(thing)

    return make()  # here


@refused(TypeError, "`items` is left unfinished")
def a_generator_never_cleans_up(x):
    def items():
        try:
            yield x  # here
        finally:
            print("done")

    return next(items())


@refused(TypeError, "iterator is advanced under a condition")
def a_generator_advanced_on_one_path(x):
    items = endless(x)
    if x[0] > 0:
        next(items)
    return next(items)  # here


def endless(x):
    while True:
        yield x


@refused(RecursionError, "calls are nested more than")
def a_generator_recurses_for_ever(x):
    def items():
        yield from items()  # here

    return list(items())


@refused(TypeError, "has 2 items on one path")
def a_view_of_a_dict_that_grows_in_a_branch(x):
    table = {"a": 1}
    keys = table.keys()
    if x[0] > 0:
        table["b"] = 2
    return len(keys)  # here


@refused(TypeError, "a tensor decides how many it has")
def an_iterator_over_a_list_that_grows_in_a_branch(x):
    items = [1]
    numbered = enumerate(itertools.chain(items))
    if x[0] > 0:
        items.append(2)
    return list(numbered)  # here


@refused(TypeError, "has 1 item on one path")
def a_chain_map_of_a_dict_that_grows_in_a_branch(x):
    table = {}
    chain = collections.ChainMap(table, {"b": 1})
    if x[0] > 0:
        table["b"] = 2
    return chain["b"]  # here


@refused(TypeError, "has 1 item on one path")
def a_dict_that_grows_through_a_chain_map_in_a_branch(x):
    table = {}
    chain = collections.ChainMap(table)
    if x[0] > 0:
        chain["b"] = 2
    return len(table)  # here


@refused(UnboundLocalError, "the attribute `b` is set on only some")
def vars_of_an_object_that_gains_an_attribute_in_a_branch(x):
    thing = types.SimpleNamespace(a=1)
    if x[0] > 0:
        thing.b = 2
    return "b" in vars(thing)  # here


@refused(RuntimeError, "`eval` is not supported")
def evaluates(x):
    return eval("x")  # here


@refused(ValueError, r"cannot add `x` float32\[2\] and `ops.ones\(3\)` float32\[3\]")
def shapes_differ(x):
    return x + ops.ones(3)  # here


@refused(UnboundLocalError, r"`y` is set on only some of the paths(.|\n)*Line \d+ sets it to float32\[2\]")
def one_branch_only(x):
    if x[0] > 0:
        y = x
    return y  # here


@refused(UnboundLocalError, "`y` is set on only some of the paths")
def only_in_a_loop(x):
    while x[0] < 5:
        if x[0] > 9:
            break
        x = y = x + 1
    return y  # here


@refused(TypeError, r"`y` is float32\[2\] on one path \(line \d+\) and int32\[2\] on another \(line \d+\)")
def dtypes_differ(x):
    y = x.astype(ms.int32)
    if x[0] > 0:
        y = x
    return y  # here


@refused(TypeError, r"`x` is float32\[2\] on one path .* and float32\[\] on another")
def rank_changes_in_a_loop(x):
    while x.sum() < 9:  # here
        x = x.sum()
    return x


@refused(TypeError, r"is 0.5 on one path .* and int64\[\] on another")
def a_fraction_meets_an_integer_tensor(x):
    y = 0.5 if x[0] > 0 else x.argmax()  # here
    return y


@refused(TypeError, "`items` has 0 items on one path .* and 1 item on another")
def deque_grows_in_a_loop(x):
    items = collections.deque()
    while x[0] < 5:
        items.append(x)  # here
        x = x + 1
    return items


@refused(ValueError, r"`x > 0` bool\[2\] has 2 elements, so it is not one condition")
def ambiguous_condition(x):
    if x > 0:  # here
        return x


@refused(TypeError, "a tensor cannot decide which items a comprehension keeps")
def filters_by_a_tensor(x):
    return [v for v in x if v > 1]  # here


@refused(TypeError, "an exception that a tensor decides cannot be caught")
def catches_what_a_tensor_raises(x):
    try:  # noqa: SIM105
        if x[0] > 0:
            raise ValueError
    except ValueError:  # here
        pass


@refused(TypeError, "changed on only some paths")
def changes_what_may_be_another(x):
    a, b = [x * 1], [x * 2]
    chosen = a if x[0] > 0 else b
    chosen[0] = x
    return a  # here


@refused(TypeError, "iterator is advanced under a condition")
def iterator_in_a_branch(x):
    items = iter([1, 2])
    if x[0] > 0:
        next(items)
    return next(items)  # here


@refused(TypeError, "cannot make a Parameter")
def makes_a_parameter(x):
    return Parameter(x)  # here


@refused(TypeError, "known only when the graph runs")
def axis_from_a_tensor(x):
    return x.sum(x.argmax())  # here


@refused(NameError, "name 'undefined' is not defined")
def misspelt(x):
    return undefined  # here  # noqa: F821


@refused(IndexError, r"index 2 is out of range for axis 0 of `x`")
def constant_index_out_of_range(x):
    return x[2]  # here


@refused(KeyError, "stop")
def raises_whatever_the_input(x):
    raise KeyError("stop")  # here


@refused(RuntimeError, "unrolled 100,000 times")
def endless_at_compile_time(x):
    while True:  # here
        pass


@refused(RuntimeError, "unrolled 100,000 times")
def endless_iterator(x):
    for _ in itertools.count():  # here
        pass


@refused(RecursionError, "nested more than 1,000 deep")
def recursion_without_end(x):
    def f(n):
        return f(n + 1)  # here

    return f(0)


@refused(RecursionError, "calls itself on every path")
def recursion_on_every_path(x):
    def f(v):
        return f(v - 1) if v[0] > 0 else f(v + 1)  # here

    return f(x)


@refused(TypeError, "holds different things on two paths")
def a_view_of_an_array_changed_in_a_branch(x):
    array = np.arange(4.0).reshape(2, 2)
    if x[0] > 0:
        array[0, 0] = 5
    return x + array[0, 0]  # here


@refused(TypeError, "items must be alike, but one is int and another is 'two'")
def a_list_inside_another_grows_in_a_branch(x):
    lists = [[1]]
    if x[0] > 0:
        lists[0].append("two")
    return sum(map(len, lists))  # here


@contextlib.contextmanager
def announced():
    print("in")
    yield


@refused(TypeError, "a tensor decides how far the generator `announced` has run")
def a_tensor_leaves_a_generator_s_with(x):
    with announced():  # here
        if x[0] > 0:
            return x
    return -x


class Noisy:
    def __lt__(self, other):
        return random.random() < 0.5


@refused(TypeError, "`sorted` calls `Noisy.__lt__`")
def impure_code_behind_a_builtin(x):
    return sorted([Noisy(), Noisy()])  # here


@pytest.mark.parametrize(("function", "kind", "message"), CASES)
def test_refused_at_the_right_line(function, kind, message):
    with pytest.raises(kind, match=message) as caught:
        ms.jit(function)(X)
    assert isinstance(caught.value, ms.CompileError)
    assert caught.value.source.line == marked_line(function)


def test_an_oversized_graph_names_the_loop_that_was_unrolled_and_why(monkeypatch):
    monkeypatch.setattr("msnb.frontend.paths.trace.MAX_NODES", 200)
    rates = [0.5] * 300

    def by_index(x):
        for i in range(300):  # here
            for _ in range(2):
                x = x * rates[i]
        return x

    def growing(x):
        found = []
        for _ in range(300):  # here
            found.append({x * 2})

    for function, reason in ((by_index, r"`rates\[i\]` at line"), (growing, "otherwise .* `found`")):
        with pytest.raises(ms.CompileError, match=f"loop at line {marked_line(function)} .*since {reason}"):
            ms.jit(function)(X)


def test_an_oversized_graph_is_refused(monkeypatch):
    monkeypatch.setattr("msnb.frontend.paths.trace.MAX_NODES", 50)

    def f(x):
        for _ in [0] * 100:
            x = x + 1  # here

    with pytest.raises(ms.CompileError, match="past 50 nodes") as caught:
        ms.explain(f, X)
    assert caught.value.source.line == marked_line(f)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w2 = Parameter(np.zeros((128, 10), np.float32))

    def construct(self, h):
        return ops.matmul(h, self.w2)  # here


def test_the_whole_text_of_an_error():
    with pytest.raises(ValueError) as caught:
        ms.explain(Net(), ops.zeros((32, 64)))
    assert str(caught.value).splitlines()[:5] == [
        "cannot multiply matrices `h` float32[32, 64] and `self.w2` float32[128, 10]",
        f"  {__file__}, line {marked_line(Net.construct)}, in Net.construct",
        "    return ops.matmul(h, self.w2)  # here",
        "           ^^^^^^^^^^^^^^^^^^^^^^",
        "  The last dimension of `h` (64) must equal the first of `self.w2` (128).",
    ]


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_errors_of_a_run_point_at_their_line_and_stop_later_effects(level, capsys):
    count = Parameter(Tensor(0))

    def f(x, i):
        ops.assign_add(count, 1)
        assert x.sum() > 0, f"the sum is {x.sum()}"
        ops.assign_add(count, 10)
        print("passed")
        return x[i]  # here

    compiled = ms.jit(f, jit_level=level)
    with pytest.raises(AssertionError, match=r"the sum is -3.0") as caught:
        compiled(-X, Tensor(0))
    assert caught.value.source.line == marked_line(f) - 3
    assert count.item() == 1 and capsys.readouterr().out == ""
    with pytest.raises(IndexError) as caught:
        compiled(X, Tensor(2))
    assert isinstance(caught.value, ms.RunError) and caught.value.source.line == marked_line(f)
    assert compiled(X, Tensor(-1)).item() == 2


def test_a_raise_on_every_path_comes_after_the_effects_before_it(capsys):
    def f(x):
        print("before")
        raise ValueError(x.sum())

    with pytest.raises(ValueError, match="ValueError: 3.0"):
        ms.jit(f)(X)
    assert capsys.readouterr().out == "before\n"


def test_python_that_changes_what_the_graph_was_compiled_from_is_stopped():
    order = [0, 1]

    @ms.jit
    def f(x):
        np.random.default_rng(3).shuffle(order)
        return x[order[0]]

    with pytest.raises(TypeError, match="changes a list"):
        f(X)
    assert order == [0, 1]


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


SOURCE = """\
def f(数据, wrong):
    # größe
    é = 数据 * 2; 结果 = é + (é[:3] if wrong else 1)
    return 结果
"""


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode(),
        SOURCE.replace("    ", "\t").encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.rstrip().encode(),
        SOURCE.replace("größe", "a form feed \f and a separator \u2028").encode(),
        ("# coding: gb18030\n" + SOURCE).encode("gb18030"),
    ],
    ids=["plain", "tabs", "crlf", "cr", "bom", "no-last-newline", "odd-breaks", "gb18030"],
)
def test_source_as_people_save_it(data, tmp_path):
    (tmp_path / "saved.py").write_bytes(data)
    f = ms.jit(load(tmp_path / "saved.py").f)
    assert f(ops.ones(4), False).tolist() == [3] * 4
    with pytest.raises(ValueError) as caught:
        f(ops.ones(4), True)
    assert caught.value.source.text == "é + (é[:3] if wrong else 1)"
    # The two Chinese words before the caret take four columns each.
    assert str(caught.value).splitlines()[3] == " " * (4 + len("é = xxxx * 2; xxxx = ")) + "^" * 27


def test_a_file_edited_after_its_import_is_not_compiled_in_place_of_the_function(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x * 2\n")
    f = load(path).f
    path.write_text("def f(x):\n    return x + 20\n")
    with pytest.raises(ms.CompileError, match="has changed since `f` was defined"):
        ms.jit(f)(X)


def test_a_function_with_no_source_says_what_to_do():
    with pytest.raises(ms.CompileError, match="Define it in a file or a notebook cell"):
        ms.jit(eval("lambda x: x"))(X)
