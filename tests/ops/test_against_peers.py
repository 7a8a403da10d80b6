"""Each expression gives the peer's answer: eagerly, compiled, and compiled for unknown sizes."""

import functools
import json
import runpy

import numpy as np
import pytest
from ops import expressions as ex

import msnb as ms
from msnb import Tensor, mint, ops

NAMES = {"ms": ms, "ops": ops, "mnp": ms.numpy, "mint": mint, "F": mint.nn.functional, "Tensor": Tensor}


@functools.cache
def recorded(peer):
    return json.loads((ex.HERE / f"{peer}.json").read_text())


def answer_of(peer, expression):
    if peer != "numpy":
        return recorded(peer)[expression]
    return {"value": ex.described(eval(expression.lstrip("!"), {"mnp": np, **ex.INPUTS}))}


def assert_matches(result, expected, in_dtype=True):
    actual = ex.described(result)
    assert [each[not in_dtype : 2] for each in actual] == [each[not in_dtype : 2] for each in expected]
    for (dtype, _, ours), (_, _, theirs) in zip(actual, expected):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3 if dtype == "float16" else 1e-4, atol=2e-5)


@pytest.mark.parametrize(
    "peer, expression",
    [(peer, each) for peer in ("mindspore", "torch", "numpy") for each in ex.expressions(peer)],
)
def test_expression(peer, expression, tmp_path):
    (tmp_path / "case.py").write_text(ex.source_of(expression))
    function = runpy.run_path(str(tmp_path / "case.py"), NAMES)["function"]
    inputs, answer = (
        [Tensor(ex.INPUTS[name]) for name in ex.names_in(expression)],
        answer_of(peer, expression),
    )
    versions = [function, ms.jit(function, jit_level="O1")]
    if inputs and not expression.startswith("!"):
        vague = [Tensor(shape=[None] * each.ndim, dtype=each.dtype) for each in inputs]
        versions.append(ms.jit(function, input_signature=vague))
    for version in versions:
        assert_matches(version(*inputs), answer["value"], in_dtype=peer != "numpy")
        if "gradient" in answer and version in (versions[0], versions[-1]):
            assert_matches(
                gradient_of(version, expression, answer["value"][0][1], inputs), answer["gradient"]
            )


def gradient_of(function, expression, shape, inputs):
    result, pull_back = ms.vjp(function, *inputs)
    seeds = [Tensor(ex.weights_for(shape)), *map(ops.zeros_like, ex.leaves(result)[1:])]
    gradients = pull_back(type(result)(seeds) if isinstance(result, tuple | list) else seeds[0])
    return [gradients[position] for position in ex.float_positions(expression)]
