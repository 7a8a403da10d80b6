"""Between any two layouts, a route keeps the tensor, and moves the bytes that it says."""

import functools
import math
import queue
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msnb.backends.devices import ByRank, Simulator
from msnb.ir.graph import Graph, Node, Region
from msnb.ir.mesh import groups, mesh_of
from msnb.primitives import OPS
from msnb.primitives.collectives import COMBINE, running_on
from msnb.sharding.layouts import Layout
from msnb.sharding.search.routes import bytes_sent, route


@st.composite
def layout_pairs(draw, devices=(2, 4, 6, 8, 12), partial=True):
    mesh, rank = mesh_of(draw(st.sampled_from(devices))), draw(st.integers(0, 3))

    def layout(reductions):
        roles = [*range(rank), "copy", *["partial"] * partial]
        axes = [(axis, draw(st.sampled_from(roles))) for axis in draw(st.permutations(range(len(mesh))))]
        dims = tuple(tuple(axis for axis, role in axes if role == dim) for dim in range(rank))
        terms = tuple(sorted(axis for axis, role in axes if role == "partial"))
        return Layout(mesh, dims, terms, draw(st.sampled_from(reductions)) if terms else "")

    start, target = layout(list(COMBINE)), layout(["sum"])
    shape = tuple(math.lcm(a, b) * draw(st.integers(1, 2)) for a, b in zip(start.splits, target.splits))
    return shape, start, target


def coordinates(mesh, rank):
    return np.unravel_index(rank, mesh)


def own_part(array, layout, rank):
    """By NumPy alone: split each dimension by each of its mesh axes in turn."""
    for dimension, axes in enumerate(layout.dims):
        for axis in axes:
            array = np.split(array, layout.mesh[axis], dimension)[coordinates(layout.mesh, rank)[axis]]
    return array


def random_shards(shape, layout):
    """A tensor, and what each device holds of it."""
    rng, devices = np.random.default_rng(0), range(math.prod(layout.mesh))
    term_of = [tuple(coordinates(layout.mesh, rank)[axis] for axis in layout.partial) for rank in devices]
    terms = {term: np.asarray(rng.integers(1, 9, shape)) for term in term_of}
    whole = functools.reduce(COMBINE[layout.reduce or "sum"], terms.values())
    return np.asarray(whole), [own_part(terms[term_of[rank]], layout, rank) for rank in devices]


def assert_holds(shards, layout, whole):
    for group in groups(layout.mesh, layout.partial):
        np.testing.assert_array_equal(
            sum(shards[rank] for rank in group), own_part(whole, layout, group[0]), strict=False
        )


@settings(max_examples=300, deadline=None, derandomize=True)
@given(layout_pairs())
def test_a_route_keeps_the_tensor_and_moves_the_bytes_that_it_says(pair):
    shape, start, target = pair
    whole, shards = random_shards(shape, start)
    simulator = Simulator(types.SimpleNamespace(graph=Graph("nothing", Region(), ()), devices=len(shards)))
    for hop in route(shape, 8, start, target):
        node = Node(hop.op, attrs=hop.attrs)
        [shards] = simulator.apply(node, [ByRank(shards)])
        assert simulator.moved[node] == (bytes_sent(shape, 8, hop) if hop.is_collective else 0)
    assert_holds(shards, target, whole)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(layout_pairs(partial=False))
def test_each_device_receives_only_what_it_lacks_and_in_one_collective(pair):
    shape, start, target = pair
    numbers, devices = np.arange(math.prod(shape)).reshape(shape), range(math.prod(start.mesh))
    lacking = [np.setdiff1d(own_part(numbers, target, r), own_part(numbers, start, r)).size for r in devices]
    hops = [hop for hop in route(shape, 1, start, target) if hop.is_collective]
    assert len(hops) == (sum(lacking) > 0)
    assert sum(bytes_sent(shape, 1, hop) for hop in hops) == sum(lacking)
    assert sum(hop.received for hop in hops) * numbers.size == pytest.approx(max(lacking))


class Threaded:
    """A Communicator between threads."""

    def __init__(self, rank, boxes):
        self.rank, self.boxes = rank, boxes

    def all_to_all(self, parts, group):
        for member, part in zip(group, parts):
            self.boxes[self.rank, member].put(part)
        return [self.boxes[member, self.rank].get(timeout=60) for member in group]

    def all_gather(self, x, group):
        return self.all_to_all([x] * len(group), group)

    def reduce_scatter(self, parts, group, reduce):
        return functools.reduce(COMBINE[reduce], self.all_to_all(parts, group))

    def all_reduce(self, x, group, reduce):
        return self.reduce_scatter([x] * len(group), group, reduce)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(layout_pairs(devices=(4, 6)))
def test_the_kernels_do_on_separate_devices_what_the_simulator_does(pair):
    shape, start, target = pair
    whole, shards = random_shards(shape, start)
    ranks = range(len(shards))
    boxes = {(sender, receiver): queue.Queue() for sender in ranks for receiver in ranks}

    def run(rank):
        shard = shards[rank]
        with running_on(Threaded(rank, boxes)):
            for hop in route(shape, 8, start, target):
                shard = OPS[hop.op].run(shard, **hop.attrs)
        return shard

    with ThreadPoolExecutor(len(shards)) as threads:
        assert_holds([*threads.map(run, ranks)], target, whole)


MESH = (2, 2, 2)
ALL = (0, 1, 2)


@pytest.mark.parametrize(
    "start, target, ops",
    [
        (Layout(MESH, ((), ())), Layout(MESH, (ALL, ())), ["own_slice"]),
        (Layout(MESH, ((0,), ())), Layout(MESH, ((0, 1), (2,))), ["own_slice"]),
        (Layout(MESH, (ALL, ())), Layout(MESH, ((), ())), ["AllGather"]),
        (Layout(MESH, ((0,), ())), Layout(MESH, ((), (1, 2))), ["own_slice", "AllGather"]),
        (Layout(MESH, (ALL, ())), Layout(MESH, ((), ALL)), ["AllToAll"]),
        (Layout(MESH, ((), ()), ALL, "sum"), Layout(MESH, ((), ())), ["AllReduce"]),
        (Layout(MESH, ((), ()), ALL, "max"), Layout(MESH, (ALL, ())), ["ReduceScatter"]),
        (Layout(MESH, ((), ()), (1, 2), "sum"), Layout(MESH, ((0,), ())), ["own_slice", "AllReduce"]),
        (Layout(MESH, ((0,), ()), (1, 2), "sum"), Layout(MESH, ((), ALL)), ["ReduceScatter", "AllToAll"]),
    ],
)
def test_the_usual_changes_take_the_usual_collectives(start, target, ops):
    assert [hop.op for hop in route((512, 512), 4, start, target)] == ops


def test_a_layout_says_who_holds_each_tile():
    layout = Layout(MESH, ((0,), (2,)))
    assert layout.holders() == {(0, 0): (0, 2), (0, 1): (1, 3), (1, 0): (4, 6), (1, 1): (5, 7)}
    assert str(layout) == "split (2, 2), 2 copies"
    whole = np.arange(24).reshape(4, 6)
    assert layout.scatter(whole)[5].tolist() == whole[2:, 3:].tolist()
    assert layout.assemble(layout.scatter(whole)).tolist() == whole.tolist()
