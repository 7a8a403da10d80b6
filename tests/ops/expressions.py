"""Expressions that mean the same to msnb and to a peer, and how to evaluate one with any of them.

`scripts/compare_ops.py` runs them on the peers and records the answers, which `test_against_peers.py` reads.
This file is imported by the peers too, so it needs only NumPy.
"""

import re
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
_random = np.random.RandomState(0)  # whose numbers are the same in every version of NumPy


def _real(*shape, low=-2.0, high=2.0):
    return _random.uniform(low, high, shape).astype(np.float32)


INPUTS = {
    "x": _real(2, 3),
    "y": _real(2, 3),
    "v": _real(3),
    "w": _real(3, low=0.5),
    "t": _real(2, 3, 2),
    "p": _real(2, 3, low=0.1, high=0.9),
    "q": _real(2, 3, low=0.1, high=0.9),
    "m": _real(3, 3) + 4 * np.eye(3, dtype="f4"),
    "im": _real(1, 2, 5, 4),
    "k": _real(2, 2, 3, 2),
    "kg": _real(4, 1, 2, 2),
    "c": _real(2),
    "seq": _real(1, 2, 7),
    "k1": _real(2, 2, 3),
    "ties": np.array([3, 1, 3, 0, 1, 1], "f4"),
    "i": np.array([[4, -7, 2], [1, 5, -3]], "i4"),
    "j": np.array([2, 3, 1], "i4"),
    "labels": np.array([2, 0], "i8"),
    "idx": np.array([[1, 0, 1], [0, 0, 1]], "i8"),
    "b": np.array([[True, False, True], [False, False, True]]),
}


def expressions(peer):
    """The expressions in the peer's file. After `!`, sizes must be known; after `~`, only values compare."""
    lines = (HERE / f"{peer}.txt").read_text().splitlines()
    return [
        each.strip() for line in lines if not line.startswith("#") for each in line.split(";") if each.strip()
    ]


def names_in(expression):
    return [name for name in INPUTS if re.search(rf"(?<![\w.'\"]){name}\b(?![=(\"'])", expression)]


def source_of(expression):
    return f"def function({', '.join(names_in(expression))}):\n    return {expression.lstrip('!~')}\n"


def leaves(result):
    return (
        [leaf for part in result for leaf in leaves(part)] if isinstance(result, tuple | list) else [result]
    )


def described(result):
    """A result as JSON."""
    arrays = [np.asarray(leaf.asnumpy() if hasattr(leaf, "asnumpy") else leaf) for leaf in leaves(result)]
    return [
        [each.dtype.name, list(each.shape), [float(f"{n:.6g}") for n in each.astype(float).flat]]
        for each in arrays
    ]


def float_positions(expression):
    names = [] if "~" in expression[:2] else names_in(expression)
    return tuple(position for position, name in enumerate(names) if INPUTS[name].dtype.kind == "f")


def weights_for(shape):
    """The gradient that is compared is that of the sum of the first result, times these."""
    return np.asarray(np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape), np.float32)
