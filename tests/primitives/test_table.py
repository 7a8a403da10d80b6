"""Every primitive's record is checked against itself: type rule, kernel, generated code and derivatives."""

import importlib
import pkgutil

import numpy as np
import pytest
from primitives.cases import CASES, SYMMETRIC, WITHOUT_CASES, Ref, direction_for, symmetric

import msnb as ms
from msnb import Parameter, RowTensor, Tensor
from msnb.core.data import Rows, type_of
from msnb.core.record import Trait
from msnb.ir.types import OBJECT, STACK, RefType, TensorType, fits
from msnb.primitives import OPS, Kind

EVERY_CASE = [
    pytest.param(name, each, id=f"{name}-{i}") for name in CASES for i, each in enumerate(CASES[name])
]


def test_every_primitive_has_cases_or_a_reason():
    for package in ms.primitives, ms.ops, ms.compiler, ms.passes:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    primitives = [name for name, op in OPS.items() if op.kind is not Kind.COMPOSITE]
    assert sorted(primitives) == sorted([*CASES, *" ".join(WITHOUT_CASES).split()])


def is_float(operand):
    return isinstance(operand, np.ndarray) and operand.dtype.kind in "fc"


def as_data(operand, dtype):
    """What a kernel is given. Arrays are read-only, so a kernel that writes to one fails."""
    if isinstance(operand, Ref):
        return Parameter(as_data(operand.data, dtype))
    if isinstance(operand, Rows):
        return Rows(operand.indices, as_data(operand.values, dtype), operand.shape)
    if isinstance(operand, np.ndarray):
        dtype = np.promote_types(dtype, np.complex64) if np.iscomplexobj(operand) else dtype
        operand = operand.astype(dtype if is_float(operand) else operand.dtype)
        operand.flags.writeable = False
    return operand


def as_type(data, hide_sizes=False):
    if isinstance(data, Parameter):
        return RefType(type_of(data._data))
    if isinstance(data, np.ndarray) and hide_sizes:
        return TensorType(data.dtype, (None,) * data.ndim)
    return STACK if type(data) is tuple else type_of(data)


def results_of(op, result):
    return list(result) if op.several else [result]


@pytest.mark.parametrize("name, case", EVERY_CASE)
@np.errstate(all="ignore")
def test_type_rule_and_generated_code_agree_with_the_kernel(name, case):
    op = OPS[name]
    for dtype in np.float32, np.float64:
        data = [as_data(operand, dtype) for operand in case.operands]
        results = results_of(op, op.kernel(*data, **case.attrs))
        if op.type_rule is not None:
            check_types(op, data, case.attrs, [as_type(result) for result in results])
        # Generated code holds a 0-d tensor as an array or as one of NumPy's scalars.
        for given in data, [each[()] if isinstance(each, np.ndarray) else each for each in data]:
            generated = results_of(op, run_as_generated(op, given, case.attrs))
            assert list(map(as_type, generated)) == list(map(as_type, results))
            np.testing.assert_allclose(numbers_in(generated), numbers_in(results), rtol=1e-6)


def check_types(op, data, attrs, actual):
    def promised(operands):
        return results_of(op, op.type_rule(*operands, **attrs))

    exact = promised([each if type(each) in (bool, int, float, complex) else as_type(each) for each in data])
    assert all(map(fits, actual, exact)) and len(actual) == len(exact)
    if (
        not any(isinstance(each, np.ndarray) and each.dtype == bool for each in data)
        and op.name != "merge_rows"
    ):
        assert exact == actual  # only a mask or merging leaves a size to the data
    for position in range(op.name == "gather_rows", len(data)):  # a table's size must be known
        vague = [as_type(each, hide_sizes=i == position) for i, each in enumerate(data)]
        assert all(map(fits, actual, promised(vague)))


def run_as_generated(op, data, attrs):
    if op.code is None:
        return op.kernel(*data, **attrs)
    names = [f"x{i}" for i in range(len(data))]
    code = op.code.format(*names, all=", ".join(names), **{key: repr(value) for key, value in attrs.items()})
    return eval(code, {"np": np, **dict(zip(names, data))})


def numbers_in(data):
    if isinstance(data, tuple | list):
        return np.concatenate([np.zeros(0), *map(numbers_in, data)])
    return np.zeros(0) if as_type(data) is OBJECT else np.ravel(data).astype(complex)


# Gradients


def variables_of(case):
    found = [
        each.values if isinstance(each, Rows) else each.data if isinstance(each, Ref) else each
        for each in case.operands
    ]
    return {position: array for position, array in enumerate(found) if is_float(array)}


def dense(tensor):
    return tensor.to_dense() if isinstance(tensor, RowTensor) else tensor


def waves(tensor):
    """A number that depends on each element in its own way, and not linearly."""
    x = Tensor(dense(tensor))
    x = Tensor(ms.ops.view_as_real(x) if x.is_complex() else x, ms.float64).ravel()
    return (x * 0.3 + ms.ops.arange(x.size)).sin().sum()


def loss_of(name, case):
    positions = list(variables_of(case))

    def loss(*variables):
        operands = list(case.operands)
        for position, x in zip(positions, variables):
            was = operands[position]
            x = symmetric(x) if name in SYMMETRIC else x
            operands[position] = RowTensor(was.indices, x, was.shape) if isinstance(was, Rows) else x
        result = OPS[name](*operands, **case.attrs)
        return sum([waves(each) for each in results_of(OPS[name], result)])

    return loss


def gradient_of(function, variables):
    if isinstance(variables[0], Parameter):
        return ms.grad(function, None, weights=variables)
    return ms.grad(function, tuple(range(len(variables))))


def gradients_as_tuple(gradients):
    return gradients if isinstance(gradients, tuple) else (gradients,)


def slope_of(loss, variables):
    """A number made of all the first derivatives. Its gradient holds the second ones."""

    def slope(*given):
        return sum([waves(each) for each in gradients_as_tuple(gradient_of(loss, variables)(*given))])

    return slope


def has_gradient_to_check(name, case):
    return case.is_smooth and variables_of(case)


@pytest.mark.parametrize("name, case", [each for each in EVERY_CASE if has_gradient_to_check(*each.values)])
def test_gradient_and_tangent_agree_with_finite_differences(name, case, always_native):
    arrays, make = list(variables_of(case).values()), Parameter if OPS[name].refs else Tensor
    ms.set_context(verify_passes=False)  # the passes have tests of their own, and this one is long enough
    variables, loss = [make(array) for array in arrays], loss_of(name, case)
    for function in (loss, slope_of(loss, variables))[: 2 if OPS[name].gradient else 1]:
        steps = [direction_for(array, np.random.default_rng(i)) for i, array in enumerate(arrays)]
        expected = [finite_difference(function, variables, i, step) for i, step in enumerate(steps)]
        is_compiled_too = function is loss or case is CASES[name][0]  # which is slow, and uses the same rules
        for version in [function, ms.jit(function, jit_level="O1")][: 1 + is_compiled_too]:
            gradients = [
                dense(each).asnumpy()
                for each in gradients_as_tuple(gradient_of(version, variables)(*variables))
            ]
            assert list(map(type_of, gradients)) == list(map(type_of, arrays))
            actual = [np.vdot(gradient, step).real for gradient, step in zip(gradients, steps)]
            np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-7)
        # Forward mode uses other rules, and must agree with the gradient to rounding.
        along = ms.jvp(function, variables, steps)[1].item()
        np.testing.assert_allclose(along, sum(actual), rtol=1e-9, atol=1e-11)


def is_complex(case):
    return any(map(np.iscomplexobj, variables_of(case).values()))


def first_cases(name):
    """The first of all, and the first with complex numbers."""
    return [CASES[name][0], *[each for each in CASES[name][1:] if is_complex(each)][:1]]


@pytest.mark.parametrize(
    "name, case",
    [
        pytest.param(name, case, id=f"{name}-{i}")
        for name in CASES
        for i, case in enumerate(first_cases(name))
        if OPS[name].gradient and has_gradient_to_check(name, case)
    ],
)
def test_taylor_mode_and_batched_tangents_agree_with_forward_mode(name, case):
    arrays, make = list(variables_of(case).values()), Parameter if OPS[name].refs else Tensor
    variables, loss = [make(array) for array in arrays], loss_of(name, case)
    steps = [direction_for(array, np.random.default_rng(i)) for i, array in enumerate(arrays)]

    def slope(*given):
        return ms.jvp(loss, given, steps)[1]

    first, second = (each.item() for each in ms.jvp(slope, variables, steps))
    series = ms.ops.jet(loss, variables, [np.stack([step, 0 * step]) for step in steps])[1]
    np.testing.assert_allclose(series, [first, second], rtol=1e-9, atol=1e-11)
    if is_complex(case):  # which has no one Jacobian
        return
    columns = ms.jacfwd(ms.jit(loss, jit_level="O0"), tuple(range(len(variables))))(*variables)
    total = sum((each.asnumpy() * step).sum() for each, step in zip(gradients_as_tuple(columns), steps))
    np.testing.assert_allclose(total, first, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", [name for name in CASES if any(map(variables_of, CASES[name]))])
def test_a_primitive_is_checked_on_complex_numbers_or_refuses_them(name):
    op, case = OPS[name], next(filter(variables_of, CASES[name]))
    only_moves = op.linear or op.refs or op.kind is Kind.STACK or Trait.IDENTITY in op.traits
    if (
        any(map(is_complex, CASES[name]))
        or only_moves
        or name in ("dim", "to_number", "row_indices", "distinct_rows")
    ):
        return
    with pytest.raises(TypeError, match="complex"):
        op(*(Tensor(each + 1j) if is_float(each) else each for each in case.operands), **case.attrs)


def finite_difference(function, variables, position, step, h=1e-6):
    variable, values = variables[position], []
    start = variable.asnumpy()
    for offset in h, -h, 0:
        variable.assign_value(np.asarray(start + offset * step))
        values.append(float(function(*variables)) if offset else None)
    return (values[0] - values[1]) / (2 * h)
