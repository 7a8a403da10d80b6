"""From nodes to the steps of a plan.

table.py        the one table of lowerings. All the modules below fill it
elementwise.py  what can share a loop; groups.py makes that loop
products.py, convolutions.py, winograd.py    sums of products; images.py pads for them
shapes.py, reductions.py, pooling.py, indexing.py, numbers.py    the other primitives
translator.py   goes through the nodes, and has the lowerings of control flow, Parameters and stacks
support.py      whether a node has native code
"""
