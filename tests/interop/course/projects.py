"""More exercises, which lean on classes, containers and Python's own habits."""

import cmath
import functools
import itertools
import math
import operator
import time
import warnings
from math import exp, sqrt

import numpy as np
import numpy.linalg as la
import scipy.integrate
import scipy.linalg
from numpy.polynomial import chebyshev

BASE = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 5]])
SAMPLES = np.linspace(0, 1, 7)


def jacobi_iteration(p):
    A = BASE.copy()
    A.flat[::4] += p
    b = np.array([1, 2, 3])
    D = np.diag(A)
    R = A - np.diagflat(D)
    x = np.zeros(len(b))
    error = 1.0
    while error > 1e-12:
        x_new = (b - np.dot(R, x)) / D
        error = la.norm(x_new - x, ord=np.inf)
        x = x_new
    return x_new.sum()


def steepest_descent(p):
    def cost(x):
        return p[0] * (x[0] - 1) ** 2 + p[1] * (x[1] - p[2]) ** 2 + 0.1 * x[0] ** 4

    def slope(f, x, h=1e-3):
        g = np.zeros(x.shape, dtype=x.dtype)
        for i in range(x.size):
            step = np.zeros_like(x)
            step[i] = h
            g[i] = (f(x + step) - f(x - step)) / (2 * h)
        return g

    x, costs = np.array([0.0, 0.0]), []
    for _ in range(4):
        x -= 0.2 * slope(cost, x)
        costs.append(float(cost(x)))
    return np.mean(costs) + min(costs)


class Vector:
    def __init__(self, *parts):
        self.parts = np.array(parts, dtype=float)

    def __add__(self, other):
        return Vector(*(self.parts + other.parts))

    def __rmul__(self, factor):
        return Vector(*[factor * part for part in self.parts])

    def __getitem__(self, index):
        return self.parts[index]

    def __setitem__(self, index, value):
        self.parts[index] = value

    def __abs__(self):
        return sqrt(sum(part**2 for part in self.parts))


def orbit(p):
    r, v = Vector(1, 0), Vector(0, 0)
    v[1] = p[0]
    for _ in range(4):
        v = v + 0.1 * Vector(*(-p[1] * r.parts / abs(r) ** 3))
        r = r + 0.1 * v
    return abs(r) * math.atan2(r[1], r[0] * p[2])


class Rod:
    def __init__(self, n):
        self.__cells = np.zeros(n + 2)
        self.inside = self.__cells[1:-1]

    @property
    def curvature(self):
        return self.__cells[2:] - 2 * self.inside + self.__cells[:-2]

    def step(self, rate, left):
        self.__cells[0] = left
        self.__cells += 0.01
        self.inside += rate * self.curvature


def heated_rod(p):
    started = time.time()
    rod = Rod(4)
    for step in range(20):
        rod.step(0.3 * p[0], p[1] * np.sin(p[2] * step / 10))
        if step % 10 == 0:
            print("step %d: %.3f" % (step, rod.inside.max()), np.round(rod.inside, 2))
    print(f"took {time.time() - started:.1f} s")
    return rod.inside.mean()


def epidemic(p):
    beta, gamma, seed = p.tolist()
    state = {"S": np.zeros(25), "I": np.zeros(25)}
    state["S"][0], state["I"][0] = 1 - 0.01 * seed, 0.01 * seed
    S, I = state.values()
    for day in range(1, 25):
        infected = beta * S[day - 1] * I[day - 1]
        S[day] = S[day - 1] - infected
        I[day] = I[day - 1] + infected - gamma * I[day - 1]
    peak = np.argmax(state["I"])
    return I[peak] + S[: peak + 1].mean() + np.stack(list(state.values())).std()


def doolittle(p):
    A = BASE * p
    n = A.shape[0]
    L, U = np.identity(n), np.zeros((n, n))
    for i, j in itertools.product(range(n), repeat=2):
        if i <= j:
            U[i, j] = A[i, j] - sum(L[i, k] * U[k, j] for k in range(i))
        else:
            L[i, j] = (A[i, j] - L[i, :j] @ U[:j, j]) / U[j, j]
    assert np.allclose(L @ U, A)
    return functools.reduce(operator.mul, U.diagonal()) + L.sum()


def jacobi_rotations(p):
    A = BASE + np.outer(p, p)
    for _ in range(3):
        off = np.abs(np.triu(A, 1))
        i, j = np.unravel_index(off.argmax(), A.shape)
        angle = 0.5 * np.arctan2(2 * A[i, j], A[j, j] - A[i, i])
        G = np.eye(3)
        G[i, i] = G[j, j] = np.cos(angle)
        G[i, j], G[j, i] = np.sin(angle), -np.sin(angle)
        A = G.T.dot(A).dot(G)
    return sorted(A.diagonal())[0]


def gram_schmidt(p):
    Q = (BASE + p[:, None] ** 2).T.copy()
    columns = []
    for column in Q.T:
        for earlier in columns:
            column -= np.vdot(earlier, column) * earlier
        column /= np.sqrt(np.sum(np.square(column)))
        columns.append(column)
    return Q[0].sum() + np.column_stack(columns)[1, 2]


def multigrid(p):
    def cycle(u, f, h):
        for _ in range(2):
            u[1:-1] = 0.5 * (u[:-2] + u[2:] + h * h * f[1:-1])
        if len(u) > 3:
            r = np.zeros_like(u)
            r[1:-1] = f[1:-1] + (u[:-2] - 2 * u[1:-1] + u[2:]) / h**2
            coarse = cycle(np.zeros(len(u) // 2 + 1), r[::2], 2 * h)
            u[::2] += coarse
            u[1::2] += (coarse[1:] + coarse[:-1]) / 2
        return u

    x = np.linspace(0, 1, 9)
    return cycle(np.zeros(9), np.polyval(p, x), 1 / 8)[4]


def shooting(p):
    def end(slope):
        y, x = [0.0, slope], 0.0
        while x < 1 - 1e-9:
            y = y + 0.125 * np.asarray([y[1], -p[0] * np.tanh(y[0]) + x])
            x += 0.125
        return y[0] - p[1]

    s = 1.0
    for iteration in range(20):
        miss = end(s)
        if abs(miss) < 1e-12:
            break
        s -= miss * 1e-3 / (end(s + 1e-3) - miss)
    else:
        warnings.warn("no convergence", stacklevel=1)
    return s * p[2]


def cooley_tukey(p):
    def transform(x):
        n = len(x)
        if n == 1:
            return x
        even, odd = transform(x[0::2]), transform(x[1::2])
        twiddled = [cmath.exp(-2j * cmath.pi * k / n) * odd[k] for k in range(n // 2)]
        return np.array([e + t for e, t in zip(even, twiddled)] + [e - t for e, t in zip(even, twiddled)])

    spectrum = transform(np.r_[p, 1.0].astype(complex))
    return abs(spectrum[1]) + np.angle(spectrum[3]) + abs(cmath.sqrt(complex(p[0], p[1]))).real


def robot_arm(p):
    def link(angle, length):
        c, s = math.cos(angle), math.sin(angle)
        T = np.eye(3)
        T[:2, :2] = [[c, -s], [s, c]]
        T[:2, 2] = length * c, length * s
        return T

    tip = la.multi_dot([link(angle, 1.0) for angle in p]) @ [0, 0, 1]
    return math.dist(tip[:2], (1.0, 1.0)) + np.degrees(np.arccos(np.clip(tip[0] / 3, -1, 1)))


def linear_regulator(p):
    A = scipy.linalg.block_diag([[0, 1], [-p[0], -p[1]]], -p[2])
    P = scipy.linalg.solve_continuous_lyapunov(A.T, -np.eye(3))
    lu = scipy.linalg.lu_factor(P + scipy.linalg.toeplitz(p))
    return scipy.linalg.lu_solve(lu, np.ones(3)).sum() + la.cond(P)


def chebyshev_series(p):
    y = chebyshev.chebval(SAMPLES, p)
    y = np.piecewise(y, [y < 1], [lambda v: v**2, np.sqrt])
    return scipy.integrate.simpson(y, x=SAMPLES) + np.pad(y, 1, constant_values=p[0]).cumsum()[-2]


def taylor_series(p):
    x = p[0]
    term, total, n = 1.0, 0, 0
    while abs(term) > 1e-15:
        total += term
        n += 1
        term *= x / n
    return total + math.fsum(p[1] ** k / math.factorial(k) for k in range(4)) + math.gamma(p[2]) + round(x)


def metropolis(p):
    rng = np.random.default_rng(1)
    x, chain = 0.0, np.empty(20)
    for i in range(20):
        proposal = x + rng.normal(0, p[0])
        if rng.random() < min(1, exp(-p[1] * (proposal**2 - x**2))):
            x = proposal
        chain[i] = x
    return np.var(chain[5:]) * p[2]


def small_network(p):
    rng = np.random.RandomState(0)
    layers = [{"W": rng.randn(3, 3) * p[0], "b": np.zeros(3)} for _ in range(2)]
    for _ in range(2):
        h = np.atleast_2d(p)
        for layer in layers:
            h = np.tanh(h.dot(layer["W"]) + layer["b"])
            layer["b"] -= 0.1 * h[0]
    scores = np.exp(h - h.max(axis=1, keepdims=True))
    return -np.log(scores / scores.sum())[np.arange(1), [2]].item()


def particle_in_cell(p):
    x = (SAMPLES * p[0] + 0.03) % 1
    cell = np.floor(x * 4).astype(int)
    share = x * 4 - cell
    density = np.bincount(cell, 1 - share, minlength=4)
    for c, w in zip(cell, share):
        density[(c + 1) % 4] += w * p[1]
    counts, _ = np.histogram(x, bins=2, range=(0, 1))
    return np.take(density, cell).dot(x) * p[2] + counts[0]


def value_iteration(p):
    values = np.zeros((2, 3))
    for _ in range(3):
        for (i, j), old in np.ndenumerate(values.copy()):
            moves = [values[a, b] for a, b in [(i - 1, j), (i, j - 1)] if a >= 0 and b >= 0]
            values[i, j] = p[j] + 0.5 * max(moves, default=0) + 0.1 * old
    return values.sum()


def checked_input(p):
    def area(radius):
        if not isinstance(radius, (int, float, np.ndarray)) or np.isnan(radius).any():
            raise TypeError("expected a number")
        if np.isscalar(radius):
            radius = np.array([radius])
        with np.errstate(divide="ignore"):
            return np.pi * radius**2 / (radius + np.finfo(radius.dtype).eps)

    try:
        x = la.solve(np.diag(p), area(p))
    except la.LinAlgError:
        x = np.zeros(3)
    return np.squeeze(area(p[0])) + x @ np.arange(0, 3 * p[1] - 0.1, p[1]) + np.fromiter((v * v for v in p), float).sum()


def long_simulation(p):
    def force(t, x, v):
        return -p[0] * x - 0.1 * p[1] * v + np.cos(2 * t) + 0.1 * math.sin(t)

    n, dt = 150, 0.01
    times = np.arange(n) * dt
    x, v = np.zeros(n), np.zeros(n)
    x[0] = p[2]
    for i in range(n - 1):
        v[i + 1] = v[i] + (times[i + 1] - times[i]) * force(i * dt, x[i], v[i])
        x[i + 1] = x[i] + dt * v[i + 1]
    return x[-1] + np.sqrt(math.cosh(p[0]))


def collected_steps(p):
    t, y = [0.0], [np.array([1.0, 0.0])]
    while t[-1] < p[2]:
        slope = np.zeros(2)
        slope[0], slope[1] = y[-1][1], -p[0] * math.sin(y[-1][0])
        y.append(y[-1] + 0.1 * p[1] * slope)
        t.append(t[-1] + 0.1)
    y = np.array(y)
    return np.trapezoid(y[:, 0] ** 2, t)


def over_given_times(p):
    times = np.linspace(0, 1, 120)
    y, out = np.array([p[0], 0]), np.empty((120, 2))
    for k, t in enumerate(times):
        out[k] = y
        y = y + 0.0025 * np.array([y[1], -p[1] * y[0] + np.sin(p[2] * t)])
    return out[:, 0].mean()


def nelder_mead(p):
    def f(x):
        return (x[0] - p[0]) ** 2 + p[1] * (x[1] + x[0]) ** 2

    simplex = [np.zeros(2), np.array([p[2], 0.0]), np.array([0.0, 1.0])]
    for _ in range(2):
        simplex.sort(key=f)
        centre = np.mean(simplex[:-1], axis=0)
        simplex[-1] = centre + 0.8 * (centre - simplex[-1])
    return f(min(simplex, key=f))


def switching(p):
    total = np.zeros(2)
    for value in p:
        push = np.array([1.0, 0.0]) if value > 0.8 else np.array([0.0, 2.0])
        push *= value
        total += push + np.sin(push)
    return total @ total
