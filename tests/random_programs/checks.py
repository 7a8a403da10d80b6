"""Runs one program through msnb in every way, and compares each with the oracle."""

import contextlib
import io
import itertools
import linecache

import numpy as np

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.evaluator import Evaluator
from msnb.backends.python.codegen import generate
from msnb.backends.schedules import ShuffledEvaluator
from msnb.ir import parse
from random_programs import oracle

DIRECTION = np.array([0.7, -0.4, 0.9, 0.5])
_numbers = itertools.count()


class Base(nn.Cell):
    def __init__(self, p, q):
        super().__init__()
        self.p, self.q = Parameter(Tensor(p, ms.float64)), Parameter(Tensor(q, ms.float64))


def load(source):
    name = f"<program {next(_numbers)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    namespace = {"__name__": "program", "ops": ops, "Base": Base}
    exec(compile(source, name, "exec"), namespace)
    return namespace["Net"]


def gradient(function, weights):
    def first(x, y, n):
        by_input, by_weight = ms.grad(function, (0, 1), weights)(x, y, n)
        return ops.stack([*by_input, *by_weight])

    return first


def curvature(function, weights):
    """The Hessian times DIRECTION."""
    first = gradient(function, weights)
    return gradient(lambda x, y, n: (first(x, y, n) * Tensor(DIRECTION)).sum(), weights)


def assert_close(actual, expected, how):
    error = np.abs(np.subtract(actual, expected)).max(initial=0)
    assert error <= 1e-8 * np.abs(expected).max(initial=1), f"{how}: {actual} is not {expected}"


def check(source, x, y, n, p, q):
    result, state, printed = oracle.run(source, x, y, n, p, q)
    net = load(source)(p, q)
    weights, args = (net.p, net.q), (Tensor(x, ms.float64), Tensor(y, ms.float64), Tensor(n))

    def agrees(how, expected, run, *given):
        net.p, net.q = Tensor(p, ms.float64), Tensor(q, ms.float64)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            actual = np.asarray(run(*given))
        assert_close(actual, expected, how)
        assert_close([float(net.p), float(net.q)], state, how)
        lines = [[line.split() for line in each] for each in (output.getvalue().splitlines(), printed)]
        assert [words[:2] for words in lines[0]] == [words[:2] for words in lines[1]], how
        assert_close(*([float(words[2]) for words in each] for each in lines), how)

    def on(evaluator, compilation):
        return evaluator.run([*(arg.asnumpy() for arg in args), *compilation.program.parameters])[0]

    first, second = gradient(net, weights), curvature(net, weights)
    for order, (function, expected) in enumerate(
        [(net, result.value), (first, result.slope), (second, result.curve @ DIRECTION)]
    ):
        agrees(f"eager, order {order}", expected, function, *args)
        agrees(f"native code, order {order}", expected, ms.jit(function, jit_level="O1"), *args)
        compilation = ms.explain(function, *args)
        for step in compilation.steps:
            if step.changed and not step.is_callee:
                agrees(f"stage {step.name}, order {order}", expected, on, Evaluator(step.graph), compilation)
        (code := generate(compilation.graph)).load()
        agrees(f"NumPy code, order {order}", expected, on, code, compilation)
        agrees(
            f"shuffled, order {order}", expected, on, ShuffledEvaluator(compilation.graph, order), compilation
        )

    def on_the_tape(*given):  # a plain function around a jitted one, so autograd differentiates the evaluator
        return ms.jit(net)(*given)

    agrees("autograd over the forward graph", result.slope, gradient(on_the_tape, weights), *args)
    forward = ms.explain(net, *args)
    for stage in (forward.stages["parse"], forward.graph):
        agrees("read back from text", result.value, on, Evaluator(parse(str(stage))), forward)
