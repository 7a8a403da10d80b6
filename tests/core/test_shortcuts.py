"""A call that is made again and again skips the modes, and nobody can tell, except by the clock."""

import math

import numpy as np
import pytest
from ops import spellings
from ops.records import kit
from primitives.cases import CASES
from primitives.test_composites import USES

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops
from msnb.core import modes, shortcuts
from msnb.core.shortcuts import taking
from msnb.ops.sparse.lookups import lookup_rows
from msnb.primitives import OPS, Kind, Op
from msnb.primitives.composites import Composite
from msnb.primitives.elementwise import FLOATS, elementwise


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(taking, "AFTER", 0)
    shortcuts.forget()
    yield
    shortcuts.forget()


def bits(tree):
    if isinstance(tree, tuple | list):
        return [*map(bits, tree)]
    if isinstance(tree, RowTensor):
        return bits((tree.indices, tree.values))
    return (tree.dtype, tree.shape, tree.asnumpy().tobytes()) if isinstance(tree, Tensor) else tree


def assert_same_both_ways(action, monkeypatch):
    shortened = [action() for _ in range(2)][-1]
    shortcuts.forget()
    monkeypatch.setattr(taking, "AFTER", 10**9)
    assert bits(shortened) == bits(action())


def calls_in_full(action, monkeypatch):
    """The primitives that go through the modes, once the action is warm."""
    action(), action()
    seen, compute = [], modes.Run.compute
    monkeypatch.setattr(modes.Run, "compute", lambda *given: seen.append(given[1].name) or compute(*given))
    action()
    return seen


def is_float(operand):
    return isinstance(operand, Tensor) and operand.dtype in ms.dtype.float_


def with_gradients(function, operands):
    """Each float is also used before and after the call, so that the order of its gradient's sum shows."""
    positions = tuple(i for i, each in enumerate(operands) if is_float(each))

    def around(*given):
        before = [ops.sin(given[i]) for i in positions]
        return before, function(*given), [given[i] * 0.3 for i in positions]

    return ms.value_and_grad(around, positions)(*operands) if positions else function(*operands)


def is_plain(case):
    return all(isinstance(each, np.ndarray | int | float) for each in case.operands)


ON_TENSORS = [
    name
    for name in CASES
    if not OPS[name].effect and OPS[name].kind not in (Kind.SCALAR, Kind.STACK, Kind.DEVICE)
]


@pytest.mark.parametrize("name", ON_TENSORS)
def test_a_primitive_gives_the_same_bits(name, monkeypatch):
    def action():
        return [
            with_gradients(
                lambda *operands, attrs=case.attrs: OPS[name](*operands, **attrs),
                [Tensor(each) if isinstance(each, np.ndarray) else each for each in case.operands],
            )
            for case in filter(is_plain, CASES[name][:3])
        ]

    assert_same_both_ways(action, monkeypatch)


@pytest.mark.parametrize("name", USES)
def test_a_composite_gives_the_same_bits(name, monkeypatch):
    build, args = USES[name]
    action = (lambda: build()(*args)) if OPS[name].refs else lambda: with_gradients(build(), args)
    assert_same_both_ways(action, monkeypatch)


def has_shortcuts(function):
    while function is not None and getattr(function, "__globals__", None) is not vars(taking):
        function = getattr(function, "__wrapped__", None)
    return function is not None


SHORTENED = {each.name: each for each in kit.RECORDS.values() if has_shortcuts(spellings.find(each.name))}


def test_the_usual_functions_have_shortcuts():
    assert {"ops.mean", "ops.gelu", "ops.cross_entropy"} <= SHORTENED.keys()


@pytest.mark.parametrize("name", SHORTENED)
def test_a_function_gives_the_same_bits(name, monkeypatch):
    def action():
        return [
            with_gradients(
                lambda *tensors, case=case: spellings.run(
                    spellings.ways_to_call(record, case)[0], case, tensors
                ),
                spellings.tensors_of(case, floats),
            )
            for case in record.cases
            for floats in (np.float32, np.float16)
        ]

    record = SHORTENED[name]
    assert_same_both_ways(action, monkeypatch)


def training(optimizer=nn.Adam):
    ms.set_seed(0)
    net = nn.SequentialCell(
        nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(8, 3)
    )
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer(net.trainable_params()))
    x, labels = Tensor(np.random.default_rng(0).normal(size=(2, 1, 4, 4)), ms.float32), Tensor([2, 0])
    return lambda: (step.set_train()(x, labels), [*map(Tensor, net.get_parameters())])


def test_training_gives_the_same_bits(monkeypatch):
    assert_same_both_ways(lambda: [step() for step in [training()] * 3], monkeypatch)


def test_a_warm_step_computes_nothing_in_full(monkeypatch):
    assert calls_in_full(training(), monkeypatch) == []


def test_one_shortcut_serves_every_number(monkeypatch):
    x, scales = Tensor([1.0, 2.0]), iter([0.5, 1.5, 2.5, 4.0])
    assert calls_in_full(lambda: x * next(scales), monkeypatch) == []
    assert (x * next(scales)).tolist() == [4, 8]


def test_numbers_that_are_equal_but_not_the_same_are_told_apart():
    half, whole = Tensor([1.0], ms.float16), Tensor([3])
    for _ in range(3):
        assert [math.copysign(1, (half * zero).item()) for zero in (0.0, -0.0)] == [1, -1]
        assert [(whole * one).dtype for one in (1, 1.0, True)] == [ms.int64, ms.float32, ms.int64]
        assert [(half / 1024 * scale).item() for scale in (2.0, 2.0**17)] == [2**-9, 128]


def test_a_power_still_has_its_own_rule_for_each_exponent(monkeypatch):
    x = Tensor([0.0, 0.7, 3.1])
    powers = 0, 2, 3.5, Tensor(2.0)
    assert_same_both_ways(lambda: [ms.grad(lambda x, n=n: x**n)(x) for n in powers], monkeypatch)


def test_a_result_that_is_not_used_sends_back_no_nan():
    both = shortcuts.with_shortcuts(lambda x: (x * 2, ops.sqrt(x)))
    for _ in range(3):
        assert ms.grad(lambda x: both(x)[0])(Tensor([0.0, 4.0])).tolist() == [2, 2]
        assert ms.grad(lambda x: both(x)[1])(Tensor([1.0, 4.0])).tolist() == [0.5, 0.25]


def test_a_way_back_can_itself_be_differentiated():
    x = Tensor([0.5, 2.0])
    for _ in range(3):
        _, pullback = ms.vjp(lambda x: ops.sin(x) * x, x)
        slopes = ms.grad(lambda g, pullback=pullback: pullback(g)[0])(ops.ones(2))
        np.testing.assert_allclose(slopes.asnumpy(), [math.cos(t) * t + math.sin(t) for t in (0.5, 2)], 1e-6)


def test_rows_stay_rows_through_a_cast():
    for _ in range(3):
        rows = ms.grad(lambda table: lookup_rows(table.astype(ms.float64), Tensor([2])))(ops.ones((4, 1)))
        assert isinstance(rows, RowTensor) and rows.indices.tolist() == [2] and rows.dtype is ms.float32


def test_a_write_harms_no_value_that_a_shortcut_kept():
    def f(x):
        y = x * 1
        square = y * y
        y[0] = 100
        return square

    assert [ms.grad(f)(Tensor([3.0, 4.0])).tolist() for _ in range(3)] == [[6, 8]] * 3


def test_a_view_and_a_parameter_are_read_afresh():
    weight = Parameter(Tensor([[1.0], [2.0]]))
    row = weight[1]
    for value in 2, 4, 8:
        assert (row + weight).tolist() == [[1.5 * value], [2 * value]]
        weight *= 2


def test_errors_come_as_before():
    logits = ops.ones((2, 3))
    for _ in range(3):
        with pytest.raises(ValueError, match="cannot add"):
            logits + ops.ones(2)
        with pytest.raises(IndexError, match="7 is out of range"):
            ops.cross_entropy(logits, Tensor([0, 7]))


def test_numpy_stays_quiet():
    with np.errstate(all="raise"):
        for _ in range(3):
            assert ms.grad(lambda x: ops.log(x) - ops.log(x))(Tensor(0.0)).isnan()


def test_the_users_python_runs_on_every_call():
    ran = []
    noting = elementwise("noting", np.negative, lambda g, out, x: ran.append("rule") or -g, takes=FLOATS)
    whole = Composite("noting_twice", lambda x: ran.append("body") or noting(x), refs=0)
    try:
        for _ in range(3):
            ms.grad(whole)(Tensor(1.0))
    finally:
        del OPS["noting"], OPS["noting_twice"]
    assert ran == ["body", "rule"] * 3


def test_a_record_that_changes_loses_its_shortcuts(monkeypatch):
    slope = ms.grad(ops.sin)
    assert [slope(Tensor(0.0)).item() for _ in range(2)] == [1, 1]
    monkeypatch.setattr(OPS["sin"], "gradient", lambda wanted, g, out, x: [g * 5])
    assert slope(Tensor(0.0)).item() == 5


def test_a_subclass_of_a_record_does_not_go_round_its_operator():
    """`x * y` does not come through `__call__`, so that is not the place to change what it does."""
    assert [name for name, op in OPS.items() if type(op).__call__ is not Op.__call__] == ["to_tensor"]
