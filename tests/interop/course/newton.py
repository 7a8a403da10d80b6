"""Bratu's problem, u'' + lam * exp(u) = 0, by finite differences and a damped Newton's method."""

import numpy as np


def residual(u, lam, left, right, h):
    F = np.empty_like(u)
    F[0] = u[0] - left
    F[-1] = u[-1] - right
    F[1:-1] = (u[:-2] - 2 * u[1:-1] + u[2:]) / h**2 + lam * np.exp(u[1:-1])
    return F


def jacobian(u, lam, h):
    n = u.size
    J = np.zeros((n, n))
    J[0, 0] = J[-1, -1] = 1.0
    for i in range(1, n - 1):
        J[i, i - 1] = 1 / h**2
        J[i, i] = -2 / h**2 + lam * np.exp(u[i])
        J[i, i + 1] = 1 / h**2
    return J


def newton(f, jac, x0, tol=1e-11, max_iter=50):
    x = np.array(x0, dtype=float)
    for iteration in range(max_iter):
        fx = f(x)
        if np.linalg.norm(fx, np.inf) < tol:
            return x, iteration
        step = np.linalg.solve(jac(x), -fx)
        t = 1.0
        while np.linalg.norm(f(x + t * step)) > (1 - 1e-4 * t) * np.linalg.norm(fx) and t > 1e-4:
            t /= 2
        x += t * step
    raise RuntimeError(f"Newton's method did not converge in {max_iter} iterations")


def heat(p):
    lam, left, right = p
    n = 11
    grid, h = np.linspace(0, 1, n, retstep=True)
    u, _ = newton(lambda u: residual(u, lam, left, right, h), lambda u: jacobian(u, lam, h), np.zeros(n))
    return float(np.trapezoid(u, grid))
