"""Runs the node tests of the installed `onnx` package on `msnb.load`, and counts those that pass.

    python scripts/count_onnx_tests.py [--graph] [--verbose] [PATTERN]

A test is counted if its tensors have msnb's dtypes, and it is not about quantization, strings or training.
Every test is run all the same, and the exit status is 1 if any of them gives a wrong value.
"""

import argparse
import collections
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import msnb as ms
from msnb import nn
from msnb.ir import dtypes

LEFT_OUT = re.compile(r"quantize|qlinear|convinteger|matmulinteger|training|adagrad|adam|momentum")
RANDOM = re.compile(r"bernoulli|training_dropout(?!_zero)")
"""These expect the very numbers that NumPy drew, so only their results' types can be compared."""


def all_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        state = np.random.get_state()
        cases = collect_testcases(None)
        np.random.set_state(state)
    return cases


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return [*map(plain, value)] if isinstance(value, list) else None if value is None else np.asarray(value)


def arrays_in(values):
    for value in map(plain, values):
        yield from arrays_in(value) if isinstance(value, list) else [] if value is None else [value]


def is_counted(case):
    arrays = [each for data in case.data_sets for side in data for each in arrays_in(side)]
    return all(each.dtype in dtypes.ANY for each in arrays) and not LEFT_OUT.search(case.name)


def as_argument(value, is_constant):
    if isinstance(value, list):
        return [as_argument(each, False) for each in value]
    return None if value is None else ms.Tensor(value, const_arg=is_constant and value.size <= 16)


def results_of(net, inputs, is_compiled):
    """Axes and ranks are fixed in a graph, so where a test has them as inputs they become constants."""
    if not is_compiled:
        return net(*(as_argument(each, False) for each in inputs))
    try:
        return net.compile_and_run(*(as_argument(each, False) for each in inputs))
    except ms.CompileError:
        return net.compile_and_run(*(as_argument(each, True) for each in inputs))


def compare(actual, expected, case):
    if isinstance(expected, list):
        assert len(actual) == len(expected), "the lengths differ"
        for pair in zip(actual, expected):
            compare(*pair, case)
    elif expected is None:
        assert actual is None
    else:
        actual = actual.asnumpy()
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual.dtype, actual.shape)
        if not dtypes.is_inexact(actual.dtype) and not RANDOM.search(case.name):
            np.testing.assert_array_equal(actual, expected)
        elif not RANDOM.search(case.name):
            # The expected halves were rounded at each step, and msnb rounds once.
            eps = float(dtypes.finfo(actual.dtype).eps)
            largest = np.abs(np.nan_to_num(expected.astype(complex), posinf=0, neginf=0)).max(initial=0)
            np.testing.assert_allclose(
                actual.astype(complex), expected.astype(complex), max(case.rtol, 2 * eps),
                max(case.atol, 2 * eps * min(largest, 100)),
            )  # fmt: skip


def outcome(case, folder, is_compiled=False):
    """One of "passed", "raised" and "wrong", and what was said."""
    onnx.save(case.model, path := Path(folder, "model.onnx"))
    for inputs, expected in case.data_sets:
        try:
            results = results_of(nn.GraphCell(ms.load(path)), plain(list(inputs)), is_compiled)
        except Exception as error:
            return "raised", f"{type(error).__name__}: {error}"
        try:
            compare(list(results) if len(expected) > 1 else [results], plain(list(expected)), case)
        except AssertionError as error:
            return "wrong", str(error)
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="only the tests whose names match")
    parser.add_argument("--graph", action="store_true", help="compile each model, and do not run it eagerly")
    parser.add_argument("--verbose", action="store_true", help="say why each counted test raised")
    given, counts = parser.parse_args(), collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in (each for each in all_cases() if re.search(given.pattern, each.name)):
            result, message = outcome(case, folder, given.graph)
            counts[is_counted(case), result] += 1
            if result == "wrong" or given.verbose and result == "raised" and is_counted(case):
                print(f"{result}: {case.name}: {' '.join(message.split())[:240]}")
    for counted, title in (True, "counted"), (False, "others"):
        numbers = {result: counts[counted, result] for result in ("passed", "raised", "wrong")}
        print(
            f"{title}: {sum(numbers.values())} tests,",
            ", ".join(f"{n} {what}" for what, n in numbers.items()),
        )
    return int(bool(counts[True, "wrong"] + counts[False, "wrong"]))


if __name__ == "__main__":
    sys.exit(main())
