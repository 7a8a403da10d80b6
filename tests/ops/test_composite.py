import pytest

import msnb as ms
from msnb import Parameter, ParameterTuple, RowTensor, Tensor, nn, ops


class Call(nn.Cell):
    def construct(self, function, *args):
        return function(*args)


def test_dispatch_takes_the_closest_type_and_sees_later_bodies(mode):
    kind, net = ops.MultitypeFuncGraph("kind"), Call()
    for name in ("Bool", "Number", "Tensor", "RowTensor", "Tuple"):
        kind.register(name)(lambda value, name=name: name)
    rows = RowTensor(Tensor([0]), Tensor([[1.0]]), (2, 1))
    values = (True, 2.5, Tensor(1), Parameter(1.0), rows, (1,))
    assert net(ops.Map(kind), values) == ("Bool", "Number", "Tensor", "Tensor", "RowTensor", "Tuple")
    assert net(kind, 2.5) == "Number"
    kind.register(ms.dtype.float_)(lambda value: "Float")
    assert net(kind, 2.5) == "Float"
    with pytest.raises(ValueError, match=r"`kind` has no body for \(str\)"):
        net(kind, "text")


def test_parameters_stay_references_through_partial_and_map(mode):
    step = ops.MultitypeFuncGraph("step")

    @step.register("Tensor", "Tensor", "Tensor")
    def _(total, parameter, x):
        total += 1
        if x > 0:
            ops.assign_add(parameter, x * total)
        return parameter * 1

    total, parameters = Parameter(0.0), ParameterTuple([Parameter(1.0), Parameter(2.0)])

    def f(xs):
        return ops.Map(reverse=True)(ops.Partial()(step, total), parameters, xs)

    assert [each.item() for each in Call()(f, (Tensor(10.0), Tensor(100.0)))] == [21, 102]
    assert [each.item() for each in (total, *parameters)] == [2, 21, 102]


def test_hyper_map_keeps_the_structure(mode):
    def f(x):
        result = ops.HyperMap()(lambda a, b: a * b, [x, (2, {"k": x})], [3, (4, {"k": x})])
        result.append(None)
        return result

    first, (second, third), last = Call()(f, Tensor(5))
    assert (first.item(), second, third["k"].item(), last) == (15, 8, 25, None)
    with pytest.raises(ValueError, match="2 items and 1 items"):
        Call()(ops.hyper_add, (1, 2), (1,))


def test_steering_gradients(mode):
    def f(x):
        (cut,), halved = ops.StopGradient()([x * x]), ops.InsertGradientOf(lambda g: g / 2)(x)
        return ops.depend(cut + 10 * halved, x)

    assert ms.grad(f)(Tensor(3.0)).item() == 5


def test_switch_and_hook(mode):
    def f(x):
        return ops.switch(x > 0, ops.square, ops.neg)(ops.HookBackward(lambda g: (g[0] * 10,))(x))

    assert [ms.grad(f)(Tensor(x)).item() for x in (3.0, -3.0)] == [60, -10]


def test_constexpr_and_jit_class(mode):
    @ms.constexpr
    def reversed_axes(shape):
        if not shape:
            raise ValueError("needs an axis")
        return tuple(range(len(shape)))[::-1]

    @ms.jit_class
    class Flip:
        def apply(self, x):
            return x.transpose(reversed_axes(x.shape))

    assert Call()(Flip().apply, Tensor([[1, 2]])).tolist() == [[1], [2]]
    with pytest.raises(ValueError, match="needs an axis"):
        Call()(Flip().apply, Tensor(1))
    with pytest.raises(TypeError, match="is a Cell"):
        ms.jit_class(Call)


def test_print_shows_a_parameter_as_it_is_then(mode, capsys):
    p = Parameter(Tensor(1, ms.int32))

    def f():
        ops.Print()("p:", p)
        ops.assign_add(p, 1)

    net = Call()
    net(f), net(f)
    lines = ["p:\nTensor(shape=[], dtype=Int32, value=1)\n", "p:\nTensor(shape=[], dtype=Int32, value=2)\n"]
    assert capsys.readouterr().out == "".join(lines)
