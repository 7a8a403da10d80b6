import itertools

import pytest
from helpers import assert_compiles_like_python

import msnb as ms
from msnb import Parameter, Tensor
from msnb.frontend.paths.graph_loops import GraphLoop


def first_above(xs, n):
    for i, x in enumerate(xs[:n]):  # noqa: B007
        if x > 4:
            break
    return x * 10 + i


def test_a_loops_variables_outlive_it():
    xs = Tensor([1.0, 2.0, 5.0, 9.0])
    assert_compiles_like_python(first_above, (xs, Tensor(4)), (xs, Tensor(2)))
    with pytest.raises(UnboundLocalError, match="`x` is not set"):
        ms.jit(first_above)(xs, Tensor(0))


@pytest.mark.parametrize("kind", [Tensor, Parameter])
def test_a_loop_whose_condition_never_changes_fails_if_it_is_entered(kind):
    def slip(y):
        while y.sum() < 100:
            yy = y * 2  # noqa: F841
        return y.sum()

    assert float(ms.jit(slip)(kind(Tensor([100.0])))) == 100
    with pytest.raises(ms.RunError, match="can never end: its body does not change `y`"):
        ms.jit(slip)(kind(Tensor([1.0])))


def nested(tmp_path, depth, head):
    lines = ["def f(x, n):"]
    for level in range(depth):
        lines += [f"{'    ' * (level + 1)}{line}" for line in head.format(f"i{level}").split("\n")]
    lines += [f"{'    ' * (depth + 1)}{line}" for line in ("t = x + 1", "x = t")] + ["    return x"]
    path, names = tmp_path / f"nest{depth}.py", {"__name__": "nest"}
    path.write_text("\n".join(lines))
    exec(compile(path.read_text(), str(path), "exec"), names)
    return names["f"]


@pytest.mark.parametrize("head", ["for {0} in range(n):", "{0} = 0\nwhile {0} < n:\n    {0} += 1"])
def test_nested_loops_are_not_compiled_exponentially_often(head, tmp_path, monkeypatch):
    rounds, one_round = itertools.count(), GraphLoop.one_round
    monkeypatch.setattr(
        GraphLoop, "one_round", lambda *args, **more: (next(rounds), one_round(*args, **more))[1]
    )
    assert float(ms.jit(nested(tmp_path, 8, head))(Tensor(0.0), Tensor(2))) == 2**8
    assert next(rounds) < 2 * 8 * 8


def test_an_inner_loop_does_not_keep_what_it_learnt_in_another_setting():
    def f(x, n):
        for _ in range(n):
            for counts in True, False:
                size = 1
                for _ in range(n):
                    x = x + 1
                    size += counts
                x = x + size if counts else x.reshape([-1] * size)
        return x

    assert_compiles_like_python(f, (Tensor([1.0]), Tensor(2)))


def test_a_loop_that_might_not_end_is_kept_and_one_that_counts_is_not():
    def f(x, n):
        y = x
        while y != 1:
            y = y * y
        for _ in range(n):
            y = y + 1
        return x * 2

    compiled = ms.explain(f, Tensor(1.0), Tensor(3))
    assert [node.source.line_text.strip() for node in compiled.graph.nodes() if node.repeats] == [
        "while y != 1:"
    ]
    for level in "O0", "O1":
        assert float(ms.jit(f, jit_level=level)(Tensor(-1.0), Tensor(3))) == -2


def read_by_a_closure(n):
    def last():
        return i

    for i in range(n):  # noqa: B007
        pass
    return n * last()


def read_before_its_name_is_used_again(n):
    for i in range(n):  # noqa: B007
        pass
    i += 1
    total = n * (i - 1)
    for i in range(2):
        total = total + 0 * i
    return total


@pytest.mark.parametrize("f", [read_by_a_closure, read_before_its_name_is_used_again])
def test_any_read_of_the_variable_outside_its_loop_finds_it(f):
    assert int(ms.jit(f)(Tensor(4))) == 4 * 3
