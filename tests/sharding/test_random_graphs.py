"""Random programs with random strategies give one device's values and gradients, and move the planned bytes.

For a long run: MSNB_PROGRAMS=2000 MSNB_SEED=1 pytest tests/sharding/test_random_graphs.py
"""

import linecache
import math
import os
import random

import pytest
from sharding.support import assert_same, checking_traffic, eagerly, on, outcome, random_splits, real

import msnb as ms
from msnb import Parameter, Tensor, nn, ops

PROGRAMS, SEED = int(os.environ.get("MSNB_PROGRAMS", 24)), int(os.environ.get("MSNB_SEED", 0))
SIZE = 24

# Every variable is a square matrix. An entry has an operator, a call of it, and its operands' factors.
OPERATORS = [
    ("Add()", "{op}({a}, {b})", "ij ij"),
    ("Mul()", "{op}({a}, {b}[0])", "ij j"),
    ("Maximum()", "{op}({a}, {b}[:, :1] * 0.9)", "ij i1"),
    ("GeLU()", "{op}({a})", "ij"),
    ("Identity()", "{op}({a})", "ij"),
    ("MatMul()", "{op}({a}, {b}) / 8", "ik kj"),
    ("MatMul(True, True)", "{op}({a}, {b}) / 8", "ki jk"),
    ("BatchMatMul()", "{op}({a}.reshape(4, 24, 6), {b}.reshape(4, 6, 24)).mean(0)", "1i1 11j"),
    ("Softmax(0)", "{op}({a})", "ij"),
    ("ReduceMean(True)", "{b} - {op}({a}, -1)", "ij"),
    ("ReduceSum().add_prim_attr('cross_batch', True)", "{b} * (({op}({a}, 0) - {op}({b}, 1)) / 24)", "ij"),
    ("ReduceMax()", "{b} * {op}({a}.sin() + ramp)", "ij"),
    ("ArgMinWithValue(1, True)", "{b} + {op}({a} + ramp)[1]", "ij"),
    ("Transpose()", "{op}({a}, (1, 0))", "ij"),
    ("Reshape()", "{op}({a}, (6, 96)).tanh().reshape(24, 24)", "ij"),
    ("Gather()", "{op}({a}, ids, 0)", "ij k"),
    ("LayerNorm(1, 1, 0.1)", "{op}({a}, {b}[1], {b}[2])[0]", "ij j j"),
    ("CumSum()", "{op}({a}, 1) / 8", "ij"),
]


class Writer:
    def __init__(self, rng, devices):
        self.rng, self.devices, self.operators = rng, devices, []

    def strategy(self, factors):
        if self.rng.random() < 0.3:
            return None
        counts = {"1": 1}
        for name in self.rng.sample("ijk", 3):
            room = math.gcd(SIZE, self.devices // math.prod(counts.values()))
            counts[name] = self.rng.choice([n for n in range(1, room + 1) if room % n == 0])
        return tuple(tuple(counts[name] for name in operand) for operand in factors.split())

    def expression(self):
        operator, call, factors = self.rng.choice(OPERATORS)
        self.operators.append(f"ops.{operator}.shard({self.strategy(factors)})")
        a, b = (self.rng.choice(["x", "y", "z", "self.p", "self.q"]) for _ in range(2))
        return call.format(op=f"operators[{len(self.operators) - 1}]", a=a, b=b)

    def block(self, depth, length):
        lines = []
        for _ in range(length):
            kind, variable = self.rng.random(), self.rng.choice("xyz")
            if kind < 0.25 and depth < 2:
                head = self.rng.choice(["if {}.sin().sum() > 0.3:", "for _ in range(n):"]).format(variable)
                lines += [head, *("    " + line for line in self.block(depth + 1, 2))]
            elif kind < 0.35:
                lines.append(f"self.{self.rng.choice('pq')} = ({self.expression()}).tanh()")
            elif kind < 0.4:
                lines.append(f"print(({variable} + ramp > 0.123).sum())")
            else:
                lines.append(f"{variable} = {self.expression()}")
        return lines

    def program(self):
        body = ["z = x * 0.5", *self.block(0, 6), "return (x * y + z).sin().sum()"]
        return "\n".join(
            [
                f"operators = [{', '.join(self.operators)}]",
                "class Net(nn.Cell):",
                "    def construct(self, x, y, n):",
                *("        " + line for line in body),
                "",
            ]
        )


def load(source, name):
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    ids = Tensor([index * index % SIZE for index in range(SIZE)])
    namespace = {"__name__": "program", "ops": ops, "nn": nn, "ids": ids, "ramp": real(SIZE, SIZE, seed=9)}
    exec(compile(source, name, "exec"), namespace)
    net = namespace["Net"]()
    net.p, net.q = Parameter(real(SIZE, SIZE, seed=3)), Parameter(real(SIZE, SIZE, seed=4))
    return net


@pytest.mark.parametrize("number", range(PROGRAMS))
def test_a_random_program_gives_one_devices_results(number):
    rng = random.Random(f"{SEED} {number}")
    devices = rng.choice([2, 4, 6, 8, 12])
    source = Writer(rng, devices).program()
    net = load(source, f"<sharded program {number}>")
    weights, args = (net.p, net.q), (real(SIZE, SIZE, seed=1), real(SIZE, SIZE, seed=2), Tensor(2))
    function = ms.value_and_grad(net, (0, 1), weights)
    if number % 8 == 0:  # the second derivative has stacks of stacks
        first = function
        function = ms.grad(lambda x, y, n: first(x, y, n)[1][0][0].sin().sum(), (0, 1), weights)
    expected = eagerly(function, args, weights)
    print(source)
    with checking_traffic():
        on(
            devices,
            "auto_parallel" if number % 4 == 1 else "semi_auto_parallel",
            search_mode="recursive_programming" if devices > 4 else "dynamic_programming",
        )
        assert_same(outcome(function, args, weights), expected, 1e-7)
        on(devices, global_rank=1)
        with random_splits(number):
            assert_same(outcome(function, args, weights), expected, 1e-7)
