"""An array is freed only when no graph that shares its node still needs it."""

import numpy as np
import pytest

import msnb as ms
from msnb import ops


def nested(x, n):
    y = ops.sin(ops.cumsum(x, 0)).sum()
    return y if n == 0 else nested(x, n - 1) + y


@pytest.mark.parametrize("level", [None, "O0", "O1"])
def test_a_recursion_that_is_called_both_plainly_and_for_its_gradient(level):
    def both(x, n):
        return nested(x, n) * nested(ops.stop_gradient(x), n)

    x = np.linspace(0, 1, 1000)
    expected = 9 * np.sin(x.cumsum()).sum() * np.cos(x.cumsum())[::-1].cumsum()[::-1]
    gradient = ms.jit(ms.grad(both), jit_level=level) if level else ms.jit(ms.grad(both))
    for _ in range(3):
        np.testing.assert_allclose(gradient(ms.Tensor(x), ms.Tensor(2)).asnumpy(), expected, atol=1e-6)
