"""Transforms, operations on functions, and the bases of users' primitives."""

import functools
import importlib

import numpy as np
from ops.records.kit import (
    case,
    i,
    made,
    record,
    same,
    v,
    w,
    x,
    y,
)


def cube(x):
    return x * x * x


def times(x, y):
    return x * y


def slope(function, x):
    return library().grad(function)(x)


@functools.cache
def library():
    """msnb, which the peers do not have."""
    return importlib.import_module("msnb")


class Scale:
    factor = 3


def by_type(cls, x):
    function = cls("by_type")
    function.register("Tensor")(lambda x: -x)
    function.register("Number")(lambda n: n * 2)
    return function(x), function(3)


# Compiled code finds these made already, since each case is run eagerly first.


@functools.cache
def with_own_gradient(mark):
    function = mark(cube)
    function.defbwd(lambda x, out, dout: (dout * 5,))
    return function


def doubling_class(base):
    class Double(base):
        def infer_shape(self, shape):
            return shape

        def infer_dtype(self, dtype):
            return dtype

        def vm_impl(self, x):
            return x.asnumpy() * 2

    return Double


@functools.cache
def doubling(base):
    return doubling_class(base)()


@functools.cache
def registered_gradient(registry):
    cls = doubling_class(library().ops.Primitive)
    registry.register(cls)(lambda self: lambda x, out, dout: (dout * 5,))
    return cls()


@functools.cache
def registered_kernel(registry):
    cls = doubling_class(library().ops.Primitive)
    del cls.vm_impl
    registry.register(cls)(lambda self: lambda x: x.asnumpy() * 2)
    return cls()


@functools.cache
def with_setting(register):
    class Scaling(library().ops.Primitive):
        @register
        def __init__(self, factor=2): ...

    return Scaling(3)


record("ops.MultitypeFuncGraph", case(x).through(by_type), like=lambda x: (-x, 6))
record(
    "ops.Map",
    case(x, v).through(lambda cls, x, v: cls()(times, (x, v), (v, 2))),
    like=lambda x, v: (x * v, v * 2),
)
record(
    "ops.HyperMap", case(x, v).through(lambda cls, x, v: cls(cube)((x, [v]))), like=lambda x, v: (x**3, v**3)
)
record("ops.hyper_add", case((x, [v]), (y, [w])), like=lambda *_: (x + y, v + w))
record("ops.partial", case(x, v).through(lambda f, x, v: made(f)(times, x)(v)), like=np.multiply)
record("ops.stop_gradient", case(x).rough(), case((x, v)).rough(), like=same)
record("ops.depend", case(x, v), like=lambda x, v: x, shares="operand")
record("ops.switch", case(np.array(False), x, y).unbatched(), like=np.where, shares="operand")
record("ops.print_", case(i).through(lambda f, i: i + (made(f)("text", i) is None)), like=lambda i: i + 1)
record(
    "ops.InsertGradientOf",
    case(x).through(lambda cls, x: slope(lambda x: cls(cube)(x) * 2, x)),
    like=lambda x: x * 0 + 8,
)
record(
    "ops.HookBackward",
    case(x).through(lambda cls, x: slope(lambda x: cls(lambda g: (g[0] * 3,))(x) * 2, x)),
    like=lambda x: x * 0 + 6,
)
record("ops.constexpr", case(x).through(lambda mark, x: x * mark(cube)(2)), like=lambda x: x * 8)
record("ops.jit_class", case(x).through(lambda mark, x: x * mark(Scale)().factor), like=lambda x: x * 3)
record(
    "ops.bprop_getters",
    case(x).through(lambda registry, x: slope(registered_gradient(registry), x)),
    like=lambda x: x * 0 + 5,
)
record(
    "ops.vm_impl_registry",
    case(x).through(lambda registry, x: registered_kernel(registry)(x)).rough(),
    like=lambda x: x * 2,
)
record(
    "ops.GradOperation",
    case(x, y).through(lambda cls, x, y: cls(get_all=True)(times)(x, y)),
    like=lambda x, y: (y, x),
)
record("ops.grad", case(x).through(lambda grad, x: grad(cube)(x)), like=lambda x: 3 * x**2)
record("ops.value_and_grad", case(x).through(lambda both, x: both(cube)(x)), like=lambda x: (x**3, 3 * x**2))
record(
    "ops.custom_vjp",
    case(x).through(lambda mark, x: slope(with_own_gradient(mark), x)),
    like=lambda x: x * 0 + 5,
)
record(
    "ops.get_grad",
    case(x, y).through(lambda get, x, y: get(((0, x), (1, y)), 1)),
    like=lambda x, y: y,
    shares="operand",
)
record(
    "ops.derivative",
    case(x).through(lambda derivative, x: derivative(cube, x, 2)),
    like=lambda x: (x**3, 6 * x),
)
record(
    "ops.jet",
    case(x, y).through(lambda jet, x, y: jet(cube, x, np.stack([y, x]))),
    like=lambda x, y: (x**3, np.stack([3 * x**2 * y, 6 * x * y**2 + 3 * x**3])),
)
record("ops.jacfwd", case(v).through(lambda jacobian, v: jacobian(cube)(v)), like=lambda v: np.diag(3 * v**2))
record("ops.jacrev", case(v).through(lambda jacobian, v: jacobian(cube)(v)), like=lambda v: np.diag(3 * v**2))
record(
    "ops.jvp", case(x, y).through(lambda jvp, x, y: jvp(cube, x, y)), like=lambda x, y: (x**3, 3 * x**2 * y)
)
record(
    "ops.linearize",
    case(x, y).through(lambda linearize, x, y: linearize(cube, x)[1](y)),
    like=lambda x, y: 3 * x**2 * y,
)
record("ops.vjp", case(x, y).through(lambda vjp, x, y: vjp(cube, x)[1](y)), like=lambda x, y: 3 * x**2 * y)
record(
    "ops.vmap",
    case(x, y).through(lambda vmap, x, y: vmap(lambda a, b: a @ b)(x, y)),
    like=lambda x, y: (x * y).sum(1),
)
record("ops.Primitive", case(x).through(lambda base, x: doubling(base)(x)).rough(), like=lambda x: x * 2)
record(
    "ops.PrimitiveWithCheck", case(x).through(lambda base, x: doubling(base)(x)).rough(), like=lambda x: x * 2
)
record(
    "ops.PrimitiveWithInfer", case(x).through(lambda base, x: doubling(base)(x)).rough(), like=lambda x: x * 2
)
record(
    "ops.prim_attr_register",
    case(x).through(lambda register, x: x * with_setting(register).attrs["factor"]),
    like=lambda x: x * 3,
)

record(
    "ops.WhileLoop",
    case(x).through(lambda cls, x: cls()(lambda v: v[0] < 2, lambda v: (v[0] + 1, v[1] * x), (0, x))[1]),
    like=lambda x: x**3,
)
record(
    "ops.ForiLoop",
    case(x).through(lambda cls, x: cls()(1, 4, lambda i, total: total + i * x * x, x)),
    case(x).through(lambda cls, x: cls()(1, 4, lambda i, total: total + i * x * x, x, unroll=False)),
    like=lambda x: x + 6 * x * x,
)
record(
    "ops.Scan",
    case(v).through(lambda cls, v: sum(cls()(lambda total, x: (total + x, total * x), 0.0, v)[1])),
    like=lambda v: (v.sum() ** 2 - (v * v).sum()) / 2,
)
for plugin in ("Scalar", "Tensor", "Histogram", "Image"):  # test_summaries.py looks at what they record
    record(
        f"ops.{plugin}Summary",
        case(i).through(lambda cls, i: i + (cls()("name", i) is None)),
        like=lambda i: i + 1,
    )


def slope_with_hook(register, x):
    def function(x):
        y = x * 3
        register(y, cube)
        return y * 2

    return slope(function, x)


record("Tensor.register_hook", case(x).through(slope_with_hook), like=lambda x: x * 0 + 24)
record("Tensor.data", case(x).through(lambda _, x: slope(lambda x: x * x.data, x)).rough(), like=same)
record(
    "Tensor.set_dtype",
    case().through(lambda f: f(library().Tensor([1.5]), library().int8) == library().int8),
    like=lambda: True,
)
record(
    "ops.Custom",
    case(x)
    .through(lambda cls, x: cls(np.square, same, same, "pyfunc", lambda x, out, g: (2 * x * g,))(x))
    .known_sizes(),
    like=np.square,
)
record(
    "ops.PyFunc",
    case(i)
    .through(lambda cls, i: cls(np.negative, ["i4"], [(-1, -1)], ["i4"], [(-1, -1)], False)((i,)))
    .unbatched(),
    like=np.negative,
)
record("ops.Morph", case(x).through(lambda cls, x: cls(cube, same, same)(x)), like=cube)
