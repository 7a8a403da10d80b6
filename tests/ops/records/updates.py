"""Operations that write Parameters, and sparse lookups."""

import numpy as np
from ops.records.kit import (
    c,
    case,
    fixed,
    j,
    labels,
    m,
    p,
    q,
    record,
    state,
    v,
    x,
    y,
)

TWICE, PLACES = np.array([2, 2]), np.array([[0, 1], [2, 0], [0, 1]])
ADAM = 0.8, 0.9, 0.1, 0.9, 0.95, 0.01  # the powers of the betas, the rate, the betas, and epsilon


def sparse_adagrad(var, accum, g, rows, lr):
    accum[rows] += g * g
    var[rows] -= lr * g / np.sqrt(accum[rows])
    return var, accum


def in_rows(combine):
    def scatter(target, places, updates):
        for place, update in zip(places, updates):
            at = tuple(np.atleast_1d(place))
            target[at] = combine(target[at], update)
        return target

    return scatter


def sparse_adam(every_row):
    def step(var, mean, square, power1, power2, lr, beta1, beta2, epsilon, values, rows):
        g, at = np.zeros_like(var), ... if every_row else rows
        g[rows] = values
        mean[at] = (beta1 * mean + (1 - beta1) * g)[at]
        square[at] = (beta2 * square + (1 - beta2) * g * g)[at]
        var[at] -= (lr * np.sqrt(1 - power2) / (1 - power1) * mean / (np.sqrt(square) + epsilon))[at]
        return var, mean, square

    return step


def sparse_proximal_adagrad(var, accum, lr, l1, l2, g, rows):
    accum[rows] += g * g
    rate = lr / np.sqrt(accum[rows])
    moved = var[rows] - rate * g
    var[rows] = np.sign(moved) * np.maximum(abs(moved) - rate * l1, 0) / (1 + rate * l2)
    return var, accum


record("ops.SparseGatherV2", case(fixed(m), labels, 0).known_sizes(), case(m, np.array(1), 1), like=np.take)
record(
    "ops.EmbeddingLookup",
    case(fixed(m), j + 1, 1).known_sizes(),
    like=lambda table, ids, offset: [np.stack([table[2], np.zeros(3), table[1]])],
)
record(
    "ops.FusedSparseAdam",
    case(state(m), state(m / 9), state(m * m), *ADAM, x, labels),
    like=sparse_adam(every_row=True),
    shares="operand",
)
record(
    "ops.FusedSparseLazyAdam",
    case(state(m), state(m / 9), state(m * m), *ADAM, x, labels),
    like=sparse_adam(every_row=False),
    shares="operand",
)
record("ops.assign", case(state(x), y), like=lambda x, y: y)
record("ops.assign_add", case(state(x), y), like=np.add)
record("ops.assign_sub", case(state(x), y), like=np.subtract)
record("ops.scatter_update", case(state(m), labels, x), like=in_rows(lambda old, new: new))
record("ops.scatter_add", case(state(m), TWICE, x), like=in_rows(np.add))
record("ops.ScatterSub", case(state(m), TWICE, x), like=in_rows(np.subtract))
record("ops.scatter_mul", case(state(m), TWICE, x), like=in_rows(np.multiply))
record("ops.scatter_div", case(state(m), TWICE, x), like=in_rows(np.divide))
record("ops.scatter_max", case(state(m), TWICE, x), like=in_rows(np.maximum))
record("ops.scatter_min", case(state(m), TWICE, x), like=in_rows(np.minimum))
record("ops.ScatterNdUpdate", case(state(m), PLACES[:2], c), like=in_rows(lambda old, new: new))
record("ops.scatter_nd_add", case(state(m), PLACES, v), like=in_rows(np.add))
record("ops.scatter_nd_sub", case(state(m), PLACES, v), like=in_rows(np.subtract))
record("ops.scatter_nd_mul", case(state(m), PLACES, v), like=in_rows(np.multiply))
record("ops.scatter_nd_div", case(state(m), PLACES, v), like=in_rows(np.divide))
record("ops.scatter_nd_max", case(state(m), PLACES, v), like=in_rows(np.maximum))
record("ops.scatter_nd_min", case(state(m), PLACES, v), like=in_rows(np.minimum))
record("ops.ApplyGradientDescent", case(state(x), 0.1, y))
record("ops.ApplyMomentum", case(state(x), state(p), 0.1, y, 0.9))
record(
    "ops.ApplyKerasMomentum",
    case(state(x), state(p), 0.1, y, 0.9),
    like=lambda var, accum, lr, g, momentum: (var + accum * momentum - lr * g, accum * momentum - lr * g),
)
record(
    "ops.SGD", case(state(x), y, fixed(0.1), state(p), fixed(0.9), state(q), dampening=0.2, weight_decay=0.1)
)
record("ops.ApplyAdagrad", case(state(x), state(p), 0.1, y))
record("ops.ApplyAdagradV2", case(state(x), state(p), 0.1, y, epsilon=1e-6))
record("ops.SparseApplyAdagradV2", case(state(m), state(m * m), x, labels.astype("i4"), lr=0.1, epsilon=1e-6))
record("ops.ApplyProximalGradientDescent", case(state(x), 0.3, 0.8, 0.2, y))
record("ops.ApplyProximalAdagrad", case(state(x), state(p), 0.3, 0.8, 0.2, y))
record(
    "ops.SparseApplyProximalAdagrad",
    case(state(m), state(m * m), 0.3, 0.8, 0.2, x, labels),
    like=sparse_proximal_adagrad,
)
record("ops.ApplyFtrl", case(state(x), state(p), state(q), y, 0.3, 0.8, 0.2, -0.5))
record(
    "ops.SparseApplyFtrl",
    case(state(m), state(m * m), state(m / 2), x, labels.astype("i4"), lr=0.3, l1=0.8, l2=0.2, lr_power=-0.5),
)
record("ops.ApplyAdadelta", case(state(x), state(p), state(q), 0.1, 0.9, 0.01, y))
record("ops.ApplyRMSProp", case(state(x), state(p), state(q), 0.1, y, 0.9, 0.5, 0.01))
record("ops.ApplyCenteredRMSProp", case(state(x), state(p / 9), state(p), state(q), y, 0.1, 0.9, 0.5, 0.01))
record("ops.ApplyAddSign", case(state(x), state(p), 0.1, 1.5, 0.7, 0.9, y))
record("ops.ApplyPowerSign", case(state(x), state(p), 0.1, 1.5, 0.7, 0.9, y))
record("ops.Adam", case(state(x), state(p), state(q), *ADAM, y))
record("ops.AdamWeightDecay", case(state(x), state(p), state(q), 0.1, 0.9, 0.95, 0.01, 0.3, y))
record(
    "ops.ApplyAdamWithAmsgrad",
    case(state(x), state(p), state(q), state(p), fixed(0.8), fixed(0.9), fixed(0.1), y),
)
record("ops.ApplyAdaMax", case(state(x), state(p), state(q), 0.8, 0.1, 0.9, 0.95, 0.01, y))
record("ops.ApplyAdamWithAmsgradV2", case(state(x), state(p), state(q), state(p), *map(fixed, ADAM), y))
record("ops.AdamNoUpdateParam", case(state(p), state(q), *map(fixed, ADAM), y))


def dual_averaging(var, total, squares, g, lr, l1, l2, step):
    total, squares = total + g, squares + g * g
    shrunk = np.sign(total) * np.maximum(abs(total) - l1 * step, 0)
    return -lr * shrunk / (l2 * step * lr + np.sqrt(squares)), total, squares


record("ops.ApplyAdagradDA", case(state(x), state(p), state(q), y, 0.3, 0.2, 0.1, 2), like=dual_averaging)
ROWS = labels.astype("i4")
ALL_ROWS = np.array([2, 0, 1], "i4")  # MindSpore takes no fewer here


def sparse_adadelta(var, squares, steps, lr, rho, g, rows, epsilon):
    squares[rows] = rho * squares[rows] + (1 - rho) * g * g
    step = np.sqrt((steps[rows] + epsilon) / (squares[rows] + epsilon)) * g
    var[rows], steps[rows] = var[rows] - lr * step, rho * steps[rows] + (1 - rho) * step * step
    return var, squares, steps


record(
    "ops.SparseApplyAdadelta",
    case(state(m), state(m * m), state(abs(m)), 0.1, 0.9, x, ROWS, epsilon=0.01),
    like=sparse_adadelta,
)
record(
    "ops.SparseApplyRMSProp",
    case(state(m), state(m * m), state(m / 2), 0.1, m.T, ALL_ROWS, rho=0.9, momentum=0.5, epsilon=0.01),
)
record(
    "ops.FusedSparseFtrl",
    case(state(m), state(m * m), state(m / 2), x, ROWS, lr=0.3, l1=0.8, l2=0.2, lr_power=-0.5),
)
record(
    "ops.FusedSparseProximalAdagrad",
    case(state(m), state(m * m), 0.3, 0.8, 0.2, x, ROWS),
    like=sparse_proximal_adagrad,
)
record(
    "ops.LARSUpdate",
    case(fixed(x), fixed(y), fixed(9.0), fixed(16.0), 0.5, 0.1, epsilon=0.5, hyperpara=0.2),
    like=lambda w, g, *_, **settings: 0.2 * 3 / (4 + 0.5 * 3 + 0.5) * (g + 0.5 * w),
)
record(
    "ops.SparseApplyAdagrad",
    case(state(m), state(m * m), x, labels.astype("i4"), lr=0.1),
    like=lambda var, accum, g, rows, lr: sparse_adagrad(var.copy(), accum.copy(), g, rows, lr),
)
record(
    "ops.FusedCastAdamWeightDecay",
    case(state(x), state(p), state(q), 0.1, 0.9, 0.95, 0.01, 0.3, y.astype("f2"), fixed(2.0)),
)
