"""Programs from a course in numerical methods. They were written for NumPy alone, and must stay unchanged."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from helpers import ops_of

import msnb as ms
from msnb.notebook import graph_mode

FOLDER = Path(__file__).parent / "course"


def load(name):
    names, path = {"__name__": __name__}, FOLDER / f"{name}.py"
    exec(compile(path.read_text(), path, "exec"), names)
    return names


PROGRAMS = {
    "burgers": (load("burgers")["energy"], [0.1, 1, 0.3]),
    "kalman": (load("kalman")["negative_log_likelihood"], [-0.5, -2, -1]),
    "newton": (load("newton")["heat"], [1.2, 0.1, 0.3]),
    "raytracer": (load("raytracer")["loss"], [0.1, -0.05, 0.7, 0.8, 2]),
    "eigendesign": (load("eigendesign")["objective"], [1, 1.3, 0.8, 1.1, 0.7]),
    **{
        name: (f, [1.13, 0.62, 0.87])
        for name, f in (load("exercises") | load("projects")).items()
        if inspect.isfunction(f) and [*inspect.signature(f).parameters] == ["p"]
    },
}
REFUSED = {"golden_section": "`best` is a float64 on one path .* and None on another"}


def assert_has_its_slopes(run, f, at):
    x = np.array(at)
    slopes = [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    value, gradient = run(x)
    assert float(value) == pytest.approx(f(x), 1e-9)
    np.testing.assert_allclose(gradient, slopes, 1e-5, 1e-7)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_differentiated_eagerly(name):
    f, at = PROGRAMS[name]
    assert_has_its_slopes(ms.value_and_grad(f), f, at)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_compiled_and_differentiated(name):
    f, at = PROGRAMS[name]
    ms.set_context(verify_passes=False)
    if name in REFUSED:
        with pytest.raises(ms.CompileError, match=REFUSED[name]):
            ms.jit(ms.grad(f))(np.array(at))
    else:
        assert_has_its_slopes(ms.jit(ms.value_and_grad(f)), f, at)


@pytest.mark.parametrize("name", ["long_simulation", "over_given_times"])
def test_a_long_loop_stays_a_loop(name):
    f, at = PROGRAMS[name]
    ops = ops_of(ms.explain(f, np.array(at)).graph)
    assert "loop" in ops and len(ops) < 200


@pytest.mark.parametrize("name", [*PROGRAMS][:5])
def test_a_program_is_differentiated_in_a_graph_cell(name):
    def run(x):
        result = graph_mode("f(x)", {"f": f, "x": x}, grad=["x"]).run()
        return result.value, result.grads["x"]

    f, at = PROGRAMS[name]
    ms.set_context(verify_passes=False)
    assert_has_its_slopes(run, f, at)
