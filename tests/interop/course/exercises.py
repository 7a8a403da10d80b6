"""Shorter exercises in varied styles. Each is a function of three positive parameters."""

import copy
import math
from collections import namedtuple
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg as sla
from numpy import cos, pi, sin
from numpy.linalg import norm, solve
from scipy import special, stats


def pendulum_rk4(p):
    g, length, theta0 = p

    def f(t, y):
        dydt = np.zeros(2)
        dydt[0] = y[1]
        dydt[1] = -g / length * sin(y[0]) + 0.1 * cos(t)
        return dydt

    t = np.linspace(0, 1, 21)
    y = np.zeros((len(t), 2))
    y[0] = [theta0, 0]
    for i in range(len(t) - 1):
        h = t[i + 1] - t[i]
        k1 = f(t[i], y[i])
        k2 = f(t[i] + h / 2, y[i] + h / 2 * k1)
        k3 = f(t[i] + h / 2, y[i] + h / 2 * k2)
        k4 = f(t[i] + h, y[i] + h * k3)
        y[i + 1] = y[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y[-1, 0] + y[:, 1].min()


def adaptive_steps(p):
    def f(y):
        return np.array([p[0] * y[0] - y[0] * y[1], y[0] * y[1] - p[1] * y[1]])

    t, h, y = 0.0, 0.1, np.array([1.0, p[2]])
    while t < 1.0:
        h = min(h, 1.0 - t)
        euler = y + h * f(y)
        heun = y + h / 2 * (f(y) + f(euler))
        error = norm(heun - euler)
        if error < 1e-2:
            t += h
            y = heun
        h *= min(2, max(0.2, 0.9 * (1e-2 / error) ** 0.5))
    return y.sum()


def conjugate_gradients(p):
    n = 6
    A = np.diag(np.full(n, 2 + p[0])) - p[1] * np.eye(n, k=1) - p[1] * np.eye(n, k=-1)
    b = np.ones(n)
    b[0] = p[2]
    x = np.zeros_like(b)
    r = b - A.dot(x)
    d = r.copy()
    rs = r @ r
    for k in range(100):
        Ad = A @ d
        alpha = rs / (d @ Ad)
        x += alpha * d
        r -= alpha * Ad
        rs_new = np.inner(r, r)
        if math.sqrt(rs_new) < 1e-10:
            print(f"converged after {k + 1} iterations, residual {rs_new:.2e}")
            break
        d = r + (rs_new / rs) * d
        rs = rs_new
    return x.T @ x


def gauss_seidel(p):
    u = np.zeros((4, 4))
    u[0, :] = p[0]
    u[:, -1] = p[1] * np.linspace(0, 1, 4)
    change, sweeps = np.inf, 0
    while change > 1e-11 and sweeps < 200:
        old = u.copy()
        for i in range(1, 3):
            for j in range(1, 3):
                u[i][j] = 0.25 * (u[i + 1][j] + u[i - 1][j] + u[i][j + 1] + u[i][j - 1] + p[2])
        change = np.abs(u - old).max()
        sweeps += 1
    return np.sum(u**2)


def thomas(a, b, c, d):
    n = len(d)
    a, b, c, d = map(np.array, (a, b, c, d))
    for i in range(1, n):
        w = a[i - 1] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = b
    x[-1] = d[-1] / b[-1]
    for i in reversed(range(n - 1)):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def cubic_spline(p):
    xs = np.array([0, 1, 2.5, 3, 4])
    ys = np.array([0, p[0], p[1], 1, p[0] * p[1]])
    h = np.diff(xs)
    m = np.concatenate(([0], thomas(h[1:-1], 2 * (h[:-1] + h[1:]), h[1:-1], 6 * np.diff(np.diff(ys) / h)), [0]))
    x = 2 * p[2]
    i = np.searchsorted(xs, x) - 1
    a, b = (xs[i + 1] - x) / h[i], (x - xs[i]) / h[i]
    return a * ys[i] + b * ys[i + 1] + ((a**3 - a) * m[i] + (b**3 - b) * m[i + 1]) * h[i] ** 2 / 6


def quadrature(p):
    def f(x):
        return math.exp(-p[0] * x * x) * math.cos(p[1] * x)

    def simpson(a, b):
        return (b - a) / 6 * (f(a) + 4 * f((a + b) / 2) + f(b))

    def adapt(a, b, whole, tol):
        mid = (a + b) / 2
        left, right = simpson(a, mid), simpson(mid, b)
        if abs(left + right - whole) < 15 * tol:
            return left + right
        return adapt(a, mid, left, tol / 2) + adapt(mid, b, right, tol / 2)

    nodes, weights = np.polynomial.legendre.leggauss(4)
    gauss = sum(w * f(p[2] * (x + 1) / 2) for x, w in zip(nodes, weights)) * p[2] / 2
    return adapt(0, p[2], simpson(0, p[2]), 1e-6) + gauss


def romberg(p):
    f = np.vectorize(lambda x: x ** p[0] if x > 0.3 else p[1] * x)
    R = [[0.0] * 3 for _ in range(3)]
    for k in range(3):
        x = np.linspace(0, p[2], 2**k + 1)
        R[k][0] = np.trapezoid(f(x), dx=p[2] / 2**k)
        for j in range(1, k + 1):
            R[k][j] = R[k][j - 1] + (R[k][j - 1] - R[k - 1][j - 1]) / (4**j - 1)
    return R[-1][-1]


@dataclass
class Body:
    mass: float
    position: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @property
    def energy(self):
        return 0.5 * self.mass * self.velocity.dot(self.velocity)


def n_bodies(p):
    bodies = [Body(p[0], np.array([0.0, 0.0])), Body(p[1], np.array([1.0, 0.0])), Body(1.0, np.array([0, p[2]]))]
    for _ in range(3):
        forces = [np.zeros(2) for _ in bodies]
        for i, a in enumerate(bodies):
            for j, b in enumerate(bodies[:i]):
                r = b.position - a.position
                pull = a.mass * b.mass * r / norm(r) ** 3
                forces[i] += pull
                forces[j] -= pull
        for body, force in zip(bodies, forces):
            body.velocity += 0.05 * force / body.mass
            body.position += 0.05 * body.velocity
    return sum(body.energy for body in bodies) + np.array([b.position for b in bodies]).var()


def lennard_jones(p):
    pos = np.mgrid[0:2, 0:2].reshape(2, -1).T * (1 + p[0])
    delta = pos[:, np.newaxis, :] - pos[np.newaxis, :, :]
    delta -= 5 * np.round(delta / 5)
    r2 = (delta**2).sum(axis=-1)
    np.fill_diagonal(r2, np.inf)
    inv6 = (p[1] ** 2 / r2) ** 3
    pairs = 4 * p[2] * (inv6**2 - inv6)
    return pairs[r2 < 4].sum() / 2 + pairs[np.triu_indices(4, k=1)].mean()


def monte_carlo_option(p):
    spot, rate, sigma = p
    rng = np.random.default_rng(42)
    steps, paths, dt = 4, 50, 0.25
    S = np.empty((steps + 1, paths))
    S[0] = spot
    for t in range(1, steps + 1):
        z = rng.standard_normal(paths)
        S[t] = S[t - 1] * np.exp((rate - 0.5 * sigma**2) * dt + sigma * np.sqrt(dt) * z)
    payoff = np.maximum(S.mean(axis=0) - 1, 0)
    return np.exp(-rate) * np.mean(payoff)


def random_walk(p):
    np.random.seed(0)
    steps = np.random.normal(p[0], p[1], size=(10, 3))
    return np.percentile(np.cumsum(steps, axis=0)[-1], 75) * np.random.uniform(0, p[2])


def black_scholes(p):
    S, r, sigma = p
    d1 = (np.log(S / 1.1) + (r + sigma**2 / 2)) / sigma
    call = S * stats.norm.cdf(d1) - 1.1 * math.exp(-r) * stats.norm.cdf(d1 - sigma)
    n = 5
    up = math.exp(sigma * math.sqrt(1 / n))
    q = (math.exp(r / n) - 1 / up) / (up - 1 / up)
    tree = sum(special.comb(n, k) * q**k * (1 - q) ** (n - k) * max(S * up ** (2 * k - n) - 1.1, 0) for k in range(n + 1))
    return call + tree


def finite_elements(p):
    nodes = np.linspace(0, 1, 6) ** p[0]
    elements = np.column_stack([np.arange(5), np.arange(1, 6)])
    h = nodes[elements[:, 1]] - nodes[elements[:, 0]]
    local = p[1] / h[:, None, None] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    K, F = np.zeros((6, 6)), np.zeros(6)
    np.add.at(K, (elements[:, :, None], elements[:, None, :]), local)
    np.add.at(F, elements.ravel(), np.repeat(p[2] * h / 2, 2))
    for fixed in (0, -1):
        K[fixed, :] = 0
        K[fixed, fixed] = 1
        F[fixed] = 0
    return F @ solve(K, F)


def power_iteration(p):
    A = np.array([[2, p[0], 0], [p[0], 3, p[1]], [0, p[1], p[2]]], dtype=np.float64)
    v = np.ones(A.shape[0])
    previous = None
    while True:
        w = A @ v
        v = w / norm(w)
        value = float(v @ A @ v)
        if previous is not None and abs(value - previous) < 1e-13:
            return value
        previous = value


def gaussian_elimination(p):
    A = np.array([[1, p[0], 2], [4 * p[1], 1, 0], [1, 3, p[2]]])
    M = np.hstack([A, np.ones((3, 1))]).astype(float)
    n = len(M)
    for k in range(n):
        pivot = np.argmax(np.abs(M[k:, k])) + k
        if M[pivot, k] == 0:
            raise ValueError("the matrix is singular")
        if pivot != k:
            M[[k, pivot]] = M[[pivot, k]]
        for i in range(k + 1, n):
            M[i, k:] -= M[i, k] / M[k, k] * M[k, k:]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (M[i, -1] - np.dot(M[i, i + 1 : n], x[i + 1 :])) / M[i, i]
    return x.prod()


def householder(p):
    R = np.vander(p, 3) + np.eye(3)
    Q = np.eye(3)
    for k in range(2):
        v = R[k:, k].copy()
        v[0] += np.copysign(norm(v), v[0])
        v /= norm(v)
        H = np.eye(3)
        H[k:, k:] -= 2.0 * np.outer(v, v)
        R, Q = H @ R, Q @ H
    return np.trace(R) + Q[0, 1]


def curve_fit(p):
    x = np.linspace(0, 2, 9)
    y = p[0] * np.exp(-p[1] * x)
    fit = np.poly1d(np.polyfit(x, y, 2))
    slope, intercept = np.linalg.lstsq(np.vstack([x, np.ones_like(x)]).T, np.log(y), rcond=None)[0]
    return fit(p[2]) + fit.deriv()(1.0) + slope * intercept + np.interp(p[2], x, y)


def bisection_and_secant(p):
    def f(x):
        return x**3 - p[0] * x - p[1]

    lo, hi = 0, 3
    while hi - lo > 0.1:
        mid = (lo + hi) / 2
        if np.sign(f(mid)) == np.sign(f(lo)):
            lo = mid
        else:
            hi = mid
    x0, x1 = lo, hi
    for _ in range(30):
        x0, x1 = x1, x1 - f(x1) * (x1 - x0) / (f(x1) - f(x0))
        if math.isclose(x0, x1, abs_tol=1e-12):
            break
    return x1 * p[2]


Grid = namedtuple("Grid", "x dx")


def wave_equation(p):
    grid = Grid(*np.linspace(0, 1, 12, retstep=True))
    older, old, new = np.zeros(12), np.zeros(12), np.zeros(12)
    old[:] = np.exp(-20 * (grid.x - p[0] / 2) ** 2)
    older[:] = old
    inner = slice(1, -1)
    for _ in range(20):
        new[inner] = 2 * old[inner] - older[inner] + (p[1] * 0.04 / grid.dx) ** 2 * np.diff(old, 2)
        new[0], new[-1] = 0, p[2] * new[-2]
        older, old, new = old, new, older
    return norm(old)


def crank_nicolson(p):
    n = 8
    bands = np.zeros((3, n))
    bands[0, 1:] = bands[2, :-1] = -p[0] / 2
    bands[1] = 1 + p[0]
    u = sin(pi * np.arange(1, n + 1) / (n + 1)) * p[1]
    history = [copy.deepcopy(u)]
    for _ in range(3):
        rhs = u + p[0] / 2 * np.convolve(u, [1, -2, 1], mode="same")
        rhs[0] += p[2]
        u = sla.solve_banded((1, 1), bands, rhs)
        history.append(u)
    return np.array(history).std(ddof=1)


def upwind(p):
    x = np.arange(0, 1, 0.1)
    u = np.where((x > 0.25) & (x < 0.65), 1 + p[0], 1.0)
    flux = np.empty(10)
    t = 0
    while t < 0.2:
        dt = min(0.05 / abs(u).max(), 0.2 - t)
        np.multiply(u, u / 2, out=flux)
        u -= dt / 0.1 * (flux - np.roll(flux, 1)) * p[1]
        u[u < 1.01] = p[2]
        t += dt
    return (u * x).sum()


def hidden_markov(p):
    T = np.array([[p[0], 1], [1, p[1]]])
    T /= T.sum(axis=1, keepdims=True)
    emissions = {"a": np.log([0.9, 0.2 * p[2]]), "b": np.log([0.1, 1 - 0.2 * p[2]])}
    alpha = np.log(np.full(2, 0.5))
    for symbol in "abba":
        alpha = special.logsumexp(alpha[:, None] + np.log(T), axis=0) + emissions[symbol]
    return special.logsumexp(alpha)


def gaussian_process(p):
    x = np.linspace(-1, 1, 5)[:, None]
    y = np.sin(3 * x).ravel()
    K = p[0] * np.exp(-0.5 * np.subtract.outer(x[:, 0], x[:, 0]) ** 2 / p[1] ** 2)
    K[np.diag_indices_from(K)] += 0.1 * p[2]
    factor = sla.cho_factor(K, lower=True)
    return 0.5 * y @ sla.cho_solve(factor, y) + np.log(np.diag(factor[0])).sum()


def newton_interpolation(p):
    x = [0.0, 0.5, 1.0, 2.0]
    table = np.zeros([4, 4])
    table[:, 0] = [math.sin(p[0] * each) + p[1] for each in x]
    for j in range(1, 4):
        for i in range(4 - j):
            table[i][j] = (table[i + 1][j - 1] - table[i][j - 1]) / (x[i + j] - x[i])
    return sum(table[0, k] * np.prod([p[2] - x[m] for m in range(k)]) for k in range(4))


def k_means(p):
    points = np.array([[0, 0], [0.2, 0.1], [1, 1], [1.2, 0.9], [3, 0.5]]) * p[:2]
    centres = points[[0, 4]].copy()
    for _ in range(2):
        labels = norm(points[:, None] - centres, axis=2).argmin(axis=1)
        for c in range(2):
            if np.any(labels == c):
                centres[c] = points[labels == c].mean(axis=0)
    return np.sum((points - centres[labels]) ** 2) * p[2]


def split_step(p):
    x = np.linspace(-4, 4, 16, endpoint=False)
    k = 2 * pi * np.fft.fftfreq(16, x[1] - x[0])
    psi = np.zeros(16, dtype=complex)
    psi[:] = np.exp(-(x**2) / p[0]) * np.exp(1j * p[1] * x)
    psi /= np.sqrt(np.vdot(psi, psi).real)
    for _ in range(3):
        psi *= np.exp(-0.05j * p[2] * x**2)
        psi = np.fft.ifft(np.exp(-0.05j * k**2) * np.fft.fft(psi))
    return np.sum(x * np.abs(psi) ** 2)


def projectile(p):
    state = np.array([0, 0, 3 * cos(p[0]), 3 * sin(p[0])])
    position, velocity = state[:2], state[2:]
    gravity = np.array([0, -9.81])
    while position[1] >= 0:
        before = position.copy()
        velocity += 0.02 * (gravity - p[1] * math.hypot(*velocity) * velocity)
        position += 0.02 * velocity
    share = before[1] / (before[1] - state[1])
    return p[2] * ((1 - share) * before[0] + share * state[0])


def golden_section(p):
    def cost(x):
        return (x - p[0]) ** 2 + p[1] * np.cosh(x)

    best, best_cost = None, float("inf")
    for x in np.arange(-1, 1.01, 0.5):
        if cost(x) < best_cost:
            best, best_cost = x, cost(x)
    x = best
    for _ in range(6):
        x -= (2 * (x - p[0]) + p[1] * np.sinh(x)) / (2 + p[1] * np.cosh(x))
    return best_cost + p[2] * x
