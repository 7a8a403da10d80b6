import msnb as ms
from msnb import Tensor, ops
from msnb.ir import Const


def test_arithmetic_on_a_repeated_constant_stores_it_once():
    def f(x):
        twos = (ops.ones((3000, 3000)) * 2).T.reshape(1000, 9000)[::2]
        return x + (twos - 0.0 * twos) + ops.concat([twos, twos])[:500]

    nodes = ms.explain(f, Tensor(1.0)).graph.nodes()
    constants = [value.data for node in nodes for value in node.inputs if isinstance(value, Const)]
    assert constants and not any(any(data.strides) for data in constants)
    result = ms.jit(f)(Tensor(1.0))
    assert result.shape == (500, 9000) and result.min() == result.max() == 5
