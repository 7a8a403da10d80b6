"""Splits a graph over devices.

layouts.py          how one tensor lies on the devices
rules.py            for each kind of primitive, which dimensions can be split together
routes.py           the cheapest collectives from one layout to another
strategies.py       checks what `Primitive.shard` was given, and marks the operator's nodes
problem.py          a graph as units that each choose a split, and tensors that flow between them
propagation.py      splits for the units that were given none, from their neighbours
search.py           ... or the splits that cost least, by costs.py
shard.py            the pass that writes the graph which every device runs
plan.py             what was decided, for people and for the runtime
"""
