import functools
import tracemalloc

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops
from msnb.backends.python.codegen import generate
from msnb.backends.python.generated import GeneratedCode
from msnb.ir import parse


@pytest.mark.parametrize(("level", "expected"), [(None, [0, 0, 1, 2]), ("O0", [0] * 4), ("O1", [1, 2, 3, 4])])
def test_a_graph_becomes_generated_code_by_count_and_keeps_its_bits(level, expected, monkeypatch):
    runs, run = [], GeneratedCode.run
    monkeypatch.setattr(GeneratedCode, "run", lambda *args: runs.append(1) or run(*args))
    ms.set_context(jit_level=level)
    f, x = (
        ms.jit(ms.grad(lambda x: ops.tanh(x / 3).sum() ** 3)),
        Tensor(np.linspace(0, 1, 50, dtype=np.float32)),
    )
    results, counts = zip(*((f(x).asnumpy().tobytes(), len(runs)) for _ in range(4)))
    assert list(counts) == expected and len(set(results)) == 1


@pytest.mark.parametrize("name", ["np", "while", "x) or exit(", "ﬁ", "1st", "bool", "a\nb", "数据"])
def test_no_name_or_text_becomes_code(name, capsys):
    quoted = '"' + name.replace("\n", "\\n") + '"'
    code = generate(parse(f"""graph {quoted}(%{quoted}: float32[], %fi: float32[]) -> (float32[]) {{
        %a: float32[] = maximum(%{quoted}, %fi)
        %o: object = print() text={quoted}  return %a }}"""))  # fmt: skip
    code.load()
    assert code.run([np.float32(3), np.float32(1)]) == (3,)
    assert capsys.readouterr().out == name


def test_a_graph_nested_deeper_than_cpython_allows_still_runs():
    def chain(x, tests):
        return x if not tests else (chain(x + 1, tests[1:]) if x < 1000 else -x)

    assert ms.jit(chain, jit_level="O1")(Tensor(0), (0,) * 99).item() == 99


def test_loop_variables_that_swap_are_assigned_together():
    def fibonacci(n):
        a, b = n * 0, n * 0 + 1
        while n > 0:
            a, b, n = b, a + b, n - 1
        return a

    assert ms.jit(fibonacci, jit_level="O1")(Tensor(10)).item() == 55


def on_numpy(function, *args):
    """The results of the generated code with no native calls, and the most memory that it took."""
    code, data = generate(ms.explain(function, *map(Tensor, args)).graph), [*map(np.array, args)]
    code.load()
    tracemalloc.start()
    try:
        results, peak = code.run(data), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert all(map(np.array_equal, data, args))
    return results, peak


def test_many_middling_arrays_do_not_add_up():
    chain = functools.partial(functools.reduce, lambda x, step: step(x), [ops.tanh] * 200)
    x = np.ones(4000, np.float32)
    assert on_numpy(lambda x: chain(x), x)[1] < 4 * x.nbytes


def filled(x, n):
    x = x * 1
    for i in range(n):
        for j in range(n):
            if j != 1:
                x[i, j] = x[i - 1, :3].sum() + 1
            x[i, -1] += 1
    return x


def test_updates_in_a_loop_copy_nothing():
    x = np.zeros((4, 20_000))
    [result], peak = on_numpy(filled, x, 4)
    np.testing.assert_array_equal(result, filled(x, 4))
    assert peak < 1.2 * x.nbytes


def test_an_update_spares_whatever_shares_the_array():
    def f(x, n):
        before = old = x
        for i in range(n):
            old, before = before, x[::-1]
            x = ops.tensor_scatter_add(x, i * ops.ones((1, 1), ms.int64), old[-1:] + 1)
        return ops.stack([x, old, before])

    x = np.arange(500.0)
    np.testing.assert_array_equal(on_numpy(f, x, 3)[0][0], f(Tensor(x), 3).asnumpy())
