"""SciPy's convolutions and distances, in terms of NumPy's functions."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msnb.numpy.interop.operands import alike, array, cast, instead_of_named, rearranged, require, tensor

_EDGES: dict[str, Any] = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def convolve(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", method: str = "auto") -> Any:
    x, kernel = map(array, alike(in1, in2))
    require(x.ndim == kernel.ndim > 0 and mode in ("full", "same", "valid") and boundary in _EDGES)
    require(method in ("auto", "direct", "fft"))  # which give the same
    if mode == "valid" and all(m <= n for m, n in zip(x.shape, kernel.shape)):
        x, kernel = kernel, x
    widths = {
        "full": lambda n: (n - 1, n - 1),
        "same": lambda n: (n // 2, (n - 1) // 2),
        "valid": lambda n: (0, 0),
    }
    padded = np.pad(x, [*map(widths[mode], kernel.shape)], _EDGES[boundary])
    return np.tensordot(sliding_window_view(padded, kernel.shape), np.flip(kernel), kernel.ndim)


instead_of_named(*(f"scipy.signal.{name}" for name in ("convolve", "convolve2d", "fftconvolve")))(convolve)
instead_of_named("scipy.signal.correlate")(
    lambda in1, in2, **options: convolve(in1, np.conj(np.flip(array(in2))), **options)
)

_DISTANCES = {
    "euclidean": functools.partial(np.linalg.norm, axis=-1),
    "sqeuclidean": lambda offsets: np.sum(offsets * offsets, -1),
    "cityblock": lambda offsets: np.sum(abs(offsets), -1),
}


def _distances(offsets: Any, metric: str) -> Any:
    require(metric in _DISTANCES)
    distance: Any = _DISTANCES[metric]
    return distance(offsets)


@instead_of_named("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    a, b = (array(cast(tensor(each), float)) for each in (XA, XB))
    require(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[1])
    return _distances(a[:, None] - b, metric)


@instead_of_named("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: str = "euclidean") -> Any:
    points = array(cast(tensor(X), float))
    require(points.ndim == 2)
    first, second = np.triu_indices(len(points), 1)
    return _distances(points[first] - points[second], metric)


@instead_of_named("scipy.spatial.distance.squareform")
def squareform(X: Any) -> Any:
    from scipy.spatial import distance

    return rearranged(functools.partial(distance.squareform, checks=False), X)
