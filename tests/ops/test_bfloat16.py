"""bfloat16 works wherever float16 does. Values are held to float64's, on operands that all three hold."""

import numpy as np
import pytest
from ops.records import kit
from ops.records.kit import RECORDS, leaves
from ops.spellings import run, tensors_of, ways_to_call

import msnb as ms
from msnb import Parameter, Tensor, amp, nn, ops


def is_float(thing):
    return isinstance(thing, Tensor) and ms.dtype.is_float(thing.dtype)


def outcome(record, case, dtype):
    """The results, and for a smooth case the gradients too."""
    way = ways_to_call(record, case)[0]
    tensors = [
        type(each)(each.astype(ms.bfloat16).astype(dtype)) if is_float(each) else each
        for each in tensors_of(case)
    ]

    def results(*given):
        ms.set_seed(0)
        return [each for each in leaves(run(way, case, list(given))) if isinstance(each, Tensor)]

    def loss(*given):
        return sum((each.double().sum() for each in results(*given) if is_float(each)), Tensor(0.0))

    positions = kit.variable_positions(case) if case.is_smooth else ()
    return [*results(*tensors), *(leaves(ms.grad(loss, positions)(*tensors)) if positions else ())]


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.cases])
def test_an_operation_takes_bfloat16_as_it_does_float16(name):
    record = RECORDS[name]
    for case in [case for case in record.cases if any(map(is_float, tensors_of(case)))][:2]:
        try:
            halves, exact = outcome(record, case, ms.float16), outcome(record, case, ms.float64)
        except (TypeError, ValueError):
            continue
        for found, half, wide in zip(outcome(record, case, ms.bfloat16), halves, exact, strict=True):
            assert found.dtype is half.dtype or (found.dtype, half.dtype) == (ms.bfloat16, ms.float16)
            found, half, wide = (np.array(each.tolist(), complex) for each in (found, half, wide))
            size = np.abs(wide[np.isfinite(wide)]).max(initial=1)
            if not record.holds and np.allclose(half, wide, 0, size * 2**-9):
                np.testing.assert_allclose(found, wide, 0, size * 2**-4)


@pytest.mark.parametrize(
    ("other", "dtype"),
    [(2.5, ms.bfloat16), (Tensor([1]), ms.bfloat16), (Tensor([1], ms.float16), ms.float32),
     (Tensor([1.0]), ms.float32)],
)  # fmt: skip
def test_it_promotes_as_in_mindspore(other, dtype):
    x = Tensor([1.5], ms.bfloat16)
    assert (x + other).dtype is dtype is ms.jit(ops.mul)(x, other).dtype
    assert str(x.dtype) == "BFloat16"


@pytest.mark.parametrize("level", [None, "O0", "O1"])
def test_long_sums_do_not_stall(level):
    """A bfloat16 total stops moving after 256 ones."""

    def totals(x):
        looked_up = ms.grad(lambda table: table[ops.zeros(4096, ms.int32)].sum())(x[0])
        pooled = ops.avg_pool2d(x.reshape(1, 1, 64, 128), (64, 128))
        return x.sum(0)[0], x.cumsum(0)[-1, 0], (x.T @ x)[0, 0], looked_up[0], pooled.sum() * 4096

    found = (totals if level is None else ms.jit(totals, jit_level=level))(ops.ones((4096, 2), ms.bfloat16))
    assert [(each.dtype, each.item()) for each in found] == [(ms.bfloat16, 4096)] * 5


def test_uniform_draws_stay_below_one():
    draws = ops.rand(10_000, dtype=ms.bfloat16)
    assert draws.max().item() == 255 / 256 and abs(draws.float().mean().item() - 0.5) < 0.02


def test_every_value_survives_ir_text():
    every = Tensor(np.arange(0, 2**16, 7, dtype=np.uint16).view("bfloat16"))
    text = str(ms.explain(lambda x: ops.concat([x, every]), every[:0]).stages["parse"])
    np.testing.assert_array_equal(ms.from_ir(text)(every[:0]).float().asnumpy(), every.float().asnumpy())


def test_amp_computes_in_it_and_keeps_the_weights(mode):
    """It has no 257, and holds 1e30, which float16 does not."""
    net = amp.auto_mixed_precision(nn.Dense(1, 1, "ones", has_bias=False), "O1", ms.bfloat16)
    y = net(Tensor([[257.0], [2.0**100]]))
    assert (y.dtype, net.weight.dtype, y.tolist()) == (ms.float32, ms.float32, [[256], [2**100]])


def test_an_optimizer_keeps_its_state_in_float32(mode):
    weight = Parameter(Tensor([1.0], ms.bfloat16), "w")
    optimizer = nn.Adam([weight], 0.25)
    optimizer((Tensor([1e-3], ms.bfloat16),))
    assert (weight.dtype, weight.item(), optimizer.moment2[0].dtype) == (ms.bfloat16, 0.75, ms.float32)
