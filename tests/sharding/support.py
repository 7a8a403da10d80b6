"""What the tests of sharding share."""

import contextlib
import io
import random
from collections import Counter
from unittest import mock

import numpy as np

import msnb as ms
from msnb import Tensor
from msnb.backends.devices import Simulator
from msnb.core import trees
from msnb.sharding import planner
from msnb.sharding.search import units


def real(*shape, seed=0):
    return Tensor(np.random.default_rng([seed, *shape]).uniform(-1, 1, shape))


def shaped(*shape):
    """An input that has no data."""
    return Tensor(shape=shape, dtype=ms.float32)


def on(devices, mode="semi_auto_parallel", **settings):
    ms.set_auto_parallel_context(parallel_mode=mode, device_num=devices, **settings)


def kinds(plan):
    return [collective.kind for collective in plan.collectives]


def strategies(plan, name):
    return [operator.strategy for operator in plan.operators if operator.name == name]


def random_splits(seed):
    """Meanwhile every unit gets any split that it can take: loops' variables and Parameters too."""
    rng = random.Random(seed)

    def choose(problem, by_batch=False):
        choice = dict.fromkeys(problem.units, problem.unsplit)
        for unit in problem.units:
            for axis in range(len(problem.mesh)):
                options = units.with_axis(problem.mesh, unit.sizes, choice[unit], axis)
                choice[unit] = rng.choice(options + options[1:])
        return choice

    return mock.patch.object(planner, "propagate", choose)


@contextlib.contextmanager
def checking_traffic():
    """Each time a collective runs, it must move the bytes that the plan says."""
    apply, runs = Simulator.apply, Counter()

    def checked(self, node, operands):
        before = self.moved.total()
        results = apply(self, node, operands)
        planned = next((each for each in self.plan.collectives if each.node is node), None)
        if planned is None or planned.is_sized:
            assert self.moved.total() - before == (planned.bytes if planned else 0), planned
        runs[planned] += 1
        return results

    with mock.patch.object(Simulator, "apply", checked):
        yield runs


def outcome(function, args, parameters=()):
    """The results, the Parameters afterwards, and what was printed. The Parameters are then put back."""
    before = [each.asnumpy() for each in parameters]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        results = function(*args)
    leaves = [
        leaf.to_dense() if isinstance(leaf, ms.RowTensor) else leaf
        for leaf in trees.leaves((results, [*parameters]))
    ]
    arrays = [np.asarray(leaf) for leaf in leaves]
    for parameter, data in zip(parameters, before):
        parameter.set_data(Tensor(data))
    return arrays, output.getvalue()


def assert_same(actual, expected, tolerance=1e-9):
    assert actual[1] == expected[1]
    for got, wanted in zip(actual[0], expected[0], strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1)
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=0, atol=tolerance * scale)


def eagerly(function, args, parameters=()):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    try:
        return outcome(function, args, parameters)
    finally:
        ms.set_context(mode=ms.GRAPH_MODE)


def assert_any_split_works(function, args, parameters=(), devices=(4, 6), seeds=2, tolerance=1e-9):
    """Under random splits it gives what it gives eagerly. Returns the plans."""
    expected, plans = eagerly(function, args, parameters), []
    for count in devices:
        for seed in range(seeds):
            on(count, global_rank=seed)  # another context, so it is planned again
            with random_splits(seed), checking_traffic():
                assert_same(outcome(ms.jit(function), args, parameters), expected, tolerance)
            plans.append(ms.explain(function, *args).plan)
    return plans
