"""Splits a graph over devices. docs/sharding.md is the manual, and planner.py calls the rest.

What can be done (a primitive's record says which of its dimensions can be split together):
    layouts.py       how one tensor lies on the devices
    routes.py        the cheapest collectives from one layout to another, by costs.py
    strategies.py    checks what `Primitive.shard` was given, and marks the operator's nodes

Deciding:
    units.py         what a split is chosen for; grouping.py puts each node in a unit
    problem.py       a graph as units, and tensors that flow between them; unfolding.py prepares it
    propagation.py   splits from the neighbours'
    search.py        the splits that cost least, by elimination.py; limits.py keeps them within memory.py

Writing it down:
    shard.py         the pass that writes the graph which every device runs
    plan.py          what was decided; operators.py and reasons.py put it in the user's terms
"""
