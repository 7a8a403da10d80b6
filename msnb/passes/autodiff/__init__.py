"""Differentiation, from graph to graph.

    activity.py     which values depend on what is being differentiated
    leaving.py      where such a value leaves tensors, for `math` or other Python
    walks.py        what the two walks below have in common
    cotangents.py   the gradients gathered so far
    sweep.py        the walk backwards over nodes
    lists.py        ... and over the primitives of lists
    control.py      ... and over branches, loops and recursive calls, with the stacks that they need
    recompute.py    ... and the values that it computes again, rather than have them kept
    replay.py       the copy of a node that does so, with no effects
    checkpoints.py  the segments that a loop is cut into, to be run again one at a time
    tangents.py     what a value carries in forward mode
    forward.py      the walk forwards
    taylor.py       higher derivatives of one primitive, from its forward rule

The graph must have had its exits lowered and its calls inlined, and must have no tokens yet.
"""

from __future__ import annotations

from collections.abc import Sequence

from msnb.core import recording
from msnb.ir.builder import with_functions
from msnb.ir.graph import TRUE, Const, GradientBy, Graph, Region, Value
from msnb.ir.types import NumberType
from msnb.passes.autodiff.activity import gradient_type, integer_gradients, is_differentiable, used_as_float
from msnb.passes.autodiff.control import Reverser
from msnb.passes.autodiff.cotangents import Cotangent, Cotangents, as_result, gradient_name, whole_again
from msnb.passes.autodiff.forward import Has, Pusher
from msnb.passes.autodiff.leaving import with_gradients_kept
from msnb.passes.autodiff.tangents import Carrier

__all__ = [
    "Cotangent",
    "as_result",
    "differentiate",
    "differentiate_in_halves",
    "gradient_type",
    "is_differentiable",
    "push_tangents",
    "whole_again",
    "with_gradients_kept",
]


def differentiate(
    graph: Graph, wrt: Sequence[Value], seeds: Sequence[Value | None], of: Sequence[int]
) -> Graph:
    """A graph that gives the results of `graph`, followed by a gradient for each of its `wrt` parameters.

    The results at the positions `of` are differentiated, weighted by `seeds`. A seed of None means ones;
    any other becomes a further parameter.
    """
    recorder = recording.current() or recording.Recorder()
    graph, ends = with_gradients_kept(graph, wrt)
    reverser = Reverser(recorder, graph, wrt)
    results = graph.body.exit.inputs
    floats = integer_gradients(used_as_float(graph, wrt))
    with floats, reverser.recording_for(graph.body.exit), recorder.inside(Region()) as backward:
        found = Cotangents(recorder, reverser.active)
        for position, seed in zip(of, seeds, strict=True):
            if not isinstance(ends[position].type, NumberType):
                found.add(ends[position], Cotangent(found.seed(ends[position], seed), TRUE))
        forward = reverser.reverse_region(graph.body, found).nodes
        reverser.stamp(graph.body.exit)
        gradients = [whole_again(graph, each, found.final(each)) for each in wrt]
        results = (*results, *map(_marked, map(found.unwrap, gradients), wrt))
    params = (*graph.params, *(seed for seed in seeds if seed is not None))
    names = {"names": (*graph.result_names, *map(gradient_name, wrt))}
    body = Region(params, [*forward, *backward.nodes], graph.body.exit.but(inputs=results, attrs=names))
    body.params += tuple(body.free_values())  # what users' rules read from outside, such as Parameters
    result_types = (*graph.result_types, *(value.type for value in results[len(graph.result_types) :]))
    functions = {**recorder.graphs, **reverser.functions}
    return with_functions(Graph(f"grad_{graph.name}", body, result_types), functions)


def _marked(gradient: Value, primal: Value) -> Value:
    """A constant takes no marks, since it may be shared. So a gradient that is one gets a copy."""
    if isinstance(gradient, Const):
        gradient = Const(gradient.data, gradient.type, gradient.name)
    gradient.marks += (GradientBy(primal),)
    return gradient


def differentiate_in_halves(
    graph: Graph, wrt: Sequence[Value], floats: Sequence[int] = ()
) -> tuple[Graph, Graph]:
    """The forward and backward halves as graphs of their own, so that the second can run many times.

    The first gives the results and a stack. The second takes the stack, then a gradient and a flag for each
    differentiable result, and gives a gradient and a flag for each of `wrt`. See `Cotangent` for the flags.
    The Python floats at the positions `floats` come again after the results, as tensors, to take a gradient.
    """
    recorder = recording.current() or recording.Recorder()
    graph, ends = with_gradients_kept(graph, wrt)
    exit = graph.body.exit.but(inputs=(*graph.body.exit.inputs, *(ends[position] for position in floats)))
    types = (*graph.result_types, *(ends[position].type for position in floats))
    graph = Graph(graph.name, Region(graph.params, graph.body.nodes, exit), types, graph.functions)
    reverser = Reverser(recorder, graph, ())
    with integer_gradients(used_as_float(graph, wrt)), reverser.recording_for(exit):
        forward, backward = reverser.halves(graph, wrt)
    backward.body.params += tuple(backward.body.free_values())
    functions = {**recorder.graphs, **reverser.functions}
    return with_functions(forward, functions), with_functions(backward, functions)


def push_tangents(graph: Graph, wrt: Sequence[Value], of: Sequence[int], carrier: Carrier) -> Graph:
    """A graph that gives the results of `graph`, followed by the tangents of those at the positions `of`.

    The tangents of `wrt` are further parameters. The carrier says what each value's tangents are.
    """
    graph, ends = with_gradients_kept(graph, wrt)
    pusher, recorder, exit = Pusher(carrier, graph), carrier.recorder, graph.body.exit
    given, found = pusher.received(wrt, [Has.ALWAYS] * len(wrt))
    pusher.found.update(found)
    with pusher.recording_for(exit), recorder.inside(Region((*graph.params, *given))) as body:
        carrier.start(given)
        pusher.push_all(graph.body.nodes)
        pusher.stamp(exit)
        tangents = [part for position in of for part in pusher.parts_or_zeros(ends[position])]
    names = (*graph.result_names, *(part.name for position in of for part in carrier.new(ends[position])))
    body.exit = exit.but(inputs=(*exit.inputs, *tangents), attrs={"names": names})
    body.params += tuple(body.free_values())
    types = (*graph.result_types, *(value.type for value in tangents))
    return with_functions(Graph(f"jvp_{graph.name}", body, types), {**recorder.graphs, **pusher.functions})
