"""What many tests share."""

import contextlib
import copy
import io
import tracemalloc

import numpy as np

import msnb as ms
from msnb import Tensor


def plain(value):
    """A result as plain Python, with each tensor's dtype and shape kept in view."""
    if isinstance(value, Tensor | np.ndarray):
        array = np.asarray(value)
        return array.dtype.name, array.shape, array.astype(float).round(4).tolist()
    if isinstance(value, tuple | list):
        return type(value).__name__, [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return type(value).__name__, value


def outcome(function, args):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        args = copy.deepcopy(args)
        result = function(*args)
    return plain(result), plain(args), output.getvalue()


def assert_compiles_like_python(function, *calls):
    """Running it eagerly gives the expected result, output and changes to the arguments."""
    for args in calls:
        args = args if isinstance(args, tuple) else (args,)
        expected = outcome(function, args)
        for level in ("O0", "O1"):
            assert outcome(ms.jit(function, jit_level=level), args) == expected


def ops_of(graph):
    return [node.op for node in graph.nodes()]


def peak_bytes(function, *args):
    """The most memory that the call holds at once, NumPy's arrays included."""
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
