"""Some of the `onnx` package's own tests of each operator. scripts/count_onnx_tests.py runs them all."""

import collections
import runpy
from pathlib import Path

import pytest

script = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "count_onnx_tests.py"))


@pytest.fixture(scope="module")
def cases():
    return [case for case in script["all_cases"]() if len(case.model.graph.node) == 1]


@pytest.mark.parametrize(("is_compiled", "step"), [(False, 1), (True, 9)], ids=["eager", "graph"])
def test_none_is_wrong_and_nearly_all_pass(cases, is_compiled, step, tmp_path):
    found = collections.defaultdict(list)
    for case in cases[::step]:
        result, message = script["outcome"](case, tmp_path, is_compiled)
        if result == "wrong" or script["is_counted"](case):
            found[result].append(f"{case.name}: {message}")
    assert found["wrong"] == []
    assert len(found["raised"]) < 0.05 * len(found["passed"]), found["raised"]
