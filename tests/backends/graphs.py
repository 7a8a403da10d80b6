"""Small graphs that are built by hand, to compare a back end with the evaluator."""

import random

import numpy as np
from primitives.cases import Ref

from msnb import Parameter
from msnb.backends.evaluator import Evaluator
from msnb.backends.schedules import topological_order
from msnb.core.data import Rows, type_of
from msnb.ir.builder import Builder
from msnb.ir.graph import Const, Graph, Value
from msnb.ir.types import RefType
from msnb.primitives import OPS, Kind


class Program(Builder):
    """A graph that is built together with its arguments. A subclass says how it is `compiled`."""

    def __init__(self, seed=0):
        super().__init__()
        self.args, self.random = [], np.random.default_rng(seed)

    def given(self, data):
        self.args.append(data)
        type_ = RefType(type_of(data.data)) if isinstance(data, Ref) else type_of(data)
        self.region.params += (Value(type_),)
        return self.region.params[-1]

    def op(self, name, *operands, **attrs):
        inputs = [each if isinstance(each, Value) else Const(each) for each in operands]
        return self.apply(name, *inputs, **attrs)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def tensor(self, shape, dtype):
        """Small whole numbers, so that sums are exact in any order; through a view that is seldom plain."""
        order, steps = self.random.permutation(len(shape)), [self.pick(1, 1, 1, 1, 2, -1) for _ in shape]
        order = self.pick(order, np.arange(len(shape)))
        data = self.random.integers(-3, 4, [shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
        moved = self.op("transpose", self.given(np.asarray(data)), axes=tuple(np.argsort(order).tolist()))
        return self.op("getitem", moved, key=", ".join(f"::{step}" for step in steps))

    def case(self, name, case, dtype):
        """The results of one from the table of primitives."""
        inputs = []
        for each in case.operands:
            if isinstance(each, Rows):
                inputs.append(self.op("make_rows", *map(self.given, each[:2]), shape=each.shape))
            elif isinstance(each, Ref):
                inputs.append(self.given(Ref(each.data.astype(dtype))))
            elif isinstance(each, int) and OPS[name].kind is not Kind.SCALAR and name != "cast":
                inputs.append(Const(each))
            else:
                inputs.append(self.given(each.astype(dtype) if is_float(each) else each))
        types = OPS[name].type_rule(
            *(x.data if isinstance(x, Const) else x.type for x in inputs), **case.attrs
        )
        results = self.emit(name, inputs, types if OPS[name].several else [types], case.attrs)
        if name in ("make_rows", "merge_rows"):
            results = [self.op("rows_to_dense", *results)]
        # A view alone is left to NumPy, so each result is used.
        return [self.op("stop_gradient", x) if hasattr(x.type, "dtype") else x for x in results]

    def outcome(self, run):
        args = [Parameter(each.data) if isinstance(each, Ref) else each for each in self.args]
        try:
            results = run(args)
        except (ArithmeticError, ValueError, IndexError) as error:
            return [str(error)]
        return [*results, *(each._data for each in args if isinstance(each, Parameter))]

    def check(self, *results, ulps=0):
        self.region.exit = self.exit("return", results)
        graph = Graph("f", self.region, tuple(value.type for value in results))
        expected = self.outcome(Evaluator(graph).run)
        actual = self.outcome(self.compiled(graph))
        for got, wanted in zip(actual, expected, strict=True):
            assert type_of(got) == type_of(wanted), (got, wanted)
            if ulps and np.asarray(wanted).dtype.kind == "f":
                limits = np.finfo(np.asarray(wanted).dtype)
                np.testing.assert_allclose(got, wanted, ulps * limits.eps, limits.tiny, err_msg=str(graph))
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=str(graph))


def is_float(data):
    return isinstance(data, np.ndarray | np.generic) and data.dtype.kind == "f"


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, 0.3, 0.5, 1, 2.5, 3, 100, 1e10, limits.max, np.inf, np.nan]
        return np.array([*sizes, *(-np.array(sizes))], dtype)
    if dtype.kind == "b":
        return np.array([False, True, True])
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.max, 0, 1, 2, 7, 8, 64, *[-1, -2, -7] * (dtype.kind == "i")], dtype)


class ShuffledEvaluator(Evaluator):
    """Runs each region in a random order that its edges allow. The graph's exits must have been lowered."""

    def __init__(self, graph, seed):
        super().__init__(graph)
        self.random = random.Random(seed)

    def schedule(self, region):
        return topological_order(region, lambda ready: self.random.randrange(len(ready)))
