import numpy as np
import pytest
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops
from msnb.ops import validator
from msnb.ops.validator import Rel

X = np.array([0.5, -1.0, 2.0])


class Net(nn.Cell):
    def __init__(self, operation):
        super().__init__()
        self.operation = operation

    def construct(self, *args):
        return self.operation(*args)


class Shapeless(ops.PrimitiveWithInfer):
    @ops.prim_attr_register
    def __init__(self, factor=2.0):
        validator.check_number_range("factor", factor, 0, 10, Rel.INC_RIGHT, self.name)

    def infer_shape(self, x):
        return x

    def infer_dtype(self, x):
        validator.check_tensor_type_same({"x": x}, ms.dtype.float_type, self.name)
        return x


class Scale(Shapeless):
    def vm_impl(self, x):
        return Tensor(x.asnumpy() * self.factor)

    def get_bprop(self):
        return lambda x, out, dout: (self(dout),)


def test_kernel_gradient_and_attributes(mode):
    scale = Scale(3.0)
    net = Net(scale)
    assert scale.attrs == {"factor": 3.0}
    assert_allclose(net(Tensor(X)), 3 * X)
    assert_allclose(ms.grad(ms.grad(lambda x: net(x) ** 2))(Tensor(X)), [18] * 3)
    scale.add_prim_attr("factor", 5.0)
    assert_allclose(ms.grad(net)(Tensor(X)), [5] * 3)
    assert_allclose(Net(lambda x: Scale(factor=4.0)(x))(Tensor(X)), 4 * X)


def test_a_built_in_operation_by_its_name(mode):
    assert Net(ops.Primitive("Add"))(Tensor(1), Tensor(2)).item() == 3


def test_checks_refuse(mode):
    with pytest.raises(ValueError, match=r"for Scale, `factor` must be in \(0, 10\], and is 0"):
        Scale(0)
    with pytest.raises(TypeError, match="for Scale, `x` must be of type Float16"):
        Net(Scale())(Tensor([1]))
    assert validator.check_int_range(0, 0, 2, Rel.INC_LEFT, "axis") == 0
    with pytest.raises(ValueError, match="`axis` must be in"):
        validator.check_int_range(2, 0, 2, Rel.INC_LEFT, "axis")


def test_with_no_kernel_it_compiles_and_draws_but_does_not_run(mode):
    net = Net(Shapeless())
    graph = ms.explain(net, Tensor(X)).graph
    assert "Shapeless" in graph.to_dot()
    assert ms.ir.parse(str(graph)).result_types == graph.result_types
    with pytest.raises(NotImplementedError, match="Shapeless has no kernel"):
        net(Tensor(X))


def test_a_kernel_must_keep_to_its_type_and_a_missing_gradient_is_an_error(mode):
    class Head(Shapeless):
        def __call__(self, x):
            return x[:1]

    with pytest.raises(TypeError, match=r"gave float64\[1\], but .* float64\[3\]"):
        Net(Head())(Tensor(X))
    with pytest.raises(NotImplementedError, match="Head has no gradient"):
        ms.grad(Net(Head()))(Tensor(X[:1]))


def test_constant_operands_several_results_and_a_row_gradient(mode):
    class RowAndCount(ops.PrimitiveWithInfer):
        def __infer__(self, table, row):
            assert 0 <= row["value"] < table["shape"][0]
            return {"shape": (table["shape"][1:], []), "dtype": (table["dtype"], ms.int64), "value": None}

        def vm_impl(self, table, row):
            return table[row], len(table)

    @ops.bprop_getters.register(RowAndCount)
    def _(self):
        return lambda table, row, out, dout: (RowTensor(Tensor([row]), dout[0][None], table.shape), 0)

    table, pick = Parameter(np.arange(6.0).reshape(3, 2)), RowAndCount()

    def f():
        row, count = pick(table, 1)
        return row * row * count

    gradient = ms.grad(f, None, table)()
    assert (gradient.indices.tolist(), gradient.values.tolist()) == ([1], [[12, 18]])
    with pytest.raises(TypeError, match="built in"):
        ops.bprop_getters.register(ops.Add)


@ms.primitive(gradient=lambda x, out, dout, beta=1.0: dout * (1 - ops.exp(-beta * out)))
def softplus(x, beta=1.0):
    return np.logaddexp(0, beta * x) / beta


def test_the_decorator(mode):
    slope = 1 / (1 + np.exp(-2 * X))
    f = Net(lambda x: softplus(x, beta=2.0))
    assert_allclose(f(Tensor(X)), np.log1p(np.exp(2 * X)) / 2)
    assert_allclose(ms.vmap(ms.grad(f))(Tensor(X)), slope)
    assert_allclose(ms.jacfwd(ms.grad(f))(Tensor(X)), np.diag(2 * slope * (1 - slope)))


def test_a_result_whose_size_depends_on_the_data_needs_a_type_rule():
    def positive(x):
        return x[x > 0]

    with pytest.raises(TypeError, match="inferred to be"):
        ms.jit(ms.primitive(positive))(Tensor(X))
    typed = ms.primitive(positive, infer=lambda x: ((None,), x.dtype))
    assert ms.jit(typed)(Tensor(X)).tolist() == [0.5, 2]
