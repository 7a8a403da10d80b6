"""Choose the cross-sections of a clamped rod so that its lowest frequencies hit a target."""

import numpy as np
from scipy.linalg import eigh

E, RHO, LENGTH = 2.0, 1.5, 1.0
TARGET = np.array([2.0, 5.5, 9.0])


def assemble(areas):
    n = len(areas)
    h = LENGTH / n
    K = np.zeros((n + 1, n + 1))
    M = np.zeros_like(K)
    for e, area in enumerate(areas):
        dofs = [e, e + 1]
        K[np.ix_(dofs, dofs)] += E * area / h * np.array([[1, -1], [-1, 1]])
        M[e : e + 2, e : e + 2] += RHO * area * h / 6 * np.array([[2, 1], [1, 2]])
    free = np.setdiff1d(np.arange(n + 1), [0])
    return K[free][:, free], M[np.ix_(free, free)]


def objective(areas):
    areas = np.asarray(areas, dtype=float)
    assert areas.ndim == 1 and (areas > 0).all(), "areas must be positive"
    K, M = assemble(areas)
    values, modes = eigh(K, M)
    frequencies = np.sqrt(np.sort(values)[:3])
    tip = abs(modes[-1, 0]) / np.abs(modes[:, 0]).sum()
    misfit = np.sum((frequencies / TARGET - 1) ** 2)
    return misfit + 0.1 * tip + 1e-2 * np.diff(areas).std() + 1e-2 * areas.mean()
