"""Random programs over tensors of odd shapes give the same on the native tier as on the evaluator.

The programs are made to strain buffer planning: variables that swap and lie in each other, updates in place,
and Parameters that are written in nested loops and branches. Whole numbers are compared exactly, and their
data decides the branches. Floats are differentiated too, and only counters decide, so rounding never does.
"""

import linecache
import os
import random

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.backends.llvm import scratch
from msnb.backends.llvm.machine import load

# A shape is a word, with a letter for each size.
VARIABLES = {"a": "nm", "b": "nm", "c": "mn", "s": "nn", "d": "knm", "u": "n", "v": "m", "t": ""}
PARAMETERS = {"p": "nm", "q": "nm", "r": "m"}
SIZES = 1, 2, 3, 3, 4, 5, 7, 8, 9, 17, 33
MARGIN, POISON = 256, 0xFF
FOR_LARGE_TENSORS = [
    "nodes.LARGE_BYTES",
    "lifetimes.FREED_FROM_BYTES",
    "llvm.lowerings.stacks.SHARED_FROM_BYTES",
    "llvm.plans.memory.ON_DEMAND_BYTES",
]


class Writer:
    def __init__(self, seed, dtype, sizes=SIZES):
        self.random, self.is_float = random.Random(seed), np.dtype(dtype).kind == "f"
        self.sizes = {"n": self.pick(*sizes), "m": self.pick(*sizes), "k": self.pick(1, 2, 3, 5)}
        self.counters, self.loops = ["i", "j"], 0

    def pick(self, *options):
        return self.random.choice(options)

    def shape(self, word):
        return tuple(self.sizes[letter] for letter in word)

    def index(self, letter):
        """Known only at run time, and perhaps negative."""
        return f"({self.pick(*self.counters)} + {self.pick(0, 1, 2)}) % {letter} - {self.pick(0, 0, letter)}"

    def leaf(self, word):
        names = [name for name, its in (VARIABLES | PARAMETERS).items() if its == word]
        if names:
            return self.pick(*names)
        if len(word) == 1:
            return "d[:, 0, -1]"
        *front, last = word
        return f"({self.leaf(''.join(front))}[..., None] - {self.leaf(last)})"

    def expression(self, word, depth):
        if depth <= 0:
            return self.leaf(word)
        return self.pick(self.elementwise, self.elementwise, self.view, self.view, self.shrunk, self.product)(
            word, depth - self.pick(1, 1, 2)
        )

    def elementwise(self, word, depth):
        x, y = self.expression(word, depth), self.expression(word[self.pick(0, 0, 0, 1, 2) :], depth)
        forms = [f"({x} + {y})", f"({y} - {x})", f"({x} * {y})", f"(-{x})", f"({x} * 2)", f"(3 - {x})"]
        forms += [f"ops.where({self.condition()}, {x}, {y})", f"(ops.ones_like({x}) * {y})"]
        if self.is_float:
            forms += [f"ops.tanh({x})", f"ops.sin({x})", f"({x} / (1 + {y} ** 2))"]
            forms += [f"ops.softmax({x}, {self.random.randrange(len(word))})"] if word else []
        else:
            forms += [
                f"ops.maximum({x}, {y})",
                f"({x} % 11)",
                f"({x} // 3)",
                f"ops.where({x} > {y}, {y}, {x})",
            ]
        return self.pick(*forms)

    def view(self, word, depth):
        if not word:
            return f"{self.expression('n', depth)}[{self.index('n')}]"
        axis = self.random.randrange(len(word))
        before, x = ":, " * axis, self.expression(word, depth)
        forms = [
            f"{x}[{before}::-1]",
            f"{x}[{before}{word[axis]}s]",
            f"ops.concat([{x}[{before}1:], {self.leaf(word)}[{before}:1]], {axis})",
            f"{self.expression(word[::-1], depth)}.T",
            f"{self.expression(word[::-1], depth)}.reshape({self.shape(word)})",
            f"ops.broadcast_to({self.expression(word[1:], depth)}, {self.shape(word)})",
        ]
        return self.pick(*forms)

    def shrunk(self, word, depth):
        if len(word) > 2:
            return self.leaf(word)
        axis, letter = self.random.randint(0, len(word)), self.pick(*"nmk")
        x, before = self.expression(word[:axis] + letter + word[axis:], depth), ":, " * axis
        forms = [f"{x}[{before}-1]", f"{x}[{before}{self.index(letter)}]"]
        if self.is_float:
            return self.pick(*forms, f"{x}.mean({axis})", f"ops.logsumexp({x}, {axis})")
        totals = (f"{x}.{name}({axis}).astype(a.dtype)" for name in ("sum", "amax", "prod", "argmin"))
        return self.pick(*forms, *totals)

    def product(self, word, depth):
        if not self.is_float or not word:
            return self.elementwise(word, depth)
        letter = self.pick(*"nmk")
        x, y = self.expression(word[:-1] + letter, depth), self.expression(letter + word[-1], depth)
        return f"({x} @ {y} / {letter})"

    def condition(self):
        if self.is_float or self.pick(True, False):
            return f"({self.pick(*self.counters)} + i) % {self.pick(2, 3)} == {self.pick(0, 1)}"
        return f"{self.pick('a[0, 0]', 'b.sum()', 'u[-1]', 't', 'p[0, -1]')} % 3 > 0"

    def value(self, word):
        """Floats are mostly squashed, so that a loop does not make them grow without bound."""
        x = self.expression(word, self.pick(0, 1, 1, 2, 2, 3))
        return f"ops.tanh({x})" if self.is_float and any(sign in x for sign in ("* ", "@")) else x

    def assignment(self):
        name = self.pick(*VARIABLES)
        word = VARIABLES[name]
        kind = self.pick("plain", "plain", "plain", "part", "part", "swap", "parameter")
        if kind == "swap":
            return self.pick(
                "a, b = b * 1, a * 1",
                "a, c = c.T.copy(), a.T.copy()",
                "a, b = b[::-1].copy(), a.copy()",
                "s, u = s.T.copy(), s[0].copy()",
                "u, v = a[:, 0].copy(), c[:, -1].copy()",
            )
        if kind == "parameter":
            name = self.pick(*PARAMETERS)
            return f"ops.{self.pick('assign', 'assign_sub')}({name}, {self.value(PARAMETERS[name])})"
        if kind == "plain" or not word:
            return f"{name} = {self.value(word)}.copy()"
        axis = self.random.randrange(len(word))
        before, rest, letter = ":, " * axis, word[:axis] + word[axis + 1 :], word[axis]
        sign = self.pick("=", "=", "+=")
        return self.pick(
            f"{name}[{before}{self.index(letter)}] {sign} {self.value(rest)}",
            f"{name}[{before}0] {sign} {self.value(rest)}",
            f"{name}[{before}{letter}s] {sign} {self.value(word)}",
            f"{name}[{before}1:] {sign} {name}[{before}:-1]",
            f"{name}[{before}::2] {sign} {self.value('')}",
        )

    def block(self, depth, is_in_loop=False):
        lines = []
        for _ in range(self.pick(1, 2, 2, 3, 4)):
            kind = self.pick(*["simple"] * 4, *["if", "if", "for", "while"] * (depth > 0))
            if kind == "simple":
                lines.append(self.assignment())
            elif kind == "if":
                lines += [f"if {self.condition()}:", *self.block(depth - 1, is_in_loop)]
                if is_in_loop and self.pick(True, False):
                    lines.append("    " + self.pick("break", "continue"))
                if self.pick(True, False):
                    lines += ["else:", *self.block(depth - 1, is_in_loop)]
            else:
                lines += self.loop(kind, depth)
        return ["    " + line for line in lines]

    def loop(self, kind, depth):
        self.loops += 1
        counter, end = f"n{self.loops}", f"{self.pick(*self.counters)} % 3 + {self.pick(0, 1, 2)}"
        if kind == "for":
            head = [f"for {counter} in range({end}):"]
        else:
            head = [f"{counter} = {end}", f"while {counter} > 0:", f"    {counter} = {counter} - 1"]
        self.counters.append(counter)
        body = self.block(depth - 1, True)
        self.counters.pop()
        return head + body

    def source(self, depth=2):
        names = ", ".join(VARIABLES)
        lines = [
            f"def f({names}, i, j, ns, ms, ks):",
            f"    {names} = {', '.join(f'{name}.copy()' for name in VARIABLES)}",
            *self.block(depth),
            *self.block(depth),
            f"    return {', '.join(self.random.sample([*VARIABLES], self.pick(1, 3, 8)))},",
            f"def loss({names}, i, j, ns, ms, ks):",
            f"    return sum([ops.sin(each).sum() for each in f({names}, i, j, ns, ms, ks)])",
        ]
        return "\n".join(lines) + "\n"


def check(seed, dtype, gradient, sizes=SIZES, depth=2, tolerance=1e-7):
    writer, rng = Writer(seed, dtype, sizes), np.random.default_rng(seed)

    def data(word):
        return rng.uniform(-1, 1, writer.shape(word)) * (1 if writer.is_float else 50)

    source, file = writer.source(depth), f"<random tensors {seed} {np.dtype(dtype)}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    parameters = {name: Parameter(np.array(data(word), dtype), name) for name, word in PARAMETERS.items()}
    namespace = {"ops": ops, **writer.sizes, **parameters}
    exec(compile(source, file, "exec"), namespace)
    function = namespace["f"]
    if gradient:
        function = ms.value_and_grad(namespace["loss"], (0, 1, 3, 5), tuple(parameters.values()))

    def outcome(level, args, start):
        for parameter, array in zip(parameters.values(), start):
            parameter.set_data(Tensor(array))
        results = ms.jit(function, jit_level=level)(*args)
        results = [results[0], *results[1][0], *results[1][1]] if gradient else results
        return [*results, *(parameter.value() for parameter in parameters.values()), *args]

    pairs = []
    for counters in [(1, 2), (2, 0), (0, 1), (5, 4)]:
        args = [Tensor(np.array(data(word), dtype)) for word in VARIABLES.values()]
        args += [Tensor(each) for each in counters]
        args += [Tensor(rng.integers(-size, size, size)) for size in writer.shape("nmk")]
        start = [np.array(data(word), dtype) for word in PARAMETERS.values()]
        expected = [each.asnumpy() for each in outcome("O0", args, start)]
        pairs += zip(outcome("O1", args, start), expected, strict=True)
    for actual, expected in pairs:  # only now, so that a later call has had its chance to spoil a result
        margin = tolerance * writer.is_float * (1 + np.abs(expected.astype(float)).max())
        compare = np.testing.assert_allclose if margin else np.testing.assert_array_equal
        compare(actual.asnumpy(), expected, err_msg=source, strict=True, **{"atol": margin} if margin else {})


@pytest.fixture
def margins(monkeypatch):
    """Each workspace starts full of NaN, and lies between bytes that nothing may write."""
    made, grow = [], scratch.Scratch.grow_workspace

    def fenced(self, size):
        grow(self, size)
        memory = np.full(self.workspace.size + 2 * MARGIN, POISON, np.uint8)
        made.extend([memory[:MARGIN], memory[-MARGIN:]])
        self.workspace = memory[MARGIN:-MARGIN]

    monkeypatch.setattr(scratch.Scratch, "grow_workspace", fenced)
    monkeypatch.setattr(scratch, "CALLS_SERVED", 1)
    scratch.IDLE.clear()
    return made


@pytest.mark.parametrize("seed", range(int(os.environ.get("MSNB_TENSORS", 6))))
@pytest.mark.parametrize(
    "dtype, gradient",
    [(np.int32, False), (np.float64, False), (np.float64, True)],
    ids=["whole numbers", "floats", "gradients"],
)
def test_native_code_agrees_with_the_evaluator(
    seed, dtype, gradient, margins, outcomes, monkeypatch, request
):
    monkeypatch.setattr(load(), "vector_bytes", (16, 32, 64)[seed % 3])
    if seed % 2:  # then small tensors are treated as large ones are
        request.getfixturevalue("nothing_is_small")
        for name in FOR_LARGE_TENSORS:
            monkeypatch.setattr(f"msnb.backends.{name}", 1)
    if seed % 4 != 3:  # no branch or loop is left to Python for what it copies
        monkeypatch.setattr("msnb.backends.llvm.segments.better_in_python", lambda segment: set())
    check(seed + 100 * gradient + 1000 * np.dtype(dtype).itemsize, dtype, gradient)
    assert outcomes and all(outcomes) and all((margin == POISON).all() for margin in margins)
