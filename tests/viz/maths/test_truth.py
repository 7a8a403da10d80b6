"""The equations are true: they give eager mode's value, and the derivatives that finite differences find."""

import math
import os
import random
import re

import numpy as np
import pytest
from viz.maths.evaluating import Evaluator, differences

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.frontend.program import deep_stack
from msnb.notebook import graph_mode
from msnb.viz.maths.systems import systems_of

RANDOM = np.random.default_rng(0)
SHAPES = {"a": (), "b": (), "x": (3,), "y": (3,), "W": (2, 3), "M": (3, 3), "T": (2, 2, 3)}
POINT = {name: RANDOM.uniform(0.2, 0.9, shape) for name, shape in SHAPES.items()}
DIRECTION = {name: RANDOM.normal(size=shape) for name, shape in SHAPES.items()}

UNARY = "exp log sqrt sin cos tan tanh sigmoid asin acos atan sinh cosh asinh atanh erf erfc log1p expm1 log2"
UNARY += " relu abs square reciprocal rsqrt softplus gelu silu elu lgamma erfinv floor softmax log_softmax"
BINARY = "pow maximum minimum atan2 hypot logaddexp remainder fmod"

EXPRESSIONS = [
    *(f"ops.{name}(x * a) * y" for name in UNARY.split()),
    *(f"ops.{name}(x, b) + ops.{name}(y, W)" for name in BINARY.split()), "ops.acosh(1 + a)",
    "a / b / a - (b - a) - -b", "a * a / (a + b) ** 2 / 0.3", "(-a) ** 3 * (2 * b) ** -2", "a", "a - a",
    "2 ** a + a ** 0.5", "math.sin(a) * math.exp(b) + float(a) * b", "W @ x", "x @ M @ y", "x @ W.T",
    "(W @ M).T @ W", "T @ M", "T @ x", "T @ T.swapaxes(1, 2)", "(2 * a * W) @ (M / b)",
    "ops.outer(x, y) * M", "T.transpose(2, 0, 1) ** 2", "(W * x).sum(0) * y", "W.sum(1, keepdims=True) * W",
    "T.mean((0, 2)) ** 2", "(x * 0 + a).sum()", "W.max(1)[0]", "x.prod()", "x.var() + ops.norm(W)",
    "ops.logsumexp(W, 1)", "x[0] * x[-1] + x[1:] * y[:2]", "M[[0, 0, 2], 1] * x",
    "ops.cat([x, y * a]) ** 2", "ops.stack([x, y]) * W", "W.reshape(3, 2) @ W", "ops.cumsum(x, 0) * y",
    "ops.where(x > 0.5, x * y, a)", "(x > y) * x", "ops.clip(x, 0.4, 0.7) * y", "x.astype(ms.int32) + x",
    "ops.broadcast_to(x, (2, 3)) * a", "ops.det(M) * a", "np.linalg.solve(M + np.eye(3), x)",
    "ops.svd(M)[0]", "ops.layer_norm(W, (3,), x, y) * W", "ops.cross_entropy(W, Tensor([2, 0])) * a",
    "x * Tensor(np.arange(3.0))", "ops.conv2d(T[None], T[None, :, :1, :2]) ** 2",
    "ops.einsum('ij,kj->ik', W, M)", "x * np.arange(12.0).reshape(4, 3)", "a * b if a > b else ops.sin(b)",
    "a * b if a < b or x[0] > 5 else b", "(a * b, x * y)", "abs(np.fft.fft(x * a)) ** 2 * y",
    "((x + 1j * y) ** 2 * (2 - 1j)).real * a", "np.exp(1j * a * x).imag",
]  # fmt: skip

PROGRAMS = [
    "h = x * a\nh = ops.sin(h) * h\nh = h + x\nreturn h * h",
    "z = x * 1\nz[1] = a * b\nz[:1] *= y[2]\nreturn z * z",
    "if a > 0.1:\n t = a * b\n r = t * ops.sin(t)\nelse:\n r = b\nreturn r * a",
    "if a > 5:\n return a\nt = a * b\nif t < 5:\n return t * t\nreturn b",
    "if a < 0:\n raise ValueError('no')\nreturn ops.sqrt(a)",
    "z = x\nwhile z.sum() < 20:\n z = z * (1 + a) + y\nreturn z",
    "z = x\nwhile z.sum() < 0:\n z = z * a\nreturn z * b",
    "q, v = a, b\nfor i in range(6):\n v = v - 0.1 * ops.sin(q) * i\n q = q + 0.1 * v\nreturn q * v",
    "q, v = a, b\nfor i in range(20):\n q, v = v, ops.tanh(q + v)\nreturn q",
    "q, v = a, b\nfor i in range(5):\n q, v = v, q + v * a\nreturn q",
    "s = 0\nfor i in range(3):\n s = s + x[i] * y[2 - i] * (i + 0.5)\nreturn s",
    "s = 0\nfor row in M:\n s = s * a + row\nreturn s",
    "s = a\nfor c in (1.0, 2.0, 4.0, 5.0):\n s = s * b + c\nreturn s",
    "zs, z = [], a\nfor i in range(4):\n z = z * b\n zs.append(z)\nreturn ops.stack(zs)",
    "z = a\nfor i in range(3, 40, 2):\n z = z + b / i\n if z > 1.2:\n  break\n z = z * 1.01\nreturn z * i",
    "z = a\nfor i in range(20):\n if z > 1:\n  z = z * b\n  continue\n z = z + a * a\nreturn z",
    "z = a\nwhile True:\n z = z + b\n if z > 3:\n  return z * z",
    "z = a\nfor i in range(3):\n for j in range(4):\n  z = ops.sin(z) + b * j + i\nreturn z",
    "z = a\nwhile z < 9:\n t = b\n while t < z:\n  t = t * 2 + a\n z = z + t\nreturn z",
    "z = a\nif b > 0:\n while z < 4:\n  z = z * (1 + b)\nreturn z",
    "z = a\nwhile (t := z * b) < 3:\n z = z + t\nreturn t",
    "h = x\nfor i in range(4):\n h = ops.tanh(M @ h + y)\n last = h * a\nreturn last",
    "z = x * 1\nfor i in range(3):\n z[i] = z[i - 1] * a\nreturn z",
    "zs, z = [], a\nwhile z < 3:\n z = z * (1 + b)\n zs.append(z * z)\nreturn ops.stack(zs).sum() + zs[0]",
    "return ms.grad(lambda a: ops.sin(a * b) * a)(a) * b",
    "return ms.jvp(lambda x: x * x * a, (x,), (y,))[1]",
    "return ms.vmap(lambda row: row @ x * a)(W)",
    "return ms.recompute(lambda t: ops.sin(t * a), x) * y",
    "def power(t, n):\n if n < 1:\n  return t\n return t * power(t * b, n - 1)\nreturn power(a, x[0] + 2)",
]


def random_program(seed):
    rng, names = random.Random(seed), ["a", "b", "x", "y"]

    def term(depth):
        if not depth:
            return rng.choice([*names, *names, "2", "0.3"]) + " * a" * (rng.random() < 0.2)
        left, right = f"({term(depth - 1)} + 0 * a)", f"({term(rng.randrange(depth))} + 0 * b)"
        return rng.choice([
            f"{left} + {right}", f"{left} - {right}", f"{left} * {right}", f"{left} / (2 + {right} ** 2)",
            f"ops.sin({left})", f"-{left}", f"{left}.sum() / 3", f"ops.where({left} > 0.41, {right}, {left})",
        ])  # fmt: skip

    def block(depth, indent):
        for _ in range(rng.randint(1, 2)):
            target, kind = rng.choice("pq"), rng.randrange(4) if depth else 0
            if kind < 2:
                yield f"{indent}{target} = ops.tanh({term(2)}) + 0 * x"
            elif kind == 2:
                yield f"{indent}if {target}.sum() > {rng.uniform(-1, 2):.2f}:"
                yield from block(depth - 1, indent + " ")
                yield from [f"{indent}else:", *block(depth - 1, indent + " ")] * rng.randrange(2)
            else:
                yield f"{indent}for i{depth} in range({rng.choice([3, 3, 17]) if depth == 1 else 3}):"
                yield from block(depth - 1, indent + " ")

    names += ["p", "q"]
    return "\n".join(["p, q = x * b, y", *block(2, ""), *block(1, ""), "return p * q"])


def defined(body, folder):
    """A function of the names that the body uses. It needs a file, to be compiled."""
    used = [name for name in SHAPES if name in re.findall(r"\w+", body)]
    source = f"def f({', '.join(used)}):\n" + "".join(f" {line}\n" for line in body.splitlines())
    (path := folder / "program.py").write_text(source)
    names = {"ms": ms, "ops": ops, "np": np, "math": math, "Tensor": Tensor}
    exec(compile(source, path, "exec"), names)
    return names["f"], used


def evaluator(systems, system, given):
    def call(term, args):
        [callee] = [each for each in systems if each.is_recursive]
        inner = {(symbol.name, ""): arg for symbol, arg in zip(callee.inputs, args)}
        return evaluator(systems, callee, inner).value(callee.results[term.part])

    return Evaluator([*system.forward, *system.chain], given, call)


@deep_stack()  # a long loop's last value is asked for first
def check(body, folder):
    f, used = defined(body, folder)
    tensors = [Tensor(POINT[name]) for name in used]

    def eagerly(point):
        found = f(*(Tensor(point[name]) for name in used))
        return [each.asnumpy() for each in (found if isinstance(found, tuple) else [found])]

    given = {(name, ""): POINT[name] for name in used} | {(name, "dot"): DIRECTION[name] for name in used}
    if "ms.grad" not in body and "ms.jvp" not in body:
        *_, plain = systems = systems_of(ms.explain(f, *tensors))
        for term, expected in zip(plain.results, eagerly(POINT), strict=True):
            np.testing.assert_allclose(evaluator(systems, plain, given).value(term), expected, atol=1e-6)

    compilation = ms.explain(ms.grad(f, tuple(range(len(used)))), *tensors)
    systems = systems_of(compilation)
    [system] = [each for each in systems if each.role and not each.is_recursive]
    written = evaluator(systems, system, given)
    total = lambda point: sum(each.sum() for each in eagerly(point))  # noqa: E731
    slopes = [differences(lambda v, name=name: total(POINT | {name: v}), POINT[name]) for name in used]
    for term, expected in zip([*system.results, *system.answers], [total(POINT), *slopes], strict=True):
        np.testing.assert_allclose(written.value(term), expected, rtol=2e-5, atol=1e-6)
    for equation in system.closed_form():
        np.testing.assert_allclose(
            Evaluator([], given).value(equation.right), written.value(equation.left), atol=1e-9
        )
    assert compilation.latex()

    compilation = ms.explain(
        lambda v, *args: ms.jvp(f, args, v), tuple(Tensor(DIRECTION[n]) for n in used), *tensors
    )
    systems = systems_of(compilation)
    [system] = [each for each in systems if each.role and not each.is_recursive]
    given = {(s.name, mark): given[name, mark] for s, name in zip(system.wrt, used) for mark in ("", "dot")}
    for at, answer in enumerate(system.answers):
        expected = differences(
            lambda t, at=at: eagerly({n: POINT[n] + t * DIRECTION[n] for n in used})[at], 0.0
        )
        np.testing.assert_allclose(
            evaluator(systems, system, given).value(answer), expected, rtol=2e-5, atol=1e-6
        )
    assert compilation.latex()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression(expression, tmp_path):
    check(f"return {expression}", tmp_path)


@pytest.mark.parametrize("body", PROGRAMS)
def test_a_program(body, tmp_path):
    check(body, tmp_path)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MSNB_PROGRAMS", 8))))
def test_a_random_program(seed, tmp_path):
    check(random_program(seed), tmp_path)


def of_cell(source, grad, **names):
    [system] = systems_of(graph_mode(source, {"ops": ops, **names}, grad=grad).compilation)
    given = {(name, ""): thing.asnumpy() for name, thing in names.items() if isinstance(thing, Tensor)}
    return system, given


def gradients(source, grad, **names):
    system, given = of_cell(source, grad, **names)
    return [float(Evaluator([*system.forward, *system.chain], given).value(each)) for each in system.answers]


def test_a_write_cuts_the_gradient_and_every_read_adds_to_it():
    names = {"p": Parameter(Tensor(2.0), name="p"), "x": Tensor(5.0), "y": Tensor(7.0)}
    assert gradients("a = p * x\nops.assign(p, 10 * p)\na + p * y", ["x", "y", "p"], **names) == [2, 20, 12]
    in_a_loop = "s = x * 0\nwhile p < 10:\n s = s + p * x\n ops.assign(p, 2 * p)\ns"  # p is 2, 4 and 8
    assert gradients(in_a_loop, ["x", "p"], **names) == [14, 15]


@pytest.mark.parametrize("cut", ["ops.stop_gradient(x)", "x.item()"])
def test_a_cut_passes_no_gradient(cut):
    assert gradients(f"x * x * {cut}", ["x", "y"], x=Tensor(3.0), y=Tensor(1.0)) == [18, 0]


def test_a_network():
    net = nn.SequentialCell(nn.Dense(3, 4), nn.ReLU(), nn.LayerNorm((4,)), nn.Dense(4, 2))
    for parameter in net.get_parameters():
        parameter.set_dtype(ms.float64)
    x, labels = Tensor(POINT["M"]), Tensor([1, 0, 1])
    system, given = of_cell("ops.cross_entropy(net(x), labels)", ["net"], net=net, x=x, labels=labels)
    given |= {(each.name, ""): each.asnumpy() for each in net.get_parameters()}
    written = Evaluator([*system.forward, *system.chain], given)
    for parameter, answer in zip(net.get_parameters(), system.answers, strict=True):

        def loss(data, parameter=parameter):
            parameter.set_data(Tensor(data))
            return ops.cross_entropy(net(x), labels).asnumpy()

        expected = differences(loss, start := parameter.asnumpy())
        parameter.set_data(Tensor(start))
        np.testing.assert_allclose(written.value(answer), expected, rtol=1e-4, atol=1e-6)
