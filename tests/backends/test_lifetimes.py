"""An array is freed only when no graph that shares its node still needs it."""

import numpy as np
import pytest

import msnb as ms
from msnb import ops


def nested(x, n):
    y = ops.cumprod(ops.cumsum(x, 0), 0)[1]
    return y if n == 0 else nested(x, n - 1) + y


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_a_recursion_that_runs_plainly_and_then_again_for_its_gradient(level):
    """It gives 3 * a * (a + b), for the first two elements."""
    gradient = ms.jit(ms.grad(lambda x, n: ms.recompute(nested, x, n) ** 2), jit_level=level)
    x = ms.Tensor(np.pad([1.0, 2.0], (0, 500), constant_values=-0.006))
    np.testing.assert_allclose(gradient(x, ms.Tensor(2)).asnumpy(), np.pad([18 * 12, 18 * 3], (0, 500)))
