"""Choosing a split for every node.

units.py         what a split is chosen for; grouping.py and parameters.py put each node in a unit
problem.py       a graph as units, and tensors that flow between them; unfolding.py prepares it
routes.py        the cheapest collectives from one layout to another, by costs.py
propagation.py   splits from the neighbours'
search.py        the splits that cost least, by elimination.py
memory.py        the most that a device then holds
"""
