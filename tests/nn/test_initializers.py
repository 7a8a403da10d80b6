import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn
from msnb.nn import initializers as init

SHAPE = (200, 25, 2)  # 50 inputs reach each output, and 400 outputs each input


@pytest.mark.parametrize(
    "given, deviation, bound",
    [
        ("normal", 0.01, None),
        ("uniform", 0.07 / 3**0.5, 0.07),
        (init.TruncatedNormal(1.0), 0.8796, 2),
        ("xavier_normal", (2 / 450) ** 0.5, None),
        (init.XavierUniform(2), 2 * (2 / 450) ** 0.5, 2 * (6 / 450) ** 0.5),
        ("HeNormal", 0.2, None),
        (init.HeNormal(mode="fan_out", nonlinearity="tanh"), 5 / 3 / 20, None),
        (init.HeUniform(5**0.5), 150**-0.5, 50**-0.5),
    ],
)
def test_random_values_have_their_spread(given, deviation, bound):
    ms.set_seed(0)
    values = init.initializer(given, SHAPE).asnumpy()
    assert values.dtype == np.float32 and values.std() == pytest.approx(deviation, rel=0.03)
    largest = np.abs(values).max()
    assert largest > 3 * deviation if bound is None else largest == pytest.approx(bound, rel=0.01)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (2, 3, 2)])
def test_orthogonal(shape):
    matrix = init.initializer(init.Orthogonal(2), shape).asnumpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix)[1], 2, rtol=1e-5)


def test_fixed_values_and_your_own():
    class Count(init.Initializer):
        def _initialize(self, arr):
            arr[:] = range(len(arr))

    assert [init.initializer(each, 2, ms.int32).tolist() for each in ("zeros", init.One(), 7, Count())] == [
        [0, 0], [1, 1], [7, 7], [0, 1],
    ]  # fmt: skip
    assert Tensor(shape=(2, 2), dtype=ms.float32, init=init.Identity()).tolist() == [[1, 0], [0, 1]]
    assert ms.jit(lambda x: x + init.initializer("ones", 2))(Tensor(1.0)).tolist() == [2, 2]


def test_the_seed_decides_a_layers_first_weights():
    def weights(seed):
        ms.set_seed(seed)
        return nn.Dense(3, 3).weight.tolist()

    assert weights(1) == weights(1) != weights(2)


def test_compiled_code_never_freezes_a_draw():
    with pytest.raises(TypeError, match="would draw once"):
        ms.jit(lambda x: x + init.initializer(init.Normal(), 2))(Tensor(1.0))


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: init.initializer("glorot", (2, 2)), ValueError, "xavieruniform"),
        (lambda: init.initializer("he_normal", 3), ValueError, "two axes"),
        (lambda: init.initializer(init.Normal, 3), TypeError, "must be an Initializer"),
        (lambda: init.initializer("ones"), ValueError, "needs a `shape`"),
        (lambda: init.TruncatedNormal(a=1.0), ValueError, "lies between"),
        (lambda: nn.Dense(2, 3, Tensor(np.ones((2, 3)))), ValueError, r"`weight`.*\(2, 3\).*\(3, 2\)"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()
