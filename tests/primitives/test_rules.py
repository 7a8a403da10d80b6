"""Each primitive's forward rule against finite differences, and its batching rule against a loop."""

import itertools

import numpy as np
import pytest
from primitives.cases import CASES, SYMMETRIC, Ref, direction_for, symmetric

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, ops
from msnb.core.data import Rows
from msnb.core.record import Trait, flops
from msnb.core.rules.batching import by_loop
from msnb.primitives import OPS, Kind

WIDE = np.float64, np.complex128


def parts_of(op, result):
    return list(result) if op.several else [result]


def numbers(operand):
    return (
        operand.values if isinstance(operand, Rows) else operand.data if isinstance(operand, Ref) else operand
    )


def can_change(operand):
    return isinstance(numbers(operand), np.ndarray) and numbers(operand).dtype in WIDE


def as_operand(operand, change=None):
    data = numbers(operand) if change is None else np.asarray(numbers(operand) + change)
    if isinstance(operand, Rows):
        return RowTensor(Tensor(operand.indices), Tensor(data), operand.shape)
    return (
        Parameter(data)
        if isinstance(operand, Ref)
        else Tensor(data)
        if isinstance(data, np.ndarray)
        else data
    )


def values_of(result):
    return (result.values if isinstance(result, RowTensor) else result).asnumpy()


SMOOTH = [
    name
    for name, cases in CASES.items()
    if any(c.is_smooth and any(map(can_change, c.operands)) for c in cases)
]


@pytest.mark.parametrize("name", [name for name in SMOOTH if OPS[name].gradient])
def test_the_forward_rule_agrees_with_finite_differences(name, h=1e-6):
    op, random = OPS[name], np.random.default_rng(0)
    for case in (each for each in CASES[name] if each.is_smooth):
        given = [*map(symmetric, case.operands)] if name in SYMMETRIC else case.operands
        free = [at for at, each in enumerate(given) if can_change(each)]
        operands = [*map(as_operand, given)]
        out = op(*operands, **case.attrs)
        if not all(values_of(each).dtype in WIDE for each in parts_of(op, out)):
            continue  # a cast to integers: it passes a change on, where finite differences see steps
        for changing in {tuple(free), *((at,) for at in free)}:
            steps = {at: direction_for(numbers(given[at]), random) for at in changing}
            steps = {at: symmetric(step) if name in SYMMETRIC else step for at, step in steps.items()}
            above, below = (
                op(
                    *(as_operand(x, by * steps[at] if at in steps else None) for at, x in enumerate(given)),
                    **case.attrs,
                )
                for by in (h, -h)
            )
            tangents = [Tensor(steps[at]) if at in steps else None for at in range(len(given))]
            actual = op.push_forward(tangents, out, operands, case.attrs)
            for tangent, high, low in zip(
                *(parts_of(op, each) for each in (actual, above, below)), strict=True
            ):
                expected = (values_of(high) - values_of(low)) / (2 * h)
                got = np.zeros_like(expected) if tangent is None else tangent.asnumpy()
                np.testing.assert_allclose(got, expected, rtol=2e-5, atol=1e-7, strict=True)


def test_a_write_gives_the_parameters_tangent_and_not_the_values():
    p, x = Parameter(Tensor(2.0)), Tensor(3.0)
    assign = OPS["Assign"]
    assert assign.push_forward([None, Tensor(1.0)], assign(p, x), [p, x], {}) is None
    assert assign.push_forward([Tensor(5.0), Tensor(1.0)], assign(p, x), [p, x], {}).item() == 5


def test_a_tangent_is_cast_with_its_value():
    x, cast = Tensor([1.0, 2.0]), OPS["cast"]
    tangent = cast.push_forward([Tensor([0.5, 4.0])], cast(x, dtype="float16"), [x], {"dtype": "float16"})
    assert (tangent.dtype, tangent.tolist()) == (ms.float16, [0.5, 4])


# Batching

LOOPS = {
    "random",
    "iota",
    "Load",
    "which_parameter",
    "custom_grad",
    "make_rows",
    "row_indices",
    "row_values",
    "rows_to_dense",
    "merge_rows",
    "distinct_rows",
}
SIZE = 3


def test_only_what_has_no_room_for_a_batch_takes_a_loop():
    on_tensors = [
        op
        for op in OPS.values()
        if op.kind not in (Kind.SCALAR, Kind.STACK, Kind.LIST) and not op.effect.is_visible
    ]
    assert {op.name for op in on_tensors if op.batch is by_loop} - {
        "primitive",
        "stateful_primitive",
    } == LOOPS


def examples_of(name, array, position):
    """Different ones that are all valid: floats are scaled, and anything else goes round."""
    if array.dtype in WIDE:
        array = symmetric(array) if name in SYMMETRIC else array
        return np.stack([array * (1 - 0.05 * n) for n in range(SIZE)])
    is_fixed = "maxima" in name and position  # the maxima belong to those very images
    return np.stack([np.roll(array, 0 if is_fixed else n).reshape(array.shape) for n in range(SIZE)])


@pytest.mark.parametrize("name", [name for name in CASES if OPS[name].batch not in (by_loop, None)])
def test_the_batching_rule_agrees_with_a_loop(name):
    op = OPS[name]
    for case in CASES[name][:2] if op.kind is Kind.ELEMENTWISE else CASES[name]:
        stacks = {
            at: examples_of(name, x, at) for at, x in enumerate(case.operands) if isinstance(x, np.ndarray)
        }
        others = [*map(as_operand, case.operands)]

        def apply(*tensors, stacks=stacks, others=others, case=case):
            given = dict(zip(stacks, tensors))
            return parts_of(op, op(*[given.get(at, x) for at, x in enumerate(others)], **case.attrs))

        masks = [op.kind is Kind.INDEX and each.dtype == bool for each in stacks.values()]
        choices = [axes for axes in itertools.product((0, None), repeat=len(stacks)) if 0 in axes]
        for axes in choices[:1] if op.kind is Kind.ELEMENTWISE and len(stacks) < 3 else choices:
            pairs = [*zip(stacks.values(), axes)]
            rows = [apply(*(Tensor(x[0 if axis is None else n]) for x, axis in pairs)) for n in range(SIZE)]
            args, mapped = [Tensor(x[0] if axis is None else x) for x, axis in pairs], ms.vmap(apply, axes)
            compiled = ms.jit(mapped)
            for actual, column in zip(compiled(*args), zip(*rows), strict=True):
                expected = np.stack([Tensor(each).asnumpy() for each in column])
                np.testing.assert_allclose(actual.asnumpy(), expected, rtol=1e-9, atol=1e-12, strict=True)
            has_own_mask = any(is_mask and axis == 0 for is_mask, axis in zip(masks, axes))
            assert has_own_mask or "loop" not in {node.op for node in ms.explain(mapped, *args).graph.nodes()}


MASK = np.array([True, False, True])


@pytest.mark.parametrize(
    "key",
    [
        (MASK,),
        (..., MASK),
        (MASK, ..., 1),
        (None, 1, slice(None), MASK),
        (np.arange(12).reshape(3, 4) % 5 < 2,),
    ],
)
def test_a_mask_that_all_examples_share_takes_no_loop(key):
    def read_and_write(x, scale):
        y = x * 1
        y[key] = scale
        return x[key], y, x[key].sum() * scale

    random = np.random.default_rng(0)
    x, scale = random.normal(size=(5, 3, 4, 3)), random.normal(size=5)
    mapped, args = ms.vmap(read_and_write), (Tensor(x), Tensor(scale))
    for actual, column in zip(ms.jit(mapped)(*args), zip(*map(read_and_write, x, scale)), strict=True):
        np.testing.assert_allclose(actual.asnumpy(), np.stack(column), strict=True)
    assert "loop" not in {node.op for node in ms.explain(mapped, *args).graph.nodes()}
    selected = np.zeros(x.shape[1:])
    selected[key] = 1
    slopes = ms.jit(ms.grad(lambda x: mapped(x, args[1])[2].sum()))(args[0])
    np.testing.assert_allclose(slopes.asnumpy(), scale[:, None, None, None] * selected)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("count", [0, 1, 4, 7])
def test_each_example_searches_its_own_vector(side, count):
    random, pool = np.random.default_rng(count), [-np.inf, 0, 1, 1, 2, np.inf, np.nan]
    ordered, values = np.sort(random.choice(pool, (20, count))), random.choice(pool, (20, 6))
    search = ms.jit(ms.vmap(lambda a, v: OPS["searchsorted"](a, v, side=side)))
    expected = [np.searchsorted(a, v, side).tolist() for a, v in zip(ordered, values)]
    assert search(Tensor(ordered), Tensor(values)).tolist() == expected


def small_net(x, w):
    return (ops.max_pool2d(ops.conv2d(x, w, pad_mode="same", groups=2).tanh(), 2) ** 2).sum()


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize("level", ["O0", "O1"])
def test_a_convolutions_gradients_for_each_example_take_no_loop(axes, level, always_native):
    random = np.random.default_rng(0)
    shapes = [(2, 4, 6, 6), (6, 2, 3, 3)]
    args = [
        Tensor(random.normal(size=(SIZE,) * (axis == 0) + shape) / 4) for shape, axis in zip(shapes, axes)
    ]
    mapped = ms.vmap(ms.grad(small_net, (0, 1)), axes)
    for actual, expected in zip(ms.jit(mapped, jit_level=level)(*args), mapped(*args), strict=True):
        np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), atol=1e-10)  # eagerly it is a loop
    assert "loop" not in {node.op for node in ms.explain(mapped, *args).graph.nodes()}


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_a_convolution_over_a_batch_of_unknown_size(axes):
    random, shapes = np.random.default_rng(0), [(2, 4, 6, 6), (6, 2, 3, 3)]
    signature = [
        Tensor(shape=(None,) * (axis == 0) + shape, dtype=ms.float64) for shape, axis in zip(shapes, axes)
    ]
    mapped = ms.vmap(ms.value_and_grad(small_net, 1), axes)
    compiled = ms.jit(mapped, input_signature=signature)
    for size in 1, 3:
        args = [
            Tensor(random.normal(size=(size,) * (axis == 0) + shape) / 4) for shape, axis in zip(shapes, axes)
        ]
        for actual, expected in zip(compiled(*args), mapped(*args), strict=True):
            np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), atol=1e-10)


@pytest.mark.parametrize(
    "function, shapes, expected",
    [
        (lambda x, y: x * y, [(3, 1), (4,)], 12),
        (lambda x: x.sum(0), [(3, 4)], 12),
        (lambda x: x.T, [(3, 4)], 0),
        (lambda a, b: a @ b, [(5, 2, 3), (3, 4)], 2 * 5 * 2 * 3 * 4),
        (lambda x, w: ops.conv2d(x, w), [(2, 3, 6, 6), (5, 3, 3, 3)], 2 * (2 * 5 * 4 * 4) * (3 * 3 * 3)),
    ],
)
def test_costs(function, shapes, expected):
    graph = ms.explain(function, *(Tensor(np.ones(shape)) for shape in shapes)).graph
    assert sum(map(flops, graph.nodes())) == expected


@pytest.mark.parametrize("name", [name for name in CASES if OPS[name].traits and not OPS[name].refs])
def test_the_kernel_has_the_traits_that_the_record_claims(name):
    op = OPS[name]
    for operands, attrs, _ in CASES[name]:
        if name in SYMMETRIC:
            operands = [*map(symmetric, operands)]
        result = op.kernel(*operands, **attrs)
        if Trait.COMMUTATIVE in op.traits:
            rounding = 1e-6 * np.iscomplexobj(result)  # a fused multiply-add rounds only one of two products
            np.testing.assert_allclose(op.kernel(*operands[::-1], **attrs), result, rounding, strict=True)
        if Trait.IDENTITY in op.traits:
            assert result is operands[0]
        if Trait.RESTRIDES in op.traits and (len(operands) == 1 or Trait.SIZED in op.traits):
            assert result.size <= 1 or np.shares_memory(result, operands[0])
        if Trait.SIZED in op.traits:
            assert all(size in (actual, -1) for size, actual in zip(operands[1:], result.shape, strict=True))
