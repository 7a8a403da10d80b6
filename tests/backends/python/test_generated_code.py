import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops
from msnb.backends.python.codegen import GeneratedCode, generate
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
