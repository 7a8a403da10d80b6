"""Each lowering against its primitive's NumPy kernel. With MSNB_XLA=1, in every case and in more dtypes.

XLA takes a while over any program, so many cases share one.
"""

import itertools
import os

import numpy as np
import pytest
from backends import graphs
from backends.graphs import edge_values
from primitives.cases import CASES

import msnb as ms
from msnb import Tensor, ops
from msnb.backends.evaluator import Evaluator
from msnb.backends.interface import Conditions, Job
from msnb.backends.xla import Xla
from msnb.backends.xla.lowerings.support import has_lowering
from msnb.backends.xla.lowerings.table import LOWERINGS
from msnb.context import xla_target
from msnb.core.data import type_of
from msnb.core.errors import OperandError
from msnb.ir import dtypes
from msnb.ir.graph import Graph
from msnb.primitives import OPS, Kind

IS_FULL = "MSNB_XLA" in os.environ
NAMES = [name for name in CASES if OPS[name].kind is not Kind.STACK]
ELEMENTWISE = [
    name
    for name in LOWERINGS
    if OPS[name].kind is Kind.ELEMENTWISE and name not in ("cast", "in_range", "where")
]


def in_groups(names, size):
    groups = [names[start : start + size] for start in range(0, len(names), size)]
    return pytest.mark.parametrize("names", groups, ids=lambda group: f"{group[0]} to {group[-1]}")


class Program(graphs.Program):
    def check(self, results, ulps=300):
        """`results` has a label for each."""
        self.region.exit = self.exit("return", list(results))
        graph = Graph("f", self.region, tuple(value.type for value in results))
        expected = self.outcome(Evaluator(graph).run)
        actual = self.outcome(Xla().compile(Job(graph), Conditions(xla=xla_target())))
        assert not isinstance(expected[0], str), expected
        labels, wrong = itertools.chain(results.values(), itertools.repeat("a Parameter")), []
        for got, wanted, label in zip(actual, expected, labels):
            assert type_of(got) == type_of(wanted), label
            if not (same := are_close(got, wanted, ulps)).all():
                wrong.append(f"{label}: {np.extract(~same, got)[:4]} is not {np.extract(~same, wanted)[:4]}")
        assert not wrong, "\n".join(wrong)


@np.errstate(all="ignore")
def are_close(got, wanted, ulps):
    if not dtypes.is_inexact(dtype := np.asarray(wanted).dtype):
        return np.asarray(got == wanted)
    limits, wide = dtypes.finfo(dtype), [np.asarray(each).astype(complex) for each in (got, wanted)]
    share = float(limits.eps) * (2 if dtypes.is_half(dtype) else ulps)
    return np.isclose(*wide, share, max(float(limits.tiny), share / 10 * (ulps > 100)), equal_nan=True)


def has_elements(case):
    return all(getattr(each, "size", 1) for each in case.operands)


@in_groups(NAMES, 4 if IS_FULL else 30)
def test_the_table_of_primitives(names, outcomes):
    program, results = Program(), {}
    for name, dtype in itertools.product(names, ["float32", "float64"][: 1 + IS_FULL]):
        for index, case in enumerate(CASES[name] if IS_FULL else [max(CASES[name], key=has_elements)]):
            results |= dict.fromkeys(program.case(name, case, dtype), f"{name} {index} in {dtype}")
    # What has no lowering goes first or last, so that the rest is one program.
    first = {each for each in program.region.nodes if not has_lowering(each) and each.op not in FROM_ROWS}
    first |= {each for each in program.region.nodes if each.op == "make_rows" and not has_lowering(each)}
    program.region.nodes.sort(key=lambda node: node not in first)
    program.check(results)
    assert all(outcomes) and (outcomes or LOWERINGS.keys().isdisjoint(names))
    lowered = {node.op for node in program.region.nodes if has_lowering(node)}
    assert LOWERINGS.keys() & names <= lowered | {"round"}  # which has one only without decimals


FROM_ROWS = "row_indices row_values rows_to_dense merge_rows distinct_rows stop_gradient".split()


def edges(dtype):
    """Without the numbers below the least normal one, which XLA's CPU takes as zero."""
    if not dtypes.is_float(dtype := np.dtype(dtype)):
        return edge_values(dtype)
    values = edge_values("float32" if dtypes.is_half(dtype) else dtype)
    with np.errstate(all="ignore"):
        return values[
            ~((values != 0) & (abs(values) < 1e-30) | (abs(values) > 1e30) & np.isfinite(values))
        ].astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["float32", "int8", *["float64", "float16", "bfloat16", "bool", "int64", "uint64"] * IS_FULL]
)
def test_elementwise_primitives_on_edge_values(dtype, outcomes):
    program, results, values = Program(), {}, edges(dtype)
    x, y = program.given(values[:, None]), program.given(values)
    positive = program.given(values[values.astype(float) > 0])
    for name in ELEMENTWISE:
        case = CASES[name][0]
        may_fail = not dtypes.is_float(values.dtype) and name in ("floordiv", "mod", "fmod", "pow")
        operands = [x, positive if may_fail else y][: len(case.operands)]
        try:
            result = program.op(name, *operands, **{"decimals": 0} if name == "round" else case.attrs)
        except OperandError:
            continue
        results[result] = name
    program.check(results, ulps=100)
    assert outcomes == [True]


@pytest.mark.parametrize("dtype", ["float32", *["float64", "bfloat16", "int32", "bool"] * IS_FULL])
def test_rows_with_nan_ties_and_nothing_but_minus_infinity(dtype, outcomes):
    rows = [
        [1, np.nan, 3, np.nan],
        [-np.inf] * 4,
        [2, 0.0, 2, -0.0],
        [np.inf, 1, -np.inf, 1],
        [5, -np.inf, 5, 1],
    ]
    is_float = dtypes.is_float(np.dtype(dtype))
    data = (np.array(rows) if is_float else np.nan_to_num(rows, posinf=9, neginf=0)).astype(dtype)
    program, results = Program(), {}
    x = program.given(data)
    for name in "sum prod max min argmax argmin all any".split():
        results[program.op(name, x, axes=(1,), keepdims=False)] = name
    for name in "softmax log_softmax cumsum cumprod running_max".split()[0 if is_float else 2 :]:
        results[program.op(name, x, axis=1)] = name
    for descending in False, True:
        results[program.op("argsort", x, axis=1, descending=descending)] = f"argsort {descending}"
    ordered = program.given(np.sort(data.ravel().astype(float)).astype(dtype))
    for side in "left", "right":
        results[program.op("searchsorted", ordered, x, side=side)] = f"searchsorted {side}"
    window = {"kernel": (2, 2), "stride": (1, 2), "dilation": (1, 1)}
    results[maxima := program.op("max_pool", x, **window)] = "max_pool"
    results[program.op("spread_to_maxima", maxima, x, maxima, **window)] = "spread_to_maxima"
    program.check(results)
    assert outcomes and all(outcomes)


def test_the_last_of_several_writes_to_one_place_stays(outcomes):
    def f(x, rows, columns, values):
        x[rows, :, columns] = values
        return x

    random = np.random.default_rng(0)
    x, values = random.normal(size=(3, 2, 4)), random.normal(size=(6, 5, 2))
    rows, columns = random.integers(-3, 3, (6, 1)), random.integers(-4, 4, 5)
    actual = ms.jit(f)(*map(Tensor, (x, rows, columns, values)))
    assert actual.tolist() == f(x, rows, columns, values).tolist() and outcomes == [True]


def test_the_error_of_a_sum_does_not_grow_with_its_length(outcomes):
    def f(x, zeros):
        picked = ms.grad(lambda table: (table[zeros] * x).sum())(x[:2])
        return x.sum(), x.reshape(-1, 2).sum(0)[0] * 2, x.cumsum(0)[-1], x @ (x * 0 + 1), picked[0]

    count = 2_000_000
    totals = ms.jit(f)(Tensor(np.full(count, 0.1, np.float32)), Tensor(np.zeros(count, np.int32)))
    np.testing.assert_allclose([*map(float, totals)], count / 10, rtol=3e-5)
    assert outcomes and all(outcomes)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_no_algebra_that_holds_only_for_real_numbers(shape):
    def f(count, large, small, number):
        huge = large * 1e20
        return [
            ops.floor(count / 41.0), small + 1e8 - 1e8, large * 1e37 * 1e-37, ops.log(ops.exp(large)),
            ops.exp(large) * ops.exp(-large), 1 / ops.exp(-large), huge * 1e10 / huge / huge,
            huge / (huge / (small * 1e-25)), ops.sqrt(huge * huge), small * 0 + int(number / 49),
        ]  # fmt: skip

    args = *(ops.full(shape, each) for each in (41.0, 1000.0, 0.3)), ms.mutable(49)
    np.testing.assert_allclose(ops.stack(ms.jit(f)(*args)), ops.stack(f(*args)), rtol=1e-6)


def test_a_half_is_rounded_after_each_operation():
    x = Tensor([1.0001, 70000.0])
    assert ms.jit(lambda x: x.astype(ms.float16).astype(ms.float32) * 1.0)(x).tolist() == [1, np.inf]
    assert ms.jit(lambda x: x + 1 - x)(Tensor([256.0], ms.bfloat16)).tolist() == [0]


def test_a_seed_gives_the_numbers_that_it_gives_eagerly(outcomes):
    def draws():
        kinds = (ms.float32, ms.float64, ms.float16, ms.bfloat16)
        return [*[ops.rand(3, 7, dtype=each) for each in kinds], ops.randint(0, 1000, (5,)), ops.randn(3)]

    def twice(function):
        ms.set_seed(2**62 + 5)
        return [each.tolist() for _ in range(2) for each in function()]

    assert twice(ms.jit(draws)) == twice(draws) and outcomes and all(outcomes)
