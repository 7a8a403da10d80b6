"""16-bit floats and random numbers in native code: each must give what NumPy gives."""

import ml_dtypes
import numpy as np
import pytest
from backends.graphs import is_float
from backends.llvm.test_kernels import COMPUTED, Program
from primitives.cases import CASES

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.backends.llvm import machine
from msnb.core.errors import OperandError
from msnb.ir.graph import Const
from msnb.primitives import OPS

HALVES = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])


def natively(function, *args):
    return ms.jit(function, jit_level="O1")(*args)


def assert_same(actual, expected):
    assert actual.asnumpy().dtype == expected.dtype
    np.testing.assert_array_equal(actual.asnumpy().astype(float), expected.astype(float))


@HALVES
@np.errstate(all="ignore")
def test_every_number_is_widened_and_rounded_exactly(half, outcomes):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    assert_same(natively(lambda x: x.astype(ms.float32), Tensor(every)), every.astype(np.float32))
    ties = (every[:-1].astype(float) + every[1:].astype(float)) / 2
    for wide in np.float32, np.float64:
        near = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-7), [1e39, 65520, 1e-50]]).astype(
            wide
        )
        assert_same(natively(lambda x: x.astype(half), Tensor(near)), near.astype(half))
    assert outcomes == [True] * 3


@HALVES
def test_each_operation_rounds(half, outcomes):
    x, y = np.random.default_rng(0).normal(size=(2, 1001)).astype(half)
    assert_same(natively(lambda x, y: (x * y + x) / y - 3, Tensor(x), Tensor(y)), (x * y + x) / y - half(3))
    assert outcomes == [True]


@HALVES
def test_sums_do_not_stall(half, outcomes):
    x = Tensor(np.full((2, 40_960), 0.125, half))
    assert [each.tolist() for each in natively(lambda x: (x.sum(1), x @ x[0]), x)] == [[5120] * 2, [640] * 2]
    assert outcomes == [True]


@HALVES
def test_every_primitive(half, outcomes):
    for name in sorted(COMPUTED & CASES.keys()):
        case, program = CASES[name][0], Program()
        if not any(map(is_float, case.operands)) or OPS[name].several or name == "make_rows":
            continue
        inputs = [
            Const(each)
            if isinstance(each, int)
            else program.given(each.astype(half) if is_float(each) else each)
            for each in case.operands
        ]
        try:
            result = program.op(name, *inputs, **case.attrs)
        except OperandError:
            continue
        wide = program.op("cast", result, dtype="float32")
        program.check(wide, ulps=2 * ml_dtypes.finfo(half).eps.item() / np.finfo(np.float32).eps)
    assert len(outcomes) > 50


def test_a_processor_without_float16_leaves_it_to_numpy(monkeypatch, outcomes):
    monkeypatch.setattr(machine.load(), "has_float16", False)
    assert natively(lambda x: x * x + 1, Tensor([2, 3], ms.float16)).tolist() == [5, 10] and not outcomes


@pytest.mark.parametrize("shape", [(), (7,), (3, 8), (111, 301)])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "int64", "uint64"])
def test_random_numbers_are_numpys(shape, dtype, outcomes):
    program, distribution = Program(), "bits" if "int" in dtype else "uniform"
    key = program.given(np.array([2**63 - 25, 12345]))
    drawn = program.op("random", key, *shape, distribution=distribution, dtype=dtype)
    program.check(program.op("cast", drawn, dtype="float64") if "16" in dtype else drawn)
    assert outcomes == [True]


def test_a_step_with_dropout_is_one_native_call_and_drops_what_eager_mode_drops(outcomes):
    def losses(mode):
        ms.set_context(mode=mode, jit_level="O1")
        ms.set_seed(3)
        net = nn.SequentialCell(nn.Dense(5, 40), nn.Dropout(p=0.4), nn.Dense(40, 1))
        step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.01))
        step.set_train()
        return [step(ops.ones((6, 5)), ops.ones((6, 1))).item() for _ in range(4)]

    np.testing.assert_allclose(losses(ms.GRAPH_MODE), losses(ms.PYNATIVE_MODE), rtol=1e-5)
    assert outcomes == [True] * 4
