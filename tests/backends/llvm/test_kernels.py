"""Each native kernel against its primitive's NumPy kernel: on odd sizes, strides and edge values."""

import itertools
import operator
import os

import numpy as np
import pytest
from backends import graphs
from backends.graphs import edge_values
from primitives.cases import CASES, Ref

from msnb.backends.executable import Executable
from msnb.backends.interface import Conditions, Job
from msnb.backends.llvm import Native
from msnb.backends.llvm.lowerings import support  # noqa: F401  (it fills the table)
from msnb.backends.llvm.lowerings.table import LOWERINGS, InLoop, OnNode
from msnb.backends.llvm.machine import load
from msnb.backends.llvm.registers.maths import FUNCTIONS
from msnb.core.errors import OperandError
from msnb.ir.graph import Graph
from msnb.primitives import OPS, Kind
from msnb.primitives.convolutions import window_counts

pytestmark = pytest.mark.usefixtures("even_if_copying_the_results_takes_longer")

SEEDS = range(
    int(os.environ.get("MSNB_SEED", 0)),
    int(os.environ.get("MSNB_SEED", 0)) + int(os.environ.get("MSNB_KERNELS", 25)),
)
DTYPES = "float32 float64 bool int8 uint8 int32 int64 uint64".split()
ELEMENTWISE = {
    name
    for name, each in LOWERINGS.items()
    if isinstance(each, InLoop) and OPS[name].kind is Kind.ELEMENTWISE
}
COMPUTED = {name for name, each in LOWERINGS.items() if not isinstance(each, OnNode)}


def native(graph):
    return Executable(Job(graph), [Native()])[Conditions("O1")]


class Program(graphs.Program):
    compiled = staticmethod(native)


@pytest.mark.parametrize("name", [name for name in CASES if OPS[name].kind is not Kind.STACK])
def test_every_case_of_every_primitive(name, outcomes):
    for case, dtype in itertools.product(CASES[name], ["float32", "float64"]):
        program = Program()
        program.check(*program.case(name, case, dtype), ulps=300)
    assert any(outcomes) or name not in COMPUTED - {"round"}  # native only without decimals


@pytest.mark.parametrize("name", sorted(ELEMENTWISE - {"cast", "in_range", "where"}))
def test_elementwise_edge_values(name, outcomes):
    example = CASES[name][0]
    for dtype, has_zero in itertools.product(
        DTYPES, [False, True][: 1 + (name in ("floordiv", "mod", "fmod"))]
    ):
        program, values = Program(), edge_values(dtype)
        divides = name in ("floordiv", "mod", "fmod") and not has_zero and values.dtype.kind != "f"
        operands = [values[:, None], values[(values != 0) & (values + 1 != 0)] if divides else values]
        try:
            result = program.op(
                name,
                *map(program.given, operands[: len(example.operands)]),
                **dict.fromkeys(example.attrs, 0),
            )
        except OperandError:
            continue
        program.check(result, ulps=8 * (name in FUNCTIONS))
    assert any(outcomes)


@pytest.mark.parametrize("power", [1, 2, 3, 4, -1, 0.5, 0, 2.5])
def test_constant_powers(power, outcomes):
    for dtype in ["float32", "float64", *["int32"] * (power in (1, 2, 3, 4))]:
        program = Program()
        program.check(program.op("pow", program.given(edge_values(dtype)), np.array(power, dtype)), ulps=4)
    assert all(outcomes) and outcomes


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source, outcomes):
    for values in edge_values(source), np.arange(5).astype(source):
        program = Program()
        x = program.given(values)
        program.check(*(program.op("cast", x, dtype=target) for target in DTYPES))
    assert outcomes[-1]


NUMBERS = [True, 0, -7, 3, 2**53 + 1, 2**62, -(2**63), 2**70, 0.0, -2.5, float(2**53), 1e308, float("nan")]


@pytest.mark.parametrize("name", [name for name in LOWERINGS if name.startswith("scalar_")])
def test_python_numbers_stay_pythons(name, outcomes):
    arity = len(CASES[name][0].operands)
    compiled = {}
    for numbers in itertools.product(NUMBERS, repeat=arity):
        kinds = tuple(map(type, numbers))
        if float in kinds and OPS[name].kernel in (operator.and_, operator.or_, operator.xor):
            continue
        if kinds not in compiled:
            program = Program()
            result = program.op(name, *map(program.given, numbers))
            program.region.exit = program.exit("return", [result])
            compiled[kinds] = native(Graph("f", program.region, (result.type,)))
        try:
            expected = OPS[name].kernel(*numbers)
        except ArithmeticError as error:
            with pytest.raises(type(error)):
                compiled[kinds](numbers)
        else:
            assert repr(*compiled[kinds](numbers)) == repr(expected), numbers
    assert any(outcomes)


@pytest.mark.parametrize(
    "number", [True, 3, -1, 300, 2**40, 2**63 - 1, 16777217, 2.7, -0.5, 1e30, float("nan")]
)
def test_a_number_becomes_a_tensor_as_in_numpy(number):
    for dtype in "bool", "uint8", "int32", "float32":
        program = Program()
        program.check(program.op("cast", program.given(number), dtype=dtype))


def random_shape(program, rank, most):
    """Some are large enough to be split into tasks."""
    shape = [program.pick(1, 2, 3, 5, 8, 16, 17, 33, 70, 300, 40_001) for _ in range(rank)]
    while np.prod(shape) > most:
        shape[program.random.integers(rank)] = program.pick(1, 2, 3, 9)
    return tuple(shape)


@pytest.fixture(params=SEEDS)
def seed(request, monkeypatch):
    """The vectors are those of AVX-512 and AVX2 in turn, and every third seed takes all tensors for large."""
    monkeypatch.setattr(load(), "vector_bytes", (64, 32)[request.param % 2])
    if not request.param % 3:
        request.getfixturevalue("nothing_is_small")
    return request.param


def test_fused_loops(seed, outcomes):
    program = Program(seed)
    shape = random_shape(program, program.pick(1, 2, 2, 3, 4), 300_000)
    dtype = program.pick("float32", "float64", "int32", "int8")
    values, results = [program.tensor(shape, dtype)], []
    for _ in range(6):
        narrower = tuple(program.pick(size, size, 1) for size in shape[program.random.integers(len(shape)) :])
        other = program.pick(*values, program.tensor(narrower, dtype))
        values.append(program.op(program.pick("add", "sub", "maximum"), program.pick(*values), other))
        axes = tuple(axis for axis in range(len(shape)) if program.pick(True, False)) or (0,)
        name = program.pick("sum", "sum", "max", "min", "any", "all", "argmax", "argmin")
        axes = axes[:1] if name.startswith("arg") and len(axes) < len(shape) else axes
        results.append(program.op(name, values[-1], axes=axes, keepdims=program.pick(True, False)))
    program.check(*results, values[-1], program.op("concat", *values[:2], axis=len(shape) - 1))
    assert outcomes and all(outcomes)  # more than one, if a long argmax went to NumPy in between


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "sum", "softmax", "log_softmax"])
def test_reductions_see_nan_and_infinity_in_every_lane(name, outcomes):
    program, x = Program(), np.random.default_rng(0).integers(-3, 4, (3, 37, 37)).astype(np.float32)
    x[:, range(37), range(37)] = np.array([np.nan, np.inf, -np.inf])[:, None]
    x = program.given(x)
    attrs = [{"axis": i} if "soft" in name else {"axes": (i,), "keepdims": False} for i in (1, 2)]
    program.check(*(program.op(name, x, **each) for each in attrs), ulps=16)
    assert outcomes == [True]


def test_a_long_float32_sum_keeps_its_digits():
    program = Program()
    total = program.op("sum", program.given(np.full(3_000_001, 0.1, np.float32)), axes=(0,), keepdims=False)
    program.check(total, ulps=100)


def test_matrix_products(seed, outcomes):
    program, results = Program(seed), []
    dtype = program.pick("float32", "float64")
    for _ in range(2):
        rows, depth, columns = (program.pick(1, 2, 5, 7, 13, 16, 31, 64, 100, 257, 600) for _ in range(3))
        batches = program.pick(((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)))
        a, b = (
            program.tensor((*batches[0], rows, depth), dtype),
            program.tensor((*batches[1], depth, columns), dtype),
        )
        results.append(program.op("matmul", a, b))
    program.check(*results)
    assert outcomes == [True]


def test_convolutions_and_pooling(seed, outcomes):
    program = Program(seed)
    dtype, groups, batch = (
        program.pick("float32", "float64"),
        program.pick(1, 1, 2, 9),
        program.pick(1, 2, 11),
    )
    inputs, outputs = program.pick(1, 3, 8, 40), program.pick(1, 6, 19)
    kernel, stride, dilation = (
        (program.pick(*each), program.pick(*each)) for each in [(1, 2, 3, 5), (1, 1, 2, 3), (1, 1, 2)]
    )
    image, padding = (
        (program.pick(9, 12, 20), program.pick(10, 13)),
        tuple(program.pick(0, 0, 1, 4) for _ in range(4)),
    )
    attrs = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    x = program.tensor((batch, groups * inputs, *image), dtype)
    w = program.tensor((groups * outputs, inputs, *kernel), dtype)
    g = program.tensor(
        (batch, groups * outputs, *window_counts(image, kernel, stride, dilation, padding)), dtype
    )
    window = {"kernel": kernel, "stride": program.pick(stride, kernel), "dilation": dilation}
    maxima = program.op("max_pool", x, **window)
    program.check(
        program.op("conv2d", x, w, **attrs),
        program.op("conv2d_transpose", g, w, *image, **attrs),
        program.op("conv2d_weights", x, g, *kernel, **attrs),
        program.op("spread_to_maxima", program.tensor(maxima.type.shape, dtype), x, maxima, **window),
        program.op("pick_at_maxima", program.tensor(x.type.shape, dtype), x, maxima, **window),
    )
    assert outcomes == [True]


def test_subscripts(seed, outcomes):
    program = Program(seed)
    shape = random_shape(program, program.pick(1, 2, 3, 4), 100_000)
    picked, texts, indices = random_shape(program, program.pick(0, 1, 1, 2), 40), [], []
    for size in shape[: program.pick(len(shape), len(shape) - 1)]:
        texts.append(program.pick("?", "?", ":", "::-2", "-1", "None, :"))
        if texts[-1] == "?":
            index = program.random.integers(-size, size, program.pick(picked, picked[1:]))
            indices.append(program.given(np.asarray(index, program.pick("int32", "int64"))))
    key, x = ", ".join([*texts, "..."]), program.tensor(shape, "float32")
    read = program.op("getitem", x, *indices, key=key)
    values = program.tensor(read.type.shape[program.pick(0, 0, 1) :], "float32")
    updated = [program.op(name, x, values, *indices, key=key) for name in ("setitem", "add_at")]
    program.check(program.op("neg", read), *updated, program.op("neg", x))
    assert outcomes == [True]


@pytest.mark.parametrize("index", [5, -6, 2**40, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("name", ["getitem", "setitem", "add_at", "gather_rows", "LoadRows", "AssignRows"])
def test_an_index_out_of_range_is_numpys_error_and_changes_nothing(name, index, outcomes):
    program, table = Program(), np.ones((5, 3), np.float32)
    x = program.given(Ref(table) if OPS[name].refs else table)
    indices, values = program.given(np.array([1, index])), program.given(np.zeros((2, 3), np.float32))
    operands = {"setitem": [values, indices], "add_at": [values, indices], "AssignRows": [indices, values]}
    program.op(
        name, x, *operands.get(name, [indices]), **({"key": "?"} if OPS[name].kind is Kind.INDEX else {})
    )
    program.check()
    assert outcomes == [False]


@pytest.mark.parametrize(("count", "rows"), [(1, 1), (50, 7), (700, 100_000), (3000, 900)])
def test_distinct_rows(count, rows, outcomes):
    program = Program()
    indices = program.given(program.random.integers(rows, size=count).astype(np.int32))
    given = program.op("make_rows", indices, program.tensor((count, 19), "float32"), shape=(rows, 19))
    program.check(*program.emit("distinct_rows", [given], OPS["distinct_rows"].type_rule(given.type)))
    assert outcomes == [True]
